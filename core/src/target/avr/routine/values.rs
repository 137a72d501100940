//! Follows what each register holds, to drop loads and copies of what is there already, and to
//! copy a constant from where it is instead of making it again.
//!
//! One pass in order. A block knows what all its predecessors agree on; a loop starts afresh.

use super::node::{Marks, Node, Work};
use super::{Exit, Routine};
use crate::Result;
use crate::ir::Block;
use crate::machine::{Register, Registers};
use crate::memory::{Map, Table};
use crate::target::avr::assembly::Item;
use crate::target::avr::isa::{Instruction, Mnemonic::*};
use crate::target::avr::registers::{ANY, ANY_PAIR, UPPER, ZERO};

/// Registers with equal tokens hold equal bytes. A number is its own token.
type Tokens = [u32; 32];

struct Tracker<'a> {
    tokens: Tokens,
    next: u32,
    has_movw: bool,
    addresses: Map<'a, Item, u32>,
}

pub fn reuse(routine: &mut Routine<'_>, has_movw: bool) -> Result {
    let (arena, order) = (routine.arena(), routine.order()?);
    let mut waiting = Table::filled(arena, routine.blocks.len(), 0u32)?;
    order.iter().flat_map(|&block| &routine.blocks[block].targets).for_each(|way| waiting[way.to] += 1);
    let mut arriving: Table<'_, Block, Option<Tokens>> = Table::filled(arena, routine.blocks.len(), None)?;
    let mut tracker = Tracker { tokens: [0; 32], next: 0x100, has_movw, addresses: Map::new(arena) };
    for block in order {
        match arriving[block].filter(|_| waiting[block] == 0) {
            Some(tokens) => tracker.tokens = tokens,
            None => tracker.forget(Registers::span(0, 31)),
        }
        // Wherever r1 is read between products, it is zero.
        tracker.tokens[ZERO.index()] = 0;

        let body = &mut routine.blocks[block];
        let (mut read, mut kept) = (0, 0);
        while let Some(&node) = body.nodes.get(read) {
            let (node, taken) = tracker.improve(node, body.nodes.get(read + 1))?;
            if let Some(node) = node {
                tracker.apply(&node)?;
                body.nodes[kept] = node;
                kept += 1;
            }
            read += taken;
        }
        body.nodes.truncate(kept);
        if let Exit::Table(_) = body.exit {
            // The jump turns its index into an address.
            tracker.forget(body.exit.reads());
        }

        for way in &body.targets {
            waiting[way.to] -= 1;
            for (known, &token) in arriving[way.to].get_or_insert(tracker.tokens).iter_mut().zip(&tracker.tokens) {
                if *known != token {
                    (*known, tracker.next) = (tracker.next, tracker.next + 1);
                }
            }
        }
    }
    Ok(())
}

impl Tracker<'_> {
    fn forget(&mut self, registers: Registers) {
        for register in registers & Registers::span(0, 31) {
            (self.tokens[register.index()], self.next) = (self.next, self.next + 1);
        }
    }

    /// The register that a load of a constant or a copy sets, and its token then.
    fn effect(&mut self, node: &Node) -> Result<Option<(Register, u32)>> {
        let Work::Item(item) = node.work else { return Ok(None) };
        Ok(match item {
            Item::Instruction(Instruction { mnemonic: Ldi, d, k, .. }) => Some((Register(d), k as u32)),
            Item::Instruction(Instruction { mnemonic: Mov, d, r, .. }) => {
                Some((Register(d), self.tokens[usize::from(r)]))
            }
            Item::Referring(load @ Instruction { mnemonic: Ldi, d, .. }, target, modifier) => {
                self.next += 1;
                Some((
                    Register(d),
                    *self
                        .addresses
                        .or_insert(Item::Referring(Instruction { d: 0, ..load }, target, modifier), self.next - 1)?,
                ))
            }
            _ => None,
        })
    }

    fn apply(&mut self, node: &Node) -> Result {
        match (self.effect(node)?, node.plain()) {
            (Some((register, token)), _) => self.tokens[register.index()] = token,
            (_, Some(Instruction { mnemonic: Movw, d, r, .. })) => {
                self.tokens.copy_within(usize::from(r)..usize::from(r) + 2, d.into())
            }
            (_, Some(Instruction { mnemonic: Eor, d, r, .. })) if d == r => self.tokens[usize::from(d)] = 0,
            _ => self.forget(node.writes),
        }
        Ok(())
    }

    /// What should stand for `node`, and whether that covers one node or two.
    fn improve(&mut self, node: Node, next: Option<&Node>) -> Result<(Option<Node>, usize)> {
        let Some((to, token)) = self.effect(&node)?.filter(|_| !node.marks.intersects(Marks::EFFECT | Marks::GLUED))
        else {
            return Ok((Some(node), 1));
        };
        if self.tokens[to.index()] == token {
            return Ok((None, 1));
        }
        let is_constant = |node: &Node| {
            node.instruction()
                .is_some_and(|Instruction { mnemonic, r, .. }| mnemonic == Ldi || mnemonic == Mov && r == ZERO.0)
        };
        if !is_constant(&node) {
            return Ok((Some(node), 1));
        }
        if let Some(next) = next.filter(|next| self.has_movw && is_constant(next))
            && let Some((_, second)) =
                self.effect(next)?.filter(|&(other, second)| other == to.mate() && self.tokens[other.index()] != second)
        {
            let (low, wanted) =
                if Registers::EVEN.has(to) { (to, [token, second]) } else { (to.mate(), [second, token]) };
            if let Some(from) = ANY_PAIR.into_iter().find(|from| self.tokens[from.index()..][..2] == wanted) {
                return Ok((Some(node.becoming(Node::new(Movw, low, from, 0))), 2));
            }
        }
        let needs_help = !UPPER.has(to) && node.instruction().is_some_and(|instruction| instruction.mnemonic == Ldi);
        let holder = ANY.into_iter().find(|from| needs_help && self.tokens[from.index()] == token);
        Ok((Some(holder.map_or(node, |from| node.becoming(Node::copy(to, from)))), 1))
    }
}
