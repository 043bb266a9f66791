#include "evidence/waits.h"

#include <algorithm>
#include <filesystem>

#include <unistd.h>

#include "base/loaded.h"
#include "base/options.h"
#include "base/text.h"
#include "evidence/records.h"
#include "machine/image_facts.h"
#include "report/process.h"
#include "state/modules.h"
#include "state/startup.h"

namespace cudatrace::evidence {
namespace {

namespace fs = std::filesystem;
using attribution::Running;

constexpr std::uint64_t kDefaultCacheBytes = 1ULL << 30;

std::string setting(const char* name) { return std::string(trim(report::variable(name))); }

explain::JitCache jit_cache() {
  if (setting("CUDA_CACHE_DISABLE") == "1") return {};
  const std::string chosen = setting("CUDA_CACHE_PATH");
  const std::string most = setting("CUDA_CACHE_MAXSIZE");
  explain::JitCache cache{
      .folder = chosen.empty() ? setting("HOME") + "/.nv/ComputeCache" : chosen,
      .limit = most.empty() ? kDefaultCacheBytes : std::strtoull(most.c_str(), nullptr, 10)};
  std::error_code error;
  fs::path existing = cache.folder;
  while (existing.has_relative_path() && !fs::exists(existing, error)) existing = existing.parent_path();
  if (existing.empty()) existing = ".";
  cache.writable = fs::is_directory(existing, error) && access(existing.c_str(), W_OK) == 0;
  for (fs::recursive_directory_iterator each(cache.folder, error), end; !error && each != end;
       each.increment(error)) {
    std::error_code gone;
    if (const auto size = each->file_size(gone); !gone) cache.used += size;
  }
  return cache;
}

bool is_compiling(const state::Module* module) {
  const auto facts = module != nullptr ? module->facts() : nullptr;
  const auto platform = state::platform_of(0);
  if (facts && !facts->images.empty() && platform)
    return facts->judge(*platform).fit.outcome == image::Outcome::jit;
  // The driver loads its compiler only when it has PTX to compile.
  return std::ranges::any_of(loaded_files(),
                             [](const LoadedFile& each) { return contains(each.path, "ptxjitcompiler"); });
}

}  // namespace

explain::StuckWork gather_stuck_work(std::vector<Running> stuck, std::span<const state::StreamView> streams,
                                     const std::vector<state::ThreadView>& waiters, double seconds) {
  explain::StuckWork evidence{.seconds = seconds};
  std::ranges::stable_sort(stuck, {}, [](const Running& each) { return each.queued->began; });
  for (const Running& each : stuck) evidence.stuck.push_back(record_of(each));
  const std::vector<Running> started = attribution::find_started(streams);
  for (const state::StreamView& stream : streams) {
    std::vector<const state::Work*> behind;
    for (const auto& each : stream.unfinished) {
      if (std::ranges::find(started, &each.work, &Running::queued) == started.end())
        behind.push_back(&each.work);
    }
    if (behind.empty()) continue;
    const bool has_markers =
        std::ranges::any_of(stream.unfinished, [](const auto& each) { return each.marker.has_value(); });
    evidence.backlogs.push_back({record_of(Running{&stream, behind.front()}), behind.size(), has_markers});
  }
  for (const state::ThreadView& each : waiters)
    evidence.waiters.push_back({each.id, each.call, {each.stack}});
  Places places;
  places.add(evidence.stuck.front());
  for (explain::Backlog& each : evidence.backlogs) places.add(each.first);
  places.look_up();
  return evidence;
}

explain::StuckCall gather_stuck_call(const state::ThreadView& thread, double seconds) {
  explain::StuckCall evidence{
      {thread.id, thread.call, {thread.stack}},
      seconds,
      options().attribution == Attribution::off && thread.waiting == state::Waiting::gpu};
  const auto module = thread.loading ? thread.loading : state::module_of(thread.launching);
  if (thread.waiting != state::Waiting::code || !is_compiling(module.get())) return evidence;
  evidence.cache = jit_cache();
  if (module) evidence.compiling = module->file().empty() ? path_at(module->caller) : module->file();
  return evidence;
}

}  // namespace cudatrace::evidence
