//! The AVR back end.

pub mod device;
pub mod isa;
pub mod runtime;

pub mod assembly;
pub mod facts;
