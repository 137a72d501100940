; `&letters[i + j]`, which is formed from `&letters[i]`.
@letters = global [24 x i8] c"abcdefghijklmnopqrstuvwx"

define i64 @kernel(i64 %x, i8 %case) {
  %i = zext i8 %case to i16
  %low = trunc i64 %x to i16
  %j = and i16 %low, 7
  %near = getelementptr inbounds i8, ptr @letters, i16 %i
  %a = load i8, ptr %near
  %index = add nuw nsw i16 %i, %j
  %far = getelementptr inbounds i8, ptr @letters, i16 %index
  %b = load i8, ptr %far
  %sum = add i8 %a, %b
  store i8 %sum, ptr %far
  %result = zext i8 %sum to i64
  ret i64 %result
}
