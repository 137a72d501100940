//! Tests of the command line.

mod compile;
mod firmware;
mod run;
mod word;
