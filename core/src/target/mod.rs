//! The back ends, side by side.

pub mod avr;
