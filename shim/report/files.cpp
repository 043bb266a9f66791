#include "report/files.h"

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <vector>

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/guard.h"
#include "report/standard_error.h"

// glibc's other name for clone, which the thread sanitizer does not mistake for a fork.
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace cudatrace::report {
namespace {

constexpr int kPatienceMs = 2000;

struct Start {
  std::atomic<bool> claimed = false;
  std::atomic<bool> known = false;
  std::array<char, PATH_MAX> directory{};
};
constinit Start start;

// Set while a pipe's reader is not reading, so that only one write waits for it.
constinit std::atomic<bool> stalled = false;

// Keeps the signals that a failed write raises from reaching the program.
class QuietWrites {
 public:
  QuietWrites() {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved_);
    sigpending(&pending_);
  }
  ~QuietWrites() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }
  QuietWrites(const QuietWrites&) = delete;
  QuietWrites& operator=(const QuietWrites&) = delete;

  void discard_signal_of(int error) const {
    if (error != EPIPE && error != EFBIG) return;
    const int raised = error == EPIPE ? SIGPIPE : SIGXFSZ;
    if (sigismember(&pending_, raised) == 1) return;  // the program's own
    sigset_t just_it;
    sigemptyset(&just_it);
    sigaddset(&just_it, raised);
    const timespec no_wait{};
    sigtimedwait(&just_it, nullptr, &no_wait);
  }

 private:
  sigset_t saved_{};
  sigset_t pending_{};
};

bool wait_for_room(int descriptor) {
  // In slices, so that a profiler's timer signal neither ends the wait nor prolongs it.
  constexpr int kSliceMs = 10;
  pollfd request{.fd = descriptor, .events = POLLOUT};
  bool ready = poll(&request, 1, 0) > 0;
  for (int waited = 0; !ready && !stalled && waited < kPatienceMs; waited += kSliceMs) {
    ready = poll(&request, 1, kSliceMs) > 0;
  }
  stalled = !ready;
  return ready;
}

// A file takes the text in one write, so that processes which share it do not mix their lines. A pipe that
// polls as writable has room for PIPE_BUF bytes, and a longer write could block.
Written write_all(int descriptor, const struct stat& file, std::string_view text) {
  const bool can_block = !S_ISREG(file.st_mode);
  const QuietWrites quiet;
  Written written;
  for (int retries = 0; written.bytes < text.size();) {
    if (can_block && !wait_for_room(descriptor)) return {written.bytes, ETIMEDOUT};
    const std::string_view piece = text.substr(written.bytes, can_block ? PIPE_BUF : text.size());
    const ssize_t count = write(descriptor, piece.data(), piece.size());
    if (count > 0) {
      written.bytes += count;
    } else if ((errno != EINTR && errno != EAGAIN) || ++retries > 100) {
      written.error = count < 0 ? errno : EIO;
      quiet.discard_signal_of(written.error);
      break;
    }
  }
  return written;
}

Written open_and_append(const char* path, std::string_view text) {
  // O_NONBLOCK: opening a named pipe must not wait for its reader.
  const Descriptor file(
      open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, kOwnerOnly));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return {0, errno};
  return write_all(file.get(), status, text);
}

// For a program that has used up its descriptors. A child that shares our memory has its own copy of them,
// and can close one. It raises no SIGCHLD, so the program's wait() does not see it.
Written append_from_child(const char* path, std::string_view text) {
  struct Job {
    const char* path;
    std::string_view text;
    Written written{0, EMFILE};
  } job{path, text};
  const auto work = [](void* data) {
    Job& job = *static_cast<Job*>(data);
    syscall(SYS_close, STDIN_FILENO);
    job.written = open_and_append(job.path, job.text);
    return 0;
  };
  std::vector<std::max_align_t> stack((64 << 10) / sizeof(std::max_align_t));
  // The program's handlers must not run in the child.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int child = __clone(work, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &job);
  if (child > 0) syscall(SYS_wait4, child, nullptr, __WCLONE, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return job.written;
}

}  // namespace

void at_load() {
  if (start.claimed.exchange(true)) return;
  const Guard keep_errno;
  if (getcwd(start.directory.data(), start.directory.size()) == nullptr) start.directory[0] = '\0';
  standard_error::note_inherited();
  start.known = true;
}

Written append_to_file(const std::string& path, std::string_view text) {
  const Written written = open_and_append(path.c_str(), text);
  return written.error == EMFILE ? append_from_child(path.c_str(), text) : written;
}

void write_to_stderr(std::string_view text) {
  struct stat status {};
  if (fstat(STDERR_FILENO, &status) == 0 && standard_error::takes_messages(status))
    write_all(STDERR_FILENO, status, text);
}

std::string from_start_directory(const std::string& path) {
  at_load();
  if (path.starts_with('/') || !start.known || start.directory[0] == '\0') return path;
  return std::string(start.directory.data()) + "/" + path;
}

std::string error_text(int error) {
  std::array<char, 128> buffer{};
  return strerror_r(error, buffer.data(), buffer.size());
}

}  // namespace cudatrace::report
