// A launch that the driver or the runtime refused, explained by the value and the limit.
#include <cuda.h>
#include <fmt/format.h>

#include "base/text.h"
#include "driver/errors.h"
#include "explain/explain.h"
#include "explain/rules.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::array kAxes = {'x', 'y', 'z'};
constexpr std::uint64_t kPortableCluster = 8;

struct Excess {
  std::string what;  // completes "the kernel was launched with …"
  std::string fix;
};

std::optional<Excess> check_axes(std::string_view name, const Dimensions& size, const Dimensions& limits) {
  for (int axis = 0; axis < 3; ++axis) {
    const std::string field = fmt::format("{}.{}", name, kAxes[axis]);
    if (size[axis] == 0) {
      return Excess{field + " = 0", "Skip the launch when there is nothing to do"};
    }
    if (const std::uint64_t limit = limits[axis]; size[axis] > limit) {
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

std::optional<Excess> check_dimensions(const LaunchRequest& launch, const LaunchLimits& limits) {
  if (auto excess = check_axes("grid", launch.shape.grid, limits.grid)) return excess;
  const std::uint64_t threads = volume(launch.shape.block);
  if (const std::uint64_t limit = limits.threads; threads > limit) {
    const bool flat = threads == launch.shape.block[0];
    return Excess{
        fmt::format("{} threads in a block{}, but the limit is {}", format_count(threads),
                    flat ? "" : " of " + format_dimensions(launch.shape.block), format_count(limit)),
        "Use smaller blocks and more of them"};
  }
  return check_axes("block", launch.shape.block, limits.block);
}

std::optional<Excess> check_registers(const LaunchRequest& launch, const LaunchLimits& limits) {
  const std::uint64_t threads = volume(launch.shape.block);
  const std::uint64_t most = limits.kernel_threads;
  if (threads <= most) return std::nullopt;
  const std::uint64_t registers = limits.kernel_registers;
  const std::uint64_t per_block = limits.registers;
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

std::optional<Excess> check_shared_size(std::uint64_t dynamic, const LaunchLimits& limits) {
  const std::uint64_t fixed = limits.kernel_static_shared;
  const std::uint64_t most = limits.shared_bytes;
  if (fixed + dynamic <= most) return std::nullopt;
  return Excess{fmt::format("{}, but this GPU gives a block at most {}", describe_shared(dynamic, fixed),
                            format_count(most)),
                "Use smaller tiles or fewer pipeline stages"};
}

std::optional<Excess> check_shared_memory(const LaunchRequest& launch, const LaunchLimits& limits) {
  const std::uint64_t dynamic = launch.shape.shared_bytes;
  if (auto excess = check_shared_size(dynamic, limits)) return excess;
  const std::uint64_t allowed = limits.kernel_dynamic_shared;
  if (dynamic <= allowed) return std::nullopt;
  const std::uint64_t fixed = limits.kernel_static_shared;
  return Excess{
      fmt::format("{}, but the limit is {} until the kernel opts in to more", describe_shared(dynamic, fixed),
                  format_count(fixed + allowed)),
      fmt::format("Call cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {}) first",
                  dynamic)};
}

std::optional<Excess> check_cluster(const LaunchRequest& launch, const LaunchLimits& limits) {
  const Dimensions& required = limits.kernel_cluster;
  const Dimensions cluster = volume(launch.cluster) != 0 ? launch.cluster : required;
  if (volume(cluster) == 0) return std::nullopt;
  const std::string asked = fmt::format("clusters of {}", format_dimensions(cluster));
  if (!limits.clusters) {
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
  if (volume(cluster) > kPortableCluster && !limits.kernel_large_clusters) {
    return Excess{fmt::format("{}, but the limit is {} blocks until the kernel opts in to more", asked,
                              kPortableCluster),
                  "Set cudaFuncAttributeNonPortableClusterSizeAllowed, or use smaller clusters"};
  }
  return std::nullopt;
}

std::optional<Excess> check_local_memory(const LaunchRequest& /*launch*/, const LaunchLimits& limits) {
  if (limits.kernel_local_bytes <= kMostLocalBytes) return std::nullopt;
  return Excess{
      fmt::format("{} bytes of local memory for each thread, but a thread can have only about 511 KiB",
                  format_count(limits.kernel_local_bytes)),
      "Move the kernel's large local arrays to a buffer"};
}

// The driver takes them in either of two ways.
std::optional<Excess> check_arguments(const Failure& failure) {
  if (failure.requests.empty() || failure.code != CUDA_ERROR_INVALID_VALUE) return std::nullopt;
  const auto& fields = failure.requests.back().fields;
  if (!fields.contains("extra")) return std::nullopt;
  const bool listed = fields.at("kernelparams").value != 0;
  const bool packed = fields.at("extra").value != 0;
  if (listed && packed)
    return Excess{"both kernelParams and extra, but only one may hold its arguments", "Pass null for extra"};
  if (listed || packed || !fields.contains("parameters")) return std::nullopt;
  return Excess{fmt::format("null for its arguments, but it takes {}", fields.at("parameters").value),
                "Pass an array with the address of each argument"};
}

// What the error itself says, where no value is past a limit that we know.
Excess from_error(const Failure& failure, const LaunchRequest& launch, const LaunchLimits& limits) {
  if (failure.code == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
    if (const std::uint64_t each = limits.kernel_resident_blocks; each != 0) {
      const std::string most = format_count(each * limits.multiprocessors);
      return {fmt::format("{} cooperative blocks, but only {} fit on the GPU at once: {} on each of its {} "
                          "multiprocessors",
                          format_count(volume(launch.shape.grid)), most, each, limits.multiprocessors),
              fmt::format("Launch at most {} blocks, as cudaOccupancyMaxActiveBlocksPerMultiprocessor tells, "
                          "and loop in the kernel",
                          most)};
    }
    return {fmt::format("{} cooperative blocks, more than fit on the GPU's {} multiprocessors at once",
                        format_count(volume(launch.shape.grid)), limits.multiprocessors),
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

Cause refusal(const Failure& failure, std::string_view deed, const Excess& excess) {
  return {.id = FindingId::bad_launch,
          .kind = without_numbers(excess.what),
          .summary = fmt::format("{} {} {}", kernel_name(failure), deed, excess.what),
          .fix = fmt::format("{} ({}).", excess.fix, failure.site.place)};
}

}  // namespace

std::optional<Cause> bad_launch(const Failure& failure) {
  if (!refuses_configuration(failure.code)) return std::nullopt;
  if (failure.attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    const std::optional<Excess> excess = check_shared_size(failure.bytes.value_or(0), failure.limits);
    return excess ? std::optional(refusal(failure, "asked for", *excess)) : std::nullopt;
  }
  if (!failure.launch) return std::nullopt;

  const LaunchRequest& launch = *failure.launch;
  std::optional<Excess> excess;
  for (const auto check :
       {check_dimensions, check_registers, check_shared_memory, check_cluster, check_local_memory}) {
    if (!excess) excess = check(launch, failure.limits);
  }
  if (!excess) excess = check_arguments(failure);
  Cause cause = refusal(failure, "did not run: it was launched with",
                        excess ? *excess : from_error(failure, launch, failure.limits));
  cause.rows = {{"launch", fmt::format("on {}, {}", failure.gpu, describe_shape(launch.shape))}};
  return cause;
}

}  // namespace cudatrace::explain
