//! What scalarising and expanding give, checked against the interpreter and against LLVM.

use super::{printed, read_bytes, tool};
use crate::text::parse;

const DECLARATIONS: &str = "
    source_filename = \"meaning\"
    %pair = type { i8, [2 x i16], <2 x i8> }
    @lanes = global <4 x i16> <i16 1, i16 2, i16 3, i16 4>
    @spare = global [4 x i64] zeroinitializer, align 16
    @table = constant [2 x i32] [i32 0, i32 trunc (i64 sub (i64 ptrtoint (ptr @table to i64), i64 ptrtoint (ptr getelementptr (i8, ptr @table, i64 -4) to i64)) to i32)]
    define %pair @echo(i8 %unused, %pair %whole) {
      ret %pair %whole
    }";

/// Instructions, with `;` between them, that leave this number in `%r`, an `i64`.
const CASES: &[(&str, u64)] = &[
    (
        "%a = add <4 x i16> <i16 1, i16 2, i16 3, i16 -1>, splat (i16 1); %r = bitcast <4 x i16> %a to i64",
        0x0004_0003_0002,
    ),
    (
        "%a = bitcast i48 u0x123456789abc to <2 x i24>; %b = bitcast <2 x i24> %a to <3 x i16>; %c = extractelement <3 x i16> %b, i8 1; %r = zext i16 %c to i64",
        0x5678,
    ),
    (
        "%a = load <4 x i16>, ptr @lanes; %b = icmp ugt <4 x i16> %a, splat (i16 2); %c = bitcast <4 x i1> %b to i4; %r = zext i4 %c to i64",
        12,
    ),
    (
        "store { i8, <8 x i1> } { i8 5, <8 x i1> <i1 1, i1 0, i1 0, i1 0, i1 0, i1 0, i1 0, i1 1> }, ptr @spare; %r = load i64, ptr @spare",
        0x8105,
    ),
    (
        "%a = load <4 x i4>, ptr getelementptr (i8, ptr @lanes, i64 1), align 1; %b = zext <4 x i4> %a to <4 x i16>; %r = bitcast <4 x i16> %b to i64",
        2 << 32,
    ),
    (
        "%a = load <4 x i16>, ptr @lanes; %b = shufflevector <4 x i16> %a, <4 x i16> splat (i16 9), <4 x i32> <i32 3, i32 5, i32 0, i32 0>; %r = bitcast <4 x i16> %b to i64",
        0x0001_0001_0009_0004,
    ),
    (
        "%i = load i16, ptr @lanes; %a = insertelement <4 x i16> zeroinitializer, i16 7, i16 %i; %j = add i16 %i, 0; %b = extractelement <4 x i16> %a, i16 %j; %c = insertelement <4 x i16> %a, i16 %b, i32 3; %r = bitcast <4 x i16> %c to i64",
        0x0007_0000_0007_0000,
    ),
    (
        "%a = select <2 x i1> <i1 0, i1 1>, <2 x i32> <i32 1, i32 2>, <2 x i32> <i32 3, i32 4>; %r = bitcast <2 x i32> %a to i64",
        2 << 32 | 3,
    ),
    (
        "%a = insertvalue %pair { i8 1, [2 x i16] [i16 2, i16 3], <2 x i8> <i8 4, i8 5> }, i16 6, 1, 1; %b = call %pair @echo(i8 0, %pair %a); store %pair %b, ptr @spare; %c = load i64, ptr @spare; %r = lshr i64 %c, 16",
        0x0504_0006_0002,
    ),
    (
        "%i = load i8, ptr @lanes; %n = sub i8 0, %i; %a = getelementptr %pair, ptr null, i64 3, i32 1, i8 %n; %r = ptrtoint ptr %a to i64",
        24,
    ),
    (
        "%a = getelementptr i16, ptr @lanes, <2 x i32> <i32 3, i32 1>; %b = call <2 x i16> @llvm.masked.gather(<2 x ptr> align 2 %a, <2 x i1> <i1 1, i1 0>, <2 x i16> splat (i16 9)); %c = zext <2 x i16> %b to <2 x i32>; %r = bitcast <2 x i32> %c to i64",
        9 << 32 | 4,
    ),
    (
        "call void @llvm.masked.store(<4 x i16> splat (i16 8), ptr align 2 @lanes, <4 x i1> <i1 0, i1 1, i1 0, i1 1>); %r = load i64, ptr @lanes",
        0x0008_0003_0008_0001,
    ),
    (
        "%a = call <4 x i16> @llvm.masked.expandload(ptr @lanes, <4 x i1> <i1 0, i1 1, i1 0, i1 1>, <4 x i16> zeroinitializer); %r = bitcast <4 x i16> %a to i64",
        0x0002_0000_0001_0000,
    ),
    ("%r = call i64 @llvm.vector.reduce.mul(<3 x i64> <i64 2, i64 3, i64 7>)", 42),
    ("%r = call i64 @llvm.vector.reduce.smin(<3 x i64> <i64 2, i64 -3, i64 7>)", -3i64 as u64),
    (
        "%a = call double @llvm.vector.reduce.fadd(double 1.0, <2 x double> <double 1.0e+30, double -1.0e+30>); %r = bitcast double %a to i64",
        0,
    ),
    (
        "%a = call <4 x i16> @llvm.stepvector(); %b = call <4 x i16> @llvm.vector.reverse(<4 x i16> %a); %r = bitcast <4 x i16> %b to i64",
        0x0001_0002_0003,
    ),
    (
        "%a = call <4 x i16> @llvm.vector.interleave2(<2 x i16> <i16 1, i16 2>, <2 x i16> <i16 3, i16 4>); %r = bitcast <4 x i16> %a to i64",
        0x0004_0002_0003_0001,
    ),
    (
        "%a = call <4 x i1> @llvm.get.active.lane.mask(i8 253, i8 255); %b = bitcast <4 x i1> %a to i4; %r = zext i4 %b to i64",
        3,
    ),
    (
        "%a = call <4 x i16> @llvm.scmp(<4 x i8> <i8 -1, i8 1, i8 0, i8 0>, <4 x i8> zeroinitializer); %r = bitcast <4 x i16> %a to i64",
        0x0001_ffff,
    ),
    ("%r = call i64 @llvm.ucmp(i8 -1, i8 1)", 1),
    (
        "%a = call <4 x i16> @llvm.sshl.sat(<4 x i16> <i16 3, i16 -3, i16 1, i16 -1>, <4 x i16> splat (i16 14)); %r = bitcast <4 x i16> %a to i64",
        0xc000_4000_8000_7fff,
    ),
    ("%r = call i64 @llvm.ushl.sat(i64 5, i64 62)", u64::MAX),
    (
        "%a = call { <2 x i32>, <2 x i1> } @llvm.uadd.with.overflow(<2 x i32> <i32 -1, i32 1>, <2 x i32> splat (i32 2)); %b = extractvalue { <2 x i32>, <2 x i1> } %a, 1; %c = zext <2 x i1> %b to <2 x i32>; %r = bitcast <2 x i32> %c to i64",
        1,
    ),
    (
        "%a = call { double, i32 } @llvm.frexp(double -12.0); %b = extractvalue { double, i32 } %a, 0; %r = bitcast double %b to i64",
        (-0.75f64).to_bits(),
    ),
    (
        "%a = call { float, i32 } @llvm.frexp(float 0x36B8000000000000); %b = extractvalue { float, i32 } %a, 1; %r = sext i32 %b to i64",
        -147i64 as u64,
    ),
    (
        "%a = call { double, double } @llvm.modf(double -2.25); %b = extractvalue { double, double } %a, 0; %r = bitcast double %b to i64",
        (-0.25f64).to_bits(),
    ),
    (
        "%a = call ptr @llvm.ptrmask(ptr getelementptr (i8, ptr @spare, i64 13), i64 -8); %b = ptrtoint ptr %a to i64; %r = sub i64 %b, ptrtoint (ptr @spare to i64)",
        8,
    ),
    ("%a = call ptr @llvm.load.relative(ptr @table, i32 4); %b = load i32, ptr %a; %r = zext i32 %b to i64", 4),
    (
        "%a = cmpxchg ptr @lanes, i16 1, i16 5 seq_cst monotonic; %b = extractvalue { i16, i1 } %a, 1; %r = zext i1 %b to i64",
        1,
    ),
    (
        "%a = ashr i200 -1606938044258990275541962092341162602522202993782792835301, 150; %r = trunc i200 %a to i64",
        -1_125_899_906_843i64 as u64,
    ),
    ("%a = bitcast half 6.103515625e-05 to i16; %r = zext i16 %a to i64", 0x0400),
    ("%r = call i64 @llvm.objectsize(ptr null, i1 false, i1 true, i1 false)", u64::MAX),
    (
        "br label %head; head:; %v = phi <2 x i32> [ <i32 1, i32 2>, %0 ], [ %w, %head ]; %w = shl <2 x i32> %v, splat (i32 1); %r = bitcast <2 x i32> %w to i64; %c = icmp ult i64 %r, u0x1000000000; br i1 %c, label %head, label %end; end:",
        16 << 32 | 8,
    ),
];

