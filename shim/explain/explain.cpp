#include "explain/explain.h"

#include <fmt/core.h>

#include "explain/operation.h"

namespace cudatrace::explain {
namespace {

#define CT_EXPLAINS_FAILURE(name) name,
#define CT_EXPLAINS_FAULT(name)
constexpr std::array kFailureExplainers = {
#include "explain/explainers.inc"
};
#undef CT_EXPLAINS_FAILURE
#undef CT_EXPLAINS_FAULT

#define CT_EXPLAINS_FAILURE(name)
#define CT_EXPLAINS_FAULT(name) name,
constexpr std::array kFaultExplainers = {
#include "explain/explainers.inc"
};

std::optional<Cause> first_answer(const auto& explainers, const auto&... evidence) {
  for (const auto explainer : explainers) {
    if (std::optional<Cause> cause = explainer(evidence...)) return cause;
  }
  return std::nullopt;
}

}  // namespace

Finding note_on(const Failure& failure, FindingId id, std::string summary, std::string fix) {
  Finding note{id, Severity::note, std::move(summary), std::move(fix), failure.kernel, failure.caller};
  // PyTorch may refuse a tensor without any call.
  if (!failure.tensor || failure.tensor->asked_driver) note.call = failure.call;
  note.stack = failure.site.stack;
  if (failure.launch) note.stack_label = "launched at";
  if (failure.launch && failure.launch->number != 0) note.launch = failure.launch->number;
  return note;
}

// The last explainer always answers.
Cause cause_of(const Failure& failure) { return first_answer(kFailureExplainers, failure).value_or(Cause{}); }

Finding explain(const Failure& failure) {
  Cause cause = cause_of(failure);
  Finding finding = note_on(failure, cause.id, std::move(cause.summary), std::move(cause.fix));
  finding.severity = cause.severity;
  finding.details = std::move(cause.rows);
  finding.related = std::move(cause.related);
  if (!cause.origin) add_operation(finding, failure.operation);
  if (cause.origin) {
    finding.stack = cause.origin->stack;
    finding.stack_label = cause.origin->role;
  }
  if (failure.verdict && failure.verdict->id == cause.id) {
    finding.kernel = failure.verdict->kernel;
    finding.module = failure.verdict->module;
  }
  if (failure.launch && cause.id == FindingId::bad_launch) {
    const LaunchShape& shape = failure.launch->shape;
    finding.configuration = LaunchFacts{failure.device, "", shape.grid, shape.block, shape.shared_bytes};
  }
  finding.repeat_key = !cause.scope.empty()
                           ? cause.scope
                           : fmt::format("{} {} {} {} {}", static_cast<unsigned>(failure.site.stack),
                                         failure.call.name, failure.code, cause.kind, failure.kernel);
  return finding;
}

std::optional<Cause> cause_of(const Fault& fault, const Candidate& candidate) {
  return first_answer(kFaultExplainers, fault, candidate);
}

}  // namespace cudatrace::explain
