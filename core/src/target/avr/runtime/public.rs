//! The routines that objects from avr-gcc, LLVM and avr-libc import, under their usual names.
//!
//! avr-gcc calls many of them with conventions of their own and counts on all other registers surviving. Where a private
//! routine does the job, the public one only moves the operands and saves what the caller does not expect to lose.

use super::code::{CALL_CLOBBERED, Code, SCRATCH, TEMP, ZERO};
use super::helper::Variant;
use super::shift::Shifter;
use super::{Factor, Helper, Registers, Shift, divide, float, frame, memory, multiply};
use crate::facts::Goal;

const fn at(first: u8, bytes: u8) -> &'static [u8] {
    Registers::new(first, bytes).numbers()
}

const LONG: &[u8] = at(18, 8);
const SECOND_LONG: &[u8] = at(10, 8);
const X: &[u8] = at(26, 2);
const Z: &[u8] = at(30, 2);

/// Writes the routine `name`. `None` if there is none.
pub(super) fn generate(code: &mut Code, name: &str) -> Option<()> {
    if let Some(function) = memory::Function::named(name) {
        if function != memory::Function::Length {
            code.copy(X, at(24, 2));
            code.copy(Z, at(22, 2));
        }
        memory::body(code, function, if function == memory::Function::Length { 24 } else { 20 }, Goal::Size);
    } else if let Some(routine) = float::Routine::usually_named(name) {
        let variant = routine.variant(code.device, Goal::Size);
        let contract = variant.contract(code.device);
        // avr-gcc passes a third double on the stack, but has no doubles to pass.
        contract.inputs.iter().all(|input| input.first >= 8).then_some(())?;
        adapt(code, variant, &[], (0, Registers::leading(contract.outputs[0].bytes).numbers()));
    } else {
        let name = name.strip_prefix("__")?;
        let families = [products, quotients, longs, bits, support];
        families.iter().find_map(|family| family(code, name))?;
    }
    Some(())
}

fn private(code: &Code, helper: Helper) -> Option<Variant> {
    helper.variant(code.device, Goal::Size).map(|(variant, _)| variant)
}

/// Calls a private routine for a caller that follows avr-gcc's usual convention. Inputs are copied from `arguments`, last
/// first, if any are given, and one output is copied to `result`.
fn adapt(code: &mut Code, variant: Variant, arguments: &[&[u8]], (output, result): (usize, &[u8])) {
    let contract = variant.contract(code.device);
    let moves = contract.inputs.iter().zip(arguments);
    let changed = moves.clone().fold(contract.clobbers, |mask, (input, _)| mask | input.mask());
    let saved: heapless::Vec<u8, 32> = (0..32).filter(|bit| (changed & !CALL_CLOBBERED) >> bit & 1 == 1).collect();
    let output = contract.outputs[output].numbers();
    if saved.is_empty() && arguments.is_empty() && output == result {
        return code.transfer("jmp", variant);
    }
    code.preserving(&saved, |code| {
        moves.rev().for_each(|(input, argument)| code.copy(input.numbers(), argument));
        code.transfer("call", variant);
        code.copy(result, output);
    });
    code.plain("ret");
}

fn product(code: &Code, factor_bytes: u8, signed: bool, bytes: u8) -> Option<Variant> {
    let factor = Factor { bytes: factor_bytes, signed };
    private(code, Helper::Multiply { lhs: factor, rhs: factor, bytes })
}

