//! Builds the code that takes an instruction's place: arithmetic, conditional steps and loops.
//!
//! Unlike a [`Builder`], it folds constants and the identities of zero and one, so an expansion can
//! be written for the general case and still come out short. A conditional step or a loop splits
//! the block, which takes time in proportion to the rest of it: expand from the last instruction up.

use super::{Block, Builder, Chance, Flags, Function, Op, Predicate, Type, Value, evaluate};
use crate::Result;

pub(crate) struct Expansion<'f, 'a> {
    pub function: &'f mut Function<'a>,
    /// New instructions go before this one.
    anchor: Value,
    /// Whether [`Self::when`] computes both outcomes and selects one.
    pub branchless: bool,
}

impl<'f, 'a> Expansion<'f, 'a> {
    pub fn before(function: &'f mut Function<'a>, anchor: Value) -> Self {
        Self { function, anchor, branchless: false }
    }

    /// For instructions that nothing folds.
    pub fn builder(&mut self) -> Builder<'_, 'a> {
        Builder::before(self.function, self.anchor)
    }

    pub fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    pub fn bits(&self, value: Value) -> u32 {
        self.function.ty(value).bits()
    }

    /// `number` truncated or sign-extended to `ty`.
    pub fn constant(&mut self, ty: Type, number: i64) -> Result<Value> {
        self.function.signed_constant(ty, number)
    }

    pub fn unsigned(&mut self, ty: Type, number: u128) -> Result<Value> {
        self.function.wide_constant(ty, &[number as u64, (number >> 64) as u64])
    }

    /// The constant with only this bit set.
    pub fn bit(&mut self, ty: Type, index: u32) -> Result<Value> {
        let one = self.constant(ty, 1)?;
        self.with(Op::Shl, one, index)
    }

    /// The constant with its lowest `count` bits set, which is at least one.
    pub fn low_mask(&mut self, ty: Type, count: u32) -> Result<Value> {
        let ones = self.constant(ty, -1)?;
        self.with(Op::LShr, ones, ty.bits() - count)
    }

    pub fn emit(&mut self, op: Op, ty: Type, operands: &[Value]) -> Result<Value> {
        if let Some(value) = evaluate::fold(self.function, op, Flags::empty(), ty, operands)? {
            return Ok(value);
        }
        match self.identity(op, operands) {
            Some(value) => Ok(value),
            None => self.builder().emit(op, ty, operands),
        }
    }

