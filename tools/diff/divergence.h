// Where the calls of two traced runs part.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "log/job.h"
#include "log/redact.h"

namespace cudatrace::tools {

// A run's logs, with each call boiled down to a few hashes.
class TracedRun {
 public:
  struct Step {
    std::size_t what;       // name, kernel and result
    std::size_t arguments;  // without addresses and handles, which change from run to run
    std::size_t values;     // the same of a kernel's arguments; 0 if the log lacks them
  };
  struct Thread {
    int id = 0;
    std::vector<Step> steps;
  };

  explicit TracedRun(const std::string& path);

  const Job& job() const { return job_; }
  bool has_calls() const { return !threads_.empty(); }
  // The main thread first, and then by first call.
  std::vector<const Thread*> threads_of(const Process& process) const;
  // The text of a thread's steps `first` to `last`, as far as it has them. This reads the logs again.
  std::vector<std::string> lines(const Process& process, int thread, std::size_t first, std::size_t last,
                                 const Redactor& redactor) const;

 private:
  std::string path_;
  std::map<std::size_t, std::vector<Thread>> threads_;  // by process
  Job job_;
};

struct Divergence {
  bool arguments_only = false;
  std::optional<int> rank;
  std::size_t thread = 0;  // from 1, by first call
  std::size_t call = 0;    // from 1, without polls
  std::vector<std::string> before;
  std::array<std::optional<std::string>, 2> calls;  // A's and B's; empty if that thread made no more
};

// The first call with another name, kernel or result, and then the first with other arguments, if there are
// such.
std::vector<Divergence> first_divergences(const TracedRun& a, const Process& in_a, const TracedRun& b,
                                          const Process& in_b, const Redactor& redactor);

}  // namespace cudatrace::tools
