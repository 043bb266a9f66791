// bad-device: a device ordinal that this process does not have.
#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "checks/env_after_init.h"
#include "checks/failure.h"
#include "state/startup.h"

namespace cudatrace::checks {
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

std::optional<Finding> check_device(const Failure& failure) {
  const state::Startup* startup = state::startup();
  if (failure.code != CUDA_ERROR_INVALID_DEVICE || !failure.ordinal || startup == nullptr)
    return std::nullopt;
  const std::size_t count = startup->devices.size();
  const int ordinal = *failure.ordinal;
  if (static_cast<std::size_t>(ordinal) < count || failure.by_nvidia_library()) return std::nullopt;

  check_environment();
  const std::optional<std::string> visible = startup->setting("CUDA_VISIBLE_DEVICES");
  const std::string call = failure.describe_call();
  return failure.finding(
      FindingId::bad_device,
      fmt::format("{} asked for device {}, but this process sees {} (CUDA_VISIBLE_DEVICES{})",
                  call.empty() ? "the program" : call, ordinal, describe_range(count),
                  visible ? "=" + *visible : " is not set"),
      advice(ordinal, count, visible, stack::place(failure.stack)));
}

}  // namespace cudatrace::checks
