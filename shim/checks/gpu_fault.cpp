#include "checks/gpu_fault.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/loaded.h"
#include "base/options.h"
#include "base/per_process.h"
#include "base/poll.h"
#include "base/text.h"
#include "checks/arguments.h"
#include "checks/finished_suspects.h"
#include "checks/work_text.h"
#include "driver/errors.h"
#include "report/report.h"
#include "state/captures.h"
#include "state/context.h"
#include "state/startup.h"

namespace cudatrace::checks {
namespace {

using Contexts = std::vector<std::shared_ptr<state::Context>>;
using state::WorkKind;

constexpr std::size_t kMostExamined = 8;
constexpr std::size_t kMostEarlier = 4;

struct Reported {
  // Held for the whole report: a second thread that sees the error must not end the process first.
  std::mutex mutex;
  std::atomic<FindingNumber> number = FindingNumber::none;
};

constinit PerProcess<Reported> reported;

// The contexts that this fault may have come from. One that still answers is not among them.
Contexts ended_contexts() {
  Contexts contexts = state::all_contexts();
  const bool several = contexts.size() > 1;
  std::erase_if(contexts, [](const auto& each) { return each->fault_reported.load(); });
  if (!several) return contexts;
  Contexts ended = contexts;
  std::erase_if(ended, [](const auto& each) { return state::ask_for_fault(each->handle) == 0; });
  return ended.empty() && reported->number == FindingNumber::none ? contexts : ended;
}

std::vector<state::StreamView> views_of(const Contexts& contexts) {
  auto streams = state::all_streams();
  std::erase_if(streams, [&](const auto& each) {
    return std::ranges::find(contexts, each->context) == contexts.end();
  });
  // Another thread may have queued the culprit, and not yet have recorded it.
  poll_until(Seconds(1), [&] {
    return std::ranges::all_of(streams, [](const auto& each) { return each->open_calls() == 0; });
  });
  std::vector<state::StreamView> views;
  views.reserve(streams.size());
  for (const auto& stream : streams) views.push_back(stream->view());
  return views;
}

// Why the suspects may not include the culprit, or why one suspect proves nothing. Empty if neither.
std::string doubt_about(const driver::Fault& fault, const Contexts& contexts,
                        const std::vector<state::StreamView>& streams, const std::vector<Running>& suspects) {
  if (options().attribution == Attribution::off)
    return "CUDATRACE_ATTRIBUTION is off, so launches are not followed";
  if (fault.blame == driver::Blame::machine) return "this error can arise without any fault in the program";
  if (state::unknown_work_possible())
    return "the program called an entry point that cudatrace does not know, which may queue work";
  if (std::ranges::any_of(contexts, [](const auto& each) { return each->launches_from_device.load(); }))
    return "a kernel may have launched a graph, which cudatrace cannot see";
  if (std::ranges::any_of(loaded_files(),
                          [](const LoadedFile& each) { return contains(each.path, "libnvoptix"); }))
    return "OptiX is loaded, and cudatrace may not see its launches";
  if (!std::ranges::all_of(streams, &state::StreamView::complete))
    return "a stream had work that cudatrace could not record";
  if (suspects.empty()) return "all the work that cudatrace saw had finished";
  for (const Running& each : suspects) {
    const auto& plan = each.queued->graph;
    if (plan && !plan->doubt.empty()) return plan->doubt;
    const WorkKind kind = each.work().kind;
    if (kind == WorkKind::opaque || kind == WorkKind::replay)
      return "cudatrace cannot see inside that part of the graph";
  }
  return "";
}

std::string proof_for(const Running& culprit, const std::vector<state::StreamView>& streams) {
  const bool alone = std::ranges::all_of(
      streams, [&](const auto& each) { return &each == culprit.stream || each.unfinished.empty(); });
  const auto& finished = culprit.stream->finished;
  std::string before = "nothing before it was unfinished";
  if (culprit.node != nullptr) {
    before = "every other node had finished or was waiting";
  } else if (!finished.empty() && finished.back().launch != 0) {
    before = fmt::format("launch #{} had finished", finished.back().launch);
  }
  return before +
         (alone ? " and no other stream had work" : " and no other stream's work can have caused this");
}

std::string reason_for_several(std::size_t running, std::size_t all) {
  if (running == all) return "these may all have been running at that moment";
  return fmt::format(
      "the first {} may have been running, and the last {} had ended, as a kernel can after a bad store",
      running, all - running);
}

void add_history(Finding& finding, const state::StreamView& stream) {
  for (const state::Work& work :
       std::span(stream.finished).last(std::min(stream.finished.size(), kMostEarlier))) {
    const std::string number = work.launch != 0 ? fmt::format("#{} ", work.launch) : "";
    finding.details.push_back(
        {"before it", fmt::format("{}{} at {}", number, name_of(work), stack::place(work.stack))});
  }
}

std::string usual_advice(const driver::Fault& fault, const Finding& finding) {
  if (fault.blame == driver::Blame::machine) return fmt::format("{}.", fault.advice);
  const std::string place = stack::place(finding.stack);
  const std::string name = lower_case(stack::short_name(finding.kernel));
  const auto named = [&](const char* part) { return contains(name, part); };
  if (fault.code == CUDA_ERROR_ASSERT && named("nll_loss")) {
    return fmt::format(
        "A label is probably out of range: compare the targets at {} with the number of classes.", place);
  }
  if (fault.code == CUDA_ERROR_ASSERT &&
      std::ranges::any_of(std::array{"index", "gather", "scatter", "embedding"}, named)) {
    return fmt::format(
        "An index is probably out of range: compare the indices used at {} with the size of what they index.",
        place);
  }
  return fmt::format("{} at {}.", fault.advice, place);
}

// CUTLASS stops a kernel on purpose if it was built for sm_90 where it needs sm_90a.
void check_suffix(Finding& finding, const driver::Fault& fault, const Running& culprit) {
  const state::Kernel* kernel = culprit.work().kernel;
  const auto platform = state::platform_of(culprit.stream->device);
  const bool deliberate = fault.code == CUDA_ERROR_ASSERT || fault.code == CUDA_ERROR_LAUNCH_FAILED ||
                          fault.code == CUDA_ERROR_ILLEGAL_INSTRUCTION;
  if (!deliberate || kernel == nullptr || !kernel->module || !platform) return;
  const auto mismatch = machine::explain_missing_suffix({.image = kernel->module->facts(),
                                                         .file = kernel->module->file(),
                                                         .caller = kernel->file,
                                                         .kernel = kernel->name},
                                                        *platform);
  if (!mismatch) return;
  finding.details.push_back({"a guess", mismatch->summary});
  finding.fix = mismatch->fix;
}

void blame_one(Finding& finding, const driver::Fault& fault, const Running& culprit) {
  set_culprit(finding, culprit);
  finding.summary = fmt::format("{} {} (error {})", name_of(culprit.work()), fault.deed, fault.code);
  finding.fix = usual_advice(fault, finding);
  ArgumentReport arguments = examine_arguments(culprit, fault.code);
  finding.details.insert(finding.details.end(), arguments.rows.begin(), arguments.rows.end());
  if (const auto& clue = arguments.clue; clue && clue->fix.empty()) {
    finding.details.push_back({"a guess", clue->summary});
  } else if (clue) {
    finding.summary += ", probably because " + clue->summary;
    finding.fix = clue->fix;
    finding.related.insert(finding.related.end(), clue->related.begin(), clue->related.end());
  }
  check_suffix(finding, fault, culprit);
  add_history(finding, *culprit.stream);
}

void list_suspects(Finding& finding, const driver::Fault& fault, const std::vector<Running>& suspects) {
  set_suspects(finding, suspects);
  const std::string subject = suspects.empty() ? "work on " + state::describe_device(state::current_device())
                              : suspects.size() == 1
                                  ? fmt::format("work on the GPU, possibly {},", name_of(suspects[0].work()))
                                  : fmt::format("one of {} pieces of GPU work", suspects.size());
  finding.summary = fmt::format("{} {} (error {})", subject, fault.deed, fault.code);
  if (fault.blame == driver::Blame::machine) {
    finding.fix = usual_advice(fault, finding);
  } else if (options().attribution == Attribution::off) {
    finding.fix = "Run again without CUDATRACE_ATTRIBUTION=off to find the launch.";
  } else if (options().attribution == Attribution::markers &&
             std::ranges::any_of(suspects,
                                 [&](const Running& each) { return each.queued != suspects[0].queued; })) {
    finding.fix = "Check the suspects, or run again with CUDATRACE_ATTRIBUTION=sync to narrow them down.";
  } else {
    finding.fix = "Check the suspects, or run the program under compute-sanitizer to narrow them down.";
  }
  for (std::size_t i = 0; i < std::min(suspects.size(), kMostExamined); ++i) {
    const std::optional<Clue> clue = examine_arguments(suspects[i], fault.code).clue;
    if (!clue || clue->fix.empty()) continue;
    finding.details.push_back({"a guess", fmt::format("{}: {}", name_of(suspects[i].work()), clue->summary)});
    finding.related.insert(finding.related.end(), clue->related.begin(), clue->related.end());
  }
}

void add_notice(Finding& finding, const Failure* noticed, bool innocent) {
  if (noticed == nullptr) {
    finding.related.push_back(
        {"noticed by", StackId::none, "cudatrace; no call of the program had returned this error yet"});
    return;
  }
  finding.related.push_back({"noticed by", noticed->stack,
                             noticed->describe_call() + (innocent ? ". That call is not at fault." : "")});
}

}  // namespace

FindingNumber standing_fault() {
  const Contexts contexts = state::all_contexts();
  const bool covered =
      std::ranges::all_of(contexts, [](const auto& each) { return each->fault_reported.load(); });
  return covered ? reported->number.load() : FindingNumber::none;
}

void report_fault(int code, const Failure* noticed) {
  const driver::Fault& fault = *driver::find_fault(code);
  const std::lock_guard lock(reported->mutex);
  const Contexts contexts = ended_contexts();
  const std::vector<state::StreamView> streams = views_of(contexts);
  std::vector<Running> suspects = find_running(streams);
  std::erase_if(suspects, [&](const Running& each) {
    return !each.work().can_fault() ||
           (fault.blame == driver::Blame::kernel && each.work().kind == WorkKind::copy);
  });
  const std::size_t running = suspects.size();
  add_finished_suspects(code, streams, suspects);

  if (suspects.empty() && reported->number != FindingNumber::none) {
    report::count_repeat(reported->number);
  } else {
    Finding finding{.id = FindingId::gpu_fault, .repeat_key = std::to_string(state::next_tick())};
    const std::string doubt = doubt_about(fault, contexts, streams, suspects);
    const bool exact = doubt.empty() && suspects.size() == 1;
    finding.certainty = exact ? Certainty::exact : Certainty::suspects;
    if (exact) {
      finding.certainty_reason = proof_for(suspects.front(), streams);
      blame_one(finding, fault, suspects.front());
    } else {
      finding.certainty_reason = doubt.empty() ? reason_for_several(running, suspects.size()) : doubt;
      list_suspects(finding, fault, suspects);
    }
    add_notice(finding, noticed, exact && noticed != nullptr && noticed->stack != finding.stack);
    reported->number = report::publish(finding);
  }
  for (const auto& context : contexts) context->fault_reported = true;
}

}  // namespace cudatrace::checks
