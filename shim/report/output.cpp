#include "report/output.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <set>

#include <fmt/core.h>
#include <unistd.h>

#include "base/options.h"
#include "base/per_process.h"
#include "report/clock.h"
#include "report/files.h"
#include "report/flight.h"
#include "report/loss_counter.h"
#include "report/render.h"
#include "stack/notebook.h"

namespace cudatrace::report::output {
namespace {

class LogFile {
 public:
  explicit LogFile(const std::string& pattern)
      : path_(pattern.empty() ? "" : from_start_directory(expand_path(pattern).value_or(pattern))) {}

  const std::string& path() const { return path_; }

  // A failure does not close the log: a full disk or a lack of descriptors may pass. Returns an errno value.
  int append(std::string_view text, std::string_view variable) {
    if (torn_.exchange(false) && append_to_file(path_, "\n").error != 0) torn_ = true;
    const Written written = append_to_file(path_, text);
    if (written.error == 0) return 0;
    if (written.bytes > 0) torn_ = true;
    if (!failed_.exchange(true)) {
      write_text(fmt::format("{}: cannot write to {} ({}): {}\n", tag(), printable(path_), variable,
                             error_text(written.error)));
    }
    return written.error;
  }

 private:
  std::string path_;
  std::atomic<bool> torn_ = false;  // the file ends in the middle of a line
  std::atomic<bool> failed_ = false;
};

// Records that no file took. Each is made known in every way that may still work, since the process can be
// killed before the log takes another line.
class Losses {
 public:
  void add(int error) {
    error_ = error;
    ++count_;
    untold_ = true;
    flight::count_lost(error);
    std::call_once(looked_, [&] { counter_ = LossCounter::find(); });
    counter_.add(error);
  }

  // What the log has not yet been told.
  std::optional<LostRecord> take_news() {
    if (!untold_.exchange(false)) return std::nullopt;
    return LostRecord{count_, error_text(error_)};
  }
  void put_back() { untold_ = true; }

 private:
  std::atomic<std::uint64_t> count_ = 0;
  std::atomic<int> error_ = 0;
  std::atomic<bool> untold_ = false;
  std::once_flag looked_;
  LossCounter counter_;
};

// Remembers texts, up to a limit.
class SaidOnce {
 public:
  explicit SaidOnce(std::size_t limit) : limit_(limit) {}

  bool is_new(std::string_view text) {
    const std::lock_guard lock(mutex_);
    return said_.size() < limit_ && said_.insert(std::hash<std::string_view>()(text)).second;
  }

 private:
  std::size_t limit_;
  std::mutex mutex_;
  std::set<std::size_t> said_;
};

std::uint64_t wall_clock_us() {
  using namespace std::chrono;
  return duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
}

struct Output {
  int pid = getpid();
  std::uint64_t started_ns = trace::now_ns();
  std::uint64_t started_us = wall_clock_us();
  std::string process = fmt::format(
      "{:012x}",
      std::hash<std::string>()(fmt::format("{} {} {} {}", host_name(), pid, started_ns, started_us)) >> 16);
  LogFile text{options().log};
  LogFile json{options().json};
  std::atomic<std::uint64_t> records = 0;  // other than calls
  Losses losses;
  SaidOnce complaints{50};
  SaidOnce facts{2000};
};
constinit PerProcess<Output> state;

void tell_of_losses() {
  const std::optional<LostRecord> lost = state->losses.take_news();
  if (lost && state->json.append(to_json_line(stamp_at(trace::now_ns()), *lost), "CUDATRACE_JSON") != 0)
    state->losses.put_back();
}

}  // namespace

std::string tag() { return fmt::format("cudatrace[{}]", state->pid); }

Stamp stamp_at(std::uint64_t now_ns) {
  return {state->pid, state->process, now_ns > state->started_ns ? now_ns - state->started_ns : 0};
}

std::uint64_t started_us() { return state->started_us; }

const std::string& json_path() { return state->json.path(); }

bool text_has_colour() {
  return state->text.path().empty() && isatty(STDERR_FILENO) == 1 && std::getenv("NO_COLOR") == nullptr;
}

void write_text(std::string_view text) {
  if (state->text.path().empty() || state->text.append(text, "CUDATRACE_LOG") != 0) write_to_stderr(text);
}

void tell(std::string_view text) {
  write_text(text);
  if (state->text.path().empty()) stack::show_in_cell(text);
}

void write_json(std::string_view line) {
  if (json_path().empty()) return;
  const bool is_call = line.starts_with(kCallStart);
  const int error = state->json.append(line, "CUDATRACE_JSON");
  if (error == 0) {
    tell_of_losses();
  } else if (is_call || !flight::spill(line)) {  // a trace would fill the spill before the error came
    state->losses.add(error);
  }
  if (!is_call) ++state->records;
}

void write(Record record) {
  if (json_path().empty()) return;
  if (auto* summary = std::get_if<SummaryRecord>(&record)) summary->records = state->records;
  write_json(to_json_line(stamp_at(trace::now_ns()), std::move(record)));
}

void write_once(Record record) {
  if (!json_path().empty() && state->facts.is_new(to_json_line({}, record))) write(std::move(record));
}

void say(std::string_view text) {
  if (!state->complaints.is_new(text)) return;
  tell(fmt::format("{}: {}\n", tag(), printable(text)));
  write(MessageRecord{std::string(text)});
}

}  // namespace cudatrace::report::output
