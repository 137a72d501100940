//! Selects what sets the flags and what reads them.
//!
//! A test is made right where it is needed, unless the flags still hold it. Conjunctions and
//! disjunctions of comparisons become chains of conditional compares.

use super::fields::{logical, mask_for};
use super::immediates::is_addend;
use super::operands::{Modified, width, written};
use super::table::*;
use crate::Result;
use crate::ir::{FloatPredicate, Op, Overflow, Predicate, Type, Value, sign_extend};
use crate::machine::{Traits, Virtual};
use crate::target::word::select::{Selector, Span, ZERO};
use crate::target::word::{Instruction, Opcode};

/// The most comparisons in one chain.
const LONGEST_CHAIN: u32 = 6;

/// Emits an instruction whose only result is the flags.
fn set_flags(selector: &mut Selector<'_, '_>, instruction: Instruction, traits: Traits, sources: &[Virtual]) -> Result {
    let operands: heapless::Vec<_, 3> = sources.iter().map(|&source| selector.using(source)).collect();
    selector.flags = None;
    selector.emit(instruction, traits | Traits::SETS_STATE, &operands)
}

/// A comparison whose operands are in order, and extended if they must be.
#[derive(Clone, Copy)]
struct Comparison {
    predicate: Predicate,
    left: Value,
    right: Value,
    extension: Option<bool>,
    /// The right operand as the machine compares it, if it is a constant.
    number: Option<i64>,
}

impl Comparison {
    fn new(selector: &Selector<'_, '_>, predicate: Predicate, [left, right]: [Value; 2]) -> Self {
        let folds = |value| selector.bits(value) >= 32 && Modified::of(selector, value).is_some();
        let turns = selector.number(left).is_some() || selector.number(right).is_none() && folds(left) && !folds(right);
        let (predicate, left, right) =
            if turns { (predicate.swapped(), right, left) } else { (predicate, left, right) };
        let extension = selector.compared_as(predicate, left, right);
        let number = selector.number(right).map(|number| {
            if extension == Some(false) { number as i64 } else { sign_extend(number, selector.bits(right)) }
        });
        Self { predicate, left, right, extension, number }
    }

    /// The same, for a test whose operands are of no further use.
    fn for_flags(selector: &Selector<'_, '_>, predicate: Predicate, operands: [Value; 2]) -> Self {
        let usual = Self::new(selector, predicate, operands);
        let bound = selector.unwrapped_bound(usual.predicate, usual.left, usual.right);
        bound.filter(|bound| bound.unsigned_abs() < 4096).map_or(usual, |bound| Self {
            extension: None,
            number: Some(bound),
            ..usual
        })
    }

    fn register(&self, selector: &mut Selector<'_, '_>, value: Value) -> Result<Virtual> {
        match self.extension {
            Some(signed) => selector.extended(value, signed),
            None => selector.source(value),
        }
    }

    /// The constant and predicate to use, if the constant or its neighbour passes `fits`.
    fn immediate(&self, fits: impl Fn(u64) -> bool) -> Option<(i64, Predicate)> {
        use Predicate::*;
        let number = self.number?;
        let is_ordinary = (2..1 << 30).contains(&number.unsigned_abs());
        let neighbour = match self.predicate {
            Ult | Uge | Slt | Sge => (number.wrapping_sub(1), self.predicate.inverse().swapped()),
            Ugt | Ule | Sgt | Sle => (number.wrapping_add(1), self.predicate.inverse().swapped()),
            Eq | Ne => (number, self.predicate),
        };
        [(number, self.predicate)]
            .into_iter()
            .chain(is_ordinary.then_some(neighbour))
            .find(|&(number, _)| fits(number.unsigned_abs()))
    }

    /// The value and the bit that decide it, if one bit does, and whether it holds when that is set.
    fn bit(&self, selector: &Selector<'_, '_>) -> Option<(Value, u32, bool)> {
        let masked = selector.matches_constant(self.left, Op::And).filter(|&(_, mask)| mask.is_power_of_two());
        let (source, bit, is_set) = match (self.predicate, selector.signed_number(self.right)?, masked) {
            (Predicate::Slt, 0, _) => (self.left, selector.bits(self.left) - 1, true),
            (Predicate::Sgt, -1, _) | (Predicate::Sge, 0, _) => (self.left, selector.bits(self.left) - 1, false),
            (Predicate::Eq | Predicate::Ne, 0, Some((source, mask))) => {
                (source, mask.trailing_zeros(), self.predicate == Predicate::Ne)
            }
            _ => return None,
        };
        match selector
            .matches_constant(source, Op::LShr)
            .filter(|&(_, amount)| bit + (amount as u32) < selector.bits(source))
        {
            Some((shifted, amount)) => Some((shifted, bit + amount as u32, is_set)),
            None => Some((source, bit, is_set)),
        }
    }

