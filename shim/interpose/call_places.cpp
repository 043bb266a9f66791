#include "interpose/call_places.h"

#include "base/per_thread.h"
#include "base/pointer_map.h"
#include "report/report.h"

namespace cudatrace::interpose {
namespace {

constexpr std::size_t kMostPlaces = 16384;

struct Places {
  PointerMap<std::uintptr_t, std::string> by_stack;
};

std::string look_up(StackId stack, const state::Kernel* kernel) {
  std::vector<Frame> frames = stack::resolve_symbols(stack);
  if (kernel != nullptr) stack::disown_launch_wrapper(frames, kernel->name);
  const Frame* own = stack::own_frame(frames);
  if (own == nullptr || own->owner == Owner::system) return {};
  if (!own->module.empty()) report::record_module(own->module, own->build_id);
  return stack::place(*own);
}

}  // namespace

const std::string& quick_place(StackId stack, const state::Kernel* kernel) {
  auto& places = PerThread<Places>::get().by_stack;
  if (places.size() >= kMostPlaces) places.clear();
  const auto [place, is_new] = places.try_emplace(static_cast<std::uintptr_t>(stack));
  if (is_new) place.value() = look_up(stack, kernel);
  return place->second;
}

}  // namespace cudatrace::interpose
