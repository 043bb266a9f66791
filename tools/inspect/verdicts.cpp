// One file's table of targets, and its verdict for each GPU.
#include <algorithm>
#include <map>
#include <tuple>

#include <fmt/core.h>

#include "base/text.h"
#include "image/contents.h"
#include "inspection.h"
#include "machine/code_problem.h"
#include "stack/stack.h"

namespace cudatrace::inspect {
namespace {

using image::Obstacle;

std::vector<TargetRow> count_targets(const image::Survey& survey, const Machine& chosen) {
  std::vector<image::Host> hosts;
  hosts.reserve(chosen.gpus.size());
  for (const machine::Gpu& gpu : chosen.gpus) hosts.push_back(machine::host_of(gpu, chosen.driver_version));

  std::map<std::tuple<bool, image::Kind, image::Target>, TargetRow> rows;
  for (const image::Image& image : survey.images()) {
    for (const image::Code& code : image.codes) {
      TargetRow& row = rows[{image.prelink, code.kind, code.target}];
      if (row.count++ == 0) {
        row = {.kind = code.kind, .target = code.target, .prelink = image.prelink, .count = 1};
        row.outcomes.assign(hosts.size(), image::Outcome::none);
      }
      row.bytes += code.size;
      row.newest_ptx = std::max(row.newest_ptx, code.ptx);
      for (std::size_t index = 0; index < hosts.size(); ++index) {
        row.outcomes[index] = std::min(row.outcomes[index], image::judge(code, hosts[index]).outcome);
      }
    }
  }
  std::vector<TargetRow> table;
  table.reserve(rows.size());
  for (auto& [key, row] : rows) table.push_back(std::move(row));
  return table;
}

int lowest_driver(image::Survey& survey, const machine::Gpu& gpu) {
  const auto running_under = [&](int driver) {
    const image::Assessment assessment = survey.assess(machine::host_of(gpu, driver));
    return assessment.native + assessment.jit;
  };
  const std::size_t most = running_under(0);
  const image::Architecture* known = image::find_architecture(capability_of(gpu));
  if (most == 0 || known == nullptr) return 0;
  const auto releases = image::releases();
  const auto found =
      std::partition_point(releases.begin(), releases.end(), [&](const image::Release& release) {
        return release.version < known->first_toolkit || running_under(release.version) < most;
      });
  return found == releases.end() ? 0 : found->version;
}

std::string why_unknown(const image::Fit& fit, const machine::Gpu& gpu) {
  const std::string target = image::target_name(*fit.code);
  const int capability = capability_of(gpu);
  switch (fit.obstacle) {
    case Obstacle::relink:
      return fmt::format(
          "the linked code has no cubin for sm_{}, but the driver may be able to compile and link its "
          "pre-link {} PTX",
          capability, target);
    case Obstacle::tegra:
      return fmt::format("NVIDIA does not guarantee that {} runs on sm_{}, as one of them is a Tegra part",
                         target, capability);
    case Obstacle::unknown_ptx:
      return fmt::format("PTX {} and the driver are both newer than this cudatrace knows",
                         image::format_ptx_version(fit.code->ptx));
    case Obstacle::unknown_target:
      return fmt::format("this cudatrace does not know {}", image::find_architecture(capability) == nullptr
                                                                ? fmt::format("sm_{}", capability)
                                                                : target);
    case Obstacle::concatenated:
      return fmt::format("{} was packed by nvcc --concat, which a driver before CUDA {} may not read", target,
                         format_cuda_version(image::kFirstToolkitWithConcat));
    case Obstacle::needs_link:
      return fmt::format("{} is input for link-time optimisation, and has to be linked first", target);
    default:
      return "some of the code is in a format that this cudatrace does not know";
  }
}

std::vector<std::string> kernels_of(const image::Survey& survey, const std::vector<image::Judged>& images) {
  std::vector<std::string> kernels;
  for (const image::Judged& judged : images) {
    const auto names = image::kernel_names(survey.source(), *judged.image);
    if (names) std::transform(names->begin(), names->end(), std::back_inserter(kernels), stack::demangle);
  }
  std::sort(kernels.begin(), kernels.end());
  kernels.erase(std::unique(kernels.begin(), kernels.end()), kernels.end());
  return kernels;
}

GpuVerdict judge_on(const machine::Gpu& gpu, image::Survey& survey, const machine::CodeOwner& owner,
                    const Request& request) {
  const Machine& chosen = request.machine;
  const image::Assessment found = survey.assess(machine::host_of(gpu, chosen.driver_version));
  GpuVerdict result{.gpu = gpu,
                    .verdict = found.verdict(),
                    .native = found.native,
                    .jit = found.jit,
                    .unknown = found.unknown.size(),
                    .unusable = found.unusable.size()};
  if (chosen.overview || result.verdict == image::Verdict::no_kernels) return result;
  result.lowest_driver = lowest_driver(survey, gpu);
  if (request.list_kernels) result.kernels = kernels_of(survey, found.unusable);

  const int driver_for_gpu = chosen.driver_needed_by(gpu);
  if (result.verdict == image::Verdict::unknown) {
    result.reason = why_unknown(found.unknown.front().fit, gpu);
  } else if (const image::Judged* miss = found.nearest_miss()) {
    machine::CodeProblem problem(*miss, found.unusable, owner, chosen.platform(gpu));
    problem.partly = result.verdict == image::Verdict::partial;
    const Finding finding = machine::describe_problem(problem);
    result.id = traits_of(finding.id).name;
    result.reason = finding.summary;
    // Libraries keep kernels for particular GPUs in images of their own, and choose among them.
    const bool mostly_runs =
        owner.maker != machine::Maker::user && found.native + found.jit > found.unusable.size();
    const bool usual = problem.partly && problem.obstacle == Obstacle::target &&
                       (owner.maker == machine::Maker::nvidia || mostly_runs);
    if (!usual) result.fix = finding.fix;
  }
  if (driver_for_gpu != 0 && result.verdict != image::Verdict::none) {
    result.verdict = image::Verdict::none;
    result.id = "driver-unavailable";
    result.reason = fmt::format("the driver (CUDA {}) is older than {} itself",
                                format_cuda_version(chosen.driver_version), machine::describe_gpu(gpu));
    result.fix = fmt::format("Update to {} or newer.",
                             image::describe_driver(std::max(driver_for_gpu, result.lowest_driver)));
  }
  return result;
}

}  // namespace

FileReport judge_file(image::Survey& survey, const machine::CodeOwner& owner, const Request& request) {
  FileReport report{.name = owner.path,
                    .package = owner.package,
                    .toolkit = survey.toolkit(),
                    .targets = count_targets(survey, request.machine)};
  for (const machine::Gpu& gpu : request.machine.gpus)
    report.verdicts.push_back(judge_on(gpu, survey, owner, request));
  return report;
}

}  // namespace cudatrace::inspect
