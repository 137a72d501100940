//! How runs end: exits, hangs and faults.

use whittle_sim::{Device, FaultKind, Firmware, Machine, Stop};

use crate::rig::Chip;

fn stop_of(source: &str) -> Stop {
    Chip::program("atmega328p", source, &[]).finish()
}

#[test]
fn only_the_end_of_exit_is_an_exit() {
    assert_eq!(stop_of("ldi r24,37"), Stop::Exited(37));
    assert_eq!(stop_of("clr r24 | cli | 1: rjmp 1b"), Stop::EndlessLoop);
    assert_eq!(stop_of("sei | 1: nop | rjmp 1b"), Stop::EndlessLoop);
    assert_eq!(stop_of("1: sbis io_TIFR0,0 | rjmp 1b"), Stop::EndlessLoop);
    assert_eq!(stop_of("1: inc r0 | rjmp 1b"), Stop::CycleLimit);
    assert_eq!([0, 256, -1, 37].map(|value| Stop::Exited(value).exit_status()), [0, 1, 255, 37]);
}

#[test]
fn without_symbols_only_the_last_code_is_exit() {
    let bare = |source| {
        let flash = Chip::program("atmega328p", source, &[]).flash().to_vec();
        Machine::new(Device::default(), &Firmware::from_flash(&flash)).unwrap().run(10_000)
    };
    assert_eq!(bare("lds r24,value | .data | value: .byte 5, 0, 0xf8, 0x94, 0xff, 0xcf, 1 | .text"), Stop::Exited(5));
    assert_eq!(bare("clr r24 | cli | 1: rjmp 1b"), Stop::EndlessLoop);
    let halt_then_code = Firmware::from_flash(&[0xf8, 0x94, 0xff, 0xcf, 0x08, 0x95]);
    assert_eq!(Machine::new(Device::default(), &halt_then_code).unwrap().run(100), Stop::EndlessLoop);
}

#[test]
fn each_fault_is_named() {
    for (source, kind) in [
        (".word 0x0001", FaultKind::BadOpcode { word: 1 }),
        ("ldi r30,0 | ldi r31,0x30 | ijmp", FaultKind::BadJump { target: 0x6000 }),
        ("ldi r20,0x30 | push r20 | push r20 | ret", FaultKind::BadJump { target: 0x6060 }),
        ("lds r0,0x900", FaultKind::BadRead { address: 0x900 }),
        ("ldi r28,0xff | ldi r29,0x08 | std Y+1,r0", FaultKind::BadWrite { address: 0x900 }),
        ("1: pop r0 | rjmp 1b", FaultKind::StackOutsideRam { pointer: 0x8ff }),
        ("1: push r0 | rjmp 1b", FaultKind::StackOutsideRam { pointer: 0xff }),
    ] {
        assert_eq!(stop_of(source), Stop::Fault(kind), "{source}");
    }
    let message = Chip::program("attiny85", ".word 0x9c00", &[]).finish().to_string();
    assert_eq!(message, "bad opcode: this part has no `mul` instruction");
}

#[test]
fn the_stack_may_be_moved_into_static_data_but_not_grow_there() {
    let statics = ".lcomm area,1024 | sts area,r1";
    let overflow = Stop::Fault(FaultKind::StackOverflow { static_end: 0x500 });
    let set = "in r0,io_SREG | cli | out 0x3e,r29 | out io_SREG,r0 | out 0x3d,r28";
    let frame = |bytes| {
        format!("{statics} | in r28,0x3d | in r29,0x3e | subi r28,lo8({bytes}) | sbci r29,hi8({bytes}) | {set}")
    };
    assert_eq!(stop_of(&format!("{statics} | 1: rcall 1b")), overflow);
    assert_eq!(stop_of(&frame(1023)), overflow);

    let mut chip = Chip::program("atmega328p", &frame(1022), &[]);
    chip.results::<0>();
    assert_eq!(chip.stack_bytes(), 1024);

    let task = format!(
        "{statics} | ldi r28,lo8(area+1023) | ldi r29,hi8(area+1023) | {set} | push r0 | sbiw r28,40 | {set} | push r0"
    );
    let mut chip = Chip::program("atmega328p", &task, &[]);
    chip.results::<0>();
    assert_eq!(chip.stack_bytes(), 2);
}

#[test]
fn a_backtrace_passes_through_calls_tail_calls_and_interrupts() {
    let function =
        |name: &str, body: &str| format!(".type {name},@function | {name}: {body} | .size {name},.-{name}\n");
    let functions = [
        function("outer", "push r0 | rcall stale | rcall tail | ret"),
        function("stale", "rcall inner | ret"),
        function("tail", "rcall .+0 | sei | rjmp waits | ret"),
        function("waits", "nop | nop | ret"),
        function("inner", "ret"),
        function("crash", "lds r0,0x1000 | ret"),
    ];
    let mut chip = Chip::program(
        "atmega328p",
        "rcall outer",
        &[(3, &format!("push r0 | rcall crash | reti | {}", functions.concat()))],
    );
    chip.interrupt_constantly(Some(3));
    assert!(matches!(chip.finish(), Stop::Fault(_)));
    let symbols = chip.firmware.symbols();
    let names: Vec<_> = chip.backtrace(symbols).into_iter().map(|address| symbols.describe(address)).collect();
    assert_eq!(names[..5], ["crash", "__vector_3+0x2", "waits", "outer+0x4", "main"]);
}
