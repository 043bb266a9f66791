#include "log/json_output.h"

#include <algorithm>
#include <array>

namespace cudatrace::tools {
namespace {

// Programs compare these values, which must hold even if a host is called "hang".
constexpr auto kFixedWords =
    std::to_array<std::string_view>({"id", "severity", "certainty", "owner", "topic", "role"});

void mask(Json& value, const Redactor& redactor) {
  if (value.is_string()) value = redactor.text(value.get_ref<const std::string&>());
  if (!value.is_structured()) return;
  for (const auto& member : value.items()) {
    if (std::ranges::count(kFixedWords, member.key()) == 0) mask(member.value(), redactor);
  }
}

}  // namespace

Json new_document() { return {{"schema", 1}, {"version", CUDATRACE_VERSION}}; }

Json keys_of(report::Record record) {
  Json keys = Json::parse(report::to_json_line({}, std::move(record)));
  keys.erase("type");
  return keys;
}

std::string masked_text(Json document, const Redactor& redactor) {
  mask(document, redactor);
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace cudatrace::tools
