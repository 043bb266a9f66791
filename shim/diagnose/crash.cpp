#include "diagnose/crash.h"

#include "diagnose/attempts.h"
#include "diagnose/diagnose.h"
#include "diagnose/pending.h"
#include "evidence/crash.h"
#include "report/report.h"

namespace cudatrace::diagnose {
namespace {

using explain::Crash;

constexpr int kQuickSeconds = 1;
// Such a step looks up source lines, which may take five.
constexpr int kSlowSeconds = 7;
static_assert(kLongestReportSeconds == 5 * kQuickSeconds + 3 * kSlowSeconds);

// A program that ignores a failed launch copies the results back before it finds them wrong.
constexpr std::uint64_t kRecentWork = 16;

Crash::Earlier judge_standing_errors() {
  Crash::Earlier earlier = Crash::Earlier::none;
  for (const FindingNumber error : report::standing_errors()) {
    const std::optional<std::uint64_t> progress = progress_after(error);
    if (!progress) return Crash::Earlier::unanswered;
    if (*progress <= kRecentWork) earlier = Crash::Earlier::ignored;
  }
  return earlier;
}

}  // namespace

// A step that is given up leaves the finding without what it would have added.
void report_crash(const ucontext_t* context, CallReader* read_call) {
  const processor::SignalFrame frame(context);
  const int signal = frame.info().si_signo;
  evidence::CrashReader reader(frame);
  Crash& crash = reader.crash();
  attempt(kQuickSeconds, [&] { reader.find_first_signal(); });
  attempt(kQuickSeconds, [&] { reader.take_stack(); });
  attempt(kQuickSeconds, [&] { read_call(reader.stack_pointer(), crash); });
  attempt(kQuickSeconds, [&] { reader.read_surroundings(); });

  // An abort is how a program gives up, so it ends what is pending as an exit does. A fault is no such
  // verdict on a routine failure.
  attempt(kSlowSeconds, [&] {
    crash.signal == SIGABRT ? conclude(128 + signal) : settle(0);
    crash.earlier = judge_standing_errors();
  });
  attempt(kSlowSeconds, [&] { reader.look_up_places(); });
  attempt(kSlowSeconds, [&] { report::publish(explain::host_crash(crash)); });
  if (crash.signal != SIGABRT) attempt(kQuickSeconds, [&] { conclude(128 + signal); });
}

}  // namespace cudatrace::diagnose
