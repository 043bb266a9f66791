// cudatrace timeline: calls and findings in the Trace Event format, which Perfetto opens.
#include <algorithm>
#include <climits>
#include <memory>
#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "command.h"
#include "log/job.h"
#include "log/result_file.h"
#include "report/fields.h"

namespace cudatrace::tools {
namespace {

using Json = nlohmann::ordered_json;

class Timeline {
 public:
  Timeline(const Job& job, ResultFile& result) : result_(result) {
    for (const Process& process : job.processes) {
      // A log that lost its first line has no wall clock.
      if (process.facts.started_us != 0) origin_ns_ = std::min(origin_ns_, process.wall_clock_ns(0));
    }
    result_.write(R"({"displayTimeUnit":"ns","traceEvents":[)");
  }

  void add_process(const Process& process) {
    const std::string name =
        fmt::format("{} (pid {} on {})", process.name(), process.pid, process.facts.host);
    add(process, process.pid, {{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", name}}}});
    for (const Occurrence& each : process.findings) {
      if (process.stands(each)) add_finding(process, each);
    }
  }

  void add_call(const Process& process, std::uint64_t time_ns, const report::CallRecord& call) {
    Json arguments = Json::object();
    for (const Detail& argument : call.arguments) arguments[argument.label] = argument.text;
    arguments["result"] = call.code == 0 ? "0" : fmt::format("{} ({})", call.error, call.code);
    if (call.launch != 0) arguments["launch"] = call.launch;
    if (!call.kernel.empty()) arguments["kernel"] = call.kernel;
    if (!call.kernel_arguments.empty()) arguments["kernel_arguments"] = call.kernel_arguments;
    if (!call.place.empty()) arguments["place"] = call.place;
    add(process, call.thread,
        {{"ph", "X"},
         {"cat", call.code == 0 ? "call" : "failed"},
         {"name", call.kernel.empty() ? call.name : call.name + " " + stack::short_name(call.kernel)},
         {"ts", microseconds(process, process.wall_clock_ns(time_ns))},
         {"dur", static_cast<double>(call.duration_ns) / 1000},
         {"args", std::move(arguments)}});
  }

  void finish() {
    result_.write("\n]}\n");
    result_.finish();
  }

 private:
  void add_finding(const Process& process, const Occurrence& each) {
    const Finding& finding = each.record.finding;
    Json arguments = {{"summary", finding.summary}, {"fix", finding.fix}, {"place", place_of(each.record)}};
    if (finding.launch) arguments["launch"] = *finding.launch;
    add(process, each.record.thread,
        {{"ph", "i"},
         {"s", "p"},
         {"cat", "finding"},
         {"name", fmt::format("{} {}", report::name_of(finding.severity), each.record.id_name())},
         {"ts", microseconds(process, each.time_ns)},
         {"args", std::move(arguments)}});
  }

  double microseconds(const Process& process, std::uint64_t wall_clock_ns) const {
    return static_cast<double>(wall_clock_ns - (process.facts.started_us == 0 ? 0 : origin_ns_)) / 1000;
  }

  // Pids and thread ids repeat between hosts, and Perfetto takes them to be unique.
  int unique_id(const Process& process, int id) {
    const auto [known, is_new] = ids_.emplace(std::pair(process.index, id), std::clamp(id, 1, INT_MAX / 2));
    while (is_new && !taken_.insert(known->second).second) ++known->second;
    return known->second;
  }

  void add(const Process& process, int thread, Json event) {
    event["pid"] = unique_id(process, process.pid);
    event["tid"] = unique_id(process, thread);
    result_.write(std::exchange(separator_, ",\n"));
    result_.write(event.dump(-1, ' ', false, Json::error_handler_t::replace));
  }

  ResultFile& result_;
  std::uint64_t origin_ns_ = UINT64_MAX;
  const char* separator_ = "\n";
  std::map<std::pair<std::size_t, int>, int> ids_;
  std::set<int> taken_;
};

int export_timeline(const std::vector<std::string>& logs, const std::string& out) {
  require_files(logs);
  const Job job = read_job(logs);
  warn_of_gaps(job);
  ResultFile result(out, false);
  Timeline timeline(job, result);
  for (const Process& process : job.processes) timeline.add_process(process);
  bool has_calls = false;
  read_job(logs, [&](const Process& process, std::uint64_t time_ns, const report::CallRecord& call) {
    has_calls = true;
    timeline.add_call(process, time_ns, call);
  });
  timeline.finish();
  if (!has_calls)
    fmt::print(stderr,
               "cudatrace: the timeline has only findings; record calls with `cudatrace run --trace`\n");
  return 0;
}

const Command kTimeline("timeline", "Export calls and findings as a timeline for Perfetto",
                        [](Arguments& arguments) -> Command::Run {
                          auto logs = std::make_shared<std::vector<std::string>>();
                          auto out = std::make_shared<std::string>();
                          arguments.option("logs", *logs, "JSON logs, or folders of them", true);
                          arguments.option("-o,--out", *out, "Write to this file and not to stdout");
                          return [logs, out] { return export_timeline(*logs, *out); };
                        });

}  // namespace
}  // namespace cudatrace::tools
