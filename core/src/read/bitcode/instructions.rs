//! Function bodies.
//!
//! An operand is the distance back to its value. One that lies ahead is followed by its type,
//! unless the instruction implies that.

use super::attributes::{FUNCTION, RESULT};
use super::constants::{INDEX_FLAGS, binary, cast, flags};
use super::globals::alignment;
use super::stream::{Entry, Extent, Record, malformed, signed};
use super::{Bitcode, block};
use crate::ir::{Access, AtomicOp, Chance, Flags, FloatPredicate, Location, Op, Ordering, Predicate, Shape, Type};
use crate::memory::Vec;
use crate::read::body::{Body, Call, Callee, Intrinsic, Label, Leaves, Note};
use crate::read::operand::{Operand, Term};
use crate::read::unit::{Global, Name, Scope};
use crate::read::{refused_forwarding, refused_instruction};
use crate::{Result, error};

mod code {
    pub const BLOCKS: u64 = 1;
    pub const BINARY: u64 = 2;
    pub const CAST: u64 = 3;
    pub const EXTRACT_ELEMENT: u64 = 6;
    pub const INSERT_ELEMENT: u64 = 7;
    pub const SHUFFLE: u64 = 8;
    pub const RETURN: u64 = 10;
    pub const BRANCH: u64 = 11;
    pub const SWITCH: u64 = 12;
    pub const INVOKE: u64 = 13;
    pub const UNREACHABLE: u64 = 15;
    pub const PHI: u64 = 16;
    pub const ALLOCA: u64 = 19;
    pub const LOAD: u64 = 20;
    pub const VA_ARG: u64 = 23;
    pub const EXTRACT_VALUE: u64 = 26;
    pub const INSERT_VALUE: u64 = 27;
    pub const COMPARE: u64 = 28;
    pub const SELECT: u64 = 29;
    pub const INDIRECT_BRANCH: u64 = 31;
    pub const SAME_LOCATION: u64 = 33;
    pub const CALL: u64 = 34;
    pub const LOCATION: u64 = 35;
    pub const FENCE: u64 = 36;
    pub const RESUME: u64 = 39;
    pub const ATOMIC_LOAD: u64 = 41;
    pub const INDEX: u64 = 43;
    pub const STORE: u64 = 44;
    pub const ATOMIC_STORE: u64 = 45;
    pub const COMPARE_EXCHANGE: u64 = 46;
    pub const LANDING_PAD: u64 = 47;
    pub const BUNDLE: u64 = 55;
    pub const NEGATE: u64 = 56;
    pub const CALL_BRANCH: u64 = 57;
    pub const FREEZE: u64 = 58;
    pub const ATOMIC: u64 = 59;
    pub const BLOCK_ADDRESS_USERS: u64 = 60;
    pub const LAST_DEBUG_RECORD: u64 = 66;
}

/// The state of one body.
struct Reader<'r, 's, 'a> {
    bitcode: &'r mut Bitcode<'a>,
    body: Body<'s, 'a>,
    /// The number of the first parameter, from which locals count.
    first_local: usize,
    /// No body of this size can define more values or blocks.
    most_locals: u64,
    /// Whether the next call has an operand bundle.
    bundled: bool,
    operands: Vec<'a, Operand>,
    call: Call<'a>,
}

