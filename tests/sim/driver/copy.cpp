// Copies and memsets. A range is checked when the call is made, and faults if it is gone when its turn comes.
#include <cstring>

#include "capture.h"
#include "memory.h"

namespace sim {
namespace {

enum class Wait { no, yes };
enum class Route { plain, peer };

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

bool can_reach(const Context& context, CUdeviceptr address, size_t bytes, Route route) {
  // Without peer access, only the peer calls can copy another GPU's virtual memory.
  if (is_on_a_gpu(address, bytes) && (route == Route::peer || !is_reserved(address))) return true;
  // A copy that starts in registered memory must end there.
  return is_driver_address(address) || is_mapped(context, address, 1) ? is_mapped(context, address, bytes)
                                                                      : address != 0;
}

void copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle, Wait wait,
          Route route = Route::plain) {
  Stream& stream = stream_at(handle);
  if (wait == Wait::yes) forbid_while_capturing(stream);
  Context* context = stream.context;
  const auto valid = [=] {
    return can_reach(*context, to, bytes, route) && can_reach(*context, from, bytes, route);
  };
  require(valid(), CUDA_ERROR_INVALID_VALUE, "Copy is larger than memobj size");
  dispatch(stream, CU_GRAPH_NODE_TYPE_MEMCPY, [=](Progress&) {
    if (!valid()) return CUDA_ERROR_ILLEGAL_ADDRESS;
    std::memmove(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes);
    return CUDA_SUCCESS;
  });
  if (wait == Wait::yes) wait_for(*context, end_of(stream));
}

}  // namespace
}  // namespace sim

using namespace sim;

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return call([&] { copy(to, from, bytes, nullptr, Wait::yes); });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return call([&] {
    require(is_driver_address(to));
    copy(to, address_of(from), bytes, nullptr, Wait::yes);
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return call([&] {
    require(is_driver_address(from));
    copy(address_of(to), from, bytes, nullptr, Wait::yes);
  });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return call([&] { copy(to, from, bytes, nullptr, Wait::no); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call([&] { copy(to, from, bytes, stream, Wait::no); });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                           size_t bytes, CUstream stream) {
  return call([&] {
    require(is_mapped(lookup<Context>(to_context), to, bytes) &&
            is_mapped(lookup<Context>(from_context), from, bytes));
    copy(to, from, bytes, stream, Wait::no, Route::peer);
  });
}

// Row by row. As in the real driver, rows that leave a mapping are not refused, and fault.
CUresult cuMemcpy2D(const CUDA_MEMCPY2D* rows) {
  return call([&] {
    require(rows->srcMemoryType == CU_MEMORYTYPE_HOST && rows->dstMemoryType == CU_MEMORYTYPE_DEVICE,
            CUDA_ERROR_NOT_SUPPORTED, "The simulator copies rows only from the host to the device");
    const CUdeviceptr to = rows->dstDevice + rows->dstY * rows->dstPitch + rows->dstXInBytes;
    const CUdeviceptr from = address_of(rows->srcHost) + rows->srcY * rows->srcPitch + rows->srcXInBytes;
    Context& context = healthy_context();
    if (!is_mapped(context, to, (rows->Height - 1) * rows->dstPitch + rows->WidthInBytes)) {
      require(is_reserved(to));
      return context.fail(CUDA_ERROR_LAUNCH_FAILED);
    }
    for (size_t row = 0; row < rows->Height; ++row)
      copy(to + row * rows->dstPitch, from + row * rows->srcPitch, rows->WidthInBytes, nullptr, Wait::yes);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream handle) {
  return call([&] {
    Stream& stream = stream_at(handle);
    const Context* context = stream.context;
    require(is_mapped(*context, to, bytes));
    dispatch(stream, CU_GRAPH_NODE_TYPE_MEMSET, [=](Progress&) {
      if (!is_mapped(*context, to, bytes)) return CUDA_ERROR_ILLEGAL_ADDRESS;
      std::memset(reinterpret_cast<void*>(to), value, bytes);
      return CUDA_SUCCESS;
    });
  });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) {
  return cuMemsetD8Async(to, value, bytes, nullptr);
}
