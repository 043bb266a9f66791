// The kernels that the preload adds to the traced program.

// As in shim/state/marker_memory.h.
struct MarkerWord {
  unsigned value;
  unsigned proof;
};

// Where the blocks of one marker find out which multiprocessors they ran on. Each marker leaves its
// tally zeroed. Two that happen to share one at the same time lose their proofs.
struct Tally {
  unsigned sum;  // a count of blocks in the low bits, and hashes above them
  unsigned blocks;
  unsigned met[8];
};

constexpr unsigned kTallies = 4096;
constexpr unsigned kCountBits = 10;
__device__ Tally tallies[kTallies];

static __device__ unsigned scramble(unsigned number) {
  number = (number + 1) * 0x9E3779B1;
  return (number ^ number >> 15) * 0x85EBCA6B >> kCountBits;
}

// An idle GPU deals one block to each multiprocessor. Their numbers are then the blocks' numbers in
// some order, and the hashes cancel. This takes one trip to memory. True in the last block only.
static __device__ bool met_each_once(Tally& tally, unsigned here, unsigned multiprocessors) {
  const unsigned share = ((scramble(here) - scramble(blockIdx.x)) << kCountBits) + 1;
  const unsigned sum = atomicAdd(&tally.sum, share) + share;
  if (sum % (1 << kCountBits) == multiprocessors) atomicSub(&tally.sum, sum);
  return sum == multiprocessors;
}

// One that is in use gets a block only after the others have one. This takes three trips.
static __device__ bool met_each(Tally& tally, unsigned here, unsigned multiprocessors) {
  atomicOr(&tally.met[here / 32 % 8], 1U << here % 32);
  __threadfence();
  if (atomicInc(&tally.blocks, gridDim.x - 1) != gridDim.x - 1) return false;
  __threadfence();
  unsigned met = 0;
  for (unsigned& bits : tally.met) met += __popc(atomicExch(&bits, 0));
  return met == multiprocessors;
}

// Stores a marker once the kernel before it has finished. From sm_90 on it may be launched early and
// wait on the GPU, and it lets its own successor start early, which hides most of its cost.
//
// A kernel whose last store faults can still finish; the fault then halts only the multiprocessor
// that it ran on. So this has at least a block for each one, and stores a proof if it met them all.
extern "C" __global__ void cudatrace_mark(volatile MarkerWord* word, unsigned value,
                                          unsigned multiprocessors) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  if (blockIdx.x == 0) word->value = value;

  unsigned here = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(here));
  Tally& tally = tallies[reinterpret_cast<size_t>(word) / sizeof(MarkerWord) % kTallies];
  if (blockIdx.x < multiprocessors && met_each_once(tally, here, multiprocessors)) word->proof = value;
  if (gridDim.x > multiprocessors && met_each(tally, here, multiprocessors)) word->proof = value;
}

// Starts a graph's replay by erasing the marks of the replay before.
extern "C" __global__ void cudatrace_clear(volatile MarkerWord* words, unsigned count) {
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
    reinterpret_cast<volatile unsigned long long*>(words)[i] = 0;
  }
  __threadfence_system();
}

// Runs until the host sets the second word, or for about a tenth of a second. The first word counts each
// beginning and each end, so that the host can hold the driver's counters against it.
extern "C" __global__ void cudatrace_hold(volatile MarkerWord* words) {
  constexpr unsigned long long kMostCycles = 200'000'000;
  words[0].value = words[0].value + 1;
  __threadfence_system();
  for (const unsigned long long start = clock64(); words[1].value == 0 && clock64() - start < kMostCycles;) {
  }
  words[0].value = words[0].value + 1;
  __threadfence_system();
}
