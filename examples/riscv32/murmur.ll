; ModuleID = 'murmur.c'
source_filename = "murmur.c"
target datalayout = "e-m:e-p:32:32-i64:64-n32-S128"
target triple = "riscv32-unknown-unknown"

; Function Attrs: nounwind
define dso_local noundef i32 @murmur(ptr noundef readonly captures(none) %0, i32 noundef %1, i32 noundef %2) local_unnamed_addr #0 {
  %4 = icmp ugt i32 %1, 19
  br i1 %4, label %5, label %136

5:                                                ; preds = %3, %5
  %6 = phi i32 [ %133, %5 ], [ %1, %3 ]
  %7 = phi i32 [ %132, %5 ], [ %2, %3 ]
  %8 = phi ptr [ %134, %5 ], [ %0, %3 ]
  %9 = load i8, ptr %8, align 1
  %10 = zext i8 %9 to i32
  %11 = getelementptr inbounds nuw i8, ptr %8, i32 1
  %12 = load i8, ptr %11, align 1
  %13 = zext i8 %12 to i32
  %14 = shl nuw nsw i32 %13, 8
  %15 = or disjoint i32 %14, %10
  %16 = getelementptr inbounds nuw i8, ptr %8, i32 2
  %17 = load i8, ptr %16, align 1
  %18 = zext i8 %17 to i32
  %19 = shl nuw nsw i32 %18, 16
  %20 = or disjoint i32 %15, %19
  %21 = getelementptr inbounds nuw i8, ptr %8, i32 3
  %22 = load i8, ptr %21, align 1
  %23 = zext i8 %22 to i32
  %24 = shl nuw i32 %23, 24
  %25 = or disjoint i32 %20, %24
  %26 = mul i32 %25, -862048943
  %27 = tail call noundef i32 @llvm.fshl.i32(i32 %26, i32 %26, i32 15)
  %28 = mul i32 %27, 461845907
  %29 = xor i32 %28, %7
  %30 = tail call noundef i32 @llvm.fshl.i32(i32 %29, i32 %29, i32 13)
  %31 = mul i32 %30, 5
  %32 = add i32 %31, -430675100
  %33 = getelementptr inbounds nuw i8, ptr %8, i32 4
  %34 = load i8, ptr %33, align 1
  %35 = zext i8 %34 to i32
  %36 = getelementptr inbounds nuw i8, ptr %8, i32 5
  %37 = load i8, ptr %36, align 1
  %38 = zext i8 %37 to i32
  %39 = shl nuw nsw i32 %38, 8
  %40 = or disjoint i32 %39, %35
  %41 = getelementptr inbounds nuw i8, ptr %8, i32 6
  %42 = load i8, ptr %41, align 1
  %43 = zext i8 %42 to i32
  %44 = shl nuw nsw i32 %43, 16
  %45 = or disjoint i32 %40, %44
  %46 = getelementptr inbounds nuw i8, ptr %8, i32 7
  %47 = load i8, ptr %46, align 1
  %48 = zext i8 %47 to i32
  %49 = shl nuw i32 %48, 24
  %50 = or disjoint i32 %45, %49
  %51 = mul i32 %50, -862048943
  %52 = tail call noundef i32 @llvm.fshl.i32(i32 %51, i32 %51, i32 15)
  %53 = mul i32 %52, 461845907
  %54 = xor i32 %53, %32
  %55 = tail call noundef i32 @llvm.fshl.i32(i32 %54, i32 %54, i32 13)
  %56 = mul i32 %55, 5
  %57 = add i32 %56, -430675100
  %58 = getelementptr inbounds nuw i8, ptr %8, i32 8
  %59 = load i8, ptr %58, align 1
  %60 = zext i8 %59 to i32
  %61 = getelementptr inbounds nuw i8, ptr %8, i32 9
  %62 = load i8, ptr %61, align 1
  %63 = zext i8 %62 to i32
  %64 = shl nuw nsw i32 %63, 8
  %65 = or disjoint i32 %64, %60
  %66 = getelementptr inbounds nuw i8, ptr %8, i32 10
  %67 = load i8, ptr %66, align 1
  %68 = zext i8 %67 to i32
  %69 = shl nuw nsw i32 %68, 16
  %70 = or disjoint i32 %65, %69
  %71 = getelementptr inbounds nuw i8, ptr %8, i32 11
  %72 = load i8, ptr %71, align 1
  %73 = zext i8 %72 to i32
  %74 = shl nuw i32 %73, 24
  %75 = or disjoint i32 %70, %74
  %76 = mul i32 %75, -862048943
  %77 = tail call noundef i32 @llvm.fshl.i32(i32 %76, i32 %76, i32 15)
  %78 = mul i32 %77, 461845907
  %79 = xor i32 %78, %57
  %80 = tail call noundef i32 @llvm.fshl.i32(i32 %79, i32 %79, i32 13)
  %81 = mul i32 %80, 5
  %82 = add i32 %81, -430675100
  %83 = getelementptr inbounds nuw i8, ptr %8, i32 12
  %84 = load i8, ptr %83, align 1
  %85 = zext i8 %84 to i32
  %86 = getelementptr inbounds nuw i8, ptr %8, i32 13
  %87 = load i8, ptr %86, align 1
  %88 = zext i8 %87 to i32
  %89 = shl nuw nsw i32 %88, 8
  %90 = or disjoint i32 %89, %85
  %91 = getelementptr inbounds nuw i8, ptr %8, i32 14
  %92 = load i8, ptr %91, align 1
  %93 = zext i8 %92 to i32
  %94 = shl nuw nsw i32 %93, 16
  %95 = or disjoint i32 %90, %94
  %96 = getelementptr inbounds nuw i8, ptr %8, i32 15
  %97 = load i8, ptr %96, align 1
  %98 = zext i8 %97 to i32
  %99 = shl nuw i32 %98, 24
  %100 = or disjoint i32 %95, %99
  %101 = mul i32 %100, -862048943
  %102 = tail call noundef i32 @llvm.fshl.i32(i32 %101, i32 %101, i32 15)
  %103 = mul i32 %102, 461845907
  %104 = xor i32 %103, %82
  %105 = tail call noundef i32 @llvm.fshl.i32(i32 %104, i32 %104, i32 13)
  %106 = mul i32 %105, 5
  %107 = add i32 %106, -430675100
  %108 = getelementptr inbounds nuw i8, ptr %8, i32 16
  %109 = load i8, ptr %108, align 1
  %110 = zext i8 %109 to i32
  %111 = getelementptr inbounds nuw i8, ptr %8, i32 17
  %112 = load i8, ptr %111, align 1
  %113 = zext i8 %112 to i32
  %114 = shl nuw nsw i32 %113, 8
  %115 = or disjoint i32 %114, %110
  %116 = getelementptr inbounds nuw i8, ptr %8, i32 18
  %117 = load i8, ptr %116, align 1
  %118 = zext i8 %117 to i32
  %119 = shl nuw nsw i32 %118, 16
  %120 = or disjoint i32 %115, %119
  %121 = getelementptr inbounds nuw i8, ptr %8, i32 19
  %122 = load i8, ptr %121, align 1
  %123 = zext i8 %122 to i32
  %124 = shl nuw i32 %123, 24
  %125 = or disjoint i32 %120, %124
  %126 = mul i32 %125, -862048943
  %127 = tail call noundef i32 @llvm.fshl.i32(i32 %126, i32 %126, i32 15)
  %128 = mul i32 %127, 461845907
  %129 = xor i32 %128, %107
  %130 = tail call noundef i32 @llvm.fshl.i32(i32 %129, i32 %129, i32 13)
  %131 = mul i32 %130, 5
  %132 = add i32 %131, -430675100
  %133 = add i32 %6, -20
  %134 = getelementptr inbounds nuw i8, ptr %8, i32 20
  %135 = icmp ugt i32 %133, 19
  br i1 %135, label %5, label %136, !llvm.loop !5

