#include "instrument/markers.h"

#include <fmt/core.h>

#include "base/options.h"
#include "driver/driver.h"
#include "driver/errors.h"
#include "report/report.h"
#include "state/context.h"

namespace cudatrace::instrument {
namespace {

CUresult launch_marker(const state::Stream& stream, state::Marker marker, bool early) {
  CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  attribute.value.programmaticStreamSerializationAllowed = 1;
  CUdeviceptr word = stream.address_of(marker);
  unsigned blocks = stream.context->multiprocessors;
  std::array<void*, 3> arguments = {&word, &marker.value, &blocks};
  CUfunction kernel = stream.context->mark_kernel;
  if (!early)
    return CT_DRIVER(cuLaunchKernel)(kernel, blocks, 1, 1, 1, 1, 1, 0, stream.handle, arguments.data(),
                                     nullptr);
  const CUlaunchConfig configuration{blocks, 1, 1, 1, 1, 1, 0, stream.handle, &attribute, 1};
  return CT_DRIVER(cuLaunchKernelEx)(&configuration, kernel, arguments.data(), nullptr);
}

}  // namespace

// A stream write costs the host little, and the GPU a pause. A kernel that is launched early is the
// other way round. So the side that is ahead pays; docs/architecture.md has the figures.
[[gnu::hot]] std::optional<state::Marker> queue_marker(state::Stream& stream,
                                                       const state::Stream::Opening& opening,
                                                       WorkKind after) {
  if (!opening.marker) return std::nullopt;
  state::Marker marker = *opening.marker;
  const state::Context& context = *stream.context;
  const bool kernels = context.mark_kernel != nullptr && options().marker_kernels;
  if (opening.backlog && kernels && context.programmatic_launch && after == WorkKind::kernel &&
      launch_marker(stream, marker, true) == CUDA_SUCCESS) {
    marker.early = true;
    return marker;
  }
  const CUresult result =
      CT_DRIVER(cuStreamWriteValue32)(stream.handle, stream.address_of(marker), marker.value, 0);
  if (result == CUDA_SUCCESS) return marker;
  if (driver::find_fault(result) != nullptr || result == CUDA_ERROR_DEINITIALIZED) return std::nullopt;
  // Drivers before CUDA 11.7 have no stream writes unless the administrator enables them.
  if (kernels && launch_marker(stream, marker, false) == CUDA_SUCCESS) return marker;
  report::complain(
      fmt::format("cannot queue markers ({}), so faults will get only suspects", driver::error_name(result)));
  return std::nullopt;
}

}  // namespace cudatrace::instrument
