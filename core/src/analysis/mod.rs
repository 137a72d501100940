//! Facts about functions and modules that passes rely on.

pub mod call_graph;
