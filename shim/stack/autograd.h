// Ties what PyTorch's backward pass does to the node that runs, and the node to the line that made it.
#pragma once

#include <cstdint>
#include <string>

#include "base/guard.h"
#include "stack/depot.h"
#include "stack/memory.h"
#include "stack/stack.h"

namespace cudatrace::stack {

// The node that a thread runs. Every stack that it captures meanwhile holds that node.
struct RunningNode {
  // An exception ends a node unseen. The engine's handler then makes a call, which overwrites the return
  // address of its call of the node.
  Address return_slot = 0;
  Address return_address = 0;
  depot::Id node = depot::nothing;

  depot::Id get() const {
    return node != depot::nothing && peek<Address>(return_slot) == return_address ? node : depot::nothing;
  }
};
CT_THREAD_LOCAL inline RunningNode running_node;

// The calling thread's Python frames, for the line that makes a node. Inside a node, the frames that made
// that one follow. In a program without Python it is capture().
StackId capture_forward();

// A thread without Python frames, or a node that no line made, needs the slower unwind.
inline StackId capture_for_tensor() {
  const StackId python = capture_forward();
  return python != StackId::none ? python : capture();
}

// `thread` is PyTorch's number for the calling thread, and `number` the one that the new node gets on it.
void note_node_made(std::uint64_t thread, std::uint64_t number);
// The name and the forward stack of a torch::autograd::Node.
depot::Id identify_node(Address node);

struct BackwardNode {
  std::string name;                 // "GatherBackward0"; empty outside a node
  StackId forward = StackId::none;  // none unless it is certain
};
BackwardNode node_of(StackId stack);

}  // namespace cudatrace::stack
