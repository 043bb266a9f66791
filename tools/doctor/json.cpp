#include "json.h"

#include <utility>

#include <nlohmann/json.hpp>

namespace cudatrace::doctor {

NLOHMANN_JSON_SERIALIZE_ENUM(Status, {{Status::info, "info"},
                                      {Status::passed, "passed"},
                                      {Status::skipped, "skipped"},
                                      {Status::warning, "warning"},
                                      {Status::blocked, "blocked"},
                                      {Status::failed, "failed"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Row, name, status, detail, fix, values)

namespace {

using nlohmann::json;

// Paths and process names need not be UTF-8.
std::string dump(const json& value) { return value.dump(2, ' ', false, json::error_handler_t::replace); }

}  // namespace

std::string encode(const Examination& examination) {
  json document = json::parse(encode(examination.inventory));
  const json all_gpus = std::exchange(document["gpus"], json::array());
  for (const GpuExamination& each : examination.gpus) {
    json gpu = all_gpus.at(each.gpu.ordinal);
    gpu["facts"] = each.facts;
    gpu["checks"] = each.checks;
    document["gpus"].push_back(gpu);
  }
  const Verdict verdict = verdict_on(examination);
  document["schema"] = 1;
  document["version"] = CUDATRACE_VERSION;
  document["status"] = verdict.status;
  document["verdict"] = verdict.text;
  document["machine"] = examination.machine;
  document["self_test"] = examination.self_test;
  return dump(document);
}

std::string encode(const Rows& rows) { return dump(rows); }
Rows decode_rows(const std::string& text) { return json::parse(text).get<Rows>(); }

}  // namespace cudatrace::doctor
