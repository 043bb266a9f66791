// The stubs that stand for CUDA's entry points, and the hooks that must not change who the loader takes
// for its caller. calls.h is the C++ side.

  .text

// The entry points share two routines, which know no signature. So a signature that differs
// between CUDA releases does no harm. A stub is 16 bytes, and names its route and entry in r11.
.macro stub route, entry, entrance
  .balign 16
  endbr64
  movl $(\route << 16 | \entry), %r11d
  jmp \entrance
.endm

// One @ makes the symbol invisible to dlsym, so a probe for CUDA never finds cudatrace instead.
.macro exported_stub name, version, route, entry, entrance
  .balign 16
  .globl "\name@\version"
  .type "\name@\version", @function
"\name@\version":
  stub \route, \entry, \entrance
.endm

.macro hidden_label name
  .balign 16
  .globl \name
  .hidden \name
\name:
.endm

.macro begin_looked_up_stubs
  hidden_label ct_looked_up_stubs
.endm

  .cfi_startproc
  .include "stubs.inc"

// Each is given to a function of one of NVIDIA's libraries when that is met.
  hidden_label ct_library_stubs
  .set index, 0
  .rept 8192
  stub 0, index, enter_library
  .set index, index + 1
  .endr

// For entry points that we do not know: leave a note, and go on with every register as it was.
  hidden_label ct_unknown_stubs
  .set index, 0
  .rept 512
  .balign 32
  endbr64
  movb $1, ct_unknown_ever_called(%rip)
  movb $1, ct_unknown_called(%rip)
  jmp *ct_unknown_targets + 8 * index(%rip)
  .set index, index + 1
  .endr
  .cfi_endproc

  // Beside the C++ functions that run on every call.
  .section .text.hot, "ax", @progbits

// Builds a CallWords on the stack and calls dispatch(words, id, caller).
.macro entrance name, dispatch
  .balign 16
  .type \name, @function
\name:
  .cfi_startproc
  subq $120, %rsp
  .cfi_adjust_cfa_offset 120
  movq %rdi, 0(%rsp)
  movq %rsi, 8(%rsp)
  movq %rdx, 16(%rsp)
  movq %rcx, 24(%rsp)
  movq %r8, 32(%rsp)
  movq %r9, 40(%rsp)
  leaq 128(%rsp), %rax
  movq %rax, 48(%rsp)
  .irp float, 0, 1, 2, 3, 4, 5, 6, 7
  movsd %xmm\float, 56 + 8 * \float(%rsp)
  .endr
  movq %rsp, %rdi
  movl %r11d, %esi
  movq 120(%rsp), %rdx
  call \dispatch
  addq $120, %rsp
  .cfi_adjust_cfa_offset -120
  ret
  .cfi_endproc
  .size \name, . - \name
.endm

  entrance enter, ct_dispatch
  entrance enter_library, ct_dispatch_library

// ct_forward(target, words, stack_words). Word by word: a wider load of what the caller has just pushed
// would stall.
  hidden_label ct_forward
  .type ct_forward, @function
  .cfi_startproc
  pushq %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  movq %rdi, %r11
  testq %rdx, %rdx
  jz 2f
  movq 48(%rsi), %rax
1:
  pushq -8(%rax, %rdx, 8)
  pushq -16(%rax, %rdx, 8)
  subq $2, %rdx
  jnz 1b
  .irp float, 0, 1, 2, 3, 4, 5, 6, 7
  movsd 56 + 8 * \float(%rsi), %xmm\float
  .endr
2:
  movq 0(%rsi), %rdi
  movq 16(%rsi), %rdx
  movq 24(%rsi), %rcx
  movq 32(%rsi), %r8
  movq 40(%rsi), %r9
  movq 8(%rsi), %rsi
  call *%r11
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size ct_forward, . - ct_forward

// For calls whose arguments are all in five registers. The sixth takes the id.
  .balign 16
  .type enter_short, @function
enter_short:
  .cfi_startproc
  movl %r11d, %r9d
  jmp ct_dispatch_short
  .cfi_endproc
  .size enter_short, . - enter_short

  .text

// Calls handler(arguments..., caller), which gives a LoaderStep: a function to jump to with the
// caller's return address still in place, or else the value to return.
.macro loader_hook name, handler, caller_register
  .balign 16
  .globl \name
  .type \name, @function
\name:
  .cfi_startproc
  endbr64
  subq $24, %rsp
  .cfi_adjust_cfa_offset 24
  movq %rdi, 0(%rsp)
  movq %rsi, 8(%rsp)
  movq %rdx, 16(%rsp)
  movq 24(%rsp), \caller_register
  call \handler
  movq %rdx, %r11
  movq 0(%rsp), %rdi
  movq 8(%rsp), %rsi
  movq 16(%rsp), %rdx
  addq $24, %rsp
  .cfi_adjust_cfa_offset -24
  testq %rax, %rax
  jz 1f
  jmp *%rax
1:
  movq %r11, %rax
  ret
  .cfi_endproc
  .size \name, . - \name
.endm

  loader_hook dlsym, ct_on_dlsym, %rdx
  loader_hook dlvsym, ct_on_dlvsym, %rcx
  loader_hook dlopen, ct_on_dlopen, %rdx

  .irp name, dlerror, dlclose, dladdr
  .balign 16
  .globl \name
  .type \name, @function
\name:
  .cfi_startproc
  endbr64
  jmp ct_on_\name
  .cfi_endproc
  .size \name, . - \name
  .endr

  .section .note.GNU-stack, "", @progbits
