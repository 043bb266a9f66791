// A library's kernel faulted on what the program gave to the library.
#include <algorithm>

#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "explain/explain.h"
#include "explain/library_operands.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using enum Placement::Kind;

// How far past a pointer of unknown extent an access is still put down to it.
constexpr std::uint64_t kReach = 1 << 30;

class Inquiry {
 public:
  Inquiry(const Fault& fault, const Work& work, const LibraryCall& call)
      : fault_(fault), work_(work), call_(call), touched_(touched_by(fault.readings)) {}

  // With the mode on the host, a scalar may merely share its page with an array that is at fault.
  std::optional<Cause> cause() const {
    if (auto found = call_.device_mode ? scalar_on_host() : std::nullopt) return found;
    for (const auto step : {&Inquiry::misaligned_array, &Inquiry::short_operand, &Inquiry::misplaced_array}) {
      if (auto found = (this->*step)()) return found;
    }
    return touched_ && call_.library != "cuDNN" ? scalar_on_host() : std::nullopt;
  }

 private:
  // Without an address, any mistake among the arguments may be the one.
  bool touches(const LibraryArgument& pointer, std::uint64_t bytes) const {
    if (!touched_) return lacks_address(fault_) && (pointer.where.kind != host || !fault_.reads_host_memory);
    return touched_->meets({pointer.where.address, bytes});
  }

  std::uint64_t extent(const LibraryArgument& pointer) const {
    for (const Operand& each : operands_of(call_)) {
      if (each.pointer == &pointer) return extent_of(call_, each);
    }
    return 0;
  }

  Cause blame(bool seen, const std::string& why, std::string fix) const {
    return {.degree = seen ? Degree::seen : Degree::inferred,
            .summary = fmt::format("{}{} {}", describe_deed(fault_, "a kernel of " + call_.name),
                                   seen ? ":" : ", probably because", why),
            .fix = std::move(fix)};
  }

  std::optional<Cause> scalar_on_host() const {
    std::vector<std::string> names;
    bool touched = false;
    for (const LibraryArgument& each : call_.arguments) {
      if (!is_scalar(each) || each.where.kind != host) continue;
      names.push_back(each.name);
      touched = touched || touches(each, 1);
    }
    if (!touched) return std::nullopt;
    const std::string scalars = join(names, " and ");
    Cause cause = blame(touched_ && call_.device_mode,
                        fmt::format("{} {} in host memory, but the pointer mode is set to the device",
                                    scalars, names.size() == 1 ? "is" : "are"),
                        fmt::format("Set the pointer mode to the host before {}, or keep {} in GPU memory.",
                                    work_.site().place, scalars));
    if (call_.mode_set) cause.related.push_back({"mode set at", call_.mode_set.stack});
    return cause;
  }

  std::optional<Cause> misaligned_array() const {
    if (fault_.code != CUDA_ERROR_MISALIGNED_ADDRESS) return std::nullopt;
    for (const LibraryArgument& each : call_.arguments) {
      const std::uint64_t bytes = each.where.in_block() ? element_bytes(call_, each) : 0;
      if (bytes == 0 || each.where.address % bytes == 0) continue;
      return blame(
          false, fmt::format("{} is {}, but its elements need a multiple of {}", each.name, each.text, bytes),
          fmt::format("Round the offset of {} in its buffer to {} bytes at {}.", each.name, bytes,
                      work_.site().place));
    }
    return std::nullopt;
  }

