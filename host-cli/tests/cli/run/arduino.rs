//! A sketch on the real Arduino core, built by avr-gcc.

use std::fs;

use super::Project;

/// Where Debian's `arduino-core-avr` puts it.
const ARDUINO: &str = "/usr/share/arduino/hardware/arduino/avr";
const FOLDERS: [&str; 5] =
    ["cores/arduino", "variants/standard", "libraries/Wire/src", "libraries/Wire/src/utility", "libraries/EEPROM/src"];
const SOURCES: &str = "main.cpp abi.cpp hooks.c wiring.c wiring_analog.c wiring_digital.c HardwareSerial.cpp HardwareSerial0.cpp Print.cpp Stream.cpp Wire.cpp twi.c";

/// In the waveform's unit of 100 ps.
const CYCLE: u64 = 625;

#[test]
#[ignore = "needs avr-gcc and arduino-core-avr"]
fn a_sketch_behaves_and_its_periods_are_exact() {
    let project = Project::new("arduino", "");
    project.write("sketch.cpp", include_str!("sketch.cpp"));
    let folders = FOLDERS.map(|folder| format!("{ARDUINO}/{folder}"));
    let find = |name| {
        folders.iter().map(|folder| format!("{folder}/{name}")).find(|path| fs::exists(path).unwrap()).expect(name)
    };
    let (includes, sources) = (folders.join(" -I"), SOURCES.split(' ').map(find).collect::<Vec<_>>().join(" "));
    project.succeed(&format!(
        "avr-gcc -mmcu=atmega328p -Os -w -std=gnu++11 -std=gnu11 -fno-exceptions -ffunction-sections -fdata-sections -Wl,--gc-sections \
         -DF_CPU=16000000 -I{includes} sketch.cpp {sources} -o sketch.elf"
    ));

    let outcome = project.run_with("whittle run sketch.elf --vcd a.vcd --max-cycles 20000000", b"41\n");
    assert_eq!((outcome.status, outcome.output.as_str()), (124, "1234\r\n2\r\n42\r\n10\r\n"), "{}", outcome.errors);
    assert!(!outcome.errors.contains("warning"), "{}", outcome.errors);
    let gaps = |pin| Vec::from_iter(project.edges("a.vcd", pin).windows(2).map(|pair| (pair[1] - pair[0]) / CYCLE));
    assert_eq!(gaps("PB5"), [125 * 256 * 64; 7]);
    assert_eq!(gaps("PB1")[1..5], [382 * 64, 128 * 64, 382 * 64, 128 * 64]);
}
