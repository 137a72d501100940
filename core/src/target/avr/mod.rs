//! The AVR back end.

pub mod device;
