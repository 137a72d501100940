#include <avr/io.h>

; uint8_t reverse(uint8_t bits)
    .section .text.reverse,"ax",@progbits
    .global reverse
    .type reverse, @function
reverse:
    mov r25, r24
    .rept 8
    lsr r25
    rol r24
    .endr
    ret
    .size reverse, .-reverse
