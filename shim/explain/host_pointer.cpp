// A kernel followed a pointer into ordinary host memory.
#include <algorithm>

#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using enum Placement::Kind;

// How far past a host pointer an access is still put down to it.
constexpr std::uint64_t kReach = 1 << 30;

Cause blame_argument(const Fault& fault, const Work& work, const Pointer& pointer, Degree degree) {
  const std::string& place = work.site().place;
  const std::string_view type = work.arguments.at(pointer.argument).type;
  if (pointer.offset && contains(type, "{lambda")) {
    return because(
        fault, work, degree,
        fmt::format("the lambda in argument {} captured a pointer to host memory, as `this` is",
                    pointer.argument + 1),
        fmt::format("If the lambda at {} names a member, capture with [*this] or copy the member to a local "
                    "first; any pointer that it captures must lead to GPU memory.",
                    place));
  }
  return because(fault, work, degree, name_of(work, pointer) + " points to ordinary host memory",
                 fmt::format("Copy that data to the GPU before {}, and pass the copy's address.", place));
}

std::optional<Cause> blame_vtable(const Fault& fault, const Work& work) {
  for (const std::uint64_t table : fault.vtables) {
    const auto stored = find_stored_pointer(fault, work, table, table + 1);
    const auto given =
        std::ranges::find(work.pointers, table, [](const Pointer& each) { return each.where.address; });
    if (!stored && given == work.pointers.end()) continue;
    return because(
        fault, work, Degree::inferred,
        fmt::format("it called a virtual function of an object that was made on the host: {} leads to the "
                    "host's vtable",
                    stored ? stored->name : name_of(work, *given)),
        fmt::format("Construct that object in a kernel before {} instead of copying it, or do without "
                    "virtual functions.",
                    work.site().place));
  }
  return std::nullopt;
}

// The host pointer among the arguments that lies closest below the end of the access.
const Pointer* nearest_host_pointer(const Work& work, const Touched& touched) {
  const Pointer* nearest = nullptr;
  for (const Pointer& each : work.pointers) {
    const std::uint64_t address = each.where.address;
    if (each.where.kind == host && touched.address + touched.within - 1 - address < kReach &&
        (nearest == nullptr || address > nearest->where.address)) {
      nearest = &each;
    }
  }
  return nearest;
}

}  // namespace

std::optional<Cause> host_pointer(const Fault& fault, const Candidate& candidate) {
  const Work& work = candidate.work;
  if (work.kind != WorkKind::kernel) return std::nullopt;
  if (lacks_address(fault) && !fault.reads_host_memory) {
    const auto plain = std::ranges::find_if(
        work.pointers, [](const Pointer& each) { return each.where.kind == host && !each.offset; });
    if (plain != work.pointers.end()) return blame_argument(fault, work, *plain, Degree::inferred);
  }
  const std::optional<Touched> touched = touched_by(fault.readings);
  if (!touched || fault.address.kind != host) return std::nullopt;
  if (auto cause = blame_vtable(fault, work)) return cause;
  if (const Pointer* pointer = nearest_host_pointer(work, *touched)) {
    const bool in_page = pointer->where.address >= touched->address;
    return blame_argument(fault, work, *pointer,
                          in_page && !pointer->offset ? Degree::seen : Degree::inferred);
  }
  const auto stored = find_stored_pointer(fault, work, touched->address - std::min(touched->address, kReach),
                                          touched->address + touched->within);
  if (!stored) return std::nullopt;
  return because(
      fault, work, Degree::inferred, stored->name + " points to ordinary host memory",
      fmt::format("A copy to the GPU leaves the pointers in it as they were: copy what they lead to as well, "
                  "and store those addresses, before {}.",
                  work.site().place));
}

}  // namespace cudatrace::explain
