//! The AVR back end.
