#include "stack/python_gap.h"

#include <algorithm>

#include <fmt/core.h>

#include "stack/python_interpreter.h"

namespace cudatrace::stack {

std::string missing_python_frames(const std::vector<std::vector<Frame>>& stacks) {
  if (std::ranges::all_of(stacks, &std::vector<Frame>::empty)) return {};
  if (const std::string version = Interpreter::unreadable(); !version.empty()) {
    return fmt::format(
        "Python frames are missing: cudatrace cannot read those of CPython {}, only of release builds of 3.8 "
        "to 3.15",
        version);
  }
  // Where frames were read, they have taken the place of the interpreter's loop.
  for (const std::vector<Frame>& frames : stacks) {
    if (std::ranges::count(frames, "_PyEval_EvalFrameDefault", &Frame::function) != 0)
      return "Python frames are missing: cudatrace could not read those of this interpreter";
  }
  return {};
}

}  // namespace cudatrace::stack
