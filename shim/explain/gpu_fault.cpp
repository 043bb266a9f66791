// Puts the finding of a fault together: the culprit or the suspects, the cause, and what was seen.
#include <fmt/format.h>
#include <algorithm>
#include "base/text.h"
#include "explain/arguments.h"
#include "explain/explain.h"
#include "explain/next_step.h"
#include "explain/operation.h"
#include "explain/suspects.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostEarlier = 4;

void add_rows(Finding& finding, std::vector<Detail> rows, bool folded) {
  for (Detail& row : rows) {
    row.folded = folded;
    finding.details.push_back(std::move(row));
  }
}

void add_access(Finding& finding, const Fault& fault, const Suspicion& suspicion) {
  const Readings& readings = fault.readings;
  if (!readings.pages.empty()) {
    finding.access = {fmt::format("{:#x}", readings.pages.front().page), readings.pages.front().kind,
                      kPageBytes};
  } else if (!readings.warps.empty() && readings.warps.front().address != 0) {
    finding.access = {fmt::format("{:#x}", readings.warps.front().address), readings.warps.front().kind};
  }
  const std::optional<Touched> touched = touched_by(readings);
  if (!touched) return;
  // Far from every buffer, the nearest one need not be the one that the cause has found.
  Work work = suspicion.candidate->work;
  if (suspicion.cause && suspicion.cause->base) work.pointers = {*suspicion.cause->base};
  const std::string where = place_access(fault, work, *touched);
  finding.details.push_back(
      {"address", fmt::format("{}{:#x}{}{}", touched->within > 1 ? "in the page at " : "", touched->address,
                              where.empty() ? "" : ", ", where)});
}

void add_assertion(Finding& finding, const Readings& readings, const Work& work) {
  if (readings.assertions.empty()) return;
  const Assertion& assertion = readings.assertions.front();
  finding.assertion = assertion;
  // Triton names no function.
  const bool nameless = assertion.function == "unknown" && finding.certainty == Certainty::exact;
  finding.device_stack = {{.function = nameless ? work.code.name : assertion.function,
                           .file = assertion.file,
                           .line = assertion.line}};
  const std::uint64_t others = std::max<std::uint64_t>(readings.assertions_printed, 1) - 1;
  finding.details.push_back(
      {"assertion", fmt::format("{}, in block ({}), thread ({}){}", assertion.text,
                                fmt::join(assertion.block, ","), fmt::join(assertion.thread, ","),
                                others != 0 ? " and " + counted(others, "more", "more") : "")});
}

void add_instruction(Finding& finding, const Fault& fault, const Candidate& candidate) {
  if (fault.readings.warps.empty()) return;
  const CodePlace& place = candidate.instruction;
  finding.details.push_back({"warp error", fmt::format("{:#x}", fault.readings.warps.front().code), true});
  finding.device_stack = place.frames;
  if (place.holds != Holds::yes || !place.frames.empty()) return;
  finding.device_stack = {{.function = place.function, .offset = place.offset.value_or(0)}};
  if (!candidate.work.library)
    finding.details.push_back({"for more", "compile the kernel with -lineinfo to get its line"});
}

// What the GPU told. `suspicion` is whose arguments and code it is held against.
void add_readings(Finding& finding, const Fault& fault, const Suspicion& suspicion) {
  const Candidate& candidate = *suspicion.candidate;
  add_access(finding, fault, suspicion);
  add_assertion(finding, fault.readings, candidate.work);
  add_instruction(finding, fault, candidate);
  if (!fault.readings.lacking.empty()) finding.details.push_back({"no evidence", fault.readings.lacking});
}

void add_cause(Finding& finding, const Cause& cause) {
  finding.fix = cause.fix;
  add_rows(finding, cause.rows, false);
  finding.related.insert(finding.related.end(), cause.related.begin(), cause.related.end());
}

std::string proof_for(const Candidate& culprit) {
  std::string before = "nothing before it was unfinished";
  if (culprit.work.node) {
    before = "every other node had finished or was waiting";
  } else if (!culprit.before.empty() && culprit.before.back().launch != 0) {
    before = fmt::format("launch #{} had finished", culprit.before.back().launch);
  }
  return before + (culprit.alone ? " and no other stream had work"
                                 : " and no other stream's work can have caused this");
}

