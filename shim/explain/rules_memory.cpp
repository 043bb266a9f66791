// Registered, managed and shared memory, pools and virtual memory.
#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "explain/rules.h"

namespace cudatrace::explain {
namespace {

using enum Placement::Kind;

constexpr std::string_view kRoundUp = "Round it up to what cuMemGetAllocationGranularity gives";

bool is_on_device(const Value& address) { return address.lies(inside) && !address.lies_in(Memory::pinned); }

void check_registration(const Rules& all) {
  const Rules rules = all.giving({CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_OPERATING_SYSTEM});
  const Rules twice = all.giving({CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, CUDA_ERROR_INVALID_VALUE});
  const Value start = rules["start"];
  const Value bytes = rules["bytes"];
  const bool read_only = rules["flags"].has_bits(CU_MEMHOSTREGISTER_READ_ONLY);
  if (start.lies(null)) rules.misplaced(start, "", "Check that the allocation succeeded");
  if (is_on_device(start))
    twice.misplaced(start, "not ordinary host memory", "Register only the host's memory");
  if (start.lies(inside))
    twice.misplaced(start, "which is pinned already", "Register memory once, or unregister it first");
  if (const Value overlap = rules["overlap"]; overlap.lies_in(Memory::pinned)) {
    twice.misplaced(
        overlap.called(fmt::format("byte {} of the range at", format_count(overlap.number - start.number))),
        "which is pinned already", "Register ranges that do not overlap, or unregister the other first");
  }
  if (rules["flags"].has_bits(CU_MEMHOSTREGISTER_IOMEMORY)) return;
  rules.at_most(bytes, rules["readable"], "Check the address and the size, which counts bytes");
  if (const Value writable = rules["writable"];
      !read_only && writable.known && writable.number < bytes.number) {
    all.giving({CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_OPERATING_SYSTEM, CUDA_ERROR_NOT_SUPPORTED})
        .blame(fmt::format("the memory is read-only from byte {} on", writable.text()),
               "Pass cudaHostRegisterReadOnly, or map it writable");
  }
  if (read_only && rules["read_only"].is(0)) {
    all.giving({CUDA_ERROR_NOT_SUPPORTED})
        .blame("flags has cudaHostRegisterReadOnly, but the GPU's hostRegisterReadOnlySupported is 0",
               "Map the memory writable, and drop that flag");
  }
}

void check_pinned(const Rules& all) {
  const Rules rules = all.giving({CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED});
  const Value start = rules["start"];
  const Value registered = rules["start.registered"];
  if (rules.is("FreeHost MemFreeHost")) {
    if (registered.is_set())
      rules.misplaced(start, "which was registered, not allocated", "Call cudaHostUnregister instead");
    return;
  }
  if (start.where() != nullptr && !start.lies(inside))
    rules.misplaced(start, "which is not registered",
                    "Check that it was registered, and not unregistered since");
  if (is_on_device(start))
    rules.misplaced(start, "not pinned host memory", "Pass the address that was registered");
  if (!rules.is("HostUnregister MemHostUnregister") || !registered.known) return;
  if (!registered.is_set())
    rules.misplaced(start, "which was allocated, not registered", "Call cudaFreeHost instead");
  if (start.where()->offset() != 0)
    rules.misplaced(start, "not its start", "Pass the address that was registered");
}

void check_managed(const Rules& rules) {
  const Value start = rules["start"];
  if (!start.known) return;
  const bool is_other =
      start.lies(host) ? rules["pageable"].is(0) : is_on_device(start) && !start.lies_in(Memory::managed);
  if (is_other)
    rules.misplaced(start, "not managed memory",
                    "Allocate it with cudaMallocManaged, or leave this call out");
  rules.reaches(start, rules["bytes"], "Check the size, which counts bytes");
  if (rules.is("StreamAttachMem") && start.lies_in(Memory::managed) && rules["bytes"].is_set()) {
    rules.require(rules["bytes"].is(start.where()->block.bytes), rules["bytes"],
                  fmt::format("only the whole allocation of {} can be attached",
                              counted(start.where()->block.bytes, "byte")),
                  "Pass 0 for the length");
  }
  if (rules.is("MemPrefetch") && rules["concurrent"].is(0)) {
    rules.giving({CUDA_ERROR_INVALID_DEVICE})
        .blame("the GPU's concurrentManagedAccess is 0, as under WSL, so it cannot prefetch",
               "Prefetch only where cudaDevAttrConcurrentManagedAccess is set");
  }
}

void check_sharing(const Rules& rules) {
  const Value start = rules["start"];
  if (start.where() == nullptr || start.lies_in(Memory::device) || start.lies(unknown)) return;
  rules.misplaced(
      start, "but only memory from cudaMalloc has an IPC handle",
      start.lies_in(Memory::mapped)
          ? "Export it with cuMemExportToShareableHandle or, in PyTorch, turn expandable_segments off"
      : start.lies_in(Memory::pooled)
          ? "Share the pool and use cudaMemPoolExportPointer, or allocate with cudaMalloc"
          : "Allocate it with cudaMalloc");
}

void check_location(const Rules& all) {
  const Rules rules =
      all.giving({CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_INVALID_DEVICE, CUDA_ERROR_NOT_SUPPORTED});
  const Value type = rules["location.type"];
  // Some advice has no use for a location.
  if (!rules.is("MemAdvise") &&
      !(rules.is("MemPoolCreate") && rules["type"].number > CU_MEM_ALLOCATION_TYPE_PINNED))
    rules.require(!type.is(0), type, "that is no location",
                  "Set it to cudaMemLocationTypeDevice, and id to the GPU's ordinal");
  check_ordinal(all, rules["location.device"]);
  if (type.is(CU_MEM_LOCATION_TYPE_HOST)) {
    all.require(!rules["handle_types"].is_set(), rules["handle_types"],
                "memory at cudaMemLocationTypeHost cannot be shared",
                "Name a NUMA node with cudaMemLocationTypeHostNuma, or ask for no handle");
  }
}

void check_properties(const Rules& rules) {
  rules.require(!rules["type"].is(0), rules["type"], "that is no type of allocation",
                "Set it to cudaMemAllocationTypePinned");
  rules.require(!rules["reserved_bytes"].is_set(), rules["reserved_bytes"], "all must be 0",
                "Clear the struct with = {} before you fill it in");
  rules.multiple_of(rules["size"], rules["granularity"], kRoundUp);
  if (rules["pools"].is(0))
    rules.giving({CUDA_ERROR_NOT_SUPPORTED})
        .blame("the GPU's memoryPoolsSupported is 0", "Use cudaMalloc on this GPU");
}

void check_pool_attribute(const Rules& rules) {
  const Value attribute = rules["attr"];
  rules.require(
      !attribute.is(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) && !attribute.is(CU_MEMPOOL_ATTR_USED_MEM_CURRENT),
      attribute, "that attribute can only be read", "Call cudaMemPoolTrimTo to shrink the pool");
  rules.require(rules["watermark"].is(0), rules["watermark"], "a high watermark can only be reset to 0",
                "Pass a 64-bit 0");
}

void check_reservation(const Rules& rules) {
  const Value alignment = rules["alignment"];
  rules.multiple_of(rules["bytes"], rules["granularity"], kRoundUp);
  rules.require((alignment.number & (alignment.number - 1)) == 0, alignment, "it must be a power of two",
                "Pass 0 for the default");
  rules.multiple_of(rules["addr"], rules["page"], "Pass 0 to let the driver choose");
}

void check_mapping(const Rules& all) {
  const Rules rules = all.giving({CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_NOT_SUPPORTED});
  const Value bytes = rules["bytes"];
  all.multiple_of(rules["start"], rules["granularity"],
                  "Map at multiples of what cuMemGetAllocationGranularity gives");
  all.multiple_of(bytes, rules["granularity"], kRoundUp);
  if (rules.is("MemMap")) {
    rules.require(rules["offset"].is(0), rules["offset"], "it must be 0",
                  "Create one piece of memory for each mapping");
    rules.require(
        !rules["piece.bytes"].known || bytes.is(rules["piece.bytes"].number), bytes,
        fmt::format("the handle's memory has {} bytes, and is mapped whole", rules["piece.bytes"].text()),
        "Pass the size that cuMemCreate was given");
    if (const Value overlap = rules["overlap"]; overlap.lies_in(Memory::mapped))
      all.misplaced(overlap.called("the range's address"), "which is still mapped",
                    "Unmap it first, or map behind it");
    all.at_most(bytes, rules["reserved"], "Reserve the whole range with cuMemAddressReserve first");
    return;
  }
  all.at_most(bytes, rules["mapped"],
              "Map the whole range with cuMemMap first, and check that this succeeded");
  const Value start = rules["start"];
  const Value last = rules["overlap"];
  if (start.lies_in(Memory::mapped) && last.lies_in(Memory::mapped) &&
      (start.where()->offset() != 0 || last.where()->block.end() != start.number + bytes.number)) {
    all.misplaced(start, fmt::format("so {} bytes cover only part of a mapping", bytes.text()),
                  "Pass the address and size of whole mappings");
  }
}

void check_unreserving(const Rules& rules) {
  if (const Value overlap = rules["overlap"]; overlap.lies_in(Memory::mapped))
    rules.misplaced(overlap.called("the range's address"), "which is still mapped", "Call cuMemUnmap first");
  if (rules["reserved.offset"].is_set())
    rules.require(false, rules["start"], "that is not the start of its reservation",
                  "Pass the address that cuMemAddressReserve gave");
  rules.require(rules["bytes"].is(rules["reserved"].number), rules["bytes"],
                fmt::format("{} bytes are reserved there", rules["reserved"].text()),
                "Pass the address and the size of one whole reservation");
}

}  // namespace

void check_memory(const Rules& rules) {
  if (rules.is("HostRegister MemHostRegister")) check_registration(rules);
  if (rules.is("HostUnregister MemHostUnregister HostGetDevicePointer MemHostGetDevicePointer FreeHost "
               "MemFreeHost"))
    check_pinned(rules);
  if (rules.is("MemPrefetch MemAdvise StreamAttachMem")) check_managed(rules);
  if (rules.is("IpcGetMemHandle")) check_sharing(rules);
  if (rules.is("MemPoolCreate MemCreate")) check_properties(rules);
  if (rules.is("MemPoolSetAttribute")) check_pool_attribute(rules);
  if (rules.is("MemAddressReserve")) check_reservation(rules);
  if (rules.is("MemMap MemUnmap MemSetAccess")) check_mapping(rules);
  if (rules.is("MemAddressFree")) check_unreserving(rules);
  if (rules["pool.created"].is(0) && rules["pool"].is_set() &&
      rules.is("MemPoolDestroy MemPoolExportToShareableHandle")) {
    rules.inferring().blame("the pool is a GPU's default pool, which can be neither destroyed nor exported",
                            "Do that only with a pool from cudaMemPoolCreate");
  }
  check_location(rules);
  if (const Value size = rules["elementsizebytes"]; rules.is("MemAllocPitch"))
    rules.require(size.is(4) || size.is(8) || size.is(16), size, "it must be 4, 8 or 16",
                  "Pass 4 for smaller elements");
  if (const Value made = rules["piece.handle_types"]; made.known) {
    rules.require(made.has_bits(rules["handletype"].number), rules["handletype"],
                  fmt::format("what it exports was created with {} {}", made.name, made.text()),
                  fmt::format("Add that type to {} when you create it", made.name));
  }
}

}  // namespace cudatrace::explain
