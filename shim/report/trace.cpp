#include "report/trace.h"

#include <atomic>
#include <map>
#include <mutex>

#include <fmt/core.h>

#include "base/per_process.h"
#include "base/text.h"
#include "report/output.h"
#include "report/process.h"
#include "report/render.h"

namespace cudatrace::trace {
namespace {

namespace output = report::output;

struct Trace {
  std::mutex mutex;
  std::map<std::string, report::CallTotal, std::less<>> totals;
  std::atomic<std::uint64_t> bytes = 0;
  std::atomic<std::uint64_t> unlisted = 0;
};
constinit PerProcess<Trace> state;

void add_to_totals(const report::CallRecord& call) {
  const std::lock_guard lock(state->mutex);
  auto total = state->totals.find(call.name);
  if (total == state->totals.end()) {
    total = state->totals.emplace(call.name, report::CallTotal{call.name}).first;
  }
  total->second.add({{}, 1, call.code != 0 ? 1U : 0U, call.duration_ns, call.duration_ns});
}

std::string line_of(report::CallRecord call, std::uint64_t start_ns) {
  call.thread = report::thread_id();
  if (!output::json_path().empty()) return report::to_json_line(output::stamp_at(start_ns), std::move(call));
  return fmt::format("{} thread {}: {} <{}>\n", output::tag(), call.thread, report::to_text(call),
                     report::format_duration(call.duration_ns));
}

// Each call is written at once: the last ones before a crash or a hang are those that matter.
bool write_within_cap(report::CallRecord call, std::uint64_t start_ns) {
  const std::uint64_t cap = options().trace_max_bytes;
  if (state->bytes >= cap) return false;
  const std::string line = line_of(std::move(call), start_ns);
  if ((state->bytes += line.size()) > cap) return false;
  (output::json_path().empty() ? output::write_text : output::write_json)(line);
  return true;
}

}  // namespace

bool wanted(std::string_view name) {
  return (options().trace_calls.empty() || options().trace_calls.match(name)) &&
         !options().trace_skip.match(name);
}

void record(report::CallRecord call, std::uint64_t start_ns) {
  add_to_totals(call);
  if (write_within_cap(std::move(call), start_ns) || state->unlisted++ > 0 || options().trace_max_bytes == 0)
    return;
  output::say(
      fmt::format("the trace has reached {} (CUDATRACE_TRACE_MAX_SIZE); further calls are only counted",
                  format_bytes(options().trace_max_bytes)));
}

void write_totals() {
  if (!enabled()) return;
  report::TotalsRecord record{state->unlisted};
  {
    const std::lock_guard lock(state->mutex);
    for (const auto& [name, total] : state->totals) record.calls.push_back(total);
  }
  if (output::json_path().empty()) {
    output::write_text(fmt::format("{}: calls by time\n{}", output::tag(), report::to_text(record.calls)));
  }
  output::write(std::move(record));
}

}  // namespace cudatrace::trace
