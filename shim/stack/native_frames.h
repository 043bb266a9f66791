// Captures the native frames of the calling thread.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "stack/depot.h"
#include "stack/loader.h"
#include "stack/memo.h"
#include "stack/slot_trie.h"
#include "stack/unwind_rule.h"

namespace cudatrace::stack {

// Counts the calls of note_unload().
constinit inline std::atomic<std::uint32_t> unloads_noted = 0;

struct NativeStack {
  depot::Id frames : 29;
  depot::Id in_python : 1;    // a frame is the interpreter's
  depot::Id in_autograd : 1;  // a frame is the loop of one of PyTorch's autograd threads
  depot::Id cut_short : 1;    // there are more frames, which are unknown
};

// For one thread at a time. Zeroed memory is a fresh one.
class NativeFrames {
 public:
  static constexpr std::size_t kMostFrames = 256;

  // The frames from the caller of `innermost` outwards.
  NativeStack capture(const FrameRecord* innermost, Range thread_stack) {
    const auto start = reinterpret_cast<Address>(innermost);
    const bool in_step = ++captures_ % kCapturesBetweenUnloadChecks != 0 &&
                         unloads_noted_ == unloads_noted.load(std::memory_order_relaxed);
    if (in_step && thread_stack.holds(start)) {
      if (const auto known = trie_.find({start, thread_stack.end})) return std::bit_cast<NativeStack>(*known);
    }
    return unwind(innermost, thread_stack);
  }

 private:
  static constexpr std::uint32_t kCapturesBetweenUnloadChecks = 4096;

  // What is known of one loaded file.
  struct Module {
    Address begin, end, bias;
    Address autograd_begin, autograd_end;
    depot::Id id;
    bool is_ours, is_python;
  };

  // What is known of one return address.
  struct Site {
    UnwindRule rule;
    depot::Id frame;
    bool is_ours, is_python, is_autograd;
  };

  NativeStack unwind(const FrameRecord* innermost, Range thread_stack);
  void forget_if_unloaded();
  const Site& site_at(Address return_address);
  Module module_at(Address address);

  std::uint32_t captures_;
  std::uint32_t unloads_noted_;
  std::uint64_t unload_count_;
  std::size_t modules_seen_;
  SlotTrie trie_;
  Memo<Site, 4096> sites_;
  Memo<depot::Id, 2048> lists_;  // by a hash of the frames, for stacks that the trie cannot hold
  std::array<Module, 64> modules_;
  std::array<depot::Id, kMostFrames> frames_;
  std::array<Address, 3 * kMostFrames + 1> slots_;
};

}  // namespace cudatrace::stack
