#include "replay/outcome.h"

#include <nlohmann/json.hpp>

namespace cudatrace {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Assertion, text, file, line, function, block, thread)
}

namespace cudatrace::replay {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, end, problem, error, addresses, access, assertions, lacks)

std::string encode(const Outcome& outcome) {
  return nlohmann::json(outcome).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::optional<Outcome> decode_outcome(const std::string& text) {
  const auto parsed = nlohmann::json::parse(text, nullptr, false);
  return parsed.is_object() ? std::optional(parsed.get<Outcome>()) : std::nullopt;
}

}  // namespace cudatrace::replay
