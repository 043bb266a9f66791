// Embeds the compiled kernels/marker.cu.
#include "../../kernels/embed.inc"

  .section .rodata
  embed ct_marker_fatbin, marker.fatbin
  embed ct_marker_sm30, marker_sm30.ptx
  embed ct_marker_sm90, marker_sm90.ptx

  .section .note.GNU-stack, "", %progbits
