// As much of a driver for CUDA 12.9 as a newer runtime sees before it gives up. Like the real driver
// 575, it answers a request for a function of a later version with success.
#include <string.h>

int cuDriverGetVersion(int* version) {
  *version = 12090;
  return 0;
}

int cuInit(unsigned flags) { return 100; }

int cuGetProcAddress_v2(const char* name, void** function, int version, unsigned long flags, int* status) {
  *function = NULL;
  if (strcmp(name, "cuInit") == 0) *function = cuInit;
  if (strcmp(name, "cuDriverGetVersion") == 0) *function = cuDriverGetVersion;
  if (strcmp(name, "cuGetProcAddress") == 0) *function = cuGetProcAddress_v2;
  return 0;
}