    fn identity(&self, op: Op, operands: &[Value]) -> Option<Value> {
        use Op::*;
        let number = |value| match self.function.words(value) {
            Some([low, rest @ ..]) => rest.iter().all(|&word| word == 0).then_some(*low as i64).filter(|&low| low >= 0),
            _ => self.function.as_signed(value),
        };
        match (op, operands) {
            (Select, &[_, if_true, if_false]) if if_true == if_false => Some(if_true),
            (Select, &[condition, if_true, if_false]) => Some(if number(condition)? != 0 { if_true } else { if_false }),
            (_, &[left, right]) => match (op, number(left), number(right)) {
                (Add | Sub | Or | Xor | Shl | LShr | AShr | PtrAdd, _, Some(0)) => Some(left),
                (Mul, _, Some(1)) | (And, _, Some(-1)) => Some(left),
                (Add | Or | Xor, Some(0), _) | (Mul, Some(1), _) | (And, Some(-1), _) => Some(right),
                (And | Mul | UMulHigh | SMulHigh, _, Some(0)) => Some(right),
                (And | Mul | UMulHigh | SMulHigh | Shl | LShr | AShr, Some(0), _) => Some(left),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn unary(&mut self, op: Op, operand: Value) -> Result<Value> {
        self.emit(op, self.ty(operand), &[operand])
    }

    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Result<Value> {
        self.emit(op, self.ty(left), &[left, right])
    }

    /// A binary operation with a constant on the right.
    pub fn with(&mut self, op: Op, left: Value, right: impl Into<i64>) -> Result<Value> {
        let right = self.constant(self.ty(left).as_int(), right.into())?;
        self.binary(op, left, right)
    }

    pub fn negate(&mut self, operand: Value) -> Result<Value> {
        let zero = self.constant(self.ty(operand), 0)?;
        self.binary(Op::Sub, zero, operand)
    }

    pub fn negate_if(&mut self, condition: Value, operand: Value) -> Result<Value> {
        Ok(self.when(condition, [operand], |code| Ok([code.negate(operand)?]))?[0])
    }

    /// All ones if `operand` is negative, or else zero.
    pub fn sign_mask(&mut self, operand: Value) -> Result<Value> {
        self.with(Op::AShr, operand, self.bits(operand) - 1)
    }

    pub fn compare(&mut self, predicate: Predicate, left: Value, right: Value) -> Result<Value> {
        self.emit(Op::Compare(predicate), Type::BOOL, &[left, right])
    }

    pub fn compare_with(&mut self, predicate: Predicate, left: Value, right: impl Into<i64>) -> Result<Value> {
        let right = self.constant(self.ty(left), right.into())?;
        self.compare(predicate, left, right)
    }

    pub fn is_negative(&mut self, operand: Value) -> Result<Value> {
        self.compare_with(Predicate::Slt, operand, 0)
    }

    /// Whether `operand` has any of the bits of `mask`.
    pub fn has_bits(&mut self, operand: Value, mask: impl Into<i64>) -> Result<Value> {
        let masked = self.with(Op::And, operand, mask)?;
        self.compare_with(Predicate::Ne, masked, 0)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Result<Value> {
        self.emit(Op::Select, self.ty(if_true), &[condition, if_true, if_false])
    }

    /// Truncates or extends an integer, unless it has that width.
    pub fn resize(&mut self, value: Value, bits: u32, signed: bool) -> Result<Value> {
        match self.bits(value).cmp(&bits) {
            core::cmp::Ordering::Equal => Ok(value),
            core::cmp::Ordering::Greater => self.emit(Op::Trunc, Type::int(bits), &[value]),
            core::cmp::Ordering::Less => self.emit(if signed { Op::SExt } else { Op::ZExt }, Type::int(bits), &[value]),
        }
    }

    pub fn bitcast(&mut self, value: Value, ty: Type) -> Result<Value> {
        if self.ty(value) == ty { Ok(value) } else { self.emit(Op::Bitcast, ty, &[value]) }
    }

    /// The same bits as an integer.
    pub fn as_int(&mut self, value: Value) -> Result<Value> {
        self.bitcast(value, self.ty(value).as_int())
    }

    /// `bits` bits of `value`, from bit `start` up.
    pub fn extract(&mut self, value: Value, start: u32, bits: u32) -> Result<Value> {
        let shifted = self.with(Op::LShr, value, start)?;
        self.resize(shifted, bits, false)
    }

    /// `whole` with `piece` in the bits from `start` up, which were zero.
    pub fn insert(&mut self, whole: Value, piece: Value, start: u32) -> Result<Value> {
        let wide = self.resize(piece, self.bits(whole), false)?;
        let shifted = self.with(Op::Shl, wide, start)?;
        self.binary(Op::Or, whole, shifted)
    }

    /// What `step` builds if `condition` holds, or else `otherwise`.
    pub fn when<const N: usize>(
        &mut self,
        condition: Value,
        otherwise: [Value; N],
        step: impl FnOnce(&mut Self) -> Result<[Value; N]>,
    ) -> Result<[Value; N]> {
        match self.function.as_constant(condition) {
            Some(0) => return Ok(otherwise),
            Some(_) => return step(self),
            None => {}
        }
        let mut results;
        if self.branchless {
            results = step(self)?;
            for (result, other) in results.iter_mut().zip(otherwise) {
                *result = self.select(condition, *result, other)?;
            }
        } else {
            let (arm, tail) = self.fork(condition, Chance::UNKNOWN)?;
            results = self.inside(arm, tail, step)?;
            for (result, other) in results.iter_mut().zip(otherwise) {
                *result = self.phi(tail, &[other, *result])?;
            }
        }
        Ok(results)
    }

    /// What `if_true` or `if_false` builds, by a branch on `condition`.
    pub fn either(
        &mut self,
        condition: Value,
        if_true: impl FnOnce(&mut Self) -> Result<Value>,
        if_false: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        let head = self.function.block_of(self.anchor);
        let (first, tail) = self.fork(condition, Chance::UNKNOWN)?;
        let second = self.function.add_block()?;
        self.function.redirect_edge(head, 1, second)?;
        let results = [self.inside(first, tail, if_true)?, self.inside(second, tail, if_false)?];
        self.phi(tail, &results)
    }

    /// A loop over `N` variables. `head` takes their values and gives whether to go on, and the values
    /// that the loop ends with if not. `latch` turns those into the next round's.
    pub fn repeat<const N: usize>(
        &mut self,
        initial: [Value; N],
        head: impl FnOnce(&mut Self, [Value; N]) -> Result<(Value, [Value; N])>,
        latch: impl FnOnce(&mut Self, [Value; N]) -> Result<[Value; N]>,
    ) -> Result<[Value; N]> {
        let entry = self.function.block_of(self.anchor);
        let header = self.function.split_block(self.anchor)?;
        self.at_end(entry).jump(header)?;
        let mut variables = initial;
        for variable in &mut variables {
            *variable = self.phi(header, &[*variable])?;
        }
        let (again, results) = head(self, variables)?;
        let (body, _) = self.fork(again, Chance(208))?;
        let next = self.inside(body, header, |code| latch(code, results))?;
        variables.iter().zip(next).try_for_each(|(&phi, next)| self.function.push_operand(phi, next))?;
        Ok(results)
    }

    /// Branches to a new empty block if `condition` holds, or else to the rest of this one. Gives both.
    fn fork(&mut self, condition: Value, chance: Chance) -> Result<(Block, Block)> {
        let (head, arm) = (self.function.block_of(self.anchor), self.function.add_block()?);
        let tail = self.function.split_block(self.anchor)?;
        self.at_end(head).terminate(Op::Branch(chance), &[condition], &[arm, tail])?;
        Ok((arm, tail))
    }

    /// Fills an empty block, which then jumps to `next`.
    fn inside<T>(&mut self, block: Block, next: Block, fill: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let jump = self.at_end(block).jump(next)?;
        let anchor = core::mem::replace(&mut self.anchor, jump);
        let outcome = fill(self);
        self.anchor = anchor;
        outcome
    }

    fn phi(&mut self, block: Block, operands: &[Value]) -> Result<Value> {
        let ty = self.ty(operands[0]);
        self.builder().phi(block, ty, operands)
    }

    fn at_end(&mut self, block: Block) -> Builder<'_, 'a> {
        let mut builder = self.builder();
        builder.move_to_end(block);
        builder
    }
}
