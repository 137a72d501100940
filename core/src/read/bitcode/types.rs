//! The table of types.

use super::stream::{Block, Record, entry, malformed};
use crate::ir::{Float, Shape, Shapes, Type};
use crate::memory::Vec;
use crate::read::operand::Span;
use crate::read::{address_space, integer, vector};
use crate::{Arena, Error, Result, error};

mod code {
    pub const COUNT: u64 = 1;
    pub const VOID: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const LABEL: u64 = 5;
    pub const OPAQUE: u64 = 6;
    pub const INTEGER: u64 = 7;
    pub const TYPED_POINTER: u64 = 8;
    pub const HALF: u64 = 10;
    pub const ARRAY: u64 = 11;
    pub const VECTOR: u64 = 12;
    pub const X86_FP80: u64 = 13;
    pub const FP128: u64 = 14;
    pub const PPC_FP128: u64 = 15;
    pub const METADATA: u64 = 16;
    pub const STRUCT: u64 = 18;
    pub const STRUCT_NAME: u64 = 19;
    pub const NAMED_STRUCT: u64 = 20;
    pub const FUNCTION: u64 = 21;
    pub const TOKEN: u64 = 22;
    pub const BFLOAT: u64 = 23;
    pub const POINTER: u64 = 25;
}

#[derive(Clone, Copy)]
enum Entry {
    Shape(Shape),
    Function(FunctionType),
    /// An index into [`Types::refusals`].
    Refused(usize),
}

/// Its parts are numbers in the table of types.
#[derive(Clone, Copy)]
pub(super) struct FunctionType {
    pub result: u64,
    pub parameters: Span,
    pub variadic: bool,
}

pub(super) struct Types<'a> {
    entries: Vec<'a, Entry>,
    pub parameters: Vec<'a, u64>,
    /// The errors that using some types gives.
    refusals: Vec<'a, (Error, &'a str)>,
}

impl<'a> Types<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        Self { entries: Vec::new(arena), parameters: Vec::new(arena), refusals: Vec::new(arena) }
    }

    #[inline]
    pub fn shape(&self, number: u64) -> Result<Shape> {
        match entry(&self.entries, number)? {
            Entry::Shape(shape) => Ok(shape),
            Entry::Function(_) => Err(malformed(self.entries.arena(), "a value has the type of a function")),
            Entry::Refused(index) => {
                let (error, message) = self.refusals[index];
                Err(self.entries.arena().fail(error, format_args!("{message}")))
            }
        }
    }

    pub fn function(&self, number: u64) -> Result<FunctionType> {
        match entry(&self.entries, number)? {
            Entry::Function(function) => Ok(function),
            _ => Err(malformed(self.entries.arena(), "a function has the type of a value")),
        }
    }

    pub fn read(&mut self, shapes: &mut Shapes<'a>, mut block: Block<'a>) -> Result {
        let arena = self.entries.arena();
        while let Some(code) = block.next_record()? {
            let mut record = block.record();
            let entry = match code {
                code::COUNT | code::STRUCT_NAME => continue,
                code::TYPED_POINTER => return Err(super::too_old_or_new(arena)),
                code::FUNCTION => {
                    let ([variadic, result], start) = (record.numbers()?, self.parameters.len());
                    self.parameters.extend_from_slice(record.rest)?;
                    let parameters = Span::new(start, self.parameters.len());
                    Entry::Function(FunctionType { result, parameters, variadic: variadic != 0 })
                }
                _ => match self.build(shapes, code, record) {
                    Ok(shape) => Entry::Shape(shape),
                    Err(error @ (Error::Unsupported | Error::Limit)) => {
                        let message = arena.keep(arena.diagnostic(error).message.as_bytes())?;
                        self.refusals.push((error, str::from_utf8(message).unwrap_or_default()))?;
                        Entry::Refused(self.refusals.len() - 1)
                    }
                    Err(error) => return Err(error),
                },
            };
            self.entries.push(entry)?;
        }
        Ok(())
    }

    fn build(&self, shapes: &mut Shapes<'a>, code: u64, mut record: Record<'_>) -> Result<Shape> {
        let arena = self.entries.arena();
        let refuse = |name: &str| Err(error!(arena, Unsupported, "the type {name}"));
        let member = |number| match self.shape(number)? {
            Shape::VOID => Err(malformed(arena, "void is part of a type")),
            shape => Ok(shape),
        };
        match code {
            code::VOID => Ok(Shape::VOID),
            code::HALF => shapes.scalar(Type::Float(Float::Half)),
            code::FLOAT => shapes.scalar(Type::Float(Float::Single)),
            code::DOUBLE => shapes.scalar(Type::Float(Float::Double)),
            code::FP128 => shapes.scalar(Type::Float(Float::Quad)),
            code::INTEGER => shapes.scalar(integer(arena, record.number()?)?),
            code::POINTER => shapes.scalar(shapes.layout.pointer(address_space(arena, record.number()?)?)),
            code::OPAQUE => shapes.structure(&[], false),
            code::ARRAY => record.numbers().and_then(|[count, element]| shapes.array(member(element)?, count)),
            code::VECTOR => match (record.numbers()?, record.optional()) {
                ([count, element], None | Some(0)) => vector(shapes, arena, member(element)?, count),
                _ => Err(error!(arena, Unsupported, "a scalable vector")),
            },
            code::STRUCT | code::NAMED_STRUCT => {
                let (packed, mut members) = (record.number()? != 0, Vec::new(arena));
                record.rest.iter().try_for_each(|&number| members.push(member(number)?))?;
                shapes.structure(&members, packed)
            }
            code::LABEL => refuse("label"),
            code::METADATA => refuse("metadata"),
            code::TOKEN => refuse("token"),
            code::BFLOAT => refuse("bfloat"),
            code::X86_FP80 => refuse("x86_fp80"),
            code::PPC_FP128 => refuse("ppc_fp128"),
            _ => Err(error!(arena, Unsupported, "a type of another target, with the code {code}")),
        }
    }
}
