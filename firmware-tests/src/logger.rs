//! Sends defmt's frames over the USART.

use crate::board::send;

#[defmt::global_logger]
struct Logger;

fn with_encoder(work: impl FnOnce(&mut defmt::Encoder)) {
    static mut ENCODER: defmt::Encoder = defmt::Encoder::new();
    let encoder = &raw mut ENCODER;
    // SAFETY: interrupts stay off and `work` does not log, so this is the only reference.
    work(unsafe { &mut *encoder });
}

// SAFETY: interrupts stay off and no `Format` here logs, so frames never interleave.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        with_encoder(|encoder| encoder.start_frame(send));
    }

    unsafe fn write(bytes: &[u8]) {
        with_encoder(|encoder| encoder.write(bytes, send));
    }

    unsafe fn release() {
        with_encoder(|encoder| encoder.end_frame(send));
    }

    unsafe fn flush() {}
}
