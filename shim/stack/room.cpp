#include "stack/room.h"

#include <utility>

#include "base/per_thread.h"
#include "stack/mapped_stack.h"

namespace cudatrace::stack {
namespace {

// The demangler alone takes some 70 bytes of stack for each character of a name.
constexpr std::size_t kRoom = 256 << 10;

struct Spare : MappedStack {};

CT_THREAD_LOCAL bool asked = false;

}  // namespace

// A fiber's stack has no known bounds, so it counts as small.
[[gnu::noinline]] void run_with_room(void (*run)(void*), void* body) noexcept {
  const void* frame = __builtin_frame_address(0);
  if (!std::exchange(asked, true)) {
    const Range own = stack_of_this_thread();
    roomy = {own.begin + kRoom, own.end};
  }
  const bool stays = !kMaySwitch || switched_at != nullptr || roomy.holds(reinterpret_cast<Address>(frame));
  if (stays || !PerThread<Spare>::get()) return run(body);
  switched_at = frame;
  PerThread<Spare>::get().run(run, body);
  switched_at = nullptr;
}

}  // namespace cudatrace::stack
