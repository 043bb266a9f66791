// The fixes for device code that cannot run.
#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "machine/code_problem.h"

namespace cudatrace::machine {
namespace {

using image::Obstacle;
using image::Target;

template <typename Format>
std::string list_of(const std::vector<Target>& targets, std::string_view separator, Format format) {
  std::vector<std::string> words;
  words.reserve(targets.size());
  for (const Target target : targets) words.push_back(format(target));
  return join(words, separator);
}

// Quoted where a shell would split it.
std::string as_value(const std::string& list) { return contains(list, ";") ? '"' + list + '"' : list; }

std::string gencode_flags(const std::vector<Target>& targets) {
  return list_of(targets, " ", [](Target target) {
    return fmt::format("-gencode arch=compute_{0},code=sm_{0}", image::format_target(target));
  });
}

std::string cmake_list(const std::vector<Target>& targets) {
  return as_value(list_of(targets, ";", image::format_target));
}

std::string torch_list(const std::vector<Target>& targets) {
  return as_value(list_of(targets, ";", [](Target target) {
    std::string text = image::format_target(target);
    return text.insert(std::to_string(target.capability).size() - 1, ".");
  }));
}

// "CUDA 12.8 or newer" where the code's toolkit may not know the GPU, "CUDA 12.9 or older" where later
// ones have dropped it, and otherwise nothing.
std::string toolkit_needed(int capability, int built_with) {
  constexpr int kOldestInCommonUse = 11080;
  const image::Architecture* gpu = image::find_architecture(capability);
  if (gpu == nullptr) return {};
  if (gpu->last_toolkit != 0 && (built_with == 0 || built_with > gpu->last_toolkit)) {
    return fmt::format("CUDA {} or older", format_cuda_version(gpu->last_toolkit));
  }
  if (gpu->first_toolkit <= (built_with == 0 ? kOldestInCommonUse : built_with)) return {};
  return fmt::format("CUDA {} or newer", format_cuda_version(gpu->first_toolkit));
}

// PyTorch's builds for CUDA 12.8 and 12.9 dropped Maxwell, Pascal and then Volta, which those toolkits know.
constexpr int kLastPytorchForOldGpus = 12060;
constexpr std::string_view kPytorchForOldGpus = "CUDA 12.6 (a cu126 wheel)";

bool needs_old_pytorch(const CodeOwner& owner, int capability) {
  const image::Architecture* gpu = image::find_architecture(capability);
  return owner.is_pytorch() && gpu != nullptr && !gpu->tegra && gpu->last_toolkit > kLastPytorchForOldGpus;
}

// Since 3.6 Triton has a second assembler for newer GPUs, and ignores the first one's variable on those.
std::string ptxas_variable(const CodeOwner& owner, int capability) {
  const int version = owner.triton_version;
  if (capability < 90 || (version != 0 && version < (capability < 100 ? 3090 : 3060)))
    return "TRITON_PTXAS_PATH";
  return version != 0 ? "TRITON_PTXAS_BLACKWELL_PATH"
                      : "both TRITON_PTXAS_BLACKWELL_PATH and TRITON_PTXAS_PATH";
}

std::string other_build(const CodeOwner& owner, std::string_view wanted) {
  return fmt::format("install a build of {} {}", owner.product(), wanted);
}

// How to get the same code from the toolkit that matches the driver.
std::string downgrade_advice(const CodeProblem& problem) {
  const CodeOwner& owner = problem.owner;
  const int driver = problem.platform.driver_version;
  const int capability = capability_of(problem.platform.gpu);
  const int newest_usable = problem.obstacle == Obstacle::newer_toolkit ? driver / 1000 * 1000 + 990 : driver;
  if (needs_old_pytorch(owner, capability) && newest_usable >= kLastPytorchForOldGpus)
    return other_build(owner, fmt::format("for {}", kPytorchForOldGpus));
  // Cubins run on any driver of their major release; PTX needs the very release.
  const std::string toolkit = problem.obstacle == Obstacle::newer_toolkit
                                  ? fmt::format("CUDA {}.x", driver / 1000)
                                  : fmt::format("CUDA {} or older", format_cuda_version(driver));
  switch (owner.maker) {
    case Maker::triton:
      return fmt::format("set {} to the ptxas of {}", ptxas_variable(owner, capability), toolkit);
    case Maker::numba:
      return "give Numba the NVVM and nvJitLink of " + toolkit;
    case Maker::nvrtc:
      return "install the NVRTC of " + toolkit;
    case Maker::run_time:
      return "generate the code with " + toolkit;
    case Maker::nvidia:
    case Maker::framework:
    case Maker::package:
      return other_build(owner, "for " + toolkit);
    default:
      return fmt::format("rebuild {} with {}", owner.product(), toolkit);
  }
}

std::string driver_fix(const CodeProblem& problem) {
  const std::string update =
      problem.needs_driver != 0
          ? fmt::format("Update to {} or newer", image::describe_driver(problem.needs_driver))
          : "Update the driver, if there is one that knows this PTX version";
  const Maker maker = problem.owner.maker;
  const bool rebuilds = maker == Maker::user || maker == Maker::torch_extension;
  if (problem.obstacle == Obstacle::compression && rebuilds) {
    return fmt::format("{}, or rebuild {} without nvcc's --compress-mode option.", update,
                       problem.owner.product());
  }
  return fmt::format("{}, or {}.", update, downgrade_advice(problem));
}

std::string damage_fix(const CodeOwner& owner) {
  if (owner.maker == Maker::triton)
    return "Delete Triton's cache (TRITON_CACHE_DIR, or ~/.triton/cache) and run again.";
  if (!owner.holds_code) {
    return "Check that the whole image reaches the load call, and delete any kernel cache that it came from.";
  }
  if (owner.package || owner.maker == Maker::nvidia) {
    return fmt::format(
        "Reinstall {} from a fresh download; if the file is still damaged, tell its maintainers.",
        owner.product());
  }
  return fmt::format(
      "Rebuild or copy {} again, and check any step that rewrites it after the compiler, such as "
      "stripping, patching or packing.",
      owner.product());
}

std::string target_fix(const CodeProblem& problem) {
  std::vector<Target> targets{{capability_of(problem.platform.gpu)}};
  for (const Gpu& other : problem.platform.other_gpus) {
    const Target target{capability_of(other)};
    if (std::find(targets.begin(), targets.end(), target) == targets.end()) targets.push_back(target);
  }
  std::string fix = rebuild_advice(problem.owner, targets, problem.code.toolkit);
  if (!problem.runs_on.empty() && !problem.runs_on.front().name.empty()) {
    fix += "; until then, use " + describe_gpu(problem.runs_on.front());
  }
  return fix + '.';
}

}  // namespace

std::string rebuild_advice(const CodeOwner& owner, const std::vector<Target>& targets, int built_with) {
  const std::string target = "sm_" + image::format_target(targets.front());
  const int capability = targets.front().capability;
  const std::string toolkit =
      needs_old_pytorch(owner, capability)
          ? std::string(kPytorchForOldGpus)
          : toolkit_needed(capability, built_with != 0 ? built_with : owner.compiler_version);
  const std::string with = toolkit.empty() ? "" : toolkit + " and ";
  switch (owner.maker) {
    case Maker::user:
      return fmt::format("Rebuild {} with {}{} (in CMake, CMAKE_CUDA_ARCHITECTURES={})", owner.product(),
                         with, gencode_flags(targets), cmake_list(targets));
    case Maker::torch_extension:
      return fmt::format("Rebuild {} from a clean tree with {}TORCH_CUDA_ARCH_LIST={}{}", owner.product(),
                         with, torch_list(targets),
                         owner.package ? ", or install a wheel of it that includes " + target : "");
    case Maker::package:
      return fmt::format(
          "Install a wheel of {} that includes {}, or build it from source with "
          "{}CMAKE_CUDA_ARCHITECTURES={}",
          owner.product(), target, with, cmake_list(targets));
    case Maker::framework:
    case Maker::nvidia:
      return fmt::format("Install a build of {} that includes {}{}; another driver will not help",
                         owner.product(), target, toolkit.empty() ? "" : ", which means one for " + toolkit);
    case Maker::triton:
      return toolkit.empty()
                 ? "Delete Triton's cache, and make this GPU the current device before the kernel is compiled"
                 : fmt::format("Install a Triton whose ptxas is from {}, or set {} to such a ptxas", toolkit,
                               ptxas_variable(owner, capability));
    case Maker::numba:
      return toolkit.empty()
                 ? "Delete Numba's cached kernels, and select this GPU before the kernel is compiled"
                 : "Give Numba the NVVM and nvJitLink of " + toolkit;
    case Maker::nvrtc:
      if (!toolkit.empty())
        return fmt::format("Install the NVRTC of {}, which can compile for {}", toolkit, target);
      [[fallthrough]];
    case Maker::run_time:
      break;
  }
  return fmt::format(
      "Compile the code with {}-arch={}, and delete any kernel cache that was filled on another GPU", with,
      target);
}

std::string fix_for(const CodeProblem& problem) {
  const auto jit = image::JitSettings::from_environment();
  switch (problem.obstacle) {
    case Obstacle::damage:
      return damage_fix(problem.owner);
    case Obstacle::jit_disabled:
      return fmt::format("Unset {}.", jit.disabled_by);
    case Obstacle::jit_forced:
      return fmt::format("Unset {}.", jit.forced_by);
    case Obstacle::newer_toolkit:
    case Obstacle::compression:
    case Obstacle::ptx_version:
      return driver_fix(problem);
    default:
      return target_fix(problem);
  }
}

}  // namespace cudatrace::machine
