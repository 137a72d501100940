use super::{MEGA, XT};
use crate::rig::Chip;

/// 160 cycles for each bit, with the receiver and the transmitter on.
fn open(format: u8) -> Chip {
    let mut chip = Chip::idle(MEGA);
    chip.drive("PD0", true);
    chip.set(&[("UBRR0", 9), ("UCSR0C", format), ("UCSR0B", 0x18)]);
    chip.take_pin_changes();
    chip
}

#[test]
fn frames_take_their_time_and_the_transmitter_is_double_buffered() {
    let mut chip = open(0x06);
    chip.wait(100);
    chip.set(&[("UDR0", 0x0f), ("UDR0", b'k'), ("UDR0", b'!')]);
    chip.expect_set_after(60 + 1600, "UCSR0A", 0x20);
    assert_eq!(chip.edges("PD1"), [(160, false), (320, true), (960, false), (1600, true), (1760, false)]);
    chip.expect_set_after(1600, "UCSR0A", 0x40);
    assert_eq!(chip.usart_output(0), b"\x0fk");
    assert_eq!(chip.warnings(), ["a byte was written to a USART that had no room for it, and is lost"]);
}

#[test]
fn the_format_sets_the_length_of_a_frame() {
    for (double_speed, format, cycles) in [(0, 0x00, 7 * 160), (0, 0x2e, 12 * 160), (2, 0x06, 10 * 80)] {
        let mut chip = open(format);
        chip.set(&[("UCSR0A", double_speed), ("UDR0", 0)]);
        chip.expect_set_after(cycles, "UCSR0A", 0x40);
    }
}

#[test]
fn a_byte_is_received_in_the_middle_of_its_stop_bit() {
    let mut chip = open(0x06);
    chip.wait(1000);
    chip.send_to_usart(0, b"a");
    chip.expect_set_after(9 * 160 + 80, "UCSR0A", 0x80);
    assert_eq!(chip.get("UDR0"), b'a');
}

#[test]
fn a_slow_reader_loses_bytes_unless_they_come_from_a_source() {
    let reads = "lds r16,UDR0 | lds r17,UDR0 | lds r19,UCSR0A | lds r18,UDR0";
    let source = format!("ldi r20,0x10 | sts UCSR0B,r20 | ldi r25,4 | 1: sbiw r24,1 | brne 1b | {reads}");
    let mut chip = Chip::program(MEGA, &source, &[]);
    chip.send_to_usart(0, b"abcde");
    assert_eq!(chip.results(), [b'a', b'b', b'e', 0xa8]);

    let (mut chip, mut bytes) = (Chip::program(MEGA, &source, &[]), b"abcde".iter().copied());
    chip.feed_usart(0, move || bytes.next());
    chip.run(10_000);
    assert_eq!(chip.registers()[16..20], [b'a', b'b', b'c', 0xa0]);
}

#[test]
fn bits_on_the_pin_are_sampled_and_checked() {
    // Even parity. The levels are the start bit, 0x31 from its lowest bit, the parity bit and the stop bit.
    for (levels, status) in [("01000110011", 0xa0), ("01000110001", 0xa4), ("01000110010", 0xb0)] {
        let mut chip = open(0x26);
        for level in levels.chars() {
            chip.drive("PD0", level == '1');
            chip.wait(160);
        }
        assert_eq!((chip.get("UDR0"), chip.get("UCSR0A")), (0x31, status), "{levels}");
    }
}

#[test]
fn interrupts_echo_and_bytes_in_flight_survive_the_exit() {
    let source = "ldi r20,0x98 | sts UCSR0B,r20 | clr r16 | sei | 1: cpi r16,'.' | brne 1b";
    let mut chip = Chip::program(MEGA, source, &[(18, "lds r16,UDR0 | sts UDR0,r16 | reti")]);
    chip.send_to_usart(0, b"echo.");
    chip.results::<0>();
    assert_eq!(chip.usart_output(0), b"echo.");
}

#[test]
fn every_usart_of_every_part_sends() {
    for (part, numbers) in [("atmega1284p", 0..2), ("atmega2560", 0..4), ("atmega32u4", 1..2)] {
        for (index, number) in numbers.enumerate() {
            let mut chip = Chip::idle(part);
            chip.set(&[(&format!("UCSR{number}B"), 0x08), (&format!("UDR{number}"), b'x')]);
            chip.expect_set_after(160, &format!("UCSR{number}A"), 0x40);
            assert_eq!(chip.usart_output(index), b"x");
        }
    }
}

#[test]
fn the_newer_usart_has_a_fractional_baud_rate_and_movable_pins() {
    let mut chip = Chip::idle(XT);
    // 555 / 4 cycles for each bit.
    chip.set(&[("5e2", 1), ("400", 0x10), ("808", 43), ("809", 2), ("806", 0xc0), ("802", 0xff)]);
    chip.expect_set_after(1388, "804", 0x40);
    assert_eq!(chip.edges("PA4"), [(0, true), (0, false), (139, true)]);
    chip.send_to_usart(0, b"z");
    chip.expect_set_after(1319, "804", 0x80);
    assert_eq!((chip.get("800"), chip.usart_output(0)), (b'z', &[0xff][..]));
}
