#include "log/result_file.h"

#include <cerrno>
#include <filesystem>

#include <fmt/core.h>
#include <unistd.h>

#include "base/options.h"
#include "command.h"
#include "log/job.h"
#include "report/files.h"

namespace cudatrace::tools {

namespace fs = std::filesystem;

ResultFile::ResultFile(const std::string& path, const std::vector<std::string>& logs) {
  if (path.empty() || path == "-") return;
  path_ = path;
  std::error_code ignored;
  for (const std::string& log : log_files(logs)) {
    if (fs::equivalent(log, path, ignored))
      throw BadInput(path + " is one of the logs; give --out another name");
  }
  // A device, a pipe or a link is written to, not replaced.
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (!fs::exists(status) || fs::is_regular_file(status))
    draft_ = fmt::format("{}.{}-{}", path, host_name(), getpid());
  file_ = std::fopen((draft_.empty() ? path : draft_).c_str(), "w");
  if (file_ == nullptr) fail();
}

ResultFile::~ResultFile() {
  if (file_ != stdout) std::fclose(file_);
  if (!draft_.empty()) std::remove(draft_.c_str());
}

void ResultFile::fail() const {
  throw BadInput(fmt::format("cannot write {}: {}", path_, report::error_text(errno)));
}

void ResultFile::write(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file_) != text.size()) fail();
}

void ResultFile::finish() {
  if (std::fflush(file_) != 0 || (!draft_.empty() && std::rename(draft_.c_str(), path_.c_str()) != 0)) fail();
}

}  // namespace cudatrace::tools
