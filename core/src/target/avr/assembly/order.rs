//! Orders sections of code so that as many calls as possible are within reach of `rcall`.
//!
//! A short call saves two bytes and a cycle, and reaches 4 KiB. The best order is hard to find, so
//! this improves the given one in a fixed number of rounds. In each, some sections move to the
//! nearest place from which most of their calls and callers are in reach, and the best order seen
//! is kept. A round takes n log n in calls.

use super::RJMP_REACH;
use crate::Result;
use crate::memory::{Table, Vec};
use crate::object::constants::R_AVR_CALL;
use crate::object::{Definition, Object, SectionId};

const ROUNDS: u32 = 12;
/// Kept free at the edge of a call's reach, since other sections move too.
const MARGIN: i64 = 384;
/// A section pushes others apart, so it moves only if it gains a call for each this many of its bytes.
const BYTES_PER_CALL: i64 = 400;

/// One end of a call: it is in reach while `other` starts about `shift` bytes before `section`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct End {
    section: u32,
    other: u32,
    shift: i32,
}

/// Sets the order of an object's file, which linkers keep.
pub(super) fn order_code(object: &mut Object<'_>) -> Result {
    let is_code = |id: &SectionId| object.sections[*id].name.starts_with(b".text.");
    let mut code = Vec::collect(object.arena(), object.sections.keys().filter(is_code))?;
    order_for_short_calls(object, &mut code)?;
    if !code.is_sorted() {
        let mut order = Vec::collect(object.arena(), object.sections.keys())?;
        order.iter_mut().filter(|id| is_code(id)).zip(code).for_each(|(id, moved)| *id = moved);
        object.order = order;
    }
    Ok(())
}

/// Reorders `sections`, which will lie one after another.
pub(crate) fn order_for_short_calls(object: &Object<'_>, sections: &mut [SectionId]) -> Result {
    let arena = object.arena();
    if sections.iter().map(|&id| object.sections[id].size()).sum::<u64>() <= RJMP_REACH as u64 {
        return Ok(());
    }
    let mut numbers = Table::filled(arena, object.sections.len(), u32::MAX)?;
    sections.iter().zip(0..).for_each(|(&id, number)| numbers[id] = number);
    let (mut ends, mut sizes) = (Vec::new(arena), Vec::with_capacity(arena, sections.len())?);
    for (&id, caller) in sections.iter().zip(0..) {
        let mut saved = 0;
        for call in object.sections[id].relocations.iter().filter(|relocation| relocation.kind == R_AVR_CALL) {
            if let Some(Definition::In(home, offset)) = object.symbols.get(call.symbol).map(|symbol| symbol.definition)
                && let callee = numbers[home]
                && ![caller, u32::MAX].contains(&callee)
            {
                let shift = (offset as i32).wrapping_sub(call.offset as i32).wrapping_add(saved);
                ends.push(End { section: caller, other: callee, shift })?;
                ends.push(End { section: callee, other: caller, shift: shift.wrapping_neg() })?;
            }
            saved += 2;
        }
        sizes.push(object.sections[id].size() as i64 - i64::from(saved))?;
    }
    ends.sort_unstable();

    // Where each section wishes to start, which orders them, and its number.
    let mut order = Vec::collect(arena, (0..sections.len()).map(|number| (0, number)))?;
    let (mut starts, mut wishes) = (Vec::filled(arena, sections.len(), 0)?, Vec::filled(arena, sections.len(), 0)?);
    let (given, mut fewest, mut ideals) = (Vec::from_slice(arena, sections)?, usize::MAX, Vec::new(arena));
    for round in 0..=ROUNDS {
        let mut position = 0;
        for &(_, number) in &order {
            (starts[number], position) = (position, position + sizes[number]);
        }
        let ideal = |end: &End| starts[end.other as usize] + i64::from(end.shift);
        let is_far = |end: &End| (ideal(end) - starts[end.section as usize]).abs() >= RJMP_REACH;
        let far = ends.iter().filter(|end| is_far(end)).count();
        if far < fewest {
            fewest = far;
            sections.iter_mut().zip(&order).for_each(|(section, &(_, number))| *section = given[number]);
        }
        if far == 0 || round == ROUNDS {
            break;
        }
        wishes.copy_from_slice(&starts);
        for own in ends.chunk_by(|left, right| left.section == right.section).filter(|own| own.iter().any(is_far)) {
            let number = own[0].section as usize;
            // If caller and callee both moved they would pass each other.
            if (number as u32 + 1).wrapping_mul(0x9e37_79b9).rotate_left(3 * round).is_multiple_of(2) {
                continue;
            }
            ideals.clear();
            ideals.extend(own.iter().map(ideal))?;
            ideals.sort_unstable();
            let (count, place) = best_place(&ideals, starts[number]);
            let gain = count as i64 - own.iter().filter(|end| !is_far(end)).count() as i64;
            if gain * BYTES_PER_CALL > sizes[number] {
                // It goes right past the section that lies there, since stopping short would gain nothing.
                let there = order[order.partition_point(|&(_, other)| starts[other] <= place).saturating_sub(1)].1;
                wishes[number] = starts[there] + (place - starts[number]).signum();
            }
        }
        order.iter_mut().for_each(|(wish, number)| *wish = wishes[*number]);
        order.sort_unstable();
    }
    Ok(())
}

/// The place nearest to `present` that has most of `ideals`, which are sorted, in reach; and how many.
fn best_place(ideals: &[i64], present: i64) -> (usize, i64) {
    let reach = RJMP_REACH - MARGIN;
    let windows = ideals.iter().enumerate().map(|(first, &lowest)| {
        let end = ideals.partition_point(|&ideal| ideal <= lowest + 2 * reach);
        (end - first, present.clamp(ideals[end - 1] - reach, lowest + reach))
    });
    windows.max_by_key(|&(count, place)| (count, -(place - present).abs())).unwrap_or((0, present))
}
