//! AAPCS64, for parameters as clang and rustc have already divided them.
//!
//! An array stands for a composite or a homogeneous aggregate, so it lies wholly in registers or
//! wholly on the stack. A vector goes in float registers, sixteen bytes to each.

use super::Aarch64;
use super::table::*;
use crate::Result;
use crate::ir::{Access, Expansion, Extension, Op, Parameter, Passing, Predicate, Shape, ShapeKind, Type, Value};
use crate::legalize::Part;
use crate::machine::{Register, Registers, Role, Traits, Virtual};
use crate::target::word::convention::{Assigner, Home, Kind};
use crate::target::word::prepare::align_up;
use crate::target::word::select::{Address, Base, Selector, ZERO};
use crate::target::word::{Calling, Instruction, Target};

const ARGUMENT_REGISTERS: u8 = 8;
/// Aggregates that are nested more deeply are passed as their scalars.
const MOST_DEPTH: u32 = 8;

/// The offsets in a `va_list` of the stack pointer, and by class of the ends of the saved registers
/// and of the distances back from those ends.
const NEXT_ON_STACK: i64 = 0;
const TOPS: [i64; 2] = [8, 16];
const DISTANCES: [i64; 2] = [24, 28];
const SAVED_BYTES: [u8; 2] = [8, 16];

/// How one scalar or vector divides among registers.
#[derive(Clone, Copy)]
struct Layout {
    is_float: bool,
    /// How many parts share a register, and the room that each has there.
    lanes: usize,
    lane_bytes: u8,
}

impl Aarch64 {
    fn layout(&self, parts: &[Part], is_vector: bool) -> Layout {
        let (Part { leaf, ty, .. }, has_floats) = (parts[0], self.description.float_bytes != 0);
        let lane_bytes = ty.bytes() as u8;
        if is_vector && self.description.has_vectors && leaf.bits() <= 64 {
            // Elements are widened until they fill eight bytes.
            let widened =
                if leaf.is_float() || parts.len() == 1 { 0 } else { (8 / parts.len().next_power_of_two()) as u8 };
            let lane_bytes = lane_bytes.max(widened);
            return Layout { is_float: true, lanes: (16 / usize::from(lane_bytes)).min(parts.len()), lane_bytes };
        }
        let is_float = leaf.is_float() && has_floats;
        Layout { is_float, lanes: if is_float { parts[0].count as usize } else { 1 }, lane_bytes }
    }

    /// Gives homes to `parts[range]`, which are `count` alike scalars or vectors that stay together.
    fn assign_block(
        &self,
        assigner: &mut Assigner<'_, '_>,
        parameter: &Parameter,
        parts: &[Part],
        range: core::ops::Range<usize>,
        count: usize,
        is_vector: bool,
    ) -> Result {
        let each = range.len() / count;
        let Layout { is_float, lanes, lane_bytes } = self.layout(&parts[range.start..][..each], is_vector);
        let natural = (usize::from(lane_bytes) * each.next_power_of_two()).clamp(8, 16) as u64;
        let (class, needed) = (usize::from(is_float), count * each.div_ceil(lanes));
        if !is_float && natural == 16 && !is_vector && !assigner.is_result {
            assigner.used[class] += assigner.used[class] % 2;
        }
        let whole = Kind::Whole(parameter.extension);
        if usize::from(assigner.used[class]) + needed <= ARGUMENT_REGISTERS.into() {
            for start in range.clone().step_by(each) {
                for index in (start..start + each).step_by(lanes) {
                    let count = lanes.min(start + each - index) as u8;
                    let kind = if count == 1 && !is_vector {
                        whole
                    } else if is_float {
                        Kind::Packed { count, lane_bytes }
                    } else {
                        whole
                    };
                    let home = assigner
                        .register(if is_float { V0 } else { X0 }, ARGUMENT_REGISTERS)
                        .ok_or(crate::Error::Internal)?;
                    assigner.place(parts, index, kind, home)?;
                }
            }
            return Ok(());
        }
        assigner.used[class] = ARGUMENT_REGISTERS;
        let stride = usize::from(lane_bytes) * if is_vector { each.next_power_of_two() } else { each };
        let align = natural.max(1 << parameter.stack_align_log2.min(4));
        let start = assigner.stack(((count * stride) as u64).next_multiple_of(8), align) as usize;
        range.clone().try_for_each(|index| {
            let offset =
                start + (index - range.start) / each * stride + (index - range.start) % each * usize::from(lane_bytes);
            assigner.place(
                parts,
                index,
                if range.len() == 1 { whole } else { Kind::Whole(Extension::None) },
                Home::Stack(offset as u32),
            )
        })
    }

