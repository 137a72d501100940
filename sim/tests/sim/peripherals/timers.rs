use super::{MEGA, TINY, XT};
use crate::rig::{Chip, pin};

#[test]
fn a_timer_starts_as_the_writing_instruction_ends() {
    let source =
        "ldi r20,1 | sts TCCR2B,r20 | sts TCCR2B,r1 | lds r16,TCNT2 | sts TCNT2,r1 | sts TCCR2B,r20 | lds r17,TCNT2";
    assert_eq!(Chip::program(MEGA, source, &[]).results(), [2, 1]);
}

#[test]
fn flags_are_set_as_the_count_leaves_the_value() {
    let mut chip = Chip::idle(MEGA);
    chip.set(&[("OCR0A", 9), ("OCR0B", 200), ("TCCR0B", 2)]);
    chip.expect_set_after(80, "TIFR0", 0x02);
    assert_eq!(chip.get("TCNT0"), 10);
    chip.expect_set_after(2048 - 80, "TIFR0", 0x01);
    // Writing the count blocks a match on the next tick.
    chip.set(&[("TIFR0", 0x07), ("TCNT0", 9)]);
    chip.expect_set_after(2048 + 8, "TIFR0", 0x02);
}

#[test]
fn every_mode_gives_the_wave_of_its_formula() {
    // Control A and B, and the high time and period of OC0B, with OCR0A = 99 and OCR0B = 24.
    for (a, b, wave) in [
        (0x10, 0x01, (256, 512)),
        (0x12, 0x01, (100, 200)),
        (0x23, 0x01, (25, 256)),
        (0x33, 0x02, (231 * 8, 256 * 8)),
        (0x23, 0x09, (25, 100)),
        (0x21, 0x01, (48, 510)),
        (0x21, 0x09, (48, 198)),
    ] {
        for (part, direction, output) in [(MEGA, "DDRD", "PD5"), (TINY, "DDRB", "PB1"), ("atmega2560", "DDRG", "PG5")] {
            let mut chip = Chip::idle(part);
            chip.set(&[(direction, 0xff), ("OCR0A", 99), ("OCR0B", 24), ("TCCR0A", a), ("TCCR0B", b)]);
            assert_eq!(chip.wave(output, 10_000), wave, "{part} {a:#x} {b:#x}");
        }
    }
    // The same for OC1B, with OCR1A = 1000, ICR1 = 2000 and OCR1B = 100.
    let periods = [510, 1022, 2046, 0, 256, 512, 1024, 4000, 2000, 4000, 2000, 0, 0, 2001, 1001];
    for (mode, period) in (1..).zip(periods).filter(|&(_, period)| period != 0) {
        let mut chip = Chip::idle(MEGA);
        chip.set(&[("DDRB", 0xff), ("OCR1A+1", 3), ("OCR1A", 232), ("OCR1B+1", 0), ("OCR1B", 100)]);
        chip.set(&[("TCCR1A", 0x20 | mode & 3), ("TCCR1B", mode >> 2 << 3 | 1), ("ICR1+1", 7), ("ICR1", 208)]);
        let is_fast = matches!(mode, 5..=7 | 14 | 15);
        assert_eq!(chip.wave("PB2", 20_000), (if is_fast { 101 } else { 200 }, period), "mode {mode}");
    }
}

#[test]
fn extreme_duty_cycles_follow_the_datasheet() {
    for (mode, value, edges, level) in
        [(0x83, 255, 1, true), (0x81, 255, 1, true), (0x81, 0, 0, false), (0x83, 0, 8, false)]
    {
        let mut chip = Chip::idle(MEGA);
        chip.set(&[("DDRD", 0x40), ("OCR0A", value), ("TCCR0A", mode), ("TCCR0B", 1)]);
        chip.wait(1100);
        assert_eq!((chip.edges("PD6").len(), chip.is_high(pin("PD6"))), (edges, level), "{mode:#x} {value}");
    }
}

#[test]
fn pwm_takes_a_new_value_only_between_periods_and_a_forced_match_only_moves_the_pin() {
    let mut chip = Chip::idle(MEGA);
    chip.set(&[("DDRD", 0x40), ("OCR0A", 99), ("TCCR0A", 0x83), ("TCCR0B", 1)]);
    chip.wait(260);
    chip.set(&[("OCR0A", 19)]);
    chip.wait(300);
    assert_eq!(chip.edges("PD6"), [(256, true), (356, false), (512, true), (532, false)]);
    chip.set(&[("TCCR0A", 0x40), ("TIFR0", 7), ("TCCR0B", 0x80)]);
    assert_eq!((chip.edges("PD6"), chip.get("TIFR0"), chip.get("TCCR0B")), (vec![(560, true)], 0, 0));
}

#[test]
fn high_bytes_pass_through_one_temp_register() {
    let source = "ldi r20,0x33 | sts TCNT1+1,r20 | sts TCNT1,r1 | ldi r20,0x44 | sts OCR1A+1,r20 | lds r16,OCR1A+1
        lds r0,TCNT1 | sts OCR1A,r20 | lds r17,OCR1A+1 | sts OCR1B+1,r20 | lds r18,TCNT1+1";
    assert_eq!(Chip::program(MEGA, source, &[]).results(), [0, 0x33, 0x44]);
}