impl<'a> Bitcode<'a> {
    /// Reads the body of a function that has been declared.
    pub fn define(&mut self, scope: &mut Scope<'_, 'a>, global: Global) -> Result {
        self.within(scope, global, |bitcode, scope| {
            let (arena, declaration) = (bitcode.arena, bitcode.declarations[global]);
            let extent = declaration.body.ok_or_else(|| malformed(arena, "a function has no body"))?;
            let parameters = bitcode.types.function(declaration.ty)?.parameters.range();
            let (values, assemblies, nodes) = (bitcode.values.len(), bitcode.assemblies.len(), bitcode.nodes.len());
            let constants = scope.unit.constants.mark();
            let mut reader = Reader {
                body: Body::new(scope.reborrow(), global)?,
                first_local: values,
                most_locals: extent.bits() / 2 + parameters.len() as u64,
                bundled: false,
                operands: Vec::new(arena),
                call: Call::new(arena),
                bitcode,
            };
            for parameter in parameters {
                let types = &reader.bitcode.types;
                let leaves = reader.body.parameter(types.shape(types.parameters[parameter])?)?;
                reader.define(leaves)?;
            }
            reader.read(extent)?;
            reader.body.finish(|name| if let Name::Number(number) = name { Some(number) } else { None })?;
            bitcode.values.truncate(values);
            bitcode.assemblies.truncate(assemblies);
            bitcode.nodes.truncate(nodes);
            scope.unit.constants.forget_since(constants);
            Ok(())
        })
    }
}

impl<'a> Reader<'_, '_, 'a> {
    fn read(&mut self, extent: Extent<'a>) -> Result {
        let mut block = self.bitcode.shared.enter(extent)?;
        let (mut blocks, mut instruction, mut location) = (0.., 0, Location::NONE);
        while let Some(entry) = block.next()? {
            match entry {
                Entry::Block(extent) => match extent.id {
                    block::CONSTANTS => self.bitcode.read_constants(&mut self.body.scope, extent)?,
                    block::METADATA => self.bitcode.read_metadata(self.body.scope.unit, extent)?,
                    block::ATTACHMENTS => self.bitcode.read_attachments(&mut self.body, extent)?,
                    _ => {}
                },
                Entry::Record(code::BLOCKS | code::BLOCK_ADDRESS_USERS..=code::LAST_DEBUG_RECORD) => {}
                Entry::Record(code::BUNDLE) => self.bundled = true,
                Entry::Record(code @ (code::LOCATION | code::SAME_LOCATION)) => {
                    if code == code::LOCATION {
                        location = self.bitcode.location(&mut self.body.scope, block.record())?;
                    }
                    self.body.annotate(core::mem::replace(&mut instruction, usize::MAX), Note::Location(location));
                }
                Entry::Record(code) => {
                    if !self.body.in_block() {
                        self.body.start_block(blocks.next().unwrap_or_default())?;
                    }
                    instruction = self.body.begin(0)?;
                    let leaves = self.instruction(code, &mut block.record())?;
                    self.define(leaves)?;
                }
            }
        }
        Ok(())
    }

    fn define(&mut self, leaves: Leaves) -> Result {
        if leaves.shape == Shape::VOID {
            return Ok(());
        }
        let local = (self.bitcode.values.len() - self.first_local) as u32;
        self.bitcode.values.push(Operand { shape: leaves.shape, offset: 0, term: Term::Local(local) })?;
        self.body.define(local, leaves)
    }

    #[inline]
    fn number_at(&self, distance: u64) -> u64 {
        (self.bitcode.values.len() as u32).wrapping_sub(distance as u32).into()
    }

    /// The value of this number. `shape` is asked only if it lies ahead.
    #[inline]
    fn numbered(&self, number: u64, shape: impl FnOnce() -> Result<Shape>) -> Result<Operand> {
        match number.checked_sub(self.bitcode.values.len() as u64) {
            None => self.bitcode.value(number),
            Some(ahead) if ahead > self.most_locals => Err(malformed(self.bitcode.arena, "a value is never defined")),
            Some(_) => {
                Ok(Operand { shape: shape()?, offset: 0, term: Term::Local((number - self.first_local as u64) as u32) })
            }
        }
    }

    #[inline]
    fn typed(&self, record: &mut Record<'_>) -> Result<Operand> {
        self.numbered(self.number_at(record.number()?), || self.shape(record))
    }

    #[inline]
    fn implied(&self, record: &mut Record<'_>, shape: Shape) -> Result<Operand> {
        let operand = self.numbered(self.number_at(record.number()?), || Ok(shape))?;
        self.body.scope.expect_shape(operand, shape).map(|()| operand)
    }

