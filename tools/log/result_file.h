// Where a subcommand's result goes: stdout, or a file that appears whole or not at all.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace cudatrace::tools {

// Whether writing there destroys nothing but an earlier result of ours.
bool is_free_for_result(const std::string& path);

class ResultFile {
 public:
  // An empty path, or "-", is stdout. What is not masked is for its owner alone. Throws BadInput if the path
  // cannot be written or is not free.
  ResultFile(const std::string& path, bool is_masked);
  ~ResultFile();
  ResultFile(const ResultFile&) = delete;
  ResultFile& operator=(const ResultFile&) = delete;

  void write(std::string_view text);
  void finish();

 private:
  [[noreturn]] void fail() const;

  std::string path_ = "stdout";
  std::string draft_;
  std::FILE* file_ = stdout;
};

}  // namespace cudatrace::tools
