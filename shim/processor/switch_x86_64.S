// ct_call_on_stack(body, run, top), for stack/room.cpp.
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

  .section .note.GNU-stack, "", @progbits
