#include "explain/bounds.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

// The buffer behind a pointer whose type is known.
struct Elements {
  std::uint64_t size = 0;
  std::uint64_t count = 0;
  std::uint64_t reached = 0;  // the index of the access, or a lower one
};

std::optional<Number> find_number(const Work& work, auto test) {
  for (const Number& each : numbers_of(work)) {
    if (each.value > 0 && test(static_cast<std::uint64_t>(each.value))) return each;
  }
  return std::nullopt;
}

std::string by_length(const Work& work, const Pointer& pointer, const Elements& elements) {
  const Block& block = pointer.where.block;
  const std::string& place = work.site().place;
  const std::uint64_t threads = volume(work.shape.grid) * volume(work.shape.block);
  const auto is_right = [&](std::uint64_t length) { return length == elements.count; };
  const std::optional<Number> right = find_number(work, is_right);
  if (right && elements.reached < threads) {
    return fmt::format(
        "Make the kernel launched at {} stop before index {}: that is the buffer's length and {}, but there "
        "are {}, "
        "so look for a missing test, or <= in place of <.",
        place, format_count(elements.count), right->name, counted(threads, "thread"));
  }
  if (right && elements.reached == elements.count) {
    return fmt::format(
        "Make the kernel launched at {} stop before index {}: that is the buffer's length and {}, which is "
        "one too "
        "many as an index or as a loop's last value.",
        place, format_count(elements.count), right->name);
  }
  const auto counts_bytes = [&](std::uint64_t length) {
    return length == block.bytes && length > elements.reached;
  };
  if (const auto length = find_number(work, counts_bytes); length && elements.size > 1) {
    return fmt::format(
        "Check whether {} means bytes or elements: it is both {} at {} and the size in bytes at {}, which is "
        "{}.",
        format_count(block.bytes), length->name, place, block.made.place,
        counted(elements.count, fmt::format("{}-byte element", elements.size)));
  }
  // A launch has just enough blocks for its length.
  const auto sizes_grid = [&](std::uint64_t length) {
    return length > elements.reached && length <= threads && threads - length < volume(work.shape.block);
  };
  if (const auto length = find_number(work, sizes_grid)) {
    return fmt::format(
        "If {} at {} is a length, make the two agree: it is {}, but the buffer made at {} holds {}.",
        length->name, place, format_integer(length->value), block.made.place,
        counted(elements.count, "element"));
  }
  if (elements.reached >= threads) return "";
  return fmt::format("Make the kernel launched at {} test each thread's index: it has {} for {}.", place,
                     counted(threads, "thread"), counted(elements.count, "element"));
}

}  // namespace

const Pointer* pointer_into(const Work& work, const Block& block, bool writes) {
  const auto found = std::ranges::find_if(work.pointers, [&](const Pointer& each) {
    const bool only_reads =
        work.kind == WorkKind::copy ? each.argument != 0 : pointee_of(work, each).constant;
    return each.where.kind != Placement::Kind::freed && each.where.in_block() &&
           each.where.block.address == block.address && !(writes && only_reads);
  });
  return found != work.pointers.end() ? &*found : nullptr;
}

std::string name_block(const Block& block, const Work& work, const Pointer* pointer) {
  const std::string name = block.tensor ? describe_tensor(block)
                                        : fmt::format("the {}-byte allocation made at {}",
                                                      format_count(block.bytes), block.made.place);
  return pointer != nullptr ? fmt::format("{} ({})", name, name_of(work, *pointer)) : name;
}

Advice advise_on_overrun(const Work& work, const Pointer& pointer, std::uint64_t reached) {
  const Placement& where = pointer.where;
  const std::string& place = work.site().place;
  if (where.address >= where.block.end()) {
    return {fmt::format("Check the offset of {} at {}: it points past the end already.",
                        name_of(work, pointer), place),
            true};
  }
  const std::uint64_t room = where.block.end() - where.address;
  if (work.kind == WorkKind::copy) {
    return {fmt::format("Shorten what is queued at {}: there is room for {}.", place, counted(room, "byte")),
            work.copy.bytes > room};
  }
  const std::uint64_t size = pointee_of(work, pointer).size;
  if (size == 0) {
    return {fmt::format(
        "Keep the kernel launched at {} within the {} behind {}: give each load and store a mask or a "
        "test, and check the shape and type of what is passed.",
        place, counted(room, "byte"), name_of(work, pointer))};
  }
  const Elements elements{size, room / size, std::max(reached - where.address, room) / size};
  if (std::string fix = by_length(work, pointer, elements); !fix.empty()) return {std::move(fix), true};
  return {fmt::format("Keep the indices that the kernel launched at {} uses on {} below {}.", place,
                      name_of(work, pointer), format_count(elements.count))};
}

}  // namespace cudatrace::explain
