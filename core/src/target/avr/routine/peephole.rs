//! Makes short runs of instructions shorter, now that their registers are known, and removes those
//! whose results nothing reads.

use super::node::{ALL_FLAGS, Marks, Node, flags};
use super::{Body, Check, Exit, Routine, pair};
use crate::Result;
use crate::ir::Block;
use crate::machine::{Register, Registers};
use crate::memory::{Table, Vec};
use crate::target::avr::device::Device;
use crate::target::avr::isa::Mnemonic::*;
use crate::target::avr::isa::{Instruction, flag};
use crate::target::avr::registers::{BASE_PAIR, REACH, UPPER, WORD_PAIR, Z, ZERO};

/// How far apart two halves of a pair may be copied and still be joined.
const WINDOW: usize = 10;
/// The ports that `sbi` and `sbic` reach.
const BIT_PORTS: i32 = 32;

pub fn improve(routine: &mut Routine<'_>, device: &Device) -> Result {
    let live_in = routine.live_in()?;
    let mut trace = Vec::new(routine.arena());
    for body in routine.blocks.values_mut() {
        let beyond = body.targets.iter().fold(Registers::EMPTY, |live, way| live | live_in[way.to]);
        test_port(body, beyond);
        let live = body.live_out(&live_in);
        sweep(body, live, |_, _| None);
        if device.has_movw() {
            join_copies(body);
        }
        sweep(body, live, combine);
        fold_displacements(body, &live_in, &mut trace)?;
    }
    Ok(())
}

/// Walks backwards, dropping dead nodes. `rule` sees the nodes up to the present one, and what is
/// live after it; it may give one node to stand for the last few.
fn sweep(body: &mut Body<'_>, mut live: Registers, rule: impl Fn(&[Node], Registers) -> Option<(usize, Node)>) {
    let (mut unread, mut kept) = (body.nodes.len(), body.nodes.len());
    while let Some(&node) = body.nodes[..unread].last() {
        if !node.marks.contains(Marks::EFFECT) && !node.writes.meets(live) {
            unread -= 1;
        } else if let Some((count, combined)) = rule(&body.nodes[..unread], live) {
            unread -= count - 1;
            body.nodes[unread - 1] = body.nodes[unread - 1].becoming(combined);
        } else {
            (unread, kept, live) = (unread - 1, kept - 1, node.before(live));
            body.nodes[kept] = node;
        }
    }
    body.nodes.drain(..kept).for_each(drop);
}

fn combine(nodes: &[Node], live: Registers) -> Option<(usize, Node)> {
    let [.., previous, last] = nodes else { return None };
    let (first, second) = (previous.instruction()?, last.plain()?);
    let (low, high) = (Register(first.d), Register(second.d));
    if first.mnemonic == Ldi && second.mnemonic == Cpc && second.r == first.d && low != high {
        return (UPPER.has(high) && !live.has(low) && !live.has(high)).then(|| (2, previous.with(Sbci, high)));
    }
    previous.plain()?;
    if second.mnemonic == Out && second.k < BIT_PORTS && !live.meets(previous.writes) {
        let read = nodes.get(nodes.len().checked_sub(3)?)?.plain()?;
        let (mnemonic, bits) = match first.mnemonic {
            Ori => (Sbi, first.k as u8),
            Andi => (Cbi, !first.k as u8),
            _ => return None,
        };
        let matches = read == Instruction::new(In, first.d, 0, second.k) && low == high && bits.is_power_of_two();
        return matches.then(|| (3, Node::new(mnemonic, Register(0), Register(bits.trailing_zeros() as u8), second.k)));
    }

    // Between products, r1 is zero; and no product is ever subtracted or compared.
    let operand = |instruction: Instruction, with_immediate: bool| {
        if with_immediate { Some(instruction.k) } else { (instruction.r == ZERO.0).then_some(0) }
    };
    let compares = match (first.mnemonic, second.mnemonic) {
        _ if !WORD_PAIR.has(low) || high != low.mate() => return None,
        (Subi, Sbci | Sbc) => false,
        (Cp | Cpi, Cpc | Sbci) => true,
        _ => return None,
    };
    let amount = operand(second, second.mnemonic == Sbci)? << 8 | operand(first, first.mnemonic != Cp)?;
    match amount {
        _ if compares && amount != 0 && live.meets(pair(low)) => None,
        0..=REACH => Some((2, Node::on(Sbiw, low, amount))),
        // The carry comes out the other way round.
        _ if 0x10000 - amount <= REACH && !live.meets(flags(flag::C)) => {
            Some((2, Node::on(Adiw, low, 0x10000 - amount)))
        }
        _ => None,
    }
}

