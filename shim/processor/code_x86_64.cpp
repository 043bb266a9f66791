#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "processor/code.h"

namespace cudatrace::processor {
namespace {

// What follows each opcode, sixteen to a row, after the opcode maps of Intel's manual:
//   .  nothing           b  1 byte          w  2 bytes         e  3 bytes         d  4 bytes
//   z  2 or 4 bytes      v  2, 4 or 8       a  an address      m  a ModRM operand
//   B  m and 1 byte      Z  m and z         t  B for TEST, else m                 T  the same with Z
//   p  it is a prefix    x  another map     ?  unknown
constexpr std::string_view kPlainMap =
    "mmmmbz??mmmmbz?x"
    "mmmmbz??mmmmbz??"
    "mmmmbzp?mmmmbzp?"
    "mmmmbzp?mmmmbzp?"
    "pppppppppppppppp"
    "................"
    "??xmppppzZbB...."
    "bbbbbbbbbbbbbbbb"
    "BZ?Bmmmmmmmmmmmm"
    "..........?....."
    "aaaa....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..b?."
    "mmmm???.mmmmmmmm"
    "bbbbbbbbdd?b...."
    "p.pp..tT......mm";
constexpr std::string_view kEscapedMap =
    "mmmm?.....?.?m??"
    "mmmmmmmmmmmmmmmm"
    "mmmm????mmmmmmmm"
    "......?.x?x?????"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.????mmmm"
    "dddddddddddddddd"
    "mmmmmmmmmmmmmmmm"
    "...mBm??...mBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm";
static_assert(kPlainMap.size() == 256 && kEscapedMap.size() == 256);

constexpr std::uint8_t kCall = 0xE8;
constexpr std::uint8_t kJump = 0xE9;
constexpr std::uint8_t kLoadToVector = 0x7E;
constexpr std::uint8_t kLoadAddress = 0x8D;

class Decoder {
 public:
  explicit Decoder(Code code) : code_(code) {}

  std::size_t length() {
    const char form = read_opcode();
    if (form == '?') return 0;
    const bool has_operand = std::string_view("mBZtT").find(form) != std::string_view::npos;
    const unsigned extension = has_operand ? read_operand() : 0;
    read_ += immediate_bytes(form, extension);
    return read_ <= code_.size() ? read_ : 0;
  }

 private:
  std::uint8_t take() { return ++read_ <= code_.size() ? code_[read_ - 1] : 0; }

  char read_opcode() {
    std::uint8_t byte = take();
    for (; kPlainMap[byte] == 'p'; byte = take()) {
      narrow_ |= byte == 0x66;
      short_address_ |= byte == 0x67;
      wide_ = (byte & 0xF8) == 0x48;
    }
    if (kPlainMap[byte] != 'x') return kPlainMap[byte];
    if (byte == 0x0F) {
      byte = take();
      return byte == 0x38 ? form_in(2) : byte == 0x3A ? form_in(3) : kEscapedMap[byte];
    }
    // The prefixes of AVX name their map.
    const std::uint8_t first = take();
    if (byte == 0xC5) return form_in(1);
    read_ += byte == 0xC4 ? 1 : 2;
    return form_in(first & (byte == 0xC4 ? 0x1F : 0x07));
  }

  char form_in(int map) {
    const std::uint8_t opcode = take();
    if (map == 1) return opcode >= 0x78 && opcode <= 0x7B ? 'm' : kEscapedMap[opcode];
    return map == 3 ? 'B' : map == 2 || map == 5 || map == 6 ? 'm' : '?';
  }

  // Returns the three bits that may extend the opcode.
  unsigned read_operand() {
    const std::uint8_t operand = take();
    const unsigned mode = operand >> 6;
    const unsigned base = mode != 3 && (operand & 7) == 4 ? take() & 7 : operand & 7;
    read_ += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    return operand >> 3 & 7;
  }

  std::size_t immediate_bytes(char form, unsigned extension) const {
    const std::size_t word = narrow_ && !wide_ ? 2 : 4;
    if (form == 't' || form == 'T') return extension > 1 ? 0 : form == 't' ? 1 : word;
    if (form == 'z' || form == 'Z') return word;
    if (form == 'v') return wide_ ? 8 : word;
    if (form == 'a') return short_address_ ? 4 : 8;
    return form == 'b' || form == 'B' ? 1 : form == 'w' ? 2 : form == 'e' ? 3 : form == 'd' ? 4 : 0;
  }

  Code code_;
  std::size_t read_ = 0;
  bool narrow_ = false;
  bool wide_ = false;
  bool short_address_ = false;
};

// Where an instruction leads whose last four bytes, from `field` on, are a distance.
std::uintptr_t target_of(const std::uint8_t* field) {
  std::int32_t distance = 0;
  std::memcpy(&distance, field, sizeof distance);
  return reinterpret_cast<std::uintptr_t>(field) + sizeof distance + distance;
}

void for_each_opcode(Code code, std::uint8_t opcode, std::size_t bytes, auto visit) {
  if (code.size() < bytes) return;
  const std::uint8_t* end = code.data() + code.size() - bytes + 1;
  for (const std::uint8_t* at = code.data();
       (at = static_cast<const std::uint8_t*>(std::memchr(at, opcode, end - at))) != nullptr; ++at) {
    visit(at);
  }
}

void store(std::uint8_t* at, auto value) { std::memcpy(at, &value, sizeof value); }

}  // namespace

std::size_t instruction_bytes(Code code) { return Decoder(code).length(); }

bool begins_instruction(Code function, const std::uint8_t* at) {
  bool met = false;
  while (!function.empty()) {
    met |= function.data() == at;
    const std::size_t bytes = instruction_bytes(function);
    if (bytes == 0) return false;
    function = function.subspan(bytes);
  }
  return met;
}

void for_each_data_reference(Code code, const Reference& visit) {
  constexpr std::size_t kBytesFromOpcode = 6;
  if (code.empty()) return;
  for (const std::uint8_t opcode : {kLoadAddress, kLoadToVector}) {
    for_each_opcode(code.subspan(1), opcode, kBytesFromOpcode, [&](const std::uint8_t* at) {
      const bool prefixed = opcode == kLoadAddress ? (at[-1] & 0xF8) == 0x48 : at[-1] == 0x0F;
      if (prefixed && (at[1] & 0xC7) == 0x05) visit(at - 1, target_of(at + 2));
    });
  }
}

void for_each_direct_call(Code code, const Reference& visit) {
  for (const std::uint8_t opcode : {kCall, kJump})
    for_each_opcode(code, opcode, kCallBytes, [&](const std::uint8_t* at) { visit(at, target_of(at + 1)); });
}

void redirect_call(std::uint8_t* copy, const std::uint8_t* at, const void* target) {
  store(copy + 1, static_cast<std::int32_t>(static_cast<const std::uint8_t*>(target) - at - kCallBytes));
}

// movl $id, %r11d; jmp *0(%rip), to the stub's own jump.
void write_thunk(std::uint8_t* at, const void* stub, std::uint32_t id) {
  constexpr std::array<std::uint8_t, 12> kCode = {0x41, 0xBB, 0, 0, 0, 0, 0xFF, 0x25, 0, 0, 0, 0};
  constexpr std::size_t kBytesBeforeJump = 10;
  std::ranges::copy(kCode, at);
  store(at + 2, id);
  store(at + kCode.size(), reinterpret_cast<std::uintptr_t>(stub) + kBytesBeforeJump);
}

}  // namespace cudatrace::processor
