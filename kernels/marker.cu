// The two kernels that the preload adds to the traced program.

// As in shim/state/marker_memory.h.
struct MarkerWord {
  unsigned value;
  unsigned proof;
};

// A tally counts blocks in its low bits and sums hashes above them. Two markers that happen to use
// the same one at the same time lose their proofs.
constexpr unsigned kTallies = 16384;
constexpr unsigned kCountBits = 10;
__device__ unsigned tallies[kTallies];

static __device__ unsigned scramble(unsigned number) {
  number = (number + 1) * 0x9E3779B1;
  return (number ^ number >> 15) * 0x85EBCA6B >> kCountBits;
}

// Stores a marker once the kernel before it has finished. From sm_90 on it may be launched early and
// wait on the GPU, and it lets its own successor start early, which hides most of its cost.
//
// A kernel whose last store faults can still finish; the fault then halts only the multiprocessor
// that it ran on. So this runs with a block for each one, and stores a proof if it met them all.
extern "C" __global__ void cudatrace_mark(volatile MarkerWord* word, unsigned value) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  if (blockIdx.x == 0) word->value = value;

  unsigned multiprocessor = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
  unsigned* tally = &tallies[reinterpret_cast<size_t>(word) / sizeof(MarkerWord) % kTallies];
  const unsigned share = ((scramble(multiprocessor) - scramble(blockIdx.x)) << kCountBits) + 1;
  const unsigned sum = atomicAdd(tally, share) + share;
  if (sum % (1 << kCountBits) != gridDim.x) return;
  // The hashes cancel if the multiprocessors' numbers are the blocks' numbers in some order.
  if (sum == gridDim.x) word->proof = value;
  atomicSub(tally, sum);
}

// Starts a graph's replay by erasing the marks of the replay before.
extern "C" __global__ void cudatrace_clear(volatile MarkerWord* words, unsigned count) {
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
    reinterpret_cast<volatile unsigned long long*>(words)[i] = 0;
  }
  __threadfence_system();
}
