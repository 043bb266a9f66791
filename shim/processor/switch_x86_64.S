// ct_call_on_stack(body, run, top), for stack/mapped_stack.cpp.
  .text
  .globl ct_call_on_stack
  .hidden ct_call_on_stack
  .type ct_call_on_stack, @function
ct_call_on_stack:
  .cfi_startproc
  pushq %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  movq %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size ct_call_on_stack, . - ct_call_on_stack

// For ResumedFrame in signal_frame.h: rbp, rsp and rip lie at the stack pointer, as in a signal's frame.
  .cfi_startproc simple
  .cfi_escape 0x0f, 3, 0x77, 8, 0x06
  .cfi_escape 0x10, 6, 2, 0x77, 0
  .cfi_escape 0x10, 7, 2, 0x77, 8
  .cfi_escape 0x10, 16, 2, 0x77, 16
  nop
  .globl ct_resumed_frame
  .hidden ct_resumed_frame
ct_resumed_frame:
  ud2
  .cfi_endproc

  .section .note.GNU-stack, "", @progbits
