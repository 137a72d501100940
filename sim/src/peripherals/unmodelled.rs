//! Says so when firmware switches on something that is not simulated. Such registers otherwise act as plain memory.

use super::{Builder, Context, Peripheral, Write};
use crate::bus::registers::Bits;

/// Each feature, after the fields or whole registers that switch it on.
const FEATURES: [(&str, &str); 21] = [
    ("USBE", "USB"),
    ("USIWM USICS USISIE USIOIE", "the USI"),
    ("SRE", "external memory"),
    ("ACME", "the comparator's multiplexer"),
    ("ACIC", "input capture from the comparator"),
    ("CLKPS CLKCTRL.PEN", "the clock prescaler (give the CPU's own clock as the frequency)"),
    ("CTSEN RTSEN", "USART flow control"),
    ("DT1A DT1B DT4", "the dead time generator"),
    ("FPEN4", "timer 4's fault protection"),
    ("ENHC4", "timer 4's enhanced compare mode"),
    ("BIN", "the ADC's bipolar mode"),
    ("ADC0.ENABLE", "ADC0"),
    ("AC0.ENABLE", "AC0"),
    ("SPI0.ENABLE", "SPI0"),
    ("TWI0.MCTRLA TWI0.SCTRLA", "TWI0"),
    ("RTC.RTCEN RTC.PITEN", "the RTC"),
    ("CCL.CTRLA", "the CCL"),
    ("CRCSCAN.ENABLE", "CRCSCAN"),
    ("WDT.CTRLA", "the watchdog of this part"),
    ("NVMCTRL.CTRLA", "NVMCTRL"),
    ("EVSYS.CHANNEL0 EVSYS.CHANNEL1 EVSYS.CHANNEL2 EVSYS.CHANNEL3 EVSYS.CHANNEL4 EVSYS.CHANNEL5", "the event system"),
];

/// Registers of the CPU that every part has, by I/O address: RAMPD to EIND, and the one that unlocks protected writes.
const CPU_PORTS: std::ops::RangeInclusive<u16> = 0x34..=0x3f;

#[derive(Clone)]
struct Switches(Vec<(Bits, &'static str)>);

/// Stands for all the peripherals of a part that has no description.
#[derive(Clone)]
struct Undescribed {
    part: &'static str,
}

pub(super) fn place(builder: &mut Builder) {
    let chip = builder.chip;
    if chip.is_empty() {
        let offset = builder.device.io_offset();
        // GPIOR0 and its neighbours are plain memory on the chip as well.
        let general = if offset == 0 { [0x00, 0x1c] } else { [0x3e; 2] };
        for address in offset..builder.device.ram_start.min(0x1000) {
            if !CPU_PORTS.contains(&(address - offset)) && !general.contains(&address) {
                builder.claim(address);
            }
        }
        return builder.add(Undescribed { part: builder.device.name }, "");
    }
    let find = |name| chip.field(name).or_else(|| Some(Bits::new(chip.register(name)?, 0xff)));
    let switches = FEATURES
        .iter()
        .flat_map(|&(names, feature)| names.split(' ').filter_map(move |name| Some((find(name)?, feature))));
    let switches: Vec<_> = switches.collect();
    for (switch, _) in &switches {
        builder.claim(switch.register());
    }
    builder.add(Switches(switches), "");
}

impl Peripheral for Switches {
    fn written(&mut self, context: &mut Context, write: Write) {
        for (_, feature) in self.0.iter().filter(|(switch, _)| write.sets(*switch)) {
            context.not_modelled(feature);
        }
    }
}

impl Peripheral for Undescribed {
    fn written(&mut self, context: &mut Context, write: Write) {
        if write.value != 0 && context.outside.warnings.is_empty() {
            context.outside.warn(&format!("the peripherals of {} are not modelled", self.part));
        }
    }
}
