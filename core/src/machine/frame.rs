//! Lays out a function's stack slots and spills.
//!
//! Slots that nothing uses get no room. Slots whose lifetime markers show that they are never in
//! use together get the same room. What is accessed most for its size lies nearest to the base,
//! since every target reaches small offsets more cheaply.
//!
//! Lifetimes are tracked for the 64 largest marked slots, as one word for each block, so the work
//! is linear in the function apart from sorting.

use core::cmp::Reverse;

use crate::ir::{Attributes, Block, Flags, Function, Module, Op, Slot, Symbol, Value};
use crate::memory::{Arena, BitSet, Table, Vec};
use crate::{Result, error, key};

key!(
    /// Some room in the frame.
    pub Area
);

#[derive(Clone, Copy, Debug)]
pub struct AreaInfo {
    pub bytes: u64,
    pub align_log2: u8,
    /// How often it is accessed, on the scale of block frequencies.
    pub weight: u64,
}

/// Make it before allocation, [add](Self::add) the spills, then [lay it out](Self::lay_out).
pub struct Frame<'a> {
    slots: Table<'a, Slot, Area>,
    areas: Table<'a, Area, AreaInfo>,
    offsets: Table<'a, Area, u64>,
    /// The size, not rounded up. Set by [`Self::lay_out`].
    pub bytes: u64,
    /// The alignment that the base must have.
    pub align_log2: u8,
}

/// A slot smaller than this shares only with slots of about its size, to stay near the base.
const SMALL_BYTES: u64 = 32;
const MOST_TRACKED: usize = u64::BITS as usize;

impl<'a> Frame<'a> {
    /// Gives an area to each slot of `function` that is used.
    pub fn new(function: &Function<'a>, module: &Module<'_>, frequency: impl Fn(Block) -> u32) -> Result<Self> {
        let arena = function.arena();
        let mut frame = Self {
            slots: Table::filled(arena, function.slots.len(), Area::NONE)?,
            areas: Table::new(arena),
            offsets: Table::new(arena),
            bytes: 0,
            align_log2: 0,
        };
        if function.slots.is_empty() {
            return Ok(frame);
        }
        let (weights, mut marked) = survey(function, module, frequency)?;
        let info = |slot: Slot| {
            let declared = function.slots[slot];
            AreaInfo { bytes: declared.bytes, align_log2: declared.align_log2, weight: weights[slot] }
        };
        marked.retain(|&slot| weights[slot] != 0);
        marked.sort_unstable_by_key(|&slot| (Reverse(function.slots[slot].bytes), slot));
        marked.truncate(MOST_TRACKED);
        if marked.len() > 1 {
            frame.share(&marked, &conflicts(function, &marked)?, info)?;
        }
        for slot in function.slots.keys() {
            if weights[slot] != 0 && frame.slots[slot] == Area::NONE {
                frame.slots[slot] = frame.add(info(slot))?;
            }
        }
        Ok(frame)
    }

    /// Puts each of `marked`, which has the largest first, in the first area where it fits in time.
    fn share(&mut self, marked: &[Slot], conflicts: &[u64], info: impl Fn(Slot) -> AreaInfo) -> Result {
        let mut tenants: Table<'_, Area, u64> = Table::new(self.areas.arena());
        for (index, &slot) in marked.iter().enumerate() {
            let wanted = info(slot);
            let suits = |area: Area| wanted.bytes >= SMALL_BYTES || self.areas[area].bytes <= 4 * wanted.bytes;
            let area = match tenants.keys().find(|&area| tenants[area] & conflicts[index] == 0 && suits(area)) {
                Some(area) => area,
                None => tenants.push(0).and_then(|_| self.add(AreaInfo { weight: 0, ..wanted }))?,
            };
            tenants[area] |= 1 << index;
            self.slots[slot] = area;
            self.areas[area].weight += wanted.weight;
            self.areas[area].align_log2 = self.areas[area].align_log2.max(wanted.align_log2);
            self.align_log2 = self.align_log2.max(wanted.align_log2);
        }
        Ok(())
    }

    pub fn add(&mut self, info: AreaInfo) -> Result<Area> {
        self.align_log2 = self.align_log2.max(info.align_log2);
        self.areas.push(info)
    }

