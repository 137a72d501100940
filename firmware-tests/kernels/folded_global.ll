; Offsets that become part of a variable's address: in `lds`, and before an index is added.
@totals = global [8 x i16] [i16 1, i16 20, i16 300, i16 4000, i16 5, i16 60, i16 700, i16 8000]

define i64 @kernel(i64 %x, i8 %case) {
  %fixed = getelementptr inbounds [8 x i16], ptr @totals, i16 0, i16 5
  %old = load i16, ptr %fixed
  %addend = trunc i64 %x to i16
  %new = add i16 %old, %addend
  %number = zext i8 %case to i16
  %index = and i16 %number, 3
  %indexed = getelementptr inbounds i16, ptr @totals, i16 %index
  %later = getelementptr inbounds i16, ptr %indexed, i16 4
  store i16 %new, ptr %later
  %result = zext i16 %new to i64
  ret i64 %result
}
