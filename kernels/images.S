// Embeds the compiled kernels; images.h declares them. The zero byte ends the text of PTX.
.macro embed name, file
  .balign 16
  .globl \name
  .hidden \name
\name:
  .incbin "\file"
  .byte 0
.endm

.section .rodata.cudatrace_kernels, "a"
embed cudatrace_validation_fatbin, validation.fatbin
embed cudatrace_validation_ptx, validation.ptx
embed cudatrace_tensor_fatbin, tensor.fatbin
embed cudatrace_tensor_ptx, tensor.ptx
embed cudatrace_faults_fatbin, faults.fatbin
embed cudatrace_faults_ptx, faults.ptx

.section .note.GNU-stack, "", %progbits
