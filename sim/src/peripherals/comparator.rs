//! The analog comparator of classic parts.

use super::adc::BANDGAP;
use super::{Builder, Context, Notice, Peripheral, Write};
use crate::bus::registers::Bits;

/// In ACSR.
const OFF: u8 = 0x80;
const USE_BANDGAP: u8 = 0x40;
const OUTPUT: u8 = 0x20;
const FLAG: u8 = 0x10;
const INTERRUPT_ON: u8 = 0x08;
const ONE_EDGE: u8 = 0x02;
const RISING: u8 = 0x01;

#[derive(Clone)]
struct Comparator {
    register: u16,
}

pub(super) fn place(builder: &mut Builder) -> Option<()> {
    let register = builder.chip.register("ACSR")?;
    builder.interrupt(
        builder.chip.vector("ANALOG_COMP|ANA_COMP")?,
        Bits::new(register, FLAG),
        Bits::new(register, INTERRUPT_ON),
    );
    builder.claim(register).protect(OUTPUT);
    builder.add(Comparator { register }, "");
    Some(())
}

impl Peripheral for Comparator {
    fn written(&mut self, context: &mut Context, _write: Write) {
        self.notice(context, Notice::InputsChanged);
    }

    fn notice(&mut self, context: &mut Context, notice: Notice) {
        let (control, [positive, negative]) = (context.get(self.register), context.shared.analog.comparator);
        let output = control & OFF == 0 && if control & USE_BANDGAP != 0 { BANDGAP } else { positive } > negative;
        let is_edge = output != (control & OUTPUT != 0) && notice != Notice::Reset;
        if is_edge && (control & ONE_EDGE == 0 || output == (control & RISING != 0)) {
            Bits::new(self.register, FLAG).set(context.io, true);
        }
        Bits::new(self.register, OUTPUT).set(context.io, output);
    }
}