fn programs() -> impl Iterator<Item = (String, u64)> {
    CASES.iter().map(|&(body, expected)| {
        let main = format!("%r = call i64 @test()\n%wrong = icmp ne i64 %r, {expected}\n%status = zext i1 %wrong to i32\nret i32 %status");
        let body = body.replace("; ", "\n");
        (format!("{DECLARATIONS}\ndefine i64 @test() {{\n{body}\nret i64 %r\n}}\ndefine i32 @main() {{\n{main}\n}}\n"), expected)
    })
}

#[test]
fn each_case_gives_its_number_also_after_printing() {
    for (program, expected) in programs() {
        let module = parse(&program);
        for module in [&module, &parse(&module.to_string())] {
            assert_eq!(whittle_testkit::interpret(module).map(|outcome| outcome.checksum), Ok(expected), "{program}");
        }
    }
}

#[test]
#[ignore = "needs lli-22"]
fn llvm_gives_the_same_numbers_before_and_after_printing() {
    for (program, _) in programs() {
        for text in [parse(&program).to_string(), program] {
            assert!(tool(&["lli-22", "-O0"], &text).status.success(), "{text}");
        }
    }
}

#[test]
#[ignore = "needs llvm-as-22 and llvm-dis-22"]
fn bitcode_gives_the_same_instructions() {
    for (program, _) in programs() {
        // LLVM folds constants as it reads, so its own text is what its bitcode says.
        let text = String::from_utf8(tool(&["sh", "-c", "llvm-as-22 | llvm-dis-22"], &program).stdout).unwrap();
        assert_eq!(printed(&read_bytes(&tool(&["llvm-as-22"], &text).stdout)), printed(&parse(&text)));
    }
}
