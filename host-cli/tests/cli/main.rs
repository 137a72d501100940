//! Tests of the command line.

mod word;
