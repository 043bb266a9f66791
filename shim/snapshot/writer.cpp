#include "snapshot/writer.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zstd.h>

#include "base/files.h"
#include "snapshot/manifest.h"
#include "snapshot/rules.h"

namespace cudatrace::snapshot {
namespace {

constexpr std::size_t kPieceBytes = 1 << 20;
constexpr int kLevel = 1;  // a program that has faulted is waiting
constexpr int kMostNamesakes = 10'000;

[[noreturn]] void fail(int error = errno) { throw std::system_error(error, std::generic_category()); }

std::size_t checked(std::size_t result) {
  if (ZSTD_isError(result) != 0) throw std::runtime_error(ZSTD_getErrorName(result));
  return result;
}

// A new file that is one zstd frame, with a checksum.
class Packer {
 public:
  explicit Packer(const std::string& path) {
    if (!stream_) fail(ENOMEM);
    getrlimit(RLIMIT_FSIZE, &limit_);
    checked(ZSTD_CCtx_setParameter(stream_.get(), ZSTD_c_compressionLevel, kLevel));
    checked(ZSTD_CCtx_setParameter(stream_.get(), ZSTD_c_checksumFlag, 1));
    file_ = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file_ < 0) fail();
    fchmod(file_, S_IRUSR | S_IWUSR);
    share_ = free_bytes() / 2;
  }
  ~Packer() {
    if (file_ >= 0) close(file_);
  }
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;

  // Half of what was free stays so. Other ranks may be saving too, and a network disk counts writes late.
  bool has_room(std::uint64_t bytes) const { return stored_ + bytes <= share_ && free_bytes() >= share_; }

  void add(const void* data, std::size_t bytes) {
    ZSTD_inBuffer input{data, bytes, 0};
    while (input.pos < input.size) step(input, ZSTD_e_continue);
  }

  Seal finish() {
    ZSTD_inBuffer nothing{};
    while (step(nothing, ZSTD_e_end) != 0) {
    }
    Seal seal{stored_};
    constexpr ssize_t kBytes = sizeof seal.checksum;
    if (pread(file_, &seal.checksum, kBytes, stored_ - kBytes) != kBytes) fail();
    // NFS tells only now that a write has failed.
    if (close(std::exchange(file_, -1)) != 0 && errno != EINTR) fail();
    return seal;
  }

 private:
  // Some FUSE file systems report no size at all.
  std::uint64_t free_bytes() const {
    struct statvfs disk {};
    return fstatvfs(file_, &disk) == 0 && disk.f_blocks != 0 ? disk.f_bavail * disk.f_frsize : UINT64_MAX;
  }

  std::size_t step(ZSTD_inBuffer& input, ZSTD_EndDirective directive) {
    ZSTD_outBuffer output{packed_.data(), packed_.size(), 0};
    const std::size_t left = checked(ZSTD_compressStream2(stream_.get(), &output, &input, directive));
    // A write beyond the limit would kill the traced program with SIGXFSZ.
    if (stored_ + output.pos > limit_.rlim_cur) fail(EFBIG);
    for (std::size_t done = 0; done < output.pos;) {
      const ssize_t written = TEMP_FAILURE_RETRY(::write(file_, &packed_[done], output.pos - done));
      if (written < 0) fail();
      done += written;
    }
    stored_ += output.pos;
    return left;
  }

  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> stream_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::vector<char> packed_ = std::vector<char>(ZSTD_CStreamOutSize());
  rlimit limit_{RLIM_INFINITY, RLIM_INFINITY};
  std::uint64_t stored_ = 0;
  std::uint64_t share_ = 0;
  int file_ = -1;
};

void make_folders(const std::string& folder) {
  // The umask may take away even the owner's rights.
  const auto make = [&] {
    if (mkdir(folder.c_str(), S_IRWXU) != 0) return errno == EEXIST;
    chmod(folder.c_str(), S_IRWXU);
    return true;
  };
  if (make()) return;
  if (errno != ENOENT || folder_of(folder) == folder) fail();
  make_folders(folder_of(folder));
  if (!make()) fail();
}

// The folder while it is being written. It is removed unless it gets its name.
class Draft {
 public:
  explicit Draft(const std::string& wanted)
      : wanted_(wanted), path_(fmt::format("{}{}XXXXXX", wanted, kUnfinished)) {
    if (mkdtemp(path_.data()) == nullptr) fail();
    chmod(path_.c_str(), S_IRWXU);
  }
  ~Draft() {
    for (const char* name : {kManifestFile, kCodeFile, kMemoryFile}) unlink(file(name).c_str());
    rmdir(path_.c_str());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  std::string file(const char* name) const { return path_ + "/" + name; }

  // Renaming never replaces a folder that holds anything, nor a file or a link.
  std::string publish() const {
    for (int count = 1; count < kMostNamesakes; ++count) {
      std::string name = count == 1 ? wanted_ : fmt::format("{}-{}", wanted_, count);
      if (std::rename(path_.c_str(), name.c_str()) == 0) return name;
      if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR) break;
    }
    fail();
  }

