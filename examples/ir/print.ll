; Output for the other examples, on an ATmega328P.
target triple = "avr"

; Writes one byte to USART0, once there is room for it.
define internal void @put(i8 %byte) addrspace(1) {
  store volatile i8 8, ptr inttoptr (i16 193 to ptr)            ; UCSR0B = TXEN0
  br label %wait
wait:
  %status = load volatile i8, ptr inttoptr (i16 192 to ptr)     ; UCSR0A
  %empty = and i8 %status, 32
  %full = icmp eq i8 %empty, 0
  br i1 %full, label %wait, label %send
send:
  store volatile i8 %byte, ptr inttoptr (i16 198 to ptr)        ; UDR0
  ret void
}

@digits = internal constant [16 x i8] c"0123456789abcdef"

; Writes eight hexadecimal digits, and then `after`.
define void @print(i32 %number, i8 %after) addrspace(1) {
entry:
  br label %digit
digit:
  %shift = phi i32 [ 28, %entry ], [ %next, %digit ]
  %high = lshr i32 %number, %shift
  %nibble = and i32 %high, 15
  %at = getelementptr inbounds i8, ptr @digits, i32 %nibble
  %letter = load i8, ptr %at
  call addrspace(1) void @put(i8 %letter)
  %next = sub i32 %shift, 4
  %done = icmp eq i32 %shift, 0
  br i1 %done, label %end, label %digit
end:
  call addrspace(1) void @put(i8 %after)
  ret void
}
