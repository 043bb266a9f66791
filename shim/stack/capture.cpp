// capture() runs on every launch, so a stack that was seen before costs a few cache lookups and no lock.
//
// Memory is at most 28 MiB, whatever the program does: the depot and twelve workspaces of 1.6 MiB.
// Only pages in use are touched, which in a training run is a few MiB.
#include <array>
#include <atomic>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/guard.h"
#include "base/per_process.h"
#include "base/per_thread.h"
#include "stack/autograd.h"
#include "stack/backward.h"
#include "stack/depot.h"
#include "stack/native_frames.h"
#include "stack/python_code.h"
#include "stack/python_frames.h"
#include "stack/room.h"
#include "stack/stack.h"

namespace cudatrace::stack {
namespace {

// The caches. A thread borrows a set for one capture, so threads that come and go leave nothing behind. The
// few that capture all the time keep theirs, because taking one stalls the processor.
struct Workspace {
  NativeFrames native;
  PythonFrames python;
  BackwardWaiter waiter;
  FrameHash frame_hash;
  Memo<depot::Id, 8192> stacks;  // by a hash of their parts
};
static_assert(std::is_trivial_v<Workspace> && sizeof(Workspace) <= 1664 << 10);

struct alignas(128) Shelf {
  std::atomic<bool> lent = false;
  Workspace* workspace = nullptr;
};
using Shelves = std::array<Shelf, 12>;
constinit PerProcess<Shelves> shelves;

constexpr std::uint32_t kCapturesBeforeKeeping = 1000;
constexpr int kMostKept = 4;
constinit std::atomic<int> shelves_kept = 0;

struct Thread {
  Range stack;
  std::uint32_t shelf = 0;  // the one to try first
  bool known = false;
  bool named_autograd = false;
  const Interpreter* interpreter = nullptr;
  std::uint32_t unloads = 0;  // when that was found loaded
  std::uint32_t loans = 0;
  Workspace* kept = nullptr;  // null while it is in use, for the sake of a signal handler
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

struct KeptShelf {
  Shelf* shelf = nullptr;

