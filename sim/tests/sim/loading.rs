//! Reading ELF and HEX files, sound and otherwise.

use whittle_sim::{Device, Firmware, Lines, Machine, Stop};

use crate::rig::link;

const HEX: &str = ":0600000087E0F894FFCF39\n:00000001FF\n";

fn elf(part: &str, more: &str) -> Vec<u8> {
    link(
        Device::named(part).unwrap(),
        &format!(".text\n.global main\nmain: lds r24,value\nclr r25\nret\n.data\nvalue: .byte 9\n{more}"),
    )
}

fn complaint(file: &[u8]) -> String {
    Machine::load(file).err().expect("the file was accepted").to_string()
}

#[test]
fn hex_is_read_in_any_dress() {
    for text in [HEX.into(), HEX.replace('\n', "\r\n"), HEX.to_lowercase(), format!("\u{feff}\n\t{}", HEX.trim_end())] {
        assert_eq!(Machine::load(text.as_bytes()).unwrap().run(100), Stop::Exited(7), "{text:?}");
    }
}

#[test]
fn the_part_and_the_eeprom_come_from_the_elf() {
    let mut machine = Machine::load(&elf("attiny84", ".section .eeprom,\"aw\",@progbits\n.byte 1, 2")).unwrap();
    assert_eq!((machine.device().name, machine.run(1000)), ("attiny84", Stop::Exited(9)));
    assert_eq!(machine.eeprom()[..3], [1, 2, 0xff]);
}

#[test]
fn each_flaw_is_named() {
    let sound = elf("atmega328p", "");
    let patched = |at: usize, byte| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    for (file, cause) in [
        (Vec::new(), "the file is empty"),
        (b"int main;".into(), "neither ELF nor Intel HEX"),
        (HEX.replace("39", "38").into(), "line 1 of the HEX file: invalid checksum"),
        (HEX[..24].into(), "no end-of-file record"),
        (HEX[24..].into(), "holds no code"),
        (format!(":020000040070{:02X}\n{HEX}", 0x8a).into(), "too large for any AVR"),
        (format!(":020000040001F9\n{HEX}").into(), "too large for atmega328p: it needs 65542 bytes of flash"),
        (sound[..sound.len() / 2].into(), "truncated or corrupt"),
        (patched(18, 62), "for machine 62, not for AVR"),
        (patched(16, 1), "not linked"),
    ] {
        assert!(complaint(&file).contains(cause), "{:?} lacks {cause:?}", complaint(&file));
    }
    let on = |part, file: &[u8]| {
        Machine::new(Device::named(part).unwrap(), &Firmware::parse(file).unwrap()).err().unwrap().to_string()
    };
    assert!(on("atmega328p", &elf("atmega2560", ".zero 3000")).contains("bytes of RAM, and the part has 2048"));
    assert!(on("atmega2560", &sound).contains("outside the RAM of atmega2560"));
    assert!(on("attiny10", HEX.as_bytes()).contains("16-register core"));
}

#[test]
fn damaged_files_never_crash_the_host() {
    let (sound, random) = (elf("atmega328p", ""), &mut fastrand::Rng::with_seed(1));
    for length in (0..sound.len()).step_by(7) {
        assert!(Machine::load(&sound[..length]).is_err(), "cut to {length}");
    }
    for round in 0..1500 {
        let mut file = if round % 5 == 0 { HEX.into() } else { sound.clone() };
        for _ in 0..3 {
            let at = random.usize(..file.len());
            file[at] = random.choice([0, 0x80, 0xff, round as u8]).unwrap();
        }
        Lines::parse(&file);
        if let (Ok(firmware), Ok(mut machine)) = (Firmware::parse(&file), Machine::load(&file)) {
            machine.run(500);
            machine.backtrace(firmware.symbols());
        }
    }
}
