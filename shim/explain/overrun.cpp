// More threads than a buffer has room for.
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

std::uint64_t most_elements(const Pointer& pointer, std::uint64_t size) {
  return (pointer.where.block.end() - pointer.where.address) / size;
}

// Whether one element for each thread would run from the pointer to the access.
bool threads_reach(const Work& work, const Pointer& pointer, const Touched& touched) {
  const Placement& where = pointer.where;
  const std::uint64_t size = pointee_of(work, pointer).size;
  if (size == 0 || where.kind != Placement::Kind::inside || !is_whole_buffer(where.block)) return false;
  const auto has_thread = [&](std::uint64_t element) {
    return element / volume(work.shape.block) < volume(work.shape.grid);
  };
  return touched.address + touched.within > where.block.end() &&
         has_thread((touched.address - std::min(touched.address, where.address)) / size) &&
         has_thread(most_elements(pointer, size));
}

std::string name_buffer(const Work& work, const Pointer& pointer, std::uint64_t size) {
  if (pointer.where.block.rounded) return name_with_tensor(work, pointer);
  return fmt::format("the {} of {}", counted(most_elements(pointer, size), "element"),
                     name_with_tensor(work, pointer));
}

}  // namespace

std::optional<Cause> overrun(const Fault& fault, const Candidate& candidate) {
  const std::optional<Touched> touched = touched_by(fault.readings);
  const Work& work = candidate.work;
  if (!touched || work.kind != WorkKind::kernel || volume(work.shape.block) == 0) return std::nullopt;
  const bool writes = !fault.readings.pages.empty() && fault.readings.pages.front().kind == AccessKind::write;
  std::vector<std::string> buffers;
  std::vector<Related> related;
  bool tensors = false;
  for (const Pointer& each : work.pointers) {
    const Scalar type = pointee_of(work, each);
    if (!threads_reach(work, each, *touched) || (writes && type.constant)) continue;
    buffers.push_back(name_buffer(work, each, type.size));
    tensors = tensors || each.where.block.tensor;
    related.push_back({"allocated", each.where.block.made.stack});
  }
  if (buffers.empty()) return std::nullopt;
  Cause cause = because(
      fault, work, Degree::inferred,
      fmt::format("its {} run past the end of {}",
                  counted(volume(work.shape.grid) * volume(work.shape.block), "thread"),
                  join(buffers, " or ")),
      fmt::format("Check {}, and that the kernel launched at {} compares each "
                  "thread's index with the buffer's real length.",
                  tensors ? "the tensor's shape and dtype" : "that the allocation's size counts bytes",
                  work.site().place));
  cause.related = std::move(related);
  return cause;
}

}  // namespace cudatrace::explain
