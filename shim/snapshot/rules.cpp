#include "snapshot/rules.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "base/text.h"
#include "image/bytes.h"

namespace cudatrace::snapshot {
namespace {

void require(bool holds, std::string_view otherwise) {
  if (!holds) refuse_as_damaged(otherwise);
}

template <typename Range>
std::uint64_t total_of(const std::vector<Range>& ranges) {
  return std::accumulate(ranges.begin(), ranges.end(), std::uint64_t{0},
                         [](std::uint64_t sum, const Range& each) { return sum + each.bytes; });
}

// Returns them in the order of their addresses.
template <typename Range>
std::vector<Range> check_ranges(std::vector<Range> ranges, std::string_view what) {
  refuse_over(ranges.size(), kMostEntries, what);
  std::ranges::sort(ranges, {}, &Range::address);
  std::uint64_t end = 0;
  for (const Range& each : ranges) {
    if (each.address == 0 || each.bytes == 0 || !image::fits(each.address, each.bytes, kEndOfAddresses))
      refuse_as_damaged(fmt::format("one of its {} is empty, or lies outside the address space", what));
    if (each.address < end) refuse_as_damaged(fmt::format("two of its {} overlap", what));
    end = each.end();
  }
  return ranges;
}

void check_memory(const Snapshot& snapshot) {
  const std::vector<Mapping> mappings = check_ranges(snapshot.mappings, "mappings");
  const std::vector<Region> regions = check_ranges(snapshot.regions, "regions");
  refuse_over(saved_bytes(snapshot), kMostSavedBytes, "bytes of saved memory");
  refuse_over(mapped_bytes(snapshot), kMostMappedBytes, "bytes of mapped memory");
  auto mapping = mappings.begin();
  for (const Region& region : regions) {
    for (std::uint64_t at = region.address; at < region.end(); at = mapping->end()) {
      while (mapping != mappings.end() && mapping->end() <= at) ++mapping;
      require(mapping != mappings.end() && mapping->address <= at, "a region lies outside the mappings");
    }
  }
}

bool is_name(const std::string& text) {
  return !text.empty() && text.size() <= kMostTextBytes && text.find('\0') == std::string::npos;
}

void check_modules(const std::vector<Module>& modules) {
  refuse_over(modules.size(), kMostLaunches, "modules");
  std::uint64_t bytes = 0;
  for (const Module& module : modules) {
    require(!module.cubin.empty() || !module.portable.empty(), "a module has no code");
    refuse_over(module.variables.size(), kMostEntries, "variables in one module");
    bytes += module.cubin.size() + module.portable.size();
    for (const Variable& variable : module.variables) {
      require(is_name(variable.name), "a variable has no usable name");
      require(image::fits(variable.address, variable.bytes, kEndOfAddresses),
              "a variable lies outside the address space");
      require(variable.contents.empty() || variable.contents.size() == variable.bytes,
              "a variable's contents are not of its size");
      bytes += variable.contents.size();
    }
  }
  refuse_over(bytes, kMostCodeBytes, "bytes of code and variables");
}

void check_launches(const Snapshot& snapshot) {
  require(!snapshot.launches.empty(), "it has no launch");
  refuse_over(snapshot.launches.size(), kMostLaunches, "launches");
  for (const Launch& launch : snapshot.launches) {
    require(launch.module < snapshot.modules.size(), "a launch names a module that is not there");
    require(is_name(launch.kernel), "a kernel has no usable name");
    require(std::ranges::count(launch.shape.grid, 0U) + std::ranges::count(launch.shape.block, 0U) == 0,
            "a launch has no threads");
    refuse_over(launch.arguments.size(), kMostArgumentBytes, "bytes of arguments for one launch");
  }
}

}  // namespace

void refuse_as_damaged(std::string_view why) { throw Refusal(fmt::format("is damaged: {}", why)); }

void refuse_over(std::uint64_t count, std::uint64_t most, std::string_view what) {
  if (count <= most) return;
  throw Refusal(fmt::format("is too large: it has {} {}, and the limit is {}", format_count(count), what,
                            format_count(most)));
}

void check(const Snapshot& snapshot) {
  check_modules(snapshot.modules);
  check_launches(snapshot);
  check_memory(snapshot);
}

std::uint64_t saved_bytes(const Snapshot& snapshot) { return total_of(snapshot.regions); }
std::uint64_t mapped_bytes(const Snapshot& snapshot) { return total_of(snapshot.mappings); }

}  // namespace cudatrace::snapshot