    /// Tests against zero with `tst`, if that saves an instruction.
    fn test_bits(&self, selector: &mut Selector<'_, '_>) -> Result<Option<Condition>> {
        let (bits, is_zero_test) = (selector.bits(self.left), self.predicate.is_equality() && self.number == Some(0));
        let is_loose = self.extension.is_some_and(|signed| !selector.is_extended(self.left, signed));
        let factors = selector.matches_alone(self.left, Op::And).filter(|_| is_zero_test);
        let (source, mask, condition) = match (factors, self.bit(selector)) {
            (Some([source, mask]), _) if let Some(mask) = selector.number(mask) => {
                (source, mask, Condition::of(self.predicate))
            }
            (Some(factors), _) if !is_loose => {
                let (instruction, [left, right], _) = logical(selector, ANDS, factors)?;
                let is_exact = bits >= 32
                    || instruction.opcode == ANDS
                        && instruction.immediate == 0
                        && factors.iter().any(|&factor| selector.is_extended(factor, false));
                return if is_exact {
                    set_flags(selector, instruction, Traits::empty(), &[ZERO, left, right])
                        .map(|()| Some(Condition::of(self.predicate)))
                } else {
                    Ok(None)
                };
            }
            (_, Some((source, bit, is_set))) if is_loose => {
                (source, 1 << bit, if is_set { Condition::NE } else { Condition::EQ })
            }
            _ if is_loose && is_zero_test => {
                (self.left, selector.function.ty(self.left).mask(), Condition::of(self.predicate))
            }
            _ => return Ok(None),
        };
        let (source, bits) = (selector.source(source)?, if mask >> 32 == 0 { 32 } else { 64 });
        match mask_for(mask, bits) {
            Some((encoded, _)) => set_flags(
                selector,
                Instruction::new(ANDS_MASK).with(width(bits)).plus(encoded),
                Traits::empty(),
                &[ZERO, source],
            )?,
            None => selector.integer(mask).and_then(|mask| {
                set_flags(selector, Instruction::new(ANDS).with(width(bits)), Traits::empty(), &[ZERO, source, mask])
            })?,
        }
        Ok(Some(condition))
    }

    fn emit(&self, selector: &mut Selector<'_, '_>) -> Result<Condition> {
        if let Some(condition) = self.test_bits(selector)? {
            return Ok(condition);
        }
        let (bits, left) = (selector.bits(self.left), self.register(selector, self.left)?);
        if let Some((number, predicate)) = self.immediate(is_addend) {
            let compare = Instruction::new(if number < 0 { ADDS_IMMEDIATE } else { SUBS_IMMEDIATE })
                .with(width(bits))
                .plus(number.unsigned_abs() as i32);
            let left = selector.real(left)?;
            return set_flags(selector, compare, Traits::empty(), &[ZERO, left]).map(|()| Condition::of(predicate));
        }
        let operand = match self.extension {
            Some(signed) if !selector.is_extended(self.right, signed) => Some(Modified {
                source: self.right,
                mode: (bits / 16) as u8 | if signed { SIGNED } else { 0 },
                amount: 0,
                is_extended: true,
            }),
            Some(_) => None,
            None => Modified::of(selector, self.right),
        };
        let (compare, [left, right]) = match operand {
            Some(operand) => operand.apply(selector, SUBS, left)?,
            None => (Instruction::new(SUBS), [left, self.register(selector, self.right)?]),
        };
        set_flags(selector, compare.with(width(bits)), Traits::empty(), &[ZERO, left, right])
            .map(|()| Condition::of(self.predicate))
    }

    /// Compares only if `first` holds, or for a disjunction fails. Otherwise the outcome is `first`'s.
    fn chain(&self, selector: &mut Selector<'_, '_>, first: Condition, is_conjunction: bool) -> Result<Condition> {
        let (left, immediate) = (self.register(selector, self.left)?, self.immediate(|size| size < 32));
        let own = Condition::of(immediate.map_or(self.predicate, |(_, predicate)| predicate));
        let (runs, otherwise) = if is_conjunction { (first, own.inverse()) } else { (first.inverse(), own) };
        let compare = |opcode, number: u64| {
            Instruction::new(opcode).plus((number as i32) << 4 | otherwise.witness()).with(runs.0)
        };
        let mode = width(selector.bits(self.left));
        match immediate {
            Some((number, _)) => {
                let compare = compare(if number < 0 { CCMN_IMMEDIATE } else { CCMP_IMMEDIATE }, number.unsigned_abs());
                set_flags(selector, compare.with(mode), Traits::READS_STATE, &[left])?;
            }
            None => self.register(selector, self.right).and_then(|right| {
                set_flags(selector, compare(CCMP, 0).with(mode), Traits::READS_STATE, &[left, right])
            })?,
        }
        Ok(own)
    }
}