void blame_one(Finding& finding, const Fault& fault, const Suspicion& suspicion) {
  const Candidate& culprit = *suspicion.candidate;
  const Cause cause = suspicion.cause ? *suspicion.cause : unexplained(fault, culprit);
  finding.summary =
      fmt::format("{} (error {})", with_operation(cause.summary, culprit.work.operation), fault.code);
  add_operation(finding, culprit.work.operation);
  add_cause(finding, cause);
  add_readings(finding, fault, suspicion);
  set_culprit(finding, culprit.work);
  // A cause that does not name the kernel leaves that to this row.
  if (!cause.summary.starts_with(name_of(culprit.work)))
    finding.details.back().text.insert(0, name_of(culprit.work) + ", ");
  add_rows(finding, list_arguments(culprit.work), suspicion.cause.has_value());
  for (const Work& each : std::span(culprit.before).last(std::min(culprit.before.size(), kMostEarlier))) {
    const std::string number = each.launch != 0 ? fmt::format("#{} ", each.launch) : "";
    finding.details.push_back(
        {"before it", fmt::format("{}{} at {}", number, name_of(each), each.queued.place), true});
  }
  if (contains(culprit.work.site().place, "+0x"))
    finding.details.push_back(
        {"for more", "compile the program with -g, and keep its symbols, to get the line of the launch"});
}

std::string reason_for_several(const std::vector<Suspicion>& ranked) {
  const auto ended = std::ranges::count_if(
      ranked, [](const Suspicion& each) { return each.candidate->standing != Candidate::Standing::running; });
  if (ended == 0) return "these may all have been running at that moment; the likeliest is first";
  return fmt::format(
      "{} of these had ended, as a kernel can after a bad store, and the rest may have been running; the "
      "likeliest is first",
      ended);
}

// Whether the first suspect's cause sets it apart, or the others are part of that cause, or the same launch
// from the same line.
bool stands_out(const std::vector<Suspicion>& ranked) {
  const Work& first = ranked.front().candidate->work;
  return ranked.front().cause && std::all_of(ranked.begin() + 1, ranked.end(), [&](const Suspicion& each) {
           const Work& work = each.candidate->work;
           return !each.cause ||
                  std::ranges::count(ranked.front().cause->related, work.queued.stack, &Related::stack) !=
                      0 ||
                  (work.code.name == first.code.name && work.site().stack == first.site().stack);
         });
}

void list_suspects(Finding& finding, const Fault& fault, const std::vector<Suspicion>& ranked) {
  const std::string subject =
      ranked.empty()       ? "work on " + fault.gpu
      : ranked.size() == 1 ? fmt::format("work on the GPU, possibly {},", name_of(ranked[0].candidate->work))
                           : fmt::format("one of {} pieces of GPU work", ranked.size());
  finding.summary = fmt::format("{} (error {})", describe_deed(fault, subject), fault.code);
  finding.fix = step_to_kernel(fault, ranked);
  if (!ranked.empty() && ranked.front().cause) {
    const Suspicion& first = ranked.front();
    if (stands_out(ranked)) {
      finding.summary +=
          "; most likely, " + with_operation(first.cause->summary, first.candidate->work.operation);
      add_operation(finding, first.candidate->work.operation);
      finding.stack = first.candidate->work.site().stack;
      finding.stack_label = "likeliest";
      add_cause(finding, *first.cause);
      finding.fix += step_to_proof(fault, first.candidate->work);
    } else {
      finding.details.push_back({"a guess", first.cause->summary});
    }
  }
  const Candidate nobody;
  add_readings(finding, fault, ranked.empty() ? Suspicion{&nobody} : ranked.front());
  std::vector<const Work*> works;
  works.reserve(ranked.size());
  for (const Suspicion& each : ranked) works.push_back(&each.candidate->work);
  set_suspects(finding, works);
}

}  // namespace

Finding explain(const Fault& fault) {
  const Suspects suspects = find_suspects(fault);
  const std::string& doubt = fault.doubt.empty() ? suspects.doubt : fault.doubt;
  const bool exact = doubt.empty() && suspects.ranked.size() == 1;
  Finding finding{.id = FindingId::gpu_fault, .certainty = exact ? Certainty::exact : Certainty::suspects};
  if (exact) {
    const Suspicion& culprit = suspects.ranked.front();
    finding.certainty_reason = suspects.proof.empty() ? proof_for(*culprit.candidate) : suspects.proof;
    blame_one(finding, fault, culprit);
  } else {
    finding.certainty_reason = doubt.empty() ? reason_for_several(suspects.ranked) : doubt;
    list_suspects(finding, fault, suspects.ranked);
  }
  const bool innocent = exact && fault.noticed.stack != finding.stack;
  finding.related.push_back({"noticed by", fault.noticed.stack,
                             !fault.noticed
                                 ? "cudatrace; no call of the program had returned this error yet"
                                 : fault.noticed_by + (innocent ? ". That call is not at fault." : "")});
  return finding;
}

}  // namespace cudatrace::explain
