#include "memory.h"

#include <map>
#include <set>

#include <sys/mman.h>
#include <unistd.h>

#include "capture.h"
#include "device.h"
#include "evidence.h"

namespace sim {
namespace {

constexpr size_t kArenaBytes = size_t{256} << 30;
constexpr size_t kPageBytes = 4096;
constexpr size_t kGranularity = 2 << 20;

enum class Kind { device, managed, pinned, registered, reserved };

struct Block {
  size_t bytes;
  Kind kind;
  const Context* context;      // null for a reserved range, which outlives contexts
  std::set<CUdevice> peers{};  // that cuMemSetAccess has opened a mapping to
};

using Blocks = std::map<CUdeviceptr, Block>;

// Ranges that cuMemMap placed inside reserved ones.
struct Mappings : Blocks {};

// What cuMemCreate makes.
struct PhysicalMemory {
  size_t bytes = 0;
  CUdevice device = 0;
  CUdeviceptr mapped_at = 0;
  int file = -1;  // holds its bytes once it is shared with another process
  bool imported = false;
};

// Which GPUs may reach the plain allocations of which.
struct PeerAccess : std::set<std::pair<CUdevice, CUdevice>> {};

// One reservation, as the real driver has, so that a freed address never turns into ordinary host memory.
CUdeviceptr arena() {
  static void* const start =
      mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "The simulator cannot reserve its address space");
  return reinterpret_cast<CUdeviceptr>(start);
}

size_t whole_pages(size_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes; }

const Blocks::value_type* block_at(const Blocks& blocks, CUdeviceptr address) {
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return nullptr;
  --after;
  return address - after->first < after->second.bytes ? &*after : nullptr;
}

const Blocks::value_type* usable_block_at(CUdeviceptr address) {
  const auto* block = block_at(the<Blocks>(), address);
  return block != nullptr && block->second.kind == Kind::reserved ? block_at(the<Mappings>(), address)
                                                                  : block;
}

// As with the real driver, the host cannot read an address that is reserved or freed.
void set_backed(CUdeviceptr address, size_t bytes, bool backed) {
  mprotect(reinterpret_cast<void*>(address), bytes, backed ? PROT_READ | PROT_WRITE : PROT_NONE);
  if (!backed) madvise(reinterpret_cast<void*>(address), bytes, MADV_DONTNEED);
}

void map_file(CUdeviceptr address, const PhysicalMemory& memory) {
  require(mmap(reinterpret_cast<void*>(address), memory.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
               memory.file, 0) != MAP_FAILED);
}

PhysicalMemory& memory_at(CUmemGenericAllocationHandle handle) {
  return lookup<PhysicalMemory>(reinterpret_cast<void*>(handle));
}

void charge(Device& device, size_t bytes) {
  require(bytes <= device.total_bytes - device.used_bytes, CUDA_ERROR_OUT_OF_MEMORY);
  device.used_bytes += bytes;
}

// First fit, so freed addresses come back soon, as real ones do.
CUdeviceptr allocate(size_t bytes, Kind kind) {
  const Context* context = kind == Kind::reserved ? nullptr : &healthy_context();
  require(bytes > 0);
  require(bytes <= kArenaBytes, CUDA_ERROR_OUT_OF_MEMORY);
  auto& blocks = the<Blocks>();
  const size_t step = kind == Kind::reserved ? kGranularity : kPageBytes;
  const auto aligned = [=](CUdeviceptr value) { return (value + step - 1) / step * step; };
  CUdeviceptr address = aligned(arena());
  for (auto next = blocks.lower_bound(arena()); next != blocks.end() && next->first < address + bytes;
       ++next) {
    address = aligned(next->first + next->second.bytes);
  }
  require(is_driver_address(address + bytes - 1), CUDA_ERROR_OUT_OF_MEMORY);
  if (kind == Kind::device) charge(device_at(context->device), bytes);
  blocks.emplace(address, Block{bytes, kind, context});
  set_backed(address, bytes, kind != Kind::reserved);
  if (kind == Kind::device || kind == Kind::pinned) map_memory(context->device, address, whole_pages(bytes));
  return address;
}

// Like the real driver, it heeds a wish only for whole steps of addresses that the process does not use.
bool reserve_at(CUdeviceptr wish, size_t bytes) {
  constexpr size_t kStepBytes = 32 << 20;
  if (wish == 0 || (wish | bytes) % kStepBytes != 0 || setting("CUDASIM_HEED_ADDRESSES", 1) == 0)
    return false;
  void* const start = reinterpret_cast<void*>(wish);
  return mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1,
              0) == start &&
         the<Blocks>().emplace(wish, Block{bytes, Kind::reserved, nullptr}).second;
}

