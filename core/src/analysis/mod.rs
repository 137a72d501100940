//! Facts about a function that passes and back ends share. An analysis changes nothing, and
//! describes the function as it was when the analysis was made.

mod call_graph;
mod dominators;
mod frequencies;
mod graph;
mod loops;

pub use call_graph::{CallGraph, Usage};
pub use dominators::Dominators;
pub use frequencies::{Frequencies, Hint};
pub use graph::Graph;
pub use loops::{Loop, Loops};
