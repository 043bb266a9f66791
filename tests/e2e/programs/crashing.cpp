// For hosts in other languages, which load it.
#include "crashes.h"

extern "C" {

int start_cuda() { return cudaFree(nullptr); }

int read_gpu_memory() { return *hidden_ints(); }  // CAUSE

int Java_Crash_start() { return start_cuda(); }

int Java_Crash_read() { return read_gpu_memory(); }
}
