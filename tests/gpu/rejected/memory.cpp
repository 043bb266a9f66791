// Allocation, registration, managed memory, pools and virtual memory.
#include <sys/mman.h>

#include "refused.h"

namespace {

void allocation(char* device, char* host) {
  void* made = nullptr;
  CUdeviceptr raw = 0;
  std::size_t pitch = 0;
  char* pinned = nullptr;
  cudaMallocHost(&pinned, 4096);
  REFUSED(allocate_to_null, cudaMalloc(nullptr, 16));
  REFUSED(pinned_to_null, cudaMallocHost(nullptr, 16));
  REFUSED(pitch_too_much, cudaMallocPitch(&made, &pitch, kMiB, kMiB));
  REFUSED(allocate_too_much, cudaMalloc(&made, kMiB * kMiB));
  REFUSED(cu_allocate_nothing, cuMemAlloc(&raw, 0));
  REFUSED(cu_pitch_element, cuMemAllocPitch(&raw, &pitch, 400, 8, 2));
  REFUSED(cu_pitch_nothing, cuMemAllocPitch(&raw, &pitch, 0, 8, 4));
  REFUSED(pinned_flags, cudaHostAlloc(&made, 4096, 0x40));
  REFUSED(managed_flags, cudaMallocManaged(&made, 4096, 0));
  REFUSED(cu_managed_nothing, cuMemAllocManaged(&raw, 0, CU_MEM_ATTACH_GLOBAL));
  REFUSED(free_inside, cudaFree(device + 256));
  REFUSED(free_host, cudaFree(host));
  REFUSED(free_pinned, cudaFree(pinned));
  REFUSED(free_device_as_pinned, cudaFreeHost(device));
  REFUSED(free_host_in_stream, cudaFreeAsync(host, nullptr));
  cudaIpcMemHandle_t handle;
  REFUSED(share_host, cudaIpcGetMemHandle(&handle, host));
  REFUSED(share_pinned, cudaIpcGetMemHandle(&handle, pinned));
  cudaMallocAsync(&made, 4096, nullptr);
  REFUSED(share_pooled, cudaIpcGetMemHandle(&handle, made));
  cudaMallocManaged(&made, 4096);
  REFUSED(share_managed, cudaIpcGetMemHandle(&handle, made));
  REFUSED(open_flags, cudaIpcOpenMemHandle(&made, {}, 6));
  REFUSED(register_pinned, cudaHostRegister(pinned, 4096, 0));
  REFUSED(unregister_pinned, cudaHostUnregister(pinned));
}

void registration(char* device, char* host) {
  void* made = nullptr;
  char* fixed = host_bytes(8192);
  mprotect(fixed, 8192, PROT_READ);
  char* holed = host_bytes(16384);
  mprotect(holed + 8192, 8192, PROT_NONE);
  REFUSED(register_null, cudaHostRegister(nullptr, 4096, 0));
  REFUSED(register_nothing, cudaHostRegister(host, 0, 0));
  REFUSED(register_flags, cudaHostRegister(host, 4096, 0x40));
  REFUSED(register_device, cudaHostRegister(device, 4096, 0));
  REFUSED(register_read_only, cudaHostRegister(fixed, 8192, 0));
  REFUSED(register_past_end, cudaHostRegister(holed, 16384, 0));
  REFUSED(unregister_unknown, cudaHostUnregister(host));
  REFUSED(map_unregistered, cudaHostGetDevicePointer(&made, host, 0));
  cudaHostRegister(host + 8192, 8192, 0);
  REFUSED(register_again, cudaHostRegister(host + 8192, 8192, 0));
  REFUSED(register_overlap, cudaHostRegister(host, 12288, 0));
  REFUSED(unregister_inside, cudaHostUnregister(host + 12288));
  REFUSED(free_registered, cudaFreeHost(host + 8192));
  REFUSED(map_flags, cudaHostGetDevicePointer(&made, host + 8192, 1));
}

void managed(char* device, char* host) {
  char* data = nullptr;
  cudaMallocManaged(&data, 4096);
  const cudaMemLocation gpu{cudaMemLocationTypeDevice, 0};
  REFUSED(prefetch_device, cudaMemPrefetchAsync(device, 4096, gpu, 0));
  REFUSED(prefetch_host, cudaMemPrefetchAsync(host, 4096, gpu, 0));
  REFUSED(prefetch_too_long, cudaMemPrefetchAsync(data, 8 * kMiB, gpu, 0));
  REFUSED(prefetch_nothing, cudaMemPrefetchAsync(data, 0, gpu, 0));
  REFUSED(prefetch_flags, cudaMemPrefetchAsync(data, 4096, gpu, 1));
  REFUSED(prefetch_nowhere, cudaMemPrefetchAsync(data, 4096, {}, 0));
  REFUSED(prefetch_ordinal, cudaMemPrefetchAsync(data, 4096, {cudaMemLocationTypeDevice, 19}, 0));
  REFUSED(advise_device, cudaMemAdvise(device, 4096, cudaMemAdviseSetReadMostly, gpu));
  REFUSED(advise_unknown, cudaMemAdvise(data, 4096, cudaMemoryAdvise{}, gpu));
  REFUSED(attach_device, cudaStreamAttachMemAsync(cudaStreamPerThread, device));
  REFUSED(attach_part, cudaStreamAttachMemAsync(cudaStreamPerThread, data, 100));
}

void pools() {
  cudaMemPool_t pool = nullptr;
  cudaMemPoolProps good{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}};
  constexpr auto kFile = cudaMemHandleTypePosixFileDescriptor;
  REFUSED(pool_type, cudaMemPoolCreate(&pool, WITH(good, it.allocType = {})));
  REFUSED(pool_nowhere, cudaMemPoolCreate(&pool, WITH(good, it.location = {})));
  REFUSED(pool_ordinal, cudaMemPoolCreate(&pool, WITH(good, it.location.id = 19)));
  REFUSED(pool_reserved, cudaMemPoolCreate(&pool, WITH(good, it.reserved[20] = 7)));
  REFUSED(pool_shared_host, cudaMemPoolCreate(&pool, WITH(good, it.location.type = cudaMemLocationTypeHost,
                                                          it.handleTypes = kFile)));
  cudaMemPoolCreate(&pool, WITH(good, it.maxSize = 32 * kMiB));
  void* made = nullptr;
  int file = 0;
  unsigned long long value = 5;
  REFUSED(pool_full, cudaMallocFromPoolAsync(&made, 256 * kMiB, pool, nullptr));
  REFUSED(pool_export, cudaMemPoolExportToShareableHandle(&file, pool, kFile, 0));
  REFUSED(pool_read_only, cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &value));
  REFUSED(pool_watermark, cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &value));
  cudaMemAccessDesc access{good.location, cudaMemAccessFlagsProtReadWrite};
  REFUSED(pool_access_ordinal, cudaMemPoolSetAccess(pool, WITH(access, it.location.id = 19), 1));
  REFUSED(pool_access_nowhere, cudaMemPoolSetAccess(pool, WITH(access, it.location = {}), 1));
  cudaDeviceGetDefaultMemPool(&pool, 0);
  REFUSED(pool_destroy_default, cudaMemPoolDestroy(pool));
}

}  // namespace

