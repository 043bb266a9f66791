#include "evidence/driver_readings.h"

#include <algorithm>
#include <functional>
#include <utility>

#include <fmt/core.h>

#include "base/files.h"
#include "base/options.h"
#include "base/poll.h"
#include "base/text.h"
#include "driver/driver.h"
#include "evidence/overhearing.h"
#include "image/sass.h"

namespace cudatrace::evidence {
namespace {

using explain::MemorySpace;
using explain::WarpTrouble;

// The kernel allocates a read's whole length, unpaged, and holds the GPU's lock meanwhile.
constexpr std::size_t kPieceBytes = 1 << 20;
constexpr std::chrono::seconds kReadingTime{1};
constexpr std::chrono::milliseconds kPrintingTime{200};

template <typename Look>
auto with_objects(Look look) {
  const std::lock_guard lock(overheard().mutex);
  return look(overheard().objects);
}

std::optional<Window> window_at(std::uint64_t address) {
  return with_objects([&](const DriverObjects& objects) { return objects.window_at(address); });
}

bool read_window(const Window& window, std::span<std::byte> into) {
  nv::ReadMemory query{window.memory, static_cast<std::uint32_t>(into.size()), window.offset, into.data()};
  return ask(window.debugger, query);
}

std::optional<std::vector<nv::MmuFault>> ask_for_pages(const Addressee& debugger) {
  nv::MmuFaults answer{.count = UINT32_MAX};  // so that an answer that is not filled in shows
  if (!ask(debugger, answer) || answer.count > answer.faults.size()) return std::nullopt;
  return std::vector(answer.faults.begin(), answer.faults.begin() + answer.count);
}

explain::PageFault describe(const nv::MmuFault& fault) {
  using enum AccessKind;
  constexpr std::array kKinds = {read, write, atomic, unknown, atomic};
  return {.page = fault.address / explain::kPageBytes * explain::kPageBytes,
          .kind = fault.access < kKinds.size() ? kKinds[fault.access] : unknown,
          .read_only = fault.type == nv::kReadOnlyViolation};
}

// The numbers are those of nouveau's table of warp errors, and of Xid 13 messages.
WarpTrouble trouble_of(const nv::SmError& error) {
  using enum WarpTrouble;
  constexpr auto kTroubles = std::to_array<std::pair<std::uint32_t, WarpTrouble>>({
      {0x01, stack},
      {0x04, bad_instruction_address},
      {0x05, bad_instruction_address},
      {0x06, bad_instruction_address},
      {0x09, illegal_instruction},
      {0x0b, illegal_instruction},
      {0x0e, out_of_range},
      {0x0f, misaligned},
      {0x10, address_space},
      {0x17, page_fault},
  });
  for (const auto& [number, trouble] : kTroubles) {
    if (number == nv::kind_of(error)) return trouble;
  }
  return other;
}

explain::WarpError describe(const nv::SmError& error, int device) {
  explain::WarpError warp{trouble_of(error), error.warp, error.address, error.instruction};
  std::array<char, image::kInstructionBytes> code{};
  const int major =
      driver::device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device).value_or(0);
  if (GpuMemory().read(error.instruction, std::as_writable_bytes(std::span(code))) != code.size())
    return warp;
  if (const auto access = image::Instruction({code.data(), code.size()}, major * 10).access()) {
    constexpr std::array kSpaces = {MemorySpace::unknown, MemorySpace::global, MemorySpace::shared,
                                    MemorySpace::local};
    warp.space = kSpaces.at(static_cast<std::size_t>(access->space));
    warp.kind = !access->writes ? AccessKind::read : access->reads ? AccessKind::atomic : AccessKind::write;
  }
  return warp;
}

bool under_mps() { return driver::device_attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0).value_or(0) != 0; }

// Why the kernel driver cannot be asked at all, or an empty string.
std::string obstacle() {
  if (under_mps()) return "under MPS the driver's records may be another process's";
  const auto [release, known, has_debugger] = with_objects([](DriverObjects& objects) {
    return std::tuple(objects.release(), objects.layout() != nullptr, !objects.debuggers().empty());
  });
  if (!release) {
    return path_exists("/dev/dxg") ? "WSL 2 keeps the driver's records in Windows"
                                   : "libcuda was not heard talking to NVIDIA's kernel module";
  }
  if (release->empty()) return "the kernel module did not tell its version";
  if (!known) return fmt::format("this cudatrace does not know the interface of driver {}", *release);
  return has_debugger ? "" : "the driver keeps no records of this context's faults";
}

// Those that may have the fault. Where none is known to be on that GPU, as with MIG, any may.
std::vector<Debugger> debuggers_on(std::optional<int> device) {
  CUuuid uuid{};
  if (device) CT_DRIVER(cuDeviceGetUuid)(&uuid, *device);
  return with_objects([&](DriverObjects& objects) {
    std::vector<Debugger> found = objects.debuggers();
    const auto is_there = [&](const Debugger& each) {
      return objects.gpu_of(each) == std::to_array(uuid.bytes);
    };
    if (std::ranges::any_of(found, is_there)) std::erase_if(found, std::not_fn(is_there));
    return found;
  });
}