#[test]
fn an_edge_is_captured_and_the_noise_canceller_drops_a_glitch() {
    let mut chip = Chip::idle(MEGA);
    chip.set(&[("TCCR1B", 0x41)]);
    chip.wait(1000);
    chip.drive("PB0", true);
    chip.expect_set_after(3, "TIFR1", 0x20);
    assert_eq!(chip.get_word("ICR1"), 1003);

    chip.set(&[("TCCR1B", 0x81), ("TIFR1", 0x20)]);
    chip.drive("PB0", false);
    chip.wait(2);
    chip.drive("PB0", true);
    chip.wait(20);
    chip.drive("PB0", false);
    chip.expect_set_after(7, "TIFR1", 0x20);
    assert_eq!(chip.get_word("ICR1"), 1032);
}

#[test]
fn a_timer_counts_edges_on_its_pin() {
    let mut chip = Chip::idle(MEGA);
    chip.set(&[("TCCR0B", 7)]);
    for edge in 0..9 {
        chip.drive("PD4", edge % 2 == 0);
        chip.wait(3);
    }
    assert_eq!(chip.get("TCNT0"), 5);
}

#[test]
fn the_prescaler_runs_free_until_it_is_reset_or_held() {
    let mut chip = Chip::idle(MEGA);
    chip.wait(50);
    chip.set(&[("TCCR0B", 3)]);
    chip.expect_set_after(14, "TCNT0", 1);
    chip.wait(30);
    chip.set(&[("GTCCR", 0x81)]);
    chip.wait(1000);
    chip.set(&[("GTCCR", 0)]);
    chip.expect_set_after(64, "TCNT0", 2);
    chip.set(&[("PRR", 0x20)]);
    chip.wait(1000);
    chip.set(&[("PRR", 0)]);
    chip.expect_set_after(64, "TCNT0", 1);
}

#[test]
fn the_asynchronous_timer_follows_its_crystal() {
    let mut chip = Chip::idle(MEGA);
    chip.set(&[("ASSR", 0x20), ("TCCR2B", 1)]);
    assert_eq!(chip.get("ASSR"), 0x21);
    chip.expect_set_after(16_000_000 / 128, "TIFR2", 0x01);
    assert_eq!(chip.get("ASSR"), 0x20);
}

#[test]
fn the_high_speed_timers_run_from_the_pll() {
    let mut chip = Chip::idle(TINY);
    chip.set(&[("DDRB", 0x03), ("OCR1C", 199), ("OCR1A", 40), ("TCCR1", 0x52)]);
    assert_eq!((chip.wave("PB1", 2000), chip.wave("PB0", 2000)), ((80, 400), (320, 400)));
    chip.set(&[("PLLCSR", 0x02)]);
    chip.expect_set_after(1600, "PLLCSR", 0x01);
    chip.set(&[("PLLCSR", 0x06)]);
    assert_eq!(chip.wave("PB1", 2000), (20, 100));

    let mut chip = Chip::idle("atmega32u4");
    chip.set(&[
        ("DDRC", 0x80),
        ("TC4H", 3),
        ("OCR4C", 232),
        ("TC4H", 1),
        ("OCR4A", 44),
        ("TCCR4A", 0x82),
        ("TCCR4B", 1),
    ]);
    assert_eq!(chip.wave("PC7", 5000), (301, 1001));
    chip.set(&[("TCCR4D", 1)]);
    assert_eq!(chip.wave("PC7", 9000), (600, 2000));
}

#[test]
fn tca_makes_waves_whole_and_split() {
    // Port A's direction, then PER = 999 and CMP0 = 250.
    let setup = [("400", 0xff), ("a26", 231), ("a27", 3), ("a28", 250), ("a29", 0)];
    for (mode, wave) in [(0x11, (251, 502)), (0x13, (250, 1000)), (0x17, (500, 1998))] {
        let mut chip = Chip::idle(XT);
        chip.set(&setup);
        chip.set(&[("a01", mode), ("a00", 1)]);
        assert_eq!(chip.wave("PA0", 9000), wave, "{mode:#x}");
    }
    let mut chip = Chip::idle(XT);
    chip.set(&setup);
    chip.set(&[("a01", 0x13), ("a00", 3)]);
    chip.expect_set_after(2000, "a0b", 0x01);
    chip.set(&[("a38", 100), ("a39", 0)]);
    assert_eq!((chip.get("a28"), chip.get("a06")), (250, 0x02));
    assert_eq!((chip.wave("PA0", 9000), chip.get("a06")), ((200, 2000), 0));

    let mut chip = Chip::idle(XT);
    chip.set(&[
        ("420", 0xff),
        ("5e4", 1),
        ("a03", 1),
        ("a26", 99),
        ("a28", 30),
        ("a29", 64),
        ("a01", 0x11),
        ("a00", 1),
    ]);
    assert_eq!((chip.wave("PB0", 1000), chip.wave("PB3", 1000)), ((30, 100), (64, 256)));
}

#[test]
fn tcb_interrupts_periodically_and_makes_pwm() {
    let mut chip = Chip::idle(XT);
    chip.set(&[("a8c", 0xe7), ("a8d", 3), ("a80", 3)]);
    chip.expect_set_after(2000, "a86", 1);
    chip.set(&[("400", 0x04), ("a81", 0x17), ("a8c", 99), ("a8d", 25), ("a00", 0x05), ("a80", 5)]);
    assert_eq!(chip.wave("PA2", 3000), (100, 400));
}
