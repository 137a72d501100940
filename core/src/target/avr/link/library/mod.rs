//! C functions that most sketches use, and that take much less room written in assembly than avr-libc's do.
//!
//! Unlike the runtime's routines they may have state, so they are linked once and never put in objects.

use crate::Result;
use crate::memory::{Arena, Vec};
use crate::target::avr::device::Device;

/// The names that each file defines.
const FILES: [(&str, &str); 2] = [
    (
        "malloc free realloc __brkval __flp __malloc_heap_start __malloc_heap_end __malloc_margin",
        include_str!("heap.s"),
    ),
    ("isnan isinf", include_str!("classify.s")),
];

/// The assembly that defines `name`. It is empty if there is none for this part.
pub(super) fn source<'a>(name: &[u8], device: &Device, arena: &'a Arena) -> Result<Vec<'a, u8>> {
    let mut text = Vec::new(arena);
    let found = FILES.iter().find(|(names, _)| names.split(' ').any(|known| known.as_bytes() == name));
    if let Some((_, file)) = found.filter(|_| device.has_movw() && !device.has_8_bit_stack_pointer()) {
        let reach = if device.has_jmp() { "" } else { "r" };
        writeln!(
            text,
            ".macro far operation, target $ {reach}\\operation \\target $ .endm
            .macro begin name $ .type \\name, @function $ \\name: $ .endm
            .macro end name $ .size \\name, .-\\name $ .endm
            {file}"
        )?;
    }
    Ok(text)
}
