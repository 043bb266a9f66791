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
  std::uint64_t time_ns = 0;           // on the wall clock
  bool is_over = false;                // a wait that a later note ended
  std::optional<std::string> handled;  // how the program dealt with it
  bool is_probable = false;            // the log has it as a note; see add_probable_errors
};

struct Process {
  std::size_t index = 0;  // in Job::processes
  std::string file;
  std::string flight_path;  // empty if that file was not found
  int pid = 0;
  std::string id;  // as in the stamps
  report::ProcessRecord facts;
  std::vector<report::DeviceRecord> devices;
  std::optional<report::DriverRecord> driver;
  std::vector<report::RuntimeRecord> runtimes;
  std::vector<report::AttributionRecord> attributions;
  std::vector<report::LibraryRecord> libraries;
  std::vector<report::PackageRecord> packages;
  std::vector<report::ModuleRecord> modules;
  std::map<std::string, std::string> source_places;  // "main.cu:7" for "app+0x1a2b"; see work_places.h
  std::vector<Occurrence> findings;                  // by time
  // Of a process without a summary: the last note about each call and code.
  std::map<std::pair<std::string, int>, Occurrence> routine_failures;
  std::optional<report::ExceptionRecord> exception;
  std::uint64_t exception_ns = 0;        // on the wall clock
  bool exception_is_about_cuda = false;  // by its text, before that is masked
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

// What is known to be missing from the logs.
struct Losses {
  std::uint64_t records = 0;      // at least so many
  std::set<std::string> reasons;  // why they could not be written, if that is why
  std::uint64_t files = 0;        // that may be logs, and could not be read
};

struct Job {
  std::vector<Process> processes;
  std::vector<report::RunRecord> runs;
  std::map<std::string, std::string> notes;  // one line for each likeness, of all processes
  std::uint64_t damaged_lines = 0;
  Losses losses;

  bool is_whole() const { return damaged_lines == 0 && losses.records == 0 && losses.files == 0; }
  // Whether `cudatrace run` saw its command exit with 0, as did each other run here.
  bool succeeded() const;
  // By rank, and then by start.
  std::vector<const Process*> in_order() const;
};

// Calls are too many to keep, so they are handed over as they are read.
using CallVisitor = std::function<void(const Process&, std::uint64_t time_ns, const report::CallRecord&)>;

// A folder stands for the logs below it; other files are named on stderr. Throws BadInput if there is no log.
// Lines that are cut off or damaged are counted and passed over.
Job read_job(const std::vector<std::string>& paths, const CallVisitor& visit_call = {});
// For those who read twice: throws BadInput if a path is a pipe.
void require_files(const std::vector<std::string>& paths);

// For read_job: makes an error of a routine failure that was the last call of a process that crashed.
void add_probable_errors(Job& job);

// "at least 3 records were lost (No space left on device)", and so on. Empty if the job is whole.
std::string describe_losses(const Job& job);
// Says on stderr if records were lost, or some calls were only counted.
void warn_of_gaps(const Job& job);

// Equal for findings that differ only in their numbers and addresses, as one cause does between ranks.
std::string likeness(const report::FindingRecord& record);
// "train.py:6", or an empty string.
std::string place_of(const report::FindingRecord& record);
// "ranks 0-2, 5", "process 4182", or "3 processes".
std::string describe(const std::vector<const Process*>& processes);
// "rank 5" or "ranks 0-2, 5".
std::string describe_ranks(const std::set<int>& ranks);

}  // namespace cudatrace::tools
