#include "explain/arguments.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostRows = 24;
constexpr std::size_t kMostRowsPerStruct = 4;

std::string format_number(const Argument& argument) {
  if (argument.bytes.empty()) return "empty";
  if (argument.bytes.size() > sizeof(std::uint64_t)) return counted(argument.bytes.size(), "byte");
  if (argument.type == "float") return fmt::format("{}", read<float>(argument.bytes));
  if (argument.type == "double") return fmt::format("{}", read<double>(argument.bytes));
  return std::to_string(integer_in(argument));
}

std::string format_pointer(const Work& work, const Pointer& pointer) {
  const Placement& where = pointer.where;
  if (where.kind == Placement::Kind::null) return "null";
  const bool elsewhere = where.kind == Placement::Kind::inside && where.block.device != work.device &&
                         where.block.memory != Memory::pinned && where.block.memory != Memory::managed;
  return fmt::format("{:#x}, {}{}", where.address, describe(where),
                     elsewhere ? fmt::format(", on GPU {}", where.block.device) : "");
}

// Padding is full of stale addresses: the host's, and those of tensors that are gone.
bool is_in_use(const Work& work, const Pointer& pointer) {
  const Block& block = pointer.where.block;
  if (pointer.where.kind != Placement::Kind::inside) return pointer.where.in_block();
  if (block.tensor) return !block.freed;
  return !block.pool ||
         std::ranges::none_of(work.pointers, [](const Pointer& each) { return each.where.block.tensor; });
}

void list_argument(const Work& work, std::size_t index, std::vector<std::string>& rows) {
  const Argument& argument = work.arguments[index];
  const std::string label = argument.type.empty()
                                ? fmt::format("{}", index + 1)
                                : fmt::format("{} ({})", index + 1, stack::short_name(argument.type));
  const std::size_t first = rows.size();
  rows.push_back(fmt::format("{}: {}", label, format_number(argument)));
  for (const Pointer& each : work.pointers) {
    if (each.argument != index) continue;
    if (!each.offset || argument.bytes.size() == sizeof(void*)) {
      rows.back() = fmt::format("{}: {}", label, format_pointer(work, each));
    } else if (is_in_use(work, each) && rows.size() - first <= kMostRowsPerStruct) {
      rows.push_back(fmt::format("  at byte {}: {}", *each.offset, format_pointer(work, each)));
    }
  }
}

}  // namespace

std::vector<Detail> list_arguments(const Work& work) {
  std::vector<std::string> rows;
  for (const Pointer& each : work.pointers) {
    if (work.kind == WorkKind::copy)
      rows.push_back(
          fmt::format("{}: {}", each.argument == 0 ? "destination" : "source", format_pointer(work, each)));
  }
  for (std::size_t i = 0; i < work.arguments.size(); ++i) list_argument(work, i, rows);
  if (rows.size() > kMostRows) {
    rows[kMostRows] = fmt::format("and {} more", rows.size() - kMostRows);
    rows.resize(kMostRows + 1);
  }
  std::vector<Detail> details;
  details.reserve(rows.size());
  for (std::string& row : rows) details.push_back({"arguments", std::move(row)});
  return details;
}

Nearest nearest_argument(const Work& work, const Touched& touched) {
  Nearest nearest;
  for (const Pointer& each : work.pointers) {
    const Block& block = each.where.block;
    const std::uint64_t gap = touched.meets(block)              ? 0
                              : touched.address < block.address ? block.address - touched.address
                                                                : touched.address - block.end();
    if (each.where.in_block() && gap < nearest.gap) nearest = {&each, gap};
  }
  return nearest;
}

std::string place_access(const Fault& fault, const Work& work, const Touched& touched) {
  const Placement& where = fault.address;
  if (where.kind == Placement::Kind::host) return "in ordinary host memory";
  if (where.in_block() && where.kind != Placement::Kind::past_end) return describe(where);
  const auto [pointer, gap] = nearest_argument(work, touched);
  if (pointer == nullptr || touched.address == 0) return where.in_block() ? describe(where) : "";
  const Block& block = pointer->where.block;
  const std::string behind = block.tensor
                                 ? name_with_tensor(work, *pointer)
                                 : fmt::format("the {} behind {}", block.pool ? "pool's block" : "allocation",
                                               name_of(work, *pointer));
  if (touched.meets(block)) return "at the edge of " + behind;
  return fmt::format("{} {} {}", gap == 0 ? "just" : format_bytes(gap),
                     touched.address < block.address ? "before" : "past the end of", behind);
}

}  // namespace cudatrace::explain
