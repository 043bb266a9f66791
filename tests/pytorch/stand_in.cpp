// Stands for a PyTorch of any version: one function that cudatrace hooks, and a caller of it.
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
  std::printf(NAME " got %p %ld %zu %zu %d:%d\n", block, bytes, allocated, reserved, device.type,
              device.index);
}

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

#ifdef PROGRAM
int main() { use_allocator(); }
#endif
