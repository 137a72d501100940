//! The I/O ports of classic parts: PINx, DDRx and PORTx.

use super::{Builder, Context, Notice, Peripheral, Write};
use crate::bus::pins::{PORTS, PortSettings};
use crate::bus::registers::{Bits, Reading};
use crate::chip::SleepMode;
use crate::cpu::Data;

/// Offsets from PINx.
const DIRECTION: u16 = 1;
const OUTPUT: u16 = 2;

#[derive(Clone)]
struct Ports {
    /// Each port's index, and the address of its PINx.
    ports: Vec<(usize, u16)>,
    pull_ups_off: Bits,
}

pub(super) fn place(builder: &mut Builder) -> Option<()> {
    let pull_ups_off = builder.chip.field("PUD")?;
    let address = |port: usize| builder.chip.register(&format!("PIN{}", char::from(b'A' + port as u8)));
    let ports: Vec<_> = (0..PORTS).filter_map(|port| Some((port, address(port)?))).collect();
    for &(port, input) in &ports {
        builder.claim(input).protect(0xff).reading(Reading::Pins(port as u8));
        builder.claim(input + DIRECTION);
        builder.claim(input + OUTPUT);
    }
    builder.claim(pull_ups_off.register());
    builder.add(Ports { ports, pull_ups_off }, "");
    Some(())
}

impl Ports {
    fn port_at(&self, address: u16) -> Option<(usize, u16)> {
        self.ports.iter().copied().find(|&(_, input)| address.wrapping_sub(input) <= OUTPUT)
    }

    fn configure(&self, context: &mut Context, (port, input): (usize, u16)) {
        let (outputs, values) = (context.get(input + DIRECTION), context.get(input + OUTPUT));
        let pull_ups = if self.pull_ups_off.is_set(context.io) { 0 } else { values };
        context.shared.pins.configure(port, PortSettings { outputs, values, pull_ups, inverted: 0 });
    }
}

impl Peripheral for Ports {
    fn read(&mut self, context: &mut Context, address: u16) -> u8 {
        self.port_at(address).map_or(0, |(port, _)| context.shared.pins.synchronised(port, context.cycle))
    }

    fn written(&mut self, context: &mut Context, write: Write) {
        let Some((port, input)) = self.port_at(write.address) else { return self.notice(context, Notice::Reset) };
        if write.address == input {
            context.put(input + OUTPUT, context.get(input + OUTPUT) ^ write.value);
        }
        self.configure(context, (port, input));
    }

    fn notice(&mut self, context: &mut Context, notice: Notice) {
        if notice == Notice::Reset {
            self.ports.iter().for_each(|&port| self.configure(context, port));
        }
    }

    fn deepest_sleep(&self, _io: &Data) -> SleepMode {
        SleepMode::PowerDown
    }
}