void memory() {
  char* device = device_bytes(kMiB);
  allocation(device, host_bytes(kMiB));
  registration(device, host_bytes(kMiB));
  managed(device, host_bytes(kMiB));
  pools();
}

void virtual_memory() {
  constexpr std::size_t kPiece = 2 * kMiB;
  CUmemAllocationProp good{CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle piece = 0;
  CUdeviceptr range = 0;
  REFUSED(create_size, cuMemCreate(&piece, 1000000, &good, 0));
  REFUSED(create_nothing, cuMemCreate(&piece, 0, &good, 0));
  REFUSED(create_flags, cuMemCreate(&piece, kPiece, &good, 1));
  REFUSED(create_type, cuMemCreate(&piece, kPiece, WITH(good, it.type = {}), 0));
  REFUSED(create_nowhere, cuMemCreate(&piece, kPiece, WITH(good, it.location = {}), 0));
  REFUSED(create_ordinal, cuMemCreate(&piece, kPiece, WITH(good, it.location.id = 19), 0));
  REFUSED(reserve_size, cuMemAddressReserve(&range, 1000000, 0, 0, 0));
  REFUSED(reserve_pages, cuMemAddressReserve(&range, 8192, 0, 0, 0));
  REFUSED(reserve_alignment, cuMemAddressReserve(&range, kPiece, 3 * kPiece, 0, 0));
  REFUSED(reserve_hint, cuMemAddressReserve(&range, kPiece, 0, 0x100000100, 0));
  REFUSED(reserve_flags, cuMemAddressReserve(&range, kPiece, 0, 0, 0x100));
  cuMemCreate(&piece, 2 * kPiece, &good, 0);
  cuMemAddressReserve(&range, 8 * kPiece, 0, 0, 0);
  REFUSED(vm_map_size, cuMemMap(range, 1000000, 0, piece, 0));
  REFUSED(vm_map_address, cuMemMap(range + 4096, 2 * kPiece, 0, piece, 0));
  REFUSED(vm_map_offset, cuMemMap(range, kPiece, kPiece, piece, 0));
  REFUSED(vm_map_too_long, cuMemMap(range, 3 * kPiece, 0, piece, 0));
  REFUSED(vm_map_unreserved, cuMemMap(kMiB * kMiB, 2 * kPiece, 0, piece, 0));
  REFUSED(vm_map_flags, cuMemMap(range, 2 * kPiece, 0, piece, 1));
  CUmemAccessDesc access{good.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  REFUSED(vm_access_unmapped, cuMemSetAccess(range + 4 * kPiece, kPiece, &access, 1));
  cuMemMap(range, 2 * kPiece, 0, piece, 0);
  REFUSED(vm_map_again, cuMemMap(range + kPiece, 2 * kPiece, 0, piece, 0));
  REFUSED(vm_access_too_long, cuMemSetAccess(range, 3 * kPiece, &access, 1));
  REFUSED(vm_access_size, cuMemSetAccess(range, 1000000, &access, 1));
  REFUSED(vm_access_part, cuMemSetAccess(range, kPiece, &access, 1));
  REFUSED(vm_access_nowhere, cuMemSetAccess(range, 2 * kPiece, WITH(access, it.location = {}), 1));
  REFUSED(vm_access_ordinal, cuMemSetAccess(range, 2 * kPiece, WITH(access, it.location.id = 19), 1));
  REFUSED(vm_unmap_part, cuMemUnmap(range, kPiece));
  REFUSED(vm_free_mapped, cuMemAddressFree(range, 8 * kPiece));
  int file = 0;
  REFUSED(vm_export, cuMemExportToShareableHandle(&file, piece, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
}
