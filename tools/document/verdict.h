// What a job's report leads with: its findings, grouped across processes, with what ended it first.
#pragma once

#include <cstdint>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

// In the order of the report.
enum class Weight {
  fatal,  // it ended its process, or may have
  error,
  survived,  // the job went on after it, to an error that says more
  hang,      // mostly a wait for the rank that failed
  warning,
};

struct Group {
  const Process* process = nullptr;  // where it counts most, and of those the first
  const Occurrence* first = nullptr;
  std::vector<const Process*> processes;
  std::uint64_t count = 0;
  Weight weight = Weight::warning;
  std::uint64_t time_ns = 0;  // orders groups of one weight

  const Finding& finding() const { return first->record.finding; }
};

struct Verdict {
  std::vector<Group> findings;
  // Errors that the program dealt with. They weigh as errors only where their process then failed.
  std::vector<Group> handled;
  // Those that ended with the exception that is worth showing, the first one first.
  std::vector<const Process*> raisers;
  bool exception_leads = false;

  // The finding that the report opens with, if it does with one.
  const Group* cause() const { return exception_leads || findings.empty() ? nullptr : &findings.front(); }
  std::size_t count(Severity severity) const;
  // What --error-exitcode asks.
  bool has_error() const;
};

Verdict judge(const Job& job);

// "job.py:6", or an empty string.
std::string place_of(const report::ExceptionRecord& exception);

}  // namespace cudatrace::tools