    pub fn arena(&self) -> &'a Arena {
        self.areas.arena()
    }

    pub fn is_empty(&self) -> bool {
        self.areas.is_empty()
    }

    /// Gives every area its offset from the base, none below `start`. The result is at most `limit`.
    pub fn lay_out(&mut self, start: u64, limit: u64) -> Result {
        let arena = self.areas.arena();
        let mut order = Vec::collect(arena, self.areas.keys())?;
        order.sort_unstable_by_key(|&area| {
            let AreaInfo { bytes, weight, .. } = self.areas[area];
            (Reverse(weight.saturating_mul(16) / bytes.max(1)), bytes, area)
        });
        self.offsets = Table::filled(arena, self.areas.len(), 0)?;
        self.bytes = start;
        // The largest gap that alignment has left.
        let mut gap = 0u64..0;
        for area in order {
            // Distinct slots have distinct addresses, even if they are empty.
            let (bytes, align) = (self.areas[area].bytes.max(1), 1 << self.areas[area].align_log2);
            let mut offset = gap.start.next_multiple_of(align);
            if offset.saturating_add(bytes) <= gap.end {
                gap.start = offset + bytes;
            } else {
                offset = self.bytes.next_multiple_of(align);
                if offset - self.bytes > gap.end - gap.start {
                    gap = self.bytes..offset;
                }
                self.bytes = offset.saturating_add(bytes);
            }
            if self.bytes > limit {
                return Err(error!(arena, Limit, "a stack frame is larger than {limit} bytes"));
            }
            self.offsets[area] = offset;
        }
        Ok(())
    }

    /// [`Area::NONE`] for a slot that only lifetime markers name.
    pub fn area_of(&self, slot: Slot) -> Area {
        self.slots[slot]
    }

    pub fn offset(&self, area: Area) -> u64 {
        self.offsets[area]
    }
}

fn as_slot(function: &Function<'_>, value: Value) -> Option<Slot> {
    if let Op::SlotAddress(slot) = function.op(value) { Some(slot) } else { None }
}

/// How often each slot is used, and the slots whose markers can be trusted.
fn survey<'a>(
    function: &Function<'a>,
    module: &Module<'_>,
    frequency: impl Fn(Block) -> u32,
) -> Result<(Table<'a, Slot, u64>, Vec<'a, Slot>)> {
    let mut weights = Table::filled(function.arena(), function.slots.len(), 0u64)?;
    let mut started = BitSet::new(function.arena(), function.slots.len())?;
    let mut trusted = true;
    for block in function.blocks() {
        let weight = u64::from(frequency(block).max(1));
        for value in function.instructions(block) {
            let op = function.op(value);
            if matches!(op, Op::LifetimeStart | Op::LifetimeEnd) {
                match as_slot(function, function.operand(value, 0)) {
                    Some(slot) if op == Op::LifetimeStart => _ = started.insert(slot),
                    Some(_) => {}
                    None => trusted = false,
                }
                continue;
            }
            // After a second return, slots that had ended are in use again.
            let twice = |callee: Symbol| module[callee].attributes().contains(Attributes::RETURNS_TWICE);
            trusted &=
                !function.flags(value).contains(Flags::RETURNS_TWICE) && !function.callee(value).is_some_and(twice);
            for operand in function.operands(value) {
                let base = if function.op(operand) == Op::PtrAdd { function.operand(operand, 0) } else { operand };
                if let Some(slot) = as_slot(function, base) {
                    weights[slot] += weight;
                }
            }
        }
    }
    let marked = function.slots.keys().filter(|&slot| trusted && started.contains(slot));
    Ok((weights, Vec::collect(function.arena(), marked)?))
}

/// For each of `marked`, a bit for each other one that may be in use at the same time.
fn conflicts<'a>(function: &Function<'a>, marked: &[Slot]) -> Result<Vec<'a, u64>> {
    let arena = function.arena();
    let mut bits = Table::filled(arena, function.slots.len(), 0u64)?;
    marked.iter().enumerate().for_each(|(index, &slot)| bits[slot] = 1 << index);
    let markers = |block: Block| {
        function.instructions(block).filter_map(|value| match function.op(value) {
            op @ (Op::LifetimeStart | Op::LifetimeEnd) => {
                Some((op == Op::LifetimeStart, bits[as_slot(function, function.operand(value, 0))?]))
            }
            _ => None,
        })
    };

    let mut effects = Table::filled(arena, function.block_count(), (0u64, 0u64))?;
    let mut pending = Vec::new(arena);
    for block in function.blocks().rev() {
        let (started, ended) = &mut effects[block];
        for (starts, bit) in markers(block) {
            (*started, *ended) = if starts { (*started | bit, *ended) } else { (*started & !bit, *ended | bit) };
        }
        if *started != 0 {
            pending.push(block)?;
        }
    }
    let mut entering = Table::filled(arena, function.block_count(), 0u64)?;
    while let Some(block) = pending.pop() {
        let leaving = entering[block] & !effects[block].1 | effects[block].0;
        for edge in function.successors(block) {
            if leaving & !entering[edge.block] != 0 {
                entering[edge.block] |= leaving;
                pending.push(edge.block)?;
            }
        }
    }

    // Of two slots in use together, one started while the other was in use.
    let mut conflicts = Vec::filled(arena, marked.len(), 0u64)?;
    for block in function.blocks() {
        let mut live = entering[block];
        for (starts, bit) in markers(block).filter(|&(_, bit)| bit != 0) {
            live = if starts { live | bit } else { live & !bit };
            conflicts[bit.trailing_zeros() as usize] |= if starts { live } else { 0 };
        }
    }
    for first in 0..marked.len() {
        for second in 0..marked.len() {
            conflicts[second] |= (conflicts[first] >> second & 1) << first;
        }
    }
    Ok(conflicts)
}
