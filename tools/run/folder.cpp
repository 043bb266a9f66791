#include "run/folder.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <filesystem>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/resource.h>

#include "base/text.h"
#include "command.h"
#include "log/log_files.h"
#include "log/result_file.h"
#include "report/files.h"

namespace cudatrace::tools {
namespace {

namespace fs = std::filesystem;

// How much later than the others a rank of the same job may start.
constexpr std::chrono::minutes kStraggler(5);
constexpr off_t kReserveBytes = 128 << 10;

fs::path make_new_folder(std::error_code& error) {
  const std::string stem = fmt::format("cudatrace-{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
  fs::path folder = stem;
  for (int n = 2; !fs::create_directory(folder, error) && !error; ++n) folder = fmt::format("{}-{}", stem, n);
  return folder;
}

bool has_our_name(std::string_view name) {
  return (name.starts_with("log-") || name.starts_with("run-")) &&
         (name.ends_with(".jsonl") || name.ends_with(".flight"));
}

// Every rank of a large job asks this, so a file is opened only as the last test.
bool holds_earlier_run(const fs::path& folder, std::optional<int> rank) {
  if (!rank && fs::exists(folder / "report.md")) return true;
  return std::ranges::any_of(fs::directory_iterator(folder), [&](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    if (!has_our_name(name) || !name.ends_with(".jsonl") || !entry.is_regular_file()) return false;
    const bool is_ours = contains(name, "-" + rank_prefix(rank));
    return (is_ours || fs::file_time_type::clock::now() - entry.last_write_time() > kStraggler) &&
           examine(entry.path()).kind == FileKind::log;
  });
}

}  // namespace

std::string rank_prefix(std::optional<int> rank) { return rank ? fmt::format("rank{}-", *rank) : ""; }

std::string make_folder(const std::string& wanted, std::optional<int> rank) {
  std::error_code error;
  const fs::path folder = wanted.empty() ? make_new_folder(error) : fs::path(wanted);
  if (!error) fs::create_directories(folder, error);
  if (error)
    throw BadInput(fmt::format("cannot make the folder {}: {}. Name another with --out", folder.string(),
                               error.message()));
  if (holds_earlier_run(folder, rank)) {
    throw BadInput(fmt::format(
        "{} already holds logs or a report.md. Remove them, or name another folder with --out", wanted));
  }
  return fs::canonical(folder);
}

std::vector<std::string> logs_in(const std::string& folder, std::string_view stem) {
  std::vector<std::string> logs;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string path = entry.path();
    if (path.starts_with(stem) && has_our_name(file_name(path)) && examine(path).kind != FileKind::foreign)
      logs.push_back(path);
  }
  return logs;
}

std::string report_path(const std::string& folder) {
  std::string path = folder + "/report.md";
  for (int n = 2; !is_free_for_result(path); ++n) path = fmt::format("{}/report-{}.md", folder, n);
  return path;
}

void start_own_log(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, report::kOwnerOnly));
  if (!file) throw BadInput(fmt::format("cannot write {}: {}", path, report::error_text(errno)));
  // Going past the limit raises SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= kReserveBytes)
    fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, kReserveBytes);
}

int finish_own_log(const std::string& path, std::string_view lines) {
  // The lines go into the reserve, where nothing else can take their room.
  const int error = report::append_to_file(path, lines).error;
  std::error_code ignored;
  if (const auto size = fs::file_size(path, ignored); !ignored) fs::resize_file(path, size, ignored);
  return error;
}

bool has_unfinished_run(const std::string& folder) {
  return std::ranges::any_of(fs::directory_iterator(folder), [](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    return name.starts_with("run-") && name.ends_with(".jsonl") && entry.file_size() == 0;
  });
}

}  // namespace cudatrace::tools
