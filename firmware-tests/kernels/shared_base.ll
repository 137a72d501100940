; A Fibonacci-like sequence in three fields, which are all reached from one base register.
@terms = global [3 x i32] [i32 1, i32 2, i32 3]

define i64 @kernel(i64 %x, i8 %case) optsize {
  %second = getelementptr inbounds [3 x i32], ptr @terms, i16 0, i16 1
  %third = getelementptr inbounds [3 x i32], ptr @terms, i16 0, i16 2
  %a = load i32, ptr @terms
  %b = load i32, ptr %second
  %c = load i32, ptr %third
  %noise = trunc i64 %x to i32
  %sum = add i32 %a, %c
  %new = xor i32 %sum, %noise
  store i32 %b, ptr @terms
  store i32 %c, ptr %second
  store i32 %new, ptr %third
  %result = zext i32 %new to i64
  ret i64 %result
}
