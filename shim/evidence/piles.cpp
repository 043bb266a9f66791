#include "evidence/piles.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "stack/model.h"

namespace cudatrace::evidence {
namespace {

// With two, the last turn's result may simply still be in its variable.
constexpr std::uint64_t kLeastTurns = 3;
// A line that makes its tensors itself shows no turns, and may make a few at once.
constexpr std::uint64_t kLeastDirect = 8;

bool runs_model(const Frame& frame) {
  return frame.function == "_call_impl" || frame.function == "forward" || frame.function == "backward";
}

bool builds_model(const Frame& frame) { return frame.function == "__init__" || frame.function == "_apply"; }

// F.relu(x), x ** 2 and torch.einsum pass through Python on their way to one operation.
bool is_thin_wrapper(const Frame& frame) {
  constexpr std::array<std::string_view, 5> kFiles = {"/torch/nn/functional.py", "/torch/functional.py",
                                                      "/torch/_tensor.py", "/torch/_jit_internal.py",
                                                      "/torch/utils/_device.py"};
  return std::ranges::any_of(kFiles, [&](std::string_view file) { return frame.file.ends_with(file); });
}

struct Calls {
  explain::Pile pile;
  std::uint64_t turns = 0;  // that have left a tensor
  bool turn_counted = false;
  bool direct = false;
  std::uint64_t largest = 0;
};

}  // namespace

Origin origin_of(StackId stack, const std::vector<Frame>& frames) {
  const Frame* layer = stack::layer_frame(frames);
  const Frame* own = layer != nullptr ? layer : stack::own_frame(frames);
  Origin origin{{stack, own != nullptr ? stack::place(*own) : "an unknown place"}};
  std::vector<Frame> outside;  // innermost first
  std::ranges::copy_if(frames, std::back_inserter(outside), &Frame::python);
  if (outside.empty()) return origin;
  origin.root = outside.back().file + outside.back().function;
  origin.may_pile = std::ranges::none_of(outside, builds_model);

  const auto model = std::find_if(outside.rbegin(), outside.rend(), runs_model);
  origin.in_model = model != outside.rend();
  const auto user = std::ranges::find_if(outside, stack::is_users);
  origin.direct =
      !origin.in_model && user != outside.end() && std::all_of(outside.begin(), user, is_thin_wrapper);
  outside.erase(outside.begin(), origin.in_model ? model.base() : user);
  origin.call = origin.root;
  for (const Frame& each : outside) origin.call += fmt::format("\n{}:{}", each.file, each.line);
  const Frame* caller = stack::own_frame(outside);
  origin.call_place = caller != nullptr ? stack::place(*caller) : origin.site.place;
  return origin;
}

std::vector<explain::Pile> find_piles(const std::vector<state::TensorLife>& tensors, const Origins& origins,
                                      state::Tick moment) {
  std::map<std::string_view, Calls> by_call;
  std::map<std::string_view, const Calls*> latest;  // of each thread
  for (const state::TensorLife& each : tensors) {
    const auto found = origins.find(each.stack);
    if (found == origins.end() || found->second.call.empty() || each.backward) continue;
    const Origin& origin = found->second;
    Calls& calls = by_call[origin.call];
    if (std::exchange(latest[origin.root], &calls) != &calls) calls.turn_counted = false;
    if (!each.lives_at(moment) || !origin.may_pile) continue;

    if (!std::exchange(calls.turn_counted, true)) ++calls.turns;
    calls.direct = origin.direct;
    calls.pile.of_model = origin.in_model;
    explain::Holding& holding = calls.pile.holding;
    holding.bytes += each.bytes;
    ++holding.count;
    if (each.bytes > calls.largest) holding.site = {each.stack, origin.call_place};
    calls.largest = std::max(calls.largest, each.bytes);
  }
  std::vector<explain::Pile> piles;
  for (const auto& [call, each] : by_call) {
    if (each.turns >= kLeastTurns || (each.direct && each.pile.holding.count >= kLeastDirect))
      piles.push_back(each.pile);
  }
  std::ranges::sort(piles, std::greater(), [](const explain::Pile& each) { return each.holding.bytes; });
  return piles;
}

}  // namespace cudatrace::evidence
