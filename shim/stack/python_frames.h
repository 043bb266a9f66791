// Captures Python frames without the GIL.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "stack/depot.h"
#include "stack/frame_hash.h"
#include "stack/memo.h"
#include "stack/memory.h"
#include "stack/python_interpreter.h"

namespace cudatrace::stack {

// For one thread at a time. Zeroed memory is a fresh one.
class PythonFrames {
 public:
  static constexpr std::size_t kMostFrames = FrameHash::kMostFrames;

  // The list of the calling thread's frames.
  depot::Id of_this_thread(const PythonLayout& layout, Address thread_state, Reader reader);

  struct OtherThread {
    bool has_frames = false;
    std::optional<depot::Id> backward;  // its frames from PyTorch's backward() outwards, if it is in there
  };
  // Safe whatever that thread does meanwhile.
  OtherThread of_other_thread(const PythonLayout& layout, Address thread_state);

 private:
  struct RawFrame {
    Address code, position;
    std::uint32_t life;  // see watch_code()
    bool entry;
  };

  struct Site {
    depot::Id function;
    int line;
    bool in_backward;
  };

  using RawFrames = std::array<RawFrame, kMostFrames>;

  static std::span<RawFrame> walk(const PythonLayout& layout, Address thread_state, Reader reader,
                                  RawFrames& into);
  std::optional<Site> site_of(const PythonLayout& layout, Reader reader, const RawFrame& frame);
  depot::Id store(const PythonLayout& layout, Reader reader, std::span<const RawFrame> frames);

  Memo<Site, 4096> sites_;
  RawFrames raw_;
  RawFrames raw_again_;
  std::array<depot::Id, kMostFrames> frames_;
};

}  // namespace cudatrace::stack
