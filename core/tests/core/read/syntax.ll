; One of nearly everything that a module can declare. `llvm-as-22 syntax.ll` makes syntax.bc.
source_filename = "syntax.c"
target datalayout = "e-P1-p:16:8-i8:8-i16:8-i32:8-i64:8-f32:8-f64:8-n8:16-a:8"
target triple = "avr"

module asm "call from_assembly"

%outer = type { i8, %inner, [2 x i16] }
%inner = type <{ i16, ptr }>
%hidden = type opaque

$group = comdat any

@bytes = private unnamed_addr constant [6 x i8] c"a\\\22\0A\00\00", align 1
@record = global %outer { i8 -1, %inner <{ i16 258, ptr getelementptr inbounds (i8, ptr @bytes, i16 2) }>, [2 x i16] [i16 3, i16 0] }, align 2
@flash = internal addrspace(1) constant [2 x float] [float 1.500000e+00, float 0x7FF4000020000000], section ".progmem.data"
@wide = weak_odr hidden global i100 -2, comdat($group)
@quad = linkonce global fp128 0xL00000000000000013FFF000000000000
@bits = global <10 x i1> <i1 true, i1 false, i1 true, i1 false, i1 false, i1 false, i1 false, i1 false, i1 false, i1 true>
@zeros = common global [300 x i8] zeroinitializer
@labels = internal constant [2 x i16] [i16 ptrtoint (ptr addrspace(1) blockaddress(@jump, %one) to i16), i16 sub (i16 ptrtoint (ptr addrspace(1) blockaddress(@jump, %two) to i16), i16 ptrtoint (ptr addrspace(1) blockaddress(@jump, %one) to i16))]
@elsewhere = external global %hidden
@perhaps = extern_weak global i8
@0 = private thread_local(initialexec) global half 0xH3C00
@"odd name\FF" = externally_initialized global i8 0
@llvm.used = appending global [1 x ptr] [ptr addrspacecast (ptr addrspace(1) @flash to ptr)], section "llvm.metadata"
@llvm.global_ctors = appending global [1 x { i32, ptr addrspace(1), ptr }] [{ i32, ptr addrspace(1), ptr } { i32 101, ptr addrspace(1) @from_assembly, ptr @wide }]

@middle = alias i8, getelementptr (i8, ptr @record, i16 1)
@further = weak alias i8, getelementptr (i8, ptr @middle, i16 2)

define internal void @from_assembly() addrspace(1) #0 {
  ret void
}

define avr_signalcc void @__vector_1() addrspace(1) section ".text.handler" align 2 {
  %old = atomicrmw volatile nand ptr @perhaps, i8 1 acq_rel, align 1
  %pair = cmpxchg weak ptr @perhaps, i8 %old, i8 2 release acquire, align 1
  fence syncscope("singlethread") seq_cst
  store atomic i8 3, ptr inttoptr (i16 37 to ptr) release, align 1
  store half 0xH4000, ptr @0, align 2
  ret void
}

define zeroext i8 @jump(ptr addrspace(1) noundef %to, i8 signext range(i8 0, 9) %x) addrspace(1) !dbg !4 {
  indirectbr ptr addrspace(1) %to, [label %one, label %two], !dbg !7

late:
  %sum = add nuw nsw i8 %early, 1, !dbg !8
  ret i8 %sum, !dbg !8

one:
  %early = load i8, ptr addrspace(1) @flash, align 1, !invariant.load !{}
    #dbg_value(i8 %early, !9, !DIExpression(), !7)
  %small = icmp samesign ult i8 %early, %x
  br i1 %small, label %late, label %two, !prof !10

two:
  %where = phi i16 [ ptrtoint (ptr @bytes to i16), %0 ], [ 7, %one ]
  switch i16 %where, label %none [
    i16 1, label %none
    i16 -1, label %some
  ]

some:
  %answer = call addrspace(0) i8 asm sideeffect "mov $0, $1", "=r,r,~{memory}"(i8 %x)
  ret i8 %answer

none:
  unreachable
}

define void @pass(ptr noalias sret(%outer) %out, ptr byval(%inner) align 2 %in, ...) addrspace(1) {
  %list = alloca ptr, align 4
  call addrspace(1) void @llvm.lifetime.start.p0(ptr %list)
  call addrspace(1) void @llvm.va_start.p0(ptr %list)
  %count = va_arg ptr %list, i16
  %room = alloca i32, i16 %count, align 1
  %field = getelementptr inbounds nuw %outer, ptr %out, i16 %count, i32 2, i16 1
  call addrspace(1) void @llvm.memcpy.p0.p1.i32(ptr align 2 %field, ptr addrspace(1) align 4 @flash, i32 2, i1 true)
  %printed = tail call addrspace(1) i16 (ptr, ...) @printf(ptr nonnull dereferenceable(1) %room, { i8, <2 x i8> } { i8 1, <2 x i8> splat (i8 2) }) #1
  call addrspace(1) void @llvm.assume(i1 true) [ "nonnull"(ptr %in) ]
  ret void
}

declare i16 @printf(ptr captures(none), ...) addrspace(1) memory(argmem: read)

attributes #0 = { minsize naked noinline "frame-pointer"="all" "target-cpu"="atmega2560" "some-hint"="{" }
attributes #1 = { nobuiltin }

!llvm.module.flags = !{!0, !1}
!llvm.dbg.cu = !{!2}

!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = !{i32 8, !"PIC Level", i32 2}
!2 = distinct !DICompileUnit(language: DW_LANG_C11, file: !3, emissionKind: FullDebug)
!3 = !DIFile(filename: "syntax.c", directory: "/source")
!4 = distinct !DISubprogram(name: "jump(, file: ", scope: !3, file: !3, line: 3, type: !5, spFlags: DISPFlagDefinition, unit: !2)
!5 = !DISubroutineType(types: !{})
!6 = distinct !DILexicalBlock(scope: !4, file: !11, line: 9)
!7 = !DILocation(line: 4, column: 2, scope: !4)
!8 = !DILocation(line: 10, scope: !6)
!9 = !DILocalVariable(name: "early", scope: !4)
!10 = !{!"branch_weights", !"expected", i32 3, i32 1}
!11 = !DIFile(filename: "/include/other.h", directory: "/source")
