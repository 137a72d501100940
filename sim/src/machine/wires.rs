//! What a test bench connects to a machine: pins, serial lines, voltages and bus devices.

use super::Machine;
use crate::bus::pins::{Driver, PORTS};
use crate::peripherals::Notice;
use crate::{Pin, PinChange};

/// Serial lines. USARTs are counted from 0 in the order of their numbers, so the ATmega32U4's only one is 0.
impl Machine {
    /// How many USARTs are modelled.
    pub fn usart_count(&self) -> usize {
        self.chip.outside.serial.len()
    }

    /// All that a USART has sent and that has not been taken.
    pub fn usart_output(&self, usart: usize) -> &[u8] {
        self.chip.outside.serial.get(usart).map_or(&[], |line| &line.output)
    }

    /// Takes [`usart_output`](Self::usart_output).
    pub fn take_usart_output(&mut self, usart: usize) -> Vec<u8> {
        self.chip.outside.serial.get_mut(usart).map(|line| std::mem::take(&mut line.output)).unwrap_or_default()
    }

    /// Counts the bytes that are still being sent as sent. A run that ends for good does this itself.
    pub fn flush_usarts(&mut self) {
        self.chip.announce(Notice::Flush, self.cycles());
    }

    /// Sends bytes back to back, in the receiver's format, as soon as it is on. Firmware that is too slow loses some.
    ///
    /// # Panics
    /// If there is no such USART.
    pub fn send_to_usart(&mut self, usart: usize, bytes: &[u8]) {
        self.chip.bus.shared.serial_input[usart].extend(bytes);
        self.inputs_changed();
    }

    /// Has a USART ask `source` for a byte whenever it has room for one, so none is lost. After `None` it asks again at
    /// the start of the next run at the latest.
    ///
    /// # Panics
    /// If there is no such USART.
    pub fn feed_usart(&mut self, usart: usize, source: impl FnMut() -> Option<u8> + Send + 'static) {
        self.chip.outside.serial[usart].source = Some(Box::new(source));
    }
}

/// Pins.
impl Machine {
    /// The pins of every port that the part has.
    pub fn pins(&self) -> impl Iterator<Item = Pin> {
        self.chip.bus.shared.pins.all()
    }

    /// The level of a pin. A floating input is low. A USART's pins show their bits only while pins are being recorded.
    pub fn is_high(&self, pin: Pin) -> bool {
        self.chip.bus.shared.pins.is_high(pin)
    }

    /// Whether the chip drives a pin.
    pub fn is_output(&self, pin: Pin) -> bool {
        self.chip.bus.shared.pins.is_output(pin)
    }

    /// Holds an input high or low, or with `None` lets it float.
    pub fn drive_pin(&mut self, pin: Pin, level: Option<bool>) {
        self.chip.advance_bus(self.cycles());
        self.chip.bus.shared.pins.drive(pin, Driver::Outside, level);
        self.chip.settle();
    }

    /// Starts to record every change of every pin.
    pub fn record_pins(&mut self) {
        (0..PORTS).for_each(|port| self.chip.watch_port(port, self.cycles()));
        self.chip.outside.pin_changes.get_or_insert_default();
    }

    /// Takes the changes recorded so far, in order of time.
    pub fn take_pin_changes(&mut self) -> Vec<PinChange> {
        self.chip.outside.pin_changes.as_mut().map(std::mem::take).unwrap_or_default()
    }
}
