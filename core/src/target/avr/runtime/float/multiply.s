; Multiplies two singles with exponents from about 64 to 190, so that the product is normal.
;
; Adding the top bytes gives sign and exponent at once. The lowest partial products are left out, which makes the guard byte
; too small by less than 3, and they are formed only when that could change the rounding.

	subi r25,0x20
	subi r21,0x1f
	mov r26,r25
	or r26,r21
	lsl r26
	brmi .Lmul_unusual
	breq .Lmul_unusual
	mov r26,r24
	andi r26,0x80
	add r26,r20
	adc r25,r21
	bst r26,7		; The exponent's lowest bit, if the mantissas' product is 2 or more.
	ori r24,0x80
	ori r20,0x80
	movw r26,r22
	clr r23
	clr r21
	mul r26,r19
	mov r30,r1
	mul r26,r20
	mov r22,r1
	add r30,r0
	adc r22,r21
	mul r27,r18
	add r30,r1
	adc r22,r21
	mul r27,r19
	add r30,r0
	adc r22,r1
	adc r23,r21
	mul r24,r18
	add r30,r0
	adc r22,r1
	adc r23,r21
	mul r27,r20
	add r22,r0
	adc r23,r1
	adc r21,r21		; From here r21 gathers the carries into the top byte.
	mul r24,r19
	add r22,r0
	adc r23,r1
	clr r1
	adc r21,r1
	mul r24,r20
	mov r24,r1
	clr r1
	add r23,r0
	adc r24,r21
	brpl .Lmul_below_two
	bld r24,7
	cpi r30,0x7e
	brsh .Lmul_near_or_above
	ret
.Lmul_unusual:
	subi r25,-0x20
	subi r21,-0x1f
	jmp __whittle_f32_mul_small

.Lmul_near_or_above:
	cpi r30,0x81
	brlo .Lmul_exact
.Lmul_up:
	inc r22
	breq .Lmul_ripple
	ret

.Lmul_below_two:
	lsl r30
	rol r22
	rol r23
	rol r24
	bld r24,7
	subi r24,0x80
	sbci r25,0
	cpi r30,0x7b
	brsh .Lmul_doubled_near_or_above
	ret
.Lmul_doubled_near_or_above:
	cpi r30,0x81
	brlo .Lmul_doubled_exact
	inc r22
	breq .Lmul_ripple
	ret
.Lmul_ripple:
	subi r23,0xff
	sbci r24,0xff
	sbci r25,0xff
	ret

; T says that the product was doubled.
.Lmul_doubled_exact:
	set
	cpse r1,r1
.Lmul_exact:
	clt
	clr r21
	mul r26,r19
	mov r19,r0
	mul r27,r18
	add r19,r0
	rol r21
	mul r26,r18
	add r19,r1
	clr r1
	adc r21,r1
	brtc .Lmul_complete
	lsl r19
	rol r21
.Lmul_complete:
	add r30,r21
	or r19,r0
	sbrc r22,0
	ori r19,1
	subi r19,1
	sbci r30,0x80
	brsh .Lmul_up
	ret
