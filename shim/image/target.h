// GPU architectures. A compute capability is one number throughout: 8.6 is 86 and 12.0 is 120.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cudatrace::image {

enum class Suffix : std::uint8_t {
  none,
  specific,  // sm_90a: this capability alone
  family,    // sm_100f: this one and the later ones of its family
};

// What code was compiled for.
struct Target {
  int capability = 0;
  Suffix suffix = Suffix::none;

  bool operator==(const Target&) const = default;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the implied 0 for a pointer
  std::strong_ordering operator<=>(const Target&) const = default;
};

// "90a".
std::string format_target(Target target);
// "8.6".
std::string format_capability(int capability);
// Takes "86", "8.6", "sm_86", "SM86", "compute_90a" and "9.0a".
std::optional<Target> parse_target(std::string_view text);

struct Architecture {
  int capability;
  int first_toolkit;  // 11080: the first release that compiles for it
  int last_toolkit;   // 0 while it is supported
  bool tegra = false;
};

// Oldest first.
std::span<const Architecture> architectures();
// Null for one that is newer than this build of cudatrace, or that never existed.
const Architecture* find_architecture(int capability);

}  // namespace cudatrace::image
