//! Random programs leave the engines, and simavr, in the same state at the same cycle.
//!
//! `WHITTLE_SEEDS=5000` runs more of them.

use std::process::Command;

use fastrand::Rng;
use whittle_sim::{Device, Engine, Firmware, Machine, Stop};

use crate::rig::{scratch, tool};
use crate::stream::{END, START, Stream};

const PARTS: [&str; 6] = ["atmega328p", "attiny85", "atmega2560", "atmega4809", "atxmega128a1u", "atmega32u4"];

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("WHITTLE_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

fn state(machine: &Machine) -> impl PartialEq + std::fmt::Debug {
    let counts = (machine.cycles(), machine.instructions(), machine.marked_cycles(), machine.stack_bytes());
    (machine.pc(), counts, machine.sreg(), machine.stack_pointer(), *machine.registers())
}

/// Runs both engines in slices of random length. After a stop, and now and then, both are sent on from a random place.
fn compare_engines(
    label: &str,
    device: Device,
    flash: &[u8],
    places: std::ops::Range<i32>,
    random: &mut Rng,
) -> Machine {
    let jit = if random.u8(..4) == 0 { Engine::Jit } else { Engine::EagerJit };
    let mut machines = [Engine::Interpreter, jit].map(|engine| {
        let mut machine = Machine::new(device, &Firmware::from_flash(flash)).unwrap();
        machine.set_engine(engine);
        // A slow clock makes short work of flash and EEPROM writes.
        machine.set_frequency(100_000);
        machine
    });
    for slice in 0..150 {
        let cycles = random.u64(1..1500);
        let stops = machines.each_mut().map(|machine| machine.run(cycles));
        let [interpreted, translated] = &mut machines;
        assert_eq!((stops[1], state(translated)), (stops[0], state(interpreted)), "{label}, slice {slice}");
        assert!(translated.ram(device.ram_start) == interpreted.ram(device.ram_start), "{label}, slice {slice}: RAM");
        assert!(translated.flash() == interpreted.flash(), "{label}, slice {slice}: flash");
        for address in 0x20..0x60 {
            assert_eq!(translated.peek(address), interpreted.peek(address), "{label}, slice {slice}: {address:#x}");
        }
        if stops[0] != Stop::CycleLimit || random.bool() {
            let (pc, mut registers) = (2 * random.i32(places.clone()) as u32, std::array::from_fn(|_| random.u8(..)));
            [27, 29, 31].into_iter().for_each(|high| registers[high] = (device.ram_start >> 8) as u8 + 1);
            for machine in &mut machines {
                if stops[0] == Stop::EndlessSleep || slice % 50 == 49 {
                    machine.reset();
                }
                machine.set_pc(pc);
                machine.set_stack_pointer(device.ram_end() - 100);
                *machine.registers_mut() = registers;
            }
        }
    }
    let [_, translated] = machines;
    translated
}

#[test]
fn engines_agree_on_streams_with_interrupts_and_self_programming() {
    let (mut interrupted, mut reprogrammed, mut instructions) = (0, 0, 0);
    for seed in seeds(60) {
        let (random, device) = (&mut Rng::with_seed(seed), Device::named(PARTS[seed as usize % PARTS.len()]).unwrap());
        let flash = Stream::generate(random, device, false);
        let machine = compare_engines(&format!("seed {seed}"), device, &flash, START..END, random);
        interrupted += u32::from(machine.ram(device.ram_start)[1] != 0);
        reprogrammed += u32::from(machine.flash() != flash);
        instructions += machine.instructions();
    }
    assert!(
        interrupted >= 20 && reprogrammed >= 3 && instructions > 1_000_000,
        "{interrupted} {reprogrammed} {instructions}"
    );
}

#[test]
fn random_bytes_run_alike_and_never_crash_the_host() {
    for seed in seeds(36) {
        let (random, device) = (&mut Rng::with_seed(seed), Device::named(PARTS[seed as usize % PARTS.len()]).unwrap());
        let flash: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(8192).collect();
        compare_engines(&format!("seed {seed}"), device, &flash, 0..4096, random);
    }
}

#[test]
fn random_register_writes_never_crash_the_host() {
    for seed in seeds(24) {
        let (random, device) = (&mut Rng::with_seed(seed), Device::named(PARTS[seed as usize % PARTS.len()]).unwrap());
        // lds r0, address; rjmp .-6
        let mut machine = Machine::new(device, &Firmware::from_flash(&[0x00, 0x90, 0, 0, 0xfd, 0xcf])).unwrap();
        let pins: Vec<_> = machine.pins().collect();
        let modules = [0x000, 0x400, 0x5e0, 0x800, 0xa00, 0xa20, 0xa80];
        for _ in 0..3000 {
            let address = match device.io_offset() {
                0 => random.choice(modules).unwrap() + random.u16(..0x20),
                offset => random.u16(offset..device.ram_start.min(0x140)),
            };
            machine.poke(address, random.u8(..));
            machine.write_flash(2, &address.to_le_bytes());
            machine.set_sreg(0);
            pins.get(random.usize(..100)).into_iter().for_each(|&pin| machine.drive_pin(pin, Some(random.bool())));
            (0..machine.usart_count().min(1)).for_each(|usart| machine.send_to_usart(usart, b"x"));
            assert_eq!(machine.run_cycles(random.u64(..30)), Ok(()), "seed {seed}");
        }
    }
}

#[test]
#[ignore = "needs cc and libsimavr-dev"]
fn pure_streams_match_simavr() {
    let (referee, image) = (scratch("simavr-state"), scratch("stream.bin"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sim/simavr_state.c");
    tool(Command::new("cc").args([source, "-lsimavr", "-o"]).arg(&referee));
    for seed in seeds(300) {
        let device = Device::named(["atmega328p", "atmega1284p", "atmega2560"][seed as usize % 3]).unwrap();
        let flash = Stream::generate(&mut Rng::with_seed(seed), device, true);
        std::fs::write(&image, &flash).unwrap();
        let mut machine = Machine::new(device, &Firmware::from_flash(&flash)).unwrap();
        machine.set_engine(Engine::EagerJit);
        assert_eq!(machine.run(100_000), Stop::EndlessLoop, "seed {seed}");

        let bytes = machine.registers().iter().chain(machine.ram(device.ram_start)).map(|byte| format!("{byte:02x}"));
        let ours = format!(
            "{} {} {} {} {}\n",
            machine.cycles(),
            machine.pc(),
            machine.sreg(),
            machine.stack_pointer(),
            String::from_iter(bytes)
        );
        let arguments = [device.name.into(), machine.instructions().to_string(), device.ram_start.to_string()];
        let theirs = tool(Command::new(&referee).arg(&image).args(arguments));
        assert!(ours == theirs, "seed {seed}:\n{}\n{}", &ours[..100], &theirs[..100]);
    }
}
