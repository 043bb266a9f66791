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

}  // namespace cudatrace::processor
