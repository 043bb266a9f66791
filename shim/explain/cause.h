// What an explainer gives back.
#pragma once

#include "explain/evidence.h"

namespace cudatrace::explain {

enum class Degree {
  unknown,
  inferred,  // one explanation fits, and the summary says "probably"
  seen,      // it was read from the GPU or the driver
};

// Summary and fix come from one cause, so they cannot disagree.
struct Cause {
  FindingId id = FindingId::gpu_fault;
  std::string kind;  // tells causes apart, without their values
  Degree degree = Degree::seen;
  std::string summary;
  std::string fix;
  std::vector<Detail> rows;
  std::vector<Related> related;
  std::optional<Pointer> base;  // the argument that the faulting address was computed from

  Severity severity = Severity::error;
  std::optional<Related> origin;  // where the cause lies, if not at the call; its role is the label
  std::string scope;  // if set, all failures with this scope are one finding, whatever their stacks
};

// Each returns nothing unless the evidence is of its kind.
using FailureExplainer = std::optional<Cause>(const Failure& failure);
using FaultExplainer = std::optional<Cause>(const Fault& fault, const Candidate& candidate);

}  // namespace cudatrace::explain
