// The two kernels that the preload adds to the traced program.

// Stores a marker once the kernel before it has finished. From sm_90 on it may be launched early and
// wait on the GPU, and it lets its own successor start early, which hides most of its cost.
extern "C" __global__ void cudatrace_mark(volatile unsigned* word, unsigned value) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  *word = value;
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Starts a graph's replay by erasing the marks of the replay before.
extern "C" __global__ void cudatrace_clear(volatile unsigned* words, unsigned count) {
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) words[i] = 0;
  __threadfence_system();
}
