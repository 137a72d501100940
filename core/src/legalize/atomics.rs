//! Atomic operations that the target lacks: as a loop around a compare-and-exchange, on the whole
//! word that holds a narrower value if need be, or else as a call to libatomic.

use super::Target;
use crate::ir::{Access, AtomicOp, Attributes, Expansion, Op, Ordering, Predicate, SlotInfo, Type, Value};
use crate::{Result, error};

/// `ty` is the type in memory.
pub(super) fn expand<'a>(
    code: &mut Expansion<'_, 'a>,
    target: &mut Target<'_, 'a>,
    op: Op,
    ty: Type,
    operands: [Value; 3],
) -> Result<Value> {
    let ([pointer, operand, _], access) = (operands, op.access().unwrap_or_default());
    let exchange = Op::CompareExchange(access);
    let word = Some(ty.bits()).filter(|_| target.selects(exchange, ty.as_int()));
    let word = word.or(target.wider_selected(exchange, ty.bits()));
    match (op, word) {
        (Op::Load(_) | Op::Store(_) | Op::CompareExchange(_) | Op::Atomic(AtomicOp::Exchange, _), _)
            if !ty.is_int() =>
        {
            as_integer(code, op, ty, operands)
        }
        (Op::Atomic(kind, _), Some(word)) => {
            update(code, pointer, ty, word, access, |code, old| combine(code, kind, old, operand))
        }
        (Op::CompareExchange(_), Some(word)) => update(code, pointer, ty, word, access, |code, old| {
            let expected = code.compare(Predicate::Eq, old, operand)?;
            code.select(expected, operands[2], old)
        }),
        _ if !target.rules.library.atomics || !matches!(ty.bits(), 8 | 16 | 32 | 64 | 128) => {
            Err(error!(code.function.arena(), Unsupported, "an atomic access to {} bits", ty.bits()))
        }
        _ => call_library(code, target, op, ty, operands),
    }
}

fn as_integer(code: &mut Expansion<'_, '_>, op: Op, ty: Type, mut operands: [Value; 3]) -> Result<Value> {
    let count = match op {
        Op::Load(_) => 1,
        Op::CompareExchange(_) => 3,
        _ => 2,
    };
    for operand in &mut operands[1..count] {
        *operand = code.as_int(*operand)?;
    }
    if let Op::Store(_) = op {
        return code.builder().emit(op, Type::Void, &operands[..count]).map(|_| Value::NONE);
    }
    let old = code.builder().emit(op, ty.as_int(), &operands[..count])?;
    code.bitcast(old, ty)
}

fn combine(code: &mut Expansion<'_, '_>, kind: AtomicOp, old: Value, operand: Value) -> Result<Value> {
    let Some(op) = kind.operation() else { return Ok(operand) };
    let new = code.binary(op, old, operand)?;
    if kind == AtomicOp::Nand { code.with(Op::Xor, new, -1) } else { Ok(new) }
}

/// Replaces the `ty` at `pointer` by what `change` makes of it, by exchanging `word_bits` bits until
/// nothing came between. Gives the old value.
fn update<'f, 'a>(
    code: &mut Expansion<'f, 'a>,
    mut pointer: Value,
    ty: Type,
    word_bits: u32,
    mut access: Access,
    change: impl FnOnce(&mut Expansion<'f, 'a>, Value) -> Result<Value>,
) -> Result<Value> {
    let word = Type::int(word_bits);
    let mut position = code.constant(word, 0)?;
    if word_bits > ty.bits() && access.align_log2 < word.bytes().ilog2() as u8 {
        let address = code.as_int(pointer)?;
        let within = code.with(Op::And, address, word.bytes() - 1)?;
        let back = code.negate(within)?;
        pointer = code.binary(Op::PtrAdd, pointer, back)?;
        let within = code.resize(within, word_bits, false)?;
        position = code.with(Op::Shl, within, 3)?;
        access.align_log2 = word.bytes().ilog2() as u8;
    }
    let field = |code: &mut Expansion<'f, 'a>, whole| {
        let shifted = code.binary(Op::LShr, whole, position)?;
        code.resize(shifted, ty.bits(), false)
    };
    let guess = code.builder().load(word, pointer, Access { ordering: Ordering::Monotonic, ..access })?;
    let [found] = code.repeat(
        [guess],
        |code, [expected]| {
            let old = field(code, expected)?;
            let typed = code.bitcast(old, ty)?;
            let changed = change(code, typed)?;
            let mut new = code.as_int(changed)?;
            if word_bits > ty.bits() {
                let difference = code.binary(Op::Xor, old, new)?;
                let difference = code.resize(difference, word_bits, false)?;
                let difference = code.binary(Op::Shl, difference, position)?;
                new = code.binary(Op::Xor, expected, difference)?;
            }
            let found = code.builder().emit(Op::CompareExchange(access), word, &[pointer, expected, new])?;
            Ok((code.compare(Predicate::Ne, found, expected)?, [found]))
        },
        |_, found| Ok(found),
    )?;
    let old = field(code, found)?;
    code.bitcast(old, ty)
}

fn call_library<'a>(
    code: &mut Expansion<'_, 'a>,
    target: &mut Target<'_, 'a>,
    op: Op,
    ty: Type,
    [pointer, operand, new]: [Value; 3],
) -> Result<Value> {
    let (access, int) = (op.access().unwrap_or_default(), target.rules.library.int);
    // C11's numbers for the orderings, and for what a failed exchange keeps of each.
    let (order, on_failure) = match access.ordering {
        Ordering::NotAtomic | Ordering::Unordered | Ordering::Monotonic => (0, 0),
        Ordering::Acquire => (2, 2),
        Ordering::Release => (3, 0),
        Ordering::AcquireRelease => (4, 2),
        Ordering::Sequential => (5, 5),
    };
    let order = code.constant(int, order)?;
    let mut call = |code: &mut Expansion<'_, 'a>, name: &str, result, arguments: &[Value]| {
        target.call(code, format_args!("__atomic_{name}_{}", ty.bytes()), Attributes::empty(), result, arguments)
    };
    let name = match op {
        Op::Load(_) => return call(code, "load", ty, &[pointer, order]),
        Op::Store(_) => return call(code, "store", Type::Void, &[pointer, operand, order]),
        Op::Atomic(AtomicOp::Exchange, _) => "exchange",
        Op::Atomic(AtomicOp::Add, _) => "fetch_add",
        Op::Atomic(AtomicOp::Sub, _) => "fetch_sub",
        Op::Atomic(AtomicOp::And, _) => "fetch_and",
        Op::Atomic(AtomicOp::Nand, _) => "fetch_nand",
        Op::Atomic(AtomicOp::Or, _) => "fetch_or",
        Op::Atomic(AtomicOp::Xor, _) => "fetch_xor",
        Op::Atomic(kind, _) => {
            return update(code, pointer, ty, ty.bits(), access, |code, old| combine(code, kind, old, operand));
        }
        _ => {
            let (plain, pointer_type) =
                (Access { align_log2: ty.bytes().ilog2() as u8, ..Access::default() }, code.ty(pointer));
            let slot = code
                .builder()
                .slot(SlotInfo { bytes: ty.bytes().into(), align_log2: plain.align_log2 }, pointer_type)?;
            code.builder().store(slot, operand, plain)?;
            let on_failure = code.constant(int, on_failure)?;
            call(code, "compare_exchange", Type::BOOL, &[pointer, slot, new, order, on_failure])?;
            return code.builder().load(ty, slot, plain);
        }
    };
    call(code, name, ty, &[pointer, operand, order])
}
