use std::num::NonZeroUsize;
use std::sync::mpsc::{Sender, channel};

use whittle_sim::{I2cDevice, SpiDevice};

use super::MEGA;
use crate::rig::{Chip, pin};

/// Tells the test what it hears, and answers with one more than the last byte.
struct Witness(Sender<String>, u8);

impl Witness {
    fn tell(&self, news: String) {
        self.0.send(news).unwrap();
    }
}

impl SpiDevice for Witness {
    fn transfer(&mut self, byte: u8) -> u8 {
        self.tell(format!("{byte:#x}"));
        byte + 1
    }

    fn select(&mut self, is_selected: bool) {
        self.tell(format!("select {is_selected}"));
    }
}

impl I2cDevice for Witness {
    fn write(&mut self, byte: u8) -> bool {
        self.tell(format!("{byte:#x}"));
        self.1 = byte;
        byte != 0
    }

    fn read(&mut self) -> u8 {
        self.1 + 1
    }

    fn stop(&mut self) {
        self.tell("stop".into());
    }
}

#[test]
fn spi_exchanges_a_byte_in_eight_clocks_with_the_selected_device() {
    let (mut chip, (sender, heard)) = (Chip::idle(MEGA), channel());
    chip.set(&[("PORTB", 0x04), ("DDRB", 0x2c), ("SPCR", 0x51), ("SPSR", 1)]);
    chip.attach_spi(Some(pin("PB2")), Witness(sender, 0));
    chip.set(&[("PORTB", 0), ("SPDR", 0xc0), ("SPDR", 0x11)]);
    chip.expect_set_after(64, "SPSR", 0x80);
    assert_eq!((chip.get("SPDR"), chip.get("SPSR")), (0xc1, 0xc1));
    assert_eq!(chip.edges("PB3"), [(0, true), (16, false)]);
    chip.set(&[("PORTB", 0x04), ("SPDR", 0)]);
    assert_eq!((chip.wave("PB5", 64), chip.get("SPDR")), ((4, 8), 0xff));
    assert_eq!(Vec::from_iter(heard.try_iter()), ["select true", "0xc0", "select false"]);
}

#[test]
fn the_spi_flag_clears_on_reading_the_status_and_then_the_data() {
    let source = "ldi r20,0x50 | out io_SPCR,r20 | out io_SPDR,r20 | 1: dec r20 | brne 1b
        in r0,io_SPDR | in r16,io_SPSR | in r0,io_SPDR | in r17,io_SPSR";
    assert_eq!(Chip::program(MEGA, source, &[]).results(), [0x80, 0]);
}

#[test]
fn a_low_select_input_makes_the_master_a_slave() {
    let mut chip = Chip::idle(MEGA);
    chip.drive("PB2", true);
    chip.set(&[("SPCR", 0x50)]);
    assert_eq!(chip.spi_exchange(1), None);
    chip.drive("PB2", false);
    assert_eq!((chip.get("SPCR"), chip.get("SPSR")), (0x40, 0x80));
    chip.set(&[("SPDR", 0x42)]);
    assert_eq!((chip.spi_exchange(7), chip.get("SPDR")), (Some(0x42), 7));
}

#[test]
fn twi_reports_each_step_of_a_master_after_its_time() {
    let (mut chip, (sender, heard)) = (Chip::idle(MEGA), channel());
    chip.attach_i2c(0x50, Witness(sender, 0));
    chip.set(&[("TWBR", 72)]);
    let (start, next) = (0xa4, 0x84);
    for (data, control, periods, status) in [
        (0, start, 1, 0x08),
        (0xa2, next, 9, 0x20),
        (0, start, 1, 0x10),
        (0xa0, next, 9, 0x18),
        (0, next, 9, 0x30),
        (0x33, next, 9, 0x28),
        (0, start, 1, 0x10),
        (0xa1, next, 9, 0x40),
        (0, next | 0x40, 9, 0x50),
        (0, next, 9, 0x58),
    ] {
        chip.set(&[("TWDR", data), ("TWCR", control)]);
        chip.expect_set_after(160 * periods, "TWCR", 0x80);
        assert_eq!(chip.get("TWSR"), status);
    }
    chip.set(&[("TWCR", 0x94)]);
    chip.wait(160);
    assert_eq!(["TWDR", "TWCR", "TWSR"].map(|name| chip.get(name)), [0x34, 0x04, 0xf8]);
    assert_eq!(Vec::from_iter(heard.try_iter()), ["0x0", "0x33", "stop"]);
}

#[test]
fn twi_serves_the_host_as_a_slave() {
    // The handler logs each status, and sends back one more than the last byte on the bus.
    let source = "ldi r20,0x20 | sts TWAR,r20 | ldi r20,0xc5 | sts TWCR,r20 | ldi r26,0 | ldi r27,2 | sei | 1: rjmp 1b";
    let handler = "lds r0,TWSR | st X+,r0 | lds r0,TWDR | inc r0 | sts TWDR,r0 | sts TWCR,r20 | reti";
    let mut chip = Chip::program(MEGA, source, &[(24, handler)]);
    assert_eq!((chip.i2c_write(0x11, &[1]), chip.i2c_write(0x10, &[1, 2])), (Ok(false), Ok(true)));
    assert_eq!(chip.i2c_read(0x10, NonZeroUsize::new(2).unwrap()), Ok(Some(vec![0x22, 0x23])));
    assert_eq!(chip.ram(0x200)[..8], [0x60, 0x80, 0x80, 0xa0, 0xa8, 0xb8, 0xc0, 0]);
}
