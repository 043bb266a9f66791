// Where stacks are kept. All is built from pairs of 32-bit values, and an equal pair is stored once,
// so stacks share their outer frames and paths their folders. There is no lock and nothing is ever
// removed: an id is good on every thread and in a forked child. The size is fixed at 8.5 MiB, about
// a million pairs; once they are used up, what is new comes out as `nothing`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace::stack::depot {

using Id = std::uint32_t;
constexpr Id nothing = 0;  // also the empty list and the empty text

Id text(std::string_view text);
Id module(std::string_view path, std::string_view build_id);
// Without a module the offset is an address.
Id native_frame(Id module, std::uint64_t offset);
Id python_function(std::string_view file, std::string_view name);
// `entry` marks the outermost Python frame of one native call of the interpreter's loop.
Id python_frame(Id function, int line, bool entry);
// Frames go innermost first. Empty if any of them is `nothing`: a stack with a gap would mislead.
Id list(std::span<const Id> frames);
// An autograd node: a text, and the stack that made it.
Id node(Id name, Id forward);
// Joins three lists: native frames, Python frames, and those of a thread that waits for this one.
Id stack(Id native, Id python, Id waiter, Id node = nothing);
// The innermost list of Python frames in the stack that made a node.
Id forward_frames(Id node);

struct NativeFrame {
  std::string module;
  std::string build_id;
  std::uint64_t offset = 0;
};

struct PythonFrame {
  std::string file;
  std::string name;
  int line = 0;
  bool entry = false;
};

struct Stack {
  std::vector<NativeFrame> native;
  std::vector<PythonFrame> python;
  std::vector<PythonFrame> waiter;
  std::string node;
  Id forward = nothing;
};

Stack read(Id stack);

}  // namespace cudatrace::stack::depot
