//! Follows numbers and pointers through the whole program, memory included.
//!
//! Every value gets the bits that it is known to have and the places that it may point to. Memory
//! is a set of objects (variables, slots and functions), each a list of the byte ranges that are
//! stored to. Order is ignored: a load sees every store to its range, wherever that is. The solver
//! starts from nothing, enters only blocks and functions that it finds a way to, and goes round
//! until nothing grows. An object escapes when its address reaches anything that is not followed;
//! all is then unknown about it, and about whatever it points to.
//!
//! The work is capped at a constant for each instruction. Past that, there is no answer.

mod facts;
mod heap;
mod solve;

pub(super) use facts::{Number, Step, Target};
pub(super) use heap::{Heap, Object};
pub(super) use solve::{Flow, only_reads_arguments};
