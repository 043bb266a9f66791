#include "instrument/guard_pages.h"

#include "driver/scopes.h"
#include "state/ledger.h"

namespace cudatrace::instrument::guard {
namespace {

constexpr std::uint64_t kGap = state::Guarding::kGap;

}  // namespace

std::optional<PageKind> page_kind_of(int device) {
  const auto has = [&](CUdevice_attribute attribute) {
    return driver::device_attribute(attribute, device).value_or(0) != 0;
  };
  if (!has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) return std::nullopt;
  PageKind kind{{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, {device}}}};
  // What cudaMalloc gives can go to another process or to a network card, and nothing says beforehand if it
  // will.
  if (has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
    kind.properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  kind.properties.allocFlags.gpuDirectRDMACapable =
      has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) ? 1 : 0;
  const CUresult result = CT_DRIVER(cuMemGetAllocationGranularity)(&kind.bytes, &kind.properties,
                                                                   CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  return result == CUDA_SUCCESS && kind.bytes != 0 && kGap % kind.bytes == 0 ? std::optional(kind)
                                                                             : std::nullopt;
}

std::optional<Pages> Pages::create(const PageKind& kind, std::uint64_t bytes) {
  const driver::RelaxedCapture relaxed;
  CUmemGenericAllocationHandle memory = 0;
  if (CT_DRIVER(cuMemCreate)(&memory, bytes, &kind.properties, 0) != CUDA_SUCCESS) return std::nullopt;
  return map(memory, bytes, kind.properties.location.id);
}

std::optional<Pages> Pages::map(CUmemGenericAllocationHandle memory, std::uint64_t bytes, int device) {
  if (CUdeviceptr reserved = 0;
      CT_DRIVER(cuMemAddressReserve)(&reserved, bytes + 2 * kGap, 0, 0, 0) == CUDA_SUCCESS) {
    const Pages pages{reserved + kGap, bytes, memory};
    if (CT_DRIVER(cuMemMap)(pages.first, bytes, 0, memory, 0) == CUDA_SUCCESS) {
      if (pages.open_to(device)) return pages;
      CT_DRIVER(cuMemUnmap)(pages.first, bytes);
    }
    pages.unreserve();
  }
  CT_DRIVER(cuMemRelease)(memory);
  return std::nullopt;
}

bool Pages::open_to(int device) const {
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, {device}}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return CT_DRIVER(cuMemSetAccess)(first, bytes, &access, 1) == CUDA_SUCCESS;
}

void Pages::unmap() const {
  const driver::RelaxedCapture relaxed;
  CT_DRIVER(cuMemUnmap)(first, bytes);
  CT_DRIVER(cuMemRelease)(memory);
}

void Pages::unreserve() const { CT_DRIVER(cuMemAddressFree)(first - kGap, bytes + 2 * kGap); }

}  // namespace cudatrace::instrument::guard
