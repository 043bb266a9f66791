#include "explain/values.h"

#include <algorithm>

#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

// Shared and local addresses count from 0, and no mapping lies this low.
constexpr std::uint64_t kLowestGlobal = 1ULL << 32;

struct KnownType {
  std::string_view word;
  std::size_t size;
  bool integer = false;
};

constexpr auto kTypes = std::to_array<KnownType>({
    {"long", 8, true},
    {"short", 2, true},
    {"int", 4, true},
    {"char", 1, true},
    {"bool", 1},
    {"float", 4},
    {"double", 8},
    {"__half", 2},
    {"__nv_bfloat16", 2},
    {"c10::Half", 2},
    {"c10::BFloat16", 2},
    {"__half2", 4},
    {"float2", 8},
    {"int2", 8},
    {"float4", 16},
    {"int4", 16},
    {"uint4", 16},
    {"double2", 16},
});

}  // namespace

std::optional<Touched> touched_by(const Readings& readings) {
  if (!readings.pages.empty()) return Touched{readings.pages.front().page, kPageBytes};
  if (readings.warps.empty() || readings.warps.front().address < kLowestGlobal) return std::nullopt;
  return Touched{readings.warps.front().address};
}

bool lacks_address(const Fault& fault) {
  // Where the driver does tell of addresses, a launch failure without one is a trap.
  const bool may_be_address = fault.code == CUDA_ERROR_ILLEGAL_ADDRESS ||
                              (fault.code == CUDA_ERROR_LAUNCH_FAILED && !fault.readings.lacking.empty());
  return may_be_address && fault.readings.pages.empty() && fault.readings.warps.empty();
}

const WarpError* warp_error(const Fault& fault, WarpTrouble trouble) {
  const auto& warps = fault.readings.warps;
  return !warps.empty() && warps.front().trouble == trouble ? &warps.front() : nullptr;
}

std::vector<std::string> parameter_types(std::string_view demangled) {
  if (!demangled.ends_with(')')) return {};
  std::vector<std::string> types;
  std::size_t end = demangled.size() - 1;
  int depth = 0;
  for (std::size_t i = end; i-- > 0;) {
    const char each = demangled[i];
    if (depth == 0 && (each == ',' || each == '(')) {
      if (i + 1 != end) types.emplace(types.begin(), trim(demangled.substr(i + 1, end - i - 1)));
      if (each == '(') return types;
      end = i;
    }
    if (each == ')' || each == '>' || each == '}') ++depth;
    if (each == '(' || each == '<' || each == '{') --depth;
  }
  return {};
}

bool is_pointer_type(std::string_view type) { return type.ends_with('*') || type.ends_with("* restrict"); }

Scalar scalar_of(std::string_view type) {
  const std::vector<std::string> words = split(type, " *");
  const auto has = [&](std::string_view word) { return std::ranges::count(words, word) != 0; };
  if (contains(type, "<") || contains(type, "(")) return {.constant = type.ends_with("const*")};
  if (std::ranges::count(type, '*') > 1) return {.size = sizeof(void*)};
  const auto* known = std::ranges::find_if(kTypes, has, &KnownType::word);
  if (known == kTypes.end()) return {.constant = has("const")};
  return {known->size, known->integer, has("unsigned"), has("const")};
}

Scalar pointee_of(const Work& work, const Pointer& pointer) {
  return pointer.offset || work.arguments.empty() ? Scalar{}
                                                  : scalar_of(work.arguments.at(pointer.argument).type);
}

