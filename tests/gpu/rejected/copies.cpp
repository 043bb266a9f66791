// Copies and memsets.
#include "refused.h"

namespace {

constexpr auto kUp = cudaMemcpyHostToDevice;
constexpr auto kDown = cudaMemcpyDeviceToHost;
constexpr auto kNoKind = static_cast<cudaMemcpyKind>(7);
constexpr std::size_t kHugePitch = std::size_t{1} << 32;

void linear(char* device, char* host) {
  char* freed = device_bytes(64 * kMiB);
  cudaFree(freed);
  REFUSED(copy_kind, cudaMemcpy(device, host, 16, kNoKind));
  REFUSED(copy_null, cudaMemcpy(nullptr, host, 16, kUp));
  REFUSED(copy_null_source, cudaMemcpyAsync(device, nullptr, 16, kUp));
  REFUSED(copy_too_long, cudaMemcpy(device, host, kMiB + 4, kUp));
  REFUSED(copy_freed, cudaMemcpy(host, freed, 16, kDown));
  REFUSED(copy_backwards, cudaMemcpy(host, device, 16, kUp));
  REFUSED(copy_backwards_down, cudaMemcpy(device, host, 16, kDown));
  REFUSED(copy_host_as_device, cudaMemcpy(device, host, 16, cudaMemcpyDeviceToDevice));
  REFUSED(cu_copy_too_long, cuMemcpyDtoH(host, address(device), kMiB + 4));
  REFUSED(cu_copy_to_host, cuMemcpyHtoD(address(host), host, 16));
  REFUSED(peer_copy_device, cudaMemcpyPeer(device, 0, device + 64, 19, 16));
  REFUSED(peer_copy_too_long, cudaMemcpyPeerAsync(device + 64, 0, device, 0, kMiB));
  REFUSED(fill_too_long, cudaMemset(device, 0, kMiB + 4));
  REFUSED(fill_host, cudaMemsetAsync(host, 0, 16));
  REFUSED(cu_fill_misaligned, cuMemsetD32(address(device + 2), 0, 4));
  REFUSED(cu_fill_odd, cuMemsetD16Async(address(device + 1), 0, 4, nullptr));
  REFUSED(cu_fill_counts_bytes, cuMemsetD32(address(device), 0, kMiB));
}

void partly_pinned(char* device) {
  char* host = host_bytes(kMiB);
  cudaHostRegister(host + 8192, 8192, cudaHostRegisterDefault);
  REFUSED(pinned_head, cudaMemcpy(device, host + 8192, 20000, kUp));
  REFUSED(pinned_head_down, cudaMemcpyAsync(host + 12288, device, 20000, kDown));
  cudaHostRegister(host + 16384, 8192, cudaHostRegisterDefault);
  REFUSED(pinned_twice, cudaMemcpy(device, host + 8192, 16384, kUp));
  char* pinned = nullptr;
  cudaMallocHost(&pinned, 4096);
  REFUSED(pinned_too_long, cudaMemcpy(device, pinned, 5000, kUp));
}

void flat(char* device, char* host) {
  REFUSED(rows_source_pitch, cudaMemcpy2D(device, 512, host, 100, 400, 8, kUp));
  REFUSED(rows_destination_pitch, cudaMemcpy2DAsync(device, 100, host, 512, 400, 8, kUp));
  REFUSED(rows_huge_pitch, cudaMemcpy2D(device, kHugePitch, host, 512, 400, 2, kUp));
  REFUSED(rows_too_many, cudaMemcpy2D(device, 1024, host, 400, 400, 1500, kUp));
  REFUSED(rows_kind, cudaMemcpy2D(device, 512, host, 512, 400, 8, kNoKind));
  REFUSED(rows_null, cudaMemcpy2D(nullptr, 512, host, 512, 400, 8, kUp));
  REFUSED(rows_backwards, cudaMemcpy2D(host, 512, device, 512, 400, 8, kUp));
  REFUSED(fill_rows_pitch, cudaMemset2D(device, 100, 0, 400, 8));
  REFUSED(fill_rows_too_many, cudaMemset2DAsync(device, 1024, 0, 400, 1500));
  REFUSED(cu_fill_rows_pitch, cuMemsetD2D32(address(device), 400, 0, 400, 8));
  REFUSED(cu_fill_rows_odd_pitch, cuMemsetD2D32(address(device), 402, 0, 100, 8));
  REFUSED(fill_box_pitch, cudaMemset3D({device, 100, 100, 8}, 0, {400, 8, 8}));
  REFUSED(fill_box_height, cudaMemset3D({device, 512, 400, 8}, 0, {400, 9, 8}));
  REFUSED(fill_box_too_deep, cudaMemset3D({device, 512, 400, 8}, 0, {400, 8, 300}));

  CUDA_MEMCPY2D rows{};
  rows.srcMemoryType = CU_MEMORYTYPE_HOST;
  rows.srcHost = host;
  rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  rows.dstDevice = address(device);
  rows.srcPitch = rows.dstPitch = 512;
  rows.WidthInBytes = 400;
  rows.Height = 8;
  REFUSED(cu_rows_pitch, cuMemcpy2D(WITH(rows, it.srcPitch = 100)));
  REFUSED(cu_rows_zero_pitch, cuMemcpy2D(WITH(rows, it.dstPitch = 0, it.Height = 3000)));
  REFUSED(cu_rows_offset, cuMemcpy2DAsync(WITH(rows, it.dstXInBytes = 200), nullptr));
  REFUSED(cu_rows_type, cuMemcpy2D(WITH(rows, it.dstMemoryType = CUmemorytype{})));
  REFUSED(cu_rows_wrong_member, cuMemcpy2D(WITH(rows, it.srcMemoryType = CU_MEMORYTYPE_DEVICE)));
  REFUSED(cu_rows_too_many, cuMemcpy2DUnaligned(WITH(rows, it.dstY = 2045)));
}

void boxes(char* device, char* host) {
  const cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
  const cudaChannelFormatDesc bytes = cudaCreateChannelDesc<char>();
  cudaArray_t volume = nullptr, small = nullptr, image = nullptr;
  cudaMalloc3DArray(&volume, &floats, {100, 8, 8});
  cudaMalloc3DArray(&small, &bytes, {100, 8, 8});
  cudaMallocArray(&image, &floats, 100, 8);
  REFUSED(array_rows_too_wide, cudaMemcpy2DToArray(image, 0, 0, host, 512, 404, 8, kUp));
  REFUSED(array_rows_too_high, cudaMemcpy2DFromArray(host, 512, image, 0, 4, 400, 8, kDown));
  REFUSED(array_rows_pitch, cudaMemcpy2DToArray(image, 0, 0, host, 100, 400, 8, kUp));
  REFUSED(array_rows_kind, cudaMemcpy2DToArray(image, 0, 0, host, 512, 400, 8, kDown));

  cudaMemcpy3DParms box{};
  box.srcPtr = {host, 512, 100, 8};
  box.dstPtr = {device, 512, 100, 8};
  box.extent = {400, 8, 8};
  box.kind = kUp;
  REFUSED(box_pitch, cudaMemcpy3D(WITH(box, it.srcPtr.pitch = 100)));
  REFUSED(box_height, cudaMemcpy3DAsync(WITH(box, it.dstPtr.ysize = 4)));
  REFUSED(box_offset, cudaMemcpy3D(WITH(box, it.dstPos.x = 200)));
  REFUSED(box_too_deep, cudaMemcpy3D(WITH(box, it.extent.depth = 300)));
  REFUSED(box_kind, cudaMemcpy3D(WITH(box, it.kind = kNoKind)));
  REFUSED(box_two_destinations, cudaMemcpy3D(WITH(box, it.dstArray = volume)));
  REFUSED(box_no_source, cudaMemcpy3D(WITH(box, it.srcPtr = {})));
  box.dstPtr = {};
  box.dstArray = volume;
  REFUSED(box_width_in_bytes, cudaMemcpy3D(&box));
  box.extent.width = 100;
  REFUSED(box_array_too_deep, cudaMemcpy3D(WITH(box, it.dstPos.z = 1)));
  box.kind = cudaMemcpyDeviceToDevice;
  REFUSED(box_element_sizes, cudaMemcpy3D(WITH(box, it.srcPtr = {}, it.srcArray = small)));

  cudaMemcpy3DPeerParms peer{};
  peer.srcPtr = {device + 65536, 512, 100, 8};
  peer.dstPtr = {device, 512, 100, 8};
  peer.extent = {400, 8, 8};
  REFUSED(peer_box_pitch, cudaMemcpy3DPeer(WITH(peer, it.dstPtr.pitch = 100)));
  REFUSED(peer_box_device, cudaMemcpy3DPeer(WITH(peer, it.srcDevice = 19)));

  CUDA_MEMCPY3D raw{};
  raw.srcMemoryType = CU_MEMORYTYPE_HOST;
  raw.srcHost = host;
  raw.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  raw.dstDevice = address(device);
  raw.srcPitch = raw.dstPitch = 512;
  raw.WidthInBytes = 400;
  raw.srcHeight = raw.dstHeight = raw.Height = raw.Depth = 8;
  REFUSED(cu_box_height, cuMemcpy3D(WITH(raw, it.srcHeight = 4)));
}

void batches(char* device, char* host) {
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  struct Batch {
    void* to[3];
    const void* from[3];
    std::size_t sizes[3] = {64, 64, 64};
    cudaMemcpyAttributes attributes[2] = {{cudaMemcpySrcAccessOrderStream}, {cudaMemcpySrcAccessOrderStream}};
    std::size_t firsts[2] = {0, 1};
    std::size_t count = 3;
    std::size_t attribute_count = 2;
    cudaStream_t stream;
  } batch{.to = {device, device + 64, device + 128}, .from = {host, host, host}, .stream = stream};
  const auto copy = [](Batch* it) {
    return cudaMemcpyBatchAsync(it->to, it->from, it->sizes, it->count, it->attributes, it->firsts,
                                it->attribute_count, it->stream);
  };
  REFUSED(batch_default_stream, copy(WITH(batch, it.stream = nullptr)));
  REFUSED(batch_order, copy(WITH(batch, it.attributes[1] = {})));
  REFUSED(batch_first_index, copy(WITH(batch, it.firsts[0] = 1, it.firsts[1] = 2)));
  REFUSED(batch_last_index, copy(WITH(batch, it.firsts[1] = 3)));
  REFUSED(batch_index_order, copy(WITH(batch, it.firsts[1] = 0)));
  REFUSED(batch_no_attributes, copy(WITH(batch, it.attribute_count = 0)));
  REFUSED(batch_empty, copy(WITH(batch, it.count = 0)));
  REFUSED(batch_empty_copy, copy(WITH(batch, it.sizes[1] = 0)));
  REFUSED(batch_null, copy(WITH(batch, it.to[1] = nullptr)));
  REFUSED(batch_too_long, copy(WITH(batch, it.sizes[2] = kMiB)));

  cudaMemcpy3DBatchOp box{};
  box.src.type = box.dst.type = cudaMemcpyOperandTypePointer;
  box.src.op.ptr = {host, 512, 8};
  box.dst.op.ptr = {device, 512, 8};
  box.extent = {400, 8, 8};
  box.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  REFUSED(box_batch_row, cudaMemcpy3DBatchAsync(1, WITH(box, it.dst.op.ptr.rowLength = 100), 0, stream));
  REFUSED(box_batch_layer, cudaMemcpy3DBatchAsync(1, WITH(box, it.src.op.ptr.layerHeight = 4), 0, stream));
  REFUSED(box_batch_order, cudaMemcpy3DBatchAsync(1, WITH(box, it.srcAccessOrder = {}), 0, stream));
  REFUSED(box_batch_empty, cudaMemcpy3DBatchAsync(1, WITH(box, it.extent.depth = 0), 0, stream));
  REFUSED(box_batch_flags, cudaMemcpy3DBatchAsync(1, &box, 5, stream));
}

}  // namespace

void copies() {
  char* device = device_bytes(kMiB);
  char* host = host_bytes(8 * kMiB);
  linear(device, host);
  partly_pinned(device);
  flat(device, host);
  boxes(device, host);
  batches(device, host);
}
