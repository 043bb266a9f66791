// From evidence to a finding. Nothing in this folder touches the driver, the state, a lock or a log.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

#define CT_EXPLAINS_FAILURE(name) FailureExplainer name;
#define CT_EXPLAINS_FAULT(name) FaultExplainer name;
#include "explain/explainers.inc"
#undef CT_EXPLAINS_FAILURE
#undef CT_EXPLAINS_FAULT

Finding explain(const Failure& failure);
Finding explain(const Fault& fault);

// The first explainer's answer that has one.
Cause cause_of(const Failure& failure);
std::optional<Cause> cause_of(const Fault& fault, const Candidate& candidate);
// What can be said without one: what was seen, and the next step.
Cause unexplained(const Fault& fault, const Candidate& candidate);

// Whether healthy programs meet this failure too. It needs no place to have been looked up.
bool is_routine(const Failure& failure);
// Whether it is the answer to a question, or a step in cudart's own start.
bool is_answer(const Failure& failure);
// Whether it is a library's refusal of what programs try, and have a fallback for.
bool tries_library(const Failure& failure);
// Whether the call set an attribute of a kernel that only newer drivers may know.
bool tries_attribute(const Failure& failure);
// Whether one of the call's arguments is a handle that no retry can make good.
bool names_dead_handle(const Failure& failure);
// Whether even a bad end just after it would be none of its doing.
bool never_matters(const Failure& failure);
// A note about the call, which needs no place either.
Finding note_on(const Failure& failure, FindingId id, std::string summary, std::string fix);
Finding routine_note(const Failure& failure);

}  // namespace cudatrace::explain