fn comparison(selector: &Selector<'_, '_>, value: Value) -> Option<Comparison> {
    let Op::Compare(predicate) = selector.function.op(value) else { return None };
    selector.retests(value).then(|| Comparison::new(selector, predicate, selector.function.unpack(value)))
}

/// The condition for a comparison of floats, unless it takes two.
fn float_condition(predicate: FloatPredicate) -> Option<Condition> {
    let conditions = [
        None,
        Some(Condition::EQ),
        Some(Condition::GT),
        Some(Condition::GE),
        Some(Condition::MI),
        Some(Condition::LS),
        None,
        Some(Condition::VS.inverse()),
    ];
    match predicate.contains(FloatPredicate::UNORDERED) {
        true => conditions[usize::from((!predicate).bits())].map(Condition::inverse),
        false => conditions[usize::from(predicate.bits())],
    }
}

fn compare_floats(selector: &mut Selector<'_, '_>, value: Value) -> Result {
    let [left, right] = selector.function.unpack(value);
    let (mode, left) = (if selector.bits(left) == 64 { DOUBLE } else { 0 }, selector.register(left)?);
    match selector.number(right) {
        Some(0) => set_flags(selector, Instruction::new(FCMP_ZERO).with(mode), Traits::empty(), &[left]),
        _ => selector
            .register(right)
            .and_then(|right| set_flags(selector, Instruction::new(FCMP).with(mode), Traits::empty(), &[left, right])),
    }
}

/// Sets the flags from the instruction `value` itself, if it is one that can.
fn compute_flags(selector: &mut Selector<'_, '_>, value: Value, depth: u32) -> Result<Option<Condition>> {
    let function = selector.function;
    Ok(Some(match function.op(value) {
        Op::Compare(predicate) => Comparison::for_flags(selector, predicate, function.unpack(value)).emit(selector)?,
        Op::FCompare(predicate) if let Some(condition) = float_condition(predicate) => {
            compare_floats(selector, value).map(|()| condition)?
        }
        Op::Overflows(kind) => {
            let [left, right] = function.unpack(value);
            let (opcode, condition) = match kind {
                Overflow::UAdd => (ADDS, Condition::HS),
                Overflow::SAdd => (ADDS, Condition::VS),
                Overflow::USub => (SUBS, Condition::LO),
                _ => (SUBS, Condition::VS),
            };
            let sources = [ZERO, selector.source(left)?, selector.source(right)?];
            set_flags(selector, Instruction::new(opcode).with(width(selector.bits(left))), Traits::empty(), &sources)
                .map(|()| condition)?
        }
        _ if depth < LONGEST_CHAIN
            && let Some(junction) = crate::analysis::Junction::of(function, value) =>
        {
            let chained = |value| {
                comparison(selector, value).filter(|_| selector.usages[value].count == 1 || selector.absorbs(value))
            };
            // A test of some bits takes one instruction only at the head of a chain.
            let is_masked = |comparison: &Comparison| selector.matches_alone::<2>(comparison.left, Op::And).is_some();
            let (first, second) = match (chained(junction.first), chained(junction.second)) {
                (Some(first), Some(second))
                    if is_masked(&second)
                        || first.immediate(|size| size < 32).is_some()
                            && second.number.is_some()
                            && !is_masked(&first) =>
                {
                    (junction.second, first)
                }
                (_, Some(second)) => (junction.first, second),
                (Some(first), None) => (junction.second, first),
                (None, None) => return Ok(None),
            };
            let head = test(selector, first, depth + 1)?;
            second.chain(selector, head, !junction.settled_by)?
        }
        _ => return Ok(None),
    }))
}

/// Makes the flags say whether `value` holds.
fn test(selector: &mut Selector<'_, '_>, value: Value, depth: u32) -> Result<Condition> {
    let (value, is_negated) = selector.without_negations(value);
    let is_near = match selector.function.op(value) {
        Op::Compare(_) => selector.retests(value),
        _ => selector.absorbs(value),
    };
    let mut found = selector.flags.filter(|&(held, _)| held == value).map(|(_, condition)| Condition(condition));
    if found.is_none() && is_near {
        found = compute_flags(selector, value, depth)?;
    }
    if found.is_none() {
        // The mask whose encoding is zero is 1.
        let source = selector.source(value)?;
        set_flags(selector, Instruction::new(ANDS_MASK), Traits::empty(), &[ZERO, source])?;
    }
    let condition = found.unwrap_or(Condition::NE);
    selector.flags = Some((value, condition.0));
    Ok(if is_negated { condition.inverse() } else { condition })
}

