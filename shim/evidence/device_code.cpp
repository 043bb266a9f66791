#include "evidence/device_code.h"

#include <algorithm>
#include <map>

#include "base/options.h"
#include "base/poll.h"
#include "base/text.h"
#include "driver/driver.h"
#include "evidence/kernel_cubin.h"
#include "image/line_table.h"
#include "image/sass.h"

namespace cudatrace::evidence {
namespace {

using explain::CodePlace;
using explain::Holds;
using image::CubinCode;
using image::kInstructionBytes;

constexpr std::chrono::milliseconds kSearchTime{500};

// Calls `use` with the kernel's cubin and its symbol there. Returns whether they could be found.
template <typename Use>
bool with_code(const state::Kernel& kernel, int device, Use use) {
  if (!options().evidence || kernel.mangled_name.empty()) return false;
  const auto try_cubin = [&](const std::optional<std::string>& bytes) {
    const auto cubin = bytes ? CubinCode::parse(*bytes) : std::nullopt;
    const auto symbol = cubin ? cubin->find_function(kernel.mangled_name) : std::nullopt;
    if (!symbol || !cubin->is_kernel(*symbol)) return false;
    use(*cubin, *symbol);
    return true;
  };
  if (try_cubin(drivers_cubin(state::last_handle_of(kernel), kernel.mangled_name))) return true;
  const auto major = driver::device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  const auto minor = driver::device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return kernel.module && major && minor && try_cubin(programs_cubin(*kernel.module, *major * 10 + *minor));
}

// The code in GPU memory around an instruction, read as far as it is needed.
class LoadedCode {
 public:
  LoadedCode(std::uint64_t instruction, GpuMemory& memory)
      : instruction_(instruction), memory_(memory), mapping_(mapping_at(instruction).value_or(Range{})) {}

  // The instruction's offset in a function's section, if all of that section lies around it. Only the
  // instructions that the driver fills in with addresses may differ.
  std::optional<std::uint64_t> offset_in(const CubinCode& cubin, std::uint32_t function) {
    const image::Bytes code = cubin.code_of(function);
    if (code.empty() || !read_around(code.size())) return std::nullopt;
    std::vector<bool> relocated(code.size() / kInstructionBytes + 1);
    for (const image::Relocation& each : cubin.relocations_of(cubin.symbol(function).section)) {
      if (each.offset < code.size()) relocated[each.offset / kInstructionBytes] = true;
    }
    const auto lies_at = [&](std::uint64_t start) {
      const image::Bytes loaded = image::slice(bytes_, start - start_, code.size());
      if (loaded.empty()) return false;
      for (std::size_t at = 0; at < code.size(); at += kInstructionBytes) {
        const bool same = loaded.substr(at, kInstructionBytes) == code.substr(at, kInstructionBytes);
        if (!same && !relocated[at / kInstructionBytes]) return false;
      }
      return true;
    };
    for (std::uint64_t offset = 0; offset < code.size(); offset += kInstructionBytes) {
      if (lies_at(instruction_ - offset)) return offset;
    }
    return std::nullopt;
  }

  // Whether a failure to find a section may be only a failure to read.
  bool fell_short() const { return fell_short_; }

 private:
  bool read_around(std::uint64_t reach) {
    if (mapping_.bytes == 0) fell_short_ = true;
    if (fell_short_ || reach <= reach_) return !fell_short_;
    reach_ = std::max(reach, 2 * reach_);
    start_ = instruction_ - std::min(reach_, instruction_ - mapping_.start);
    bytes_.resize(std::min(instruction_ + reach_, mapping_.end()) - start_);
    fell_short_ = memory_.read(start_, std::as_writable_bytes(std::span(bytes_))) != bytes_.size();
    return !fell_short_;
  }