136:                                              ; preds = %5, %3
  %137 = phi ptr [ %0, %3 ], [ %134, %5 ]
  %138 = phi i32 [ %2, %3 ], [ %132, %5 ]
  %139 = phi i32 [ %1, %3 ], [ %133, %5 ]
  %140 = icmp samesign ugt i32 %139, 3
  br i1 %140, label %146, label %141

141:                                              ; preds = %146, %136
  %142 = phi ptr [ %137, %136 ], [ %175, %146 ]
  %143 = phi i32 [ %138, %136 ], [ %173, %146 ]
  %144 = phi i32 [ %139, %136 ], [ %174, %146 ]
  %145 = icmp eq i32 %144, 0
  br i1 %145, label %191, label %177

146:                                              ; preds = %136, %146
  %147 = phi i32 [ %174, %146 ], [ %139, %136 ]
  %148 = phi i32 [ %173, %146 ], [ %138, %136 ]
  %149 = phi ptr [ %175, %146 ], [ %137, %136 ]
  %150 = load i8, ptr %149, align 1
  %151 = zext i8 %150 to i32
  %152 = getelementptr inbounds nuw i8, ptr %149, i32 1
  %153 = load i8, ptr %152, align 1
  %154 = zext i8 %153 to i32
  %155 = shl nuw nsw i32 %154, 8
  %156 = or disjoint i32 %155, %151
  %157 = getelementptr inbounds nuw i8, ptr %149, i32 2
  %158 = load i8, ptr %157, align 1
  %159 = zext i8 %158 to i32
  %160 = shl nuw nsw i32 %159, 16
  %161 = or disjoint i32 %156, %160
  %162 = getelementptr inbounds nuw i8, ptr %149, i32 3
  %163 = load i8, ptr %162, align 1
  %164 = zext i8 %163 to i32
  %165 = shl nuw i32 %164, 24
  %166 = or disjoint i32 %161, %165
  %167 = mul i32 %166, -862048943
  %168 = tail call noundef i32 @llvm.fshl.i32(i32 %167, i32 %167, i32 15)
  %169 = mul i32 %168, 461845907
  %170 = xor i32 %169, %148
  %171 = tail call noundef i32 @llvm.fshl.i32(i32 %170, i32 %170, i32 13)
  %172 = mul i32 %171, 5
  %173 = add i32 %172, -430675100
  %174 = add nsw i32 %147, -4
  %175 = getelementptr inbounds nuw i8, ptr %149, i32 4
  %176 = icmp ugt i32 %174, 3
  br i1 %176, label %146, label %141, !llvm.loop !7

