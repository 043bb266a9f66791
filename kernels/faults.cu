// Kernels that go wrong on purpose, for `cudatrace doctor --self-test`. Each takes a valid buffer of
// at least two words, and is launched with one block.
#undef NDEBUG
#include <cassert>
#include <cstdint>

extern "C" __global__ void do_no_harm(std::uint32_t* words) { atomicAdd(words, 1U); }

extern "C" __global__ void write_out_of_bounds(std::uint32_t*) {
  // Nothing is ever mapped in the first page.
  const std::uintptr_t address = (threadIdx.x + 1) * sizeof(std::uint32_t);
  asm volatile("st.global.u32 [%0], 1;" : : "l"(address) : "memory");
}

extern "C" __global__ void write_misaligned(std::uint32_t* words) {
  // In assembly, since the compiler may split a store that it knows to be misaligned.
  asm volatile("st.u32 [%0], 1;" : : "l"(reinterpret_cast<char*>(words) + (threadIdx.x & 1) + 1) : "memory");
}

extern "C" __global__ void fail_assertion(std::uint32_t*) {
  assert(threadIdx.x != 0 && "a deliberate fault");
}

extern "C" __global__ void execute_trap(std::uint32_t*) { __trap(); }

// Ends by the wall clock or, should that stand still, after as many cycles as take a 3 GHz core that long.
extern "C" __global__ void spin_for_three_seconds(std::uint32_t*) {
  constexpr std::uint64_t kNanoseconds = 3'000'000'000;
  const auto now = [] {
    std::uint64_t time = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  const std::uint64_t start = now();
  const long long first_cycle = clock64();
  while (now() - start < kNanoseconds &&
         static_cast<std::uint64_t>(clock64() - first_cycle) < 3 * kNanoseconds) {
  }
}
