#include "diagnose/snapshots.h"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <ctime>
#include <utility>

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/options.h"
#include "base/shell.h"
#include "base/text.h"
#include "driver/errors.h"
#include "evidence/snapshot.h"
#include "report/files.h"
#include "report/output.h"
#include "report/process.h"
#include "report/render.h"
#include "report/report.h"
#include "snapshot/writer.h"

namespace cudatrace::diagnose {
namespace {

// The time allowed grows with the cap, at the pace of a slow network disk.
constexpr double kSlowestBytesPerSecond = 64 << 20;
constexpr double kLeastSeconds = 30;
constexpr double kSearchShare = 0.25;
constexpr double kWritingShare = 0.9;  // the rest is for closing the files
constexpr std::chrono::seconds kBetweenNews{2};

// A forked child inherits these, and so they name a process.
constinit std::atomic<pid_t> saved_process = 0;
constinit std::atomic<pid_t> saving_process = 0;
constinit std::atomic<pid_t> saving_thread = 0;

// "train-20260312-141503-4182-rank3", in UTC: the local time would make libc read a file and set globals.
std::string name_for(const report::ProcessRecord& process) {
  std::string program(file_name(process.executable).substr(0, 40));
  std::ranges::replace_if(
      program, [](char each) { return std::isalnum(static_cast<unsigned char>(each)) == 0 || each < 0; },
      '_');
  using namespace std::chrono;
  const auto now = floor<seconds>(system_clock::now());
  const year_month_day date(floor<days>(now));
  const hh_mm_ss time(now - floor<days>(now));
  return fmt::format("{}-{}{:02}{:02}-{:02}{:02}{:02}-{}{}", program.empty() ? "program" : program,
                     static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                     static_cast<unsigned>(date.day()), time.hours().count(), time.minutes().count(),
                     time.seconds().count(), getpid(),
                     process.rank ? fmt::format("-rank{}", *process.rank) : "");
}

std::string obstacle_for(const explain::Fault& fault) {
  if (saved_process == getpid()) return "a process saves only its first fault";
  if (driver::find_fault(fault.code)->blame == driver::Blame::machine)
    return "this error comes from the machine, and not from a launch";
  if (const evidence::Abilities able = evidence::abilities(); !able.memory) return able.lacking;
  const auto is_kernel = [](const explain::Candidate& each) { return each.work.kind == WorkKind::kernel; };
  return std::ranges::any_of(fault.candidates, is_kernel) ? "" : "no kernel is among the suspects";
}

// Only the text: the JSON log and the report are for sharing, and a snapshot is not.
void tell(const std::string& line, const std::string& rows = "") {
  report::output::tell(fmt::format("{}: {}\n{}", report::output::tag(), report::printable(line), rows));
}

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("  {:<13}{}\n", label, report::printable(text));
}

void tell_of(const snapshot::Snapshot& snapshot, const snapshot::Written& written) {
  std::string rows = row("holds", fmt::format("{} with the code, and {} of your data; only you can read it",
                                              counted(snapshot.launches.size(), "launch", "launches"),
                                              format_bytes(written.saved_bytes)));
  for (bool first = true; const snapshot::Omission& each : snapshot.omissions) {
    rows += row(std::exchange(first, false) ? "left out" : "",
                each.bytes != 0 ? fmt::format("{} ({})", each.text, format_bytes(each.bytes)) : each.text);
  }
  rows += row("replay", "cudatrace replay " + shell_quoted(written.path));
  tell(fmt::format("saved a snapshot of {} in {}", format_bytes(written.stored_bytes), written.path), rows);
}

}  // namespace

PlannedSnapshot::PlannedSnapshot(const explain::Fault& fault, const report::ProcessRecord& process)
    : process_(process) {
  const std::string& pattern = options().snapshot;
  if (pattern.empty()) return;
  folder_ = report::from_start_directory(expand_path(pattern).value_or(pattern));
  name_ = name_for(process);
  obstacle_ = obstacle_for(fault);
  saving_process = getpid();
  saving_thread = report::thread_id();
}

PlannedSnapshot::~PlannedSnapshot() { saving_thread = 0; }

std::string PlannedSnapshot::path() const {
  if (folder_.empty() || !obstacle_.empty()) return "";
  return folder_ + (folder_.ends_with('/') ? "" : "/") + name_;
}

void PlannedSnapshot::take(const evidence::GatheredFault& gathered, const std::string& summary) const {
  if (folder_.empty()) return;
  std::string problem = obstacle_;
  try {
    if (problem.empty()) problem = save(gathered, summary);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  if (!problem.empty()) report::complain("no snapshot was saved: " + problem);
}

std::string PlannedSnapshot::save(const evidence::GatheredFault& gathered, const std::string& summary) const {
  const auto start = Clock::now();
  const auto after = [&](double share) {
    return start + std::chrono::duration_cast<Clock::duration>(longest_snapshot() * share);
  };
  tell("saving a snapshot; the program waits for that");
  evidence::SnapshotCollector collector(gathered, options().snapshot_max_bytes, after(kSearchShare));
  snapshot::Snapshot snapshot = collector.collect();
  if (snapshot.launches.empty()) return "it would lack " + snapshot.omissions.at(0).text;
  snapshot.fault.summary = summary;
  snapshot::Origin& origin = snapshot.origin;
  origin.version = process_.version;
  origin.program = file_name(process_.executable);
  origin.pid = getpid();
  origin.rank = process_.rank;
  origin.time = std::time(nullptr);

  auto next_news = start + kBetweenNews;
  const auto progress = [&](std::uint64_t done, std::uint64_t total) {
    const auto now = Clock::now();
    if (now >= next_news && done < total) {
      tell(fmt::format("saved {} of {}", format_bytes(done), format_bytes(total)));
      next_news = now + kBetweenNews;
    }
    return now < after(kWritingShare);
  };
  const snapshot::Written written = snapshot::write(
      folder_, name_, snapshot,
      [&](std::uint64_t address, std::span<std::byte> into) { return collector.read(address, into); },
      progress);
  if (!written.problem.empty()) return fmt::format("cannot write in {}: {}", folder_, written.problem);
  saved_process = getpid();
  tell_of(snapshot, written);
  return "";
}

Seconds longest_snapshot() {
  if (options().snapshot.empty()) return Seconds(0);
  const auto cap = static_cast<double>(std::min(options().snapshot_max_bytes, snapshot::kMostSavedBytes));
  return Seconds(std::max(kLeastSeconds, cap / kSlowestBytesPerSecond));
}

// By raw system calls, which are no cancellation points.
void await_snapshot() {
  const auto is_under_way = [] {
    const pid_t thread = saving_thread;
    return thread != 0 && saving_process == getpid() && thread != report::thread_id();
  };
  if (!is_under_way()) return;
  constexpr timespec kPause{0, 10'000'000};
  const auto start = Clock::now();
  while (is_under_way() && Clock::now() - start < longest_snapshot())
    syscall(SYS_nanosleep, &kPause, nullptr);
}

}  // namespace cudatrace::diagnose
