//! What has to cross an edge, given what is in registers at its two ends.

use super::liveness::Liveness;
use super::residence::{Residence, Resident};
use crate::Result;
use crate::ir::Block;
use crate::machine::{Code, Virtual};
use crate::memory::{Table, Vec};

/// A value that is live where a block starts, and where it comes from along one edge.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub value: Virtual,
    /// The value itself, or a phi's argument.
    pub source: Virtual,
    pub is_phi: bool,
    /// Set if the source is in a register before the edge.
    pub before: Option<Resident>,
    /// Set if the value is in a register after it.
    pub after: Option<Resident>,
}

impl Transfer {
    /// Whether a value that is not a phi must be in memory afterwards, and may not be before.
    pub fn needs_store(&self) -> bool {
        !self.is_phi && self.before.is_some_and(|before| !before.stored) && self.after.is_none_or(|after| after.stored)
    }
}

pub struct Edges<'a> {
    /// Each value's index among the residents before and after the edge.
    indices: Table<'a, Virtual, [u8; 2]>,
    transfers: Vec<'a, Transfer>,
}

impl<'a> Edges<'a> {
    pub fn new(code: &Code<'a>) -> Result<Self> {
        Ok(Self {
            indices: Table::filled(code.arena(), code.virtuals.len(), [u8::MAX; 2])?,
            transfers: Vec::new(code.arena()),
        })
    }

    /// All that crosses from a block's predecessor number `index`, save undefined arguments and
    /// values that stay in memory.
    pub fn transfers(
        &mut self,
        code: &Code<'_>,
        liveness: &Liveness<'_>,
        residence: &Residence<'_>,
        block: Block,
        index: usize,
    ) -> Result<&[Transfer]> {
        let body = &code.blocks[block];
        let ends = [&residence.leaving[body.predecessors[index].block], &residence.entering[block]];
        for (end, residents) in ends.iter().enumerate() {
            residents.iter().enumerate().for_each(|(at, resident)| self.indices[resident.value][end] = at as u8);
        }
        self.transfers.clear();
        let arguments = body.arguments_from(index);
        for (at, live) in liveness.entering[block].iter().enumerate() {
            if at >= arguments.len() && self.indices[live.value] == [u8::MAX; 2] {
                continue;
            }
            let (source, is_phi) = (arguments.get(at).copied().unwrap_or(live.value), at < arguments.len());
            if source == Virtual::NONE {
                continue;
            }
            let before = ends[0].get(usize::from(self.indices[source][0])).copied();
            let after = ends[1].get(usize::from(self.indices[live.value][1])).copied();
            self.transfers.push(Transfer { value: live.value, source, is_phi, before, after })?;
        }
        ends.into_iter().flatten().for_each(|resident| self.indices[resident.value] = [u8::MAX; 2]);
        Ok(&self.transfers)
    }
}
