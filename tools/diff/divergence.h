// Where the calls of two traced runs part.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

// A run's logs, with each call boiled down to two hashes.
class TracedRun {
 public:
  struct Step {
    std::size_t what;       // name, kernel and result
    std::size_t arguments;  // without addresses and handles, which change from run to run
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
  std::vector<std::string> lines(const Process& process, int thread, std::size_t first,
                                 std::size_t last) const;

 private:
  std::string path_;
  std::map<std::size_t, std::vector<Thread>> threads_;  // by process
  Job job_;
};

// The first call that differs between two processes, with those before it. Empty if none does.
std::string first_divergence(const TracedRun& a, const Process& in_a, const TracedRun& b,
                             const Process& in_b);

}  // namespace cudatrace::tools
