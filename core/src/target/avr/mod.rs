//! The AVR back end.

pub mod device;
pub mod isa;
pub mod runtime;
pub mod sequences;

pub mod assembly;
pub mod facts;
pub mod rules;
