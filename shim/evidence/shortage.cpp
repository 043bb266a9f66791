#include "evidence/shortage.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include <unistd.h>

#include "base/loaded.h"
#include "base/text.h"
#include "driver/scopes.h"
#include "evidence/records.h"
#include "evidence/tensor_pool.h"
#include "machine/nvml.h"
#include "stack/libraries.h"
#include "state/startup.h"

namespace cudatrace::evidence {
namespace {

using driver::Trait;
using explain::Holding;
using explain::Preallocation;
using state::Holder;

constexpr std::size_t kMostAtOnce = 3;
constexpr std::size_t kMostLookedUp = 64;

bool is_pytorch(std::string_view file) { return contains(file_name(file), "libc10_cuda"); }

std::uint64_t sum_of(const std::vector<Holder>& holders) {
  std::uint64_t bytes = 0;
  for (const Holder& each : holders) bytes += each.bytes;
  return bytes;
}

// By the file that called CUDA, each largest first.
std::map<std::string, std::vector<Holder>> by_file(const std::vector<Holder>& holders) {
  std::map<const void*, std::string> files;
  std::map<std::string, std::vector<Holder>> sorted;
  for (const Holder& each : holders) {
    const auto [file, is_new] = files.try_emplace(each.caller);
    if (is_new) file->second = path_at(each.caller);
    sorted[file->second].push_back(each);
  }
  return sorted;
}

bool is_set_to(const char* variable, std::string_view word, std::string_view digit) {
  const char* value = std::getenv(variable);
  return value != nullptr && (lower_case(value) == word || value == digit);
}

// The framework that this file is part of, unless it has been told to take memory as it needs it.
std::optional<Preallocation::By> preallocator_in(std::string_view file) {
  if (!libraries::has(file, libraries::caches_memory)) return std::nullopt;
  // The environment may well be named after a framework.
  if (const std::size_t packages = file.rfind("-packages/"); packages != std::string_view::npos)
    file.remove_prefix(packages);
  if (contains(file, "tensorflow") && !is_set_to("TF_FORCE_GPU_ALLOW_GROWTH", "true", "true"))
    return Preallocation::By::tensorflow;
  if (contains(file, "jax") && !is_set_to("XLA_PYTHON_CLIENT_PREALLOCATE", "false", "0"))
    return Preallocation::By::jax;
  return std::nullopt;
}

// A pool that grows has several blocks, each about twice the one before.
std::optional<Preallocation> preallocation_of(const std::string& file, const std::vector<Holder>& holders) {
  const Holder& largest = holders.front();
  const auto by = preallocator_in(file);
  if (!by || largest.count != 1 || largest.bytes < sum_of(holders) / 20 * 19) return std::nullopt;
  return Preallocation{*by, {site_of(largest.stack), largest.bytes, 1}};
}

std::vector<Holding> lines_of(std::vector<Holder> holders, std::uint64_t held) {
  std::ranges::sort(holders, std::greater(), &Holder::bytes);
  holders.resize(std::min(holders.size(), kMostLookedUp));
  std::vector<Holding> holdings;
  holdings.reserve(holders.size());
  Places places;
  for (const Holder& each : holders)
    places.add(holdings.emplace_back(Holding{{each.stack}, each.bytes, each.count}).site);
  places.look_up();
  return merge_by_line(holdings, held, Offsets::tell_nothing);
}

void add_holders(explain::Shortage& shortage, const Refusal& refusal) {
  std::vector<Holder> listed;
  for (const auto& [file, holders] : by_file(refusal.holders)) {
    if (is_pytorch(file)) shortage.tensors = survey_tensors(refusal, sum_of(holders));
    if (is_pytorch(file) && shortage.tensors) continue;
    listed.insert(listed.end(), holders.begin(), holders.end());
    const auto taken = preallocation_of(file, holders);
    if (taken && (!shortage.preallocation || shortage.preallocation->holding.bytes < taken->holding.bytes))
      shortage.preallocation = taken;
  }
  shortage.holders = lines_of(std::move(listed), shortage.held);
}

void add_other_processes(explain::Shortage& shortage, const std::string& uuid) {
  auto processes = machine::Nvml().processes(uuid);
  // In a container the list has the host's numbers, so this process is in it under another.
  const bool told_apart =
      std::erase_if(processes, [](const auto& each) { return each.pid == getpid(); }) != 0;
  shortage.may_be_among_others = !told_apart && shortage.total != 0;
  if (shortage.may_be_among_others && processes.size() == 1) return;
  for (machine::GpuProcess& each : processes)
    shortage.others.push_back({each.pid, std::move(each.name), each.bytes});
}

std::optional<int> find_main_device(std::uint64_t held_here, int count) {
  std::optional<int> main;
  std::uint64_t most = held_here * 16;
  for (int device = 0; device < count; ++device) {
    const std::uint64_t bytes = sum_of(state::holders(device));
    if (bytes <= most) continue;
    most = bytes;
    main = device;
  }
  return main;
}

}  // namespace

void measure_shortage(Refusal& refusal) {
  explain::Shortage& shortage =
      refusal.shortage.emplace(explain::Shortage{.by_pytorch = is_pytorch(refusal.caller)});
  const bool pinned = refusal.has(Trait::of_host_memory);
  if (!pinned && driver::current_context() != nullptr && refusal.device == state::current_device()) {
    const driver::RelaxedCapture relaxed;
    CT_DRIVER(cuMemGetInfo)(&shortage.free, &shortage.total);
  }
  refusal.short_since = state::next_tick();
  refusal.holders = state::holders(pinned ? std::nullopt : std::optional(refusal.device));
  shortage.held = sum_of(refusal.holders);
  for (const Holder& each : std::span(refusal.holders).first(std::min(refusal.holders.size(), kMostAtOnce)))
    shortage.holders.push_back({{each.stack}, each.bytes, each.count});
}

void complete_shortage(Refusal& refusal) {
  if (!refusal.shortage) return;
  explain::Shortage& shortage = *refusal.shortage;
  add_holders(shortage, refusal);
  const state::Startup* startup = state::startup();
  if (refusal.has(Trait::of_host_memory) || startup == nullptr ||
      refusal.device >= std::ssize(startup->devices))
    return;
  add_other_processes(shortage, startup->devices[refusal.device].uuid);
  shortage.main_device = find_main_device(shortage.held, static_cast<int>(startup->devices.size()));
}

}  // namespace cudatrace::evidence