 private:
  std::string wanted_;
  std::string path_;
};

// One omission stands for all the regions that were cut for one reason.
void add_loss(Omission& omission, std::uint64_t address, std::uint64_t bytes) {
  omission.address = omission.bytes == 0 ? address : 0;
  omission.bytes += bytes;
}

Seal write_memory(const std::string& path, Snapshot& snapshot, const ReadMemory& read,
                  const Progress& progress) {
  Packer file(path);
  Omission unread{Omission::Kind::unreadable, "memory that the driver would not read"};
  Omission late{Omission::Kind::over_cap, "memory that there was no time to save"};
  Omission unfit{Omission::Kind::over_cap, "memory that would have taken over half of the disk's free space"};
  std::vector<std::byte> buffer(kPieceBytes);
  const std::uint64_t total = saved_bytes(snapshot);
  std::uint64_t done = 0;
  bool going = true;
  for (Region& region : snapshot.regions) {
    std::uint64_t saved = 0;
    bool reads = true;
    while (going && reads && saved < region.bytes) {
      const std::span piece(buffer.data(), std::min<std::uint64_t>(kPieceBytes, region.bytes - saved));
      if (!file.has_room(piece.size())) break;
      const std::size_t got = std::min(read(region.address + saved, piece), piece.size());
      file.add(piece.data(), got);
      saved += got;
      reads = got == piece.size();
      going = !progress || progress(done + (reads ? saved : region.bytes), total);
    }
    done += region.bytes;
    Omission& reason = !reads ? unread : going ? unfit : late;
    if (saved < region.bytes) add_loss(reason, region.address + saved, region.bytes - saved);
    region.bytes = saved;
  }
  std::erase_if(snapshot.regions, [](const Region& each) { return each.bytes == 0; });
  for (const Omission& each : {unread, late, unfit}) {
    if (each.bytes != 0) snapshot.omissions.push_back(each);
  }
  return file.finish();
}

// Returns how many bytes the files take.
std::uint64_t write_files(const Draft& draft, Snapshot& snapshot, const ReadMemory& read,
                          const Progress& progress) {
  Contents contents;
  Packer code(draft.file(kCodeFile));
  for (const std::string* part : parts_of(snapshot)) {
    contents.parts.push_back(part->size());
    code.add(part->data(), part->size());
  }
  contents.code = code.finish();
  contents.memory = write_memory(draft.file(kMemoryFile), snapshot, read, progress);

  const std::string text = encode_manifest(snapshot, contents);
  refuse_over(contents.parts.size() + snapshot.omissions.size(), kMostEntries, "variables and omissions");
  refuse_over(text.size(), kMostManifestBytes, "bytes of manifest");
  Packer manifest(draft.file(kManifestFile));
  manifest.add(text.data(), text.size());
  return manifest.finish().bytes + contents.code.bytes + contents.memory.bytes;
}

}  // namespace

Written write(const std::string& folder, const std::string& name, Snapshot& snapshot, const ReadMemory& read,
              const Progress& progress) {
  try {
    check(snapshot);
    make_folders(folder);
    const Draft draft(folder + (folder.ends_with('/') ? "" : "/") + name);
    const std::uint64_t stored = write_files(draft, snapshot, read, progress);
    return {.path = draft.publish(), .saved_bytes = saved_bytes(snapshot), .stored_bytes = stored};
  } catch (const Refusal& refusal) {
    return {.problem = fmt::format("a replay would say that it {}", refusal.what())};
  } catch (const std::exception& error) {
    return {.problem = error.what()};
  }
}

}  // namespace cudatrace::snapshot
