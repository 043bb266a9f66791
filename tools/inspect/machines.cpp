#include "machines.h"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "base/text.h"
#include "child/child.h"
#include "child/inventory.h"
#include "command.h"
#include "image/releases.h"
#include "machine/code_problem.h"

namespace cudatrace::inspect {
namespace {

using tools::BadInput;

constexpr std::chrono::seconds kDriverPatience{20};
constexpr int kOldestInOverview = 50;

machine::Gpu gpu_of(int capability) { return {.major = capability / 10, .minor = capability % 10}; }

// Zero unless the text is one capability. TORCH_CUDA_ARCH_LIST and CMake put more after the number.
int capability_in(std::string_view text) {
  std::string plain = lower_case(trim(text));
  for (const std::string_view ending : {"+ptx", "-real", "-virtual"}) {
    if (plain.ends_with(ending)) plain.resize(plain.size() - ending.size());
  }
  const auto target = image::parse_target(plain);
  // "12" might be 1.2 or 12.0.
  return target && target->capability >= image::architectures().front().capability ? target->capability : 0;
}

std::vector<int> parse_gpus(const std::string& text) {
  // "sm 86" is one name, and "8.0 8.6" is a list.
  std::vector<int> capabilities{capability_in(text)};
  if (capabilities.front() != 0) return capabilities;
  capabilities.clear();
  for (const std::string& name : split(text, ",; \n")) capabilities.push_back(capability_in(name));
  if (capabilities.empty() || std::count(capabilities.begin(), capabilities.end(), 0) > 0) {
    throw BadInput(
        fmt::format("--gpu {:?} is not a compute capability; write it as 8.6, 86 or sm_86 "
                    "(nvidia-smi --query-gpu=compute_cap --format=csv prints it)",
                    text));
  }
  return capabilities;
}

// The numbers of "12.4" or "550.54.14"; none if there is anything else.
std::vector<int> dotted_numbers(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string& piece : split(text, ".")) {
    int number = -1;
    const char* end = piece.data() + piece.size();
    if (std::from_chars(piece.data(), end, number).ptr != end || number < 0) return {};
    numbers.push_back(number);
  }
  return numbers;
}

// Releases for Windows and WSL count on within a branch: 621.01 is of branch 620.
constexpr int kBranchStep = 5;

int version_of_branch(int branch, const std::string& text) {
  if (branch >= image::releases().back().driver_branch + kBranchStep) {
    throw BadInput(
        fmt::format("--driver {:?} is newer than this cudatrace knows; give the CUDA version that "
                    "nvidia-smi prints beside it",
                    text));
  }
  int version = 0;
  for (const image::Release& release : image::releases()) {
    if (release.driver_branch <= branch) version = release.version;
  }
  return version;
}

int parse_driver(const std::string& text) {
  std::string plain = lower_case(trim(text));
  for (const std::string_view prefix : {"cuda", "r", "v"}) {
    if (plain.starts_with(prefix)) plain.erase(0, plain.find_first_not_of(" -_", prefix.size()));
  }
  const std::vector<int> numbers = dotted_numbers(plain);
  const int first = numbers.empty() ? 0 : numbers[0];
  const int second = numbers.size() > 1 ? numbers[1] : 0;
  int version = 0;
  if (first < 100 && second < 100) version = first * 1000 + second * 10;
  if (first >= 100 && first < 1000) version = version_of_branch(first, text);
  if (first >= 1000 && first < 100'000 && numbers.size() == 1)
    version = first;  // as cuDriverGetVersion gives it
  if (version < image::releases().front().version) {
    throw BadInput(
        fmt::format("--driver {:?} is not a driver for CUDA 9.0 or later; write its CUDA version, "
                    "such as 12.4, or its release, such as 550.54.14",
                    text));
  }
  return version;
}

void add_gpu(Machine& chosen, const machine::Gpu& gpu) {
  const auto alike = [&](const machine::Gpu& other) { return capability_of(other) == capability_of(gpu); };
  if (std::ranges::none_of(chosen.gpus, alike)) chosen.gpus.push_back(gpu);
}

void add_present_gpus(Machine& chosen) {
  const auto child =
      tools::run_in_child([] { return tools::encode(tools::take_inventory()); }, kDriverPatience);
  if (!child.problem.empty()) {
    throw BadInput(fmt::format(
        "asking the driver for its GPUs {}; name one with --gpu, or run cudatrace doctor", child.problem));
  }
  const tools::Inventory inventory = tools::decode_inventory(child.answer);
  for (const tools::Gpu& gpu : inventory.gpus) add_gpu(chosen, {gpu.ordinal, gpu.name, gpu.major, gpu.minor});
  if (chosen.driver_version == 0 && !inventory.gpus.empty()) chosen.driver_version = inventory.driver_version;
}

}  // namespace

machine::Platform Machine::platform(const machine::Gpu& gpu) const {
  machine::Platform platform{gpu, driver_version};
  for (const machine::Gpu& other : gpus) {
    if (!overview && capability_of(other) != capability_of(gpu)) platform.other_gpus.push_back(other);
  }
  return platform;
}

int Machine::driver_needed_by(const machine::Gpu& gpu) const {
  const image::Architecture* known = image::find_architecture(capability_of(gpu));
  return known != nullptr && driver_version != 0 && driver_version < known->first_toolkit
             ? known->first_toolkit
             : 0;
}

Machine choose_machine(const std::vector<std::string>& gpus, const std::string& driver) {
  Machine chosen{.driver_version = driver.empty() ? 0 : parse_driver(driver)};
  for (const std::string& list : gpus) {
    for (const int capability : parse_gpus(list)) add_gpu(chosen, gpu_of(capability));
  }
  if (chosen.gpus.empty()) add_present_gpus(chosen);
  chosen.overview = chosen.gpus.empty();
  for (const image::Architecture& known : image::architectures()) {
    const machine::Gpu gpu = gpu_of(known.capability);
    const bool listed =
        known.capability >= kOldestInOverview && !known.tegra && chosen.driver_needed_by(gpu) == 0;
    if (chosen.overview && listed) chosen.gpus.push_back(gpu);
  }
  return chosen;
}

}  // namespace cudatrace::inspect
