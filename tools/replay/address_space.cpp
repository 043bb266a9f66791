#include "replay/address_space.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <set>

#include <sys/mman.h>

#include "base/files.h"
#include "base/text.h"
#include "child/checked_call.h"

namespace cudatrace::replay {
namespace {

// For the stacks of the threads, which the driver allocates at the launch.
constexpr std::uint64_t kHeadroomBytes = 512 << 20;

void* pointer_to(std::uint64_t address) { return reinterpret_cast<void*>(address); }

// Returns where it is, which is elsewhere if the addresses are taken.
std::uint64_t map_on_host(Span span, int protection, int flags = 0) {
  return reinterpret_cast<std::uint64_t>(mmap(pointer_to(span.start), span.bytes(), protection,
                                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0));
}

// Pinned memory cannot be swapped out, so too much of it would get other programs killed.
void require_room_to_pin(std::uint64_t bytes) {
  constexpr std::string_view kKey = "MemAvailable:";
  const std::string text = read_file("/proc/meminfo");
  const std::size_t at = text.find(kKey);
  if (at == std::string::npos) return;
  const std::uint64_t available = std::strtoull(&text[at + kKey.size()], nullptr, 10) << 10;
  if (bytes <= available / 4 * 3) return;
  throw std::runtime_error(
      fmt::format("it needs {} of pinned host memory, which is over three quarters of the {} available",
                  format_bytes(bytes), format_bytes(available)));
}

void register_host(std::uint64_t start, std::uint64_t bytes) {
  CT_CHECKED(cuMemHostRegister, pointer_to(start), bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
  CUdeviceptr seen = 0;
  CT_CHECKED(cuMemHostGetDevicePointer, &seen, pointer_to(start), 0);
  if (seen != start) throw std::runtime_error("this GPU cannot see host memory at the host's addresses");
}

}  // namespace

AddressesTaken::AddressesTaken(Span span)
    : std::runtime_error(
          fmt::format("the addresses from {:#x} to {:#x} cannot be had", span.start, span.end)) {}

AddressSpace::AddressSpace(AddressPlan plan, bool make_do) : plan_(std::move(plan)), make_do_(make_do) {
  require_room_to_pin(bytes_of(plan_.host));
  for (const Span& span : plan_.host) {
    const std::uint64_t got = map_on_host(span, PROT_READ | PROT_WRITE);
    if (pointer_to(got) == MAP_FAILED) throw AddressesTaken(span);
    settle(span, got, {span});
  }
}

void AddressSpace::settle(Span span, std::uint64_t got, const Spans& used) {
  if (got == span.start) return;
  if (!make_do_) throw AddressesTaken(span);
  for (const Span& each : used) moves_.add(each.start, each.bytes(), got + (each.start - span.start));
  back_.add(got, span.bytes(), span.start);
  lacks_.push_back(fmt::format("{}, so that memory has moved, and the pointers to it were rewritten",
                               AddressesTaken(span).what()));
}

// The GPU's addresses cannot be held beforehand: the driver grants none that were in use when it started.
void AddressSpace::reserve() {
  for (const Span& span : plan_.reserved) {
    CUdeviceptr got = 0;
    if (CT_DRIVER(cuMemAddressReserve)(&got, span.bytes(), 0, span.start, 0) != CUDA_SUCCESS)
      throw AddressesTaken(span);
    settle(span, got, within({span}, plan_.device));
  }
  // Some can never be had, such as page 0, and what the host uses is as good as unmapped for most GPUs.
  for (const Span& span : plan_.kept_free) {
    const bool held = map_on_host(span, PROT_NONE, MAP_FIXED_NOREPLACE) == span.start;
    if (!held && errno == EEXIST && !make_do_) throw AddressesTaken(span);
  }
}

void AddressSpace::map(CUdevice device) {
  location_ = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  for (const Span& span : plan_.host) register_host(actual(span.start), span.bytes());

  std::size_t free = 0;
  std::size_t total = 0;
  CT_CHECKED(cuMemGetInfo, &free, &total);
  const bool shares_blank_pages = !plan_.blank.empty() && bytes_of(plan_.device) + kHeadroomBytes > free;
  const Spans own = shares_blank_pages ? without(plan_.device, plan_.blank) : plan_.device;
  if (bytes_of(own) > free) {
    throw std::runtime_error(fmt::format(
        "it needs {} of GPU memory, and only {} of {} are free; CUDA_VISIBLE_DEVICES can choose another GPU",
        format_bytes(bytes_of(own)), format_bytes(free), format_bytes(total)));
  }
  // The driver protects only whole mappings.
  map_own(without(own, plan_.read_only));
  map_own(within(own, plan_.read_only));
  if (!shares_blank_pages) return;
  map_shared(plan_.blank);
  lacks_.emplace_back("this GPU lacks room for the memory that was not saved, so its pages overlap");
}

bool AddressSpace::holds(std::uint64_t address) const {
  return replay::holds(plan_.device, address) || replay::holds(plan_.host, address);
}

void AddressSpace::fill(std::uint64_t address, std::span<const char> bytes) const {
  if (replay::holds(plan_.host, address)) {
    std::memcpy(pointer_to(actual(address)), bytes.data(), bytes.size());
  } else {
    CT_CHECKED(cuMemcpyHtoD, actual(address), bytes.data(), bytes.size());
  }
}

void AddressSpace::protect() const {
  // A copy from pageable memory may return before it has arrived.
  CT_CHECKED(cuStreamSynchronize, nullptr);
  for (const Span& span : plan_.read_only) allow(span, CU_MEM_ACCESS_FLAGS_PROT_READ);
}

void AddressSpace::allow(Span span, CUmemAccess_flags access) const {
  const CUmemAccessDesc description{location_, access};
  CT_CHECKED(cuMemSetAccess, actual(span.start), span.bytes(), &description, 1);
}

CUmemGenericAllocationHandle AddressSpace::allocate(std::uint64_t bytes) const {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location_};
  CUmemGenericAllocationHandle memory = 0;
  CT_CHECKED(cuMemCreate, &memory, bytes, &properties, 0);
  return memory;
}

void AddressSpace::map_at(Span span, CUmemGenericAllocationHandle memory) const {
  CT_CHECKED(cuMemMap, actual(span.start), span.bytes(), 0, memory, 0);
  allow(span, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

void AddressSpace::map_own(const Spans& spans) const {
  for (const Span& span : spans) {
    map_at(span, allocate(span.bytes()));
    CT_CHECKED(cuMemsetD8, actual(span.start), 0, span.bytes());
  }
}

// Two sizes, because each mapping takes its time and must be of a whole allocation.
void AddressSpace::map_shared(const Spans& spans) const {
  const CUmemGenericAllocationHandle step = allocate(kStepBytes);
  const CUmemGenericAllocationHandle page = allocate(kGpuPageBytes);
  std::set<CUmemGenericAllocationHandle> cleared;
  for (const Span& span : spans) {
    for (std::uint64_t at = span.start; at < span.end;) {
      const auto [memory, bytes] =
          span.end - at >= kStepBytes ? std::pair(step, kStepBytes) : std::pair(page, kGpuPageBytes);
      map_at({at, at + bytes}, memory);
      if (cleared.insert(memory).second) CT_CHECKED(cuMemsetD8, actual(at), 0, bytes);
      at += bytes;
    }
  }
}

}  // namespace cudatrace::replay
