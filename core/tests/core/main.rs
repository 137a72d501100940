//! Tests of the core through its public interface.

mod assembler;
mod isa;
mod link;
mod listing;
mod scalar;
mod text;
mod toolchain;
