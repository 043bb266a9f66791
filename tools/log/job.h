// What the logs of one run say: the reader that all subcommands share.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "report/records.h"

namespace cudatrace::tools {

// An error or a warning of one process.
struct Occurrence {
  report::FindingRecord record;
  std::uint64_t time_ns = 0;  // on the wall clock
  bool is_over = false;       // a wait that a later note ended
};

struct Process {
  std::size_t index = 0;  // in Job::processes
  std::string file;
  int pid = 0;
  std::string id;  // as in the stamps
  report::ProcessRecord facts;
  std::vector<report::DeviceRecord> devices;
  std::optional<report::DriverRecord> driver;
  std::vector<report::RuntimeRecord> runtimes;
  std::vector<report::LibraryRecord> libraries;
  std::vector<report::ModuleRecord> modules;
  std::map<std::string, std::string> source_places;  // "main.cu:7" for "app+0x1a2b"; see work_places.h
  std::vector<Occurrence> findings;
  std::set<FindingNumber> superseded;
  std::map<FindingNumber, std::uint64_t> counts;  // of those that were repeated
  std::vector<std::string> messages;
  std::optional<report::TotalsRecord> totals;
  std::optional<report::SummaryRecord> summary;

  // "rank 3", or "process 4182".
  std::string name() const;
  std::uint64_t wall_clock_ns(std::uint64_t time_ns) const { return facts.started_us * 1000 + time_ns; }
  bool trace_was_capped() const;
  bool stands(const Occurrence& finding) const { return !superseded.contains(finding.record.number); }
};

struct Job {
  std::vector<Process> processes;
  std::vector<report::RunRecord> runs;
  std::map<std::string, std::string> notes;  // one line for each likeness, of all processes
  std::uint64_t damaged_lines = 0;

  // By rank, and then by start.
  std::vector<const Process*> in_order() const;
};

// Calls are too many to keep, so they are handed over as they are read.
using CallVisitor = std::function<void(const Process&, std::uint64_t time_ns, const report::CallRecord&)>;

// The files that the paths name; a folder stands for its *.jsonl. Throws BadInput for a missing path.
std::vector<std::string> log_files(const std::vector<std::string>& paths);
// Throws BadInput if a path holds no log. Lines that are cut off or damaged are counted and passed over.
Job read_job(const std::vector<std::string>& paths, const CallVisitor& visit_call = {});
// For those who read twice: throws BadInput if a path is a pipe.
void require_files(const std::vector<std::string>& paths);

// Says on stderr if some calls were only counted.
void warn_of_capped_trace(const Job& job);

// Equal for findings that differ only in their numbers and addresses, as one cause does between ranks.
std::string likeness(const report::FindingRecord& record);
// "train.py:6", or an empty string.
std::string place_of(const report::FindingRecord& record);
// "ranks 0-2, 5", "process 4182", or "3 processes".
std::string describe(const std::vector<const Process*>& processes);
// "rank 5" or "ranks 0-2, 5".
std::string describe_ranks(const std::set<int>& ranks);

}  // namespace cudatrace::tools
