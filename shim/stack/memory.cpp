#include "stack/memory.h"

#include <cstring>

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/guard.h"

namespace cudatrace::stack {

Range stack_of_this_thread() {
  const NoCancel no_cancel;  // for the main thread, glibc reads /proc/self/maps
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<Address>(lowest), reinterpret_cast<Address>(lowest) + size};
}

Reader::Reader(Trust trust) {
  // The thread's id, because reads by the process's id fail once the main thread has ended.
  if (trust == Trust::may_vanish) through_ = static_cast<pid_t>(syscall(SYS_gettid));
}

bool Reader::copy(void* to, Address from, std::size_t size) const {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};
  if (through_ != 0)
    return process_vm_readv(through_, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
  std::memcpy(to, remote.iov_base, size);
  return true;
}

}  // namespace cudatrace::stack
