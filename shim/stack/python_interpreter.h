// The CPython in this process: where it keeps things, and the few functions that need no GIL.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "stack/loader.h"
#include "stack/memory.h"

namespace cudatrace::stack {

// Offsets in the structures of one minor version, for 64-bit release builds.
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
  bool free_threaded = false;

  // How much further on than with the GIL an object has its type and all that follows.
  int header_growth() const { return free_threaded ? 16 : 0; }
};

struct Interpreter {
  // Whether the file, which has a frame on this thread's stack, is the interpreter. The first CPython
  // of a known layout becomes it; any other is left alone.
  static bool adopt(const LoadedImage& image);
  // Null before that. Use it only while the interpreter has a frame on this thread's stack.
  static const Interpreter* running() { return adopted.load(std::memory_order_acquire); }
  // For any thread: null also if its library has been unloaded.
  static const Interpreter* loaded();

  // A CPython that was met and left alone, as in "3.16.0". Empty if there was none.
  static std::string unreadable();

  PythonLayout layout;
  Address (*this_thread_state)();
  Address (*main_state)();
  Address (*first_thread_state)(Address interpreter_state);
  int (*is_finalizing)();

 private:
  static constinit inline std::atomic<const Interpreter*> adopted = nullptr;
};

}  // namespace cudatrace::stack