    /// Gives homes to the parts of `shape`, which start at `*next`.
    fn assign_shape(
        &self,
        assigner: &mut Assigner<'_, '_>,
        parameter: &Parameter,
        parts: &[Part],
        shape: Shape,
        next: &mut usize,
        depth: u32,
    ) -> Result {
        let (shapes, start) = (assigner.shapes, *next);
        let is_vector = |shape: Shape| matches!(shapes[shape].kind, ShapeKind::Vector { .. });
        let is_simple = |shape: Shape| is_vector(shape) || matches!(shapes[shape].kind, ShapeKind::Scalar(_));
        let (element, count) = match shapes[shape].kind {
            _ if shapes[shape].leaves == 0 => return Ok(()),
            ShapeKind::Scalar(_) | ShapeKind::Vector { .. } => (shape, 1),
            ShapeKind::Array { element, count } if is_simple(element) => (element, count as usize),
            ShapeKind::Array { element, count } if depth < MOST_DEPTH => {
                return (0..count)
                    .try_for_each(|_| self.assign_shape(assigner, parameter, parts, element, next, depth + 1));
            }
            ShapeKind::Struct { fields, .. } if depth < MOST_DEPTH => {
                return fields
                    .iter()
                    .try_for_each(|field| self.assign_shape(assigner, parameter, parts, field.shape, next, depth + 1));
            }
            _ => {
                return (0..shapes[shape].leaves).try_for_each(|_| {
                    let start = core::mem::replace(next, *next + parts[*next].count as usize);
                    self.assign_block(assigner, parameter, parts, start..*next, 1, false)
                });
            }
        };
        *next += shapes[shape].leaves as usize * parts[start].count as usize;
        self.assign_block(assigner, parameter, parts, start..*next, count, is_vector(element))
    }

    fn saved_counts(&self, used: [u8; 2]) -> [u8; 2] {
        [ARGUMENT_REGISTERS - used[0], if self.description.float_bytes == 0 { 0 } else { ARGUMENT_REGISTERS - used[1] }]
    }

    pub(super) fn start_variadic(&self, selector: &mut Selector<'_, '_>, list: Value) -> Result {
        let (list, variadic) = (selector.address(list)?, selector.variadic);
        let next = selector.pointer(Address::in_frame(Target::Incoming).plus(variadic.stack_bytes))?;
        selector.store(list.plus(NEXT_ON_STACK), next, 8)?;
        let mut distances = 0;
        for (class, count) in self.saved_counts(variadic.used).into_iter().enumerate() {
            let bytes = count * SAVED_BYTES[class];
            let top = if count == 0 {
                ZERO
            } else {
                selector.pointer(Address::in_frame(Target::Area(variadic.areas[class])).plus(bytes))?
            };
            selector.store(list.plus(TOPS[class]), top, 8)?;
            distances |= u64::from(u32::from(bytes).wrapping_neg()) << (32 * class);
        }
        let distances = selector.integer(distances)?;
        selector.store(list.plus(DISTANCES[0]), distances, 8)
    }
}

fn lane(index: u8, bytes: u8) -> i32 {
    i32::from(2 * index + 1) * i32::from(bytes)
}

impl Calling for Aarch64 {
    fn assign(&self, assigner: &mut Assigner<'_, '_>, parameter: &Parameter, parts: &[Part]) -> Result {
        match parameter.passing {
            Passing::StructReturn(_) => assigner.place(parts, 0, Kind::Whole(Extension::None), Home::Register(X8)),
            Passing::ByValue { shape, align_log2 } => {
                let kind = assigner.copy(shape, align_log2, true)?;
                let offset = assigner
                    .stack(assigner.shapes[shape].bytes.max(1).next_multiple_of(8), 1 << align_log2.clamp(3, 4));
                assigner.place(parts, 0, kind, Home::Stack(offset))
            }
            _ => self.assign_shape(assigner, parameter, parts, parameter.shape, &mut 0, 0),
        }
    }

