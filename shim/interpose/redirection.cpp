// The hooks on the calls by which a program redirects its stderr. They change nothing.
#include <cstdio>

#include <unistd.h>

#include "interpose/next.h"
#include "report/standard_error.h"

namespace {

namespace standard_error = cudatrace::report::standard_error;
using cudatrace::interpose::Next;

using Reopen = FILE*(const char*, const char*, FILE*);
constinit Next<int(int, int)> next_dup2("dup2");
constinit Next<int(int, int, int)> next_dup3("dup3");
constinit Next<Reopen> next_freopen("freopen");
constinit Next<Reopen> next_freopen64("freopen64");

// dup2 is called in signal handlers and after fork, where a lookup could wait for the loader's lock for ever.
[[gnu::constructor]] void look_up_early() {
  next_dup2.get();
  next_dup3.get();
  next_freopen.get();
  next_freopen64.get();
}

int duplicate(int from, int to, auto call) {
  if (to != STDERR_FILENO) return call();
  // A daemon's new log may have got descriptor 2 already.
  if (from != to) standard_error::before_redirection();
  const int result = call();
  if (result == STDERR_FILENO) standard_error::after_redirection();
  return result;
}

FILE* reopen(Next<Reopen>& next, const char* path, const char* mode, FILE* stream) {
  FILE* result = next.get()(path, mode, stream);
  if (path != nullptr && result != nullptr && result == stderr && result->_fileno == STDERR_FILENO)
    standard_error::after_redirection();
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved ones.
extern "C" {

[[gnu::visibility("default")]] int dup2(int from, int to) noexcept {
  return duplicate(from, to, [&] { return next_dup2.get()(from, to); });
}

[[gnu::visibility("default")]] int dup3(int from, int to, int flags) noexcept {
  return duplicate(from, to, [&] { return next_dup3.get()(from, to, flags); });
}

[[gnu::visibility("default")]] FILE* freopen(const char* path, const char* mode, FILE* stream) {
  return reopen(next_freopen, path, mode, stream);
}

[[gnu::visibility("default")]] FILE* freopen64(const char* path, const char* mode, FILE* stream) {
  return reopen(next_freopen64, path, mode, stream);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
