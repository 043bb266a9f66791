// What a replay may say, from what it saw. Nothing here runs or prints anything.
#pragma once

#include "child/inventory.h"
#include "replay/core_dump.h"
#include "replay/outcome.h"
#include "replay/sanitizer.h"
#include "replay/wording.h"

namespace cudatrace::replay {

// How an outcome compares with the fault in the snapshot. The last is the best. A place is a page or an
// assertion.
enum class Match { not_run, no_fault, other_error, other_place, same_error, same_place };

Match match_of(const snapshot::Fault& fault, const Outcome& outcome);
constexpr bool recurred(Match match) { return match >= Match::other_place; }

// Whether two runs are known to have faulted in different places. Their errors do not tell, since a core
// dump changes the error.
bool faulted_apart(const Outcome& first, const Outcome& second);

// "ran without a fault".
std::string describe(const Outcome& outcome, int seconds);

// The headline, for the launch that came closest. There is an outcome for each launch.
Rows headline(const snapshot::Snapshot& snapshot, const std::vector<Outcome>& outcomes, std::size_t closest);
// The access or the assertion.
Rows rows_of(const Outcome& outcome);
Rows rows_of(const Crash& crash, const snapshot::Launch& launch);
Rows rows_of(const SanitizerReport& report);

struct Here {
  tools::Gpu gpu;
  int driver = 0;
};

// What a replay has had that the faulting run did not, and the other way round.
std::vector<std::string> differences(const snapshot::Snapshot& snapshot, const std::vector<Outcome>& outcomes,
                                     const Here& here);
// Why a launch may not fault again even without any.
std::vector<std::string> usual_reasons(const snapshot::Snapshot& snapshot);

}  // namespace cudatrace::replay