pub fn branch(selector: &mut Selector<'_, '_>, condition: Value) -> Result {
    let (value, is_negated) = selector.without_negations(condition);
    let on_bit = |selector: &mut Selector<'_, '_>, source: Value, bit: u32, is_set: bool| {
        let source = selector.source(source)?;
        selector.effect(Instruction::new(if is_set != is_negated { TBNZ } else { TBZ }).plus(bit as i32), &[source])
    };
    if let Some(comparison) = comparison(selector, value) {
        let left = comparison.left;
        let is_ready = comparison.extension.is_none_or(|signed| selector.is_extended(left, signed))
            && selector.matches_alone::<2>(left, Op::And).is_none();
        if let Some((source, bit, is_set)) = comparison.bit(selector) {
            return on_bit(selector, source, bit, is_set);
        } else if comparison.predicate.is_equality() && comparison.number == Some(0) && is_ready {
            let (source, is_zero) = (selector.source(left)?, (comparison.predicate == Predicate::Eq) != is_negated);
            return selector.effect(
                Instruction::new(if is_zero { CBZ } else { CBNZ }).with(width(selector.bits(left))),
                &[source],
            );
        }
    } else if !selector.absorbs(value) || !sets_flags(selector, value) {
        return on_bit(selector, value, 0, true);
    }
    let condition = test(selector, condition, 0)?;
    selector.effect(Instruction::new(B_IF).with(condition.0), &[])
}

/// Whether `value` is best found in the flags.
pub fn sets_flags(selector: &Selector<'_, '_>, value: Value) -> bool {
    match selector.function.op(value) {
        Op::FCompare(_) | Op::Overflows(_) => true,
        _ => crate::analysis::Junction::of(selector.function, value).is_some_and(|junction| {
            [junction.first, junction.second]
                .into_iter()
                .any(|part| selector.usages[part].count == 1 && comparison(selector, part).is_some())
        }),
    }
}

/// `first` if `condition` holds, and otherwise `second` as `opcode` changes it.
pub fn choose(
    selector: &mut Selector<'_, '_>,
    opcode: Opcode,
    bits: u32,
    condition: Condition,
    sources: [Virtual; 2],
) -> Result<Virtual> {
    selector.compute(Instruction::new(opcode).with(width(bits) | condition.0), &sources)
}

/// The same for a condition that is not in the flags yet.
pub fn choose_on(
    selector: &mut Selector<'_, '_>,
    opcode: Opcode,
    bits: u32,
    condition: Value,
    is_negated: bool,
    sources: [Virtual; 2],
) -> Result<Virtual> {
    let condition = test(selector, condition, 0)?;
    choose(selector, opcode, bits, if is_negated { condition.inverse() } else { condition }, sources)
}

/// A test as 0 or 1.
pub fn boolean(selector: &mut Selector<'_, '_>, value: Value) -> Result<Virtual> {
    if let Op::Compare(predicate) = selector.function.op(value)
        && let Some((source, bit, true)) =
            Comparison::new(selector, predicate, selector.function.unpack(value)).bit(selector)
    {
        let source = selector.source(source)?;
        return super::fields::Field { from: bit, to: 0, length: 1 }
            .take(selector, source, false)
            .map(|(result, _)| result);
    }
    if let Some(condition) = compute_flags(selector, value, 0)? {
        selector.flags = Some((value, condition.0));
        return choose(selector, CSINC, 32, condition.inverse(), [ZERO; 2]);
    }
    let Op::FCompare(predicate) = selector.function.op(value) else { return Err(selector.unselectable(value)) };
    if predicate.is_empty() || predicate.is_all() {
        return selector.integer(predicate.is_all().into());
    }
    compare_floats(selector, value)?;
    let [first, second] = if predicate.contains(FloatPredicate::EQUAL) {
        [Condition::EQ, Condition::VS]
    } else {
        [Condition::MI, Condition::GT]
    };
    let partial = choose(selector, CSINC, 32, first.inverse(), [ZERO; 2])?;
    choose(selector, CSINC, 32, second.inverse(), [partial, ZERO])
}