  std::uint64_t instruction_;
  GpuMemory& memory_;
  Range mapping_;
  std::uint64_t reach_ = 0;
  std::uint64_t start_ = 0;
  std::string bytes_;
  bool fell_short_ = false;
};

// What one candidate's own cubin shows.
struct Sighting {
  CodePlace place;
  bool searched = false;      // all of its code was compared
  bool in_kernel = false;     // the instruction is in the kernel's own section
  bool calls_unseen = false;  // it may call device functions outside its cubin
};

Sighting look_in(const state::Kernel& kernel, int device, LoadedCode& loaded) {
  Sighting seen;
  with_code(kernel, device, [&](const CubinCode& cubin, std::uint32_t entry) {
    CubinCode::Reach reach = cubin.reach_of(entry);
    if (!reach.whole)
      std::ranges::copy(cubin.device_functions(), std::inserter(reach.functions, reach.functions.end()));
    for (const std::uint32_t function : reach.functions) {
      const auto offset = loaded.offset_in(cubin, function);
      if (!offset) continue;
      seen = {.place = place_in(cubin, function, *offset, kernel.file), .in_kernel = function == entry};
      return;
    }
    seen = {.searched = !loaded.fell_short(), .calls_unseen = !reach.whole};
  });
  return seen;
}

}  // namespace

// A callee that is copied into a kernel is "$KERNEL$CALLEE", and one that the linker keeps is "CALLEE$7".
std::string readable_name(std::string_view symbol) {
  if (symbol.starts_with('$')) symbol.remove_prefix(symbol.find('$', 1) + 1);
  return stack::demangle(std::string(symbol.substr(0, symbol.find('$', 1))));
}

CodePlace place_in(const CubinCode& cubin, std::uint32_t outer, std::uint64_t offset,
                   const std::string& file) {
  const image::Symbol& function = cubin.symbol(cubin.function_at(outer, offset));
  CodePlace place{Holds::yes, readable_name(function.name), offset - function.address};
  for (const image::SourceLine& line : image::source_lines(cubin, outer, offset)) {
    place.frames.push_back({.function = line.function.empty() ? place.function : readable_name(line.function),
                            .module = file,
                            .file = line.file,
                            .line = line.line});
  }
  stack::assign_owners(place.frames);
  return place;
}

std::vector<CodePlace> place_instruction(std::uint64_t instruction, GpuMemory& memory,
                                         std::span<const state::Kernel* const> candidates, int device) {
  LoadedCode loaded(instruction, memory);
  std::map<const state::Kernel*, Sighting> sightings;
  const auto deadline = Clock::now() + kSearchTime;
  bool found = false;
  bool in_kernel = false;
  for (const state::Kernel* kernel : candidates) {
    if (kernel == nullptr || sightings.contains(kernel) || Clock::now() > deadline) continue;
    const Sighting& seen = sightings[kernel] = look_in(*kernel, device, loaded);
    found |= seen.place.holds == Holds::yes;
    in_kernel |= seen.in_kernel;
  }
  // While nobody has it, it may be in the driver's own printf or malloc, or in code that the driver has
  // changed. So `no` needs the proof that it is somewhere else.
  std::vector<CodePlace> places;
  for (const state::Kernel* kernel : candidates) {
    const Sighting& seen = sightings[kernel];
    const bool ruled_out = found && seen.searched && (in_kernel || !seen.calls_unseen);
    places.push_back(ruled_out ? CodePlace{Holds::no} : seen.place);
  }
  return places;
}

explain::KernelFacts kernel_facts(const state::Kernel& kernel, int device) {
  explain::KernelFacts facts;
  with_code(kernel, device, [&](const CubinCode& cubin, std::uint32_t entry) {
    facts = {.static_shared_bytes = cubin.static_shared_bytes(entry),
             .uses_dynamic_shared = cubin.uses_dynamic_shared(entry),
             .local_bytes = cubin.stack_bytes(entry),
             .unbounded_stack = cubin.recurses(entry),
             .calls_malloc = cubin.calls(entry, "malloc"),
             .can_assert = cubin.calls(entry, "__assertfail"),
             .has_lines = !image::source_lines(cubin, entry, 0).empty()};
    // A kernel answers for those that it launches itself, and their code is not among its callees.
    for (const std::uint32_t callee : cubin.reach_of(entry).functions) {
      if (facts.can_assert == false && contains(cubin.symbol(callee).name, "LaunchDevice"))
        facts.can_assert.reset();
    }
  });
  return facts;
}

}  // namespace cudatrace::evidence