    /// A type, and then a value of it.
    fn after_type(&self, record: &mut Record<'_>) -> Result<Operand> {
        self.shape(record).and_then(|shape| self.implied(record, shape))
    }

    /// Two values of one type.
    #[inline]
    fn alike(&self, record: &mut Record<'_>) -> Result<[Operand; 2]> {
        let first = self.typed(record)?;
        Ok([first, self.implied(record, first.shape)?])
    }

    #[inline]
    fn shape(&self, record: &mut Record<'_>) -> Result<Shape> {
        self.bitcode.types.shape(record.number()?)
    }

    fn successor(&mut self, block: u64) -> Result {
        self.body.successor(label(block))
    }

    fn instruction(&mut self, code: u64, record: &mut Record<'_>) -> Result<Leaves> {
        let arena = self.bitcode.arena;
        match code {
            code::BINARY => {
                let [left, right] = self.alike(record)?;
                let shapes = &self.body.scope.module.shapes;
                let floats = shapes[left.shape].leaves > 0 && shapes.leaf(left.shape, 0).0.is_float();
                let (op, flags) = binary(arena, record.number()?, floats, record.optional())?;
                self.body.binary(op, flags, left, right)
            }
            code::COMPARE => self.compare(record),
            code::CAST => {
                let (operand, to) = (self.typed(record)?, self.shape(record)?);
                let (cast, flags) = cast(arena, record.number()?, record.optional())?;
                self.body.cast(cast, flags, operand, to)
            }
            code::NEGATE => self.body.unary(Op::FNeg, self.typed(record)?),
            code::FREEZE => self.body.unary(Op::Freeze, self.typed(record)?),
            code::SELECT => {
                let [if_true, if_false] = self.alike(record)?;
                self.body.select(self.typed(record)?, if_true, if_false)
            }
            code::INDEX => {
                let (flags, element) = (flags(Some(record.number()?), INDEX_FLAGS), self.shape(record)?);
                self.operands.clear();
                while !record.rest.is_empty() {
                    self.operands.push(self.typed(record)?)?;
                }
                self.body.index(element, flags, &self.operands)
            }
            code::PHI => {
                let shape = self.shape(record)?;
                for &[distance, block] in record.rest.as_chunks().0 {
                    self.body
                        .phi_entry(self.numbered(self.number_at(signed(distance)), || Ok(shape))?, label(block))?;
                }
                self.body.phi(shape)
            }
            code::EXTRACT_VALUE => self.body.extract_value(self.typed(record)?, record.rest),
            code::INSERT_VALUE => self.body.insert_value(self.typed(record)?, self.typed(record)?, record.rest),
            code::EXTRACT_ELEMENT => self.body.extract_element(self.typed(record)?, self.typed(record)?),
            code::INSERT_ELEMENT => {
                let vector = self.typed(record)?;
                let element = self.body.scope.member(vector.shape, 0)?.shape;
                self.body.insert_element(vector, self.implied(record, element)?, self.typed(record)?)
            }
            code::SHUFFLE => {
                let [first, second] = self.alike(record)?;
                self.body.shuffle(first, second, self.typed(record)?)
            }
            code::CALL => self.call(record),
            code::RETURN => self.body.ret((!record.rest.is_empty()).then(|| self.typed(record)).transpose()?),
            code::UNREACHABLE => self.body.terminate(Op::Unreachable, &[]),
            code::BRANCH | code::SWITCH | code::INDIRECT_BRANCH => self.branch(code, record),
            code::INVOKE => Err(refused_instruction(arena, "invoke")),
            code::RESUME => Err(refused_instruction(arena, "resume")),
            code::LANDING_PAD => Err(refused_instruction(arena, "landingpad")),
            code::CALL_BRANCH => Err(refused_instruction(arena, "callbr")),
            _ => self.memory(code, record),
        }
    }

