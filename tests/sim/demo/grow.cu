// A program with a bug: it grows a buffer but goes on using a pointer to the old one.
#include <cstdio>

__global__ void store(int* out, long index) { out[index] = 1; }

int main() {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess) return 77;

  int* table = nullptr;
  cudaMalloc(&table, 256 << 20);
  int* const header = table;
  for (long step = 0; step < 1000; ++step) {
    if (step == 500) {
      int* larger = nullptr;
      cudaMalloc(&larger, 512 << 20);
      cudaFree(table);
      table = larger;
    }
    store<<<1, 1>>>(table, step);
    if (step % 300 == 0) store<<<1, 1>>>(header, 0);
  }

  int result = 0;
  const cudaError_t error = cudaMemcpy(&result, table, sizeof result, cudaMemcpyDeviceToHost);
  std::printf("copying the result back: %s\n", cudaGetErrorString(error));
  return error == cudaSuccess ? 0 : 1;
}
