//! What the compiler, the linker and the simulator need to know about an AVR part.
//!
//! The facts are in `table.rs`, which `cargo xtask devices` generates. Parts that differ only in name share a row, which
//! keeps the table small enough for a compiler that itself runs on a microcontroller.

mod architecture;
#[rustfmt::skip]
mod table;

pub use architecture::{Architecture, Core};

/// One AVR part, or the largest part of an architecture when only the architecture was named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device {
    /// The name in lower case, as `-mmcu` takes it.
    pub name: &'static str,
    /// avr-gcc's class of the part.
    pub architecture: Architecture,
    /// Size of the program memory, boot section included.
    pub flash_bytes: u32,
    /// Data address of the first byte of internal RAM.
    pub ram_start: u16,
    /// Size of the internal RAM.
    pub ram_bytes: u16,
    /// Size of the EEPROM.
    pub eeprom_bytes: u16,
    /// Number of fuse bytes.
    pub fuse_bytes: u8,
    /// Number of interrupt vectors, reset included.
    pub vector_count: u8,
    /// Size of one vector: 2 for `rjmp`, 4 for `jmp`.
    pub vector_bytes: u8,
    traits: u8,
}

/// The stack pointer has no high byte that software may touch.
const SP8: u8 = 1;
/// `xch`, `las`, `lac` and `lat` exist.
const RMW: u8 = 2;
/// The part lacks the `jmp` and `call` that its architecture has.
const SHORT_CALLS: u8 = 4;
/// The core is AVRxt, whatever the architecture.
const XT: u8 = 8;
/// Skipping a two-word instruction can go wrong.
const SKIP_BUG: u8 = 16;
/// All of flash appears in the data space at 0x4000.
const MAPPED_4000: u8 = 32;
/// All of flash appears in the data space at 0x8000.
const MAPPED_8000: u8 = 64;

impl Device {
    /// Finds a part such as `ATmega328P`, or an architecture such as `avr5`, in any letter case.
    pub fn named(name: &str) -> Option<Device> {
        Self::all().find(|device| device.name.eq_ignore_ascii_case(name))
    }

    /// Every known part and architecture.
    pub fn all() -> impl Iterator<Item = Device> {
        table::ROWS.iter().flat_map(|row| row.name.split(' ').map(|name| Device { name, ..*row }))
    }

    /// Whether this stands for a whole architecture, so that its memory sizes are only upper bounds.
    pub fn is_generic(&self) -> bool {
        self.name == self.architecture.name()
    }

    /// The CPU design, which decides instruction timing.
    pub fn core(&self) -> Core {
        if self.has(XT) { Core::Xt } else { self.architecture.core() }
    }

    /// `mul`, `muls`, `mulsu` and the `fmul` family.
    pub fn has_mul(&self) -> bool {
        use Architecture::*;
        !matches!(self.architecture, Avr1 | Avr2 | Avr25 | Avr3 | Avr31 | Avr35 | Tiny)
    }

    /// `movw`, and with it `lpm Rd, Z` and `lpm Rd, Z+`.
    pub fn has_movw(&self) -> bool {
        use Architecture::*;
        !matches!(self.architecture, Avr1 | Avr2 | Avr3 | Avr31 | Tiny)
    }

    /// `jmp` and `call`.
    pub fn has_jmp(&self) -> bool {
        use Architecture::*;
        !matches!(self.architecture, Avr1 | Avr2 | Avr25 | Avr4 | Tiny) && !self.has(SHORT_CALLS)
    }

    /// `elpm`, and with it RAMPZ. The forms with operands also need [`has_movw`](Self::has_movw).
    pub fn has_elpm(&self) -> bool {
        use Architecture::*;
        matches!(self.architecture, Avr31 | Avr51 | Avr6 | Xmega4 | Xmega5 | Xmega6 | Xmega7)
    }

    /// `eijmp` and `eicall`, and with them EIND and a three-byte program counter.
    pub fn has_eijmp(&self) -> bool {
        matches!(self.architecture, Architecture::Avr6 | Architecture::Xmega6 | Architecture::Xmega7)
    }

    /// `xch`, `las`, `lac` and `lat`.
    pub fn has_rmw(&self) -> bool {
        self.has(RMW)
    }

    /// RAMPZ, which extends Z for `elpm`.
    pub fn has_rampz(&self) -> bool {
        self.has_elpm()
    }

