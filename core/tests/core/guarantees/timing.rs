//! Straight-line arithmetic takes the same time whatever its data, which ciphers depend on.

use whittle_testkit::avr::{self, LEVELS};

/// `T` stands for the type, and `TOP` for its highest bit.
const MIXING: &str = "
    %bit = and T %a, 1
    %mask = sub T 0, %bit
    %picked = and T %b, %mask
    %sign = ashr T %b, TOP
    %rest = and T %a, %sign
    %mixed = xor T %picked, %rest
    %left = call addrspace(1) T @llvm.fshl.T(T %mixed, T %mixed, T 7)
    %right = call addrspace(1) T @llvm.fshr.T(T %b, T %b, T 1)
    %sum = add T %left, %right
    %low = lshr T %sum, 3
    %scaled = mul T %low, 37
    %below = icmp ult T %a, %b
    %carry = zext i1 %below to T
    %result = sub T %scaled, %carry";

#[test]
fn masks_rotates_sums_and_carries_gain_no_branch_on_the_data() {
    for (bits, level) in [8, 16, 32, 64, 128].into_iter().flat_map(|bits| LEVELS.map(|level| (bits, level))) {
        let cycles = [(0, 0), (-1, 1), (1, -1), (-86, 85), (77, 77)].map(|(a, b)| {
            let program = format!(
                "@a = global T {a}
                @b = global T {b}
                define i16 @main() addrspace(1) {{
                    store volatile i8 1, ptr inttoptr (i16 62 to ptr)
                    %a = load volatile T, ptr @a
                    %b = load volatile T, ptr @b
                    {MIXING}
                    store volatile T %result, ptr @a
                    store volatile i8 2, ptr inttoptr (i16 62 to ptr)
                    ret i16 0
                }}
                declare T @llvm.fshl.T(T, T, T) addrspace(1)
                declare T @llvm.fshr.T(T, T, T) addrspace(1)"
            );
            let program = program.replace("TOP", &(bits - 1).to_string()).replace('T', &format!("i{bits}"));
            avr::run(&program, "atmega328p", level).unwrap().marked_cycles()
        });
        assert!(cycles[0] > 0 && cycles.iter().all(|&taken| taken == cycles[0]), "i{bits} {level:?}: {cycles:?}");
    }
}
