//! The two ways in which AVR parts are classed: by instruction set for toolchains, and by CPU design for timing.

/// A CPU design. Parts with the same core take the same cycles for the same instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Core {
    /// AVR, AVRe and AVRe+: the AT90, and most ATmega and ATtiny parts.
    Classic,
    /// AVRxm: the XMEGA parts.
    Xmega,
    /// AVRxt: tinyAVR 0, 1 and 2, megaAVR 0 and AVR Dx.
    Xt,
    /// AVRrc: the parts with 16 registers.
    Reduced,
}

/// avr-gcc's class of a part. The value is the number in the low seven bits of an ELF file's flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Architecture {
    /// No RAM, and a stack in hardware.
    Avr1 = 1,
    /// Up to 8 KiB of flash.
    Avr2 = 2,
    /// `Avr2` with `movw`.
    Avr25 = 25,
    /// Up to 64 KiB of flash.
    Avr3 = 3,
    /// `Avr3` with 128 KiB of flash.
    Avr31 = 31,
    /// `Avr3` with `movw`.
    Avr35 = 35,
    /// Up to 8 KiB of flash, with a multiplier.
    Avr4 = 4,
    /// Up to 64 KiB of flash, with a multiplier.
    Avr5 = 5,
    /// `Avr5` with 128 KiB of flash.
    Avr51 = 51,
    /// `Avr5` with a three-byte program counter.
    Avr6 = 6,
    /// Sixteen registers.
    Tiny = 100,
    /// XMEGA with up to 64 KiB of flash.
    Xmega2 = 102,
    /// All of flash is visible in the data space.
    Xmega3 = 103,
    /// XMEGA with up to 128 KiB of flash.
    Xmega4 = 104,
    /// `Xmega4` with more than 64 KiB of data space.
    Xmega5 = 105,
    /// XMEGA with a three-byte program counter.
    Xmega6 = 106,
    /// `Xmega6` with more than 64 KiB of data space.
    Xmega7 = 107,
}

impl Architecture {
    /// Every architecture.
    pub const ALL: [Architecture; 17] = {
        use Architecture::*;
        [
            Avr1, Avr2, Avr25, Avr3, Avr31, Avr35, Avr4, Avr5, Avr51, Avr6, Tiny, Xmega2, Xmega3, Xmega4, Xmega5,
            Xmega6, Xmega7,
        ]
    };

    /// The number in an ELF file's flags.
    pub fn number(self) -> u8 {
        self as u8
    }

    /// The architecture with this number.
    pub fn numbered(number: u8) -> Option<Architecture> {
        Self::ALL.into_iter().find(|architecture| architecture.number() == number)
    }

    /// The name that `-mmcu` takes, which is also that of avr-libc's library folder.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avr1 => "avr1",
            Self::Avr2 => "avr2",
            Self::Avr25 => "avr25",
            Self::Avr3 => "avr3",
            Self::Avr31 => "avr31",
            Self::Avr35 => "avr35",
            Self::Avr4 => "avr4",
            Self::Avr5 => "avr5",
            Self::Avr51 => "avr51",
            Self::Avr6 => "avr6",
            Self::Tiny => "avrtiny",
            Self::Xmega2 => "avrxmega2",
            Self::Xmega3 => "avrxmega3",
            Self::Xmega4 => "avrxmega4",
            Self::Xmega5 => "avrxmega5",
            Self::Xmega6 => "avrxmega6",
            Self::Xmega7 => "avrxmega7",
        }
    }

    /// The core of most parts in the class.
    pub(super) fn core(self) -> Core {
        match self {
            Self::Tiny => Core::Reduced,
            Self::Xmega3 => Core::Xt,
            Self::Xmega2 | Self::Xmega4 | Self::Xmega5 | Self::Xmega6 | Self::Xmega7 => Core::Xmega,
            _ => Core::Classic,
        }
    }
}
