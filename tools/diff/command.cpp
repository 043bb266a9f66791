// cudatrace diff: how a good run and a bad one differ.
#include <memory>

#include <fmt/core.h>

#include "base/text.h"
#include "command.h"
#include "diff/comparison.h"
#include "log/json_output.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

using report::printable;

struct Request {
  std::string a;
  std::string b;
  bool no_redact = false;
  bool json = false;
};

std::string describe(const Differences& differences) {
  constexpr std::size_t kValuesShown = 8;
  std::string text;
  for (const auto& [name, values] : differences) {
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

std::string describe(const Divergence& found) {
  std::string text = fmt::format(
      "  call {} of {}{} is the first {}\n", format_count(found.call),
      found.rank ? fmt::format("rank {}, ", *found.rank) : "",
      found.thread == 1 ? "the first thread" : fmt::format("thread {} by first call", found.thread),
      found.arguments_only ? "with other arguments" : "that diverges");
  for (const std::string& call : found.before) text += fmt::format("      {}\n", call);
  for (const int side : {0, 1})
    text += fmt::format("    {} {}\n", "AB"[side], found.calls[side].value_or("(no more calls)"));
  return text;
}

std::string to_text(const std::array<std::string, 2>& names, const Comparison& comparison) {
  std::string text = fmt::format("A is {}\nB is {}\n", printable(names[0]), printable(names[1]));
  if (!comparison.outcome.empty()) text += "\nOutcome\n" + describe(comparison.outcome);
  for (const auto& [topic, differences] : comparison.setup)
    text += fmt::format("\n{}\n{}", title_of(topic), describe(differences));
  if (!comparison.divergences.empty()) text += "\nCalls\n";
  for (const Divergence& found : comparison.divergences) text += describe(found);
  if (!comparison.differs()) text += "\nNo differences.\n";
  if (!comparison.calls_compared)
    text += "\nCalls were not compared; that needs both runs to be made with --trace and the same filters.\n";
  return text;
}

Json to_json(const Comparison& comparison) {
  Json json = new_document();
  json["differences"] = Json::array();
  json["calls_compared"] = comparison.calls_compared;
  json["divergences"] = Json::array();
  const auto add = [&](const char* topic, const Differences& differences) {
    for (const auto& [name, values] : differences)
      json["differences"].push_back({{"topic", topic}, {"name", name}, {"a", values[0]}, {"b", values[1]}});
  };
  add("outcome", comparison.outcome);
  for (const auto& [topic, differences] : comparison.setup) add(key_of(topic), differences);
  for (const Divergence& found : comparison.divergences) {
    json["divergences"].push_back({{"arguments_only", found.arguments_only},
                                   {"rank", or_null(found.rank)},
                                   {"thread", found.thread},
                                   {"call", found.call},
                                   {"before", found.before},
                                   {"a", or_null(found.calls[0])},
                                   {"b", or_null(found.calls[1])}});
  }
  return json;
}

int show_differences(const Request& request) {
  const std::array runs = {TracedRun(request.a), TracedRun(request.b)};
  Redactor redactor(!request.no_redact);
  for (const TracedRun& run : runs) {
    redactor.learn(run.job());
    warn_of_gaps(run.job());
  }
  const Comparison comparison = compare(runs[0], runs[1], redactor);
  const std::array names = {redactor.path(request.a), redactor.path(request.b)};
  fmt::print("{}", request.json ? indented(to_json(comparison)) : to_text(names, comparison));
  return comparison.differs() ? 1 : 0;
}

const Command kDiff("diff", "Show how two runs differ; exits with 1 if they do",
                    [](Arguments& arguments) -> Command::Run {
                      auto request = std::make_shared<Request>();
                      arguments.option("A", request->a, "The good run: a JSON log, or a folder of them",
                                       true);
                      arguments.option("B", request->b, "The bad run", true);
                      arguments.flag("--no-redact", request->no_redact, "Mask nothing");
                      arguments.flag("--json", request->json, "Print one JSON document");
                      return [request] { return show_differences(*request); };
                    });

}  // namespace
}  // namespace cudatrace::tools
