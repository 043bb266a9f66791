#include "image/contents.h"

#include <algorithm>
#include <memory>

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

bool can_unpack(const Code& code) {
  return (code.kind == Kind::cubin || code.kind == Kind::ptx) && code.compression != Compression::unknown &&
         !code.has_unknown_flags && code.damage.empty() &&
         std::max(code.size, code.stored_size) <= kLargestUnpacked;
}

// A code's bytes. They are left uninitialised, so that a false size costs no memory.
class Unpacked {
 public:
  Unpacked(const Source& source, const Code& code) : data_(new char[code.size]), size_(code.size) {
    if (code.compression == Compression::none) {
      whole_ = source.copy(code.offset, data_.get(), size_) == size_;
      return;
    }
    const std::string stored = source.read(code.offset, code.stored_size);
    const std::size_t got =
        code.compression == Compression::zstd
            ? ZSTD_decompress(data_.get(), size_, stored.data(), stored.size())
            : LZ4_decompress_safe(stored.data(), data_.get(), static_cast<int>(stored.size()),
                                  static_cast<int>(size_));
    whole_ = got == size_;
  }

  bool whole() const { return whole_; }
  Bytes bytes() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<char[]> data_;
  std::size_t size_;
  bool whole_ = false;
};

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

void examine(const Source& source, Code& code) {
  if (!can_unpack(code)) return;
  const Unpacked unpacked(source, code);
  if (!unpacked.whole()) {
    code.damage =
        fmt::format("its data does not unpack to the {} that it claims", counted(code.size, "byte"));
  } else if (code.kind == Kind::ptx) {
    code.damage = ptx_damage(unpacked.bytes());
  } else {
    const Code inner = read_cubin(BufferSource(unpacked.bytes()));
    code.damage = inner.damage;
    if (inner.toolkit != 0) code.set_toolkit(inner.toolkit);
  }
}

std::optional<std::vector<std::string>> kernel_names(const Source& source, const Image& image) {
  const Code* code = fullest_code(image);
  if (code == nullptr) return std::nullopt;
  const Unpacked unpacked(source, *code);
  if (!unpacked.whole()) return std::nullopt;
  if (code->kind == Kind::ptx) return ptx_kernels(unpacked.bytes());
  const auto table = SectionTable::read(BufferSource(unpacked.bytes()));
  if (!table || !table->damage.empty() || table->sections.empty()) return std::nullopt;
  return cubin_kernels(unpacked.bytes());
}

bool is_empty(const Source& source, const Image& image) {
  const auto names = image.damage.empty() ? kernel_names(source, image) : std::nullopt;
  return names && names->empty();
}

std::uint64_t listing_cost(const Image& image) {
  const Code* code = fullest_code(image);
  return code == nullptr ? 0 : code->size;
}

}  // namespace cudatrace::image
