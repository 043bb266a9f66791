// More threads than a buffer has room for.
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

// Whether one element for each thread would run from the pointer to the access.
bool threads_reach(const Work& work, const Pointer& pointer, const Touched& touched) {
  const std::uint64_t size = pointee_of(work, pointer).size;
  return size != 0 && touched.address + touched.within > pointer.where.block.end() &&
         (touched.address - std::min(touched.address, pointer.where.address)) / size /
                 volume(work.shape.block) <
             volume(work.shape.grid) &&
         elements_behind(pointer, size).value_or(UINT64_MAX) / volume(work.shape.block) <
             volume(work.shape.grid);
}

}  // namespace

std::optional<Cause> overrun(const Fault& fault, const Candidate& candidate) {
  const std::optional<Touched> touched = touched_by(fault.readings);
  const Work& work = candidate.work;
  if (!touched || work.kind != WorkKind::kernel || volume(work.shape.block) == 0) return std::nullopt;
  const bool writes = !fault.readings.pages.empty() && fault.readings.pages.front().kind == AccessKind::write;
  std::vector<std::string> buffers;
  std::vector<Related> related;
  for (const Pointer& each : work.pointers) {
    const Scalar type = pointee_of(work, each);
    if (!threads_reach(work, each, *touched) || (writes && type.constant)) continue;
    buffers.push_back(fmt::format("the {} of {}",
                                  counted(elements_behind(each, type.size).value_or(0), "element"),
                                  name_of(work, each)));
    related.push_back({"allocated", each.where.block.made.stack});
  }
  if (buffers.empty()) return std::nullopt;
  Cause cause = because(
      fault, work, Degree::inferred,
      fmt::format("its {} run past the end of {}",
                  counted(volume(work.shape.grid) * volume(work.shape.block), "thread"),
                  join(buffers, " or ")),
      fmt::format(
          "Check that the allocation's size counts bytes, and that the kernel launched at {} compares each "
          "thread's index with the buffer's real length.",
          work.site().place));
  cause.related = std::move(related);
  return cause;
}

}  // namespace cudatrace::explain
