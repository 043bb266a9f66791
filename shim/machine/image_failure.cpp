// Why the driver refused some device code, and whose code it was.
#include <algorithm>
#include <tuple>

#include <cuda.h>
#include <fmt/core.h>

#include "base/loaded.h"
#include "base/text.h"
#include "driver/errors.h"
#include "image/contents.h"
#include "machine/code_problem.h"
#include "machine/cuda_library.h"
#include "machine/image_facts.h"
#include "stack/libraries.h"
#include "stack/stack.h"

namespace cudatrace::machine {
namespace {

using image::Obstacle;

// How much of one file is unpacked in search of damage or of a kernel, so that a report stays quick.
constexpr std::uint64_t kUnpackBudget = 64 << 20;
constexpr std::size_t kMostOtherSuspects = 5;

bool blames_the_bytes(int code) {
  return code == CUDA_ERROR_INVALID_IMAGE || code == CUDA_ERROR_INVALID_SOURCE ||
         code == CUDA_ERROR_INVALID_PTX;
}

// Whether the driver answers that obstacle with this error.
bool explains(Obstacle obstacle, int code) {
  if (code == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) return obstacle == Obstacle::ptx_version;
  if (code == CUDA_ERROR_JIT_COMPILATION_DISABLED) return obstacle == Obstacle::jit_disabled;
  if (code == CUDA_ERROR_JIT_COMPILER_NOT_FOUND || code == driver::kLoaderTooOld) return false;
  return !blames_the_bytes(code) || obstacle != Obstacle::target;
}

struct Culprit {
  CodeProblem problem;
  bool has_kernel = false;  // it holds the kernel that failed
  bool whole_file = false;  // none of the file can run

