//! Blocks of constants, and the opcodes that constant expressions share with instructions.

use super::Bitcode;
use super::stream::{Extent, Record, entry, malformed, signed, text};
use crate::ir::{Flags, Op, Shape, ShapeKind, Type};
use crate::memory::Vec;
use crate::read::body::Callee;
use crate::read::operand::{Cast, Operand, Operator, Span, Term};
use crate::read::unit::{Name, Scope};
use crate::{Arena, Error, Result};

mod code {
    pub const TYPE: u64 = 1;
    pub const NULL: u64 = 2;
    pub const UNDEF: u64 = 3;
    pub const INTEGER: u64 = 4;
    pub const WIDE_INTEGER: u64 = 5;
    pub const FLOAT: u64 = 6;
    pub const AGGREGATE: u64 = 7;
    pub const STRING: u64 = 8;
    pub const C_STRING: u64 = 9;
    pub const BINARY: u64 = 10;
    pub const CAST: u64 = 11;
    pub const BLOCK_ADDRESS: u64 = 21;
    pub const DATA: u64 = 22;
    pub const POISON: u64 = 26;
    pub const LOCAL_EQUIVALENT: u64 = 27;
    pub const NO_CFI: u64 = 29;
    pub const ASSEMBLY: u64 = 30;
    pub const INDEX_IN_RANGE: u64 = 31;
    pub const INDEX: u64 = 32;
}

/// The flags for the lowest bits of a record's field, in order.
pub(super) fn flags(bits: Option<u64>, meanings: &[Flags]) -> Flags {
    let is_set = |&(bit, _): &(usize, &Flags)| bits.unwrap_or(0) >> bit & 1 != 0;
    meanings.iter().enumerate().filter(is_set).map(|(_, &flag)| flag).collect()
}

const WRAPS: &[Flags] = &[Flags::NO_UNSIGNED_WRAP, Flags::NO_SIGNED_WRAP];
pub(super) const INDEX_FLAGS: &[Flags] = &[Flags::IN_BOUNDS, Flags::NO_SIGNED_WRAP, Flags::NO_UNSIGNED_WRAP];

pub(super) fn binary(arena: &Arena, opcode: u64, floats: bool, bits: Option<u64>) -> Result<(Op, Flags)> {
    let (op, meanings): (_, &[Flags]) = match (opcode, floats) {
        (0, true) => (Op::FAdd, &[]),
        (1, true) => (Op::FSub, &[]),
        (2, true) => (Op::FMul, &[]),
        (4, true) => (Op::FDiv, &[]),
        (6, true) => (Op::FRem, &[]),
        (0, _) => (Op::Add, WRAPS),
        (1, _) => (Op::Sub, WRAPS),
        (2, _) => (Op::Mul, WRAPS),
        (3, _) => (Op::UDiv, &[Flags::EXACT]),
        (4, _) => (Op::SDiv, &[Flags::EXACT]),
        (5, _) => (Op::URem, &[]),
        (6, _) => (Op::SRem, &[]),
        (7, _) => (Op::Shl, WRAPS),
        (8, _) => (Op::LShr, &[Flags::EXACT]),
        (9, _) => (Op::AShr, &[Flags::EXACT]),
        (10, _) => (Op::And, &[]),
        (11, _) => (Op::Or, &[Flags::DISJOINT]),
        (12, _) => (Op::Xor, &[]),
        _ => return Err(malformed(arena, "an unknown binary operation")),
    };
    Ok((op, flags(bits, meanings)))
}

pub(super) fn cast(arena: &Arena, opcode: u64, bits: Option<u64>) -> Result<(Cast, Flags)> {
    let (cast, meanings): (_, &[Flags]) = match opcode {
        0 => (Cast::Plain(Op::Trunc), WRAPS),
        1 => (Cast::Plain(Op::ZExt), &[Flags::SAME_SIGN]),
        2 => (Cast::Plain(Op::SExt), &[]),
        3 | 4 => (Cast::Plain(Op::FloatToInt { signed: opcode == 4, saturating: false }), &[]),
        5 => (Cast::Plain(Op::IntToFloat { signed: false }), &[Flags::SAME_SIGN]),
        6 => (Cast::Plain(Op::IntToFloat { signed: true }), &[]),
        7 | 8 => (Cast::Plain(Op::FConvert), &[]),
        9 | 13 => (Cast::PointerToInt, &[]),
        10 => (Cast::IntToPointer, &[]),
        11 => (Cast::Bits, &[]),
        12 => (Cast::Plain(Op::Bitcast), &[]),
        _ => return Err(malformed(arena, "an unknown cast")),
    };
    Ok((cast, flags(bits, meanings)))
}

/// Stands for a value until the end of its block, when all have been read.
fn reference(number: u64) -> Operand {
    Operand { shape: Shape::VOID, offset: 0, term: Term::Local(number as u32) }
}

