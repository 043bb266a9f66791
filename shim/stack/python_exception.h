// The uncaught exception that ends a Python program.
#pragma once

#include <string>
#include <vector>

#include "stack/stack.h"

namespace cudatrace::stack {

struct PythonException {
  std::string name;
  std::string text;
  std::vector<Frame> frames;  // innermost first
};

// Asks the interpreter, if there is one, to tell of it at exit. Takes neither the GIL nor a lock of ours.
// After a KeyboardInterrupt it dies of the signal, without exit(), so `interrupted` is called before that.
void watch_for_exception(void (*interrupted)());
// Null unless the interpreter has ended with one.
const PythonException* uncaught_exception();

}  // namespace cudatrace::stack
