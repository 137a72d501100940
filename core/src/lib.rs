//! A compiler back end that works inside one buffer lent by the caller.
#![no_std]

#[cfg(test)]
extern crate self as whittle_core;
#[cfg(test)]
extern crate std;
#[cfg(test)]
#[allow(dead_code, reason = "the unit tests need only part of what the integration tests do")]
#[path = "../tests/core/text.rs"]
mod text;

pub mod allocate;
pub mod analysis;
pub mod context;
pub mod error;
pub mod facts;
pub mod ir;
pub mod legalize;
pub mod machine;
pub mod memory;
pub mod object;
pub mod passes;
pub mod pipeline;
pub mod read;
pub mod statistics;
pub mod target;

pub use error::{Diagnostic, Error, Result};
pub use memory::Arena;
