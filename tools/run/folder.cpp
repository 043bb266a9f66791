#include "run/folder.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <filesystem>

#include <fmt/chrono.h>

#include "base/text.h"
#include "command.h"
#include "log/job.h"

namespace cudatrace::tools {
namespace {

namespace fs = std::filesystem;

// How much later than the others a rank of the same job may start.
constexpr std::chrono::minutes kStraggler(5);

fs::path make_new_folder(std::error_code& error) {
  const std::string stem = fmt::format("cudatrace-{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
  fs::path folder = stem;
  for (int n = 2; !fs::create_directory(folder, error) && !error; ++n) folder = fmt::format("{}-{}", stem, n);
  return folder;
}

bool holds_earlier_run(const fs::path& folder, std::optional<int> rank) {
  if (!rank && fs::exists(folder / "report.md")) return true;
  const auto logs = log_files({folder});
  return std::any_of(logs.begin(), logs.end(), [&](const std::string& log) {
    const bool is_ours = contains(file_name(log), "-" + rank_prefix(rank));
    return fs::file_size(log) > 0 &&
           (is_ours || fs::file_time_type::clock::now() - fs::last_write_time(log) > kStraggler);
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

bool has_unfinished_run(const std::string& folder) {
  const auto logs = log_files({folder});
  return std::any_of(logs.begin(), logs.end(), [](const std::string& log) {
    return file_name(log).starts_with("run-") && fs::file_size(log) == 0;
  });
}

}  // namespace cudatrace::tools
