#include "report/report.h"

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <utility>

#include <fmt/core.h>
#include <unistd.h>

#include "base/guard.h"
#include "base/options.h"
#include "base/per_process.h"
#include "base/poll.h"
#include "base/text.h"
#include "report/fields.h"
#include "report/files.h"
#include "report/flight.h"
#include "report/involved.h"
#include "report/output.h"
#include "report/packages.h"
#include "report/process.h"
#include "report/render.h"
#include "report/snapshot_folder.h"
#include "report/status_request.h"
#include "report/suppressions.h"
#include "report/tally.h"
#include "report/trace.h"

namespace cudatrace::report {
namespace {

struct Reporter {
  std::mutex beginning;
  std::atomic<bool> begun = false;
  std::atomic<bool> ended = false;
  std::atomic<bool> had_error = false;
  std::atomic<int> publishing = 0;  // threads that are on their way to write an error or a warning
  std::atomic<std::uint64_t> suppressed = 0;
  std::optional<int> rank;
  std::string host;
  std::optional<Suppressions> suppressions;
  Tally tally;
  std::mutex last_mutex;
  std::optional<Finding> last_error;  // if the caps kept it from being written in full
};
constinit PerProcess<Reporter> reporter;

void record_fact(Record record) {
  begin();
  output::write_once(std::move(record));
}

// Looking up source lines takes a moment. A thread that has met the same error must not end the process
// in that moment.
void await_publishers() {
  poll_until(Seconds(10), [] { return reporter->publishing == 0; });
}

class Publishing {
 public:
  explicit Publishing(const Finding& finding) : weight_(finding.severity == Severity::note ? 0 : 1) {
    reporter->publishing += weight_;
  }
  ~Publishing() { reporter->publishing -= weight_; }
  Publishing(const Publishing&) = delete;
  Publishing& operator=(const Publishing&) = delete;

