// A stack as lines of text.
#pragma once

#include <string>
#include <vector>

#include "report/records.h"

namespace cudatrace::report {

struct StackLine {
  std::string text;
  bool own = false;
};

// One frame: "train.py:6 in <module>", "main   app.cu:12", or "app+0x1a2b".
std::string describe(const LoggedFrame& frame);

// The frames that a reader needs, with the others folded: who made the call, the model's line or where
// Python left off, and the user's own.
std::vector<StackLine> fold(const LoggedStack& stack);
// The innermost few, and the user's own, with none of them marked.
std::vector<StackLine> list_frames(const LoggedStack& stack);
// Only the user's own frame, and the model's.
std::vector<StackLine> fold_briefly(const LoggedStack& stack);

}  // namespace cudatrace::report
