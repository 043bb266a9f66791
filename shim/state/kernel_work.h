// The record of a kernel, from what a launch or a graph's node gives the driver.
#pragma once

#include <algorithm>

#include "base/prefetch.h"
#include "state/modules.h"
#include "state/thread.h"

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

// Before a launch: the driver's time is enough to fetch the buffer that kernel_work() will fill.
inline void prefetch_for_arguments(CUfunction function) {
  const Thread& thread = Thread::current();
  const auto known = thread.kernels.find(function);
  if (known == thread.kernels.end() || known->second->parameters.empty()) return;
  const Parameter& last = known->second->parameters.back();
  prefetch_for_writing(reinterpret_cast<std::uintptr_t>(thread.spare_arguments.data()),
                       std::min<std::size_t>(thread.spare_arguments.capacity(), last.offset + last.size));
}

inline Work kernel_work(CUfunction function, const LaunchShape& shape, void** parameters, void** extra) {
  Work work{.kind = WorkKind::kernel, .kernel = kernel_of(function), .shape = shape};
  if (work.kernel != nullptr) work.arguments = copy_arguments(*work.kernel, parameters, extra);
  return work;
}

}  // namespace cudatrace::state
