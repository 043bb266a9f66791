#include "machine/code_problem.h"

#include <fmt/core.h>

#include "base/text.h"
#include "machine/cuda_library.h"
#include "stack/stack.h"

namespace cudatrace::machine {
namespace {

using image::Obstacle;

FindingId id_for(Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::ptx_version:
      return FindingId::ptx_too_new;
    case Obstacle::damage:
    case Obstacle::compression:
    case Obstacle::newer_toolkit:
      return FindingId::bad_image;
    default:
      return FindingId::arch_mismatch;
  }
}

std::string ptx_cause(const CodeProblem& problem) {
  const int driver = problem.platform.driver_version;
  const image::Release* writer = image::release_for(problem.code.ptx);
  const image::Release* reader = image::release_at(driver);
  std::string text = "PTX " + image::format_ptx_version(problem.code.ptx);
  // No toolkit came with the driver for CUDA 12.7.
  if (writer != nullptr)
    text += fmt::format(", from CUDA {}",
                        format_cuda_version(writer->version == 12070 ? 12080 : writer->version));
  text += fmt::format(", but the driver (CUDA {})", format_cuda_version(driver));
  if (reader == nullptr || driver > image::releases().back().version)
    return text + " does not know that version";
  return text + " accepts up to PTX " + image::format_ptx_version(reader->ptx);
}

std::string summary_for(const CodeProblem& problem) {
  std::string subject = problem.owner.describe();
  if (!problem.kernel.empty()) subject = stack::short_name(problem.kernel) + " in " + subject;
  if (problem.kernel.empty() && problem.partly && problem.obstacle != Obstacle::damage)
    subject = "part of " + subject;
  const std::string gpu = describe_gpu(problem.platform.gpu);
  const std::string driver = format_cuda_version(problem.platform.driver_version);
  const auto jit = image::JitSettings::from_environment();
  switch (problem.obstacle) {
    case Obstacle::damage:
      return fmt::format("{} is damaged: {}",
                         problem.owner.holds_code ? "the device code of " + subject : subject,
                         problem.damage);
    case Obstacle::jit_disabled:
      return fmt::format("{} has only PTX for {}, and {} forbids the driver to compile it", subject, gpu,
                         jit.disabled_by);
    case Obstacle::jit_forced:
      return fmt::format("{} has no PTX for {}, and {} makes the driver ignore its {} cubin", subject, gpu,
                         jit.forced_by, image::target_name(problem.code));
    case Obstacle::newer_toolkit:
      return fmt::format("{} was built with CUDA {}, but the driver supports only CUDA {}", subject,
                         problem.code.toolkit != 0 ? format_cuda_version(problem.code.toolkit)
                                                   : std::to_string(problem.code.toolkit_major),
                         driver);
    case Obstacle::compression:
      return fmt::format(
          "{} has code for {}, but compressed with zstd, which the driver (CUDA {}) cannot unpack", subject,
          gpu, driver);
    case Obstacle::ptx_version:
      return fmt::format("{} has no cubin for {}, only {}", subject, gpu, ptx_cause(problem));
    default:
      return fmt::format("{} cannot run on {}: {} was built for {}", subject, gpu,
                         problem.partly && problem.kernel.empty() ? "that part" : "it",
                         problem.targets.empty() ? "other GPUs" : join(problem.targets, ", "));
  }
}

// Where a target looks as if it should fit, says why it does not.
std::string rule_behind(const CodeProblem& problem) {
  const image::Code& code = problem.code;
  const int capability = capability_of(problem.platform.gpu);
  if (problem.obstacle != Obstacle::target || code.target.capability == 0) return {};
  const std::string name = image::target_name(code);
  if (code.target.capability > capability) return {};
  if (code.target.suffix == image::Suffix::specific) {
    return fmt::format("{} runs on compute capability {} alone", name,
                       image::format_capability(code.target.capability));
  }
  if (code.target.suffix == image::Suffix::family) return name + " runs only within its own family";
  return fmt::format(
      "{} runs only on compute capability {}.x, and there is no PTX that the driver could compile instead",
      name, code.target.capability / 10);
}

}  // namespace

image::Host host_of(const Gpu& gpu, int driver_version) {
  return {capability_of(gpu), driver_version, image::JitSettings::from_environment()};
}

std::string describe_gpu(const Gpu& gpu) {
  if (gpu.name.empty()) return sm_name(gpu);
  return fmt::format("GPU {} ({}, sm_{})", gpu.ordinal, gpu.name, capability_of(gpu));
}

CodeProblem::CodeProblem(const image::Judged& miss, std::span<const image::Judged> all, CodeOwner owner,
                         const Platform& platform)
    : obstacle(miss.fit.obstacle),
      code(miss.fit.code != nullptr ? *miss.fit.code : image::Code{}),
      needs_driver(miss.fit.needs_driver),
      damage(miss.damage()),
      targets(image::target_names(all)),
      owner(std::move(owner)),
      platform(platform) {
  this->owner.check_compiler(code);
  for (const Gpu& other : platform.other_gpus) {
    if (image::judge(*miss.image, host_of(other, platform.driver_version)).outcome <= image::Outcome::jit) {
      runs_on.push_back(other);
    }
  }
  // The closest target that is not above the GPU's is the one that people expect to work.
  if (obstacle != Obstacle::target) return;
  const int capability = capability_of(platform.gpu);
  for (const image::Code& candidate : miss.image->codes) {
    const int number = candidate.target.capability;
    if (number <= capability && (code.target.capability > capability || number > code.target.capability))
      code = candidate;
  }
}

void add_owner(Finding& finding, const CodeOwner& owner) {
  finding.module = owner.path;
  if (!owner.path.empty()) finding.details.push_back({owner.holds_code ? "file" : "loaded by", owner.path});
  if (owner.package)
    finding.details.push_back({"package", owner.package->name + ' ' + owner.package->version});
  if (!owner.compiler.empty()) finding.details.push_back({"NVRTC", describe_library(owner.compiler)});
}

Finding describe_problem(const CodeProblem& problem) {
  Finding finding{.id = id_for(problem.obstacle),
                  .summary = summary_for(problem),
                  .fix = fix_for(problem),
                  .kernel = problem.kernel};
  add_owner(finding, problem.owner);
  if (problem.obstacle != Obstacle::target && !problem.targets.empty()) {
    finding.details.push_back({"built for", join(problem.targets, ", ")});
  }
  if (problem.obstacle != Obstacle::newer_toolkit && problem.code.toolkit != 0) {
    finding.details.push_back({"built with", "CUDA " + format_cuda_version(problem.code.toolkit)});
  }
  if (const std::string rule = rule_behind(problem); !rule.empty()) finding.details.push_back({"why", rule});
  for (const Gpu& other : problem.runs_on) finding.details.push_back({"runs on", describe_gpu(other)});
  // Every kernel of a file fails for the one reason.
  finding.repeat_key = fmt::format("{} {} {}", problem.owner.path, capability_of(problem.platform.gpu),
                                   static_cast<int>(problem.obstacle));
  return finding;
}

}  // namespace cudatrace::machine
