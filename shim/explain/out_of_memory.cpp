// An allocation failed: who holds the memory.
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostProcesses = 4;

std::uint64_t held_by_others(const Shortage& shortage) {
  std::uint64_t bytes = 0;
  for (const OtherProcess& each : shortage.others) bytes += each.bytes;
  return shortage.may_be_among_others ? bytes - std::min(bytes, shortage.held) : bytes;
}

std::vector<Detail> list_others(const Shortage& shortage) {
  std::vector<Detail> rows;
  for (const OtherProcess& each : shortage.others) {
    if (rows.size() == kMostProcesses) break;
    rows.push_back({"processes",
                    fmt::format("process {}{} holds {}", each.pid,
                                each.name.empty() ? "" : " (" + each.name + ")", format_bytes(each.bytes))});
  }
  if (shortage.may_be_among_others && !rows.empty())
    rows.push_back({"processes", "one of these may be this process"});
  return rows;
}

std::string advice(const Failure& failure, const Shortage& shortage) {
  const std::string& place = failure.site.place;
  if (failure.has(driver::Trait::of_host_memory))
    return fmt::format("Pin less host memory at {}, or raise the container's memory limit.", place);
  if (shortage.total != 0 && failure.bytes > shortage.total)
    return fmt::format("Check the size computed at {}: it is more than the whole GPU has.", place);
  if (held_by_others(shortage) > shortage.held) {
    return fmt::format(
        "Other processes hold most of GPU {}, so stop them or choose another with CUDA_VISIBLE_DEVICES.",
        failure.device);
  }
  if (shortage.holders.empty()) return "Check with nvidia-smi what else is using the GPU.";
  const std::string& largest = shortage.holders.front().site.place;
  if (failure.by_nvidia_library) {
    return fmt::format(
        "Leave room for {}, which cannot use the memory held at {}: empty that cache or cap its size.",
        file_name(failure.caller), largest);
  }
  if (shortage.by_pytorch) {
    return "Use a smaller batch or, if PyTorch says that much is reserved but unallocated, set "
           "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
  }
  return fmt::format("Free or shrink the memory held at {}, or ask for less at {}.", largest, place);
}

}  // namespace

std::optional<Cause> out_of_memory(const Failure& failure) {
  if (!failure.shortage) return std::nullopt;
  const Shortage& shortage = *failure.shortage;
  const std::string where =
      failure.has(driver::Trait::of_host_memory) ? "of pinned host memory" : "on " + failure.gpu;
  Cause cause{.id = FindingId::out_of_memory,
              .kind = where,
              .summary = fmt::format("{} could not get {} {}", failure.described,
                                     failure.bytes ? format_bytes(*failure.bytes) : "memory", where),
              .fix = advice(failure, shortage),
              .rows = list_others(shortage)};
  if (shortage.total != 0)
    cause.summary +=
        fmt::format(": {} of {} are free", format_bytes(shortage.free), format_bytes(shortage.total));
  cause.summary += fmt::format(", and this process holds {}", format_bytes(shortage.held));
  for (const Holding& holder : shortage.holders) {
    cause.related.push_back(
        {"held at", holder.site.stack,
         fmt::format("{} in {}", format_bytes(holder.bytes), counted(holder.count, "allocation"))});
  }
  return cause;
}

}  // namespace cudatrace::explain
