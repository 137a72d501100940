; Shifts 0x80c0ffee by amounts that are known only at run time. Each line shows the amount, then
; the left shift, the logical and arithmetic right shifts, and the left rotate.
;
;   whittle run examples/ir/shifts.ll examples/ir/print.ll --profile
target triple = "avr"

@pattern = global i32 u0x80c0ffee

declare void @print(i32, i8) addrspace(1)
declare i32 @llvm.fshl.i32(i32, i32, i32) addrspace(1)

define i16 @main() addrspace(1) {
entry:
  br label %line
line:
  %amount = phi i32 [ 1, %entry ], [ %next, %line ]
  %pattern = load volatile i32, ptr @pattern
  %left = shl i32 %pattern, %amount
  %logical = lshr i32 %pattern, %amount
  %arithmetic = ashr i32 %pattern, %amount
  %rotated = call addrspace(1) i32 @llvm.fshl.i32(i32 %pattern, i32 %pattern, i32 %amount)
  call addrspace(1) void @print(i32 %amount, i8 32)
  call addrspace(1) void @print(i32 %left, i8 32)
  call addrspace(1) void @print(i32 %logical, i8 32)
  call addrspace(1) void @print(i32 %arithmetic, i8 32)
  call addrspace(1) void @print(i32 %rotated, i8 10)
  %next = add i32 %amount, 10
  %more = icmp ult i32 %next, 32
  br i1 %more, label %line, label %end
end:
  ret i16 0
}
