; Keeps the count, least, greatest and sum of some samples in one global struct, and prints them.
; At -Os, `record` forms the struct's address once; at -O2 it names each field outright.
;
;   whittle run examples/ir/globals.ll examples/ir/print.ll --profile
;   whittle compile -Os examples/ir/globals.ll --emit asm -o -
target triple = "avr"

%Summary = type { i16, i16, i16, i32 }

@summary = global %Summary { i16 0, i16 -1, i16 0, i32 0 }
@samples = global [5 x i16] [i16 700, i16 65000, i16 12, i16 4096, i16 333]

declare void @print(i32, i8) addrspace(1)
declare i16 @llvm.umin.i16(i16, i16) addrspace(1)
declare i16 @llvm.umax.i16(i16, i16) addrspace(1)

define void @record(i16 %sample) addrspace(1) noinline {
  %count = load i16, ptr @summary
  %counted = add i16 %count, 1
  store i16 %counted, ptr @summary
  %least.at = getelementptr inbounds %Summary, ptr @summary, i16 0, i32 1
  %least = load i16, ptr %least.at
  %lower = call addrspace(1) i16 @llvm.umin.i16(i16 %least, i16 %sample)
  store i16 %lower, ptr %least.at
  %greatest.at = getelementptr inbounds %Summary, ptr @summary, i16 0, i32 2
  %greatest = load i16, ptr %greatest.at
  %higher = call addrspace(1) i16 @llvm.umax.i16(i16 %greatest, i16 %sample)
  store i16 %higher, ptr %greatest.at
  %sum.at = getelementptr inbounds %Summary, ptr @summary, i16 0, i32 3
  %sum = load i32, ptr %sum.at
  %wide = zext i16 %sample to i32
  %added = add i32 %sum, %wide
  store i32 %added, ptr %sum.at
  ret void
}

define internal void @print_field(i16 %offset) addrspace(1) {
  %at = getelementptr inbounds i8, ptr @summary, i16 %offset
  %field = load i16, ptr %at
  %wide = zext i16 %field to i32
  call addrspace(1) void @print(i32 %wide, i8 32)
  ret void
}

define i16 @main() addrspace(1) {
entry:
  br label %sample
sample:
  %index = phi i16 [ 0, %entry ], [ %next, %sample ]
  %at = getelementptr inbounds i16, ptr @samples, i16 %index
  %value = load i16, ptr %at
  call addrspace(1) void @record(i16 %value)
  %next = add i16 %index, 1
  %done = icmp eq i16 %next, 5
  br i1 %done, label %report, label %sample
report:
  call addrspace(1) void @print_field(i16 0)
  call addrspace(1) void @print_field(i16 2)
  call addrspace(1) void @print_field(i16 4)
  %sum = load i32, ptr getelementptr inbounds (%Summary, ptr @summary, i16 0, i32 3)
  call addrspace(1) void @print(i32 %sum, i8 10)
  ret i16 0
}
