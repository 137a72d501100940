//! Finds runs of instructions that occur several times, for outlining.
//!
//! Suffixes are sorted by their first [`LONGEST`] tokens, which puts the occurrences of each run
//! side by side. Runs are then taken greedily, the most gainful first. One that has lost
//! occurrences to an earlier choice is valued again, and waits its turn again.

use crate::Result;
use crate::memory::{Arena, Vec};

/// A longer repeat is found in pieces.
pub const LONGEST: usize = 48;
/// A token that equals no other, not even itself.
pub const BARRIER: u32 = u32::MAX;

/// A run of `length` tokens, and where it starts: in order, with no overlap among any chosen runs.
pub struct Repeat<'a> {
    pub length: usize,
    pub starts: Vec<'a, u32>,
}

/// `gain(length, starts)` says what outlining those occurrences would save: 0 if nothing, or if it
/// may not be done. `usable(start, length)` says how much of a run is worth asking about.
pub fn find_repeats<'a>(
    arena: &'a Arena,
    tokens: &[u32],
    usable: impl Fn(u32, usize) -> usize,
    gain: impl Fn(usize, &[u32]) -> u32,
) -> Result<Vec<'a, Repeat<'a>>> {
    let mut reach = Vec::filled(arena, tokens.len() + 1, 0u8)?;
    for (at, &token) in tokens.iter().enumerate().rev() {
        reach[at] = if token == BARRIER { 0 } else { (reach[at + 1] + 1).min(LONGEST as u8) };
    }
    let run = |start: u32| &tokens[start as usize..][..reach[start as usize].into()];
    let mut suffixes = Vec::collect(arena, (0..tokens.len() as u32).filter(|&start| reach[start as usize] > 0))?;
    // The one long list that is worth the standard sort.
    suffixes[..].sort_unstable_by(|&left, &right| run(left).cmp(run(right)).then(left.cmp(&right)));

    let mut taken = Vec::filled(arena, tokens.len(), false)?;
    let mut starts = Vec::new(arena);
    let free_starts = |among: &[u32], length: usize, taken: &[bool], starts: &mut Vec<'a, u32>| {
        starts.clear();
        starts.extend(among.iter().copied().filter(|&start| !taken[start as usize..][..length].contains(&true)))?;
        starts.sort_unstable();
        let mut end = 0;
        starts.retain(|&start| start >= end && core::mem::replace(&mut end, start + length as u32) <= start);
        Ok::<_, crate::Error>(if starts.len() > 1 { gain(length, starts) } else { 0 })
    };

    // Each candidate is a stretch of the sorted suffixes that agree in their first `length` tokens.
    let mut candidates = Vec::new(arena);
    let mut open: heapless::Vec<(usize, usize), { LONGEST + 1 }> = heapless::Vec::new();
    for end in 1..=suffixes.len() {
        let common = suffixes.get(end).map_or(0, |&next| {
            run(suffixes[end - 1]).iter().zip(run(next)).take_while(|(left, right)| left == right).count()
        });
        let mut first = end - 1;
        while let Some(&(length, from)) = open.last().filter(|&&(length, _)| length > common) {
            open.pop();
            first = from;
            let length = usable(suffixes[from], length);
            // The longest form may end where no run can.
            let shortest = open.last().map_or(0, |&(outer, _)| outer).max(common) + 1;
            for length in (shortest.max(length.saturating_sub(1))..=length).rev() {
                let value = free_starts(&suffixes[from..end], length, &taken, &mut starts)?;
                if value > 0 {
                    candidates.push((value, length, from, end))?;
                    break;
                }
            }
        }
        if common > open.last().map_or(0, |&(length, _)| length) {
            open.extend([(common, first)]);
        }
    }

    let (mut repeats, mut deferred) = (Vec::new(arena), Vec::new(arena));
    candidates.sort_unstable();
    while let Some((_, length, from, end)) =
        if deferred.last() > candidates.last() { deferred.pop() } else { candidates.pop() }
    {
        let now = (free_starts(&suffixes[from..end], length, &taken, &mut starts)?, length, from, end);
        match now.0 {
            0 => {}
            value if deferred.last().max(candidates.last()).is_some_and(|rival| rival.0 > value) => {
                deferred.insert(deferred.partition_point(|other| *other < now), now)?
            }
            _ => {
                starts.iter().for_each(|&start| taken[start as usize..][..length].fill(true));
                repeats.push(Repeat { length, starts: starts.try_clone()? })?;
            }
        }
    }
    Ok(repeats)
}
