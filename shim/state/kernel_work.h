// The record of a kernel, from what a launch or a graph's node gives the driver.
#pragma once

#include "state/modules.h"

namespace cudatrace::state {

inline LaunchAttribute record_of(const CUlaunchAttribute& attribute) {
  LaunchAttribute record{attribute.id};
  std::memcpy(record.value.data(), &attribute.value, sizeof(record.value));
  return record;
}

inline LaunchShape shape_of(const CUDA_KERNEL_NODE_PARAMS& node) {
  return {{node.gridDimX, node.gridDimY, node.gridDimZ},
          {node.blockDimX, node.blockDimY, node.blockDimZ},
          node.sharedMemBytes};
}

inline Work kernel_work(CUfunction function, const LaunchShape& shape, void** parameters, void** extra) {
  Work work{.kind = WorkKind::kernel, .kernel = kernel_of(function), .shape = shape};
  if (work.kernel != nullptr) work.arguments = copy_arguments(*work.kernel, parameters, extra);
  return work;
}

}  // namespace cudatrace::state
