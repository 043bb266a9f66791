#include "snapshot/reader.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>

#include <fmt/core.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/text.h"

namespace cudatrace::snapshot {
namespace {

constexpr std::uint64_t kPieceBytes = 4 << 20;
constexpr int kLargestWindowLog = 24;  // a frame may otherwise ask for 128 MiB

// A file that is one zstd frame. It unpacks no more than it is asked for.
class Unpacker {
 public:
  Unpacker(const image::Source& file, const char* name) : file_(file), name_(name) {
    if (!stream_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(stream_.get(), ZSTD_d_windowLogMax, kLargestWindowLog);
  }

  // Returns less than was asked for only at the end of the frame.
  std::size_t read(std::span<char> into) {
    ZSTD_outBuffer output{into.data(), into.size(), 0};
    while (output.pos < output.size && !ended_) {
      if (input_.pos == input_.size) refill(unpacked_ + output.pos);
      const std::size_t before = output.pos;
      const std::size_t result = ZSTD_decompressStream(stream_.get(), &output, &input_);
      if (ZSTD_isError(result) != 0) refuse(fmt::format("does not unpack ({})", ZSTD_getErrorName(result)));
      ended_ = result == 0;
      if (!ended_ && input_.size == 0 && output.pos == before) refuse("is cut short");
    }
    unpacked_ += output.pos;
    return output.pos;
  }

  void read_all(std::span<char> into) {
    if (read(into) != into.size()) refuse("holds less than the manifest says");
  }

  // Grows only as bytes really come.
  std::string read_text(std::uint64_t most) {
    std::string text;
    while (text.size() < most && !ended_) {
      const std::size_t have = text.size();
      text.resize(std::min(most, have + std::min<std::uint64_t>(have + 4096, kPieceBytes)));
      text.resize(have + read(std::span(text).subspan(have)));
    }
    return text;
  }

  // Only this is sure to reach the checksum.
  void finish() {
    char more = 0;
    if (read({&more, 1}) != 0) refuse("holds more than the manifest says");
    if (offset_ - (input_.size - input_.pos) != file_.size()) refuse("has bytes after its end");
  }

  [[noreturn]] void refuse(std::string_view how) const {
    refuse_as_damaged(fmt::format("{} {}", name_, how));
  }

 private:
  void refill(std::uint64_t unpacked) {
    // Blocks that hold nothing could keep the decoder busy for as long as a sparse file lasts.
    if (offset_ > ZSTD_compressBound(unpacked) + kPieceBytes) refuse("is larger than what it holds");
    input_ = {packed_.data(), file_.copy(offset_, packed_.data(), packed_.size()), 0};
    offset_ += input_.size;
  }

  const image::Source& file_;
  const char* name_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> stream_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::vector<char> packed_ = std::vector<char>(ZSTD_DStreamInSize());
  ZSTD_inBuffer input_{};
  std::uint64_t offset_ = 0;
  std::uint64_t unpacked_ = 0;
  bool ended_ = false;
};

// An archive from a stranger may hold a link to one of the user's own files.
struct Member {
  Member(const std::string& folder, const char* name) : source(plain_path(folder, name)) {
    if (source.error() != 0)
      throw Refusal(fmt::format("cannot be read: {}: {}", name, std::strerror(source.error())));
  }

  static std::string plain_path(const std::string& folder, const char* name) {
    std::string path = folder + "/" + name;
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0) {
      if (errno == ENOENT) refuse_as_damaged(fmt::format("{} is missing", name));
    } else if (!S_ISREG(status.st_mode)) {
      refuse_as_damaged(
          fmt::format("{} is {}", name, S_ISLNK(status.st_mode) ? "a link" : "not a plain file"));
    }
    return path;
  }

  image::FileSource source;
};

void decode(const image::Source& manifest, Snapshot& snapshot, Contents& contents) {
  Unpacker file(manifest, kManifestFile);
  const std::string text = file.read_text(kMostManifestBytes + 1);
  if (text.size() > kMostManifestBytes)
    throw Refusal("is too large: its manifest is over the limit of " + format_bytes(kMostManifestBytes));
  file.finish();
  decode_manifest(text, snapshot, contents);
}

void check_seal(const image::Source& file, const char* name, const Seal& seal) {
  if (file.size() != seal.bytes) {
    refuse_as_damaged(fmt::format("{} {}: it has {}, and was written with {}", name,
                                  file.size() < seal.bytes ? "is cut short" : "has grown",
                                  counted(file.size(), "byte"), format_count(seal.bytes)));
  }
  if (seal.bytes < sizeof seal.checksum ||
      file.value<std::uint32_t>(seal.bytes - sizeof seal.checksum) != seal.checksum)
    refuse_as_damaged(fmt::format("{} does not end with the checksum that the manifest has for it", name));
}

void read_code(const image::Source& code, const Contents& contents, Snapshot& snapshot) {
  const std::vector<std::string*> parts = parts_of(snapshot);
  if (parts.size() != contents.parts.size()) refuse_as_damaged("its manifest has no valid \"parts\"");
  std::uint64_t total = 0;
  for (const std::uint64_t bytes : contents.parts) {
    refuse_over(bytes, kMostCodeBytes, "bytes in one piece of code");
    total += bytes;
  }
  refuse_over(total, kMostCodeBytes, "bytes of code and variables");
  Unpacker file(code, kCodeFile);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    *parts[i] = file.read_text(contents.parts[i]);
    if (parts[i]->size() != contents.parts[i]) file.refuse("holds less than the manifest says");
  }
  file.finish();
}

}  // namespace

Snapshot read(const image::Source& manifest, const image::Source& code, const image::Source& memory) {
  Snapshot snapshot;
  Contents contents;
  decode(manifest, snapshot, contents);
  check_seal(code, kCodeFile, contents.code);
  check_seal(memory, kMemoryFile, contents.memory);
  read_code(code, contents, snapshot);
  check(snapshot);
  return snapshot;
}

void read_memory(const image::Source& memory, const Snapshot& snapshot, const TakeMemory& take) {
  Unpacker file(memory, kMemoryFile);
  std::vector<char> buffer(std::min(kPieceBytes, saved_bytes(snapshot)));
  for (const Region& region : snapshot.regions) {
    for (std::uint64_t at = region.address; at < region.end();) {
      const std::span piece(buffer.data(), std::min(kPieceBytes - at % kPieceBytes, region.end() - at));
      file.read_all(piece);
      take(at, piece);
      at += piece.size();
    }
  }
  file.finish();
}

Snapshot read(const std::string& folder) {
  // First, because a later format may have other files.
  read_manifest(folder);
  const Member code(folder, kCodeFile);
  const Member memory(folder, kMemoryFile);
  return read(Member(folder, kManifestFile).source, code.source, memory.source);
}

void read_memory(const std::string& folder, const Snapshot& snapshot, const TakeMemory& take) {
  read_memory(Member(folder, kMemoryFile).source, snapshot, take);
}

Snapshot read_manifest(const std::string& folder) {
  Snapshot snapshot;
  Contents contents;
  decode(Member(folder, kManifestFile).source, snapshot, contents);
  return snapshot;
}

}  // namespace cudatrace::snapshot
