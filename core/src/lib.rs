//! A compiler back end that works inside one buffer lent by the caller.
//!
//! [`read`] makes a module from LLVM IR, or [`ir::Builder`] makes one by hand. [`pipeline`] compiles it.
//!
//! ```
//! use whittle_core::{Arena, facts::Level, pipeline, read, statistics::Statistics, target::Emit};
//!
//! let ir = br#"target triple = "avr"
//!     define i16 @high(i32 %x) addrspace(1) {
//!         %shifted = lshr i32 %x, 24
//!         %high = trunc i32 %shifted to i16
//!         ret i16 %high
//!     }"#;
//! let mut buffer = Box::new_uninit_slice(256 << 10);
//! let arena = Arena::new(&mut buffer)?;
//! let mut module = read::read(arena, ir, None)?;
//! let mut text = Vec::new();
//! pipeline::compile(&mut module, Level::O2, Emit::Assembly, &mut Statistics::off(arena), &mut |piece: &[u8]| {
//!     text.extend_from_slice(piece);
//!     Ok(())
//! })?;
//! assert!(String::from_utf8_lossy(&text).contains("mov r24, r25"));
//! # Ok::<(), whittle_core::Error>(())
//! ```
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
