#include "launch.h"

#include <cstring>
#include <span>

#include "capture.h"
#include "counters.h"

namespace sim {
namespace {

constexpr unsigned kMaxClusterBlocks = 8;

bool within(unsigned x, unsigned y, unsigned z, const int (&limits)[3]) {
  // Zero wraps around, and so is refused too.
  return x - 1 < unsigned(limits[0]) && y - 1 < unsigned(limits[1]) && z - 1 < unsigned(limits[2]);
}

void check_configuration(const Function& function, const CUDA_KERNEL_NODE_PARAMS& p) {
  const int threads = p.blockDimX * p.blockDimY * p.blockDimZ;
  require(within(p.gridDimX, p.gridDimY, p.gridDimZ, kMaxGrid), CUDA_ERROR_INVALID_VALUE,
          "A grid dimension is zero or exceeds its maximum value");
  require(within(p.blockDimX, p.blockDimY, p.blockDimZ, kMaxBlock) && threads <= kMaxThreadsPerBlock,
          CUDA_ERROR_INVALID_VALUE, "A block dimension is zero or exceeds its maximum value");
  require(threads <= function.behaviour->launch_bound);
  require(threads <= function.behaviour->max_threads(), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  require(p.sharedMemBytes <= unsigned(function.max_dynamic_shared_bytes));
}

std::vector<char> pack_arguments(const Behaviour& behaviour, void** pointers, void** extra) {
  std::vector<char> packed(behaviour.argument_bytes());
  if (packed.empty()) return packed;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER) continue;
    std::memcpy(packed.data(), extra[1], packed.size());
    return packed;
  }
  require(pointers != nullptr);
  for (const Parameter& parameter : behaviour.parameters) {
    std::memcpy(&packed[parameter.offset], *pointers++, parameter.size);
  }
  return packed;
}

void check_cooperative(const CUDA_KERNEL_NODE_PARAMS& p) {
  require(std::uint64_t{p.gridDimX} * p.gridDimY * p.gridDimZ <= kMultiprocessors * kBlocksPerMultiprocessor,
          CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
}

void check_attribute(const CUlaunchAttribute& attribute, const CUDA_KERNEL_NODE_PARAMS& p) {
  if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative != 0)
    check_cooperative(p);
  if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) return;
  const auto& cluster = attribute.value.clusterDim;
  require(cluster.x * cluster.y * cluster.z - 1 < kMaxClusterBlocks && p.gridDimX % cluster.x == 0 &&
              p.gridDimY % cluster.y == 0 && p.gridDimZ % cluster.z == 0,
          CUDA_ERROR_INVALID_CLUSTER_SIZE);
}

void launch(CUstream handle, const CUDA_KERNEL_NODE_PARAMS& parameters, bool dependent = false) {
  Stream& stream = stream_at(handle);
  stream.context->require_healthy();
  Launch work = prepare_launch(*stream.context, parameters);
  if (is_capturing(stream)) {
    set_kernel(capture_node(stream, CU_GRAPH_NODE_TYPE_KERNEL), parameters, std::move(work));
  } else {
    submit_launch(stream, std::move(work), dependent);
  }
}

}  // namespace

Launch prepare_launch(const Context& context, const CUDA_KERNEL_NODE_PARAMS& parameters) {
  const void* handle = parameters.func != nullptr ? static_cast<void*>(parameters.func) : parameters.kern;
  const Function& function = launchable(handle, context.device);
  const Context* owner = function.module->context;
  require(owner == nullptr || owner == &context, CUDA_ERROR_INVALID_HANDLE);
  check_configuration(function, parameters);
  return {&context, function.behaviour,
          pack_arguments(*function.behaviour, parameters.kernelParams, parameters.extra),
          cubin_for(function.module->image, device_at(context.device))};
}

}  // namespace sim

using namespace sim;

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  return call([&] {
    launch(stream,
           {function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, arguments, extra});
  });
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z,
                                   unsigned shared_bytes, CUstream stream, void** arguments) {
  return call([&] {
    const CUDA_KERNEL_NODE_PARAMS parameters{function, grid_x,  grid_y,       grid_z,   block_x,
                                             block_y,  block_z, shared_bytes, arguments};
    check_cooperative(parameters);
    launch(stream, parameters);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  return call([&] {
    require(config != nullptr);
    const CUDA_KERNEL_NODE_PARAMS parameters{
        function,          config->gridDimX,  config->gridDimY,       config->gridDimZ, config->blockDimX,
        config->blockDimY, config->blockDimZ, config->sharedMemBytes, arguments,        extra};
    bool dependent = false;
    for (const auto& attribute : std::span(config->attrs, config->numAttrs)) {
      check_attribute(attribute, parameters);
      dependent |= attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                   attribute.value.programmaticStreamSerializationAllowed != 0;
    }
    launch(config->hStream, parameters, dependent);
  });
}