std::int64_t Integers::operator[](std::size_t index) const {
  if (type.size == sizeof(std::int64_t)) return read<std::int64_t>(bytes, index * type.size);
  std::uint64_t bits = 0;
  if (type.size == sizeof(std::uint32_t)) {
    bits = read<std::uint32_t>(bytes, index * type.size);
  } else {
    std::memcpy(&bits, &bytes[index * type.size], type.size);
  }
  const std::size_t unused = type.is_unsigned ? 0 : 64 - 8 * type.size;
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

std::int64_t integer_in(const Argument& argument) {
  const std::size_t size = std::min(argument.bytes.size(), sizeof(std::int64_t));
  return size == 0 ? 0 : Integers{argument.bytes, {size, true, scalar_of(argument.type).is_unsigned}}[0];
}

std::vector<Number> numbers_of(const Work& work) {
  std::vector<Number> numbers;
  for (std::size_t i = 0; i < work.arguments.size(); ++i) {
    const Argument& argument = work.arguments[i];
    const bool fits = argument.type.empty()
                          ? std::ranges::count(work.pointers, i, &Pointer::argument) == 0
                          : scalar_of(argument.type).integer && !is_pointer_type(argument.type);
    if (fits && argument.bytes.size() <= sizeof(std::int64_t))
      numbers.push_back({fmt::format("argument {}", i + 1), integer_in(argument)});
  }
  return numbers;
}

std::vector<Comparison> comparisons_in(std::string_view text) {
  // The longer signs come first, and those before "&&" compare nothing.
  constexpr auto kSigns =
      std::to_array<std::string_view>({"->", "<<", ">>", "&&", "<=", ">=", "==", "!=", "<", ">"});
  constexpr std::size_t kAnd = 3;
  std::vector<Comparison> found;
  if (contains(text, "||") || contains(text, "_cast<")) return found;
  std::size_t start = 0;
  const auto operand_before = [&](std::size_t end) {
    std::string_view part = text.substr(start, end - start);
    part.remove_prefix(std::min(part.find_first_not_of(" ("), part.size()));
    part = part.substr(0, part.find_last_not_of(" )") + 1);
    if (!found.empty() && found.back().right.empty()) found.back().right = part;
    return part;
  };
  for (std::size_t at = 0; at < text.size();) {
    const auto* sign =
        std::ranges::find_if(kSigns, [&](auto each) { return text.substr(at).starts_with(each); });
    if (sign != kSigns.end() && sign >= &kSigns[kAnd]) {
      const std::string_view left = operand_before(at);
      if (sign != &kSigns[kAnd]) found.push_back({left, *sign});
      start = at + sign->size();
    }
    at += sign != kSigns.end() ? sign->size() : 1;
  }
  operand_before(text.size());
  return found;
}

ByteView contents_at(const Fault& fault, std::uint64_t address) {
  ByteView longest;
  for (const Buffer& buffer : fault.buffers) {
    const std::uint64_t offset = address - buffer.address;
    if (offset < buffer.bytes.size() && buffer.bytes.size() - offset > longest.size())
      longest = ByteView(buffer.bytes).subspan(offset);
  }
  return longest;
}

// Another launch may have had a larger tensor there.
ByteView contents_at(const Fault& fault, const Placement& where) {
  const ByteView bytes = contents_at(fault, where.address);
  if (!where.block.tensor) return bytes;
  const bool is_live = where.kind == Placement::Kind::inside;
  return bytes.first(is_live ? std::min<std::uint64_t>(bytes.size(), where.block.end() - where.address) : 0);
}

std::vector<Integers> as_indices(const Fault& fault, const Work& work, const Pointer& pointer) {
  ByteView bytes = contents_at(fault, pointer.where);
  // In a pool, the next argument's tensor shows where this one has ended.
  for (const Pointer& other : work.pointers) {
    const std::uint64_t distance = other.where.address - pointer.where.address;
    if (pointer.where.block.pool && distance != 0 && distance < bytes.size()) bytes = bytes.first(distance);
  }
  const Scalar type = pointee_of(work, pointer);
  if (type.size == 0) return {{bytes, {.size = 8}}, {bytes, {.size = 4}}};
  // A pointer to char is usually one to raw bytes.
  if (type.integer && type.size > 1) return {{bytes, type}};
  return {};
}

std::optional<Number> find_stored_pointer(const Fault& fault, const Work& work, std::uint64_t low,
                                          std::uint64_t high) {
  for (const Pointer& pointer : work.pointers) {
    // Numbers are no pointers, whatever their bits.
    const std::string_view type = pointer.offset || work.arguments.empty()
                                      ? ""
                                      : std::string_view(work.arguments[pointer.argument].type);
    if (std::ranges::count(type, '*') == 1 && scalar_of(type).size > 1 &&
        scalar_of(type).size != sizeof(void*))
      continue;
    const ByteView bytes = contents_at(fault, pointer.where);
    for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(void*)) {
      if (const auto word = read<std::uint64_t>(bytes, offset); word != 0 && word >= low && word < high) {
        return Number{fmt::format("the pointer stored at byte {} behind {}", format_count(offset),
                                  name_of(work, pointer)),
                      static_cast<std::int64_t>(word)};
      }
    }
  }
  return std::nullopt;
}

bool is_whole_buffer(const Block& block) {
  return block.tensor || (!block.pool && block.memory != Memory::mapped);
}

std::optional<std::uint64_t> elements_behind(const Pointer& pointer, std::uint64_t element_bytes) {
  const Placement& where = pointer.where;
  if (where.kind != Placement::Kind::inside || !is_whole_buffer(where.block) || where.block.rounded ||
      element_bytes == 0)
    return std::nullopt;
  return (where.block.end() - where.address) / element_bytes;
}

}  // namespace cudatrace::explain
