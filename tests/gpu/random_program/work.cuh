// The pieces of GPU work that a random program is made of.
#pragma once

#include <cassert>
#include <random>

struct CallFailed {
  const char* call;
  cudaError_t error;
};

#define CHECK(call)                                        \
  if (const cudaError_t error = (call)) throw CallFailed { \
#call, error                                         \
    }

// Unlike the standard distributions, gives the same numbers everywhere, so that a seed names a program.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int below(size_t bound) { return static_cast<int>(engine_() % bound); }
  int between(int low, int high) { return low + below(high - low + 1); }
  bool percent(int chance) { return below(100) < chance; }
  Dice fork() { return Dice(engine_()); }
  auto& pick(auto& items) { return items[below(std::size(items))]; }

 private:
  std::mt19937 engine_;
};

// Offsets that make store_after fault. The simulated driver gives an illegal address for each.
enum Fault : long { kIllegalAddress = 1L << 42, kTrap, kAssertion, kMisaligned, kWild = 1L << 58 };

// Tags, which show in a kernel's name. Only a Patient kernel waits for the one that it may overlap.
struct Eager;
struct Patient;
struct Planted;

// Has the name and parameters of a kernel that the simulated driver knows, where a tick is a millisecond.
// With a Fault for its offset, it counts *out down and faults on reaching zero.
template <typename Tag>
__global__ void store_after(int* out, long offset, int ticks) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  if (std::is_same_v<Tag, Patient>) cudaGridDependencySynchronize();
#endif
  // Unsigned, so that the loop also ends if the clock should go back.
  constexpr unsigned long kCyclesPerTick = 100'000;
  for (const unsigned long start = clock64(); clock64() - start < ticks * kCyclesPerTick;) {
  }
  if (blockIdx.x != gridDim.x / 3 || threadIdx.x != 0) return;
  if (offset >= kIllegalAddress && atomicSub(out, 1) > 1) return;
  assert(offset != kAssertion);
  if (offset == kTrap) __trap();
  if (offset == kMisaligned) {
    *reinterpret_cast<volatile int*>(reinterpret_cast<char*>(out) + (offset & 3)) = 1;
  } else {
    out[offset] = 1;
  }
}

struct Buffers {
  static constexpr size_t kBytes = 1 << 16;
  int* source;
  int* target;
  int* pinned;
  int* countdown;
};

struct Kernel {
  void* function;
  unsigned blocks;
  int* out;
  long offset;
  int ticks;
  void* arguments[3];

  // Most take no time, and a few take long enough for other streams to run far ahead.
  static Kernel innocent(Dice& dice, const Buffers& buffers) {
    void* const functions[] = {reinterpret_cast<void*>(store_after<Eager>),
                               reinterpret_cast<void*>(store_after<Patient>)};
    const int ticks = dice.percent(80) ? 0 : dice.between(1, dice.percent(90) ? 2 : 10);
    return {dice.pick(functions), dice.percent(80) ? 1U : 500U, buffers.target, 0, ticks};
  }

  Kernel as_planted(const Buffers& buffers, long planted_offset) const {
    return {reinterpret_cast<void*>(store_after<Planted>), blocks, buffers.countdown, planted_offset, ticks};
  }

  // Points into this object.
  cudaKernelNodeParams parameters() {
    arguments[0] = &out, arguments[1] = &offset, arguments[2] = &ticks;
    return {function, blocks, 128, 0, arguments, nullptr};
  }

  void launch(cudaStream_t stream, bool may_overlap) {
    cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    const cudaKernelNodeParams given = parameters();
    const cudaLaunchConfig_t config{given.gridDim, given.blockDim, 0, stream, &attribute, may_overlap};
    if (may_overlap) {
      CHECK(cudaLaunchKernelExC(&config, function, arguments));
    } else {
      CHECK(cudaLaunchKernel(function, given.gridDim, given.blockDim, arguments, 0, stream));
    }
  }
};

inline void queue_copy(Dice& dice, const Buffers& buffers, cudaStream_t stream) {
  const size_t bytes = dice.percent(50) ? 64 : Buffers::kBytes;
  int* const ends[][2] = {
      {buffers.target, buffers.source}, {buffers.target, buffers.pinned}, {buffers.pinned, buffers.source}};
  if (dice.percent(25)) {
    CHECK(cudaMemsetAsync(buffers.target, 0, bytes, stream));
  } else {
    const auto [to, from] = dice.pick(ends);
    CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  }
}
