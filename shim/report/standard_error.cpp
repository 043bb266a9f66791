#include "report/standard_error.h"

#include <atomic>

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "base/guard.h"

namespace cudatrace::report::standard_error {
namespace {

class KnownFile {
 public:
  void set(const struct stat& file) {
    device_ = file.st_dev;
    inode_ = file.st_ino;
    known_ = true;
  }
  void forget() { known_ = false; }
  bool is_known() const { return known_; }
  bool is(const struct stat& file) const { return known_ && device_ == file.st_dev && inode_ == file.st_ino; }

 private:
  std::atomic<bool> known_ = false;
  std::atomic<dev_t> device_ = 0;
  std::atomic<ino_t> inode_ = 0;
};

constinit KnownFile inherited;
constinit KnownFile redirected;
// A data file that a redirection displaced. pytest and its like put back whatever they found.
constinit KnownFile displaced;
// 0 until the library is loaded. A child of vfork shares these variables, but not its parent's descriptors.
constinit std::atomic<pid_t> owner = 0;

void take_ownership() { owner = getpid(); }

bool is_also_stdout(const struct stat& file) {
  struct stat output {};
  return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev && output.st_ino == file.st_ino;
}

}  // namespace

void note_inherited() {
  // What is closed on exec was not inherited: an earlier library's constructor opened it.
  if (struct stat file{}; fcntl(STDERR_FILENO, F_GETFD) == 0 && fstat(STDERR_FILENO, &file) == 0)
    inherited.set(file);
  take_ownership();
  pthread_atfork(nullptr, nullptr, take_ownership);
}

void before_redirection() {
  const Guard keep_errno;
  struct stat file {};
  if (owner == getpid() && fstat(STDERR_FILENO, &file) == 0 && !takes_messages(file)) displaced.set(file);
}

void after_redirection() {
  const Guard keep_errno;
  struct stat file {};
  if (owner != getpid() || fstat(STDERR_FILENO, &file) != 0) return;
  if (displaced.is(file)) {
    redirected.forget();
  } else {
    redirected.set(file);
  }
}

bool takes_messages(const struct stat& file) {
  if (owner == 0 || inherited.is(file) || redirected.is(file)) return true;
  // As after dup(1) or login_tty, which no hook sees.
  return inherited.is_known() && is_also_stdout(file);
}

}  // namespace cudatrace::report::standard_error
