#include "image/fatbin.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "image/cubin.h"

namespace cudatrace::image {
namespace {

struct ContainerHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t entries_size;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t padded_size;
  std::uint32_t compressed_size;
  std::uint32_t extra_offset;
  std::uint16_t minor;  // of the PTX version, or of the cubin's ELF ABI
  std::uint16_t major;
  std::uint32_t capability;
  std::uint32_t name_offset;
  std::uint32_t name_size;
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t unpacked_size;
};
static_assert(sizeof(ContainerHeader) == 16 && sizeof(EntryHeader) == 64);

constexpr std::uint64_t kLz4 = 0x2000;
constexpr std::uint64_t kZstd = 0x8000;
constexpr std::uint64_t kOpaque = 0x10000;
constexpr std::uint64_t kSpecific = 0x100000;
constexpr std::uint64_t kFamily = 0x200000;
// The word size, a debug build, the producer and the host system; the last is on every sm_100+ cubin.
constexpr std::uint64_t kHarmless = 0x7f | 0x1000000;

constexpr std::uint16_t kConcatenated = 0x100;
constexpr std::uint32_t kLargestMemberList = 1 << 20;

constexpr std::size_t kMostEntries = 4096;
constexpr std::uint64_t kLargestCode = std::uint64_t{4} << 30;

Kind kind_of(const EntryHeader& entry) {
  switch (entry.kind) {
    case 1:
      return Kind::ptx;
    case 2:
      return Kind::cubin;
    case 8:
      return Kind::lto;
    default:
      return Kind::unknown;
  }
}

Compression compression_of(const EntryHeader& entry) {
  switch (entry.flags & (kLz4 | kZstd | kOpaque)) {
    case 0:
      return entry.compressed_size == 0 ? Compression::none : Compression::unknown;
    case kLz4:
      return Compression::lz4;
    case kZstd:
      return Compression::zstd;
    default:
      return Compression::unknown;
  }
}

Code read_header(const EntryHeader& entry, std::uint64_t payload) {
  Code code{.kind = kind_of(entry),
            .compression = compression_of(entry),
            .has_unknown_flags = (entry.flags & ~(kLz4 | kZstd | kSpecific | kFamily | kHarmless)) != 0,
            .target = {static_cast<int>(std::min(entry.capability, 9999U))},
            .offset = payload,
            .stored_size = entry.padded_size,
            .size = entry.padded_size};
  if ((entry.flags & kSpecific) != 0) code.target.suffix = Suffix::specific;
  if ((entry.flags & kFamily) != 0) code.target.suffix = Suffix::family;
  if (code.kind == Kind::ptx) code.ptx = {entry.major, entry.minor};
  // CUDA 12 uses ELF ABI 8 only from sm_100 up.
  if (code.kind == Kind::cubin && entry.minor == 8 && entry.capability < 100) code.toolkit_major = 13;
  return code;
}

Code describe(const Source& source, const EntryHeader& entry, std::uint64_t payload) {
  Code code = read_header(entry, payload);
  if (code.compression == Compression::lz4 || code.compression == Compression::zstd) {
    code.stored_size = entry.compressed_size;
    code.size = entry.unpacked_size;
    if (code.stored_size > entry.padded_size) {
      code.damage = fmt::format("it claims {} of compressed data in a space of {}",
                                counted(code.stored_size, "byte"), format_count(entry.padded_size));
    } else if (code.size > kLargestCode) {
      code.damage = fmt::format("it claims to unpack to {}", counted(code.size, "byte"));
    }
  } else if (code.compression == Compression::none && code.kind == Kind::cubin && !code.has_unknown_flags) {
    check_cubin_header(WindowSource(source, payload, code.size), code);
  }
  return code;
}

// The header of a concatenated entry goes on with a count and a size, and then a header for each member,
// whose `header_size` is the member's place in the unpacked whole. Names and options of varying length lie
// between those, so each is known by its version and by starting where the last one ended.
// Empty if they do not add up.
std::vector<Code> members_of(const Source& source, std::uint64_t offset, const EntryHeader& entry,
                             const Code& whole) {
  const bool compressed = whole.compression == Compression::lz4 || whole.compression == Compression::zstd;
  if (!compressed || whole.has_unknown_flags || entry.header_size > kLargestMemberList) return {};
  const std::string bytes = source.read(offset, entry.header_size);
  const BufferSource header(bytes);
  std::vector<Code> members;
  std::uint64_t taken = 0;
  for (std::uint64_t at = sizeof(EntryHeader) + 8; const auto member = header.value<EntryHeader>(at);
       at += 8) {
    if (member->version != entry.version || member->header_size != taken) continue;
    if (member->padded_size == 0 || !fits(taken, member->padded_size, whole.size)) return {};
    Code& code = members.emplace_back(read_header(*member, whole.offset));
    code.compression = code.compression == Compression::none ? whole.compression : Compression::unknown;
    code.stored_size = whole.stored_size;
    code.part_offset = taken;
    code.whole_size = whole.size;
    code.damage = whole.damage;
    taken += member->padded_size;
    at += sizeof(EntryHeader) - 8;
  }
  if (header.value<std::uint32_t>(sizeof(EntryHeader)) != members.size()) return {};
  return members;
}

// Returns what is damaged, if anything.
std::string read_entries(const Source& source, std::uint64_t offset, std::uint64_t end,
                         std::vector<Code>& codes) {
  while (offset < end) {
    const std::size_t number = codes.size() + 1;
    if (number > kMostEntries)
      return fmt::format("a fatbin has more than {} entries", format_count(kMostEntries));
    const auto entry = source.value<EntryHeader>(offset);
    if (!entry || !fits(offset, sizeof(EntryHeader), end)) {
      return fmt::format("a fatbin ends inside the header of its entry {}", number);
    }
    if (entry->header_size < sizeof(EntryHeader) || !fits(offset, entry->header_size, end)) {
      return fmt::format("entry {} of a fatbin claims a header of {}", number,
                         counted(entry->header_size, "byte"));
    }
    const std::uint64_t payload = offset + entry->header_size;
    if (!fits(payload, entry->padded_size, end)) {
      return fmt::format("entry {} of a fatbin claims {} where {} remain", number,
                         counted(entry->padded_size, "byte"), format_count(end - payload));
    }
    const Code code = describe(source, *entry, payload);
    const auto members =
        entry->kind == kConcatenated ? members_of(source, offset, *entry, code) : std::vector<Code>();
    if (members.empty()) codes.push_back(code);
    codes.insert(codes.end(), members.begin(), members.end());
    offset = payload + entry->padded_size;
  }
  return {};
}

// The first offset from `offset` on that holds something other than padding, or `end`.
std::uint64_t skip_padding(const Source& source, std::uint64_t offset, std::uint64_t end) {
  for (std::size_t step = 64; offset < end; step = 64 << 10) {
    const std::string bytes = source.read(offset, std::min<std::uint64_t>(step, end - offset));
    if (bytes.empty()) break;
    const std::size_t found = bytes.find_first_not_of('\0');
    if (found != std::string::npos) return offset + found;
    offset += bytes.size();
  }
  return end;
}

}  // namespace

