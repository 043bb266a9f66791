// What a library's status means, and the documented rules that a call's arguments break.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

bool is_unsupported(const LibraryCall& call);
// Whether the status blames what the call was given, rather than something that went wrong inside it.
bool blames_arguments(const LibraryCall& call);

struct BrokenRule {
  std::string kind;
  std::string what;  // completes "it failed: …"
  std::string fix;   // lacks the place and the full stop
  std::string hint;  // a sentence more, if one helps
};
std::optional<BrokenRule> broken_rule(const LibraryCall& call);
// Whether it breaks a rule in a way that no earlier failure can have led to.
bool is_own_mistake(const LibraryCall& call);

}  // namespace cudatrace::explain
