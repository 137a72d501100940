; A value that is taken apart in one block and put together after the join, where one phi will do.
@visits = global i8 0

define i64 @kernel(i64 %x, i8 %case) {
entry:
  %is_early = icmp ult i8 %case, 9
  br i1 %is_early, label %split, label %join

split:
  store volatile i8 %case, ptr @visits
  %high = and i64 %x, -4294967296
  %low = and i64 %x, 4294967295
  br label %join

join:
  %upper = phi i64 [ %high, %split ], [ 0, %entry ]
  %lower = phi i64 [ %low, %split ], [ 0, %entry ]
  %result = or i64 %upper, %lower
  ret i64 %result
}
