#include "log/setup.h"

#include <algorithm>
#include <array>
#include <tuple>

#include <fmt/core.h>

#include "base/shell.h"
#include "base/text.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

std::string describe_version(int cuda_version) {
  return cuda_version == 0 ? "unknown version" : "CUDA " + format_cuda_version(cuda_version);
}

void add_machine(const Process& process, std::vector<Fact>& facts) {
  std::map<std::string, int> models;
  for (const report::DeviceRecord& device : process.devices) {
    ++models[fmt::format("{}, sm_{}{}, {}", device.name, device.major, device.minor,
                         format_bytes(device.memory_bytes))];
  }
  for (const auto& [model, count] : models)
    facts.push_back({Topic::machine, "GPU", fmt::format("{} x {}", count, model)});
  if (const auto& driver = process.driver) {
    facts.push_back({Topic::machine, "driver",
                     fmt::format("{}, {}", describe_version(driver->cuda_version), driver->path)});
    facts.push_back({Topic::machine, "kernel module", driver->kernel_module});
  }
  for (const report::RuntimeRecord& runtime : process.runtimes) {
    facts.push_back({Topic::machine, "runtime",
                     fmt::format("{}, {}", describe_version(runtime.cuda_version), runtime.path)});
  }
  for (const report::AttributionRecord& each : process.attributions) {
    facts.push_back(
        {Topic::machine, "attribution", each.method + (each.reason.empty() ? "" : ", since " + each.reason)});
  }
  facts.push_back({Topic::machine, "system", process.facts.system});
}

// `cudatrace run` sets these, to something new each time.
bool is_plumbing(const Detail& variable) {
  return variable.label == "CUDATRACE_JSON" || variable.label == "CUDATRACE_FLIGHT_RECORDER";
}

}  // namespace

std::string command_line(const std::vector<std::string>& words) {
  constexpr std::size_t kLongestCommand = 1500;
  std::vector<std::string> quoted(words.size());
  // Masks and the home folder read better without quotes.
  std::ranges::transform(words, quoted.begin(),
                         [](const std::string& word) { return shell_quoted(word, "<>~"); });
  return clip(join(quoted, " "), kLongestCommand);
}

bool Fact::operator<(const Fact& other) const {
  return std::tie(topic, name, value) < std::tie(other.topic, other.name, other.value);
}

const char* title_of(Topic topic) {
  constexpr std::array kTitles = {"Machine", "CUDA libraries", "Python packages", "Variables"};
  return kTitles.at(static_cast<std::size_t>(topic));
}

const char* key_of(Topic topic) {
  constexpr std::array kKeys = {"machine", "libraries", "packages", "variables"};
  return kKeys.at(static_cast<std::size_t>(topic));
}

std::vector<Fact> setup_of(const Process& process) {
  std::vector<Fact> facts;
  add_machine(process, facts);
  facts.push_back({Topic::machine, "program", process.facts.executable});
  facts.push_back({Topic::machine, "command", command_line(process.facts.command)});
  facts.push_back({Topic::machine, "cudatrace", process.facts.version});
  for (const report::LibraryRecord& library : process.libraries) {
    facts.push_back({Topic::libraries, std::string(file_name(library.path)), library.path});
    if (library.package.empty()) continue;
    const Fact package{Topic::packages, library.package, library.package_version};
    if (std::find(facts.begin(), facts.end(), package) == facts.end()) facts.push_back(package);
  }
  std::erase_if(facts, [](const Fact& fact) { return fact.value.empty(); });
  for (const Detail& variable : process.facts.variables) {
    if (is_plumbing(variable)) continue;
    // An empty CUDA_VISIBLE_DEVICES hides every GPU, so it must not read as a blank.
    facts.push_back({Topic::variables, variable.label, variable.text.empty() ? "(empty)" : variable.text});
  }
  return facts;
}

std::vector<SharedFact> setup_of(const Job& job) {
  std::vector<SharedFact> shared;
  std::map<Fact, std::size_t> indices;
  for (const Process* process : job.in_order()) {
    std::vector<Fact> facts = setup_of(*process);
    // Only a run that fails names these, so they are no part of the setup that two runs are compared by.
    for (const auto& [name, version] : process->packages) facts.push_back({Topic::packages, name, version});
    for (const Fact& fact : facts) {
      const auto [known, is_new] = indices.try_emplace(fact, shared.size());
      if (is_new) shared.push_back({fact});
      std::vector<const Process*>& processes = shared[known->second].processes;
      if (processes.empty() || processes.back() != process) processes.push_back(process);
    }
  }
  // Values that differ between processes stand together.
  std::map<std::string, std::size_t> places;
  for (const SharedFact& each : shared) places.try_emplace(each.fact.name, places.size());
  std::ranges::stable_sort(shared, {}, [&](const SharedFact& each) { return places.at(each.fact.name); });
  return shared;
}

}  // namespace cudatrace::tools
