// Only raw system calls: they are no cancellation points, and no sanitizer checks their buffers.
#include "base/memory.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

namespace cudatrace {
namespace {

constexpr std::size_t kPage = 4096;

// Not /proc/self/mem, which also reads forbidden pages, such as those that stand for a GPU's memory.
std::size_t read_through_pipe(std::uintptr_t address, char* out, std::size_t count) {
  std::array<int, 2> ends{};
  if (syscall(SYS_pipe2, ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return 0;
  std::size_t done = 0;
  while (done < count) {
    const std::size_t piece = std::min(count - done, kPage - (address + done) % kPage);
    const long got = syscall(SYS_write, ends[1], address + done, piece);
    if (got <= 0 || syscall(SYS_read, ends[0], out + done, got) != got) break;
    done += got;
  }
  for (const int end : ends) syscall(SYS_close, end);
  return done;
}

long read_by_system_call(std::uintptr_t address, void* out, std::size_t count) {
  const iovec local{out, count};
  const iovec remote{reinterpret_cast<void*>(address), count};
  // The thread's id, because reads by the process's id fail once the main thread has ended.
  return syscall(SYS_process_vm_readv, syscall(SYS_gettid), &local, 1L, &remote, 1L, 0L);
}

}  // namespace

bool reading_memory_takes_a_pipe() {
  char byte = 0;
  return read_by_system_call(reinterpret_cast<std::uintptr_t>(&kPage), &byte, 1) < 0;
}

std::size_t read_memory(std::uintptr_t address, void* out, std::size_t count) {
  const long got = read_by_system_call(address, out, count);
  if (got >= 0) return got;
  // Some container runtimes refuse that call.
  return errno == EFAULT ? 0 : read_through_pipe(address, static_cast<char*>(out), count);
}

}  // namespace cudatrace
