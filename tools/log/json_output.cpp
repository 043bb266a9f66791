#include "log/json_output.h"

namespace cudatrace::tools {

Json new_document() { return {{"schema", 1}, {"version", CUDATRACE_VERSION}}; }

Json keys_of(report::Record record) {
  Json keys = Json::parse(report::to_json_line({}, std::move(record)));
  keys.erase("type");
  return keys;
}

std::string indented(const Json& document) {
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace cudatrace::tools