Image read_fatbin(const Source& source, std::uint64_t offset, std::uint64_t limit, std::uint64_t& next) {
  Image image;
  next = limit;
  const auto header = source.value<ContainerHeader>(offset);
  if (!header || !fits(offset, sizeof(ContainerHeader), limit)) {
    image.damage = "a fatbin ends inside its header";
  } else if (header->magic != kFatbinMagic) {
    image.damage = fmt::format("the data at offset {} should be a fatbin and is not", format_count(offset));
  } else if (header->version != 1) {
    image.codes.emplace_back();  // of an unknown kind
  } else if (header->header_size < sizeof(ContainerHeader) || !fits(offset, header->header_size, limit)) {
    image.damage = fmt::format("a fatbin claims a header of {}", counted(header->header_size, "byte"));
  } else if (const std::uint64_t first = offset + header->header_size;
             !fits(first, header->entries_size, limit)) {
    read_entries(source, first, limit, image.codes);
    image.damage = fmt::format("a fatbin claims {}, more than there are; it may have been cut short",
                               counted(header->entries_size, "byte"));
  } else {
    next = first + header->entries_size;
    image.damage = read_entries(source, first, next, image.codes);
  }
  return image;
}

bool for_each_fatbin(const Source& source, std::uint64_t begin, std::uint64_t end,
                     const ImageVisitor& visit) {
  for (std::uint64_t offset = skip_padding(source, begin, end); offset < end;
       offset = skip_padding(source, offset, end)) {
    Image image = read_fatbin(source, offset, end, offset);
    if (image.codes.empty() && image.damage.empty()) continue;
    if (!visit(std::move(image))) return false;
  }
  return true;
}

}  // namespace cudatrace::image
