// Reports each fault once.
#include <algorithm>

#include "base/per_process.h"
#include "base/poll.h"
#include "diagnose/diagnose.h"
#include "diagnose/snapshots.h"
#include "evidence/fault.h"
#include "evidence/fault_probe.h"
#include "evidence/rerun.h"
#include "explain/explain.h"
#include "report/process.h"
#include "report/report.h"

namespace cudatrace::diagnose {
namespace {

using Contexts = std::vector<std::shared_ptr<state::Context>>;

constexpr Seconds kLongestReport{20};

struct Faults {
  std::atomic<bool> reporting = false;
  std::atomic<FindingNumber> last = FindingNumber::none;
};

constinit PerProcess<Faults> faults;

// One thread reports. Another that meets the error waits for that, or it might end the process first.
class Turn {
 public:
  Turn()
      : taken_(poll_until(kLongestReport + longest_snapshot(),
                          [] { return !faults->reporting.exchange(true); })) {}
  ~Turn() {
    if (taken_) faults->reporting = false;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  explicit operator bool() const { return taken_; }

 private:
  bool taken_;
};

// The contexts that this fault may have come from. One that still answers is not among them.
Contexts ended_contexts() {
  Contexts contexts = state::all_contexts();
  const bool several = contexts.size() > 1;
  std::erase_if(contexts, [](const auto& each) { return each->fault_reported.load(); });
  if (!several) return contexts;
  Contexts ended = contexts;
  std::erase_if(ended, [](const auto& each) { return evidence::ask_for_fault(each->handle) == 0; });
  return ended.empty() && faults->last == FindingNumber::none ? contexts : ended;
}

FindingNumber explain_and_publish(evidence::GatheredFault& gathered, const explain::Failure* noticed) {
  explain::Fault& fault = gathered.fault;
  if (noticed != nullptr) {
    fault.noticed_by = evidence::describe_call(*noticed);
    fault.noticed = noticed->site;
  }
  if (evidence_observer != nullptr) evidence_observer(fault);
  const report::ProcessRecord process = report::describe_process();
  const PlannedSnapshot snapshot(fault, process);
  fault.rerun = evidence::describe_rerun(process, snapshot.path());
  Finding finding = explain::explain(fault);
  finding.repeat_key = std::to_string(state::next_tick());
  // The finding comes first: a snapshot takes seconds, in which the process may be killed.
  return report::publish(finding, [&] { snapshot.take(gathered, finding.summary); });
}

}  // namespace

FindingNumber standing_fault() {
  const bool covered = std::ranges::all_of(state::all_contexts(),
                                           [](const auto& each) { return each->fault_reported.load(); });
  return covered ? faults->last.load() : FindingNumber::none;
}

void report_fault(int code, const explain::Failure* noticed) {
  const Turn turn;
  if (!turn) return;
  const Contexts contexts = ended_contexts();
  if (auto gathered = evidence::gather_fault(code, contexts, faults->last != FindingNumber::none)) {
    faults->last = explain_and_publish(*gathered, noticed);
  } else {
    report::count_repeat(faults->last);
  }
  for (const auto& context : contexts) context->fault_reported = true;
}

}  // namespace cudatrace::diagnose
