#include "report/json.h"

#include "document/endings.h"
#include "document/headline.h"
#include "document/suspect_gpu.h"
#include "log/flight_record.h"
#include "log/json_output.h"
#include "log/redact.h"
#include "log/setup.h"

namespace cudatrace::tools {
namespace {

constexpr std::size_t kGroupsListed = 1000;

// Processes are named by their place in the document's list.
Json indices_of(const std::vector<const Process*>& processes) {
  Json indices = Json::array();
  for (const Process* process : processes) indices.push_back(process->index);
  return indices;
}

Json encode(const Group& group) {
  Json json = keys_of(group.first->record);
  // These two mean something only within one process's log.
  json.erase("number");
  json.erase("supersedes");
  json["place"] = place_of(group.first->record);
  json["count"] = group.count;
  json["first_process"] = group.process->index;
  json["processes"] = indices_of(group.processes);
  if (group.first->is_probable) json["probable"] = true;
  return json;
}

Json encode_handled(const Group& group) {
  Json json = encode(group);
  json["severity"] = group.weight == Weight::error ? "error" : "note";
  json["how"] = or_null(group.first->handled);
  return json;
}

Json encode_exception(const Verdict& verdict) {
  if (verdict.raisers.empty()) return {};
  const report::ExceptionRecord& exception = *verdict.raisers.front()->exception;
  Json json = keys_of(exception);
  json["place"] = place_of(exception);
  json["leads"] = verdict.exception_leads;
  json["first_process"] = verdict.raisers.front()->index;
  json["processes"] = indices_of(verdict.raisers);
  return json;
}

void add_verdict(Json& json, const Job& job, const std::vector<RankState>& states) {
  const Verdict verdict = judge(job);
  json["headline"] = headline(job, verdict, states, [](std::string_view text) { return std::string(text); });
  json["complete"] = job.is_whole();
  json["lost_records"] = job.losses.records;
  json["unread_logs"] = job.losses.files;
  json["exception"] = encode_exception(verdict);
  json["findings"] = Json::array();
  json["handled"] = Json::array();
  for (const Group& group : verdict.findings) {
    if (json["findings"].size() < kGroupsListed) json["findings"].push_back(encode(group));
  }
  for (const Group& group : verdict.handled) {
    if (json["handled"].size() < kGroupsListed) json["handled"].push_back(encode_handled(group));
  }
  json["left_out"] =
      verdict.findings.size() + verdict.handled.size() - json["findings"].size() - json["handled"].size();
}

Json encode_last_moments(const Process& process) {
  Json calls = Json::array();
  for (const RecordedCall& call : last_calls(process)) {
    calls.push_back({{"name", call.name}, {"thread", call.thread}, {"code", or_null(call.code)}});
  }
  Json work = Json::array();
  for (const RecordedWork& each : unfinished_work(process)) {
    work.push_back({{"name", each.name},
                    {"launch", each.launch == 0 ? Json() : Json(each.launch)},
                    {"device", each.device},
                    {"stream", each.stream},
                    {"place", each.place}});
  }
  return {{"process", process.index}, {"calls", calls}, {"work", work}};
}

}  // namespace

std::string write_json_report(const Job& logged, bool redact) {
  Redactor redactor(redact);
  redactor.learn(logged);
  const Job job = redactor.masked(logged);
  Json json = new_document();
  json["redacted"] = redact;
  json["damaged_lines"] = job.damaged_lines;
  const std::vector<RankState> states = rank_states(job);
  add_verdict(json, job, states);
  for (const char* list : {"processes", "rank_states", "last_moments", "runs", "setup"})
    json[list] = Json::array();

  for (const Process& process : job.processes) {
    json["processes"].push_back({{"pid", process.pid},
                                 {"rank", or_null(process.facts.rank)},
                                 {"host", process.facts.host},
                                 {"exited", process.summary.has_value()}});
  }
  for (const RankState& each : states)
    json["rank_states"].push_back({{"state", each.state}, {"ranks", each.ranks}});
  json["suspect_gpu"] = nullptr;
  if (const auto suspect = suspect_gpu(job))
    json["suspect_gpu"] = {{"uuid", suspect->uuid}, {"processes", indices_of(suspect->processes)}};
  for (const Process* process : cut_short(job)) {
    if (json["last_moments"].size() < kEndingsShown)
      json["last_moments"].push_back(encode_last_moments(*process));
  }
  for (const report::RunRecord& run : job.runs) {
    json["runs"].push_back({{"command", command_line(run.command)},
                            {"exit_code", or_null(run.exit_code)},
                            {"signal", or_null(run.signal)}});
  }
  for (const SharedFact& each : setup_of(job)) {
    json["setup"].push_back({{"topic", key_of(each.fact.topic)},
                             {"name", each.fact.name},
                             {"value", each.fact.value},
                             {"processes", indices_of(each.processes)}});
  }
  return indented(json);
}

}  // namespace cudatrace::tools
