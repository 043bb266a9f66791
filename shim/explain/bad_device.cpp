// A device ordinal that this process does not have.
#include <cuda.h>
#include <fmt/core.h>
#include <algorithm>
#include "base/text.h"
#include "explain/explain.h"

namespace cudatrace::explain {
namespace {

std::string describe_range(std::size_t count) {
  if (count == 0) return "no device";
  return count == 1 ? "only device 0" : fmt::format("only devices 0 to {}", count - 1);
}

std::string advice(int ordinal, std::size_t count, const std::optional<std::string>& visible,
                   const std::string& place) {
  if (ordinal < 0)
    return fmt::format("Find out why the ordinal at {} is negative; it may never have been set.", place);
  if (!visible) {
    return fmt::format("Use an ordinal below {} at {}, such as the local rank rather than the global one.",
                       count, place);
  }
  const std::vector<std::string> listed = split(*visible, ",");
  const std::size_t position = std::ranges::find(listed, std::to_string(ordinal)) - listed.begin();
  if (position < std::min(count, listed.size())) {
    return fmt::format(
        "Use {} at {}: CUDA_VISIBLE_DEVICES renumbers from 0, so physical GPU {} is device {} here.",
        position, place, ordinal, position);
  }
  return fmt::format(
      "Use an ordinal below {} at {}, or list more GPUs in CUDA_VISIBLE_DEVICES, which renumbers them from "
      "0.",
      count, place);
}

}  // namespace

std::optional<Cause> bad_device(const Failure& failure) {
  if (failure.code != CUDA_ERROR_INVALID_DEVICE || !failure.ordinal || !failure.device_count)
    return std::nullopt;
  const std::size_t count = *failure.device_count;
  if (static_cast<std::size_t>(*failure.ordinal) < count) return std::nullopt;
  const std::optional<std::string>& visible = failure.visible_devices;
  return Cause{
      .id = FindingId::bad_device,
      .kind = *failure.ordinal < 0 ? "negative" : "too large",
      .summary = fmt::format("{} asked for device {}, but this process sees {} (CUDA_VISIBLE_DEVICES{})",
                             failure.described.empty() ? "the program" : failure.described, *failure.ordinal,
                             describe_range(count), visible ? "=" + *visible : " is not set"),
      .fix = advice(*failure.ordinal, count, visible, failure.site.place)};
}

}  // namespace cudatrace::explain
