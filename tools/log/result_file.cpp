#include "log/result_file.h"

#include <cerrno>
#include <filesystem>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/options.h"
#include "command.h"
#include "log/log_files.h"
#include "report/files.h"

namespace cudatrace::tools {

namespace fs = std::filesystem;

bool is_free_for_result(const std::string& path) {
  std::error_code ignored;
  return !fs::is_regular_file(path, ignored) || fs::is_empty(path, ignored) ||
         examine(path).kind == FileKind::result;
}

ResultFile::ResultFile(const std::string& path, bool is_masked) {
  if (path.empty() || path == "-" || path == "/dev/stdout") return;
  path_ = path;
  if (!is_free_for_result(path))
    throw BadInput(path +
                   " exists, and is no earlier result of cudatrace; remove it, or give --out another name");
  std::error_code ignored;
  // A device, a pipe or a link is written to, not replaced.
  const fs::file_status status = fs::symlink_status(path, ignored);
  const bool replaces = !fs::exists(status) || fs::is_regular_file(status);
  const std::string target = replaces ? fmt::format("{}.{}-{}", path, host_name(), getpid()) : path;
  const int descriptor = open(target.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (replaces ? O_EXCL : O_TRUNC),
                              is_masked ? 0666 : report::kOwnerOnly);
  if (descriptor < 0) fail();
  if (replaces) draft_ = target;
  file_ = fdopen(descriptor, "w");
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
