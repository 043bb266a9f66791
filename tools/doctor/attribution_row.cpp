#include "attribution_row.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "command.h"
#include "deliberate_fault.h"

namespace cudatrace::doctor {
namespace {

Row examine(const Gpu& gpu, std::chrono::milliseconds limit) {
  const tools::ChildResult traced = trace_scenario(all_scenarios().front(), gpu, limit);
  // If that hung or crashed, so will a check, which says what it means.
  Row row{"attribution", Status::info,
          "unknown: a traced program " + (traced.problem.empty() ? "wrote no log" : traced.problem)};
  for (const std::string& line : split(traced.answer, "\n")) {
    const auto record = nlohmann::json::parse(line, nullptr, false);
    if (!record.is_object() || record.value("type", "") != "attribution") continue;
    const std::string method = record.value("method", "");
    const std::string reason = record.value("reason", "");
    row.detail = method == "counters" ? "by the driver's counters" : "by " + method;
    if (!reason.empty()) row.detail += ", since " + reason;
    row.values = {{"counters", method == "counters"}};
  }
  return row;
}

}  // namespace

Row attribution_row(const Gpu& gpu, std::chrono::milliseconds limit) {
  try {
    return examine(gpu, limit);
  } catch (const tools::BadInput& missing) {
    return {"attribution", Status::info, std::string("unknown: ") + missing.what()};
  }
}

}  // namespace cudatrace::doctor
