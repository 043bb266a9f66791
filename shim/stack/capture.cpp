// capture() runs on every launch, so a stack that was seen before costs a few cache lookups and no lock.
//
// Memory is at most 28 MiB, whatever the program does: the depot and twelve workspaces of 1.6 MiB.
// Only pages in use are touched, which in a training run is a few MiB.
#include <array>
#include <atomic>
#include <string_view>
#include <type_traits>

#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/guard.h"
#include "base/per_process.h"
#include "stack/backward.h"
#include "stack/depot.h"
#include "stack/native_frames.h"
#include "stack/python_code.h"
#include "stack/python_frames.h"
#include "stack/room.h"
#include "stack/stack.h"

namespace cudatrace::stack {
namespace {

// The caches. A thread borrows a set for one capture, so threads that come and go leave nothing behind.
struct Workspace {
  NativeFrames native;
  PythonFrames python;
  BackwardWaiter waiter;
  Memo<depot::Id, 8192> stacks;  // by a hash of their parts
};
static_assert(std::is_trivial_v<Workspace> && sizeof(Workspace) <= 1664 << 10);

struct alignas(128) Shelf {
  std::atomic<bool> lent = false;
  Workspace* workspace = nullptr;
};
using Shelves = std::array<Shelf, 12>;
constinit PerProcess<Shelves> shelves;

struct Thread {
  Range stack;
  std::uint32_t shelf = 0;  // the one to try first
  bool known = false;
  bool named_autograd = false;
};
CT_THREAD_LOCAL Thread this_thread;

[[gnu::noinline]] void meet_this_thread() {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  this_thread = {.stack = stack_of_this_thread(),
                 .shelf = static_cast<std::uint32_t>(threads_seen++ % std::tuple_size_v<Shelves>),
                 .known = true,
                 .named_autograd = std::string_view(name.data()).starts_with("pt_autograd_")};
}

Workspace* map_workspace() {
  void* memory = mmap(nullptr, sizeof(Workspace), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<Workspace*>(memory);
}

class Loan {
 public:
  Loan() {
    Shelves& all = *shelves;
    for (std::size_t tried = 0; tried < all.size(); ++tried) {
      Shelf& shelf = all[this_thread.shelf];
      if (!shelf.lent.exchange(true, std::memory_order_acquire)) {
        if (shelf.workspace == nullptr) shelf.workspace = map_workspace();
        shelf_ = &shelf;
        workspace_ = shelf.workspace;
        return;
      }
      this_thread.shelf = (this_thread.shelf + 1) % all.size();
    }
    // All are lent at this instant. A workspace for this once is slow, but does not wait for anyone.
    workspace_ = map_workspace();
  }
  ~Loan() {
    if (shelf_ != nullptr) {
      shelf_->lent.store(false, std::memory_order_release);
    } else if (workspace_ != nullptr) {
      munmap(workspace_, sizeof(Workspace));
    }
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  // Null if memory has run out.
  Workspace* workspace() const { return workspace_; }

 private:
  Shelf* shelf_ = nullptr;
  Workspace* workspace_ = nullptr;
};

depot::Id capture_with(Workspace& workspace, const FrameRecord* innermost) {
  const NativeStack native = workspace.native.capture(innermost, this_thread.stack);
  const bool autograd = native.in_autograd || this_thread.named_autograd;
  const depot::Id waiter = autograd ? workspace.waiter.frames(workspace.python) : depot::nothing;

  const Interpreter* interpreter = native.in_python   ? Interpreter::running()
                                   : native.cut_short ? Interpreter::loaded()
                                                      : nullptr;
  const Address state = interpreter != nullptr ? interpreter->this_thread_state() : 0;
  if (state == 0) return depot::stack(native.frames, depot::nothing, waiter);

  const auto store = [&](Reader::Trust trust) {
    return depot::stack(native.frames,
                        workspace.python.of_this_thread(interpreter->layout, state, Reader(trust)), waiter);
  };
  if (interpreter->is_finalizing() != 0) return store(Reader::Trust::may_vanish);
  const std::uint64_t key =
      PythonFrames::hash(interpreter->layout, state) +
      mix(std::uint64_t{native.frames} << 32 | waiter, freed_code_count.load(std::memory_order_relaxed));
  const depot::Id* known = workspace.stacks.find(key);
  return known != nullptr ? *known : workspace.stacks.put(key, store(Reader::Trust::kept_alive));
}

}  // namespace

[[gnu::hot, gnu::noinline]] StackId capture() {
  const Guard keeps_errno;
  if (!this_thread.known) meet_this_thread();
  const Loan loan;
  if (loan.workspace() == nullptr) return StackId::none;
  const void* innermost = switched_at != nullptr ? switched_at : __builtin_frame_address(0);
  return StackId{capture_with(*loan.workspace(), static_cast<const FrameRecord*>(innermost))};
}

void note_unload() { ++unloads_noted; }

void set_call_counter(CallCounter counter) { call_counter = counter; }

}  // namespace cudatrace::stack
