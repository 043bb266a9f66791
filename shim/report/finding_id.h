// The kinds of finding, and what is true of each. docs/findings.md has an entry for every name.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cudatrace {

// In the order of the table below.
enum class FindingId : std::uint8_t {
  gpu_fault,
  bad_launch,
  bad_device,
  bad_pointer,
  api_error,
  arch_mismatch,
  ptx_too_new,
  bad_image,
  driver_unavailable,
  library_missing,
  library_conflict,
  out_of_memory,
  stale_error,
  after_shutdown,
  fork_after_init,
  env_after_init,
  no_context,
  capture_broken,
  capture_escaped,
  hang,
  slow_jit,
  sync_gave_up,
  library_error,
  bad_handle,
  host_crash,
  overrun,
  unknown,  // in the log of a later release
};

struct FindingTraits {
  std::string_view name;
  bool lasting = false;      // it happens once, and then makes other calls fail
  bool recoverable = false;  // a program can handle it and go on
  bool vague = false;        // it says little more than that a call failed
  bool wait = false;         // a later note of the same id says that it has ended
};

constexpr auto kFindingTraits = std::to_array<FindingTraits>({
    {.name = "gpu-fault", .lasting = true},
    {.name = "bad-launch", .recoverable = true},
    {.name = "bad-device", .recoverable = true},
    {.name = "bad-pointer", .recoverable = true},
    {.name = "api-error", .recoverable = true, .vague = true},
    {.name = "arch-mismatch", .recoverable = true},
    {.name = "ptx-too-new", .recoverable = true},
    {.name = "bad-image", .recoverable = true},
    {.name = "driver-unavailable", .lasting = true},
    {.name = "library-missing"},
    {.name = "library-conflict"},
    {.name = "out-of-memory", .recoverable = true},
    {.name = "stale-error"},
    {.name = "after-shutdown", .vague = true},
    {.name = "fork-after-init"},
    {.name = "env-after-init"},
    {.name = "no-context", .recoverable = true},
    {.name = "capture-broken", .lasting = true, .recoverable = true},
    {.name = "capture-escaped"},
    {.name = "hang", .wait = true},
    {.name = "slow-jit", .wait = true},
    {.name = "sync-gave-up"},
    {.name = "library-error", .recoverable = true},
    {.name = "bad-handle", .recoverable = true},
    {.name = "host-crash"},
    {.name = "overrun"},
    {.name = ""},
});
static_assert(kFindingTraits.size() == static_cast<std::size_t>(FindingId::unknown) + 1);

constexpr const FindingTraits& traits_of(FindingId id) {
  return kFindingTraits.at(static_cast<std::size_t>(id));
}

constexpr FindingId finding_id(std::string_view name) {
  std::size_t index = 0;
  while (index + 1 < kFindingTraits.size() && kFindingTraits.at(index).name != name) ++index;
  return static_cast<FindingId>(index);
}

}  // namespace cudatrace