  // In a framework's pool the block's end is not the buffer's, but what runs past it has run past both.
  std::optional<Cause> short_operand() const {
    for (const Operand& each : operands_of(call_)) {
      const Placement& where = each.pointer->where;
      const std::uint64_t needed = extent_of(call_, each);
      const std::uint64_t room = where.block.end() - where.address;
      if (where.kind != inside || where.block.memory == Memory::mapped || needed <= room ||
          !touches(*each.pointer, needed))
        continue;
      std::vector<std::string> sizes;
      for (const LibraryArgument* size :
           {each.rows, each.columns, each.leading, call_.find({"stride" + each.pointer->name}),
            call_.find({"batchCount"})}) {
        if (size != nullptr) sizes.push_back(with_value(*size));
      }
      Cause cause = blame(
          false,
          fmt::format("{} spans {} with {}, but {} {} lie behind it", each.pointer->name,
                      format_bytes(needed), join(sizes, ", "), where.block.pool ? "at most" : "only",
                      format_bytes(room)),
          fmt::format("Correct those sizes at {}, or allocate more for {}; sizes count elements, and an "
                      "allocation bytes.",
                      work_.site().place, each.pointer->name));
      if (!where.block.pool || where.block.tensor)
        cause.related.push_back({"allocated", where.block.made.stack});
      return cause;
    }
    return std::nullopt;
  }

  // Other pointers may be meant for the host, or be optional, so they count only with an address that fits.
  std::vector<const LibraryArgument*> misplaced(Placement::Kind kind) const {
    std::vector<const LibraryArgument*> found;
    for (const LibraryArgument& each : call_.arguments) {
      if (!each.type.ends_with('*') || is_scalar(each) || each.where.kind != kind) continue;
      const std::uint64_t known = extent(each);
      const bool is_data = known != 0 || each.type.ends_with("**");
      if ((!is_data && (!touched_ || kind == null)) || (kind == unknown && (known == 0 || !touched_)))
        continue;
      if (touches(each, known != 0      ? known
                        : kind == freed ? each.where.block.end() - each.where.address
                                        : kReach))
        found.push_back(&each);
    }
    return found;
  }

  std::optional<Cause> misplaced_array() const {
    const std::string& place = work_.site().place;
    // These take host memory, and copy it themselves.
    const bool takes_host = call_.name.starts_with("cublasXt") || contains(call_.name, "etMatrix");
    for (const Placement::Kind kind : {freed, host, null, unknown}) {
      const std::vector<const LibraryArgument*> found = misplaced(kind);
      if (found.empty() || (kind == host && (takes_host || (touched_ && fault_.address.kind != host))))
        continue;
      // The one that begins closest below the access.
      const LibraryArgument& pointer = **std::ranges::max_element(found, {}, &LibraryArgument::value);
      const bool seen = touched_ && found.size() == 1 && (extent(pointer) != 0 || kind == freed);
      if (kind == null)
        return blame(seen, pointer.name + " is null",
                     fmt::format("Allocate {} before {}, and check that the allocation succeeds.",
                                 pointer.name, place));
      if (kind == unknown)
        return blame(false,
                     fmt::format("{} is {}, like host memory that has been freed", pointer.name,
                                 describe(pointer.where)),
                     fmt::format("Pass GPU memory as {} at {}.", pointer.name, place));
      if (kind == host)
        return blame(
            seen, pointer.name + " points to ordinary host memory",
            fmt::format("Copy {}{} to the GPU before {}, and pass the copy's address.",
                        pointer.type.ends_with("**") ? "the array of pointers " : "", pointer.name, place));
      Cause cause =
          blame(seen, fmt::format("{} is {}", pointer.name, describe(pointer.where)),
                fmt::format("Free {} only after the work queued at {} has finished.", pointer.name, place));
      cause.related = {{"freed at", pointer.where.block.freed.stack},
                       {"allocated", pointer.where.block.made.stack}};
      return cause;
    }
    return std::nullopt;
  }

  const Fault& fault_;
  const Work& work_;
  const LibraryCall& call_;
  std::optional<Touched> touched_;
};

}  // namespace

std::optional<Cause> library_fault(const Fault& fault, const Candidate& candidate) {
  const Work& work = candidate.work;
  return work.library ? Inquiry(fault, work, *work.library).cause() : std::nullopt;
}

}  // namespace cudatrace::explain
