// Reads wheels and other zip files.
#include <array>
#include <climits>
#include <memory>

#include <fmt/core.h>
#include <minizip/unzip.h>

#include "base/text.h"
#include "command.h"
#include "image/scan.h"
#include "inputs.h"
#include "report/process.h"
#include "scratch_file.h"

namespace cudatrace::inspect {
namespace {

using tools::BadInput;

constexpr std::size_t kOpening = 4096;
constexpr std::size_t kChunk = 256 << 10;
constexpr std::uint64_t kLargestMember = std::uint64_t{8} << 30;

// Goes through the members in order. Throws BadInput at damage.
class Zip {
 public:
  explicit Zip(const std::string& path) : zip_(unzOpen64(path.c_str()), unzClose) {
    if (!zip_)
      throw BadInput("damaged: its zip directory cannot be read; the download may have been cut short");
    unzGetGlobalInfo64(zip_.get(), &whole_);
  }

  void rewind() { visited_ = 0; }
  bool next() {
    // minizip runs past the end of exactly 65,535 members, and of none.
    if (visited_ == whole_.number_entry) return false;
    const int status = visited_++ == 0 ? unzGoToFirstFile(zip_.get()) : unzGoToNextFile(zip_.get());
    name_.fill('\0');
    if (status != UNZ_OK || unzGetCurrentFileInfo64(zip_.get(), &info_, name_.data(), name_.size() - 1,
                                                    nullptr, 0, nullptr, 0) != UNZ_OK) {
      throw BadInput("damaged: its zip directory cannot be read to the end");
    }
    return true;
  }
  std::string name() const { return name_.data(); }
  std::uint64_t size() const { return info_.uncompressed_size; }

  // Starts on the current member, and returns its first bytes.
  std::string open() {
    if ((info_.flag & 1) != 0) throw BadInput("it is encrypted");
    if (info_.compression_method != 0 && info_.compression_method != Z_DEFLATED) {
      throw BadInput("it is not compressed with deflate; unpack it, and inspect the folder");
    }
    if (unzOpenCurrentFile(zip_.get()) != UNZ_OK) throw BadInput("damaged: its zip header cannot be read");
    return read(kOpening);
  }
  // Empty at the end.
  std::string read(std::size_t count) {
    std::string bytes(count, '\0');
    const int got = unzReadCurrentFile(zip_.get(), bytes.data(), count);
    if (got < 0) throw BadInput("damaged: it does not unpack");
    bytes.resize(got);
    return bytes;
  }
  void check_sum() {
    if (unzCloseCurrentFile(zip_.get()) != UNZ_OK) throw BadInput("damaged: its checksum is wrong");
  }

 private:
  std::unique_ptr<void, int (*)(unzFile)> zip_;
  unz_global_info64 whole_{};
  std::uint64_t visited_ = 0;
  unz_file_info64 info_{};
  std::array<char, PATH_MAX> name_{};
};

std::optional<Package> find_package(Zip& zip) {
  while (zip.next()) {
    const std::vector<std::string> parts = split(zip.name(), "/");
    if (parts.size() == 2 && parts[0].ends_with(".dist-info") && parts[1] == "METADATA") {
      return parse_package_metadata(zip.open());
    }
  }
  return std::nullopt;
}

void visit_member(Zip& zip, Input input, const InputVisitor& visitor) {
  std::string bytes = zip.open();
  const bool wanted =
      image::format_of(image::BufferSource(bytes)) != image::Format::other || input.name.ends_with(".ptx");
  if (!wanted) return;
  if (zip.size() > kLargestMember) {
    throw BadInput(fmt::format("it claims {}, and the limit for a member is {}", format_bytes(zip.size()),
                               format_bytes(kLargestMember)));
  }
  // An ELF file cannot be read from front to back, and may not fit in memory.
  const std::string folder = report::variable("TMPDIR").empty() ? "/tmp" : report::variable("TMPDIR");
  try {
    const tools::ScratchFile scratch(folder);
    for (; !bytes.empty(); bytes = zip.read(kChunk)) {
      scratch.append(bytes);
      visitor.progress.add_bytes(bytes.size());
    }
    zip.check_sum();
    input.path = scratch.path();
    visitor.on_file(input);
  } catch (const std::system_error& error) {
    throw BadInput(fmt::format("cannot unpack it in {}: {}; set TMPDIR to a folder with room", folder,
                               error.code().message()));
  }
}

}  // namespace

void for_each_member(const std::string& wheel, const InputVisitor& visitor) {
  try {
    Zip zip(wheel);
    const std::optional<Package> package = find_package(zip);
    zip.rewind();
    while (zip.next()) {
      const std::string name = wheel + '/' + zip.name();
      visitor.progress.start_file(name);
      try {
        visit_member(zip, {.name = name, .in_wheel = true, .package = package}, visitor);
      } catch (const BadInput& error) {
        visitor.on_error(name, error.what());
      }
    }
  } catch (const BadInput& error) {
    visitor.on_error(wheel, error.what());
  }
}

}  // namespace cudatrace::inspect