    fn compare(&mut self, record: &mut Record<'_>) -> Result<Leaves> {
        use Predicate::*;
        let [left, right] = self.alike(record)?;
        let (op, flags) = match record.number()? {
            number @ ..16 => (Op::FCompare(FloatPredicate::from_bits_truncate(number as u8)), Flags::empty()),
            number @ 32..42 => {
                let predicate = [Eq, Ne, Ugt, Uge, Ult, Ule, Sgt, Sge, Slt, Sle][number as usize - 32];
                (Op::Compare(predicate), flags(record.optional(), &[Flags::SAME_SIGN]))
            }
            _ => return Err(malformed(self.bitcode.arena, "an unknown predicate")),
        };
        self.body.binary(op, flags, left, right)
    }

    fn branch(&mut self, code: u64, record: &mut Record<'_>) -> Result<Leaves> {
        match (code, record.rest) {
            (code::BRANCH, &[target]) => self.successor(target).and_then(|()| self.body.terminate(Op::Jump, &[])),
            (code::BRANCH, _) => {
                record.numbers::<2>()?.into_iter().try_for_each(|target| self.successor(target))?;
                let boolean = self.body.scope.module.shapes.scalar(Type::BOOL)?;
                self.body.terminate(Op::Branch(Chance::UNKNOWN), &[self.implied(record, boolean)?])
            }
            (code::SWITCH, _) => {
                self.operands.clear();
                self.operands.push(self.after_type(record)?)?;
                self.successor(record.number()?)?;
                for &[case, target] in record.rest.as_chunks().0 {
                    self.operands.push(self.bitcode.value(case)?)?;
                    self.successor(target)?;
                }
                self.body.terminate(Op::Switch, &self.operands)
            }
            _ => {
                let address = self.after_type(record)?;
                record.rest.iter().try_for_each(|&target| self.successor(target))?;
                self.body.terminate(Op::IndirectJump, &[address])
            }
        }
    }

    fn memory(&mut self, code: u64, record: &mut Record<'_>) -> Result<Leaves> {
        match code {
            code::ALLOCA => {
                let (shape, [count_type, count, bits]) = (self.shape(record)?, record.numbers()?);
                if bits & 0xa0 != 0 || record.optional().is_some_and(|space| space != 0) {
                    return Err(error!(
                        self.bitcode.arena,
                        Unsupported, "alloca with inalloca, swifterror or an address space"
                    ));
                }
                let count = self.numbered(count, || self.bitcode.types.shape(count_type))?;
                self.body.alloca(shape, Some(count), alignment(self.bitcode.arena, bits & 31 | (bits >> 8 & 7) << 5)?)
            }
            code::LOAD | code::ATOMIC_LOAD => {
                let (pointer, shape, [align, volatile]) = (self.typed(record)?, self.shape(record)?, record.numbers()?);
                self.body.load(shape, pointer, self.access(align, volatile, record.optional().unwrap_or(0))?)
            }
            code::STORE | code::ATOMIC_STORE => {
                let (pointer, value, [align, volatile]) = (self.typed(record)?, self.typed(record)?, record.numbers()?);
                self.body.store(value, pointer, self.access(align, volatile, record.optional().unwrap_or(0))?)
            }
            code::ATOMIC => {
                use AtomicOp::*;
                let (pointer, value, [op, volatile, ordering, _, align]) =
                    (self.typed(record)?, self.typed(record)?, record.numbers()?);
                let ops = [Exchange, Add, Sub, And, Nand, Or, Xor, SMax, SMin, UMax, UMin, FAdd, FSub, FMax, FMin];
                let Some(&op) = ops.get(op.min(255) as usize) else {
                    return Err(error!(self.bitcode.arena, Unsupported, "the atomicrmw operation number {op}"));
                };
                self.body.effect(
                    Op::Atomic(op, self.access(align, volatile, ordering)?),
                    value.shape,
                    &[pointer, value],
                )
            }
            code::COMPARE_EXCHANGE => {
                let (pointer, [expected, new]) = (self.typed(record)?, self.alike(record)?);
                let [volatile, success, _, failure, _, align] = record.numbers()?;
                self.body.compare_exchange(
                    [pointer, expected, new],
                    self.access(align, volatile, success)?,
                    ordering(failure),
                )
            }
            code::FENCE => {
                let [number, scope] = record.numbers()?;
                self.body.effect(Op::Fence { ordering: ordering(number), single_thread: scope == 0 }, Shape::VOID, &[])
            }
            code::VA_ARG => {
                let list = self.after_type(record)?;
                self.body.effect(Op::VaArg, self.shape(record)?, &[list])
            }
            _ => Err(error!(self.bitcode.arena, Unsupported, "the instruction with the code {code}")),
        }
    }

