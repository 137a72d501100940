//! Blocks, terminators and phis.

use super::{Body, Leaves};
use crate::ir::{Block, Chance, Op, Predicate, Shape, Type, Value};
use crate::memory::{Table, Vec};
use crate::read::operand::{Operand, Span, Term};
use crate::read::unit::Name;
use crate::{Error, Result};

/// A mention of a block, by any dense number that the parser likes.
#[derive(Clone, Copy)]
pub(in crate::read) struct Label {
    pub number: u32,
    pub offset: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Jump {
    from: Block,
    to: Label,
}

#[derive(Clone, Copy)]
pub(super) struct Phi {
    leaves: Leaves,
    block: Block,
    incoming: Span,
    offset: u32,
}

impl<'a> Body<'_, 'a> {
    /// Whether a block has been started and not yet ended.
    #[inline]
    pub fn in_block(&self) -> bool {
        self.block != Block::NONE
    }

    pub fn start_block(&mut self, number: u32) -> Result {
        if self.in_block() {
            return Err(self.invalid("the block before this one does not end with a terminator"));
        }
        self.block = if self.blocks.is_empty() { Block::ENTRY } else { self.function.add_block()? };
        if number as usize >= self.blocks.len() {
            self.blocks.resize((number as usize).saturating_add(16), Block::NONE)?;
        }
        match core::mem::replace(self.blocks.get_mut(number as usize).ok_or(Error::OutOfMemory)?, self.block) {
            Block::NONE => Ok(()),
            _ => Err(self.invalid("this label is already defined")),
        }
    }

    /// Adds a successor for the terminator that comes next.
    pub fn successor(&mut self, to: Label) -> Result {
        self.jumps.push(Jump { from: self.block, to })
    }

    /// Ends the block. `operands` are as the IR has them for `op`.
    pub fn terminate(&mut self, op: Op, operands: &[Operand]) -> Result<Leaves> {
        let mut values = self.scratch.take();
        values.clear();
        for &operand in operands {
            values.push(self.scalar(operand)?)?;
        }
        let op = match (op, &*values) {
            (Op::Branch(_), &[condition]) if !self.expected.is_empty() => Op::Branch(self.expected_chance(condition)),
            _ => op,
        };
        self.builder().emit(op, Type::Void, &values)?;
        (self.scratch, self.block) = (values, Block::NONE);
        Ok(Leaves::VOID)
    }

    pub fn ret(&mut self, result: Option<Operand>) -> Result<Leaves> {
        let module = &*self.scope.module;
        let expected =
            module[self.function.symbol].function().map_or(Shape::VOID, |info| module[info.signature].result.shape);
        let leaves = match result {
            Some(result) => self.scope.expect_shape(result, expected).and_then(|()| self.operand(result))?,
            None if expected == Shape::VOID => Leaves::VOID,
            None => return Err(self.invalid("this function must return a value")),
        };
        let ret = self.function.create(Op::Return, Type::Void, &self.leaves[leaves.range()])?;
        self.function.place(ret, core::mem::replace(&mut self.block, Block::NONE), Value::NONE);
        Ok(Leaves::VOID)
    }

    /// Adds an entry for the phi that comes next.
    pub fn phi_entry(&mut self, value: Operand, from: Label) -> Result {
        self.incoming.push((value, from))
    }

    pub fn phi(&mut self, shape: Shape) -> Result<Leaves> {
        let leaves = self.each_leaf(shape, |body, ty, _| body.builder().emit(Op::Phi, ty, &[]))?;
        let start = self.phis.last().map_or(0, |phi| phi.incoming.end);
        let incoming = Span { start, end: self.incoming.len() as u32 };
        let offset = self.instructions.last().map_or(0, |&(_, offset)| offset);
        self.phis.push(Phi { leaves, block: self.block, incoming, offset })?;
        Ok(leaves)
    }

