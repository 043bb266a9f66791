// Where a subcommand's result goes: stdout, or a file that appears whole or not at all.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace::tools {

class ResultFile {
 public:
  // An empty path, or "-", is stdout. Throws BadInput if the path is one of `logs` or cannot be written.
  ResultFile(const std::string& path, const std::vector<std::string>& logs);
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
