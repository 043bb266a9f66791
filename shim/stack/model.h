// What a stack says in a framework's terms: the model's line, the operation, and compiled code.
#pragma once

#include <span>

#include "stack/stack.h"

namespace cudatrace::stack {

// "transformers" for a file of that installed package, otherwise nothing.
std::string_view package_of(std::string_view path);
// Whether a framework wrote this file at run time.
bool is_generated(std::string_view path);
inline bool is_users(const Frame& frame) { return frame.owner == Owner::user; }
// Python code that only passes a call on, such as Module._wrapped_call_impl.
bool is_plumbing(const Frame& frame);

// Where the user's code calls a model of an installed package: that package's innermost frame inside the
// innermost forward(). Otherwise null.
const Frame* layer_frame(std::span<const Frame> frames);
// The same or, outside any forward(), the frame in which such a package calls PyTorch or Triton.
const Frame* model_frame(std::span<const Frame> frames);

// The frames that Dynamo rewrote to call a compiled graph. They have the function's file, but their lines say
// nothing of what the graph is doing.
struct FrameRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};
FrameRange rewritten_frames(std::span<const Frame> frames);
// The frames inside the autograd node that runs; all of them if none does.
std::span<const Frame> inside_node(std::span<const Frame> frames);

// PyTorch's operations that the innermost Python frame is in, outermost first: "index", "nonzero".
std::vector<std::string> operations_in(std::span<const Frame> frames);

// How many arguments Triton has put after the kernel's own; 0 if another launched it. Reads a file.
std::size_t triton_arguments(StackId launch);

// A stack of this one Python frame.
StackId stack_of(const Frame& frame);

}  // namespace cudatrace::stack
