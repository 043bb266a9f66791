// What has been made of the loaded files' device code.
#pragma once

#include "evidence/refusal.h"

namespace cudatrace::diagnose {

struct Judged {
  bool has_usable_code = false;
  FindingNumber warning = FindingNumber::none;
};
Judged judged(int device, const std::string& path);

// The warning, if there is one, that this library is running with a part of another release.
struct Conflict {
  Finding finding;
  FindingNumber number = FindingNumber::none;
};
std::optional<Conflict> conflict_of(const std::string& path);

// For refused code: whether the file that holds it has other code that will do.
void add_other_code(evidence::Refusal& refusal);

}  // namespace cudatrace::diagnose
