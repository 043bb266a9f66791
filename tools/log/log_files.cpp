#include "log/log_files.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>
#include <set>

#include <fmt/core.h>
#include <unistd.h>

#include "base/text.h"
#include "command.h"
#include "log/flight_record.h"
#include "log/input.h"
#include "log/parse.h"
#include "report/files.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

namespace fs = std::filesystem;

// A log shows a record within so many bytes.
constexpr std::size_t kOpening = 1 << 20;

struct Packing {
  std::string_view magic;
  std::string_view problem;
};

constexpr auto kPackings = std::to_array<Packing>({
    {"\xfd"
     "7zXZ",
     "it is packed with xz; unpack it"},
    {"\x28\xb5\x2f\xfd", "it is packed with zstd; unpack it"},
    {"BZh", "it is packed with bzip2; unpack it"},
    {"PK\x03\x04", "it is a zip file; unpack it"},
    {"\x1f\x8b", "it is gzipped twice; unpack it"},
    {"\xff\xfe", "it is UTF-16; save it as UTF-8"},
    {"\xfe\xff", "it is UTF-16; save it as UTF-8"},
});

bool is_result(std::string_view line) {
  return line.starts_with("<sub>Made by cudatrace ") || line.starts_with(R"({"displayTimeUnit":"ns",)") ||
         line.starts_with(R"(  "damaged_lines": )");
}

void examine_lines(Input& input, FoundFile& file) {
  std::size_t seen = 0;
  while (const auto line = input.line(kOpening)) {
    if (has_stamp(*line)) {
      file.kind = FileKind::log;
      if (const auto parsed = seen == 0 ? LineParser().parse(*line) : std::nullopt) {
        file.process = parsed->stamp.process;
        file.time_ns = parsed->stamp.time_ns;
      }
      return;
    }
    if (is_result(*line)) file.kind = FileKind::result;
    seen += line->size();
    if (seen > kOpening) return;
  }
  // What a full disk or a crash leaves of a log.
  if (seen == 0 && !input.is_damaged()) file.kind = FileKind::empty;
}

// "x2" comes before "x10".
struct NaturalOrder {
  bool operator()(const std::string& a, const std::string& b) const {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  }
};

using Found = std::map<std::string, FoundFile, NaturalOrder>;

void add_folder(const fs::path& folder, Found& found, std::set<fs::path>& visited) {
  std::error_code error;
  if (!visited.insert(fs::weakly_canonical(folder, error)).second) return;  // links can form a loop
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string path = entry.path().lexically_normal();
    std::error_code ignored;
    if (entry.is_regular_file(ignored)) {
      if (!found.contains(path)) found[path] = examine(path);
    } else if (entry.is_directory(ignored)) {
      add_folder(entry.path(), found, visited);
    } else {
      found.try_emplace(path,
                        FoundFile{path, FileKind::unreadable, "it is a pipe, a device or a broken link"});
    }
  }
  if (error) found[folder] = {folder, FileKind::unreadable, error.message()};
}

// A rotated log's names run backwards. A piece that starts within a line stays behind the one before it.
std::vector<FoundFile> in_reading_order(const Found& found) {
  std::map<std::string, std::size_t> first_places;  // by process
  std::multimap<std::pair<std::size_t, std::uint64_t>, FoundFile> ordered;
  std::pair<std::size_t, std::uint64_t> key;
  for (const auto& [path, file] : found) {
    if (file.kind == FileKind::log && !file.process.empty())
      key = {first_places.try_emplace(file.process, ordered.size()).first->second, file.time_ns};
    ordered.emplace(key, file);
  }
  std::vector<FoundFile> files;
  files.reserve(ordered.size());
  for (auto& [place, file] : ordered) files.push_back(std::move(file));
  return files;
}

}  // namespace

FoundFile examine(const std::string& path) {
  FoundFile file{path};
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return file;
  Input input(path);
  if (!input) return {path, FileKind::unreadable, report::error_text(errno)};
  for (const auto& [magic, problem] : kPackings) {
    if (input.peek(magic.size()) == magic) return {path, FileKind::unreadable, std::string(problem)};
  }
  if (const auto process = flight_owner(input))
    return {.path = path, .kind = FileKind::flight, .process = *process};
  examine_lines(input, file);
  return file;
}

std::vector<FoundFile> find_files(const std::vector<std::string>& paths) {
  Found found;
  std::set<fs::path> visited;
  for (const std::string& given : paths) {
    const std::string path = given == "-" ? fs::path("/dev/stdin") : fs::path(given).lexically_normal();
    if (given != "-" && access(path.c_str(), R_OK) != 0)
      throw BadInput(fmt::format("cannot read {}: {}", report::printable(path), report::error_text(errno)));
    if (fs::is_directory(path)) {
      add_folder(path, found, visited);
    } else {
      (found[path] = examine(path)).was_named = true;
    }
  }
  return in_reading_order(found);
}

}  // namespace cudatrace::tools
