#include "image.h"

#include <cstdio>
#include <cstring>

#include <elf.h>

namespace sim {
namespace {

constexpr std::uint32_t kWrapperMagic = 0x466243B1;
constexpr std::uint32_t kContainerMagic = 0xBA55ED50;

template <typename T>
T field(const char* start, size_t offset) {
  T value;
  std::memcpy(&value, start + offset, sizeof value);
  return value;
}

bool is_elf(const char* data) { return std::strncmp(data, ELFMAG, SELFMAG) == 0; }

Code read_cubin(const char* data) {
  if (!is_elf(data)) return {.damaged = true};
  const auto header = field<Elf64_Ehdr>(data, 0);
  const unsigned shift = header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
  return {.target = static_cast<int>(header.e_flags >> shift & 0xff),
          .damaged = header.e_shentsize != sizeof(Elf64_Shdr),
          .cubin = data};
}

Code read_ptx(const char* text) {
  Code code{.is_ptx = true, .bare_text = true};
  const char* version = std::strstr(text, ".version");
  const char* target = std::strstr(text, ".target");
  int major = 0;
  int minor = 0;
  code.damaged = version == nullptr || target == nullptr ||
                 std::sscanf(version, ".version %d.%d", &major, &minor) != 2 ||
                 std::sscanf(target, ".target sm_%d%c", &code.target, &code.suffix) != 2;
  code.ptx_version = major * 10 + minor;
  return code;
}

Code read_entry(const char* entry) {
  const auto flags = field<std::uint64_t>(entry, 0x28);
  Code code{.is_ptx = field<std::uint16_t>(entry, 0) == 1,
            .target = field<int>(entry, 0x1C),
            .ptx_version = field<std::uint16_t>(entry, 0x1A) * 10 + field<std::uint16_t>(entry, 0x18),
            .needs_zstd = (flags & 0x8000) != 0};
  if ((flags & 0x100000) != 0) code.suffix = 'a';
  if ((flags & 0x200000) != 0) code.suffix = 'f';
  const bool compressed = field<std::uint32_t>(entry, 0x10) != 0;
  if (code.is_ptx || compressed) return code;
  code.cubin = entry + field<std::uint32_t>(entry, 4);
  code.damaged = read_cubin(code.cubin).damaged;
  return code;
}

std::vector<Code> read_container(const char* container) {
  std::vector<Code> image;
  const char* end = container + 16 + field<std::uint64_t>(container, 8);
  for (const char* entry = container + 16; entry < end;) {
    const auto header_bytes = field<std::uint32_t>(entry, 4);
    const auto payload_bytes = field<std::uint64_t>(entry, 8);
    if (header_bytes < 64 || payload_bytes > static_cast<size_t>(end - entry)) return {{.damaged = true}};
    image.push_back(read_entry(entry));
    entry += header_bytes + payload_bytes;
  }
  return image;
}

bool fits(const Code& code, const Device& device) {
  const int capability = device.major * 10 + device.minor;
  if (code.suffix == 'a') return code.target == capability;
  const bool any_later_gpu = code.is_ptx && code.suffix != 'f';
  return code.target <= capability && (any_later_gpu || code.target / 10 == device.major);
}

int newest_ptx_version() {
  const int version = driver_version();
  if (version >= 13000) return 90;
  return version >= 12080 ? 87 : 80 + std::min(version % 1000 / 10, 5);
}

}  // namespace

std::vector<Code> read_image(const void* image) {
  require(image != nullptr);
  const auto* data = static_cast<const char*>(image);
  if (field<std::uint32_t>(data, 0) == kWrapperMagic) data = field<const char*>(data, 8);
  if (field<std::uint32_t>(data, 0) == kContainerMagic) return read_container(data);
  return {is_elf(data) ? read_cubin(data) : read_ptx(data)};
}

const char* cubin_for(const std::vector<Code>& image, const Device& device) {
  for (const Code& code : image) {
    if (code.cubin != nullptr && fits(code, device)) return code.cubin;
  }
  return nullptr;
}

void load_code(const std::vector<Code>& image, const Device& device) {
  const Code* ptx = nullptr;
  for (const Code& code : image) {
    require(!code.damaged, CUDA_ERROR_INVALID_IMAGE);
    require(!code.bare_text || fits(code, device), CUDA_ERROR_INVALID_PTX);
    if (!fits(code, device)) continue;
    if (code.is_ptx) {
      ptx = &code;
    } else if (setting("CUDA_FORCE_PTX_JIT", 0) == 0) {
      return require(!code.needs_zstd || driver_version() >= 12040, CUDA_ERROR_INVALID_IMAGE);
    }
  }
  require(ptx != nullptr, CUDA_ERROR_NO_BINARY_FOR_GPU);
  require(setting("CUDA_DISABLE_PTX_JIT", 0) == 0, CUDA_ERROR_JIT_COMPILATION_DISABLED);
  require(!ptx->needs_zstd || driver_version() >= 12040, CUDA_ERROR_INVALID_IMAGE);
  require(ptx->ptx_version <= newest_ptx_version(), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  sleep_unlocked(std::chrono::milliseconds(setting("CUDASIM_JIT_MS", 0)));
}

}  // namespace sim
