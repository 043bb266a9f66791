// A stack, and how a sentence names it.
#pragma once

#include <string>

#include "report/finding.h"

namespace cudatrace::explain {

struct Site {
  StackId stack = StackId::none;
  std::string place;  // "train.py:6"

  explicit operator bool() const { return stack != StackId::none; }
};

}  // namespace cudatrace::explain
