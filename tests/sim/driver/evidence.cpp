#include "evidence.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <span>
#include <thread>

#include <elf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "kernel_module.h"

namespace sim {
namespace {

using kernel::Fields;
using kernel::kClient;
using kernel::layout;

constexpr size_t kPageBytes = 4096;
constexpr size_t kInstructionBytes = 16;

struct Mapping {
  std::uint32_t memory;
  std::uint64_t bytes;
  bool alone;
};

struct Session {
  std::set<std::uint32_t> handles;  // that have been freed, and are used again
  std::uint32_t last_handle = 0x5c000000;
  std::map<CUdevice, std::uint32_t> devices;
  std::map<const Context*, std::uint32_t> debuggers;
  std::map<CUdeviceptr, Mapping> mappings;
};

// A zeroed struct that ends where memory does, so that whoever reads past it crashes.
template <int kWhich = 0>
Fields fresh(size_t bytes) {
  constexpr size_t kRoom = 3 * kPageBytes;
  static char* const end = [] {
    void* room = mmap(nullptr, kRoom + 3 * kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(room, kRoom, PROT_READ | PROT_WRITE);
    return static_cast<char*>(room) + kRoom;
  }();
  return {static_cast<char*>(std::memset(end - bytes, 0, bytes))};
}

void send(unsigned long number, size_t bytes, Fields request) {
  kernel::send(_IOC(_IOC_READ | _IOC_WRITE, 'F', number, bytes), request.bytes);
}

std::uint32_t allocate(std::uint32_t parent, std::uint32_t type, const void* parameters = nullptr) {
  auto& session = the<Session>();
  std::uint32_t made = kClient;
  if (parent != 0)
    made = session.handles.empty() ? ++session.last_handle
                                   : session.handles.extract(session.handles.begin()).value();
  const size_t bytes = layout()->allocation_bytes;
  send(kernel::kAllocate, bytes,
       fresh(bytes)
           .set(0, parent != 0 ? kClient : 0)
           .set(4, parent)
           .set(8, made)
           .set(12, type)
           .set(16, parameters));
  return made;
}

void free_object(std::uint32_t object) {
  send(kernel::kFree, 16, fresh(16).set(0, kClient).set(4, kClient).set(8, object));
  the<Session>().handles.insert(object);
}

std::uint32_t device_object(CUdevice device) {
  auto& devices = the<Session>().devices;
  if (devices.empty()) allocate(0, 0x41);
  if (!devices.contains(device)) devices[device] = allocate(kClient, 0x80);
  return devices[device];
}

std::span<const char> code_of(const Behaviour& kernel, const char* cubin) {
  const Fields file{const_cast<char*>(cubin)};
  const auto header = file.get<Elf64_Ehdr>(0);
  const auto section = [&](size_t index) {
    return file.get<Elf64_Shdr>(header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const std::string_view name = cubin + section(header.e_shstrndx).sh_offset + section(index).sh_name;
    if (name.starts_with(".text.") && &behaviour_of(name.substr(6)) == &kernel)
      return {cubin + section(index).sh_offset, section(index).sh_size};
  }
  return {};
}

// Loads the kernel's machine code, and returns the address of its first global store or atomic.
std::uint64_t faulting_instruction(const Context& context, std::span<const char> code) {
  void* page =
      mmap(nullptr, code.size() + 2 * kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  map_memory(context.device, reinterpret_cast<CUdeviceptr>(page), code.size() + 2 * kPageBytes);
  const Fields loaded{static_cast<char*>(page) + kPageBytes};
  std::ranges::copy(code, loaded.bytes);
  size_t offset = 0;
  const std::set<std::uint32_t> stores = {0x186, 0x18e, 0x1a8};
  while (offset < code.size() && !stores.contains(loaded.get(offset) & 0x1ff)) offset += kInstructionBytes;
  return reinterpret_cast<std::uint64_t>(loaded.bytes + offset);
}

// As libcuda does, for each hundred multiprocessors.
void read_sm_errors(std::uint32_t debugger) {
  const std::uint32_t bytes = kernel::gives_short_answers() ? 4016 : 4824;
  for (const std::uint32_t count : {100, kMultiprocessors - 100}) {
    const Fields errors = fresh<1>(bytes).set(4, count);
    send(kernel::kControl, 32,
         fresh(32)
             .set(0, kClient)
             .set(4, debugger)
             .set(8, kernel::kReadSmErrors)
             .set(16, errors.bytes)
             .set(24, bytes));
  }
}

[[gnu::format(printf, 1, 2)]] void print(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
}

}  // namespace

void open_debugger(const Context& context) {
  if (!layout()) return;
  const std::uint32_t channel = allocate(allocate(device_object(context.device), 0xa06c), 0xc86f);
  const Fields registration = fresh(56).set(20, kClient).set(24, channel);
  std::memset(registration.bytes, 0x10 + device_at(context.device).physical_index, sizeof(CUuuid));
  kernel::send(kernel::kRegisterChannel, registration.bytes);
  const std::uint32_t parameters[] = {0, kClient, allocate(channel, 0xcbc0)};
  the<Session>().debuggers[&context] = allocate(kClient, kernel::kDebuggerType, parameters);
  // A real context always has memory of its own.
  void* own = mmap(nullptr, kPageBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  map_memory(context.device, reinterpret_cast<CUdeviceptr>(own), kPageBytes);
}

void close_debugger(const Context& context) {
  if (const auto debugger = the<Session>().debuggers.extract(&context)) free_object(debugger.mapped());
}

void map_memory(CUdevice device, CUdeviceptr address, size_t bytes, bool alone) {
  if (!layout()) return;
  const std::uint32_t memory = allocate(device_object(device), 0x40);
  if (alone) kernel::send(kernel::kCreateRange, fresh(24).set(0, address).set(8, bytes).bytes);
  const size_t end = layout()->map_bytes;
  const Fields request = fresh(end).set(0, address).set(8, bytes).set(end - 16, kernel::kDescriptor);
  kernel::send(kernel::kMap, request.set(end - 12, kClient).set(end - 8, memory).bytes);
  the<Session>().mappings[address] = {memory, bytes, alone};
}

void unmap_memory(CUdeviceptr address) {
  const auto entry = the<Session>().mappings.extract(address);
  if (!entry) return;
  const Mapping& mapping = entry.mapped();
  if (mapping.alone) {
    kernel::send(kernel::kFreeRange, fresh(layout()->free_range_bytes).set(0, address).bytes);
  } else {
    kernel::send(kernel::kUnmap, fresh(40).set(0, address).set(8, mapping.bytes).bytes);
  }
  free_object(mapping.memory);
}

std::optional<Access>& last_access() { return the<std::optional<Access>>(); }

void record_fault(const Context& context, CUresult fault, const Behaviour& kernel, const char* cubin) {
  const char* dump = std::getenv("CUDASIM_CORE_DUMP");
  const char* wanted = std::getenv("CUDA_COREDUMP_FILE");
  if (dump != nullptr && wanted != nullptr && setting("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", 0) != 0)
    std::ofstream(wanted) << std::ifstream(dump).rdbuf();
  const bool misaligned = fault == CUDA_ERROR_MISALIGNED_ADDRESS;
  if (!layout() || !last_access() || (!misaligned && fault != CUDA_ERROR_ILLEGAL_ADDRESS)) return;
  const Access access = *last_access();
  const std::uint32_t debugger = the<Session>().debuggers.at(&context);
  // An address that no page table covers is refused by the multiprocessor itself.
  if (misaligned || access.address >> 57 != 0) {
    const auto code = cubin != nullptr ? code_of(kernel, cubin) : std::span<const char>();
    kernel::record(debugger, kernel::Warp{misaligned ? 0x500000fU : 0x100000eU, access.address,
                                          faulting_instruction(context, code)});
  } else {
    kernel::record(debugger, kernel::Page{access.address / kPageBytes * kPageBytes,
                                          static_cast<std::uint32_t>(access.kind)});
  }
  read_sm_errors(debugger);
}

CUresult fail_assertion(const char* file, unsigned line, const char* function, const char* text) {
  const auto print_all = [=] {
    for (int thread = 0; thread < setting("CUDASIM_ASSERTING_THREADS", 1); ++thread) {
      print("%s", file);
      print(":%u", line);
      print(": %s", function);
      print(": block: [%d", 0);
      print(",%d", 0);
      print(",%d", 0);
      print("], thread: [%d", thread);
      print(",%d", 0);
      print(",%d", 0);
      print("] Assertion `%s", text);
      print("%s", "` failed.\n");
    }
  };
  if (const long delay = setting("CUDASIM_PRINT_MS", 0); delay > 0) {
    std::thread([=] {
      std::this_thread::sleep_for(std::chrono::milliseconds(delay));
      print_all();
    }).detach();
  } else {
    print_all();
  }
  return CUDA_ERROR_ASSERT;
}

}  // namespace sim
