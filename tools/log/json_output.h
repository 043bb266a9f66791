// What the subcommands that read logs print with --json.
#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "log/redact.h"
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

// The document, indented, with every text in it masked.
std::string masked_text(Json document, const Redactor& redactor);

}  // namespace cudatrace::tools
