// This folder has all that is specific to x86-64. Here is what the unwinder and the reader of imports need.
#pragma once

#include <cstdint>

#include <elf.h>
#include <ucontext.h>

namespace cudatrace::processor {

// What __builtin_frame_address(0) points at. The caller's stack pointer is just past it.
struct FrameRecord {
  std::uintptr_t caller_frame_pointer;
  std::uintptr_t return_address;
};

inline void set_registers(ucontext_t& context, greg_t instruction, greg_t stack, greg_t frame) {
  context.uc_mcontext.gregs[REG_RIP] = instruction;
  context.uc_mcontext.gregs[REG_RSP] = stack;
  context.uc_mcontext.gregs[REG_RBP] = frame;
}

constexpr int kDwarfFramePointer = 6;

// The relocations by which a file calls another's function, and takes its address.
constexpr unsigned kCallRelocation = R_X86_64_JUMP_SLOT;
constexpr unsigned kAddressRelocation = R_X86_64_GLOB_DAT;
// The one by which a variable starts as such an address.
constexpr unsigned kPointerRelocation = R_X86_64_64;

// Whether the code that an unbound import leads to pushes its own number, so that it can be called from
// anywhere. mold's expects that number in a register.
inline bool is_lazy_entry(const void* entry) {
  const auto* code = static_cast<const unsigned char*>(entry);
  const bool endbr64 = code[0] == 0xf3 && code[1] == 0x0f && code[2] == 0x1e && code[3] == 0xfa;
  return code[endbr64 ? 4 : 0] == 0x68;
}

}  // namespace cudatrace::processor
