//! What a test bench connects to a machine: pins, serial lines, voltages and bus devices.

use std::num::NonZeroUsize;
use std::time::Duration;

use super::Machine;
use crate::bus::pins::{Driver, PORTS};
use crate::chip::outside::AttachedSpi;
use crate::peripherals::Notice;
use crate::peripherals::twi::HostAction;
use crate::{I2cDevice, Pin, PinChange, SpiDevice, Stop};

/// A byte and its acknowledgement at 100 kHz.
const I2C_BYTE_TIME: Duration = Duration::from_micros(90);
/// How long the chip may hold the clock low, as in SMBus.
const I2C_TIMEOUT: Duration = Duration::from_millis(35);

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

/// Voltages, all in millivolts. Inputs start at 0, and the supply and AREF at 5,000.
impl Machine {
    /// Sets the voltage on the ADC's input `ADCn`.
    ///
    /// # Panics
    /// If the channel is above 15.
    pub fn set_adc_input(&mut self, channel: usize, millivolts: u32) {
        self.analog().channels[channel] = millivolts;
    }

    /// Sets AVCC and the voltage on the AREF pin.
    pub fn set_adc_references(&mut self, supply: u32, reference: u32) {
        let analog = self.analog();
        (analog.supply, analog.reference) = (supply, reference);
    }

    /// Sets the voltages on AIN0 and AIN1.
    pub fn set_comparator_inputs(&mut self, positive: u32, negative: u32) {
        self.analog().comparator = [positive, negative];
        self.inputs_changed();
    }

    fn analog(&mut self) -> &mut crate::bus::Analog {
        self.chip.advance_bus(self.cycles());
        &mut self.chip.bus.shared.analog
    }
}

/// SPI and I2C.
impl Machine {
    /// Connects a device that takes part in transfers while `select` is low, or in all of them if there is no such pin.
    pub fn attach_spi(&mut self, select: Option<Pin>, device: impl SpiDevice + 'static) {
        self.chip.outside.spi.push(AttachedSpi { select, device: Box::new(device) });
    }

    /// Connects a device at a seven-bit address, in place of any that is there.
    pub fn attach_i2c(&mut self, address: u8, device: impl I2cDevice + 'static) {
        self.chip.outside.i2c.insert(address, Box::new(device));
    }

    /// As SPI master, exchanges one byte in no time. `None` unless the chip is a slave with its SS pin low.
    pub fn spi_exchange(&mut self, byte: u8) -> Option<u8> {
        self.ask(Notice::SpiFromHost(byte))
    }

    /// As I2C master at 100 kHz, writes to the chip while it runs. Says whether the address and all bytes were acknowledged.
    pub fn i2c_write(&mut self, address: u8, bytes: &[u8]) -> Result<bool, Stop> {
        let mut is_acknowledged = self.i2c_act(HostAction::Address(address << 1))?.is_some();
        for &byte in bytes {
            is_acknowledged = is_acknowledged && self.i2c_act(HostAction::Write(byte))?.is_some();
        }
        self.i2c_act(HostAction::Stop)?;
        Ok(is_acknowledged)
    }

    /// As I2C master at 100 kHz, reads from the chip while it runs. `None` if the address was not acknowledged.
    pub fn i2c_read(&mut self, address: u8, count: NonZeroUsize) -> Result<Option<Vec<u8>>, Stop> {
        if self.i2c_act(HostAction::Address(address << 1 | 1))?.is_none() {
            return Ok(None);
        }
        let read = |index| Ok(self.i2c_act(HostAction::Read { is_last: index == count.get() })?.unwrap_or(0xff));
        (1..=count.get()).map(read).collect::<Result<_, _>>().map(Some)
    }

    /// One step of a transaction, and then the wait for the chip to let go of the clock.
    fn i2c_act(&mut self, action: HostAction) -> Result<Option<u8>, Stop> {
        self.run_for(I2C_BYTE_TIME)?;
        let reply = self.ask(Notice::I2cFromHost(action));
        let holds_clock = self.chip.description.field("TWINT");
        self.run_until(I2C_TIMEOUT, |machine| !holds_clock.is_some_and(|flag| flag.is_set(&machine.chip.cpu.data)))?;
        Ok(reply)
    }

    fn ask(&mut self, notice: Notice) -> Option<u8> {
        self.chip.announce(notice, self.cycles());
        self.chip.bus.shared.reply.take()
    }
}
