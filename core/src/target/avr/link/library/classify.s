; isnan and isinf, for the 32-bit double in r25:r22. Arduino calls both to print any float.

    .weak isnan, isinf

    .section .text.isnan
begin isnan
    andi r25, 0x7f
    subi r22, 1                 ; Borrows unless the magnitude is above infinity's.
    sbc r23, r1
    sbci r24, 0x80
    sbci r25, 0x7f
    sbc r24, r24
    inc r24
    clr r25
    ret
end isnan

; As in avr-libc, the result has the sign of the infinity.
    .section .text.isinf
begin isinf
    bst r25, 7
    andi r25, 0x7f
    cp r22, r1
    cpc r23, r1
    sbci r24, 0x80
    sbci r25, 0x7f
    ldi r24, 0
    ldi r25, 0
    brne 1f
    ldi r24, 1
    brtc 1f
    sbiw r24, 2
1:  ret
end isinf
