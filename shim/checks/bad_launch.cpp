// bad-launch: a launch that the driver or the runtime refused, explained by the value and the limit.
#include <fmt/format.h>

#include "base/text.h"
#include "checks/failure.h"
#include "checks/work_text.h"
#include "driver/driver.h"
#include "driver/errors.h"
#include "state/startup.h"

namespace cudatrace::checks {
namespace {

constexpr std::array kAxes = {'x', 'y', 'z'};
constexpr std::uint64_t kPortableCluster = 8;

struct Excess {
  std::string what;  // completes "the kernel was launched with …"
  std::string fix;
};

std::uint64_t volume(const state::Dimensions& size) { return std::uint64_t{size[0]} * size[1] * size[2]; }

// A limit that the driver does not tell is no limit, so that nothing is blamed on it.
class Limits {
 public:
  explicit Limits(CUfunction function) : function_(function) {}

  std::uint64_t device(int attribute) const {
    return driver::device_attribute(static_cast<CUdevice_attribute>(attribute), device_).value_or(INT32_MAX);
  }
  std::uint64_t kernel(CUfunction_attribute attribute, int otherwise) const {
    return state::function_attribute(function_, attribute, device_).value_or(otherwise);
  }

 private:
  CUfunction function_;
  int device_ = state::current_device();
};

std::optional<Excess> check_axes(std::string_view name, const state::Dimensions& size, int first_limit,
                                 const Limits& limits) {
  for (int axis = 0; axis < 3; ++axis) {
    const std::string field = fmt::format("{}.{}", name, kAxes[axis]);
    if (size[axis] == 0) {
      return Excess{field + " = 0", "Skip the launch when there is nothing to do"};
    }
    if (const std::uint64_t limit = limits.device(first_limit + axis); size[axis] > limit) {
      const bool fits_x = name == "grid" && axis != 0;
      return Excess{
          fmt::format("{} = {}, but the limit is {}", field, format_count(size[axis]), format_count(limit)),
          fits_x
              ? "Move that size to grid.x, or loop over it in the kernel"
              : fmt::format("Keep {} within the limit, and check that it is not a negative number", field)};
    }
  }
  return std::nullopt;
}

std::optional<Excess> check_dimensions(const LaunchRequest& launch, const Limits& limits) {
  if (auto excess = check_axes("grid", launch.shape.grid, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, limits))
    return excess;
  const std::uint64_t threads = volume(launch.shape.block);
  if (const std::uint64_t limit = limits.device(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK); threads > limit) {
    return Excess{
        fmt::format("{} threads in a block, but the limit is {}", format_count(threads), format_count(limit)),
        "Use smaller blocks and more of them"};
  }
  return check_axes("block", launch.shape.block, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, limits);
}

std::optional<Excess> check_registers(const LaunchRequest& launch, const Limits& limits) {
  const std::uint64_t threads = volume(launch.shape.block);
  const std::uint64_t most = limits.kernel(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, INT32_MAX);
  if (threads <= most) return std::nullopt;
  const std::uint64_t registers = limits.kernel(CU_FUNC_ATTRIBUTE_NUM_REGS, 0);
  const std::uint64_t per_block = limits.device(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  // Registers are handed out eight to a thread, and to four warps at a time.
  const std::uint64_t taken = (registers + 7) / 8 * 8 * ((threads + 127) / 128 * 128);
  if (taken > per_block) {
    return Excess{
        fmt::format("{} threads of {} registers each, but a block has {} registers, enough for {} threads",
                    format_count(threads), registers, format_count(per_block), format_count(most)),
        fmt::format("Add __launch_bounds__({}) to the kernel, or use at most {} threads", threads, most)};
  }
  return Excess{fmt::format("{} threads in a block, but its launch bounds allow {}", format_count(threads),
                            format_count(most)),
                fmt::format("Raise the kernel's __launch_bounds__, or use at most {} threads", most)};
}

std::string describe_shared(std::uint64_t dynamic, std::uint64_t fixed) {
  if (fixed == 0) return fmt::format("{} bytes of dynamic shared memory", format_count(dynamic));
  return fmt::format("{} bytes of shared memory ({} static and {} dynamic)", format_count(fixed + dynamic),
                     format_count(fixed), format_count(dynamic));
}

std::optional<Excess> check_shared_size(std::uint64_t dynamic, const Limits& limits) {
  const std::uint64_t fixed = limits.kernel(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 0);
  const std::uint64_t most = limits.device(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  if (fixed + dynamic <= most) return std::nullopt;
  return Excess{fmt::format("{}, but this GPU gives a block at most {}", describe_shared(dynamic, fixed),
                            format_count(most)),
                "Use smaller tiles or fewer pipeline stages"};
}

std::optional<Excess> check_shared_memory(const LaunchRequest& launch, const Limits& limits) {
  const std::uint64_t dynamic = launch.shape.shared_bytes;
  if (auto excess = check_shared_size(dynamic, limits)) return excess;
  const std::uint64_t allowed = limits.kernel(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INT32_MAX);
  if (dynamic <= allowed) return std::nullopt;
  const std::uint64_t fixed = limits.kernel(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 0);
  return Excess{
      fmt::format("{}, but the limit is {} until the kernel opts in to more", describe_shared(dynamic, fixed),
                  format_count(fixed + allowed)),
      fmt::format("Call cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {}) first",
                  dynamic)};
}

std::optional<Excess> check_cluster(const LaunchRequest& launch, const Limits& limits) {
  state::Dimensions required{};
  for (int axis = 0; axis < 3; ++axis) {
    required[axis] =
        limits.kernel(static_cast<CUfunction_attribute>(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + axis), 0);
  }
  const state::Dimensions cluster = volume(launch.cluster) != 0 ? launch.cluster : required;
  if (volume(cluster) == 0) return std::nullopt;
  const std::string asked = fmt::format("clusters of {}", format_dimensions(cluster));
  if (limits.device(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0) {
    return Excess{asked + ", but this GPU has no clusters", "Below sm_90, launch without clusters"};
  }
  if (volume(required) != 0 && cluster != required) {
    return Excess{fmt::format("{}, but it was compiled for {}", asked, format_dimensions(required)),
                  "Use the size in the kernel's __cluster_dims__"};
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.shape.grid[axis] % cluster[axis] == 0) continue;
    return Excess{fmt::format("{}, but grid.{} = {} is no multiple of {}", asked, kAxes[axis],
                              format_count(launch.shape.grid[axis]), cluster[axis]),
                  "Round the grid up to whole clusters"};
  }
  if (volume(cluster) > kPortableCluster &&
      limits.kernel(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1) == 0) {
    return Excess{fmt::format("{}, but the limit is {} blocks until the kernel opts in to more", asked,
                              kPortableCluster),
                  "Set cudaFuncAttributeNonPortableClusterSizeAllowed, or use smaller clusters"};
  }
  return std::nullopt;
}

// What the error itself says, where no value is past a limit that we know.
Excess from_error(const Failure& failure, const LaunchRequest& launch, const Limits& limits) {
  if (failure.code == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
    return {fmt::format("{} cooperative blocks, more than fit on the GPU's {} multiprocessors at once",
                        format_count(volume(launch.shape.grid)),
                        limits.device(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
            "Size the grid with cudaOccupancyMaxActiveBlocksPerMultiprocessor"};
  }
  return {fmt::format("{} and refused with {}", describe_shape(launch.shape), failure.call.error),
          "Check the configuration, the launch attributes and the number of arguments"};
}

bool refuses_configuration(int code) {
  return code == CUDA_ERROR_INVALID_VALUE || code == driver::kInvalidConfiguration ||
         code == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES || code == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE ||
         code == CUDA_ERROR_INVALID_CLUSTER_SIZE;
}

std::string kernel_name(const Failure& failure) {
  return failure.kernel.empty() ? "a kernel" : stack::short_name(failure.kernel);
}

std::optional<Finding> check_opt_in(const Failure& failure) {
  if (!failure.bytes || failure.by_nvidia_library()) return std::nullopt;
  const std::optional<Excess> excess = check_shared_size(*failure.bytes, Limits(failure.opting_in));
  if (!excess) return std::nullopt;
  return failure.finding(FindingId::bad_launch,
                         fmt::format("{} asked for {}", kernel_name(failure), excess->what),
                         fmt::format("{} ({}).", excess->fix, stack::place(failure.stack)));
}

}  // namespace

std::optional<Finding> check_launch(const Failure& failure) {
  if (!refuses_configuration(failure.code)) return std::nullopt;
  if (failure.opting_in != nullptr) return check_opt_in(failure);
  if (!failure.launch) return std::nullopt;

  const LaunchRequest& launch = *failure.launch;
  const Limits limits(launch.function);
  std::optional<Excess> excess;
  for (const auto check : {check_dimensions, check_registers, check_shared_memory, check_cluster}) {
    if (!excess) excess = check(launch, limits);
  }
  if (!excess) excess = from_error(failure, launch, limits);

  Finding finding = failure.finding(
      FindingId::bad_launch,
      fmt::format("{} did not run: it was launched with {}", kernel_name(failure), excess->what),
      fmt::format("{} ({}).", excess->fix, stack::place(failure.stack)));
  const int device = state::current_device();
  finding.configuration =
      LaunchFacts{device, "", launch.shape.grid, launch.shape.block, launch.shape.shared_bytes};
  finding.details.push_back(
      {"launch", fmt::format("on {}, {}", state::describe_device(device), describe_shape(launch.shape))});
  return finding;
}

}  // namespace cudatrace::checks
