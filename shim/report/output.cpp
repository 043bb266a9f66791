#include "report/output.h"

#include <atomic>
#include <chrono>
#include <cstdlib>

#include <fmt/core.h>
#include <unistd.h>

#include "base/options.h"
#include "base/per_process.h"
#include "report/files.h"
#include "report/render.h"
#include "report/trace.h"

namespace cudatrace::report::output {
namespace {

class LogFile {
 public:
  explicit LogFile(const std::string& pattern)
      : path_(pattern.empty() ? "" : from_start_directory(expand_path(pattern).value_or(pattern))) {}

  const std::string& path() const { return path_; }

  // A failure does not close the log: a full disk or a lack of descriptors may pass.
  bool append(std::string_view text, std::string_view variable) {
    if (torn_.exchange(false) && append_to_file(path_, "\n").error != 0) torn_ = true;
    const Written written = append_to_file(path_, text);
    if (written.error == 0) return true;
    if (written.bytes > 0) torn_ = true;
    if (!failed_.exchange(true)) {
      write_text(fmt::format("{}: cannot write to {} ({}): {}\n", tag(), printable(path_), variable,
                             error_text(written.error)));
    }
    return false;
  }

 private:
  std::string path_;
  std::atomic<bool> torn_ = false;  // the file ends in the middle of a line
  std::atomic<bool> failed_ = false;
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
};
constinit PerProcess<Output> state;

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
  if (state->text.path().empty() || !state->text.append(text, "CUDATRACE_LOG")) write_to_stderr(text);
}

void write_json(std::string_view lines) {
  if (!json_path().empty()) state->json.append(lines, "CUDATRACE_JSON");
}

void write(Record record) {
  if (!json_path().empty()) write_json(to_json_line(stamp_at(trace::now_ns()), std::move(record)));
}

}  // namespace cudatrace::report::output
