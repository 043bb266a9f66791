#include "stack/python_code.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "stack/memo.h"
#include "stack/python_lines.h"

namespace cudatrace::stack {
namespace {

// Offsets that all supported versions share, in builds with the GIL.
constexpr int kObjectType = 8;
constexpr int kObjectLength = 16;
constexpr int kBytesData = 32;
constexpr int kTextState = 32;
constexpr int kTypeName = 24;
constexpr int kTypeSize = 32;
constexpr int kTypeDeallocator = 48;

constexpr std::size_t kLongestText = 4096;
constexpr std::size_t kLongestLineTable = 16 << 20;
constexpr Address kMostCopies = 4096;

using Deallocator = void (*)(void*);
constinit std::atomic<Address> code_type = 0;
constinit std::atomic<Deallocator> real_deallocator = nullptr;
// By a hash of the address: odd while a watched object may live there.
constinit std::array<std::atomic<std::uint32_t>, 1 << 15> lives{};

std::atomic<std::uint32_t>& life_of(Address code) { return lives[mix(code, 0) % lives.size()]; }

void deallocate_code(void* code) {
  std::atomic<std::uint32_t>& life = life_of(reinterpret_cast<Address>(code));
  if (std::uint32_t seen = life.load(); seen % 2 != 0 && life.compare_exchange_strong(seen, seen + 1)) {
    ++freed_code_count;
  }
  real_deallocator.load()(code);
}

bool is_code(const PythonLayout& layout, Reader reader, Address object) {
  const int growth = layout.header_growth();
  const Address type = object == 0 ? 0 : reader.get(object + growth + kObjectType);
  if (type == 0 || code_type != 0) return type != 0 && type == code_type;
  using Name = std::array<char, sizeof "code">;
  if (reader.get<Name>(reader.get(type + growth + kTypeName)) != std::to_array("code")) return false;
  // A patched interpreter may have added fields.
  if (layout.bytecode > 0 && reader.get(type + growth + kTypeSize) != static_cast<Address>(layout.bytecode))
    return false;
  code_type = type;
  return true;
}

void wrap_deallocator(const PythonLayout& layout) {
  std::atomic_ref slot(
      *reinterpret_cast<Deallocator*>(code_type + layout.header_growth() + kTypeDeallocator));
  Deallocator present = slot.load();
  if (present == deallocate_code) return;
  Deallocator unset = nullptr;
  real_deallocator.compare_exchange_strong(unset, present);
  // Otherwise a profiler has wrapped ours in turn.
  if (present == real_deallocator) slot.compare_exchange_strong(present, deallocate_code);
}

std::string read_bytes(Reader reader, Address from, std::size_t size) {
  std::string bytes(size, '\0');
  return reader.copy(bytes.data(), from, size) ? bytes : std::string();
}

void append_utf8(std::string& text, std::uint32_t character) {
  // Python keeps a path's undecodable bytes as U+DC80 to U+DCFF.
  if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
    text += static_cast<char>(character);
    return;
  }
  const int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xff80 >> following | character >> (6 * following));
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (character >> (6 * i) & 0x3f));
}

std::string read_text(const PythonLayout& layout, Reader reader, Address object) {
  const Address fields = object + layout.header_growth();
  // Without the GIL, the two bits that come first have a byte to themselves since 3.14.
  const int state =
      reader.get<std::uint16_t>(fields + kTextState) >> (layout.free_threaded && layout.minor >= 14 ? 6 : 0);
  const std::size_t width = state >> 2 & 7;
  const bool compact = (state & 0x20) != 0;
  const bool ascii = (state & 0x40) != 0;
  if (width != 1 && width != 2 && width != 4) return {};
  // An instance of a subclass of str points to its characters.
  const Address data = !compact ? reader.get(object + layout.other_text)
                                : object + (ascii ? layout.ascii_text : layout.other_text);
  const std::string bytes =
      read_bytes(reader, data, std::min(reader.get(fields + kObjectLength), kLongestText) * width);
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    std::uint32_t character = 0;
    bytes.copy(reinterpret_cast<char*>(&character), width, at);
    if (character != 0) append_utf8(text, character);
  }
  return text;
}

// Without the GIL, each thread runs a copy of the bytecode since 3.14. The code object lists them just
// before its own, and another thread may replace that list.
Address start_of_bytecode(const PythonLayout& layout, Address code, Address position) {
  const Address own = code + layout.bytecode;
  if (!layout.free_threaded || layout.minor < 14) return own;
  const Reader reader(Reader::Trust::may_vanish);
  const Address bytes = 2 * reader.get(code + layout.header_growth() + kObjectLength);
  const Address list = reader.get(own - sizeof(Address));
  const Address count = position - own < bytes ? 0 : std::min(reader.get(list), kMostCopies);
  for (Address i = 1; i <= count; ++i) {
    if (const Address copy = reader.get(list + i * sizeof(Address)); position - copy < bytes) return copy;
  }
  return own;
}

// In bytes from the start of the bytecode; negative before the first instruction.
std::int64_t instruction_offset(const PythonLayout& layout, Address code, Address position) {
  if (layout.minor >= 11)
    return static_cast<std::int64_t>(position - start_of_bytecode(layout, code, position));
  return std::int64_t{static_cast<std::int32_t>(position)} * (layout.minor == 10 ? 2 : 1);
}

}  // namespace

std::optional<CodePlace> read_code(const PythonLayout& layout, Reader reader, Address code,
                                   Address position) {
  if (!is_code(layout, reader, code)) return std::nullopt;
  const Address table = reader.get(code + layout.line_table) + layout.header_growth();
  const std::string lines =
      read_bytes(reader, table + kBytesData, std::min(reader.get(table + kObjectLength), kLongestLineTable));
  return CodePlace{read_text(layout, reader, reader.get(code + layout.file)),
                   read_text(layout, reader, reader.get(code + layout.name)),
                   line_at(layout.minor, lines, reader.get<int>(code + layout.first_line),
                           instruction_offset(layout, code, position))};
}

std::uint32_t watch_code(const PythonLayout& layout, Reader reader, Address code) {
  std::atomic<std::uint32_t>& life = life_of(code);
  if (const std::uint32_t seen = life.load(); seen % 2 != 0) return seen;
  if (!is_code(layout, reader, code)) return 0;
  wrap_deallocator(layout);
  return life.fetch_or(1) | 1;
}

}  // namespace cudatrace::stack
