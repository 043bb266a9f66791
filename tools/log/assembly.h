// Builds a Job from records that may come in any order, and more than once.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <tsl/robin_set.h>

#include "log/job.h"
#include "log/parse.h"

namespace cudatrace::tools {

class Assembly {
 public:
  explicit Assembly(const CallVisitor& visit_call) : visit_call_(visit_call) {}

  // Throws BadInput for a later format.
  void add(ParsedLine parsed, std::string_view line, const std::string& file);
  void add_loss(const std::string& process, const report::LostRecord& lost);

  Job& job() { return job_; }
  Job finish();

 private:
  // What is needed of a process only until all is read.
  struct Draft {
    std::optional<std::size_t> index;  // in Job::processes
    tsl::robin_set<std::size_t> seen;
    std::uint64_t records = 0;  // other than calls
    bool has_start = false;
    std::uint64_t lost = 0;
    std::vector<Occurrence> ended_waits;
    std::map<FindingNumber, std::string> handled;
    std::set<FindingNumber> replaced_by_alarm;
  };
  struct Arrival {
    Process& process;
    Draft& draft;
    std::uint64_t time_ns;
    const std::string& file;
  };

  static void keep(const Arrival& at, report::ProcessRecord facts);
  void keep(const Arrival& at, report::FindingRecord record);
  void keep_note(const Arrival& at, report::FindingRecord record);
  void keep(const Arrival& at, const report::CallRecord& call) const;
  template <typename Record>
  static void keep(const Arrival& at, Record record);
  static void settle(Process& process, Draft& draft);

  const CallVisitor& visit_call_;
  Job job_;
  std::map<std::string, Draft> drafts_;  // by the stamps' process
};

}  // namespace cudatrace::tools
