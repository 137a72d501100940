//! Tests of the command line.

mod firmware;
mod word;
