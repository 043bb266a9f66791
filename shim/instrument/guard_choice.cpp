#include "instrument/guard_choice.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <mutex>
#include <random>

#include <fmt/core.h>

#include "base/guard.h"
#include "base/loaded.h"
#include "base/options.h"
#include "base/per_process.h"
#include "base/text.h"
#include "report/report.h"
#include "stack/libraries.h"
#include "stack/places.h"

namespace cudatrace::instrument::guard {
namespace {

// In the order of Obstacle.
constexpr auto kObstacles = std::to_array<std::string_view>({
    "made during a capture",
    "for want of room for the padding",
    "in managed memory",
    "of a library that shares them between processes",
    "from a pool that is shared, limited or not on the stream's GPU",
    "in a private pool of PyTorch's",
    "where the guard is not supported",
});

enum class Verdict : std::uint8_t { chosen, filtered, shared, whole_pool };

struct Choices {
  std::mutex mutex;
  std::map<std::pair<StackId, const void*>, Verdict> verdicts;
  std::minstd_rand random{std::random_device()()};
  std::atomic<std::uint64_t> guarded = 0;
  std::atomic<std::uint64_t> filtered = 0;
  std::atomic<std::uint64_t> whole_pools = 0;
  std::array<std::atomic<std::uint64_t>, kObstacles.size()> unguarded{};
};

constinit PerProcess<Choices> choices;
CT_THREAD_LOCAL int unguarded_scopes = 0;

bool passes_places(StackId stack) {
  const GuardOptions& wanted = options().guard;
  if (wanted.places.empty() && wanted.skip.empty()) return true;
  std::vector<Frame> frames = stack::resolve_symbols(stack);
  // Source lines take a helper process, and a Python program seldom needs them.
  if (std::ranges::any_of(frames,
                          [](const Frame& each) { return each.owner == Owner::user && !each.python; }))
    frames = stack::resolve({stack}).front();
  const auto is_under = [&](const std::string& place) { return stack::is_under(frames, place); };
  return (wanted.places.empty() || std::ranges::any_of(wanted.places.list, is_under)) &&
         std::ranges::none_of(wanted.skip.list, is_under);
}

// What a framework takes from the driver, it deals out by itself. JAX does not if it is told so.
bool feeds_pool(const Request& request) {
  if (request.tensor || request.stream != nullptr) return false;
  const std::string file = path_at(request.caller);
  const char* of_jax = std::getenv("XLA_PYTHON_CLIENT_ALLOCATOR");
  return libraries::has(file, libraries::caches_memory) &&
         !(contains(file_name(file), "xla") && of_jax != nullptr && lower_case(of_jax) == "platform");
}

Verdict judge_place(const Request& request) {
  const std::pair key(request.stack, request.caller);
  std::unique_lock lock(choices->mutex);
  if (const auto known = choices->verdicts.find(key); known != choices->verdicts.end()) return known->second;
  lock.unlock();
  Verdict verdict = passes_places(request.stack) ? Verdict::chosen : Verdict::filtered;
  if (verdict == Verdict::chosen && !request.tensor &&
      libraries::has(path_at(request.caller), libraries::shares_memory)) {
    verdict = Verdict::shared;
  }
  if (verdict == Verdict::chosen && feeds_pool(request)) verdict = Verdict::whole_pool;
  lock.lock();
  return choices->verdicts[key] = verdict;
}

// At random, since every tenth allocation of a loop might always be the same few.
bool is_sampled() {
  if (options().guard.rate == 1) return true;
  const std::lock_guard lock(choices->mutex);
  return std::bernoulli_distribution(options().guard.rate)(choices->random);
}

}  // namespace

Unguarded::Unguarded() { ++unguarded_scopes; }
Unguarded::~Unguarded() { --unguarded_scopes; }

bool is_chosen(const Request& request) {
  if (request.bytes == 0 || (unguarded_scopes != 0 && !request.tensor)) return false;
  const Verdict verdict =
      options().guard.sizes.holds(request.bytes) && is_sampled() ? judge_place(request) : Verdict::filtered;
  if (verdict == Verdict::filtered) ++choices->filtered;
  if (verdict == Verdict::shared) count_unguarded(Obstacle::shared);
  if (verdict == Verdict::whole_pool) ++choices->whole_pools;
  return verdict == Verdict::chosen || verdict == Verdict::whole_pool;
}

void count_mapped(const void* caller) {
  if (unguarded_scopes == 0 && libraries::has(path_at(caller), libraries::caches_memory))
    ++choices->whole_pools;
}

void count_guarded() { ++choices->guarded; }

void count_unguarded(Obstacle obstacle) { ++choices->unguarded.at(static_cast<std::size_t>(obstacle)); }

void tell_of_gaps() {
  std::vector<std::string> reasons;
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < kObstacles.size(); ++i) {
    const std::uint64_t count = choices->unguarded[i];
    if (count != 0) reasons.push_back(fmt::format("{} {}", format_count(count), kObstacles[i]));
    total += count;
  }
  std::vector<std::string> parts;
  if (total != 0) {
    parts.push_back(fmt::format("{} of {} ran unguarded: {}", format_count(total),
                                counted(total + choices->guarded, "allocation"), join(reasons, "; ")));
  } else if (choices->guarded == 0 && choices->filtered != 0) {
    parts.push_back(fmt::format("nothing was guarded: the guard's filters chose none of {}",
                                counted(choices->filtered, "allocation")));
  }
  if (choices->whole_pools != 0) {
    parts.push_back(
        fmt::format("the guard saw {} of a framework's pool only from outside, and not the tensors in there",
                    counted(choices->whole_pools, "block")));
  }
  if (!parts.empty()) report::complain(join(parts, "; "));
}

}  // namespace cudatrace::instrument::guard
