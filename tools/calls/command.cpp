// cudatrace calls: a trace as a table of counts and times, or as a list.
#include <memory>

#include <fmt/core.h>

#include "command.h"
#include "log/job.h"
#include "log/json_output.h"
#include "log/work_places.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

struct Request {
  std::vector<std::string> logs;
  bool list = false;
  bool json = false;
};

using Totals = std::map<std::string, report::CallTotal>;

constexpr const char* kNoTrace =
    "the logs have no calls. Record them with `cudatrace run --trace` or CUDATRACE_TRACE=1";

void list_calls(const Request& request) {
  bool any = false;
  CallPlaces places;
  const Job job = read_job(
      request.logs, [&](const Process& process, std::uint64_t time_ns, const report::CallRecord& logged) {
        any = true;
        const report::CallRecord call = places.with_line(process, logged);
        if (request.json)
          return fmt::print("{}", report::to_json_line({process.pid, process.id, time_ns}, call));
        fmt::print("{:11.6f} {} thread {}: {} <{}>\n", static_cast<double>(time_ns) / 1e9, process.name(),
                   call.thread, report::to_text(call), report::format_duration(call.duration_ns));
      });
  warn_of_gaps(job);
  if (!any) throw BadInput(kNoTrace);
}

void print_table(const Request& request) {
  std::map<std::size_t, Totals> listed;
  const Job job =
      read_job(request.logs, [&](const Process& process, std::uint64_t, const report::CallRecord& call) {
        listed[process.index][call.name].add(
            {{}, 1, call.code != 0 ? 1U : 0U, call.duration_ns, call.duration_ns});
      });
  if (!job.is_whole()) warn_of_gaps(job);
  Totals all;
  for (const Process& process : job.processes) {
    // A process's own totals go on past the size cap, but one that was killed wrote none.
    if (process.totals) {
      for (const report::CallTotal& total : process.totals->calls) all[total.name].add(total);
    } else {
      for (const auto& [name, total] : listed[process.index]) all[name].add(total);
    }
  }
  if (all.empty()) throw BadInput(kNoTrace);
  std::vector<report::CallTotal> rows;
  for (const auto& [name, total] : all) {
    rows.push_back(total);
    rows.back().name = name;
  }
  if (!request.json) return fmt::print("{}", report::to_text(rows));
  Json json = new_document();
  json["calls"] = keys_of(report::TotalsRecord{.calls = rows}).at("calls");
  fmt::print("{}\n", json.dump(2));
}

const Command kCalls("calls", "Show a trace's counts and times for each call",
                     [](Arguments& arguments) -> Command::Run {
                       auto request = std::make_shared<Request>();
                       arguments.option("logs", request->logs, "JSON logs, or folders of them", true);
                       arguments.flag("--list", request->list, "Print every call instead");
                       arguments.flag("--json", request->json,
                                      "Print one JSON document, or with --list a line for each call");
                       return [request] {
                         (request->list ? list_calls : print_table)(*request);
                         return 0;
                       };
                     });

}  // namespace
}  // namespace cudatrace::tools
