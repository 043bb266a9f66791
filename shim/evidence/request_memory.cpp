// Registered and managed memory, pools and virtual memory. The range that a call acts on is start and bytes.
#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdio>

#include <fmt/core.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "driver/driver.h"
#include "evidence/request_reader.h"
#include "state/ledger.h"
#include "state/resources.h"
#include "state/startup.h"

namespace cudatrace::evidence {
namespace {

// How many bytes from `start` on the host has mapped without a gap, with at least these permissions.
std::optional<std::uint64_t> bytes_allowing(std::string_view permissions, std::uint64_t start) {
  constexpr std::size_t kLongestList = 16 << 20;
  const std::string list = read_file("/proc/thread-self/maps", kLongestList);
  if (list.empty() || list.size() == kLongestList) return std::nullopt;
  std::uint64_t reached = start;
  for (const std::string& line : split(list, "\n")) {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    int allowed = 0;
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %n", &begin, &end, &allowed) != 2) continue;
    if (begin <= reached && reached < end && std::string_view(line).substr(allowed).starts_with(permissions))
      reached = end;
  }
  return reached - start;
}

// The last allocation that shares bytes with the range.
void add_overlap(RequestReader& in) {
  const std::uint64_t start = in["start"];
  const auto last = in["bytes"] != 0 ? state::allocation_at_or_below(start + in["bytes"] - 1) : std::nullopt;
  if (last && last->address + last->bytes > start)
    in.set_address("overlap", "the overlap", std::max(start, last->address));
}

void add_location(RequestReader& in, const std::string& name, const CUmemLocation& location) {
  in.set("location.type", name + ".type", location.type);
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) in.set("location.device", name + ".id", location.id);
}

void add_granularity(RequestReader& in, const CUmemAllocationProp& properties) {
  std::size_t bytes = 0;
  if (CT_DRIVER(cuMemGetAllocationGranularity)(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM) ==
      CUDA_SUCCESS) {
    in.set("granularity", "the allocation granularity", bytes);
  }
}

void add_reservation(RequestReader& in) {
  for (const auto& [address, bytes] : state::reservations.all()) {
    if (in["start"] - address >= bytes) continue;
    in.set("reserved", "what is reserved from there on", address + bytes - in["start"]);
    in.set("reserved.offset", "its offset in the reservation", in["start"] - address);
    return;
  }
  in.set("reserved", "what is reserved from there on", 0);
}

// Walks the mappings that follow each other from the start of the range.
void add_mapped(RequestReader& in) {
  std::uint64_t mapped = 0;
  while (mapped < in["bytes"]) {
    const auto next = state::allocation_at_or_below(in["start"] + mapped);
    if (!next || next->memory != Memory::mapped || !next->holds(in["start"] + mapped)) break;
    mapped = next->address + next->bytes - in["start"];
  }
  in.set("mapped", "what is mapped from there on", mapped);
}

}  // namespace

void add_registered(RequestReader& in, const std::string& key) {
  const auto& where = in.request().fields[key].where;
  if (!where || where->kind != explain::Placement::Kind::inside || where->block.memory != Memory::pinned)
    return;
  const auto stack = static_cast<std::uint64_t>(where->block.made.stack);
  in.set(key + ".registered", "", state::registering_stacks.find(stack) ? 1 : 0);
}

void read_range(RequestReader& in) {
  in.alias_address("start", {"ptr", "p", "phost", "devptr", "dptr"});
  in.alias("bytes", {"size", "bytesize", "count", "length"});
  add_registered(in, "start");
  if (!in.is("MemPrefetch MemAdvise StreamAttachMem")) return;
  if (in.has("location")) add_location(in, "location", std::bit_cast<CUmemLocation>(in["location"]));
  in.set_limit("pageable", "pageableMemoryAccess", CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
  in.set_limit("concurrent", "concurrentManagedAccess", CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
}

void read_registration(RequestReader& in) {
  read_range(in);
  add_overlap(in);
  in.set_limit("read_only", "hostRegisterReadOnlySupported",
               CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
  // Healthy programs meet this one often.
  if (in.code() == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) return;
  if (const auto bytes = bytes_allowing("r", in["start"]))
    in.set("readable", "the host memory that is mapped from there on", *bytes);
  if (const auto bytes = bytes_allowing("rw", in["start"])) in.set("writable", "", *bytes);
}

// The runtime's structs are the driver's under other names.
void read_pool(RequestReader& in) {
  if (in.is("MemPoolSetAttribute")) {
    if (in["attr"] != CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH && in["attr"] != CU_MEMPOOL_ATTR_USED_MEM_HIGH)
      return;
    if (const auto value = in.peek<std::uint64_t>("value")) in.set("watermark", "*value", *value);
    return;
  }
  const auto properties = in.peek<CUmemPoolProps>("poolprops");
  if (!properties) return;
  in.set("type", "allocType", properties->allocType);
  in.set("handle_types", "handleTypes", properties->handleTypes);
  add_location(in, "location", properties->location);
  in.set("reserved_bytes", "the largest byte of reserved", std::ranges::max(properties->reserved));
  in.set_limit("pools", "memoryPoolsSupported", CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
}

void read_made_pool(RequestReader& in) {
  in.alias("pool", {"mempool"});
  const auto made = state::pools.find(in["pool"]);
  in.set("pool.created", "", made ? 1 : 0);
  if (!made) return;
  in.set("piece.handle_types", "handleTypes", made->handle_types);
  std::uint64_t used = 0;
  if (in.code() == CUDA_ERROR_OUT_OF_MEMORY && made->bytes != 0 &&
      CT_DRIVER(cuMemPoolGetAttribute)(reinterpret_cast<CUmemoryPool>(in["pool"]),
                                       CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used) == CUDA_SUCCESS) {
    in.set("pool.most", "maxSize", made->bytes);
    in.set("pool.used", "", used);
  }
}

void read_access(RequestReader& in) {
  // Mappings belong to the call itself, so they come before its entries.
  if (in.is("MemSetAccess")) read_mapping(in);
  const std::string key = in.has("desc") ? "desc" : in.has("map") ? "map" : "desclist";
  const std::string name = in.request().fields[key].name;
  for (std::size_t i = 0; i < std::min(in["count"], RequestReader::kMostEntries); ++i) {
    const auto access = in.peek<CUmemAccessDesc>(key, i);
    if (!access) return;
    in.begin_entry();
    add_location(in, fmt::format("{}[{}].location", name, i), access->location);
  }
}

void read_piece(RequestReader& in) {
  if (!in.is("MemCreate")) {
    const auto piece = state::pieces.find(in["handle"]);
    if (!piece) return;
    in.set("piece.bytes", "the size given to cuMemCreate", piece->bytes);
    in.set("piece.handle_types", "requestedHandleTypes", piece->handle_types);
  } else if (const auto properties = in.peek<CUmemAllocationProp>("prop")) {
    in.set("type", "prop.type", properties->type);
    in.set("handle_types", "prop.requestedHandleTypes", properties->requestedHandleTypes);
    add_location(in, "prop.location", properties->location);
    if (in.code() == CUDA_ERROR_INVALID_VALUE) add_granularity(in, *properties);
  }
}

void read_mapping(RequestReader& in) {
  add_granularity(in, {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, state::current_device()}});
  in.set("page", "the host's page size", sysconf(_SC_PAGESIZE));
  in.alias("bytes", {"size"});
  if (in.is("MemAddressReserve")) return in.alias_address("addr", {"addr"});
  in.alias_address("start", {"ptr"});
  add_reservation(in);
  add_mapped(in);
  add_overlap(in);
}

}  // namespace cudatrace::evidence
