#include "self_test.h"

#include <array>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace cudatrace::doctor {
namespace {

using nlohmann::json;

constexpr auto kScenarios = std::to_array<Scenario>({
    {"no-fault", "do_no_harm", "", 1},
    {"bad-address", "write_out_of_bounds", "gpu-fault", 17},
    {"misaligned", "write_misaligned", "gpu-fault", 1},
    {"assertion", "fail_assertion", "gpu-fault", kLaunches},
    {"trap", "execute_trap", "gpu-fault", 8},
    {"graph-fault", "write_out_of_bounds", "gpu-fault", 23, true},
    {"hang", "spin_for_three_seconds", "hang", 5},
});

// What is wrong with the one finding that a scenario should give, or an empty string.
std::string shortfall(const Scenario& scenario, const json& finding) {
  json expected = {{"id", scenario.finding}, {"kernel", scenario.kernel}};
  // A node of a graph is not a launch of its own.
  if (!scenario.in_graph) expected["launch"] = scenario.launch;
  if (expected["id"] == "gpu-fault") expected["certainty"] = "exact";
  std::vector<std::string> differences;
  for (const auto& item : expected.items()) {
    const json actual = finding.value(item.key(), json());
    if (actual == item.value()) continue;
    differences.push_back(
        fmt::format("{} is {} instead of {}", item.key(), actual.dump(), item.value().dump()));
  }
  return join(differences, ", ");
}

std::string find_problem(const Scenario& scenario, std::string_view log) {
  std::vector<json> findings;
  json summary = json::object();
  for (const std::string& line : split(log, "\n")) {
    const json record = json::parse(line, nullptr, false);
    if (!record.is_object()) return "the log has a line that is not a JSON object";
    if (record.value("type", "") == "summary") summary = record;
    if (record.value("type", "") == "finding" && record.value("severity", "") != "note")
      findings.push_back(record);
  }
  if (trim(log).empty()) return "the preload wrote no log";

  std::vector<std::string> said;
  said.reserve(findings.size());
  for (const json& finding : findings)
    said.push_back(finding.value("id", "") + ": " + finding.value("summary", ""));
  if (*scenario.finding == '\0') {
    if (!findings.empty()) return "a false alarm, " + said.front();
    const int launches = summary.value("launches", 0);
    return launches == kLaunches ? ""
                                 : fmt::format("{} launches were counted instead of {}", launches, kLaunches);
  }
  if (findings.empty()) return "nothing was reported";
  if (findings.size() > 1)
    return fmt::format("{} findings for one cause: {}", findings.size(), join(said, "; "));
  const std::string wrong = shortfall(scenario, findings.front());
  return wrong.empty() ? "" : fmt::format("{} ({})", wrong, said.front());
}

}  // namespace

std::span<const Scenario> all_scenarios() { return kScenarios; }

Row judge_log(const Scenario& scenario, std::string_view log) {
  if (std::string problem = find_problem(scenario, log); !problem.empty()) {
    return {scenario.name, Status::failed, std::move(problem)};
  }
  if (*scenario.finding == '\0')
    return {scenario.name, Status::passed, fmt::format("{} launches, and no alarm", kLaunches)};
  return {scenario.name, Status::passed,
          fmt::format("pinned on {}, {} {} of {}", scenario.kernel, scenario.in_graph ? "node" : "launch",
                      scenario.launch, kLaunches)};
}

}  // namespace cudatrace::doctor