  ~KeptShelf() {
    this_thread.kept = nullptr;
    shelf->lent.store(false, std::memory_order_release);
    --shelves_kept;
  }
};

[[gnu::noinline]] bool keep(Shelf& shelf) {
  if (++shelves_kept > kMostKept) {
    --shelves_kept;
    return false;
  }
  PerThread<KeptShelf>::get().shelf = &shelf;
  return true;
}

class Loan {
 public:
  Loan() : workspace_(std::exchange(this_thread.kept, nullptr)), kept_(workspace_ != nullptr) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!kept_) borrow();
  }
  ~Loan() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (kept_) {
      this_thread.kept = workspace_;
    } else if (shelf_ != nullptr) {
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
  [[gnu::noinline]] void borrow() {
    Shelves& all = *shelves;
    for (std::size_t tried = 0; tried < all.size(); ++tried) {
      Shelf& shelf = all[this_thread.shelf];
      if (!shelf.lent.exchange(true, std::memory_order_acquire)) {
        if (shelf.workspace == nullptr) shelf.workspace = map_workspace();
        shelf_ = &shelf;
        workspace_ = shelf.workspace;
        if (workspace_ != nullptr && this_thread.loans < kCapturesBeforeKeeping)
          kept_ = ++this_thread.loans == kCapturesBeforeKeeping && keep(shelf);
        return;
      }
      this_thread.shelf = (this_thread.shelf + 1) % all.size();
    }
    // All are lent at this instant. A workspace for this once is slow, but does not wait for anyone.
    workspace_ = map_workspace();
  }

  Workspace* workspace_;
  bool kept_;
  Shelf* shelf_ = nullptr;
};

// All of a stack but the thread's own Python frames.
struct Surroundings {
  depot::Id native;
  depot::Id waiter;
  depot::Id node;
};

// The calling thread's Python frames, as far as they can be known without reading them whole.
struct OwnFrames {
  const Interpreter* interpreter = nullptr;
  Address state = 0;
  bool may_vanish = false;
  std::uint64_t hash = 0;
};

[[gnu::always_inline]] inline OwnFrames own_frames(Workspace& workspace, const Interpreter* interpreter) {
  OwnFrames own{interpreter, interpreter != nullptr ? interpreter->this_thread_state() : 0};
  if (own.state == 0) return own;
  own.may_vanish = interpreter->is_finalizing() != 0;
  if (!own.may_vanish) own.hash = workspace.frame_hash.of(interpreter->layout, own.state);
  return own;
}

std::uint64_t key_of(const OwnFrames& own, Surroundings around) {
  return own.hash + mix(std::uint64_t{around.native} << 32 | around.waiter,
                        freed_code_count.load(std::memory_order_relaxed) << 32 | around.node);
}

[[gnu::noinline]] depot::Id store(Workspace& workspace, const OwnFrames& own, Surroundings around) {
  const Reader reader(own.may_vanish ? Reader::Trust::may_vanish : Reader::Trust::kept_alive);
  const depot::Id python = own.state != 0
                               ? workspace.python.of_this_thread(own.interpreter->layout, own.state, reader)
                               : depot::nothing;
  return depot::stack(around.native, python, around.waiter, around.node);
}

[[gnu::always_inline]] inline depot::Id find_or_store(Workspace& workspace, const OwnFrames& own,
                                                      std::uint64_t key, Surroundings around) {
  if (own.may_vanish) [[unlikely]]
    return store(workspace, own, around);
  if (const depot::Id* known = workspace.stacks.find(key)) [[likely]]
    return *known;
  return workspace.stacks.put(key, store(workspace, own, around));
}

depot::Id capture_with(Workspace& workspace, const FrameRecord* innermost) {
  const depot::Id node = running_node.get();
  const NativeStack native = workspace.native.capture(innermost, this_thread.stack);
  const bool autograd = native.in_autograd || this_thread.named_autograd;
  const depot::Id waiter = autograd ? workspace.waiter.frames(workspace.python) : depot::nothing;
  const Interpreter* interpreter = native.in_python   ? Interpreter::running()
                                   : native.cut_short ? Interpreter::loaded()
                                                      : nullptr;
  const OwnFrames own = own_frames(workspace, interpreter);
  const Surroundings around{native.frames, waiter, node};
  return find_or_store(workspace, own, key_of(own, around), around);
}

// Without the native frames nothing shows that the interpreter is still there, but only a dlclose can end it.
bool interpreter_is_known() {
  return this_thread.interpreter != nullptr &&
         this_thread.unloads == unloads_noted.load(std::memory_order_relaxed);
}

// No other stack has a node without native frames, so its key need not hold that node's forward frames.
std::uint64_t forward_key(const OwnFrames& own, depot::Id node) { return key_of(own, {.node = node}); }

// It changes nothing but the hash's memory, so it needs no guard.
[[gnu::always_inline]] inline std::optional<depot::Id> find_forward(Workspace& workspace) {
  const Loan loan;
  const OwnFrames own = own_frames(workspace, this_thread.interpreter);
  const depot::Id* known =
      own.may_vanish ? nullptr : workspace.stacks.find(forward_key(own, running_node.get()));
  return known != nullptr ? std::optional(*known) : std::nullopt;
}

[[gnu::noinline]] StackId capture_forward_slowly() {
  const Guard keeps_errno;
  if (!this_thread.known) meet_this_thread();
  if (!interpreter_is_known()) {
    this_thread.unloads = unloads_noted;
    this_thread.interpreter = Interpreter::loaded();
  }
  if (this_thread.interpreter == nullptr) return capture();
  const Loan loan;
  if (loan.workspace() == nullptr) return StackId::none;
  Workspace& workspace = *loan.workspace();
  const OwnFrames own = own_frames(workspace, this_thread.interpreter);
  const depot::Id node = running_node.get();
  return StackId{
      find_or_store(workspace, own, forward_key(own, node), {.waiter = depot::forward_frames(node)})};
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

[[gnu::hot]] StackId capture_forward() {
  if (Workspace* workspace = this_thread.kept; workspace != nullptr && interpreter_is_known()) [[likely]] {
    if (const std::optional<depot::Id> known = find_forward(*workspace)) [[likely]]
      return StackId{*known};
  }
  return capture_forward_slowly();
}

void note_unload() { ++unloads_noted; }

void set_call_counter(CallCounter counter) { call_counter = counter; }

}  // namespace cudatrace::stack