/// `value` as what a conditional select can make of a register on its way.
fn altered(selector: &Selector<'_, '_>, value: Value, other: Value) -> Option<(Opcode, Option<Value>)> {
    let (bits, alone) = (selector.bits(value), selector.usages[value].count == 1);
    let all = selector.function.ty(value).mask();
    match (selector.number(value), selector.number(other)) {
        (Some(1), _) => Some((CSINC, None)),
        (Some(number), _) if number == all && bits >= 32 => Some((CSINV, None)),
        (Some(number), Some(base)) if bits >= 32 && number != 0 => {
            let changes = [(CSINC, base.wrapping_add(1)), (CSINV, !base), (CSNEG, base.wrapping_neg())];
            changes.into_iter().find(|&(_, changed)| changed & all == number).map(|(opcode, _)| (opcode, Some(other)))
        }
        _ if !alone => None,
        _ if let Some((source, 1)) =
            selector.matches_constant(value, Op::Add).or_else(|| selector.matches_constant(value, Op::PtrAdd)) =>
        {
            Some((CSINC, Some(source)))
        }
        _ if let Some((source, mask)) = selector.matches_constant(value, Op::Xor) => {
            (mask == all && bits > 1).then_some((CSINV, Some(source)))
        }
        _ => selector
            .matches(value, Op::Sub)
            .filter(|&[zero, _]| selector.number(zero) == Some(0))
            .map(|[_, source]| (CSNEG, Some(source))),
    }
}

pub fn choice(selector: &mut Selector<'_, '_>, value: Value) -> Result<(Virtual, Span)> {
    let ([condition, first, second], ty) = (selector.function.unpack(value), selector.function.ty(value));
    if let Type::Float(_) = ty {
        let sources = [selector.register(first)?, selector.register(second)?];
        let mode = test(selector, condition, 0)?.0 | if ty.bits() == 64 { DOUBLE } else { 0 };
        return Ok((selector.compute_float(Instruction::new(FCSEL).with(mode), &sources)?, Span::FULL));
    }
    for (kept, changed, is_negated) in [(first, second, false), (second, first, true)] {
        let Some((opcode, source)) = altered(selector, changed, kept) else { continue };
        let sources = [selector.source(kept)?, source.map_or(Ok(ZERO), |source| selector.source(source))?];
        let span = if selector.number(changed).is_some() {
            selector.span(kept).either(selector.span(changed))
        } else {
            Span::FULL
        };
        return Ok((choose_on(selector, opcode, ty.bits(), condition, is_negated, sources)?, written(span, ty.bits())));
    }
    let (sources, span) = selector.arms(value, [first, second])?;
    let bits = if span.bits(true) <= ty.bits() && span.bits(false) > 32 { 64 } else { ty.bits() };
    Ok((choose_on(selector, CSEL, bits, condition, false, sources)?, written(span, bits)))
}

/// A minimum, a maximum, or a difference that stops at zero.
pub fn extreme(selector: &mut Selector<'_, '_>, value: Value, predicate: Predicate) -> Result<(Virtual, Span)> {
    let ([left, right], bits) = (selector.ordered(value), selector.bits(value));
    let comparison = Comparison::new(selector, predicate, [left, right]);
    let mut sources = [comparison.register(selector, left)?, comparison.register(selector, right)?];
    let span_of =
        |value| comparison.extension.map_or(selector.span(value), |signed| selector.extended_span(value, signed));
    let mut span = span_of(left).either(span_of(right));
    if selector.function.op(value) == Op::USubSat {
        (sources, span) = (
            [selector.compute(Instruction::new(SUB).with(width(bits)), &sources)?, ZERO],
            if comparison.extension == Some(true) { Span::FULL } else { Span::of(bits, false) },
        );
    }
    let (condition, bits) =
        (comparison.emit(selector)?, if span.bits(true) <= bits && span.bits(false) > 32 { 64 } else { bits });
    let (opcode, sources) = if sources[1] != ZERO && selector.number(right) == Some(1) {
        (CSINC, [sources[0], ZERO])
    } else {
        (CSEL, sources)
    };
    Ok((choose(selector, opcode, bits, condition, sources)?, written(span, bits)))
}

pub fn absolute(selector: &mut Selector<'_, '_>, value: Value) -> Result<Virtual> {
    let (operand, bits) = (selector.function.operand(value, 0), selector.bits(value));
    let source = if bits < 32 { selector.extended(operand, true)? } else { selector.source(operand)? };
    set_flags(selector, Instruction::new(SUBS).with(width(bits)), Traits::empty(), &[ZERO, source, ZERO])?;
    choose(selector, CSNEG, bits, Condition::GE, [source; 2])
}
