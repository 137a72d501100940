//! Adds instructions to a function. It builds exactly what it is told to, and folds nothing.

use super::{
    Access, Block, Chance, Flags, Function, Location, Op, Predicate, Signature, SlotInfo, Symbol, Type, Value,
};
use crate::Result;

/// A place in a function where instructions are inserted, one after another.
pub struct Builder<'f, 'a> {
    pub function: &'f mut Function<'a>,
    /// The source line that new instructions get.
    pub location: Location,
    block: Block,
    before: Value,
}

impl<'f, 'a> Builder<'f, 'a> {
    pub fn at_end(function: &'f mut Function<'a>, block: Block) -> Self {
        Self { function, location: Location::NONE, block, before: Value::NONE }
    }

    /// Inserts before `anchor`, with its source line.
    pub fn before(function: &'f mut Function<'a>, anchor: Value) -> Self {
        Self { location: function.location(anchor), block: function.block_of(anchor), before: anchor, function }
    }

    pub fn block(&self) -> Block {
        self.block
    }

    pub fn move_to_end(&mut self, block: Block) {
        (self.block, self.before) = (block, Value::NONE);
    }

    pub fn move_before(&mut self, anchor: Value) {
        (self.block, self.before) = (self.function.block_of(anchor), anchor);
    }

    #[inline]
    pub fn emit(&mut self, op: Op, ty: Type, operands: &[Value]) -> Result<Value> {
        let value = self.function.create(op, ty, operands)?;
        self.function.set_location(value, self.location);
        self.function.place(value, self.block, self.before);
        Ok(value)
    }

    pub fn emit_with(&mut self, op: Op, flags: Flags, ty: Type, operands: &[Value]) -> Result<Value> {
        let value = self.emit(op, ty, operands)?;
        self.function.set_flags(value, flags);
        Ok(value)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Result<Value> {
        self.function.constant(ty, bits)
    }

    pub fn parameter(&mut self, leaf: u32, ty: Type) -> Result<Value> {
        self.function.floating(Op::Parameter(leaf), ty)
    }

    pub fn address(&mut self, symbol: Symbol, pointer: Type) -> Result<Value> {
        self.function.floating(Op::Address(symbol, 0), pointer)
    }

    /// The address of a new stack slot.
    pub fn slot(&mut self, info: SlotInfo, pointer: Type) -> Result<Value> {
        let slot = self.function.slots.push(info)?;
        self.function.floating(Op::SlotAddress(slot), pointer)
    }

    /// An operation whose result has its operand's type.
    pub fn unary(&mut self, op: Op, operand: Value) -> Result<Value> {
        self.emit(op, self.function.ty(operand), &[operand])
    }

    /// An operation whose result has the type of `left`.
    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Result<Value> {
        self.emit(op, self.function.ty(left), &[left, right])
    }

    /// As [`Self::binary`], with `right` truncated or sign-extended to the width of `left`.
    pub fn binary_constant(&mut self, op: Op, left: Value, right: i64) -> Result<Value> {
        let right = self.function.signed_constant(self.function.ty(left).as_int(), right)?;
        self.binary(op, left, right)
    }

    pub fn compare(&mut self, predicate: Predicate, left: Value, right: Value) -> Result<Value> {
        self.emit(Op::Compare(predicate), Type::BOOL, &[left, right])
    }

    pub fn compare_constant(&mut self, predicate: Predicate, left: Value, right: i64) -> Result<Value> {
        let right = self.function.signed_constant(self.function.ty(left), right)?;
        self.compare(predicate, left, right)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Result<Value> {
        self.emit(Op::Select, self.function.ty(if_true), &[condition, if_true, if_false])
    }

    /// Truncates or extends an integer to `ty`, unless it has that type.
    pub fn resize(&mut self, value: Value, ty: Type, signed: bool) -> Result<Value> {
        match self.function.ty(value).bits().cmp(&ty.bits()) {
            core::cmp::Ordering::Equal => Ok(value),
            core::cmp::Ordering::Greater => self.emit(Op::Trunc, ty, &[value]),
            core::cmp::Ordering::Less => self.emit(if signed { Op::SExt } else { Op::ZExt }, ty, &[value]),
        }
    }

    /// The same bits as `ty`, unless it has that type.
    pub fn bitcast(&mut self, value: Value, ty: Type) -> Result<Value> {
        if self.function.ty(value) == ty { Ok(value) } else { self.emit(Op::Bitcast, ty, &[value]) }
    }

    /// The bits of a value of any type, truncated or zero-extended to any other.
    pub fn reinterpret(&mut self, value: Value, ty: Type) -> Result<Value> {
        let from = self.function.ty(value);
        if from.bits() == ty.bits() {
            return self.bitcast(value, ty);
        }
        let bits = self.bitcast(value, from.as_int())?;
        let resized = self.resize(bits, ty.as_int(), false)?;
        self.bitcast(resized, ty)
    }

    /// As [`Self::reinterpret`], starting at the bit `lowest`.
    pub fn extract(&mut self, mut value: Value, lowest: u32, ty: Type) -> Result<Value> {
        if lowest != 0 {
            let bits = self.bitcast(value, self.function.ty(value).as_int())?;
            value = self.binary_constant(Op::LShr, bits, lowest.into())?;
        }
        self.reinterpret(value, ty)
    }

    /// `pointer` plus a number of bytes, unless that is zero.
    pub fn offset(&mut self, pointer: Value, bytes: i64) -> Result<Value> {
        if bytes == 0 { Ok(pointer) } else { self.binary_constant(Op::PtrAdd, pointer, bytes) }
    }

    pub fn load(&mut self, ty: Type, pointer: Value, access: Access) -> Result<Value> {
        self.emit(Op::Load(access), ty, &[pointer])
    }

    pub fn store(&mut self, pointer: Value, value: Value, access: Access) -> Result<Value> {
        self.emit(Op::Store(access), Type::Void, &[pointer, value])
    }

    /// Follow it at once with [`Self::result`] for each leaf that is wanted.
    pub fn call(&mut self, signature: Signature, callee: Value, arguments: &[Value]) -> Result<Value> {
        let call = self.emit(Op::Call(signature), Type::Void, &[callee])?;
        arguments.iter().try_for_each(|&argument| self.function.push_operand(call, argument))?;
        Ok(call)
    }

    pub fn result(&mut self, call: Value, leaf: u32, ty: Type) -> Result<Value> {
        self.emit(Op::Result(leaf), ty, &[call])
    }

    /// Adds a phi at the start of `block`. [`Function::push_operand`] adds operands for later edges.
    pub fn phi(&mut self, block: Block, ty: Type, operands: &[Value]) -> Result<Value> {
        let phi = self.function.create(Op::Phi, ty, operands)?;
        self.function.place(phi, block, self.function.first(block).unwrap_or(Value::NONE));
        Ok(phi)
    }

    /// Ends the block and adds its edges, in order.
    pub fn terminate(&mut self, op: Op, operands: &[Value], successors: &[Block]) -> Result<Value> {
        successors.iter().try_for_each(|&successor| self.function.add_edge(self.block, successor))?;
        self.emit(op, Type::Void, operands)
    }

    pub fn jump(&mut self, target: Block) -> Result<Value> {
        self.terminate(Op::Jump, &[], &[target])
    }

    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) -> Result<Value> {
        self.terminate(Op::Branch(Chance::UNKNOWN), &[condition], &[if_true, if_false])
    }

    pub fn ret(&mut self, leaves: &[Value]) -> Result<Value> {
        self.terminate(Op::Return, leaves, &[])
    }
}
