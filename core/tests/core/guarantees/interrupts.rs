//! Code stays right when an interrupt arrives after every instruction.

use whittle_core::ir::Architecture;
use whittle_testkit::avr::{LEVELS, finish};
use whittle_testkit::random::{self, Options, Widths};
use whittle_testkit::{checksum, seeds};

use super::{load, word};

const PARTS: [&str; 5] = ["atmega328p", "atmega2560", "attiny1634", "atmega4809", "atxmega128a1"];

/// A handler that changes the flags, r0 and r1, reads flash, and fills a frame below the stack pointer.
/// `extra` runs in it too.
fn handler(extra: &str) -> String {
    format!(
        "@entries = global i16 0
        @noise = global i16 3
        @squares = addrspace(1) constant [4 x i8] c\"\\00\\01\\04\\09\"
        define avr_signalcc void @__vector_1() addrspace(1) {{
            %frame = alloca i64, align 1
            store volatile i64 -1, ptr %frame, align 1
            %old = load volatile i16, ptr @entries
            %new = call i16 @llvm.uadd.sat.i16(i16 %old, i16 1)
            store volatile i16 %new, ptr @entries
            %low = and i16 %old, 3
            %at = getelementptr i8, ptr addrspace(1) @squares, i16 %low
            %square = load volatile i8, ptr addrspace(1) %at
            %factor = zext i8 %square to i16
            %product = mul i16 %old, %factor
            store volatile i16 %product, ptr @noise
            {extra}
            ret void
        }}"
    )
}

/// Runs `i1 @check()`, which must hold, under constant interrupts.
fn holds(program: &str, extra: &str, parts: &[&str]) {
    let declaration = "declare i16 @llvm.uadd.sat.i16(i16, i16)";
    let program = format!(
        "{program}\n{}\n{}
        define i16 @main() addrspace(1) {{
            call void asm sideeffect \"sei\", \"~{{memory}}\"()
            %right = call addrspace(1) i1 @check()
            %status = select i1 %right, i16 0, i16 1
            ret i16 %status
        }}",
        handler(extra),
        if program.contains(declaration) { "" } else { declaration }
    );
    for (part, level) in parts.iter().flat_map(|part| LEVELS.map(|level| (part, level))) {
        let (mut machine, firmware) = load(&program, "", part, level);
        machine.interrupt_constantly(Some(1));
        finish(&mut machine).unwrap_or_else(|message| panic!("{part} {level:?}: {message}"));
        assert!(word(&machine, &firmware, "entries") > 50, "{part} {level:?}: too few interrupts");
    }
}

#[test]
fn random_programs_keep_their_checksums() {
    for (seed, part) in seeds(5).map(|seed| (seed, PARTS[seed as usize % PARTS.len()])) {
        let program = random::program(
            seed,
            &Options { statements: 12, widths: Widths::Common, ..Options::new(Architecture::Avr) },
        );
        let expected = checksum(&program) as i32;
        println!("seed {seed}");
        let check = format!(
            "define i1 @check() {{\n%sum = call i32 @test()\n%right = icmp eq i32 %sum, {expected}\nret i1 %right\n}}"
        );
        holds(&(program + &check), "", &[part]);
    }
}

#[test]
fn the_stack_pointer_is_never_half_written() {
    // Every size of dynamic allocation moves the stack pointer across a page and back.
    let program = "declare ptr @llvm.stacksave.p0()
        declare void @llvm.stackrestore.p0(ptr)
        define i8 @deep(i16 %bytes) addrspace(1) noinline {
            %fixed = alloca [150 x i8], align 16
            store volatile i8 40, ptr %fixed
            %saved = call ptr @llvm.stacksave.p0()
            %dynamic = alloca i8, i16 %bytes
            store volatile i8 2, ptr %dynamic
            %second = load volatile i8, ptr %dynamic
            call void @llvm.stackrestore.p0(ptr %saved)
            %first = load volatile i8, ptr %fixed
            %sum = add i8 %first, %second
            ret i8 %sum
        }
        define i1 @check() addrspace(1) {
        entry:
            %guard = alloca [200 x i8]
            br label %fill
        fill:
            %index = phi i16 [ 0, %entry ], [ %following, %fill ]
            %at = getelementptr i8, ptr %guard, i16 %index
            store volatile i8 77, ptr %at
            %following = add i16 %index, 1
            %filled = icmp eq i16 %following, 200
            br i1 %filled, label %loop, label %fill
        loop:
            %bytes = phi i16 [ 1, %fill ], [ %next, %loop ]
            %sum = call addrspace(1) i8 @deep(i16 %bytes)
            %next = add i16 %bytes, 9
            %right = icmp eq i8 %sum, 42
            %more = icmp ult i16 %next, 300
            %again = and i1 %right, %more
            br i1 %again, label %loop, label %scan
        scan:
            %place = phi i16 [ 0, %loop ], [ %later, %scan ]
            %from = getelementptr i8, ptr %guard, i16 %place
            %byte = load volatile i8, ptr %from
            %later = add i16 %place, 1
            %whole = icmp eq i8 %byte, 77
            %left = icmp ne i16 %later, 200
            %onward = and i1 %whole, %left
            br i1 %onward, label %scan, label %done
        done:
            %both = and i1 %right, %whole
            ret i1 %both
        }";
    holds(program, "", &PARTS);
}

