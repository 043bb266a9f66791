// Tells tensors that a loop keeps from those that one pass through a model needs.
//
// Both are many tensors from few lines. But a model's layers are all run by one call from outside it, whereas
// a loop leaves that call, makes a batch or a loss, and comes back to it.
#pragma once

#include <map>

#include "explain/evidence.h"
#include "state/tensors.h"

namespace cudatrace::evidence {

// What a tensor's stack says.
struct Origin {
  explain::Site site;
  bool in_model = false;

  // The frames outside the model or, without one, down to the user's innermost. Empty without Python.
  std::string call;
  std::string call_place;
  std::string root;       // the outermost frame, which tells threads apart
  bool direct = false;    // the user's line made it with only PyTorch's thin wrappers between
  bool may_pile = false;  // it is no part of a model that is being built
};
using Origins = std::map<StackId, Origin>;

Origin origin_of(StackId stack, const std::vector<Frame>& frames);
// `tensors` are in the order in which they were made, and include freed ones. Largest first.
std::vector<explain::Pile> find_piles(const std::vector<state::TensorLife>& tensors, const Origins& origins,
                                      state::Tick moment);

}  // namespace cudatrace::evidence