  auto likelihood() const { return std::tuple(has_kernel, problem.obstacle == Obstacle::damage, whole_file); }
};

const image::Judged* find_kernel(const image::Source& file, std::span<const image::Judged> images,
                                 const std::string& kernel) {
  std::uint64_t unpacked = 0;
  for (const image::Judged& judged : images) {
    unpacked += image::listing_cost(*judged.image);
    if (kernel.empty() || unpacked > kUnpackBudget) break;
    for (const std::string& name :
         image::kernel_names(file, *judged.image).value_or(std::vector<std::string>())) {
      if (stack::demangle(name) == kernel) return &judged;
    }
  }
  return nullptr;
}

// `suspected`: something else already points at this file.
std::optional<Culprit> look_in(const std::string& path, bool suspected, const ImageFailure& failure,
                               const Platform& platform) {
  const image::FileSource file(path);
  image::Survey survey(file);
  const image::Host host = host_of(platform.gpu, platform.driver_version);
  const bool thorough = suspected || !is_cuda_library(path);
  if (thorough && blames_the_bytes(failure.code)) survey.examine_chosen(host, kUnpackBudget);
  image::Assessment found = survey.assess(host);
  const bool whole_file = found.verdict() == image::Verdict::none;
  std::erase_if(found.unusable,
                [&](const image::Judged& judged) { return !explains(judged.fit.obstacle, failure.code); });

  if (const image::Judged* holder = thorough ? find_kernel(file, found.unusable, failure.kernel) : nullptr) {
    return Culprit{{*holder, {holder, 1}, CodeOwner::of_file(path), platform}, true, whole_file};
  }
  const image::Judged* miss = found.nearest_miss();
  // Most libraries hold some images for other GPUs, so that alone is no reason to blame one.
  if (miss == nullptr || (miss->fit.obstacle == Obstacle::target && !whole_file && !suspected))
    return std::nullopt;
  CodeProblem problem(*miss, found.unusable, CodeOwner::of_file(path), platform);
  problem.partly = !whole_file;
  return Culprit{std::move(problem), false, whole_file};
}

std::optional<Finding> search_loaded_files(const ImageFailure& failure, const Platform& platform) {
  std::vector<Culprit> culprits;
  for (const LoadedFile& file : loaded_files()) {
    if (libraries::has(file.path, libraries::of_driver)) continue;
    // A shared cudart loads on behalf of others, and a static one at any call, so the caller proves little.
    if (auto culprit = look_in(file.path, false, failure, platform)) culprits.push_back(std::move(*culprit));
  }
  if (culprits.empty()) return std::nullopt;
  const auto rank = [&](const Culprit& culprit) {
    return std::tuple(culprit.likelihood(), culprit.problem.owner.path == failure.caller,
                      culprit.problem.owner.maker != Maker::nvidia);
  };
  std::ranges::stable_sort(culprits, [&](const Culprit& a, const Culprit& b) { return rank(a) > rank(b); });

  Culprit& first = culprits.front();
  if (first.has_kernel) first.problem.kernel = failure.kernel;
  Finding finding = describe_problem(first.problem);
  if (first.has_kernel) return finding;
  finding.details.push_back({"found by", culprits.size() == 1
                                             ? "a search of the loaded files, since the driver did not say "
                                               "which code it refused; no other has such a problem"
                                             : "a search of the loaded files, since the driver did not say "
                                               "which code it refused; it may be one of the others"});
  for (std::size_t index = 1; index < std::min(culprits.size(), 1 + kMostOtherSuspects); ++index) {
    finding.details.push_back({"others", describe_problem(culprits[index].problem).summary});
  }
  return finding;
}

CodeOwner owner_of(const ImageFailure& failure) {
  const std::string& file = failure.file.empty() && failure.image ? failure.image->path : failure.file;
  return file.empty() ? CodeOwner::of_run_time_code(failure.caller) : CodeOwner::of_file(file);
}

// The headers show nothing wrong, so this says no more than the error does.
Finding restate_error(const ImageFailure& failure, const std::string& subject, const Platform& platform) {
  const std::string gpu = describe_gpu(platform.gpu);
  switch (failure.code) {
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return {.id = FindingId::ptx_too_new,
              .summary = fmt::format("{} has PTX from a toolkit that is newer than the driver (CUDA {})",
                                     subject, format_cuda_version(platform.driver_version)),
              .fix = fmt::format("Update the driver, or use a build made with CUDA {} or older.",
                                 format_cuda_version(platform.driver_version))};
    case driver::kLoaderTooOld:
      return {.id = FindingId::bad_image,
              .summary = fmt::format("{} is in a fatbin format that is newer than the driver (CUDA {})",
                                     subject, format_cuda_version(platform.driver_version)),
              .fix = fmt::format("Update the driver, or use a build made with CUDA {} or older.",
                                 format_cuda_version(platform.driver_version))};
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
      return {.id = FindingId::arch_mismatch,
              .summary = fmt::format(
                  "{} needs its PTX compiled for {}, and the driver cannot find its compiler", subject, gpu),
              .fix =
                  "Install the libnvidia-ptxjitcompiler.so.1 of the driver's own version, or mount it into "
                  "the container."};
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
      return {
          .id = FindingId::arch_mismatch,
          .summary = fmt::format("{} needs its PTX compiled for {}, and that is turned off", subject, gpu),
          .fix = "Unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT."};
    case CUDA_ERROR_INVALID_PTX:
      return {.id = FindingId::bad_image,
              .summary = fmt::format("{} has PTX that the driver could not compile for {}", subject, gpu),
              .fix = fmt::format(
                  "Run ptxas -arch=sm_{} on the PTX to see the line at fault, and check that the text "
                  "ends with a zero byte in memory.",
                  capability_of(platform.gpu))};
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_SOURCE:
      return {
          .id = FindingId::bad_image,
          .summary =
              fmt::format("the driver (CUDA {}) refused {} as invalid, and its headers do not show why",
                          format_cuda_version(platform.driver_version), subject),
          .fix =
              "Check that the code was not built with a newer toolkit than the driver supports, and look for "
              "damage with cudatrace inspect --verify."};
    default:
      return {.id = FindingId::arch_mismatch,
              .summary = fmt::format("the driver found nothing that runs on {} in {}", gpu, subject),
              .fix = fmt::format("Check that the kernel is compiled for sm_{}; cudatrace inspect --kernels "
                                 "lists those that are not.",
                                 capability_of(platform.gpu))};
  }
}

// The code fits the GPU, so its target must not be blamed.
Finding blame_concatenation(const ImageFailure& failure, const CodeOwner& owner, const Platform& platform) {
  Finding finding{.id = FindingId::bad_image,
                  .summary = fmt::format(
                      "the driver (CUDA {}) refused {}, probably because it was packed by nvcc --concat",
                      format_cuda_version(platform.driver_version), owner.describe()),
                  .fix = fmt::format("Update to {} or newer, or use a build of {} made without --concat.",
                                     image::describe_driver(image::kFirstToolkitWithConcat), owner.product()),
                  .kernel = failure.kernel};
  add_owner(finding, owner);
  return finding;
}

std::optional<Finding> explain_image(const ImageFailure& failure, const CodeOwner& owner,
                                     const Platform& platform) {
  const ImageFacts& facts = *failure.image;
  if (facts.images.empty()) {
    Finding finding{
        .id = FindingId::bad_image,
        .summary = fmt::format(
            "{} {}",
            owner.holds_code && facts.path.empty() ? "the image in " + owner.describe() : owner.describe(),
            facts.unrecognised),
        .fix = facts.path.empty() ? "Pass the load call the contents of a fatbin, a cubin or a PTX file."
                                  : "Check the path, and build or download the file again."};
    add_owner(finding, owner);
    return finding;
  }
  image::Judged judged = facts.judge(platform);
  if (failure.code == driver::kLoaderTooOld) return std::nullopt;
  if (judged.fit.obstacle == Obstacle::concatenated) return blame_concatenation(failure, owner, platform);
  // The driver's answer settles what the tables left open.
  if (judged.fit.outcome == image::Outcome::unknown) {
    const bool ptx = judged.fit.code->kind == image::Kind::ptx;
    if (failure.code == CUDA_ERROR_NO_BINARY_FOR_GPU)
      judged.fit = {image::Outcome::none, Obstacle::target, 0, judged.fit.code};
    if (failure.code == CUDA_ERROR_UNSUPPORTED_PTX_VERSION && ptx)
      judged.fit = {image::Outcome::none, Obstacle::ptx_version, 0, judged.fit.code};
  }
  if (judged.fit.outcome != image::Outcome::none) return std::nullopt;
  CodeProblem problem(judged, {&judged, 1}, owner, platform);
  problem.kernel = failure.kernel;
  return describe_problem(problem);
}

}  // namespace

Finding explain_image_failure(const ImageFailure& failure, const Platform& platform) {
  if (!failure.image && failure.file.empty()) {
    if (auto finding = search_loaded_files(failure, platform)) return *finding;
    Finding finding = restate_error(failure, "some device code of this process", platform);
    finding.kernel = failure.kernel;
    finding.module = failure.caller;
    return finding;
  }
  const CodeOwner owner = owner_of(failure);
  if (failure.image) {
    if (auto finding = explain_image(failure, owner, platform)) return *finding;
  }
  // Behind sound headers there may be damage, or a newer toolkit, that only the file can show.
  if (owner.holds_code && (!failure.image || blames_the_bytes(failure.code))) {
    if (auto culprit = look_in(owner.path, true, failure, platform)) {
      culprit->problem.kernel = failure.kernel;
      return describe_problem(culprit->problem);
    }
  }
  Finding finding = restate_error(failure, owner.describe(), platform);
  finding.kernel = failure.kernel;
  add_owner(finding, owner);
  if (failure.image) {
    const image::Judged judged = failure.image->judge(platform);
    finding.details.push_back({"built for", join(image::target_names({&judged, 1}), ", ")});
  }
  return finding;
}

std::optional<Finding> explain_missing_suffix(const ImageFailure& failure, const Platform& platform) {
  // CUTLASS names the architecture in the types of its kernels, and compiles them to a trap without `a`.
  const int capability = capability_of(platform.gpu);
  const std::string kernel = lower_case(failure.kernel);
  const bool needs_suffix = capability >= 90 && contains(kernel, "cutlass") &&
                            contains(kernel, fmt::format("sm{}", capability / 10 * 10));
  if (!needs_suffix || !failure.image || failure.image->images.empty()) return std::nullopt;
  const image::Fit fit = failure.image->judge(platform).fit;
  if (fit.outcome > image::Outcome::jit || fit.code->target.suffix != image::Suffix::none)
    return std::nullopt;

  const CodeOwner owner = owner_of(failure);
  Finding finding{
      .id = FindingId::arch_mismatch,
      .summary = fmt::format(
          "{} in {} was built for {}, and CUTLASS kernels of its kind stop unless built for sm_{}a",
          stack::short_name(failure.kernel), owner.describe(), image::target_name(*fit.code), capability),
      .fix = rebuild_advice(owner, {{capability, image::Suffix::specific}}, fit.code->toolkit) + '.',
      .kernel = failure.kernel};
  add_owner(finding, owner);
  return finding;
}

}  // namespace cudatrace::machine
