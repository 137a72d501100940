; What clang never emits for these machines: `byval`, `va_arg`, and results that do not fit in registers.
; Each half is compiled by whittle in turn, and the other by LLVM.
%small = type { i8, i32, i16 }
%large = type { [100 x i64] }
%many = type { i64, double, i32, i64, i64, i64, i64, i64, i64, i64, i8 }

define i64 @take(i32 %first, ptr byval(%small) align 4 %small, ptr byval(%large) align 8 %large, i32 %last) {
  %middle = getelementptr %small, ptr %small, i32 0, i32 1
  %a = load i32, ptr %middle
  store volatile i32 0, ptr %middle
  %end = getelementptr i64, ptr %large, i32 99
  %b = load i64, ptr %end
  store volatile i64 0, ptr %end
  %c = add i32 %a, %first
  %d = mul i32 %c, %last
  %e = zext i32 %d to i64
  %f = add i64 %e, %b
  ret i64 %f
}

define %many @give(i64 %seed, ...) {
  %list = alloca [4 x i64]
  call void @llvm.va_start(ptr %list)
  %number = va_arg ptr %list, i32
  %float = va_arg ptr %list, double
  %a = insertvalue %many zeroinitializer, i64 %seed, 9
  %b = insertvalue %many %a, double %float, 1
  %c = insertvalue %many %b, i32 %number, 2
  %d = insertvalue %many %c, i8 7, 10
  ret %many %d
}

; The other half.
%small = type { i8, i32, i16 }
%large = type { [100 x i64] }
%many = type { i64, double, i32, i64, i64, i64, i64, i64, i64, i64, i8 }
@small = global %small { i8 1, i32 20, i16 3 }
@large = global %large zeroinitializer
declare i64 @take(i32, ptr byval(%small) align 4, ptr byval(%large) align 8, i32)
declare %many @give(i64, ...)

define i32 @main() {
  store i64 1000, ptr getelementptr (i64, ptr @large, i32 99)
  %once = call i64 @take(i32 1, ptr byval(%small) align 4 @small, ptr byval(%large) align 8 @large, i32 2)
  %twice = call i64 @take(i32 2, ptr byval(%small) align 4 @small, ptr byval(%large) align 8 @large, i32 3)
  %sum = add i64 %once, %twice
  %many = call %many (i64, ...) @give(i64 %sum, i32 11, double 2.5)
  %seed = extractvalue %many %many, 9
  %float = extractvalue %many %many, 1
  %number = extractvalue %many %many, 2
  %byte = extractvalue %many %many, 10
  %a = icmp ne i64 %seed, 2108
  %b = fcmp une double %float, 2.5
  %c = icmp ne i32 %number, 11
  %d = icmp ne i8 %byte, 7
  %e = or i1 %a, %b
  %f = or i1 %c, %d
  %wrong = or i1 %e, %f
  %status = zext i1 %wrong to i32
  ret i32 %status
}
