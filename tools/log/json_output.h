// What the subcommands that read logs print with --json.
#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "report/records.h"

namespace cudatrace::tools {

using Json = nlohmann::ordered_json;

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

// Has the keys that every document begins with.
Json new_document();

// A record's keys as the log has them, without the type and the stamp.
Json keys_of(report::Record record);

std::string indented(const Json& document);

}  // namespace cudatrace::tools
