#include "stack/mapped_stack.h"

#include <csignal>

#include <sys/mman.h>

// In processor/.
extern "C" [[gnu::visibility("hidden")]] void ct_call_on_stack(void* body, void (*run)(void*), void* top);

namespace cudatrace::stack {
namespace {

constexpr std::size_t kGuardBytes = 64 << 10;

}  // namespace

MappedStack::MappedStack(std::size_t bytes)
    : bytes_(bytes),
      memory_(mmap(nullptr, kGuardBytes + bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)) {
  if (*this) mprotect(memory_, kGuardBytes, PROT_NONE);
}

// A signal stack that cannot be given up is in use, and so stays mapped.
MappedStack::~MappedStack() {
  if (!*this) return;
  constexpr stack_t kNone{.ss_flags = SS_DISABLE};
  if (stack_t now{};
      sigaltstack(nullptr, &now) == 0 && now.ss_sp == bottom() && sigaltstack(&kNone, nullptr) != 0)
    return;
  munmap(memory_, kGuardBytes + bytes_);
}

MappedStack::operator bool() const { return memory_ != MAP_FAILED; }

void MappedStack::run(void (*function)(void*), void* argument) const {
  ct_call_on_stack(argument, function, bottom() + bytes_);
}

bool MappedStack::take_signals() const {
  const stack_t stack{.ss_sp = bottom(), .ss_size = bytes_};
  return *this && sigaltstack(&stack, nullptr) == 0;
}

char* MappedStack::bottom() const { return static_cast<char*>(memory_) + kGuardBytes; }

}  // namespace cudatrace::stack
