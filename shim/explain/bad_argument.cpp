// A call that was refused for one of its values, told with that value and its rule.
#include "explain/explain.h"
#include "explain/rules.h"

namespace cudatrace::explain {

std::optional<Cause> bad_argument(const Failure& failure) {
  std::optional<Cause> broken;
  for (const Request& request : failure.requests) {
    const Rules rules(failure, request, broken);
    for (const auto check : {check_names, check_copies, check_textures, check_tensor_maps, check_memory,
                             check_settings, check_parameters}) {
      check(rules);
      if (broken) return broken;
    }
  }
  return std::nullopt;
}

}  // namespace cudatrace::explain
