#include "kernel_module.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>

#include <sys/ioctl.h>
#include <sys/mman.h>

#include "call.h"

namespace sim::kernel {
namespace {

constexpr std::uint32_t kOk = 0, kNotPermitted = 0x1b, kInvalid = 0x1f, kUnsupported = 0x56;
constexpr std::uint32_t kLongestRead = 1 << 20;

struct Object {
  std::uint32_t device = 0;
  std::uint64_t memory = 0;  // where its bytes are, once it is mapped
  std::uint64_t bytes = 0;
  std::optional<Page> page;
  std::optional<Warp> warp;
};

struct Module {
  std::mutex mutex;
  std::map<std::uint32_t, Object> objects;
};

const char* text_setting(const char* variable, const char* fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr ? text : fallback;
}

const char* release() { return text_setting("CUDASIM_MODULE", "580.65.06"); }
bool refuses(const char* what) { return std::strstr(text_setting("CUDASIM_REFUSE", ""), what) != nullptr; }

std::uint32_t allocate(Fields request) {
  auto& objects = the<Module>().objects;
  const std::uint32_t parent = request.get(4);
  const std::uint32_t made = request.get(8);
  if (request.get(12) != kDebuggerType) {
    objects[made] = {.device = parent == kClient ? made : objects[parent].device};
  } else if (refuses("debugger")) {
    return kUnsupported;
  } else {
    objects[made] = {.device = objects[Fields{request.get<char*>(16)}.get(8)].device};
  }
  return kOk;
}

std::uint32_t read_sm_errors(Object& debugger, Fields answer) {
  if (const auto warp = std::exchange(debugger.warp, {})) {
    // Two multiprocessors ran the instruction, in warps of different numbers.
    for (const size_t record : {8 + 3 * 48, 8 + 7 * 48})
      answer.set(record + 4, warp->error | static_cast<std::uint32_t>(record % 64) << 16)
          .set(record + 24, warp->address)
          .set(record + 32, warp->instruction);
  }
  return kOk;
}

std::uint32_t read_pages(const Object& debugger, Fields answer) {
  if (!layout()->tells_pages || refuses("pages")) return kUnsupported;
  if (gives_short_answers()) return kOk;
  if (debugger.page) answer.set(0, debugger.page->address).set(8, 0).set(12, debugger.page->access);
  answer.set(64, debugger.page ? 1 : 0);
  return kOk;
}

std::uint32_t read_memory(const Object& debugger, Fields query) {
  const auto found = the<Module>().objects.find(query.get(0));
  if (found == the<Module>().objects.end() || refuses("memory")) return kNotPermitted;
  const Object& memory = found->second;
  const std::uint32_t bytes = query.get(4);
  const auto offset = query.get<std::uint64_t>(8);
  if (bytes == 0 || bytes > kLongestRead || offset + bytes > memory.bytes) return kInvalid;
  if (gives_short_answers() && offset >= kLongestRead) return kInvalid;
  if (memory.device == debugger.device) {
    std::memcpy(query.get<void*>(16), reinterpret_cast<void*>(memory.memory + offset), bytes);
  } else {
    std::memset(query.get<void*>(16), 0xee, bytes);  // whatever the debugger's own GPU has at that place
  }
  return kOk;
}

std::uint32_t control(Fields request) {
  const auto target = the<Module>().objects.find(request.get(4));
  if (request.get(0) != kClient || target == the<Module>().objects.end()) return kInvalid;
  const Fields parameters{request.get<char*>(16)};
  const auto is = [&](std::uint32_t command, size_t bytes) {
    return request.get(8) == command && request.get(24) == bytes;
  };
  if (is(0x101, 40) && !refuses("version")) {
    std::snprintf(parameters.get<char*>(8), parameters.get(0), "%s", release());
    return kOk;
  }
  if (request.get(8) == kReadSmErrors) return read_sm_errors(target->second, parameters);
  if (is(0x83de0328, 72)) return read_pages(target->second, parameters);
  if (is(0x83de0315, 24)) return read_memory(target->second, parameters);
  return kUnsupported;
}

int handle(int /*descriptor*/, unsigned long request, void* argument) {
  const std::lock_guard lock(the<Module>().mutex);
  const Fields fields{static_cast<char*>(argument)};
  if (request == kMap) {
    Object& memory = the<Module>().objects[fields.get(layout()->map_bytes - 8)];
    memory.memory = fields.get<std::uint64_t>(0) - fields.get<std::uint64_t>(16);
    memory.bytes = fields.get<std::uint64_t>(8) + fields.get<std::uint64_t>(16);
  }
  if (_IOC_TYPE(request) != 'F') return 0;
  if (_IOC_NR(request) == kAllocate) fields.set(layout()->allocation_status_at, allocate(fields));
  if (_IOC_NR(request) == kControl) fields.set(28, control(fields));
  if (_IOC_NR(request) == kFree) the<Module>().objects.erase(fields.get(8));
  return 0;
}

using Ioctl = int (*)(int, unsigned long, void*);

// This library's own entry for ioctl in its table of imports.
Ioctl* import_slot() {
  Ioctl* slot = nullptr;
  asm("leaq ioctl@GOTPCREL(%%rip), %0" : "=r"(slot));
  return slot;
}

// Puts the simulated kernel where the real one is to libcuda: behind that entry.
[[gnu::constructor]] void install() {
  void* page = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(import_slot()) / 4096 * 4096);
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
  *import_slot() = handle;
  mprotect(page, 4096, PROT_READ);
}

}  // namespace

const std::optional<Layout>& layout() {
  static const std::optional<Layout> found = []() -> std::optional<Layout> {
    std::array<int, 3> number{};
    const char* text = text_setting("CUDASIM_MODULE_LAYOUT", release());
    if (std::sscanf(text, "%d.%d.%d", &number[0], &number[1], &number[2]) < 2) return std::nullopt;
    return Layout{.allocation_bytes = number[0] < 535 ? 40U : 48U,
                  .allocation_status_at = number[0] < 525   ? 32U
                                          : number[0] < 535 ? 36U
                                                            : 40U,
                  .map_bytes = number < std::array{550, 40, 53} ? 1200U : 9264U,
                  .free_range_bytes = number[0] < 590 ? 24U : 16U,
                  .tells_pages = number[0] >= 525};
  }();
  return found;
}

bool gives_short_answers() { return setting("CUDASIM_SHORT_ANSWERS", 0) != 0; }

void record(std::uint32_t debugger, Page page) {
  const std::lock_guard lock(the<Module>().mutex);
  the<Module>().objects[debugger].page = page;
}

void record(std::uint32_t debugger, Warp warp) {
  const std::lock_guard lock(the<Module>().mutex);
  the<Module>().objects[debugger].warp = warp;
}

int send(unsigned long request, void* argument) { return (*import_slot())(kDescriptor, request, argument); }

}  // namespace sim::kernel
