//! What the images share: the board, the report and the verdict.
#![no_std]
#![feature(asm_experimental_arch)]

pub mod board;
pub mod flash;
pub mod inputs;
mod logger;
pub mod verdict;