    fn access(&self, align: u64, volatile: u64, number: u64) -> Result<Access> {
        let align_log2 = alignment(self.bitcode.arena, align)?.unwrap_or(0);
        Ok(Access { align_log2, volatile: volatile != 0, ordering: ordering(number) })
    }

    fn call(&mut self, record: &mut Record<'_>) -> Result<Leaves> {
        const TAIL: u64 = 1;
        const MUST_TAIL: u64 = 1 << 14;
        const HAS_FLOAT_FLAGS: u64 = 1 << 17;
        let (arena, [list, bits]) = (self.bitcode.arena, record.numbers()?);
        record.take(u64::from(bits & HAS_FLOAT_FLAGS != 0))?;
        let (ty, callee) = (self.bitcode.types.function(record.number()?)?, self.callee(record)?);
        let (ignored, bundled) =
            (matches!(callee, Callee::Intrinsic(Intrinsic::Ignored)), core::mem::take(&mut self.bundled));
        if bundled && !ignored {
            return Err(error!(arena, Unsupported, "an operand bundle"));
        } else if ty.variadic && bits & MUST_TAIL != 0 {
            return Err(refused_forwarding(arena));
        }

        let (bitcode, shapes) = (&*self.bitcode, &self.body.scope.module.shapes);
        let mut marks = bitcode.attributes.marks(list, RESULT)?;
        marks.numbered_convention(arena, bits >> 1 & 0x3ff)?;
        self.call.start(shapes, bitcode.types.shape(ty.result)?, &marks)?;
        let mut fixed = bitcode.types.parameters[ty.parameters.range()].iter();
        while !ignored && (fixed.len() > 0 || !record.rest.is_empty()) {
            let argument = match fixed.next() {
                Some(&parameter) => self.implied(record, bitcode.types.shape(parameter)?)?,
                None => self.typed(record)?,
            };
            self.call.push(shapes, argument, &bitcode.attributes.marks(list, self.call.arguments.len() as u64 + 1)?)?;
        }
        self.call.prototype.variadic = ty.variadic.then_some(ty.parameters.range().len() as u32);
        self.call.prototype.marks.merge(&bitcode.attributes.marks(list, FUNCTION)?);
        let mut flags = Flags::empty();
        flags.set(Flags::TAIL, bits & (TAIL | MUST_TAIL) != 0);
        flags.set(Flags::MUST_TAIL, bits & MUST_TAIL != 0);
        self.body.call(callee, flags, &mut self.call)
    }

    fn callee(&self, record: &mut Record<'_>) -> Result<Callee<'a>> {
        let (number, assemblies) = (self.number_at(record.number()?), &self.bitcode.assemblies);
        match assemblies.binary_search_by_key(&number, |&(value, _)| value as u64) {
            Ok(index) => Ok(assemblies[index].1),
            Err(_) => self.body.callee(self.numbered(number, || self.shape(record))?),
        }
    }
}

fn label(block: u64) -> Label {
    Label { number: block.min(u32::MAX.into()) as u32, offset: 0 }
}

fn ordering(number: u64) -> Ordering {
    use Ordering::*;
    [NotAtomic, Unordered, Monotonic, Acquire, Release, AcquireRelease, Sequential][number.min(6) as usize]
}
