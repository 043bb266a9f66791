// Takes the snapshot of a fault, tells the user of it, and keeps the process alive meanwhile.
#pragma once

#include <string>

#include "base/poll.h"

namespace cudatrace {
namespace evidence {
struct GatheredFault;
}
namespace explain {
struct Fault;
}
namespace report {
struct ProcessRecord;
}

namespace diagnose {

// From before a fault's finding is published until its snapshot is written. Only for the thread whose turn it
// is to report.
class PlannedSnapshot {
 public:
  PlannedSnapshot(const explain::Fault& fault, const report::ProcessRecord& process);
  ~PlannedSnapshot();
  PlannedSnapshot(const PlannedSnapshot&) = delete;
  PlannedSnapshot& operator=(const PlannedSnapshot&) = delete;

  // Where it will be; empty if there will be none.
  std::string path() const;
  // Does nothing unless snapshots were asked for. Whatever goes wrong gives one line.
  void take(const evidence::GatheredFault& gathered, const std::string& summary) const;

 private:
  // Returns what went wrong, or an empty string.
  std::string save(const evidence::GatheredFault& gathered, const std::string& summary) const;

  const report::ProcessRecord& process_;
  std::string folder_;
  std::string name_;
  std::string obstacle_;
};

// 0 unless snapshots were asked for.
Seconds longest_snapshot();
// Waits that long at most for another thread's snapshot. A signal handler may call it.
void await_snapshot();

}  // namespace diagnose
}  // namespace cudatrace
