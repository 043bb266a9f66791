// What Linux puts on the stack for a signal's handler.
#pragma once

#include <csignal>
#include <cstdint>
#include <optional>

#include <ucontext.h>

// Never run: its unwind rule reads a ResumedFrame.
extern "C" [[gnu::visibility("hidden")]] const char ct_resumed_frame[];

namespace cudatrace::processor {

// From its address, a walk of the stack goes on with the code that a signal has interrupted.
struct ResumedFrame {
  std::uintptr_t unused = 0;
  const void* return_address = ct_resumed_frame;
  std::uintptr_t frame_pointer = 0;
  std::uintptr_t stack_pointer = 0;
  std::uintptr_t instruction = 0;

  // Undoes a call that led to no code. `return_to` is the word at the stack pointer.
  void step_back(std::uintptr_t return_to) {
    instruction = return_to - 1;
    stack_pointer += sizeof return_to;
  }
};

class SignalFrame {
 public:
  explicit SignalFrame(const ucontext_t* context) : context_(context) {}

  // Whether a handler with this frame address was called by the kernel, and not by another handler.
  bool lies_at(const void* handler_frame) const {
    return static_cast<const void* const*>(handler_frame) + 2 == static_cast<const void*>(context_);
  }

  // It holds anything unless the handler has SA_SIGINFO.
  const siginfo_t& info() const {
    constexpr std::size_t kKernelContextBytes = 304;
    return *reinterpret_cast<const siginfo_t*>(reinterpret_cast<const char*>(context_) + kKernelContextBytes);
  }

  ResumedFrame resumed() const {
    return {.frame_pointer = word(REG_RBP), .stack_pointer = word(REG_RSP), .instruction = word(REG_RIP)};
  }

  // Of the thread's last page fault that led to a signal. gVisor gives no trap number.
  std::optional<std::uintptr_t> fault_address() const {
    const bool known = word(REG_TRAPNO) == kPageFault || (word(REG_TRAPNO) == 0 && word(REG_CR2) != 0);
    return known ? std::optional(word(REG_CR2)) : std::nullopt;
  }
  std::optional<bool> fault_was_write() const {
    return word(REG_TRAPNO) == kPageFault ? std::optional((word(REG_ERR) & 2) != 0) : std::nullopt;
  }

  static constexpr std::uint16_t kSystemCall = 0x050F;  // the instruction, as a word

  bool blocks(int signal) const { return sigismember(&context_->uc_sigmask, signal) == 1; }

 private:
  static constexpr std::uintptr_t kPageFault = 14;

  std::uintptr_t word(int name) const { return context_->uc_mcontext.gregs[name]; }

  const ucontext_t* context_;
};

}  // namespace cudatrace::processor