fn products(code: &mut Code, name: &str) -> Option<()> {
    let (result, has_mul) = (at(22, 4), code.device.has_mul());
    match name {
        "mulsi3" | "muldi3" => {
            let bytes = if name == "mulsi3" { 4 } else { 8 };
            adapt(code, product(code, bytes, false, bytes)?, &[], (0, Registers::leading(bytes).numbers()));
            return Some(());
        }
        "mulsidi3" | "umulsidi3" if has_mul => {
            adapt(code, product(code, 4, name == "mulsidi3", 8)?, &[at(22, 4), at(18, 4)], (0, LONG));
            return Some(());
        }
        "mulsidi3" | "umulsidi3" => code.preserving(SECOND_LONG, |code| {
            code.copy(SECOND_LONG, at(22, 4));
            [SECOND_LONG, LONG]
                .iter()
                .for_each(|long| multiply::extend(code, &long[..4], &long[4..], name == "mulsidi3"));
            code.transfer_to("call", "__muldi3");
        }),
        "mulpsi3" if has_mul => multiply::from_the_top(code, at(22, 3), at(18, 3), at(22, 3)),
        "mulpsi3" => {
            multiply::shift_and_add(code, at(22, 3), at(18, 3), &[21, 25, TEMP]);
            code.copy(at(22, 3), &[21, 25, TEMP]);
        }
        "mulsqipsi3" if has_mul => {
            multiply::from_the_bottom(code, at(22, 3), &[25], at(18, 3));
            multiply::subtract_if_negative(code, &[25], at(19, 2), at(22, 2));
        }
        "umulhisi3" | "mulhisi3" | "usmulhisi3" | "muluhisi3" | "mulshisi3" | "mulohisi3" if has_mul => {
            let other = at(18, if name.ends_with("mulhisi3") { 2 } else { 4 });
            multiply::from_the_bottom(code, other, X, result);
            match name {
                "mulohisi3" => code.subtract(&result[2..], other),
                "mulhisi3" | "usmulhisi3" | "mulshisi3" => multiply::subtract_if_negative(code, X, &result[2..], other),
                _ => {}
            }
            if name == "mulhisi3" {
                multiply::subtract_if_negative(code, other, &result[2..], X);
            }
        }
        "umulhisi3" | "mulhisi3" => {
            code.copy(at(18, 2), at(24, 2));
            [at(18, 4), result].iter().for_each(|int| multiply::extend(code, &int[..2], &int[2..], name == "mulhisi3"));
            code.transfer_to("jmp", "__mulsi3");
            return Some(());
        }
        "mulqi3" => {
            multiply::shift_and_add(code, &[24], &[22], &[TEMP]);
            code.copy(&[24], &[TEMP]);
        }
        "mulhi3" | "mulqihi3" | "umulqihi3" => {
            if name != "mulhi3" {
                [22, 24].iter().for_each(|&low| multiply::extend(code, &[low], &[low + 1], name == "mulqihi3"));
            }
            multiply::shift_and_add(code, at(24, 2), at(22, 2), &[TEMP, 21]);
            code.copy(at(24, 2), &[TEMP, 21]);
        }
        _ => return None,
    }
    code.plain("ret");
    Some(())
}

fn quotients(code: &mut Code, name: &str) -> Option<()> {
    let (signed, name) = name.strip_prefix('u').map_or((true, name), |name| (false, name));
    let square =
        |code: &Code, bytes| private(code, Helper::Divide { dividend_bytes: bytes, divisor_bytes: bytes, signed });
    match name {
        "divmodqi4" => {
            code.transfer("call", square(code, 1)?);
            code.copy(&[25], &[23]);
        }
        "divmodhi4" => {
            code.copy(&[26], &[20]);
            code.transfer("call", square(code, 2)?);
            code.copy(at(22, 2), at(24, 2));
            code.copy(at(24, 2), at(20, 2));
            code.copy(&[20], &[26]);
        }
        "divmodsi4" => {
            code.transfer("call", square(code, 4)?);
            // The remainder was built in the scratch registers, but a signed one has changed since.
            if signed {
                code.copy(&SCRATCH, at(18, 4));
            }
            code.copy(at(18, 4), at(22, 4));
            code.copy(at(22, 4), &SCRATCH);
        }
        "divmodpsi4" => {
            let layout = divide::Layout {
                dividend: at(22, 3),
                divisor: at(18, 3),
                partial: &[21, 25, 26],
                remainder: at(18, 3),
            };
            if signed {
                divide::with_signs(code, layout, |code, operation| code.transfer_to(operation, "__udivmodpsi4"));
            } else {
                divide::small(code, layout);
            }
            return Some(());
        }
        "divdi3" | "moddi3" => {
            adapt(code, square(code, 8)?, &[], (usize::from(name == "moddi3"), LONG));
            return Some(());
        }
        _ => return None,
    }
    code.plain("ret");
    Some(())
}

/// What avr-gcc does not do inline on 64 bits. The `_s8` forms take a signed byte in r26.
fn longs(code: &mut Code, name: &str) -> Option<()> {
    let byte = [26, TEMP, TEMP, TEMP, TEMP, TEMP, TEMP, TEMP];
    let shifts = [
        ("ashldi3", Shift::Left),
        ("lshrdi3", Shift::Right),
        ("ashrdi3", Shift::Arithmetic),
        ("rotldi3", Shift::RotateLeft),
    ];
    if let Some(&(_, kind)) = shifts.iter().find(|shift| shift.0 == name) {
        let shift = code.label();
        code.preserving(&[16], |code| code.branch("rcall", shift));
        code.plain("ret");
        code.place(shift);
        Shifter { kind, value: LONG, amount: 16 }.looped(code);
        return Some(());
    }
    match name {
        "adddi3" => code.add(LONG, SECOND_LONG),
        "subdi3" => code.subtract(LONG, SECOND_LONG),
        "cmpdi2" => code.compare(LONG, SECOND_LONG),
        "adddi3_s8" | "cmpdi2_s8" => {
            multiply::extend(code, &byte[..1], &[TEMP], true);
            if name == "adddi3_s8" { code.add(LONG, &byte) } else { code.compare(LONG, &byte) }
        }
        "negdi2" => code.negate(LONG),
        "negsi2" => code.negate(at(22, 4)),
        "negsf2" => code.immediate("subi", 25, 0x80),
        _ => return None,
    }
    code.plain("ret");
    Some(())
}

