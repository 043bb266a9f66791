#include "diagnose/overrun.h"

#include <map>
#include <mutex>

#include "base/per_process.h"
#include "evidence/records.h"
#include "explain/spoiled_canary.h"
#include "report/report.h"
#include "stack/libraries.h"

namespace cudatrace::diagnose {
namespace {

// A loop spoils a new block in each turn, and looking up the places of each would take far longer than the
// turn.
struct Causes {
  std::mutex mutex;
  std::map<std::string, FindingNumber> reported;
};

constinit PerProcess<Causes> causes;

const char* describe(state::SpoiledCanary::Moment moment) {
  constexpr std::array kMoments = {"after a launch", "after the program had waited for the GPU",
                                   "when the memory was freed", "at the program's end"};
  return kMoments.at(static_cast<std::size_t>(moment));
}

bool is_well_tried(const explain::Work& work) {
  return work.library || (!work.code.made_at_run_time && libraries::find(work.code.file) != nullptr);
}

explain::SpoiledCanary::Suspect record_of(const state::SpoiledCanary::Suspect& suspect, int device) {
  const state::StreamView stream{.device = device, .handle = suspect.stream};
  const attribution::Running running{&stream, &suspect.work};
  explain::Work work = evidence::record_of(running);
  evidence::add_arguments(work, running);
  const bool well_tried = is_well_tried(work);
  return {std::move(work), well_tried, suspect.replayed};
}

explain::SpoiledCanary gather(const state::SpoiledCanary& spoiled) {
  explain::SpoiledCanary canary{
      evidence::block_of(spoiled.block), spoiled.offset, spoiled.bytes.size(), describe(spoiled.moment), {},
      spoiled.earlier_suspects};
  for (const auto& each : spoiled.suspects) canary.suspects.push_back(record_of(each, spoiled.block.device));
  return canary;
}

std::optional<FindingNumber> earlier_finding(const std::string& key) {
  const std::lock_guard lock(causes->mutex);
  const auto found = causes->reported.find(key);
  return found != causes->reported.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

void report_overrun(const state::SpoiledCanary& spoiled) {
  explain::SpoiledCanary canary = gather(spoiled);
  const std::string key = explain::repeat_key_of(canary);
  if (const auto earlier = earlier_finding(key)) return report::count_repeat(*earlier);

  evidence::Places places;
  places.add(canary.block.made);
  for (auto& each : canary.suspects) places.add(each.work);
  places.look_up();
  const FindingNumber number = report::publish(explain::explain(canary));
  const std::lock_guard lock(causes->mutex);
  causes->reported.emplace(key, number);
}

}  // namespace cudatrace::diagnose