177:                                              ; preds = %141, %177
  %178 = phi i32 [ %185, %177 ], [ 0, %141 ]
  %179 = phi i32 [ %181, %177 ], [ %144, %141 ]
  %180 = shl i32 %178, 8
  %181 = add nsw i32 %179, -1
  %182 = getelementptr inbounds nuw i8, ptr %142, i32 %181
  %183 = load i8, ptr %182, align 1
  %184 = zext i8 %183 to i32
  %185 = or disjoint i32 %180, %184
  %186 = icmp eq i32 %181, 0
  br i1 %186, label %187, label %177, !llvm.loop !8

187:                                              ; preds = %177
  %188 = mul i32 %185, -862048943
  %189 = tail call i32 @llvm.fshl.i32(i32 %188, i32 %188, i32 15)
  %190 = mul i32 %189, 461845907
  br label %191

191:                                              ; preds = %187, %141
  %192 = phi i32 [ 0, %141 ], [ %190, %187 ]
  %193 = xor i32 %143, %192
  %194 = xor i32 %193, %1
  %195 = lshr i32 %194, 16
  %196 = xor i32 %195, %194
  %197 = mul i32 %196, -2048144789
  %198 = lshr i32 %197, 13
  %199 = xor i32 %198, %197
  %200 = mul i32 %199, -1028477387
  %201 = lshr i32 %200, 16
  %202 = xor i32 %201, %200
  tail call void @report(i32 noundef %1, i32 noundef %202) #3
  ret i32 %202
}

declare dso_local void @report(i32 noundef, i32 noundef) local_unnamed_addr #1

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare i32 @llvm.fshl.i32(i32, i32, i32) #2

attributes #0 = { nounwind "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="generic-rv32" "target-features"="+32bit,+a,+c,+i,+m,+relax,+zaamo,+zalrsc,+zca,+zmmul" }
attributes #1 = { "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="generic-rv32" "target-features"="+32bit,+a,+c,+i,+m,+relax,+zaamo,+zalrsc,+zca,+zmmul" }
attributes #2 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #3 = { nounwind }

!llvm.module.flags = !{!0, !1, !2, !4}

!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 1, !"target-abi", !"ilp32"}
!2 = !{i32 6, !"riscv-isa", !3}
!3 = !{!"rv32i2p1_m2p0_a2p1_c2p0_zmmul1p0_zaamo1p0_zalrsc1p0_zca1p0"}
!4 = !{i32 8, !"SmallDataLimit", i32 0}
!5 = distinct !{!5, !6}
!6 = !{!"llvm.loop.mustprogress"}
!7 = distinct !{!7, !6}
!8 = distinct !{!8, !6}
