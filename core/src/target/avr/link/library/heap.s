; malloc, free and realloc, with the layout and the variables that avr-libc documents.
;
; A chunk is a two-byte size and then that many bytes, at least two. Free chunks are in a list in
; order of address, linked through their first two bytes, and none touches another or the top of
; the heap. malloc takes the smallest that is large enough, and otherwise raises the top.
;
; Throughout, Z is a chunk, X the one before it in the list, and r23:r22 the size that is wanted.

    .global malloc, free, realloc, __brkval, __flp, __malloc_heap_start, __malloc_heap_end, __malloc_margin

    .section .data.heap
__malloc_heap_start: .word __heap_start
__malloc_heap_end: .word __heap_end     ; Zero means the stack pointer, less the margin.
__malloc_margin: .word 32
    .section .bss.heap
__brkval: .zero 2                       ; The top, or zero before the first allocation.
__flp: .zero 2                          ; The list.
    .irp name, __malloc_heap_start, __malloc_heap_end, __malloc_margin, __brkval, __flp
    .size \name, 2
    .endr

; Points Z at an imaginary chunk whose link is the start of the list.
.macro rewind
    ldi r30, lo8(__flp - 2)
    ldi r31, hi8(__flp - 2)
.endm

; A chunk must have room for its link.
.macro at_least_two
    cpi r22, 2
    cpc r23, r1
    brsh 9f
    ldi r22, 2
9:
.endm

    .section .text.heap
begin malloc
    movw r22, r24
    at_least_two
    ldi r21, 0xff               ; r21:r20 is the best size so far, and r25:r24 the chunk before that one.
    rewind
1:  rcall heap_next
    breq 2f
    ld r18, Z
    ldd r19, Z+1
    cp r18, r22
    cpc r19, r23
    brlo 1b
    cp r18, r20
    cpc r19, r21
    brsh 1b
    movw r20, r18
    movw r24, r26
    rjmp 1b
2:  cpi r21, 0xff
    breq 3f
    movw r30, r24
    rcall heap_next
    rcall heap_unlink
    rjmp heap_trim
3:  lds r30, __brkval
    lds r31, __brkval + 1
    sbiw r30, 0
    brne heap_grow
    lds r30, __malloc_heap_start
    lds r31, __malloc_heap_start + 1

; Makes the topmost chunk as large as is wanted. Returns its contents, or null. Keeps Z and r23:r22.
heap_grow:
    lds r18, __malloc_heap_end
    lds r19, __malloc_heap_end + 1
    cp r18, r1
    cpc r19, r1
    brne 1f
    in r18, __SP_L__
    in r19, __SP_H__
    lds r0, __malloc_margin
    sub r18, r0
    lds r0, __malloc_margin + 1
    sbc r19, r0
    brlo 2f
1:  movw r24, r30
    adiw r24, 2
    movw r20, r24
    add r20, r22
    adc r21, r23
    brcs 2f
    cp r18, r20
    cpc r19, r21
    brlo 2f
    sts __brkval, r20
    sts __brkval + 1, r21
    st Z, r22
    std Z+1, r23
    ret
2:  clr r24
    clr r25
.Lreturn:
    ret

; Frees what a chunk has beyond the size that is wanted, if that makes a chunk. Returns its contents.
heap_trim:
    ld r18, Z+
    ld r19, Z+
    movw r24, r30
    sub r18, r22
    sbc r19, r23
    cpi r18, 4
    cpc r19, r1
    brlo .Lreturn
    subi r18, 2
    sbc r19, r1
    st -Z, r23
    st -Z, r22
    add r30, r22
    adc r31, r23
    adiw r30, 2
    st Z, r18
    std Z+1, r19
    rjmp heap_release
end malloc

begin free
    sbiw r24, 2
    brlo .Lreturn
    movw r30, r24

; Puts a chunk in the list. Keeps r25:r24.
heap_release:
    movw r20, r30
    rewind
1:  rcall heap_next
    breq 2f
    cp r30, r20
    cpc r31, r21
    brlo 1b
2:  adiw r26, 2
    st X+, r20
    st X, r21
    movw r26, r20
    adiw r26, 2
    st X+, r30
    st X, r31
3:  rewind                      ; Now join what touches. That starts again at most twice.
4:  rcall heap_next
    breq .Lreturn
    rcall heap_measure
    breq 5f
    ldd r0, Z+2
    cp r0, r20
    ldd r0, Z+3
    cpc r0, r21
    brne 4b
    rcall heap_next
    rcall heap_absorb
    rjmp 3b
5:  sts __brkval, r30
    sts __brkval + 1, r31

; Takes Z out of the list.
heap_unlink:
    adiw r26, 2
    ldd r0, Z+2
    st X+, r0
    ldd r0, Z+3
    st X, r0
    ret

; Steps along the list. Sets the Z flag at its end.
heap_next:
    movw r26, r30
    ldd r0, Z+2
    ldd r31, Z+3
    mov r30, r0
    sbiw r30, 0
    ret

; Gives a chunk's size in r19:r18 and its end in r21:r20. Sets the Z flag if it is the topmost.
heap_measure:
    ld r18, Z+
    ld r19, Z+
    movw r20, r30
    sbiw r30, 2
    add r20, r18
    adc r21, r19
    lds r0, __brkval
    cp r20, r0
    lds r0, __brkval + 1
    cpc r21, r0
    ret

; Joins the free chunk Z to the chunk just below it, whose size is in r19:r18.
heap_absorb:
    rcall heap_unlink
    ld r20, Z
    ldd r21, Z+1
    sub r30, r18
    sbc r31, r19
    add r18, r20
    adc r19, r21
    subi r18, lo8(-2)
    sbci r19, hi8(-2)
    st -Z, r19
    st -Z, r18
    ret
end free

    .section .text.realloc
begin realloc
    sbiw r24, 2
    brsh 1f
    movw r24, r22
    far jmp, malloc
1:  at_least_two
    movw r30, r24
    far call, heap_measure
    rewind
2:  far call, heap_next         ; It first takes in a free chunk just above it.
    breq 3f
    cp r30, r20
    cpc r31, r21
    brne 2b
    far call, heap_absorb
3:  movw r30, r24
    cp r18, r22
    cpc r19, r23
    brlo 4f
    far jmp, heap_trim
4:  far call, heap_measure
    brne 5f
    far call, heap_grow
    sbiw r24, 0
    brne 7f
5:  push r30
    push r31
    movw r24, r22
    far call, malloc
    pop r31
    pop r30
    sbiw r24, 0
    breq 7f
    movw r26, r24
    movw r20, r30
    ld r18, Z+
    ld r19, Z+
6:  ld r0, Z+
    st X+, r0
    subi r18, 1
    sbc r19, r1
    brne 6b
    movw r30, r20
    far jmp, heap_release
7:  ret
end realloc
