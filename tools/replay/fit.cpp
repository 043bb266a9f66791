#include "replay/fit.h"

#include <algorithm>
#include <set>
#include <tuple>

#include <cuda.h>
#include <fmt/format.h>

#include "base/text.h"
#include "image/scan.h"
#include "replay/status.h"

namespace cudatrace::replay {
namespace {

std::string describe(const tools::Gpu& gpu) {
  return fmt::format("GPU {} ({}) is sm_{}{}", gpu.ordinal, gpu.name, gpu.major, gpu.minor);
}

void require_gpu(const tools::Inventory& inventory) {
  if (inventory.driver_path.empty())
    throw CannotReplay("a replay needs a GPU, and this machine has no NVIDIA driver (libcuda.so.1)");
  if (!inventory.gpus.empty()) return;
  throw CannotReplay(fmt::format(
      "a replay needs a GPU, and {} (error {}); `cudatrace doctor` says why",
      inventory.start_error == CUDA_ERROR_NO_DEVICE ? "the driver finds none" : "CUDA does not start",
      inventory.start_error));
}

}  // namespace

CodeChoice choose_code(const snapshot::Module& module, const image::Host& host) {
  std::set<std::string> targets;
  int needs_driver = 0;
  for (const std::string* code : {&module.cubin, &module.portable}) {
    for (const image::Image& each : image::read_images(image::BufferSource(*code))) {
      const image::Fit fit = image::judge(each, host);
      // Where the rule does not know, the driver has the last word.
      if (fit.outcome != image::Outcome::none) return {code};
      needs_driver = std::max(needs_driver, fit.needs_driver);
      for (const image::Code& other : each.codes) {
        if (other.damage.empty()) targets.insert(image::target_name(other));
      }
    }
  }
  if (needs_driver != 0) return {.obstacle = "needs " + image::describe_driver(needs_driver) + " or later"};
  if (targets.empty()) return {.obstacle = "is not GPU code that this cudatrace can read"};
  return {.obstacle = fmt::format("is only for {}", fmt::join(targets, ", "))};
}

image::Host host_of(const tools::Gpu& gpu, int driver) { return {gpu.major * 10 + gpu.minor, driver}; }

const tools::Gpu& choose_gpu(const snapshot::Snapshot& snapshot, const tools::Inventory& inventory) {
  require_gpu(inventory);
  const auto merit = [&](const tools::Gpu& gpu) {
    const image::Host host = host_of(gpu, inventory.driver_version);
    const auto runs = std::ranges::count_if(snapshot.launches, [&](const snapshot::Launch& launch) {
      return choose_code(snapshot.modules[launch.module], host).code != nullptr;
    });
    return std::tuple(runs, gpu.compute_mode != CU_COMPUTEMODE_PROHIBITED,
                      host.capability == snapshot.origin.capability, gpu.name == snapshot.origin.gpu);
  };
  const tools::Gpu& best = *std::ranges::max_element(inventory.gpus, {}, merit);
  if (best.under_mps) {
    throw CannotReplay(
        fmt::format("GPU {} is shared through MPS, where the fault of a replay would end the work of other "
                    "programs; replay on a GPU without MPS",
                    best.ordinal));
  }
  if (std::get<0>(merit(best)) != 0) return best;

  std::vector<std::string> present;
  present.reserve(inventory.gpus.size());
  for (const tools::Gpu& gpu : inventory.gpus) present.push_back(describe(gpu));
  const snapshot::Module& module = snapshot.modules[snapshot.launches.front().module];
  throw CannotReplay(fmt::format(
      "no GPU here can run the snapshot, whose code {}. {}, under {}. It was taken on {} (sm_{})",
      choose_code(module, host_of(best, inventory.driver_version)).obstacle, join(present, ", "),
      image::describe_driver(inventory.driver_version), snapshot.origin.gpu, snapshot.origin.capability));
}

}  // namespace cudatrace::replay