void release(CUdeviceptr address) {
  const auto entry = the<Blocks>().extract(address);
  if (!entry) return;
  unmap_memory(address);
  const Block& block = entry.mapped();
  if (block.kind == Kind::device) device_at(block.context->device).used_bytes -= block.bytes;
  if (block.kind != Kind::registered) set_backed(address, block.bytes, false);
}

bool starts_block(CUdeviceptr address, Kind kind) {
  const auto found = the<Blocks>().find(address);
  return found != the<Blocks>().end() && found->second.kind == kind;
}

CUdeviceptr allocate_now(size_t bytes, Kind kind) {
  forbid_unsafe_call();
  return allocate(bytes, kind);
}

// Freeing waits for the context's work, which may still use the block.
void release_when_idle(CUdeviceptr address, bool valid, CUresult error = CUDA_ERROR_INVALID_VALUE) {
  forbid_unsafe_call();
  require(valid, error);
  wait_until_idle(current_context());
  release(address);
}

Work nothing() {
  return [](Progress&) { return CUDA_SUCCESS; };
}

}  // namespace

bool is_driver_address(CUdeviceptr address) {
  const auto* block = block_at(the<Blocks>(), address);
  return address - arena() < kArenaBytes || (block != nullptr && block->second.kind == Kind::reserved);
}

bool is_reserved(CUdeviceptr address) {
  const auto* block = block_at(the<Blocks>(), address);
  return block != nullptr && block->second.kind == Kind::reserved;
}

bool is_on_a_gpu(CUdeviceptr address, size_t bytes) {
  const auto* entry = usable_block_at(address);
  return entry != nullptr && entry->second.kind == Kind::device &&
         bytes <= entry->first + entry->second.bytes - address;
}

bool is_mapped(const Context& context, CUdeviceptr address, size_t bytes) {
  const auto* entry = usable_block_at(address);
  if (entry == nullptr || bytes > entry->first + entry->second.bytes - address) return false;
  const Block& block = entry->second;
  if (block.kind != Kind::device || block.context->device == context.device) return true;
  return the<Mappings>().contains(entry->first)
             ? block.peers.contains(context.device)
             : the<PeerAccess>().contains({context.device, block.context->device});
}

CUresult check_word(const Context& context, CUdeviceptr address) {
  last_access() = Access{address};
  if (address % sizeof(std::uint32_t) != 0) return CUDA_ERROR_MISALIGNED_ADDRESS;
  return is_mapped(context, address, sizeof(std::uint32_t)) ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

CUresult write_word(const Context& context, CUdeviceptr address, std::uint32_t value) {
  const CUresult fault = check_word(context, address);
  last_access()->kind = AccessKind::write;
  if (fault == CUDA_SUCCESS)
    __atomic_store_n(reinterpret_cast<std::uint32_t*>(address), value, __ATOMIC_RELEASE);
  return fault;
}

std::uint32_t read_word(CUdeviceptr address) {
  return __atomic_load_n(reinterpret_cast<std::uint32_t*>(address), __ATOMIC_ACQUIRE);
}

CUdeviceptr allocate_variable(size_t bytes) { return allocate(bytes, Kind::device); }

void free_memory_of(const Context& context) {
  const Blocks blocks = the<Blocks>();
  for (const auto& [address, block] : blocks) {
    if (block.context == &context) release(address);
  }
}

}  // namespace sim