/// Byte swaps and counts of bits. A count turns the value once round, so that only the result's registers change.
fn bits(code: &mut Code, name: &str) -> Option<()> {
    let widths = [("qi2", 1), ("hi2", 2), ("si2", 4), ("di2", 8)];
    let (job, bytes) = widths.iter().find_map(|(mode, bytes)| Some((name.strip_suffix(mode)?, *bytes)))?;
    let value = Registers::leading(bytes).numbers();
    if job == "bswap" {
        for (&low, &high) in value.iter().zip(value.iter().rev()).take(value.len() / 2) {
            [(TEMP, low), (low, high), (high, TEMP)].iter().for_each(|&(to, from)| code.copy(&[to], &[from]));
        }
        code.plain("ret");
        return Some(());
    }
    ["popcount", "parity", "clz", "ctz", "ffs"].contains(&job).then_some(())?;
    let (counts_ones, steps) = (matches!(job, "popcount" | "parity"), 16);
    code.preserving(&[steps], |code| {
        code.immediate("ldi", steps, 8 * bytes);
        code.unary("clr", TEMP);
        let top = code.here();
        // Zeros are counted afresh after every one, so the end to count from goes by last.
        let (leaving, entering) = ((value[value.len() - 1], 7), (value[0], 0));
        let (leaving, entering) = if job == "clz" { (entering, leaving) } else { (leaving, entering) };
        code.test("bst", leaving.0, leaving.1);
        if job == "clz" {
            code.ripple(("lsr", "ror"), value.iter().rev())
        } else {
            code.ripple(("lsl", "rol"), value)
        }
        code.immediate("bld", entering.0, entering.1);
        if !counts_ones && job != "ffs" {
            code.unary("inc", TEMP);
        }
        code.if_set(entering.0, entering.1, |code| match job {
            _ if counts_ones => code.unary("inc", TEMP),
            "ffs" => code.copy(&[TEMP], &[steps]),
            _ => code.unary("clr", TEMP),
        });
        code.repeat(steps, top);
    });
    code.copy(&[24], &[TEMP]);
    if job == "parity" {
        code.immediate("andi", 24, 1);
    }
    if (job, bytes) != ("popcount", 1) {
        code.unary("clr", 25);
    }
    code.plain("ret");
    Some(())
}

fn support(code: &mut Code, name: &str) -> Option<()> {
    match name {
        "tablejump2__" => _ = frame::table_jump(code, code.device.has_eijmp().then_some(24)),
        "prologue_saves__" => frame::prologue_saves(code),
        "epilogue_restores__" => frame::epilogue_restores(code),
        "xload_1" | "xload_2" | "xload_3" | "xload_4" => {
            let value = at(22, name.as_bytes()[6] - b'0');
            from_either_memory(code, 21, |code, load| value.iter().for_each(|&byte| load(code, byte)));
        }
        "movmemx_qi" | "movmemx_hi" => {
            if name == "movmemx_qi" {
                code.unary("clr", 25);
            }
            from_either_memory(code, 23, |code, load| {
                let top = code.here();
                load(code, TEMP);
                code.instruction(X, format_args!("st X+,r0"));
                code.word("sbiw", 24, 1);
                code.branch("brne", top);
            });
        }
        _ => return None,
    }
    Some(())
}

/// Reads through a `__memx` pointer, whose low word is in Z. Its `top` byte is negative for RAM, or else a bank of flash.
fn from_either_memory(code: &mut Code, top: u8, read: impl Fn(&mut Code, fn(&mut Code, u8))) {
    code.test("sbrc", top, 7);
    let ram = code.ahead("rjmp");
    if code.device.has_elpm() {
        code.instruction(&[], format_args!("out 0x3b,r{top}"));
    }
    read(code, |code, byte| code.load_flash(if code.device.has_elpm() { "elpm" } else { "lpm" }, byte));
    if code.device.has_rampd() {
        code.instruction(&[], format_args!("out 0x3b,r{ZERO}"));
    }
    code.plain("ret");
    code.place(ram);
    read(code, |code, byte| code.instruction(&[byte, 30, 31], format_args!("ld r{byte},Z+")));
    code.plain("ret");
}
