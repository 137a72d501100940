//! Tables that stay in flash, since together they are larger than the RAM.

use core::arch::asm;

/// A table in the first 64 KiB of flash.
#[repr(transparent)]
pub struct Flash<T: ?Sized>(T);

impl<const WIDTH: usize, const COUNT: usize> Flash<[[u8; WIDTH]; COUNT]> {
    /// # Safety
    /// The result must be the value of a static in the section `.progmem.data`.
    pub const unsafe fn new(rows: [[u8; WIDTH]; COUNT]) -> Self {
        Self(rows)
    }
}

impl<const WIDTH: usize> Flash<[[u8; WIDTH]]> {
    pub fn rows(&self) -> impl Iterator<Item = [u8; WIDTH]> {
        self.0.iter().map(|row| {
            row.each_ref().map(|place| {
                let byte;
                // SAFETY: `new` was promised that this is an address in flash.
                unsafe {
                    asm!("lpm {}, Z", out(reg) byte, in("Z") core::ptr::from_ref(place), options(pure, readonly, nostack))
                };
                byte
            })
        })
    }
}
