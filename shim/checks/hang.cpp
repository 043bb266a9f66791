#include "checks/hang.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <fmt/core.h>
#include <unistd.h>

#include "base/loaded.h"
#include "base/options.h"
#include "base/text.h"
#include "checks/work_text.h"
#include "machine/image_facts.h"
#include "state/modules.h"
#include "state/startup.h"

namespace cudatrace::checks {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostWaiters = 4;
constexpr std::size_t kFullQueue = 500;  // a launch blocks at 1,022 entries
constexpr std::uint64_t kDefaultCacheBytes = 1ULL << 30;

std::string format_seconds(double seconds) { return fmt::format("{:.{}f} s", seconds, seconds < 1 ? 1 : 0); }

std::string advice_for(const state::Work& work, const std::string& place) {
  if (work.kind == state::WorkKind::wait)
    return fmt::format("Check what should release the wait queued at {}.", place);
  if (work.kernel != nullptr && work.kernel->name.starts_with("nccl")) {
    return fmt::format(
        "Check that every rank reaches the collective at {}; if they do, run `cudatrace doctor` to test "
        "the links between GPUs.",
        place);
  }
  return fmt::format(
      "Look for a loop or barrier that never ends in the kernel launched at {}, or raise "
      "CUDATRACE_HANG_SECONDS if it is just slow.",
      place);
}

void add_queue(Finding& finding, const std::vector<Running>& stuck,
               std::span<const state::StreamView> streams) {
  for (const state::StreamView& stream : streams) {
    std::vector<const state::Work*> behind;
    for (const auto& each : stream.unfinished) {
      if (std::ranges::find(stuck, &each.work, &Running::queued) == stuck.end()) behind.push_back(&each.work);
    }
    if (behind.empty()) continue;
    finding.details.push_back(
        {"unfinished",
         fmt::format("{} more on {}, first {} at {}", format_count(behind.size()), stream.name(),
                     name_of(*behind.front()), stack::place(behind.front()->stack))});
    if (behind.size() >= kFullQueue) {
      finding.details.push_back(
          {"queue",
           "markers take half of the driver's launch queue, so if this work waits for the host to get "
           "past these launches, run with CUDATRACE_ATTRIBUTION=off"});
    }
  }
}

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::string(trim(value)) : "";
}

struct CacheState {
  std::string state;
  std::string fix;  // empty if the cache works
};

CacheState jit_cache() {
  if (setting("CUDA_CACHE_DISABLE") == "1") {
    return {"off (CUDA_CACHE_DISABLE=1), so every run compiles again", "Unset CUDA_CACHE_DISABLE"};
  }
  const std::string chosen = setting("CUDA_CACHE_PATH");
  const fs::path folder = chosen.empty() ? setting("HOME") + "/.nv/ComputeCache" : chosen;
  std::error_code error;
  fs::path existing = folder;
  while (existing.has_relative_path() && !fs::exists(existing, error)) existing = existing.parent_path();
  if (existing.empty()) existing = ".";
  if (!fs::is_directory(existing, error) || access(existing.c_str(), W_OK) != 0) {
    return {fmt::format("{} is unwritable, so every run compiles again", folder.string()),
            "Point CUDA_CACHE_PATH at a writable folder"};
  }
  std::uint64_t used = 0;
  for (fs::recursive_directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    std::error_code gone;
    if (const auto size = each->file_size(gone); !gone) used += size;
  }
  const std::string most = setting("CUDA_CACHE_MAXSIZE");
  const std::uint64_t limit = most.empty() ? kDefaultCacheBytes : std::strtoull(most.c_str(), nullptr, 10);
  const std::string size = fmt::format("{} of {}", format_bytes(used), format_bytes(limit));
  if (used >= limit - limit / 10) {
    return {fmt::format("{} is full ({}), so later runs may compile again", folder.string(), size),
            "Raise CUDA_CACHE_MAXSIZE"};
  }
  return {fmt::format("{} has room ({}), so the next run should be quick", folder.string(), size)};
}

// The driver loads its compiler only when it has PTX to compile.
bool compiler_is_loaded() {
  return std::ranges::any_of(loaded_files(),
                             [](const LoadedFile& each) { return contains(each.path, "ptxjitcompiler"); });
}

std::optional<Finding> check_slow_jit(const state::ThreadView& thread, double seconds) {
  if (thread.waiting != state::Waiting::code) return std::nullopt;
  const auto module = thread.loading ? thread.loading : state::module_of(thread.launching);
  const auto facts = module ? module->facts() : nullptr;
  const auto platform = state::platform_of(0);
  const bool known = facts && !facts->images.empty() && platform;
  if (known ? facts->judge(*platform).fit.outcome != image::Outcome::jit : !compiler_is_loaded())
    return std::nullopt;

  std::string file = module ? module->file() : "";
  if (module && file.empty()) file = path_at(module->caller);
  const CacheState cache = jit_cache();
  const std::string rebuild =
      fmt::format("{} with machine code for this GPU.", file.empty() ? "the library" : file_name(file));
  return Finding{
      .id = FindingId::slow_jit,
      .severity = Severity::warning,
      .summary = fmt::format("{} has taken {} so far, most likely because the driver is compiling PTX{}",
                             thread.call, format_seconds(seconds),
                             file.empty() ? "" : fmt::format(" from {}", file_name(file))),
      .fix = cache.fix.empty() ? "Wait for it, or build " + rebuild : cache.fix + ", or build " + rebuild,
      .module = file,
      .details = {{"JIT cache", cache.state}},
      .stack = thread.stack,
  };
}

}  // namespace

Finding explain_stuck_work(const std::vector<Running>& stuck, std::span<const state::StreamView> streams,
                           const std::vector<state::ThreadView>& waiters, double seconds) {
  Finding finding{.id = FindingId::hang, .severity = Severity::warning};
  const Running& first =
      *std::ranges::min_element(stuck, {}, [](const Running& each) { return each.queued->began; });
  set_culprit(finding, first);
  finding.summary =
      fmt::format("{} has not finished after {}", name_of(first.work()), format_seconds(seconds));
  if (stuck.size() > 1) {
    finding.summary += fmt::format(
        ", nor {} other work, any of which may be the cause",
        stuck.size() == 2 ? "has one piece of" : fmt::format("have {} pieces of", stuck.size() - 1));
    finding.certainty = Certainty::suspects;
    finding.certainty_reason = "these may all be running";
    set_suspects(finding, stuck);
  }
  finding.fix = advice_for(first.work(), stack::place(finding.stack));
  add_queue(finding, stuck, streams);
  for (std::size_t i = 0; i < std::min(waiters.size(), kMostWaiters); ++i) {
    finding.related.push_back(
        {"waiting", waiters[i].stack, fmt::format("thread {}, in {}", waiters[i].id, waiters[i].call)});
  }
  return finding;
}

Finding explain_stuck_call(const state::ThreadView& thread, double seconds) {
  if (auto finding = check_slow_jit(thread, seconds)) return std::move(*finding);
  const bool blind = options().attribution == Attribution::off && thread.waiting == state::Waiting::gpu;
  return {
      .id = FindingId::hang,
      .severity = Severity::warning,
      .summary = fmt::format("{} on thread {} has not returned after {}", thread.call, thread.id,
                             format_seconds(seconds)),
      .fix = blind ? "Run again without CUDATRACE_ATTRIBUTION=off to see which kernel it waits for."
                   : "No GPU work that cudatrace saw is holding it up, so check the driver with `cudatrace "
                     "doctor`.",
      .stack = thread.stack,
  };
}

}  // namespace cudatrace::checks
