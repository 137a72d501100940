//! The AVR back end.

pub mod device;
pub mod isa;

pub mod assembly;
pub mod facts;
