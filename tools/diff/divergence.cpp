#include "diff/divergence.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "log/work_places.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

using Step = TracedRun::Step;
using Thread = TracedRun::Thread;

constexpr std::size_t kContext = 3;
constexpr int kNotReady = 600;

// How often a program polls depends on timing.
bool is_poll(const report::CallRecord& call) {
  return (contains(call.name, "EventQuery") || contains(call.name, "StreamQuery")) &&
         (call.code == 0 || call.code == kNotReady);
}

std::string without_addresses(std::string text) {
  for (std::size_t at = text.find("0x"); at != std::string::npos; at = text.find("0x", at + 1)) {
    const std::size_t digits = text.find_first_not_of("0123456789abcdef", at + 2) - (at + 2);
    if (text.compare(at + 2, digits, "0") != 0) text.erase(at + 2, digits);  // null is worth noticing
  }
  return text;
}

Step step_of(const report::CallRecord& call) {
  std::string arguments;
  for (const Detail& argument : call.arguments) arguments += without_addresses(argument.text) + '\n';
  const std::hash<std::string> hash;
  return {hash(fmt::format("{} {} {}", call.name, call.code, call.kernel)), hash(arguments),
          call.kernel_arguments.empty() ? 0 : hash(without_addresses(join(call.kernel_arguments, "\n")))};
}

struct Side {
  const TracedRun& run;
  const Process& process;
  const Thread& thread;
};

Divergence divergence_at(const Side& a, const Side& b, std::size_t thread, std::size_t at,
                         bool arguments_only, const Redactor& redactor) {
  Divergence found{arguments_only, a.process.facts.rank, thread + 1, at + 1};
  const std::size_t first = arguments_only ? at : at - std::min(at, kContext);
  found.before = a.run.lines(a.process, a.thread.id, first, at, redactor);
  if (first + found.before.size() > at) {
    found.calls[0] = std::move(found.before.back());
    found.before.pop_back();
  }
  const auto in_b = b.run.lines(b.process, b.thread.id, at, at, redactor);
  if (!in_b.empty()) found.calls[1] = in_b.front();
  return found;
}

bool is_same_call(const Step& a, const Step& b) { return a.what == b.what; }

bool has_same_arguments(const Step& a, const Step& b) {
  return a.arguments == b.arguments && (a.values == b.values || a.values == 0 || b.values == 0);
}

std::size_t first_difference(const Thread& a, const Thread& b, bool (*same)(const Step&, const Step&)) {
  return std::mismatch(a.steps.begin(), a.steps.end(), b.steps.begin(), b.steps.end(), same).first -
         a.steps.begin();
}

}  // namespace

TracedRun::TracedRun(const std::string& path) : path_(path) {
  require_files({path});
  job_ = read_job({path}, [&](const Process& process, std::uint64_t, const report::CallRecord& call) {
    if (is_poll(call)) return;
    std::vector<Thread>& threads = threads_[process.index];
    auto thread = std::ranges::find_if(threads, [&](const Thread& each) { return each.id == call.thread; });
    if (thread == threads.end())
      thread = threads.insert(call.thread == process.pid ? threads.begin() : threads.end(), {call.thread});
    thread->steps.push_back(step_of(call));
  });
}

std::vector<const Thread*> TracedRun::threads_of(const Process& process) const {
  std::vector<const Thread*> all;
  if (const auto threads = threads_.find(process.index); threads != threads_.end()) {
    for (const Thread& thread : threads->second) all.push_back(&thread);
  }
  return all;
}

std::vector<std::string> TracedRun::lines(const Process& process, int thread, std::size_t first,
                                          std::size_t last, const Redactor& redactor) const {
  std::vector<std::string> found;
  std::size_t step = 0;
  CallPlaces places;
  read_job({path_}, [&](const Process& caller, std::uint64_t, const report::CallRecord& call) {
    if (caller.index != process.index || call.thread != thread || is_poll(call)) return;
    if (step >= first && step <= last)
      found.push_back(report::to_text(redactor.call(places.with_line(caller, call))));
    ++step;
  });
  return found;
}

std::vector<Divergence> first_divergences(const TracedRun& a, const Process& in_a, const TracedRun& b,
                                          const Process& in_b, const Redactor& redactor) {
  const auto threads_a = a.threads_of(in_a);
  const auto threads_b = b.threads_of(in_b);
  const Thread none;
  std::vector<Divergence> found;
  for (std::size_t i = 0; i < std::max(threads_a.size(), threads_b.size()); ++i) {
    const Side left{a, in_a, i < threads_a.size() ? *threads_a[i] : none};
    const Side right{b, in_b, i < threads_b.size() ? *threads_b[i] : none};
    const std::size_t at = first_difference(left.thread, right.thread, is_same_call);
    const std::size_t other_arguments = first_difference(left.thread, right.thread, has_same_arguments);
    if (found.empty() && other_arguments < at)
      found.push_back(divergence_at(left, right, i, other_arguments, true, redactor));
    const bool a_ended = at == left.thread.steps.size();
    const bool b_ended = at == right.thread.steps.size();
    if ((a_ended && b_ended) || (a_ended && in_a.trace_was_capped()) || (b_ended && in_b.trace_was_capped()))
      continue;
    found.insert(found.begin(), divergence_at(left, right, i, at, false, redactor));
    break;
  }
  return found;
}

}  // namespace cudatrace::tools
