// cudatrace calls: a trace as a table of counts and times, or as a list.
#include <memory>

#include <fmt/core.h>

#include "command.h"
#include "log/job.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

using Totals = std::map<std::string, report::CallTotal>;

constexpr const char* kNoTrace =
    "the logs have no calls. Record them with `cudatrace run --trace` or CUDATRACE_TRACE=1";

void list_calls(const std::vector<std::string>& logs) {
  bool any = false;
  const Job job =
      read_job(logs, [&](const Process& process, std::uint64_t time_ns, const report::CallRecord& call) {
        any = true;
        fmt::print("{:11.6f} {} thread {}: {} <{}>\n", static_cast<double>(time_ns) / 1e9, process.name(),
                   call.thread, report::to_text(call), report::format_duration(call.duration_ns));
      });
  warn_of_capped_trace(job);
  if (!any) throw BadInput(kNoTrace);
}

void print_table(const std::vector<std::string>& logs) {
  std::map<std::size_t, Totals> listed;
  const Job job = read_job(logs, [&](const Process& process, std::uint64_t, const report::CallRecord& call) {
    listed[process.index][call.name].add(
        {{}, 1, call.code != 0 ? 1U : 0U, call.duration_ns, call.duration_ns});
  });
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
  fmt::print("{}", report::to_text(rows));
}

const Command kCalls("calls", "Show a trace's counts and times for each call",
                     [](Arguments& arguments) -> Command::Run {
                       auto logs = std::make_shared<std::vector<std::string>>();
                       auto list = std::make_shared<bool>(false);
                       arguments.option("logs", *logs, "JSON logs, or folders of them", true);
                       arguments.flag("--list", *list, "Print every call instead");
                       return [logs, list] {
                         (*list ? list_calls : print_table)(*logs);
                         return 0;
                       };
                     });

}  // namespace
}  // namespace cudatrace::tools
