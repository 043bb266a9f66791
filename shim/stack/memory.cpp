#include "stack/memory.h"

#include <cstring>

#include <pthread.h>

#include "base/crashed.h"
#include "base/guard.h"
#include "base/memory.h"

namespace cudatrace::stack {

Range stack_of_this_thread() {
  if (crashed) return {};    // glibc would use the heap
  const NoCancel no_cancel;  // for the main thread, glibc reads /proc/self/maps
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<Address>(lowest), reinterpret_cast<Address>(lowest) + size};
}

bool Reader::copy(void* to, Address from, std::size_t size) const {
  if (trust_ == Trust::may_vanish) return read_memory(from, to, size) == size;
  std::memcpy(to, reinterpret_cast<const void*>(from), size);
  return true;
}

}  // namespace cudatrace::stack
