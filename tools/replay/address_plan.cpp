#include "replay/address_plan.h"

#include <algorithm>
#include <numeric>

namespace cudatrace::replay {
namespace {

using snapshot::Mapping;

Span widened(Span span, std::uint64_t unit) {
  return {span.start / unit * unit, (span.end + unit - 1) / unit * unit};
}

Spans widened(Spans spans, std::uint64_t unit) {
  for (Span& each : spans) each = widened(each, unit);
  return merged(std::move(spans));
}

Spans joined(Spans first, const Spans& second) {
  first.insert(first.end(), second.begin(), second.end());
  return merged(std::move(first));
}

template <typename Range, typename Wanted>
Spans spans_of(const std::vector<Range>& ranges, Wanted wanted) {
  Spans spans;
  for (const Range& each : ranges) {
    if (wanted(each)) spans.push_back({each.address, each.end()});
  }
  return merged(std::move(spans));
}

constexpr auto kAll = [](const auto&) { return true; };

Spans::const_iterator first_ending_after(const Spans& spans, std::uint64_t address) {
  return std::ranges::upper_bound(spans, address, {}, &Span::end);
}

// Host memory cannot be put inside a step that the driver has reserved. There it becomes GPU memory, along
// with all that its own steps lead on to.
Spans host_among(const Spans& device, const Spans& host) {
  const Spans device_steps = widened(device, kStepBytes);
  Spans mixed = widened(joined(device, host), kStepBytes);
  std::erase_if(mixed, [&](Span steps) { return !touches(device_steps, steps); });
  return within(host, mixed);
}

}  // namespace

Spans merged(Spans spans) {
  std::ranges::sort(spans, {}, &Span::start);
  Spans result;
  for (const Span& each : spans) {
    if (result.empty() || result.back().end < each.start) result.push_back(each);
    result.back().end = std::max(result.back().end, each.end);
  }
  return result;
}

Spans without(const Spans& spans, const Spans& holes) {
  Spans result;
  for (Span rest : spans) {
    for (auto hole = first_ending_after(holes, rest.start); hole != holes.end() && hole->start < rest.end;
         ++hole) {
      if (rest.start < hole->start) result.push_back({rest.start, hole->start});
      rest.start = hole->end;
    }
    if (rest.start < rest.end) result.push_back(rest);
  }
  return result;
}

bool touches(const Spans& spans, Span span) {
  const auto found = first_ending_after(spans, span.start);
  return found != spans.end() && found->start < span.end;
}

std::uint64_t bytes_of(const Spans& spans) {
  return std::accumulate(spans.begin(), spans.end(), std::uint64_t{0},
                         [](std::uint64_t sum, Span each) { return sum + each.bytes(); });
}

AddressPlan plan_addresses(const snapshot::Snapshot& snapshot) {
  const auto is_host = [](const Mapping& each) { return each.kind == Mapping::Kind::host; };
  const Spans device = spans_of(snapshot.mappings, [&](const Mapping& each) { return !is_host(each); });
  const Spans host = widened(spans_of(snapshot.mappings, is_host), kHostPageBytes);
  const Spans writable = spans_of(snapshot.mappings, [](const Mapping& each) { return !each.read_only; });

  AddressPlan plan;
  plan.device = widened(joined(device, host_among(device, host)), kGpuPageBytes);
  plan.reserved = widened(plan.device, kStepBytes);
  plan.host = without(host, plan.reserved);
  plan.read_only = without(plan.device, widened(writable, kGpuPageBytes));
  plan.blank = without(plan.device, widened(spans_of(snapshot.regions, kAll), kGpuPageBytes));
  if (const auto address = snapshot.fault.address; address && *address < snapshot::kEndOfAddresses)
    plan.kept_free =
        without({widened(Span{*address, *address + 1}, kStepBytes)}, joined(plan.reserved, host));
  return plan;
}

bool covers_fault(const AddressPlan& plan, const snapshot::Snapshot& snapshot) {
  const auto address = snapshot.fault.address;
  return address && *address < snapshot::kEndOfAddresses && holds(plan.device, *address) &&
         !holds(spans_of(snapshot.mappings, kAll), *address);
}

}  // namespace cudatrace::replay
