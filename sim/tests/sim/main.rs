//! The simulator's integration tests, in one binary.

mod cpu;
mod faults;
mod library;
mod loading;
mod lockstep;
mod peripherals;
mod rig;
mod runtime;
mod stream;
