//! From [`Listing`]s and assembly text to an object file.

mod listing;
mod template;

pub use listing::{Condition, Inline, Item, Label, Listing, Modifier, Part, Target, Unit};
pub use template::{Operand, substitute};