/// Drops an `adiw` of Y or Z that only serves accesses whose displacements can take its place.
fn fold_displacements(
    body: &mut Body<'_>,
    live_in: &Table<'_, Block, Registers>,
    live: &mut Vec<'_, Registers>,
) -> Result {
    let step = |node: &Node| {
        node.plain().filter(|step| step.mnemonic == Adiw && BASE_PAIR.has(Register(step.d)) && node.marks.is_empty())
    };
    if !body.nodes.iter().any(|node| step(node).is_some()) {
        return Ok(());
    }
    body.trace(live_in, live)?;
    for index in (0..body.nodes.len()).rev() {
        let Some(Instruction { d: low, k, .. }) =
            step(&body.nodes[index]).filter(|_| !live[index + 1].meets(ALL_FLAGS))
        else {
            continue;
        };
        let (pointer, mut offset) = (pair(Register(low)), k);
        let Some(end) = (index + 1..live.len()).take(3 * WINDOW).find(|&at| !live[at].meets(pointer)) else { continue };
        let displace = |(at, node): (usize, &Node)| {
            if !(node.reads | node.writes).meets(pointer) {
                return Some(*node);
            }
            let access = node.plain().filter(|access| {
                access.mnemonic.pointer().is_some_and(|(base, _)| base == low) && !node.marks.contains(Marks::FRAME)
            })?;
            let stores = matches!(access.mnemonic, StdY | StdZ | StYInc | StZInc);
            let loads = matches!(access.mnemonic, LddY | LddZ | LdYInc | LdZInc);
            let overlaps = pointer.has(Register(access.d)) && (stores || at + 1 < end);
            let (mnemonic, k) =
                ([[LddY, StdY], [LddZ, StdZ]][usize::from(low == Z.0)][usize::from(stores)], offset + access.k);
            offset += i32::from(matches!(access.mnemonic, LdYInc | LdZInc | StYInc | StZInc));
            ((stores || loads) && !overlaps && k <= REACH)
                .then(|| Node { marks: node.marks, ..node.becoming(Node::on(mnemonic, Register(access.d), k)) })
        };
        let folded: Option<heapless::Vec<Node, { 3 * WINDOW }>> =
            body.nodes.iter().enumerate().take(end).skip(index + 1).map(displace).collect();
        if let Some(folded) = folded {
            body.nodes[index + 1..end].copy_from_slice(&folded);
            body.nodes.remove(index);
            live.remove(index);
        }
    }
    Ok(())
}

/// Tests a bit of a port in place, if it was read only to be tested.
fn test_port(body: &mut Body<'_>, live: Registers) {
    let Exit::Branch(Check::Skip(skip)) = &mut body.exit else { return };
    if let Some(Instruction { mnemonic: In, d, k: port @ ..BIT_PORTS, .. }) = body.nodes.last().and_then(Node::plain)
        && d == skip.d
        && !live.has(Register(d))
    {
        *skip = Instruction::new(if skip.mnemonic == Sbrc { Sbic } else { Sbis }, 0, skip.r, port);
        body.nodes.pop();
    }
}

fn as_copy(node: &Node) -> Option<(Register, Register)> {
    let copy = node.plain().filter(|copy| copy.mnemonic == Mov && (copy.d ^ copy.r) & 1 == 0)?;
    Some((Register(copy.d), Register(copy.r)))
}

/// Makes one `movw` of two copies, where one can move up or down to the other.
fn join_copies(body: &mut Body<'_>) {
    let nodes = &mut body.nodes;
    let mut joined = false;
    for index in 0..nodes.len() {
        let Some((to, from)) = as_copy(&nodes[index]) else { continue };
        let (mut read, mut written) = (Registers::EMPTY, Registers::EMPTY);
        for later in index + 1..nodes.len().min(index + WINDOW) {
            if as_copy(&nodes[later]) != Some((to.mate(), from.mate())) {
                (read, written) = (read | nodes[later].reads, written | nodes[later].writes);
                continue;
            }
            let can_cross = |to: Register, from: Register| !(read | written).has(to) && !written.has(from);
            let (stays, goes) = match () {
                _ if can_cross(to.mate(), from.mate()) => (index, later),
                _ if can_cross(to, from) => (later, index),
                _ => break,
            };
            nodes[stays] = nodes[stays].becoming(Node::new(Movw, Register(to.0 & !1), Register(from.0 & !1), 0));
            nodes[goes] = Node::on(Nop, Register(0), 0);
            joined = true;
            break;
        }
    }
    if joined {
        nodes.retain(|node| !node.writes.is_empty() || node.marks.contains(Marks::EFFECT));
    }
}
