//! Tests of the core through its public interface.

mod assembler;
mod budget;
mod guarantees;
mod huge;
mod interpret;
mod isa;
mod legalize;
mod library;
mod link;
mod listing;
mod random_avr;
mod read;
mod restructuring;
mod scalar;
mod shifts;
mod text;
mod toolchain;
