// Embeds the compiled kernels; images.h declares them.
#include "embed.inc"

.section .rodata.cudatrace_kernels, "a"
embed cudatrace_validation_fatbin, validation.fatbin
embed cudatrace_validation_ptx, validation.ptx
embed cudatrace_tensor_fatbin, tensor.fatbin
embed cudatrace_tensor_ptx, tensor.ptx
embed cudatrace_faults_fatbin, faults.fatbin
embed cudatrace_faults_ptx, faults.ptx

.section .note.GNU-stack, "", %progbits
