// cudatrace diff: how a good run and a bad one differ.
#include <algorithm>
#include <array>
#include <memory>

#include <fmt/core.h>

#include "command.h"
#include "diff/divergence.h"
#include "log/setup.h"
#include "report/fields.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

using report::printable;

struct Request {
  std::string a;
  std::string b;
  bool no_redact = false;
};

// For each name, the values that it has in A and in B.
using Sides = std::map<std::string, std::array<std::set<std::string>, 2>>;

std::string describe_differences(const Sides& sides) {
  constexpr std::size_t kValuesShown = 8;
  std::string text;
  for (const auto& [name, values] : sides) {
    if (values[0] == values[1]) continue;
    text += fmt::format("  {}\n", printable(name));
    for (const int side : {0, 1}) {
      if (values[side].empty()) text += fmt::format("    {} (none)\n", "AB"[side]);
      std::size_t shown = 0;
      for (const std::string& value : values[side]) {
        // With many ranks, what both runs have would bury what only one has.
        if (values[side].size() > kValuesShown && values[1 - side].contains(value)) continue;
        if (++shown <= kValuesShown) text += fmt::format("    {} {}\n", "AB"[side], printable(value));
      }
      if (shown > kValuesShown)
        text += fmt::format("    {} … and {} more\n", "AB"[side], shown - kValuesShown);
    }
  }
  return text;
}

// Processes of one rank pair up in the order in which they started.
std::string compare_calls(const TracedRun& a, const TracedRun& b) {
  std::multimap<std::optional<int>, const Process*> partners;
  for (const Process* process : b.job().in_order()) partners.emplace(process->facts.rank, process);
  for (const Process* process : a.job().in_order()) {
    const auto partner = partners.lower_bound(process->facts.rank);
    if (partner == partners.end() || partner->first != process->facts.rank) continue;
    if (std::string text = first_divergence(a, *process, b, *partner->second); !text.empty()) return text;
    partners.erase(partner);
  }
  return {};
}

std::set<std::string> filters_of(const Job& job) {
  std::set<std::string> filters;
  for (const Process& process : job.processes) {
    for (const auto& [name, value] : process.facts.variables) {
      if (name == "CUDATRACE_TRACE_CALLS" || name == "CUDATRACE_TRACE_SKIP") filters.insert(name + value);
    }
  }
  return filters;
}

int compare(const Request& request) {
  const std::array runs = {TracedRun(request.a), TracedRun(request.b)};
  Redactor redactor(!request.no_redact);
  for (const TracedRun& run : runs) redactor.learn(run.job());

  std::map<Topic, Sides> setup;
  Sides outcome;
  std::map<std::string, std::string> summaries;  // by likeness
  for (const int side : {0, 1}) {
    const Job& job = runs[side].job();
    outcome["processes that used CUDA"][side].insert(std::to_string(job.processes.size()));
    for (const Process& process : job.processes) {
      for (const Fact& fact : setup_of(process, redactor))
        setup[fact.topic][fact.name][side].insert(fact.value);
      outcome["exit"][side].insert(process.summary ? "normal" : "not normal, or the log is incomplete");
      for (const Occurrence& each : process.findings) {
        if (!process.stands(each)) continue;
        // Both sides get one wording for one cause, so that a changed address is no difference.
        const Finding& finding = each.record.finding;
        const std::string& summary =
            summaries.try_emplace(likeness(each.record), finding.summary).first->second;
        outcome[fmt::format("{} {}", report::name_of(finding.severity), finding.id)][side].insert(summary);
      }
    }
  }

  std::string text;
  const auto add_section = [&](const char* title, const std::string& body) {
    if (!body.empty()) text += fmt::format("\n{}\n{}", title, body);
  };
  add_section("Outcome", describe_differences(outcome));
  for (const auto& [topic, sides] : setup) add_section(title_of(topic), describe_differences(sides));
  const bool traced =
      runs[0].has_calls() && runs[1].has_calls() && filters_of(runs[0].job()) == filters_of(runs[1].job());
  for (const TracedRun& run : runs) warn_of_capped_trace(run.job());
  if (traced) add_section("Calls", compare_calls(runs[0], runs[1]));

  fmt::print("{}",
             redactor.text(fmt::format("A is {}\nB is {}\n{}", printable(request.a), printable(request.b),
                                       text.empty() ? "\nNo differences.\n" : text)));
  if (!traced)
    fmt::print(
        "\nCalls were not compared; that needs both runs to be made with --trace and the same filters.\n");
  return text.empty() ? 0 : 1;
}

const Command kDiff("diff", "Show how two runs differ; exits with 1 if they do",
                    [](Arguments& arguments) -> Command::Run {
                      auto request = std::make_shared<Request>();
                      arguments.option("A", request->a, "The good run: a JSON log, or a folder of them",
                                       true);
                      arguments.option("B", request->b, "The bad run", true);
                      arguments.flag("--no-redact", request->no_redact,
                                     "Keep home folders, user and host names, and secrets");
                      return [request] { return compare(*request); };
                    });

}  // namespace
}  // namespace cudatrace::tools