impl<'a> Bitcode<'a> {
    pub(super) fn read_constants(&mut self, scope: &mut Scope<'_, 'a>, extent: Extent<'a>) -> Result {
        let (mut block, first_member) = (self.shared.enter(extent)?, scope.unit.constants.operands.len());
        let mut shape = Some(scope.module.shapes.scalar(Type::I32)?);
        while let Some(code) = block.next_record()? {
            let mut record = block.record();
            if code == code::TYPE {
                shape = self.types.shape(record.number()?).ok();
                continue;
            }
            let term = match shape.map(|shape| self.constant(scope, code, shape, record)) {
                None | Some(Err(Error::Unsupported | Error::Limit)) => Term::Refused(&"a constant of this type"),
                Some(term) => term?,
            };
            self.values.push(Operand { shape: shape.unwrap_or(Shape::VOID), offset: 0, term })?;
        }
        for member in &mut scope.unit.constants.operands[first_member..] {
            if let Term::Local(number) = member.term {
                *member = entry(&self.values, number.into())?;
            }
        }
        Ok(())
    }

    fn constant(&mut self, scope: &mut Scope<'_, 'a>, code: u64, shape: Shape, mut record: Record<'_>) -> Result<Term> {
        let constants = &mut scope.unit.constants;
        match code {
            code::NULL => Ok(Term::Zero),
            code::UNDEF | code::POISON => Ok(Term::Undefined),
            code::INTEGER | code::WIDE_INTEGER | code::FLOAT => number(scope, code, shape, record),
            code::STRING | code::C_STRING | code::DATA => data(scope, shape, record.rest),
            code::AGGREGATE => {
                let start = constants.operands.len();
                constants.operands.extend(record.rest.iter().map(|&member| reference(member)))?;
                Ok(Term::List(Span::new(start, constants.operands.len())))
            }
            code::BINARY => {
                let [opcode, left, right] = record.numbers()?;
                let (op, flags) = binary(self.arena, opcode, false, record.optional())?;
                constants.expression(Operator::Binary(op), flags, &[left, right].map(reference))
            }
            code::CAST => {
                let [opcode, _, operand] = record.numbers()?;
                let (cast, flags) = cast(self.arena, opcode, None)?;
                constants.expression(Operator::Cast(cast), flags, &[reference(operand)])
            }
            code::INDEX | code::INDEX_IN_RANGE => {
                let [element, bits] = record.numbers()?;
                if code == code::INDEX_IN_RANGE {
                    record.number().and_then(|bits| record.skip_range(bits))?;
                }
                let operands =
                    Vec::collect(self.arena, record.rest.iter().skip(1).step_by(2).map(|&number| reference(number)))?;
                constants.expression(
                    Operator::Index(self.types.shape(element)?),
                    flags(Some(bits), INDEX_FLAGS),
                    &operands,
                )
            }
            code::LOCAL_EQUIVALENT | code::NO_CFI => {
                record.numbers().and_then(|[_, global]| self.global(global)).map(Term::Global)
            }
            code::BLOCK_ADDRESS => {
                let [_, function, block] = record.numbers()?;
                scope.unit.take_label(self.global(function)?, Name::Number(block as u32), 0).map(Term::Label)
            }
            code::ASSEMBLY => {
                let [_, bits] = record.numbers()?;
                let mut string = || record.number().and_then(|length| text(self.arena, record.take(length)?));
                let assembly =
                    Callee::Assembly { template: string()?, constraints: string()?, has_side_effects: bits & 1 != 0 };
                self.assemblies.push((self.values.len(), assembly))?;
                Ok(Term::Refused(&"inline assembly as a value"))
            }
            _ => Ok(Term::Refused(&"this kind of constant; the bitcode of LLVM 19 to 22 is read")),
        }
    }
}

/// An integer or a float, or a vector with that in every lane.
fn number(scope: &mut Scope<'_, '_>, code: u64, shape: Shape, mut record: Record<'_>) -> Result<Term> {
    let (ShapeKind::Scalar(ty) | ShapeKind::Vector { element: ty, .. }) = scope.module.shapes[shape].kind else {
        return Err(malformed(scope.arena(), "a number has the type of an aggregate"));
    };
    let (constants, decode) = (&mut scope.unit.constants, |word| if code == code::FLOAT { word } else { signed(word) });
    let term = if ty.bits() <= 64 {
        Term::Bits(decode(record.number()?) & ty.mask())
    } else {
        let start = constants.bytes.len();
        constants
            .bytes
            .extend(record.rest.iter().flat_map(|&word| decode(word).to_le_bytes()).take(ty.bytes() as usize))?;
        Term::Bytes(Span::new(start, constants.bytes.len()))
    };
    let element = scope.module.shapes.scalar(ty)?;
    if element == shape {
        return Ok(term);
    }
    Ok(Term::Splat(constants.list(&[Operand { shape: element, offset: 0, term }])?.start))
}

/// An array or vector of numbers. The zero that ends a C string is left implied.
fn data(scope: &mut Scope<'_, '_>, shape: Shape, numbers: &[u64]) -> Result<Term> {
    let info = scope.module.shapes[shape];
    let stride = match info.kind {
        ShapeKind::Array { element, .. } => scope.module.shapes[element].bytes,
        ShapeKind::Vector { element, .. } => element.bytes().into(),
        _ => 0,
    };
    if !(1..=8).contains(&stride) {
        return Err(malformed(scope.arena(), "data has the wrong type"));
    }
    let bytes = &mut scope.unit.constants.bytes;
    let start = bytes.len();
    numbers.iter().try_for_each(|number| bytes.extend_from_slice(&number.to_le_bytes()[..stride as usize]))?;
    Ok(Term::Bytes(Span::new(start, bytes.len())))
}
