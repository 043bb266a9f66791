// Usage: symbolize [DEBUG_FOLDER...]
//
// Turns places in native code into functions and source lines. It is a program of its own so that
// parsing debug information can neither crash nor bloat the traced process.
//
// Each line of standard input is a request, with tabs between its fields:
//
//   OFFSET  BUILD_ID  WANT  MODULE
//
// OFFSET is hexadecimal, in the file's own terms. BUILD_ID may be empty; if it is not, only files with that
// id are used. WANT is "lines", or "symbol" to search the symbol table too, which is slow in a large file.
// The answer is one line for each inlined call, one for the function itself, and an empty line:
//
//   FUNCTION  LINE  FILE
//
// FUNCTION is mangled. What is unknown is empty or 0; if all is, the answer is only the empty line.
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <map>
#include <sstream>

#include <fmt/core.h>

#include "debug_file.h"

namespace {

std::string in_one_field(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '\t' || c == '\n'; }, ' ');
  return text;
}

}  // namespace

int main(int argc, char** argv) {
  using cudatrace::symbolize::DebugFile;
  // The preload starts us with all signals blocked, and Ctrl-C should end us.
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  unsetenv("DEBUGINFOD_URLS");  // nothing is downloaded

  const std::vector<std::string> folders(argv + 1, argv + argc);
  std::map<std::pair<std::string, std::string>, DebugFile> files;
  for (std::string request; std::getline(std::cin, request);) {
    std::istringstream fields(request);
    std::string offset, build_id, want, module;
    for (std::string* field : {&offset, &build_id, &want, &module}) std::getline(fields, *field, '\t');
    const DebugFile& file = files.try_emplace({module, build_id}, module, build_id, folders).first->second;
    for (const auto& source : file.sources_at(std::strtoull(offset.c_str(), nullptr, 16), want == "symbol")) {
      fmt::print("{}\t{}\t{}\n", in_one_field(source.function), source.line, in_one_field(source.file));
    }
    fmt::print("\n");
    std::fflush(stdout);  // if we are stopped for taking too long, the answers so far still count
  }
}