// A context faults only once, and the driver keeps the record for as long as the context lives.
// Returns whether this is the first claim.
bool claim_fault(const Addressee& debugger) {
  return with_objects([&](DriverObjects& objects) {
    return std::ranges::any_of(objects.debuggers(), [&](Debugger& each) {
      return each.addressee.client == debugger.client && each.addressee.object == debugger.object &&
             !std::exchange(each.told, true);
    });
  });
}

void add_records(std::optional<int> device, bool ask_pages, explain::Readings& into) {
  for (const Debugger& debugger : debuggers_on(device)) {
    std::vector<nv::MmuFault> faults;
    if (ask_pages) faults = ask_for_pages(debugger.addressee).value_or(faults);
    if ((faults.empty() && debugger.errors.empty()) || !claim_fault(debugger.addressee)) continue;
    for (const nv::MmuFault& fault : faults) into.pages.push_back(describe(fault));
    for (const nv::SmError& error : debugger.errors)
      into.warps.push_back(describe(error, device.value_or(0)));
  }
}

void add_assertions(explain::Readings& into) {
  poll_until(kPrintingTime, [&] {
    const std::lock_guard lock(overheard().mutex);
    if (overheard().assertions.count() == 0) return false;
    const PrintedAssertions printed = std::exchange(overheard().assertions, {});
    into.assertions = printed.kept();
    into.assertions_printed = printed.count();
    return true;
  });
}

}  // namespace

Abilities abilities() {
  if (!options().evidence) return {.lacking = "CUDATRACE_EVIDENCE is 0, so the driver was not asked"};
  if (const std::string why = obstacle(); !why.empty())
    return {.lacking = "there is no address, instruction or GPU memory, because " + why};

  const auto [release, tells_pages, window] = with_objects([](DriverObjects& objects) {
    return std::tuple(objects.release().value_or(""), objects.layout() && objects.layout()->tells_pages,
                      objects.any_window());
  });
  std::array<std::byte, 4> sample{};
  const std::vector<Debugger> debuggers = debuggers_on(std::nullopt);
  Abilities able{.pages = tells_pages && !debuggers.empty() && ask_for_pages(debuggers.front().addressee),
                 .instructions = true,
                 .memory = window && read_window(*window, sample)};
  std::vector<std::string> gaps;
  if (!tells_pages) {
    gaps.push_back(fmt::format("driver {} does not tell the faulting page, as 525 and later do", release));
  } else if (!able.pages) {
    gaps.emplace_back("the query for the faulting page was refused, as it is under gVisor");
  }
  if (!able.memory) gaps.emplace_back("reading GPU memory was refused");
  able.lacking = join(gaps, ", and ");
  return able;
}

explain::Readings read_fault(int error, std::optional<int> device) {
  const Abilities able = abilities();
  explain::Readings readings{.lacking = able.lacking};
  if (options().evidence && error == CUDA_ERROR_ASSERT) add_assertions(readings);
  if (able.instructions) add_records(device, able.pages, readings);
  return readings;
}

std::optional<Range> mapping_at(std::uint64_t address) {
  if (!follows_mappings()) return std::nullopt;
  return with_objects([&](const DriverObjects& objects) { return objects.mapping_at(address); });
}

std::vector<Range> all_mappings() {
  if (!follows_mappings()) return {};
  return with_objects([](const DriverObjects& objects) { return objects.all_mappings(); });
}

bool follows_mappings() {
  return with_objects([](const DriverObjects& objects) { return objects.layout() != nullptr; }) &&
         !under_mps();
}

GpuMemory::GpuMemory() : GpuMemory(options().evidence_max_bytes, kReadingTime) {}

std::size_t GpuMemory::read(std::uint64_t address, std::span<std::byte> into) {
  std::size_t done = 0;
  if (!follows_mappings()) return done;
  while (done < into.size()) {
    const auto window = window_at(address + done);
    if (!window) break;
    if (bytes_left_ == 0 || time_left_ <= Clock::duration::zero()) {
      exhausted_ = true;
      break;
    }
    const std::size_t bytes = std::min({into.size() - done, window->bytes, kPieceBytes, bytes_left_});
    const auto start = Clock::now();
    const bool answered = read_window(*window, into.subspan(done, bytes));
    time_left_ -= Clock::now() - start;
    bytes_left_ -= bytes;
    // Another thread may have freed the memory meanwhile, and its handle may be in use again.
    if (!answered || window_at(address + done).value_or(Window{}).serial != window->serial) break;
    done += bytes;
  }
  return done;
}

}  // namespace cudatrace::evidence
