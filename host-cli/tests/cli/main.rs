//! Tests of the command line.

mod compile;
mod firmware;
#[cfg(unix)]
mod monitor;
mod run;
mod word;
