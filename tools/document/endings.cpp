#include "document/endings.h"

#include <cstring>
#include <map>

#include <fmt/core.h>

#include "base/text.h"
#include "log/flight_record.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

constexpr std::size_t kCallsShown = 12;
constexpr std::size_t kWorkShown = 8;

std::string describe_calls(const std::vector<RecordedCall>& calls) {
  std::string text = "  last calls, oldest first\n";
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const RecordedCall& call = calls[i];
    // A thread may have been stuck in its call long before the others stopped.
    if (call.code && i + kCallsShown < calls.size()) continue;
    const std::string age =
        i + 1 == calls.size() ? "last" : "-" + report::format_duration(calls.back().time_ns - call.time_ns);
    text += fmt::format("    {:>9}  thread {}  {} {}\n", age, call.thread, report::printable(call.name),
                        call.code ? fmt::format("= {}", *call.code) : "had not returned");
  }
  return text;
}

std::string describe_work(const std::vector<RecordedWork>& work) {
  if (work.empty()) return "  no GPU work was in flight\n";
  std::string text = "  GPU work not seen to finish, oldest first\n";
  for (std::size_t i = 0; i < work.size(); ++i) {
    if (i >= kWorkShown && i + kWorkShown < work.size()) {
      if (i == kWorkShown) text += fmt::format("    … {} more\n", format_count(work.size() - 2 * kWorkShown));
      continue;
    }
    const RecordedWork& each = work[i];
    const std::string name = each.launch == 0
                                 ? each.name
                                 : fmt::format("launch #{} {}", each.launch, stack::short_name(each.name));
    text += report::printable(
        fmt::format("    {} on GPU {}, {}{}", name, each.device,
                    each.stream <= 1 ? "default stream" : fmt::format("stream {:#x}", each.stream),
                    each.place.empty() ? "" : ", from " + each.place));
    text += '\n';
  }
  return text;
}

}  // namespace

std::vector<const Process*> cut_short(const Job& job) {
  std::multimap<std::uint64_t, const Process*> by_last_call;
  for (const Process* process : job.in_order()) {
    if (process->summary) continue;
    const auto calls = last_calls(*process);
    by_last_call.emplace(calls.empty() ? UINT64_MAX : calls.back().time_ns, process);
  }
  std::vector<const Process*> processes;
  processes.reserve(by_last_call.size());
  for (const auto& [time, process] : by_last_call) processes.push_back(process);
  return processes;
}

std::string describe_last_moments(const Process& process) {
  const auto calls = last_calls(process);
  const auto work = unfinished_work(process);
  if (calls.empty() && work.empty()) return {};
  return fmt::format("{}\n{}{}", process.name(), describe_calls(calls), describe_work(work));
}

std::string describe_exit(const report::RunRecord& run) {
  if (run.signal) return fmt::format("was killed by signal {} ({})", *run.signal, strsignal(*run.signal));
  return fmt::format("exited with status {}", run.exit_code.value_or(0));
}

}  // namespace cudatrace::tools
