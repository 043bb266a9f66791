#include "diff/divergence.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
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
  return {hash(fmt::format("{} {} {}", call.name, call.code, call.kernel)), hash(arguments)};
}

struct Side {
  const char* letter;
  const TracedRun& run;
  const Process& process;
  const Thread& thread;
};

std::string show(const Side& a, const Side& b, std::size_t at, std::size_t context) {
  const std::size_t first = at - std::min(at, context);
  std::string text;
  for (const Side* side : {&a, &b}) {
    const auto lines = side->run.lines(side->process, side->thread.id, first, at);
    for (std::size_t i = 0; side == &a && i < std::min(at - first, lines.size()); ++i)
      text += fmt::format("      {}\n", lines[i]);
    text += fmt::format("    {} {}\n", side->letter,
                        first + lines.size() > at ? lines.back() : "(no more calls)");
  }
  return text;
}

std::size_t first_difference(const Thread& a, const Thread& b, std::size_t Step::*part) {
  const auto same = [&](const Step& x, const Step& y) { return x.*part == y.*part; };
  return std::mismatch(a.steps.begin(), a.steps.end(), b.steps.begin(), b.steps.end(), same).first -
         a.steps.begin();
}

}  // namespace

TracedRun::TracedRun(const std::string& path) : path_(path) {
  require_files({path});
  job_ = read_job({path}, [&](const Process& process, std::uint64_t, const report::CallRecord& call) {
    if (is_poll(call)) return;
    std::vector<Thread>& threads = threads_[process.index];
    auto thread = std::find_if(threads.begin(), threads.end(),
                               [&](const Thread& each) { return each.id == call.thread; });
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
                                          std::size_t last) const {
  std::vector<std::string> found;
  std::size_t step = 0;
  read_job({path_}, [&](const Process& caller, std::uint64_t, const report::CallRecord& call) {
    if (caller.index != process.index || call.thread != thread || is_poll(call)) return;
    if (step >= first && step <= last) found.push_back(report::to_text(call));
    ++step;
  });
  return found;
}

std::string first_divergence(const TracedRun& a, const Process& in_a, const TracedRun& b,
                             const Process& in_b) {
  const auto threads_a = a.threads_of(in_a);
  const auto threads_b = b.threads_of(in_b);
  const Thread none;
  std::string arguments;
  for (std::size_t i = 0; i < std::max(threads_a.size(), threads_b.size()); ++i) {
    const Side left{"A", a, in_a, i < threads_a.size() ? *threads_a[i] : none};
    const Side right{"B", b, in_b, i < threads_b.size() ? *threads_b[i] : none};
    const std::string where =
        fmt::format("{}{}", in_a.facts.rank ? in_a.name() + ", " : "",
                    i == 0 ? "the first thread" : fmt::format("thread {} by first call", i + 1));
    const std::size_t at = first_difference(left.thread, right.thread, &Step::what);
    const std::size_t other_arguments = first_difference(left.thread, right.thread, &Step::arguments);
    if (arguments.empty() && other_arguments < at) {
      arguments =
          fmt::format("  call {} of {} is the first with other arguments\n{}",
                      format_count(other_arguments + 1), where, show(left, right, other_arguments, 0));
    }
    const bool a_ended = at == left.thread.steps.size();
    const bool b_ended = at == right.thread.steps.size();
    if ((a_ended && b_ended) || (a_ended && in_a.trace_was_capped()) || (b_ended && in_b.trace_was_capped()))
      continue;
    return fmt::format("  call {} of {} is the first that diverges\n{}{}", format_count(at + 1), where,
                       show(left, right, at, kContext), arguments);
  }
  return arguments;
}

}  // namespace cudatrace::tools
