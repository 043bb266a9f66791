// Stands for a PyTorch of any version: functions that cudatrace hooks, and callers of them.
#include <cstdint>
#include <cstdio>
#include <stdexcept>

namespace c10 {

struct Device {
  std::int8_t type;
  std::int8_t index;
};

[[gnu::noinline]] void reportMemoryUsageToProfiler(void* block, long bytes, std::size_t allocated,
                                                   std::size_t reserved, Device device) {
  if (bytes == 0) throw std::runtime_error("thrown by " NAME);
  if (reserved == 0) return;
  std::printf(NAME " got %p %ld %zu %zu %d:%d\n", block, bytes, allocated, reserved, device.type,
              device.index);
}

namespace CachingAllocator::AcceleratorAllocatorConfig {
[[gnu::noinline]] std::size_t roundup_power2_divisions(std::size_t /*bytes*/) { return 0; }
}  // namespace CachingAllocator::AcceleratorAllocatorConfig

}  // namespace c10

extern "C" void use_allocator() {
  c10::reportMemoryUsageToProfiler(reinterpret_cast<void*>(0x1000), 512, 3, 4, {1, 0});
  try {
    c10::reportMemoryUsageToProfiler(nullptr, 0, 0, 0, {1, 0});
  } catch (const std::runtime_error& error) {
    std::puts(error.what());
  }
  std::fflush(stdout);
}

// For tensor_bench.py: makes and frees tensors as a training step does, a few hundred being live at a time.
extern "C" void churn(long tensors) {
  constexpr long kLive = 400;
  const auto block = [](long number) {
    return reinterpret_cast<void*>(0x10000 + number % (2 * kLive) * 4096);
  };
  for (long i = 0; i < tensors; ++i) {
    c10::CachingAllocator::AcceleratorAllocatorConfig::roundup_power2_divisions(4000);
    c10::reportMemoryUsageToProfiler(block(i + kLive), 4096, 0, 0, {1, 0});
    c10::reportMemoryUsageToProfiler(block(i), -4096, 0, 0, {1, 0});
  }
}

#ifdef PROGRAM
int main() { use_allocator(); }
#endif