    /// RAMPD, RAMPX and RAMPY. On these parts RAMPZ extends data accesses too, so it must be zero outside `elpm`.
    pub fn has_rampd(&self) -> bool {
        matches!(self.architecture, Architecture::Xmega5 | Architecture::Xmega7)
    }

    /// Whether SPH is absent, so that software must write SPL alone.
    pub fn has_8_bit_stack_pointer(&self) -> bool {
        self.has(SP8)
    }

    /// Whether an erratum forbids skipping a two-word instruction.
    pub fn has_skip_bug(&self) -> bool {
        self.has(SKIP_BUG)
    }

    /// Bytes that a call pushes.
    pub fn return_address_bytes(&self) -> u8 {
        if self.has_eijmp() { 3 } else { 2 }
    }

    /// What to add to an `in` or `out` address to get the data address of the same register.
    pub fn io_offset(&self) -> u16 {
        if self.core() == Core::Classic { 0x20 } else { 0 }
    }

    /// The data address of the first byte of flash, on parts where `ld` reaches all of it.
    pub fn mapped_flash(&self) -> Option<u16> {
        if self.has(MAPPED_4000) { Some(0x4000) } else { self.has(MAPPED_8000).then_some(0x8000) }
    }

    /// Data address of the last byte of internal RAM, where the stack starts.
    pub fn ram_end(&self) -> u16 {
        self.ram_start.wrapping_add(self.ram_bytes).wrapping_sub(1)
    }

    fn has(&self, wanted: u8) -> bool {
        self.traits & wanted != 0
    }
}

impl Default for Device {
    /// The ATmega328P, which is what no part named anywhere means.
    fn default() -> Self {
        Device { name: "atmega328p", ..table::ROWS[table::DEFAULT_ROW] }
    }
}

/// A row of the table. `names` lists the parts that share it, with spaces between them.
const fn row(
    names: &'static str,
    architecture: Architecture,
    flash_bytes: u32,
    (ram_start, ram_bytes): (u16, u16),
    (eeprom_bytes, fuse_bytes): (u16, u8),
    (vector_count, vector_bytes): (u8, u8),
    traits: u8,
) -> Device {
    Device {
        name: names,
        architecture,
        flash_bytes,
        ram_start,
        ram_bytes,
        eeprom_bytes,
        fuse_bytes,
        vector_count,
        vector_bytes,
        traits,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(name: &str) -> (u8, Core, u32, u16, u16, u8, u8) {
        let part = Device::named(name).unwrap();
        let number = part.architecture.number();
        (number, part.core(), part.flash_bytes, part.ram_start, part.ram_end(), part.vector_count, part.vector_bytes)
    }

    #[test]
    fn parts_match_their_datasheets() {
        assert_eq!(facts("ATmega328P"), (5, Core::Classic, 32768, 0x100, 0x8ff, 26, 4));
        assert_eq!(facts("atmega2560"), (6, Core::Classic, 262_144, 0x200, 0x21ff, 57, 4));
        assert_eq!(facts("attiny45"), (25, Core::Classic, 4096, 0x60, 0x15f, 15, 2));
        assert_eq!(facts("atmega4809"), (103, Core::Xt, 49152, 0x2800, 0x3fff, 40, 4));
        assert_eq!(facts("atxmega128a1"), (107, Core::Xmega, 139_264, 0x2000, 0x3fff, 125, 4));
        assert_eq!(facts("attiny10"), (100, Core::Reduced, 1024, 0x40, 0x5f, 11, 2));
        assert_eq!(Device::named("atmega328p"), Some(Device::default()));
    }

    #[test]
    fn parts_differ_from_their_architecture_where_the_silicon_does() {
        let part = |name| Device::named(name).unwrap();
        assert!(part("attiny13a").has_8_bit_stack_pointer() && !part("attiny45").has_8_bit_stack_pointer());
        assert!(part("attiny1614").has_jmp() && !part("attiny814").has_jmp());
        assert_eq!(part("attiny814").mapped_flash(), Some(0x8000));
        assert_eq!(part("atmega4809").mapped_flash(), Some(0x4000));
        assert_eq!((part("avr128db28").mapped_flash(), part("avr128db28").core()), (None, Core::Xt));
    }

    #[test]
    fn every_name_finds_itself_and_nothing_else_is_found() {
        assert!(Device::all().all(|device| Device::named(device.name) == Some(device)));
        assert!(Architecture::ALL.iter().all(|class| Device::named(class.name()).unwrap().is_generic()));
        assert_eq!(Device::named(""), None);
        assert_eq!(Device::named("atmega328 atmega328p"), None);
    }
}
