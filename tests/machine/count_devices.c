// The first thing that most programs ask of CUDA. It declares the call itself, to link with any cudart.
#include <stdio.h>

int cudaGetDeviceCount(int* count);

int main(void) {
  int count = 0;
  printf("%d\n", cudaGetDeviceCount(&count));  // CAUSE
  return 0;
}
