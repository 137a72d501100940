; Two neighbours of a cell, which become displacements from the cell's own address.
@grid = global [5 x [8 x i8]] [
  [8 x i8] c"abcdefgh", [8 x i8] c"ijklmnop", [8 x i8] c"qrstuvwx", [8 x i8] c"ABCDEFGH", [8 x i8] c"IJKLMNOP"
]

define i64 @kernel(i64 %x, i8 %case) {
  %number = zext i8 %case to i16
  %row = lshr i16 %number, 2
  %column = and i16 %number, 3
  %next_row = add nuw nsw i16 %row, 1
  %next_column = add nuw nsw i16 %column, 1
  %right = getelementptr inbounds [8 x i8], ptr @grid, i16 %row, i16 %next_column
  %below = getelementptr inbounds [8 x i8], ptr @grid, i16 %next_row, i16 %column
  %a = load i8, ptr %right
  %b = load i8, ptr %below
  %noise = trunc i64 %x to i8
  %sum = add i8 %a, %b
  %new = xor i8 %sum, %noise
  store i8 %new, ptr %below
  %result = zext i8 %new to i64
  ret i64 %result
}
