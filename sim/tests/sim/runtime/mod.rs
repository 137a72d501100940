//! The compiler's AVR runtime and constant sequences, run on the simulator and compared with the host's arithmetic.

mod costs;
mod floats;
mod frames;
mod integers;
mod memory;
mod public;
mod rig;
mod sequences;
