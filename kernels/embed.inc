// Defines NAME as the bytes of FILE and a zero byte, which ends the text of PTX.
.macro embed name, file
  .balign 16
  .globl \name
  .hidden \name
\name:
  .incbin "\file"
  .byte 0
.endm