#[test]
fn atomics_lose_no_update_and_are_never_torn() {
    let program = "@shared = global i32 0, align 4
        @added = global i32 0
        @flipped = global i32 0, align 4
        define i1 @check() addrspace(1) {
        entry:
            br label %loop
        loop:
            %round = phi i8 [ 0, %entry ], [ %next, %loop ]
            %a = atomicrmw add ptr @shared, i32 255 seq_cst, align 4
            %b = atomicrmw sub ptr @shared, i32 5 seq_cst, align 4
            %c = atomicrmw xor ptr @shared, i32 0 seq_cst, align 4
            %d = cmpxchg ptr @shared, i32 %c, i32 %c seq_cst seq_cst, align 4
            store atomic i32 0, ptr @flipped seq_cst, align 4
            %seen = load atomic i32, ptr @flipped seq_cst, align 4
            %sign = ashr i32 %seen, 31
            %whole = icmp eq i32 %seen, %sign
            %next = add i8 %round, 1
            %more = icmp ne i8 %next, 20
            %again = and i1 %whole, %more
            br i1 %again, label %loop, label %done
        done:
            call void asm sideeffect \"cli\", \"~{memory}\"()
            %total = load volatile i32, ptr @shared
            %others = load volatile i32, ptr @added
            %own = sub i32 %total, %others
            %complete = icmp eq i32 %own, 5000
            %right = and i1 %whole, %complete
            ret i1 %right
        }";
    let change = |name: &str, how: &str| {
        format!(
            "%{name}.old = load i32, ptr @{name}\n%{name}.new = {how} i32 %{name}.old, -1\nstore i32 %{name}.new, ptr @{name}\n"
        )
    };
    holds(program, &[change("shared", "sub"), change("added", "sub"), change("flipped", "xor")].concat(), &PARTS);
}

#[test]
fn a_handler_keeps_the_flash_bank_that_it_interrupts() {
    let program = "@near = addrspace(2) constant [2 x i16] [i16 1111, i16 2222]
        @far = addrspace(3) constant i16 3333
        define i1 @check() addrspace(1) {
        entry:
            br label %loop
        loop:
            %round = phi i16 [ 0, %entry ], [ %next, %loop ]
            %sum = phi i16 [ 0, %entry ], [ %total, %loop ]
            %index = and i16 %round, 1
            %at = getelementptr i16, ptr addrspace(2) @near, i16 %index
            %word = load volatile i16, ptr addrspace(2) %at
            %total = add i16 %sum, %word
            %next = add i16 %round, 1
            %more = icmp ne i16 %next, 10
            br i1 %more, label %loop, label %done
        done:
            %right = icmp eq i16 %total, 16665
            ret i1 %right
        }";
    holds(program, "%other = load volatile i16, ptr addrspace(3) @far", &["atmega2560"]);
}

#[test]
fn no_store_is_invented() {
    // Keeping `@shared` in a register, and writing it back, would lose what the handler adds meanwhile.
    let program = "@shared = global i16 0
        @never = global i8 0
        define i1 @check() addrspace(1) {
        entry:
            %flag = load volatile i8, ptr @never
            br label %loop
        loop:
            %round = phi i8 [ 1, %entry ], [ %next, %latch ]
            %hit = icmp eq i8 %round, %flag
            br i1 %hit, label %write, label %latch
        write:
            %old = load i16, ptr @shared
            %new = add i16 %old, 1
            store i16 %new, ptr @shared
            br label %latch
        latch:
            %next = add i8 %round, 1
            %more = icmp ne i8 %next, 100
            br i1 %more, label %loop, label %done
        done:
            call void asm sideeffect \"cli\", \"~{memory}\"()
            %left = load volatile i16, ptr @shared
            %entries = load volatile i16, ptr @entries
            %right = icmp eq i16 %left, %entries
            ret i1 %right
        }";
    holds(program, "%was = load i16, ptr @shared\n%is = add i16 %was, 1\nstore i16 %is, ptr @shared", &PARTS[..1]);
}
