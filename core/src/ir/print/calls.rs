//! Prints calls, parameters and returns, where aggregates are put together again from their leaves.

use core::fmt::{self, Display, Write};

use super::body::Printer;
use super::{list, quoted, word};
use crate::Result;
use crate::ir::{Convention, Extension, Flags, Op, Parameter, Passing, Shape, ShapeKind, Shapes, SignatureInfo, Value};
use crate::memory::Vec;

pub(super) fn convention(signature: &SignatureInfo<'_>) -> &'static str {
    match signature.convention {
        Convention::C => "",
        Convention::AvrSignal => "avr_signalcc ",
        Convention::AvrInterrupt => "avr_intrcc ",
    }
}

/// Each attribute has a space after it.
pub(super) fn parameter_marks(shapes: &Shapes<'_>, parameter: &Parameter) -> impl Display {
    fmt::from_fn(move |out| {
        out.write_str(word(parameter.extension == Extension::Zero, "zeroext "))?;
        out.write_str(word(parameter.extension == Extension::Sign, "signext "))?;
        if parameter.stack_align_log2 != 0 {
            write!(out, "alignstack({}) ", 1u64 << parameter.stack_align_log2)?;
        }
        match parameter.passing {
            Passing::Direct => Ok(()),
            Passing::ByValue { shape, align_log2 } => {
                write!(out, "byval({}) align {} ", shapes.name(shape), 1u64 << align_log2)
            }
            Passing::StructReturn(shape) => write!(out, "sret({}) ", shapes.name(shape)),
            Passing::Indirect(shape) => write!(out, "elementtype({}) ", shapes.name(shape)),
        }
    })
}

/// A value of any shape.
#[derive(Clone, Copy)]
enum Whole {
    Scalar(Value),
    Temporary(u32),
    Poison,
}

/// The indices that lead to a leaf, or to the vector that holds it, each after a comma.
fn path(shapes: &Shapes<'_>, shape: Shape, leaf: u64) -> impl Display {
    fmt::from_fn(move |out| {
        let mut written = Ok(());
        shapes.descend(shape, leaf, |index| written = written.and_then(|()| write!(out, ", {index}")));
        written
    })
}

impl Printer<'_, '_> {
    fn whole(&self, whole: Whole) -> impl Display {
        fmt::from_fn(move |out| match whole {
            Whole::Scalar(value) => self.value(value).fmt(out),
            Whole::Temporary(number) => write!(out, "%t{number}"),
            Whole::Poison => out.write_str("poison"),
        })
    }

    pub(super) fn take_parameters_apart(&self, out: &mut dyn Write) -> fmt::Result {
        let (shapes, mut first) = (&self.module.shapes, 0);
        for (index, parameter) in self.signature().iter().flat_map(|signature| signature.parameters).enumerate() {
            let leaves = shapes[parameter.shape].leaves;
            for leaf in (0..leaves).filter(|_| shapes.as_scalar(parameter.shape).is_none()) {
                self.extract(
                    format_args!("%p{}", first + leaf),
                    parameter.shape,
                    format_args!("%a{index}"),
                    leaf,
                    out,
                )?;
            }
            first += leaves;
        }
        Ok(())
    }

    fn signature(&self) -> Option<&SignatureInfo<'_>> {
        self.module[self.function.symbol].function().map(|info| &self.module[info.signature])
    }

    fn extract(
        &self,
        name: impl Display,
        shape: Shape,
        whole: impl Display,
        leaf: u64,
        out: &mut dyn Write,
    ) -> fmt::Result {
        let shapes = &self.module.shapes;
        let (piece, lane, _) = shapes.descend(shape, leaf, drop);
        let (ty, path) = (shapes.name(shape), path(shapes, shape, leaf));
        if shapes.as_scalar(piece).is_some() {
            writeln!(out, "  {name} = extractvalue {ty} {whole}{path}")
        } else if piece == shape {
            writeln!(out, "  {name} = extractelement {ty} {whole}, i32 {lane}")
        } else {
            writeln!(out, "  {name}.vector = extractvalue {ty} {whole}{path}")?;
            writeln!(out, "  {name} = extractelement {} {name}.vector, i32 {lane}", shapes.name(piece))
        }
    }

    /// Builds a value of `shape` from the next of `leaves`.
    fn assemble(&self, shape: Shape, leaves: &mut impl Iterator<Item = Value>, out: &mut dyn Write) -> Result<Whole> {
        let shapes = &self.module.shapes;
        let (mut whole, mut part) = (Whole::Poison, Whole::Poison);
        for (leaf, value) in (0..shapes[shape].leaves).zip(leaves) {
            let (piece, lane, _) = shapes.descend(shape, leaf, drop);
            if let ShapeKind::Vector { count, .. } = shapes[piece].kind {
                let (before, after) =
                    (if lane == 0 { Whole::Poison } else { part }, Whole::Temporary(self.temporary()));
                let (vector, new) = (shapes.name(piece), self.typed(value));
                writeln!(
                    out,
                    "  {} = insertelement {vector} {}, {new}, i32 {lane}",
                    self.whole(after),
                    self.whole(before)
                )?;
                part = after;
                if lane + 1 < count.into() {
                    continue;
                }
            } else {
                part = Whole::Scalar(value);
            }
            if piece == shape {
                return Ok(part);
            }
            let after = Whole::Temporary(self.temporary());
            write!(out, "  {} = insertvalue {} {}, ", self.whole(after), shapes.name(shape), self.whole(whole))?;
            writeln!(out, "{} {}{}", shapes.name(piece), self.whole(part), path(shapes, shape, leaf))?;
            whole = after;
        }
        Ok(whole)
    }

    /// Whether `values` are the leaves of `shapes`, as they are until legalising.
    fn are_leaves(&self, values: impl Iterator<Item = Value>, shapes: impl Iterator<Item = Shape>) -> bool {
        let leaves = shapes.flat_map(|shape| self.module.shapes.leaves(shape));
        values.map(|value| self.function.ty(value)).eq(leaves.map(|(ty, _)| ty))
    }

    pub(super) fn ret(&self, value: Value, out: &mut dyn Write) -> Result {
        let (shape, mut leaves) =
            (self.signature().map_or(Shape::VOID, |own| own.result.shape), self.function.operands(value));
        Ok(if !self.are_leaves(leaves.clone(), [shape].into_iter()) {
            writeln!(out, "  ret {}", list(leaves.map(|leaf| self.typed(leaf))))
        } else if shape == Shape::VOID {
            writeln!(out, "  ret void")
        } else {
            let whole = self.assemble(shape, &mut leaves, out)?;
            writeln!(out, "  ret {} {}", self.module.shapes.name(shape), self.whole(whole))
        }?)
    }

    pub(super) fn call(&self, call: Value, signature: &SignatureInfo<'_>, out: &mut dyn Write) -> Result {
        let (function, shapes, flags) = (self.function, &self.module.shapes, self.function.flags(call));
        let mut leaves = function.operands(call);
        let callee = matches!(function.op(call), Op::Call(_)).then(|| leaves.next()).flatten();
        let mut arguments = Vec::new(function.arena());
        if self.are_leaves(leaves.clone(), signature.parameters.iter().map(|parameter| parameter.shape)) {
            for parameter in signature.parameters {
                arguments.push((parameter, self.assemble(parameter.shape, &mut leaves, out)?))?;
            }
        }

        let result = signature.result.shape;
        let only = function.results(call).next().filter(|_| shapes.as_scalar(result).is_some()).map(|(_, value)| value);
        out.write_str("  ")?;
        if result != Shape::VOID {
            write!(out, "%v{} = ", only.unwrap_or(call).0)?;
        }
        let returns = function.next(only.unwrap_or(call)).is_some_and(|next| function.op(next) == Op::Return);
        let must = flags.contains(Flags::MUST_TAIL) && returns && (only.is_some() || result == Shape::VOID);
        write!(
            out,
            "{}{}call {}",
            word(must, "must"),
            word(must || flags.contains(Flags::TAIL), "tail "),
            convention(signature)
        )?;
        write!(out, "{}", parameter_marks(shapes, &signature.result))?;
        match callee.map(|callee| function.ty(callee).space()) {
            Some(space) if space != shapes.layout.program_space => write!(out, "addrspace({space}) ")?,
            _ => {}
        }
        write!(out, "{} ", shapes.name(result))?;
        if let Some(fixed) = signature.variadic {
            let types =
                list(signature.parameters.iter().take(fixed as usize).map(|parameter| shapes.name(parameter.shape)));
            write!(out, "({types}{}...) ", word(fixed > 0, ", "))?;
        }
        if let Op::Assembly(assembly, _) = function.op(call) {
            let info = &self.module.inline_assembly[assembly];
            write!(
                out,
                "asm {}{}, {}",
                word(info.has_side_effects, "sideeffect "),
                quoted(info.template),
                quoted(info.constraints)
            )?;
        }
        let arguments = arguments.iter().map(|&(parameter, whole)| {
            let (ty, marks) = (parameter.shape, parameter_marks(shapes, parameter));
            fmt::from_fn(move |out| write!(out, "{} {marks}{}", shapes.name(ty), self.whole(whole)))
        });
        let callee = list(callee.iter().map(|&callee| self.value(callee)));
        write!(out, "{callee}({}{})", list(arguments), list(leaves.map(|leaf| self.typed(leaf))))?;
        for (flag, text) in [
            (Flags::RETURNS_TWICE, " returns_twice"),
            (Flags::NO_INLINE, " noinline"),
            (Flags::NO_BUILTIN, " nobuiltin"),
        ] {
            out.write_str(word(flags.contains(flag), text))?;
        }
        out.write_char('\n')?;

        for (leaf, value) in function.results(call).filter(|&(_, value)| Some(value) != only) {
            if u64::from(leaf) < shapes[result].leaves && only.is_none() {
                self.extract(self.value(value), result, self.value(call), leaf.into(), out)?;
            } else {
                writeln!(out, "  {} = result {} {leaf}", self.value(value), function.ty(value))?;
            }
        }
        Ok(())
    }
}
