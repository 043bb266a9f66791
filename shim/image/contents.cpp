#include "image/contents.h"

#include <algorithm>

#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

#include "base/text.h"
#include "image/cubin.h"
#include "image/ptx.h"

namespace cudatrace::image {
namespace {

// Larger code is judged by its headers alone.
constexpr std::uint64_t kLargestUnpacked = 256 << 20;
constexpr std::uint64_t kBestLz4Ratio = 255;

bool can_unpack(const Code& code) {
  return (code.kind == Kind::cubin || code.kind == Kind::ptx) && code.compression != Compression::unknown &&
         !code.has_unknown_flags && code.damage.empty() &&
         std::max(code.size_to_unpack(), code.stored_size) <= kLargestUnpacked;
}

// Tells a false size before any memory is spent on it.
bool may_unpack_to_its_size(Bytes stored, const Code& code) {
  if (code.compression == Compression::lz4) return code.size_to_unpack() <= stored.size() * kBestLz4Ratio;
  const auto declared = ZSTD_getFrameContentSize(stored.data(), stored.size());
  return declared == code.size_to_unpack() || declared == ZSTD_CONTENTSIZE_UNKNOWN;
}

// Nothing unless it comes to the size that its header gives.
std::optional<std::string> unpack(const Source& source, const Code& code) {
  std::string stored = source.read(code.offset, code.stored_size);
  if (stored.size() != code.stored_size) return std::nullopt;
  if (code.compression == Compression::none) return stored;
  if (!may_unpack_to_its_size(stored, code)) return std::nullopt;
  std::string bytes(code.size_to_unpack(), '\0');
  const std::size_t got =
      code.compression == Compression::zstd
          ? ZSTD_decompress(bytes.data(), bytes.size(), stored.data(), stored.size())
          : LZ4_decompress_safe(stored.data(), bytes.data(), static_cast<int>(stored.size()),
                                static_cast<int>(bytes.size()));
  if (got != bytes.size()) return std::nullopt;
  if (code.concatenated()) return bytes.substr(code.part_offset, code.size);
  return bytes;
}

// The largest is the least likely to have had kernels compiled out. A cubin lists them without parsing.
const Code* fullest_code(const Image& image) {
  const auto fullness = [](const Code& code) { return std::pair(code.kind == Kind::cubin, code.size); };
  const Code* fullest = nullptr;
  for (const Code& code : image.codes) {
    if (can_unpack(code) && (fullest == nullptr || fullness(code) > fullness(*fullest))) fullest = &code;
  }
  return fullest;
}

}  // namespace

std::optional<std::string> unpack_code(const Source& source, const Code& code) {
  return can_unpack(code) ? unpack(source, code) : std::nullopt;
}

void examine(const Source& source, Code& code) {
  if (!can_unpack(code)) return;
  const auto unpacked = unpack(source, code);
  if (!unpacked) {
    code.damage = fmt::format("its data does not unpack to the {} that it claims",
                              counted(code.size_to_unpack(), "byte"));
  } else if (code.kind == Kind::ptx) {
    code.damage = ptx_damage(*unpacked);
  } else {
    const Code inner = read_cubin(BufferSource(*unpacked));
    code.damage = inner.damage;
    if (inner.toolkit != 0) code.set_toolkit(inner.toolkit);
  }
}

std::optional<std::vector<std::string>> kernel_names(const Source& source, const Image& image) {
  const Code* code = fullest_code(image);
  if (code == nullptr) return std::nullopt;
  const auto unpacked = unpack(source, *code);
  if (!unpacked) return std::nullopt;
  if (code->kind == Kind::ptx) return ptx_kernels(*unpacked);
  const auto table = SectionTable::read(BufferSource(*unpacked));
  if (!table || !table->damage.empty() || table->sections.empty()) return std::nullopt;
  return cubin_kernels(*unpacked);
}

std::vector<std::string> variable_names(const Source& source, const Image& image) {
  const Code* code = fullest_code(image);
  const auto unpacked = code != nullptr ? unpack(source, *code) : std::nullopt;
  if (!unpacked) return {};
  return code->kind == Kind::ptx ? ptx_variables(*unpacked) : cubin_variables(*unpacked);
}

bool is_empty(const Source& source, const Image& image) {
  const auto names = image.damage.empty() ? kernel_names(source, image) : std::nullopt;
  return names && names->empty();
}

std::uint64_t listing_cost(const Image& image) {
  const Code* code = fullest_code(image);
  return code == nullptr ? 0 : code->size_to_unpack();
}

}  // namespace cudatrace::image
