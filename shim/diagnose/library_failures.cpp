#include "diagnose/library_failures.h"

#include <mutex>

#include "base/per_process.h"
#include "base/per_thread.h"
#include "base/poll.h"
#include "diagnose/loaded_files.h"
#include "diagnose/pending.h"
#include "driver/errors.h"
#include "driver/scopes.h"
#include "evidence/fault_probe.h"
#include "evidence/records.h"
#include "explain/explain.h"
#include "explain/library_rules.h"
#include "report/report.h"
#include "state/library_call.h"
#include "state/startup.h"

namespace cudatrace::diagnose {
namespace {

using evidence::Refusal;
using SharedRefusal = std::shared_ptr<const Refusal>;

// As long as a held failure waits for a retry.
constexpr Seconds kRecently{5};

enum class Weight { none, routine, held, told };

// The weightiest failure inside the thread's library call of this number.
struct Inside {
  std::uint32_t call = 0;
  Weight weight = Weight::none;
  SharedRefusal refusal;
};

// The last held failure on a thread of a library's own, where NCCL makes its communicators.
struct Background {
  std::mutex mutex;
  SharedRefusal refusal;
  Clock::time_point time;
  std::shared_ptr<std::atomic<bool>> told;
};

constinit PerProcess<Background> background;

Inside& inside() {
  Inside& known = PerThread<Inside>::get();
  if (known.call != state::library_call.number) known = {state::library_call.number};
  return known;
}

// A library gives up at the failure that matters, so among equals that is the last.
void weigh(const SharedRefusal& refusal, Weight weight) {
  Inside& known = inside();
  if (weight >= known.weight) known = {known.call, weight, refusal};
}

SharedRefusal claim_from_background(const std::string& library) {
  const std::lock_guard lock(background->mutex);
  const bool fits = background->refusal && background->refusal->caller == library &&
                    Clock::now() - background->time < kRecently && !background->told->exchange(true);
  return fits ? background->refusal : nullptr;
}

void add_inner(Refusal& refusal, Refusal inner) {
  inner.site = refusal.site;
  refusal.call.driver_call = inner.call.name;
  refusal.kernel = inner.kernel;
  refusal.inner = {evidence::complete(std::move(inner))};
  refusal.inner.front().described = refusal.call.driver_call;
}

void add_cause(Refusal& refusal) {
  const explain::LibraryCall& call = *refusal.library;
  const Inside known = inside();
  const SharedRefusal held = known.weight == Weight::held ? known.refusal : claim_from_background(call.file);
  if (held) return add_inner(refusal, *held);
  if (explain::broken_rule(call) || call.compiles) return;
  if (known.weight == Weight::routine && !explain::blames_arguments(call))
    return add_inner(refusal, *known.refusal);
  if (std::optional<Conflict> conflict = conflict_of(call.file)) {
    refusal.verdict = evidence::verdict_of(std::move(conflict->finding));
    refusal.replaces = conflict->number;
  }
}

// A library calls the driver through private tables too, so it may have met a fault out of our sight.
int unseen_fault() {
  CUcontext context = state::startup() != nullptr && !state::exiting ? driver::current_context() : nullptr;
  return context != nullptr ? evidence::ask_for_fault(context).value_or(0) : 0;
}

}  // namespace

void library_failed(const CallKey& key, bool may_be_answer, const std::function<Refusal()>& describe) {
  if (inside().weight == Weight::told) return;
  if (may_be_answer) return call_failed(key, describe);
  if (const FindingNumber fault = standing_fault(); fault != FindingNumber::none)
    return report::count_repeat(fault);
  Refusal refusal = describe();
  if (const int fault = unseen_fault()) return report_fault(fault, &refusal);
  // Where CUDA could not start, and that has been said, no library can work.
  if (state::startup() == nullptr && report::error_stands() && !explain::blames_arguments(*refusal.library) &&
      !refusal.library->compiles)
    return;
  call_failed(key, [&] {
    add_cause(refusal);
    return refusal;
  });
}

std::optional<FindingNumber> hold_for_library(const SharedRefusal& refusal, std::function<Finding()> tell) {
  const bool may_recover = refusal->shortage || (refusal->launch && !driver::is_image_error(refusal->code));
  const bool on_its_own_thread = refusal->author == Owner::system || refusal->author == Owner::nvidia;
  const bool in_call = state::inside_library();
  if (!refusal->by_nvidia_library || refusal->capture || !may_recover || (!in_call && !on_its_own_thread))
    return std::nullopt;
  const FindingNumber note = report::publish(explain::routine_note(*refusal));
  if (in_call) {
    weigh(refusal, Weight::held);
    return note;
  }
  const auto told = std::make_shared<std::atomic<bool>>(false);
  {
    const std::lock_guard lock(background->mutex);
    background->refusal = refusal;
    background->time = Clock::now();
    background->told = told;
  }
  add_case({Case::Hold::for_retry, note,
            [told, tell = std::move(tell)](const Ending&) {
              return told->exchange(true) ? std::nullopt : std::optional(tell());
            },
            evidence::attempt_of(*refusal)});
  return note;
}

void note_inside_library(const SharedRefusal& refusal, bool told) {
  if (refusal->library || !state::inside_library()) return;
  if (told) return weigh(refusal, Weight::told);
  if (!explain::is_answer(*refusal)) weigh(refusal, Weight::routine);
}

}  // namespace cudatrace::diagnose
