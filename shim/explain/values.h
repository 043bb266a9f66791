// Reads numbers out of a fault's evidence: the address, the arguments and the buffers.
#pragma once

#include <cstring>
#include <span>

#include "explain/evidence.h"

namespace cudatrace::explain {

using ByteView = std::span<const std::byte>;

// A search reads so many elements of a buffer.
constexpr std::size_t kMostElements = 4 << 20;
// The bits of ordinary floats are larger than this, and the indices of a healthy buffer rarely are.
constexpr std::int64_t kLargestPlainIndex = 1 << 24;

// Zero where `bytes` ends too soon.
template <typename T>
T read(ByteView bytes, std::size_t offset = 0) {
  T value{};
  if (offset + sizeof(T) <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

// The faulting access to global memory began in so many bytes from `address` on.
struct Touched {
  std::uint64_t address = 0;
  std::uint64_t within = 1;

  bool meets(const Block& block) const { return address < block.end() && address + within > block.address; }
};
std::optional<Touched> touched_by(const Readings& readings);
// Whether the error may be about an address, and nothing tells which one. Only the arguments can then help.
bool lacks_address(const Fault& fault);
// The first warp error, if it is of this kind.
const WarpError* warp_error(const Fault& fault, WarpTrouble trouble);

// The parameter types in a demangled name; empty if it shows none.
std::vector<std::string> parameter_types(std::string_view demangled);
bool is_pointer_type(std::string_view type);

// A number's type, or what a pointer leads to.
struct Scalar {
  std::size_t size = 0;  // 0 if unknown
  bool integer = false;
  bool is_unsigned = false;
  bool constant = false;
};
Scalar scalar_of(std::string_view type);
// What a pointer leads to. Nothing is known of one inside a struct.
Scalar pointee_of(const Work& work, const Pointer& pointer);

// Bytes as integers of one type.
struct Integers {
  ByteView bytes;
  Scalar type;

  std::size_t size() const { return bytes.size() / type.size; }
  std::int64_t operator[](std::size_t index) const;
};
// An argument of up to eight bytes, as an integer.
std::int64_t integer_in(const Argument& argument);

struct Number {
  std::string name;  // "argument 3"
  std::int64_t value = 0;
};
// The arguments that are integers, or may be.
std::vector<Number> numbers_of(const Work& work);

// The place, along the first axis of the grid, of the thread that failed.
inline std::uint64_t thread_number(const Assertion& assertion, const Work& work) {
  return std::uint64_t{assertion.block[0]} * work.shape.block[0] + assertion.thread[0];
}

// One test in an assertion's text. The views point into that text.
struct Comparison {
  std::string_view left;
  std::string_view relation;  // "<", "<=", ">", ">=", "==" or "!="
  std::string_view right;
};
// Those that must all hold, with "0 <= i < n" as two. Empty if the text also has alternatives.
std::vector<Comparison> comparisons_in(std::string_view text);

// What was read from `address` on. In a pool it runs on into other tensors.
ByteView contents_at(const Fault& fault, std::uint64_t address);
// The same, up to the end of its tensor if that is known.
ByteView contents_at(const Fault& fault, const Placement& where);
// Each way to read the buffer behind a pointer as indices: by its type or, without one, as 64 and 32 bits.
std::vector<Integers> as_indices(const Fault& fault, const Work& work, const Pointer& pointer);
// The first aligned word in [low, high) among those that the work's pointers lead to.
std::optional<Number> find_stored_pointer(const Fault& fault, const Work& work, std::uint64_t low,
                                          std::uint64_t high);
// Whether it holds one buffer, rather than a pool's many or a piece of one.
bool is_whole_buffer(const Block& block);
// How many elements lie between a pointer and the end of its buffer, if that is known exactly.
std::optional<std::uint64_t> elements_behind(const Pointer& pointer, std::uint64_t element_bytes);

}  // namespace cudatrace::explain
