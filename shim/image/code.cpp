#include "image/code.h"

namespace cudatrace::image {

std::string target_name(Kind kind, Target target) {
  constexpr const char* kPrefixes[] = {"sm_", "compute_", "lto_", "unknown_"};
  return kPrefixes[static_cast<int>(kind)] + format_target(target);
}

}  // namespace cudatrace::image
