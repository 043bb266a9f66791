// Bounds-checked reading of bytes that may be damaged.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace cudatrace::image {

using Bytes = std::string_view;

// Whether `size` bytes at `offset` lie inside `total` bytes. No value can overflow it.
constexpr bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t total) {
  return offset <= total && size <= total - offset;
}

// Empty unless the whole range is there.
inline Bytes slice(Bytes bytes, std::uint64_t offset, std::uint64_t size) {
  return fits(offset, size, bytes.size()) ? bytes.substr(offset, size) : Bytes();
}

template <typename T>
std::optional<T> value_at(Bytes bytes, std::uint64_t offset) {
  if (!fits(offset, sizeof(T), bytes.size())) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// The text from `offset` to the next zero byte, or to the end.
inline std::string_view string_at(Bytes bytes, std::uint64_t offset) {
  if (offset >= bytes.size()) return {};
  bytes.remove_prefix(offset);
  return bytes.substr(0, bytes.find('\0'));
}

}  // namespace cudatrace::image
