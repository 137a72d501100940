//! What all targets share after selection.

mod frame;
mod shrink_wrap;

pub use frame::{Area, AreaInfo, Frame};
pub use shrink_wrap::Wrap;
