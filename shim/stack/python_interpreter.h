// The CPython in this process: where it keeps things, and the few functions that need no GIL.
#pragma once

#include <atomic>
#include <cstdint>

#include "stack/loader.h"
#include "stack/memory.h"

namespace cudatrace::stack {

// Offsets in the structures of one minor version, for 64-bit release builds with the GIL.
struct PythonLayout {
  int minor;
  // PyThreadState. In 3.11 and 3.12 `frame` leads to a _PyCFrame, which holds the frame at `c_frame`.
  int thread_id, frame, c_frame;
  // A frame. `position` is an index before 3.11 and a pointer into the code object since.
  int previous, code, position, owner;
  // PyCodeObject
  int first_line, file, name, line_table, bytecode;
  // The sizes of PyASCIIObject and PyCompactUnicodeObject, which the characters follow.
  int ascii_text, other_text;
};

struct Interpreter {
  // Whether the file, which has a frame on this thread's stack, is the interpreter. The first CPython
  // of a known layout becomes it; any other is left alone.
  static bool adopt(const LoadedImage& image);
  // Null before that. Use it only while the interpreter has a frame on this thread's stack.
  static const Interpreter* running() { return adopted.load(std::memory_order_acquire); }
  // For any thread: null also if its library has been unloaded.
  static const Interpreter* loaded();

  PythonLayout layout;
  Address (*this_thread_state)();
  Address (*main_state)();
  Address (*first_thread_state)(Address interpreter_state);
  int (*is_finalizing)();

 private:
  static constinit inline std::atomic<const Interpreter*> adopted = nullptr;
};

}  // namespace cudatrace::stack
