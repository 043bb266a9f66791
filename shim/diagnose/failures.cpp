// Takes a failed call from its evidence to its finding, or to its place among the pending ones.
#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "base/per_thread.h"
#include "base/text.h"
#include "diagnose/captures.h"
#include "diagnose/diagnose.h"
#include "diagnose/library_failures.h"
#include "diagnose/loaded_files.h"
#include "diagnose/pending.h"
#include "diagnose/refused_tensors.h"
#include "diagnose/timings.h"
#include "driver/errors.h"
#include "evidence/records.h"
#include "explain/events.h"
#include "explain/explain.h"
#include "explain/library_rules.h"
#include "explain/rules.h"
#include "report/report.h"
#include "state/startup.h"
#include "state/thread.h"

namespace cudatrace::diagnose {
namespace {

using driver::Trait;
using evidence::Refusal;
using Hold = Case::Hold;
using SharedRefusal = std::shared_ptr<const Refusal>;

// A program that checks a call stops or recovers; one that ignores it soon fails in some other way.
constexpr std::uint64_t kRecentCalls = 32;
constexpr std::size_t kMostRemembered = 1024;

struct Diagnosis {
  SharedRefusal refusal;
  FindingNumber number = FindingNumber::none;
  std::shared_ptr<const Finding> finding;  // null for a note
};

// A diagnosis, and the thread's counts at that moment.
struct Dated : Diagnosis {
  std::uint64_t calls = state::Thread::current().calls;
  std::uint64_t works = state::Thread::current().works;
  std::uint64_t waits = state::Thread::current().waits;
};

struct History {
  // So that a loop which repeats a failure costs little.
  std::map<CallKey, Diagnosis> routine;
  std::map<std::string, Diagnosis> errors;   // by fingerprint()
  Dated trouble;                             // the last error or warning
  std::map<std::string, Dated> last_errors;  // each copy of cudart keeps one for each thread
};

History& history() { return PerThread<History>::get(); }

template <typename Key>
void remember(std::map<Key, Diagnosis>& known, const Key& key, const Diagnosis& diagnosis) {
  if (known.size() >= kMostRemembered) known.clear();
  known[key] = diagnosis;
}

// All that could make one failure's cause differ from another's. Empty if that lies in memory.
std::string fingerprint(const Refusal& refusal) {
  if (refusal.has(Trait::loads_code) || refusal.capture || (refusal.library && refusal.library->compiles))
    return {};
  std::string text =
      fmt::format("{} {} {} {} {}", static_cast<unsigned>(refusal.site.stack), refusal.code,
                  refusal.call.name, refusal.kernel, refusal.inside_driver ? 0 : state::current_device());
  if (refusal.code == CUDA_ERROR_OUT_OF_MEMORY) return text;
  for (const Detail& each : refusal.call.arguments) text += " " + each.text;
  for (const explain::Request& request : refusal.requests) {
    for (const auto& [key, field] : request.fields) text += fmt::format(" {}", field.value);
  }
  if (const auto& launch = refusal.launch) {
    text +=
        fmt::format(" {} {} {} {}", fmt::join(launch->shape.grid, ","), fmt::join(launch->shape.block, ","),
                    launch->shape.shared_bytes, fmt::join(launch->cluster, ","));
  }
  return text + refusal.call.explanation;
}

Finding tell(const Refusal& refusal) {
  const explain::Failure failure = evidence::complete(refusal);
  if (evidence_observer != nullptr) evidence_observer(failure);
  Finding finding = explain::explain(failure);
  if (driver::is_image_error(failure.code))
    finding.supersedes = {judged(failure.device, finding.module).warning};
  if (refusal.replaces != FindingNumber::none) finding.supersedes.push_back(refusal.replaces);
  return finding;
}

// In Python, the exception shows which line the program failed on.
bool may_have_ended_it(const Refusal& refusal, const Ending& ending) {
  if (report::error_stands()) return false;
  if (ending.exception == nullptr) return refusal.author != Owner::framework;
  const std::vector<Frame> frames = stack::resolve_symbols(refusal.site.stack);
  const auto line = std::ranges::find(frames, true, &Frame::python);
  return line != frames.end() && std::ranges::any_of(ending.exception->frames, [&](const Frame& each) {
           return each.file == line->file && each.function == line->function && each.line >= line->line &&
                  (refusal.author != Owner::framework || each.line == line->line);
         });
}

void watch_routine(const Diagnosis& diagnosis) {
  if (explain::never_matters(*diagnosis.refusal)) return;
  add_case({Hold::briefly,
            diagnosis.number,
            [refusal = diagnosis.refusal](const Ending& ending) -> std::optional<Finding> {
              if (!may_have_ended_it(*refusal, ending)) return std::nullopt;
              Finding finding = tell(*refusal);
              finding.details.push_back({"why shown",
                                         "programs often expect this, but this one failed just afterwards, "
                                         "so it is probably the cause"});
              return finding;
            },
            {.call = diagnosis.refusal->call.name}});
}

void watch_error(const Diagnosis& diagnosis) {
  history().trouble = {diagnosis};
  if (diagnosis.number == FindingNumber::suppressed || diagnosis.finding->severity != Severity::error ||
      !traits_of(diagnosis.finding->id).recoverable) {
    return;
  }
  add_case({Hold::none, diagnosis.number, [finding = diagnosis.finding](const Ending&) { return *finding; },
            evidence::attempt_of(*diagnosis.refusal)});
}

Diagnosis take_as_routine(const CallKey& key, const SharedRefusal& refusal) {
  Diagnosis diagnosis{refusal, report::publish(explain::routine_note(*refusal))};
  watch_routine(diagnosis);
  // The same line may ask for another name, attribute or image next time.
  if (refusal->by_nvidia_library || !(refusal->has(Trait::loads_code) || refusal->attribute ||
                                      refusal->ordinal || refusal->code == CUDA_ERROR_NOT_FOUND)) {
    auto any_arguments = std::make_shared<Refusal>(*refusal);
    any_arguments->call.arguments.clear();
    any_arguments->requests.clear();
    if (auto& call = any_arguments->library)
      call = {.library = call->library, .name = call->name, .status = call->status};
    remember(history().routine, key, {std::move(any_arguments), diagnosis.number});
  }
  return diagnosis;
}

// A caching allocator frees its cache or asks for less, a program that calls the driver may have another
// image, and whoever tries a new attribute has another way. None of them aborts, so there is time to wait.
std::optional<Case> hold_for_retry(const SharedRefusal& refusal, std::optional<FindingNumber> noted) {
  Case held{Hold::for_retry, FindingNumber::none, [refusal](const Ending&) { return tell(*refusal); },
            evidence::attempt_of(*refusal)};
  Finding note = explain::routine_note(*refusal);
  if (refusal->shortage && !refusal->has(Trait::reserves) &&
      evidence::by_caching_allocator(refusal->site.stack)) {
    note = explain::note_on(*refusal, FindingId::out_of_memory,
                            fmt::format("{} could not get {} at the first try", refusal->call.name,
                                        refusal->bytes ? format_bytes(*refusal->bytes) : "memory"),
                            "Nothing needs fixing, unless this happens so often that it slows the program.");
  } else if (driver::is_image_error(refusal->code) && refusal->has(Trait::loads_code) &&
             !refusal->caller_has_runtime && refusal->runtime_path.empty()) {
    // The image may be gone by the time that this is shown.
    Finding finding = tell(*refusal);
    if (finding.id != FindingId::arch_mismatch) return std::nullopt;
    held.tell = [finding](const Ending&) { return finding; };
  } else if (!explain::tries_attribute(*refusal) && !explain::tries_library(*refusal) &&
             !explain::may_be_overlooked(*refusal)) {
    return std::nullopt;
  }
  held.number = noted ? *noted : report::publish(note);
  return held;
}

// The failure that the program may have ignored just before this one.
const Dated* recent_trouble() {
  const Dated& last = history().trouble;
  return last.finding && state::Thread::current().calls - last.calls <= kRecentCalls ? &last : nullptr;
}

// After a refused lookup of a kernel, cudart goes on to its launch, which fails too.
bool echoes_missing_code(const Refusal& refusal, const Dated& last) {
  const state::Thread& thread = state::Thread::current();
  return driver::is_image_error(last.refusal->code) && refusal.launch && refusal.function == nullptr &&
         thread.calls - last.calls <= 1 && thread.works == last.works;
}

// One cause, told once: the call that met the shutdown, with what came of ignoring it.
Finding fold_into_shutdown(const Refusal& refusal, const Dated& first) {
  Finding finding = *first.finding;
  finding.severity = Severity::error;
  finding.summary +=
      fmt::format("; the program went on, and then {} failed", evidence::describe_call(refusal));
  finding.related.push_back({"then failed", refusal.site.stack, refusal.call.explanation});
  finding.supersedes = {first.number};
  return finding;
}

void connect_with_earlier(Finding& finding, const Refusal& refusal) {
  if (refusal.library && explain::is_own_mistake(*refusal.library)) return;
  const Dated* last = recent_trouble();
  if (last == nullptr || last->number == FindingNumber::suppressed) return;
  const Finding& earlier = *last->finding;
  if (earlier.id == FindingId::after_shutdown && earlier.severity == Severity::warning &&
      finding.id != earlier.id) {
    finding = fold_into_shutdown(refusal, *last);
  } else if (traits_of(finding.id).recoverable && !refusal.capture && earlier.stack != refusal.site.stack &&
             report::stands(last->number)) {
    finding.related.push_back(
        {"earlier", earlier.stack, earlier.summary + ". If the program ignored that, it may be the cause."});
  }
}

Diagnosis take_as_error(const SharedRefusal& refusal, FindingNumber note) {
  Finding finding = tell(*refusal);
  finding.supersedes.push_back(note);
  connect_with_earlier(finding, *refusal);
  const FindingNumber number = report::publish(finding);
  finding.supersedes.clear();
  return {refusal, number, std::make_shared<Finding>(std::move(finding))};
}

Diagnosis diagnose_anew(const CallKey& key, Refusal described) {
  evidence::gather(described);
  if (driver::is_image_error(described.code)) add_other_code(described);
  if (described.code == CUDA_ERROR_INVALID_DEVICE) check_environment();
  const auto refusal = std::make_shared<const Refusal>(std::move(described));
  const bool skips_time = key.code == CUDA_ERROR_NOT_READY && has_obtained_time(key.stack);
  if (skips_time || explain::is_routine(*refusal)) return take_as_routine(key, refusal);
  if (const auto note = hold_for_library(refusal, [refusal] { return tell(*refusal); }))
    return {refusal, *note};

  std::optional<FindingNumber> first_try;
  if (refusal->shortage) first_try = take_first_try(evidence::attempt_of(*refusal));
  const bool is_final = !awaits_pytorch(refusal) && (first_try || refusal->tensor);
  const std::optional<Case> held = is_final ? std::nullopt : hold_for_retry(refusal, first_try);
  if (!held) return take_as_error(refusal, first_try.value_or(FindingNumber::none));
  add_case(*held);
  return {refusal, held->number};
}

// The finding that this failure only follows from, or none.
std::optional<FindingNumber> find_root(Refusal& refusal) {
  if (const FindingNumber broken_by = find_broken_capture(refusal); broken_by != FindingNumber::none) {
    report::count_repeat(broken_by);
    return broken_by;
  }
  // The program went on with the handle that a refused load or lookup did not give it.
  const bool no_handle =
      refusal.code == CUDA_ERROR_INVALID_HANDLE || refusal.code == CUDA_ERROR_INVALID_VALUE;
  if (no_handle && !explain::is_answer(refusal) && show_held_load()) return FindingNumber::none;
  const Dated* last = recent_trouble();
  return last != nullptr && echoes_missing_code(refusal, *last) ? std::optional(last->number) : std::nullopt;
}

Diagnosis diagnose(const CallKey& key, Refusal refusal) {
  if (const auto root = find_root(refusal)) return {std::make_shared<Refusal>(std::move(refusal)), *root};
  const std::string print = fingerprint(refusal);
  Diagnosis diagnosis;
  if (const auto known = history().errors.find(print); known != history().errors.end()) {
    diagnosis = known->second;
    report::count_repeat(diagnosis.number);
    // A retry is judged against this request's size, not the first one's.
    auto latest = std::make_shared<Refusal>(*diagnosis.refusal);
    latest->bytes = refusal.bytes;
    latest->result = refusal.result;
    diagnosis.refusal = std::move(latest);
    if (diagnosis.refusal->shortage) take_first_try(evidence::attempt_of(*diagnosis.refusal));
  } else {
    diagnosis = diagnose_anew(key, std::move(refusal));
    if (!diagnosis.finding) return diagnosis;
    if (!print.empty()) remember(history().errors, print, diagnosis);
  }
  blame_for_captures(*diagnosis.refusal, diagnosis.number);
  watch_error(diagnosis);
  return diagnosis;
}

void leave_as_last_error(const Diagnosis& diagnosis) {
  const Refusal& refusal = *diagnosis.refusal;
  note_inside_library(diagnosis.refusal, diagnosis.finding != nullptr || refusal.capture);
  // A call of a static cudart that is not followed may have put another error in its place.
  if (refusal.runtime_path.empty() && refusal.caller_has_runtime) history().last_errors.erase(refusal.caller);
  if (!refusal.runtime_path.empty() && refusal.code != CUDA_ERROR_NOT_READY)
    history().last_errors[refusal.runtime_path] = {diagnosis};
}

}  // namespace

void call_failed(const CallKey& key, const std::function<Refusal()>& describe) {
  if (driver::find_fault(key.code) != nullptr) {
    const Refusal refusal = describe();
    report_fault(key.code, &refusal);
    // Whoever is hunting a fault may have set CUDA_LAUNCH_BLOCKING too late.
    return check_environment();
  }
  const auto known = history().routine.find(key);
  if (known == history().routine.end()) return leave_as_last_error(diagnose(key, describe()));
  if (key.code != CUDA_ERROR_NOT_READY) report::count_repeat(known->second.number);
  watch_routine(known->second);
  leave_as_last_error(known->second);
}

void error_named(int code) {
  if (driver::is_image_error(code)) show_held_load();
}

void last_error_read(const std::string& runtime, const std::string& check, int code, bool clears) {
  auto& last_errors = history().last_errors;
  const auto found = last_errors.find(runtime);
  if (found == last_errors.end() || found->second.refusal->call.code != code) return;
  const Dated left = found->second;
  if (clears) last_errors.erase(found);

  // Straight after the failure, the program is checking or clearing that very error. A launch is often
  // checked only after a wait for it.
  const state::Thread& thread = state::Thread::current();
  const Refusal& refusal = *left.refusal;
  if (thread.works == left.works && (thread.waits == left.waits || refusal.launch)) return note_checked();

  const bool after_kernel = thread.works != left.works && thread.last_kernel != nullptr;
  explain::StaleError stale{refusal, runtime, check, evidence::site_of(stack::capture()),
                            after_kernel ? thread.last_kernel->name : ""};
  stale.left.site = evidence::site_of(refusal.site.stack);
  Finding finding = explain::stale_error(stale);
  // It replaces a finding that was only about that call, and keeps its cause.
  if (!refusal.launch && !driver::is_image_error(refusal.code) && !refusal.shortage && !refusal.capture) {
    finding.supersedes = {left.number};
    if (const auto cause = explain::bad_argument(evidence::complete(refusal)))
      finding.details.push_back({"cause", cause->summary});
  }
  report::publish(finding);
}

}  // namespace cudatrace::diagnose
