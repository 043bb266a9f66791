#include "stack/room.h"

#include <utility>

#include <sys/mman.h>

#include "base/per_thread.h"

// Calls run(body) with the stack pointer at `top`. Debuggers can unwind through it.
extern "C" [[gnu::visibility("hidden")]] void ct_call_on_stack(void* body, void (*run)(void*), void* top);

namespace cudatrace::stack {
namespace {

// The demangler alone takes some 70 bytes of stack for each character of a name.
constexpr std::size_t kRoom = 256 << 10;
constexpr std::size_t kSpareBytes = 1 << 20;
constexpr std::size_t kGuardBytes = 64 << 10;

// Sanitizers have their own idea of a thread's stack, and make it large.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSwitches = false;
#else
constexpr bool kSwitches = true;
#endif

// Only the pages that a report has touched take memory.
class Spare {
 public:
  Spare()
      : memory_(mmap(nullptr, kSpareBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK,
                     -1, 0)) {
    if (memory_ != MAP_FAILED) mprotect(memory_, kGuardBytes, PROT_NONE);
  }
  ~Spare() {
    if (memory_ != MAP_FAILED) munmap(memory_, kSpareBytes);
  }
  Spare(const Spare&) = delete;
  Spare& operator=(const Spare&) = delete;

  void* top() const { return memory_ != MAP_FAILED ? static_cast<char*>(memory_) + kSpareBytes : nullptr; }

 private:
  void* memory_;
};

CT_THREAD_LOCAL bool asked = false;

}  // namespace

// A fiber's stack has no known bounds, so it counts as small.
[[gnu::noinline]] void run_with_room(void (*run)(void*), void* body) noexcept {
  const void* frame = __builtin_frame_address(0);
  if (!std::exchange(asked, true)) {
    const Range own = stack_of_this_thread();
    roomy = {own.begin + kRoom, own.end};
  }
  const bool stays = !kSwitches || switched_at != nullptr || roomy.holds(reinterpret_cast<Address>(frame));
  void* top = stays ? nullptr : PerThread<Spare>::get().top();
  if (top == nullptr) return run(body);
  switched_at = frame;
  ct_call_on_stack(body, run, top);
  switched_at = nullptr;
}

}  // namespace cudatrace::stack
