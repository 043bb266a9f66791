// Runs a launch of a snapshot in a fresh process: plainly, for a core dump, or under compute-sanitizer.
#pragma once

#include <optional>
#include <string>

#include "replay/core_dump.h"
#include "replay/outcome.h"
#include "replay/process.h"
#include "replay/sanitizer.h"
#include "replay/verdict.h"

namespace cudatrace::replay {

// Throws CannotReplay.
class Runner {
 public:
  // Chooses the GPU. A kernel may run for `seconds`.
  Runner(const std::string& folder, const snapshot::Snapshot& snapshot, int seconds);

  const Here& here() const { return here_; }

  // Only this run gives the true error: a core dump and the sanitizer both change it.
  Outcome run_plainly(std::size_t launch) const;

  // Without a result, `lack` says why.
  template <typename Result>
  struct Look {
    std::optional<Result> result;
    std::string lack;
    std::vector<std::string> differences;  // from the snapshot, in that run
  };
  Look<Crash> run_for_dump(std::size_t launch, const Outcome& first) const;  // that of the plain run
  Look<SanitizerReport> run_sanitized(std::size_t launch, const std::string& sanitizer) const;

 private:
  Outcome run(Process process, std::size_t launch, int seconds,
              const std::vector<std::string>& options = {}) const;
  Look<Crash> dump(std::size_t launch, const Outcome& first, bool exit_barrier) const;

  Workroom room_;
  std::string folder_;
  const snapshot::Snapshot& snapshot_;
  int seconds_;
  Seconds loading_time_;
  Here here_;
};

}  // namespace cudatrace::replay
