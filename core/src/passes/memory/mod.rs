//! Passes that remove loads, stores and stack slots.

pub(super) mod constants;
pub(super) mod dead_stores;
pub(super) mod forward;
pub(super) mod merge_loads;
pub(super) mod promote_slots;

use super::simplify;
use crate::Result;
use crate::context::Context;
use crate::ir::Function;

/// Removes the loads and stores that a simplified function does not need.
pub(super) fn optimize<'a>(function: &mut Function<'a>, context: &mut Context<'_, 'a>) -> Result {
    if context.run(&forward::PASS, function)? | context.run(&dead_stores::PASS, function)? {
        context.run(&promote_slots::PASS, function)?;
        context.run(&simplify::PASS, function)?;
    }
    Ok(())
}