    fn result_pointer(&self) -> (Register, bool) {
        (X8, false)
    }

    fn variadic_registers(&self, used: [u8; 2]) -> Registers {
        let unused = |first: Register, used: u8| Registers::span(first.0 + used, first.0 + ARGUMENT_REGISTERS - 1);
        unused(X0, used[0]) | unused(V0, used[1]) & self.description.classes[1]
    }

    fn save_variadic(&self, selector: &mut Selector<'_, '_>, arrived: &[Virtual]) -> Result {
        let mut arrived = arrived.iter();
        for (class, count) in
            self.saved_counts(selector.variadic.used).into_iter().enumerate().filter(|&(_, count)| count > 0)
        {
            let bytes = SAVED_BYTES[class];
            let start = selector.temporary((count * bytes).into(), bytes.ilog2() as u8)?;
            if let Base::Frame(Target::Area(area)) = start.base {
                selector.variadic.areas[class] = area;
            }
            (0..count)
                .zip(&mut arrived)
                .try_for_each(|(index, &value)| selector.store(start.plus(index * bytes), value, bytes))?;
        }
        Ok(())
    }

    fn list_bytes(&self) -> u8 {
        32
    }

    fn next_variadic(&self, code: &mut Expansion<'_, '_>, list: Value, ty: Type) -> Result<Value> {
        let (class, pointer) = (usize::from(ty.is_float() && self.description.float_bytes != 0), code.ty(list));
        let (room, access) = (i64::from(ty.bytes().next_multiple_of(8)), Access { align_log2: 2, ..Access::default() });
        let [stack_field, top_field, distance_field] =
            [NEXT_ON_STACK, TOPS[class], DISTANCES[class]].map(|offset| code.with(Op::PtrAdd, list, offset));
        let (stack_field, top_field, distance_field) = (stack_field?, top_field?, distance_field?);

        let mut distance = code.builder().load(Type::I32, distance_field, access)?;
        if room > 8 {
            distance = code.with(Op::Add, distance, 15).and_then(|distance| code.with(Op::And, distance, -16))?;
        }
        let after = code.with(Op::Add, distance, room.max(SAVED_BYTES[class].into()))?;
        let (is_saved, kept) = (code.compare_with(Predicate::Sle, after, 0)?, code.with(Op::SMin, after, 0)?);
        code.builder().store(distance_field, kept, access)?;
        let (top, distance) = (code.builder().load(pointer, top_field, access)?, code.resize(distance, 64, true)?);
        let in_register = code.binary(Op::PtrAdd, top, distance)?;

        let next = code.builder().load(pointer, stack_field, access)?;
        let on_stack = align_up(code, next, if room > 8 { 16 } else { 1 })?;
        let after = code.with(Op::PtrAdd, on_stack, room).and_then(|after| code.select(is_saved, next, after))?;
        code.builder().store(stack_field, after, access)?;
        code.select(is_saved, in_register, on_stack)
    }

    fn pack(&self, selector: &mut Selector<'_, '_>, lanes: &[Virtual], lane_bytes: u8) -> Result<Virtual> {
        let mut whole = selector.fresh_vector()?;
        selector.emit_into(Instruction::new(FMOV_FROM_INTEGER).with(WIDE | DOUBLE), whole, &lanes[..1])?;
        for (index, &bits) in core::iter::zip(0.., lanes).skip(1) {
            let (before, after) = (whole, selector.fresh_vector()?);
            let operands = [selector.operand(Role::TiedDef, after), selector.using(before), selector.using(bits)];
            selector.emit(Instruction::new(INS).plus(lane(index, lane_bytes)), Traits::empty(), &operands)?;
            whole = after;
        }
        Ok(whole)
    }

    fn unpack(&self, selector: &mut Selector<'_, '_>, whole: Virtual, index: u8, lane_bytes: u8) -> Result<Virtual> {
        selector.compute(Instruction::new(UMOV).plus(lane(index, lane_bytes)), &[whole])
    }
}
