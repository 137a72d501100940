//! The arguments of the kernels. The build and the board both work them out from here.

/// A kernel gets this and the number of the case. The top bit of each byte follows the parity of that number,
/// so at every width each bit of a shift's amount meets both signs.
pub const fn operand(case: u8) -> u64 {
    let scrambled = (case as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) | 0x8080_8080_8080_8080;
    if case.count_ones().is_multiple_of(2) { scrambled } else { !scrambled }
}