 private:
  int weight_;
};

std::string describe_origin(const FindingRecord& record) {
  std::vector<std::string> parts;
  if (reporter->rank) parts.push_back(fmt::format("rank {} ({})", *reporter->rank, reporter->host));
  if (record.thread != getpid() && record.thread_name != kWatchdogName)
    parts.push_back(fmt::format("thread {} ({})", record.thread, record.thread_name));
  return parts.empty() ? "" : "on " + join(parts, ", ");
}

void write_finding(const Finding& finding, FindingNumber number, bool shown, bool briefly) {
  // Taken first, because reports order the ranks' failures by it.
  const Stamp stamp = output::stamp_at(trace::now_ns());
  FindingRecord record = resolve(finding, briefly);
  record.number = number;
  record.thread = thread_id();
  record.thread_name = thread_name();
  std::erase(record.finding.supersedes, FindingNumber::none);
  std::erase(record.finding.supersedes, FindingNumber::suppressed);
  // JSON first: text can stall on a pipe.
  if (!output::json_path().empty()) output::write_json(to_json_line(stamp, record));
  if (finding.severity != Severity::note) record_packages(record);
  if (!shown) return;
  if (briefly)
    record = {number,
              record.thread,
              record.thread_name,
              {finding.id, finding.severity, finding.summary, finding.fix}};
  output::tell(to_text(record, {output::tag() + " ", describe_origin(record), output::text_has_colour()}));
}

bool debugger_attached() {
  const std::string status = read_file("/proc/thread-self/status");
  return contains(status, "TracerPid:") && !contains(status, "TracerPid:\t0");
}

void act_on_error() {
  if (options().on_error == OnError::go_on || reporter->had_error.exchange(true)) return;
  if (options().on_error == OnError::abort) {
    output::say("aborting, because CUDATRACE_ON_ERROR is abort");
    std::abort();
  }
  if (debugger_attached()) {
    // The watchdog blocks every signal.
    sigset_t trap;
    sigset_t saved;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    pthread_sigmask(SIG_UNBLOCK, &trap, &saved);
    raise(SIGTRAP);
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
    return;
  }
  output::say(fmt::format("stopped at this error. Attach with `gdb -p {0}`, or go on with `kill -CONT {0}`",
                          getpid()));
  raise(SIGSTOP);
}

void remember_last_error(const Finding& finding, const Tally::Admission& admission) {
  if (finding.severity != Severity::error || admission.verdict == Tally::Verdict::repeat) return;
  const std::lock_guard lock(reporter->last_mutex);
  reporter->last_error.reset();
  if (admission.verdict != Tally::Verdict::write)
    reporter->last_error.emplace(finding).supersedes = {admission.number};
}

// It may be what ended the run.
void retell_last_error() {
  std::unique_lock lock(reporter->last_mutex);
  const std::optional<Finding> last = std::exchange(reporter->last_error, std::nullopt);
  lock.unlock();
  if (last) write_finding(*last, reporter->tally.admit(*last, true, true).number, true, false);
}

FindingNumber admit_and_write(const Finding& finding, bool shown, const std::function<void()>& then = {}) {
  using Verdict = Tally::Verdict;
  if (is_suppressed(finding)) {
    ++reporter->suppressed;
    return FindingNumber::suppressed;
  }
  std::optional<Publishing> publishing(finding);
  const Tally::Admission admission = reporter->tally.admit(finding, shown);
  const bool written = admission.verdict == Verdict::write || admission.verdict == Verdict::write_briefly;
  if (written) write_finding(finding, admission.number, shown, admission.verdict == Verdict::write_briefly);
  remember_last_error(finding, admission);
  publishing.reset();

  if (written && then) then();
  if (written && finding.severity == Severity::error && finding.id != FindingId::host_crash) act_on_error();
  if (admission.verdict == Verdict::first_drop && shown) {
    output::say(fmt::format("too many different {} {}s; further ones are only counted",
                            traits_of(finding.id).name, name_of(finding.severity)));
  }
  if (admission.verdict == Verdict::repeat) {
    count_repeat(admission.number);
    if (finding.severity != Severity::note) await_publishers();
  }
  return admission.number;
}

bool is_power_of_ten(std::uint64_t number) {
  while (number >= 10 && number % 10 == 0) number /= 10;
  return number == 1;
}

}  // namespace

void begin() {
  if (reporter->begun.load(std::memory_order_acquire)) return;
  const Guard guard;
  const std::lock_guard lock(reporter->beginning);
  if (reporter->begun) return;
  involved = true;
  at_load();
  ProcessRecord process = describe_process();
  process.started_us = output::started_us();
  const std::uint64_t now = trace::now_ns();
  const Stamp stamp = output::stamp_at(now);
  const flight::Started flight = flight::start(output::json_path(), stamp.process, now - stamp.time_ns);
  process.flight_file = flight.file;
  reporter->rank = process.rank;
  reporter->host = process.host;
  reporter->suppressions.emplace(options());

  output::write(std::move(process));
  // A text log that cannot be written is better heard of now than at the first error.
  output::write_text("");
  for (const std::string& problem : options().problems) output::say(problem);
  for (const std::string& problem : reporter->suppressions->problems()) output::say(problem);
  if (const std::string problem = snapshot_folder_problem(options().snapshot); !problem.empty())
    output::say(problem);
  if (!flight.problem.empty()) output::say(flight.problem);
  reporter->begun.store(true, std::memory_order_release);
}

bool wants_notes() { return options().notes || !options().json.empty(); }

FindingNumber publish(const Finding& finding) {
  const bool is_note = finding.severity == Severity::note;
  if (is_note && !wants_notes() && finding.supersedes.empty()) return FindingNumber::none;
  return admit_and_write(finding, !is_note || options().notes);
}

FindingNumber publish(const Finding& finding, const std::function<void()>& then) {
  return admit_and_write(finding, true, then);
}

void mark_handled(FindingNumber error, std::string_view how) {
  const std::optional<std::string> summary = reporter->tally.release(error);
  if (!summary) return;
  output::write(HandledRecord{error, std::string(how)});
  output::tell(fmt::format("{}: handled, since {}: {}\n", output::tag(), printable(how),
                           printable(clip(*summary, 200))));
}

void end_wait(FindingNumber warning, const Finding& note) {
  if (reporter->tally.release(warning)) reporter->tally.release(admit_and_write(note, true));
}

bool stands(FindingNumber number) { return reporter->tally.stands(number); }

std::vector<FindingNumber> standing_errors() { return reporter->tally.standing_errors(); }

bool error_stands() { return !standing_errors().empty(); }

bool is_suppressed(const Finding& finding) {
  begin();
  return reporter->suppressions->cover(finding);
}

void record_exception(const stack::PythonException& exception) {
  if (!reporter->begun) return;
  const LoggedStack stack = with_source(exception.frames);
  output::write(ExceptionRecord{exception.name, exception.text, stack});
  record_packages(stack);
}

void count_repeat(FindingNumber number) {
  // At 10, 100, 1,000 and so on, so that the log of a killed process still has the order of magnitude.
  const std::uint64_t count = reporter->tally.count(number);
  if (is_power_of_ten(count)) output::write(RepeatsRecord{number, count});
}

void complain(std::string_view text) {
  begin();
  output::say(text);
}

void complain_of(const std::exception& error) noexcept {
  try {
    complain(std::string("an internal error may leave gaps in this log: ") + error.what());
  } catch (const std::exception&) {
    // With no memory left, there is no way to say so.
  }
}

void record_device(const DeviceFacts& device) { record_fact(DeviceRecord{device}); }

void record_driver(std::string_view path, int cuda_version, std::string_view kernel_module_version) {
  record_fact(DriverRecord{std::string(path), cuda_version, std::string(kernel_module_version)});
}

void record_attribution(int device, std::string_view method, std::string_view reason) {
  record_fact(AttributionRecord{device, std::string(method), std::string(reason)});
}

void record_runtime(std::string_view path, int cuda_version) {
  record_fact(RuntimeRecord{std::string(path), cuda_version});
}

void record_library(std::string_view path, std::string_view package, std::string_view package_version) {
  record_fact(LibraryRecord{std::string(path), std::string(package), std::string(package_version)});
}

void record_module(std::string_view path, std::string_view build_id) {
  record_fact(ModuleRecord{std::string(path), std::string(build_id)});
}

void end(std::uint64_t calls, std::uint64_t launches, int exit_code) {
  if (!reporter->begun || reporter->ended.exchange(true)) return;
  await_publishers();
  if (exit_code != 0) retell_last_error();
  for (const Tally::Repeated& each : reporter->tally.repeated()) {
    if (!is_power_of_ten(each.count)) output::write(RepeatsRecord{each.number, each.count});
    if (!each.shown) continue;
    const std::string count =
        traits_of(each.id).lasting
            ? fmt::format("{} failed from this one cause", counted(each.count - 1, "later call"))
            : fmt::format("seen {} times, first as", format_count(each.count));
    output::write_text(fmt::format("{}: {}: {}\n", output::tag(), count, printable(clip(each.summary, 200))));
  }
  trace::write_totals();
  output::write(SummaryRecord{calls, launches, reporter->suppressed, reporter->tally.dropped(), exit_code});
  flight::discard();
}

}  // namespace cudatrace::report