using namespace sim;

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call([&] {
    const Device& device = device_at(healthy_context().device);
    set_optional(free, device.total_bytes - device.used_bytes);
    set_optional(total, device.total_bytes);
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return call([&] { *address = allocate_now(bytes, Kind::device); });
}

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height, unsigned) {
  constexpr size_t kRowBytes = 512;
  return call([&] {
    *pitch = (width + kRowBytes - 1) / kRowBytes * kRowBytes;
    *address = allocate_now(*pitch * height, Kind::device);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned) {
  return call([&] { *address = allocate_now(bytes, Kind::managed); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call([&] {
    if (address == 0) return;
    release_when_idle(address, starts_block(address, Kind::device) || starts_block(address, Kind::managed));
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  return call([&] { *pointer = reinterpret_cast<void*>(allocate_now(bytes, Kind::pinned)); });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }

CUresult cuMemFreeHost(void* pointer) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  return call([&] { release_when_idle(address, starts_block(address, Kind::pinned)); });
}

CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  return call([&] {
    const Context& context = healthy_context();
    forbid_unsafe_call();
    require(block_at(the<Blocks>(), address) == nullptr, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    the<Blocks>().emplace(address, Block{bytes, Kind::registered, &context});
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  return call([&] {
    release_when_idle(address, starts_block(address, Kind::registered),
                      CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned) {
  return call([&] {
    require(is_mapped(healthy_context(), reinterpret_cast<CUdeviceptr>(pointer), 1));
    *address = reinterpret_cast<CUdeviceptr>(pointer);
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream handle) {
  return call([&] {
    Stream& stream = stream_at(handle);
    *address = allocate(bytes, Kind::device);
    dispatch(stream, CU_GRAPH_NODE_TYPE_MEM_ALLOC, nothing());
  });
}

// A graph keeps its own allocations from one replay to the next.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return call([&] {
    Stream& stream = stream_at(handle);
    require(starts_block(address, Kind::device));
    const Work free = [=](Progress&) {
      release(address);
      return CUDA_SUCCESS;
    };
    dispatch(stream, CU_GRAPH_NODE_TYPE_MEM_FREE, stream.capture ? nothing() : free);
  });
}

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return call([&] { *bytes = kGranularity; });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr wish,
                             unsigned long long) {
  return call([&] { *address = reserve_at(wish, bytes) ? wish : allocate(bytes, Kind::reserved); });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t) {
  return call([&] {
    require(starts_block(address, Kind::reserved));
    release(address);
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long) {
  return call([&] {
    require(bytes % kGranularity == 0);
    charge(device_at(properties->location.id), bytes);
    auto& memory = create<PhysicalMemory>() = {bytes, properties->location.id};
    *handle = reinterpret_cast<CUmemGenericAllocationHandle>(&memory);
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call([&] {
    const auto& memory = memory_at(handle);
    if (!memory.imported) device_at(memory.device).used_bytes -= memory.bytes;
    if (memory.file >= 0) close(memory.file);
    destroy<PhysicalMemory>(&memory);
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  return call([&] {
    PhysicalMemory& memory = memory_at(handle);
    require(bytes <= memory.bytes);
    require(the<Mappings>().emplace(address, Block{bytes, Kind::device, &current_context()}).second);
    set_backed(address, bytes, true);
    memory.mapped_at = address;
    if (memory.file >= 0) map_file(address, memory);
    map_memory(current_context().device, address, bytes, false);
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t, const CUmemAccessDesc* list, size_t count) {
  return call([&] {
    require(the<Mappings>().contains(address));
    for (size_t i = 0; i < count; ++i) the<Mappings>().at(address).peers.insert(list[i].location.id);
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return call([&] { *can = &device_at(device) != &device_at(peer); });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned) {
  return call([&] {
    const bool fresh =
        the<PeerAccess>().emplace(healthy_context().device, lookup<Context>(peer).device).second;
    require(fresh, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}

CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType, unsigned long long) {
  return call([&] {
    PhysicalMemory& memory = memory_at(handle);
    if (memory.file < 0) {
      require(the<Mappings>().contains(memory.mapped_at), CUDA_ERROR_NOT_SUPPORTED);
      memory.file = memfd_create("simulated", MFD_CLOEXEC);
      require(write(memory.file, reinterpret_cast<void*>(memory.mapped_at), memory.bytes) > 0);
      map_file(memory.mapped_at, memory);
    }
    *static_cast<int*>(descriptor) = dup(memory.file);
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType) {
  return call([&] {
    const int file = dup(static_cast<int>(reinterpret_cast<std::intptr_t>(descriptor)));
    require(file >= 0);
    auto& memory =
        create<PhysicalMemory>() = {static_cast<size_t>(lseek(file, 0, SEEK_END)), 0, 0, file, true};
    *handle = reinterpret_cast<CUmemGenericAllocationHandle>(&memory);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return call([&] {
    require(the<Mappings>().erase(address) == 1);
    unmap_memory(address);
    require(mmap(reinterpret_cast<void*>(address), bytes, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED);
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return call([&] {
    const auto* entry = usable_block_at(address);
    require(entry != nullptr, CUDA_ERROR_NOT_FOUND);
    set_optional(base, entry->first);
    set_optional(bytes, entry->second.bytes);
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call([&] {
    const auto* entry = usable_block_at(address);
    require(entry != nullptr);
    const Block& block = entry->second;
    const auto answer = [&](auto result) { *static_cast<decltype(result)*>(value) = result; };
    const bool on_host = block.kind == Kind::pinned || block.kind == Kind::registered;
    switch (attribute) {
      case CU_POINTER_ATTRIBUTE_CONTEXT:
        return answer(block.context);
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return answer(on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return answer(address);
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return answer(unsigned{block.kind == Kind::managed});
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return answer(block.context->device);
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return answer(entry->first);
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return answer(block.bytes);
      default:
        throw Failure{CUDA_ERROR_NOT_SUPPORTED, "The simulator lacks this pointer attribute"};
    }
  });
}