    fn expected_chance(&self, condition: Value) -> Chance {
        let function = &self.function;
        let holds = || match function.op(condition) {
            _ if let Some(&expected) = self.expected.get(&condition) => Some(expected != 0),
            Op::Compare(predicate @ (Predicate::Eq | Predicate::Ne)) => {
                let [left, right] = function.unpack(condition);
                Some((*self.expected.get(&left)? == function.as_constant(right)?) == (predicate == Predicate::Eq))
            }
            _ => None,
        };
        holds().map_or(Chance::UNKNOWN, |holds| Chance(if holds { 255 } else { 1 }))
    }

    fn block_at(&self, label: Label) -> Result<Block> {
        let block = self.blocks.get(label.number as usize).and_then(|block| block.some());
        block.ok_or_else(|| self.undefined("block", label.offset))
    }

    pub(super) fn connect_blocks(&mut self) -> Result {
        if self.in_block() || self.blocks.is_empty() {
            return Err(self.invalid("the last block does not end with a terminator"));
        }
        for Jump { from, to } in self.jumps.take() {
            let block = self.block_at(to)?;
            if block == Block::ENTRY {
                return Err(self.scope.unit.locate(self.invalid("nothing may jump to the entry block"), to.offset));
            }
            self.function.add_edge(from, block)?;
        }
        Ok(())
    }

    pub(super) fn fill_phis(&mut self) -> Result {
        if self.phis.is_empty() {
            return Ok(());
        }
        // For each block, the latest phi that names it and what that takes from it.
        let mut given = Table::filled(self.arena(), self.function.block_count(), (usize::MAX, Leaves::VOID))?;
        let mut operands = Vec::new(self.arena());
        for (number, phi) in self.phis.take().into_iter().enumerate() {
            self.begin(phi.offset)?;
            for entry in phi.incoming.range() {
                let (operand, label) = self.incoming[entry];
                let from = self.block_at(label)?;
                if given[from].0 != number {
                    self.scope.expect_shape(operand, phi.leaves.shape)?;
                    let leaves = self.operand_at_end(from, operand);
                    given[from] = (number, leaves.map_err(|error| self.scope.unit.locate(error, phi.offset))?);
                }
            }
            let edges = self.function.predecessors(phi.block);
            if edges.len() != phi.incoming.range().len() || edges.iter().any(|edge| given[edge.block].0 != number) {
                let error = self.invalid("a phi needs one entry for each edge into its block, and no other");
                return Err(self.scope.unit.locate(error, phi.offset));
            }
            for leaf in 0..phi.leaves.count {
                operands.clear();
                let edges = self.function.predecessors(phi.block);
                operands.extend(edges.iter().map(|edge| self.lane(given[edge.block].1, leaf)))?;
                self.function.set_operands(self.lane(phi.leaves, leaf), &operands)?;
            }
        }
        Ok(())
    }

    /// Any instructions that a constant needs go before the terminator of `block`.
    fn operand_at_end(&mut self, block: Block, operand: Operand) -> Result<Leaves> {
        if let Term::Local(_) | Term::Bits(_) = operand.term {
            return self.operand(operand);
        }
        let terminator = self.function.terminator(block);
        self.block = block;
        let leaves = self.operand(operand)?;
        self.function.place(terminator, block, Value::NONE);
        Ok(leaves)
    }

    pub(super) fn attach_labels(&mut self, number: impl Fn(Name<'a>) -> Option<u32>) -> Result {
        self.scope.unit.globals[self.global].up_to_date = true;
        let mut next = self.scope.unit.globals[self.global].last_label;
        while let Some(index) = next {
            let taken = self.scope.unit.labels[index as usize];
            let block =
                self.block_at(Label { number: number(taken.block).unwrap_or(u32::MAX), offset: taken.offset })?;
            if block == Block::ENTRY {
                return Err(self.scope.unit.locate(self.invalid("the entry block has no address"), taken.offset));
            }
            self.function.set_label(block, taken.symbol);
            next = taken.previous;
        }
        Ok(())
    }
}
