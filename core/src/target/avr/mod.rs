//! The AVR back end.

pub mod device;
pub mod isa;

pub mod facts;
