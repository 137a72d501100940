//! The host's registers and instruction forms, the ways out of a trace, and the gateway to and from Rust.
//!
//! | Host register | Holds |
//! |---|---|
//! | `rbp` | the address of the [`Cpu`], plus a bias that keeps offsets short |
//! | `r15` | the counter of cycles and instructions |
//! | `r13`, `r14` | checked data addresses, from X or Z and from Y |
//! | `rcx` | whether an earlier byte of a wide result was not zero, or the stack pointer |
//! | `rax`, `rdx` | scratch |
//! | the others | one AVR register each, zero-extended |

use std::mem::offset_of;

use dynasmrt::{DynasmApi, SimpleAssembler};

use super::flags::Flags;
use super::frame::COUNTER_SHIFT;
use super::trace::{End, Trace};
use crate::chip::Chip;
use crate::cpu::Cpu;

/// Assembles x86-64 instructions at the end of `$owner.code`.
macro_rules! x64 {
    ($owner:ident $($instructions:tt)*) => {
        dynasmrt::dynasm!($owner.code ; .arch x64 $($instructions)*)
    };
}
pub(super) use x64;

pub(super) const RAX: u8 = 0;
pub(super) const RCX: u8 = 1;
pub(super) const RDX: u8 = 2;
pub(super) const ADDRESS_CACHES: [u8; 2] = [13, 14];

/// The AVR registers that compilers use most, and the host registers that hold them.
const RESIDENTS: [(u8, u8); 8] = [(24, 3), (25, 6), (18, 7), (19, 8), (20, 9), (22, 10), (30, 11), (31, 12)];

const BIAS: i32 = 128;

/// The offsets of the CPU's fields from `rbp`.
pub(super) mod at {
    use super::{BIAS, Cpu, offset_of};

    macro_rules! offsets {
        ($($name:ident: $($field:ident).+;)*) => {
            $(pub const $name: i32 = offset_of!(Cpu, $($field).+) as i32 - BIAS;)*
        };
    }

    offsets! {
        RESULT: frame.result;
        CARRY: frame.carry;
        HALF_CARRY: frame.half_carry;
        TRANSFER: frame.transfer;
        INTERRUPTS: frame.interrupts;
        ONE: frame.one;
        COUNTER: frame.counter;
        CODE: frame.code;
        ENTRIES: frame.entries;
        FLASH: frame.flash;
        STACK_POINTER: stack.pointer;
        WINDOW_START: stack.window_start;
        WINDOW_BYTES: stack.window_bytes;
        INTERRUPT_WAITING: interrupt_waiting;
        PC: progress.pc;
        DATA: data;
    }
}

fn slot(register: u8) -> i8 {
    (offset_of!(Cpu, frame.registers) as i32 - BIAS + 4 * i32::from(register)) as i8
}

/// The host register that an AVR register lives in, if any.
pub(super) fn home(register: u8) -> Option<u8> {
    RESIDENTS.iter().find(|resident| resident.0 == register).map(|resident| resident.1)
}

/// Why translated code has handed back. The program counter is at the next instruction to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Untranslated,
    OutOfTime,
    Slow,
    Idle,
}

impl Exit {
    pub const ALL: [Exit; 4] = [Exit::Untranslated, Exit::OutOfTime, Exit::Slow, Exit::Idle];
}

/// The low four bits of a conditional jump's opcode.
#[derive(Clone, Copy)]
pub(super) struct Condition(u8);

impl Condition {
    pub const OVERFLOW: Condition = Condition(0x0);
    pub const BELOW: Condition = Condition(0x2);
    pub const ZERO: Condition = Condition(0x4);
    pub const SIGN: Condition = Condition(0x8);
    pub const ODD_PARITY: Condition = Condition(0xb);
    pub const LESS: Condition = Condition(0xc);
}

impl std::ops::Not for Condition {
    type Output = Condition;

    fn not(self) -> Condition {
        Condition(self.0 ^ 1)
    }
}

/// Offsets of the code that all traces share. Offset zero leaves for an untranslated address in `edx`.
#[derive(Clone, Copy)]
pub(super) struct Gateway {
    pub enter: u32,
    /// Takes the reason in `eax` and the program counter in `edx`.
    leave: u32,
    pub bytes: u32,
}

pub(super) fn gateway() -> (Vec<u8>, Gateway) {
    struct Shared {
        code: SimpleAssembler,
    }
    let mut shared = Shared { code: SimpleAssembler::new() };
    x64!(shared ; mov eax, Exit::Untranslated as i32);
    let leave = shared.code.offset().0 as u32;
    x64!(shared ; mov [rbp + at::PC], edx ; mov [rbp + at::COUNTER], r15);
    for (register, host) in RESIDENTS {
        x64!(shared ; mov [BYTE rbp + slot(register)], Rd(host));
    }
    x64!(shared ; pop r15 ; pop r14 ; pop r13 ; pop r12 ; pop rbx ; pop rbp ; ret);

    let enter = shared.code.offset().0 as u32;
    x64!(shared
        ; push rbp ; push rbx ; push r12 ; push r13 ; push r14 ; push r15
        ; lea rbp, [rdi + BIAS]
        ; mov rax, rsi
        ; mov r15, [rbp + at::COUNTER]
    );
    for (register, host) in RESIDENTS {
        x64!(shared ; mov Rd(host), [BYTE rbp + slot(register)]);
    }
    x64!(shared ; jmp rax);
    let bytes = shared.code.offset().0 as u32;
    (shared.code.finalize(), Gateway { enter, leave, bytes })
}

/// What the four bytes at `site` must be for their jump to reach `target`.
pub(super) fn displacement(site: u32, target: u32) -> [u8; 4] {
    target.wrapping_sub(site + 4).to_le_bytes()
}

/// A way out of the trace, whose code comes after the trace's own.
struct Stub {
    site: u32,
    exit: Exit,
    pc: u32,
    /// What the counter is still owed.
    owed: i32,
}

/// Makes the code of one trace.
pub(super) struct Translator<'a> {
    pub code: SimpleAssembler,
    pub chip: &'a Chip,
    pub flags: Flags,
    /// How far each cache's pointer has moved since it was checked.
    pub pointer_moved: [i32; 2],
    /// In a run of pushes or pops, the next one's offset from `rcx`.
    pub stack_moved: i32,
    /// Cycles and instructions that have run and are not yet taken from the counter. It may be negative.
    owed: i32,
    entries: &'a [u32],
    gateway: Gateway,
    /// The offset at which the code will lie.
    origin: u32,
    stubs: Vec<Stub>,
}

impl<'a> Translator<'a> {
    pub fn new(chip: &'a Chip, entries: &'a [u32], gateway: Gateway, origin: u32) -> Self {
        let (code, flags) = (SimpleAssembler { ops: Vec::with_capacity(4096) }, Flags::default());
        Translator {
            code,
            chip,
            flags,
            pointer_moved: [0; 2],
            stack_moved: 0,
            owed: 0,
            entries,
            gateway,
            origin,
            stubs: Vec::new(),
        }
    }

    /// Gives the code, and each address without a trace with the site of the jump that wants it.
    pub fn translate(mut self, trace: &Trace) -> (Vec<u8>, Vec<(u32, u32)>) {
        // No instruction is more than two cycles slower when it branches.
        let most_cycles = trace.items.iter().map(|item| i32::from(item.operation.cycles)).sum::<i32>() + 2;
        x64!(self ; cmp r15, most_cycles << COUNTER_SHIFT);
        self.leave(Some(Condition::LESS), Exit::OutOfTime, trace.items[0].pc);
        trace.items.iter().for_each(|item| self.instruction(item));
        self.store_flags(trace.items.last().map_or(0, |last| last.live_after));
        match trace.end {
            End::Continue(pc) => self.go_to(None, pc),
            End::Slow(pc) => self.leave(None, Exit::Slow, pc),
            End::Jumped => {}
        }

        let mut unlinked = Vec::new();
        for Stub { site, exit, pc, owed } in std::mem::take(&mut self.stubs) {
            self.aim(site, self.offset());
            self.owed = owed;
            self.pay();
            x64!(self ; mov edx, pc as i32 ; mov eax, exit as i32);
            let to_gateway = self.jump(None);
            self.aim(to_gateway, self.gateway.leave);
            unlinked.extend((exit == Exit::Untranslated).then_some((pc, site)));
        }
        (self.code.finalize(), unlinked)
    }

    /// Counts time that has passed.
    pub fn spend(&mut self, cycles: i32, instructions: i32) {
        self.owed += (cycles << COUNTER_SHIFT) + instructions;
    }

    /// Brings the counter up to date, without changing the host's flags.
    pub fn pay(&mut self) {
        if self.owed != 0 {
            x64!(self ; lea r15, [r15 - self.owed]);
            self.owed = 0;
        }
    }

    /// Hands back to Rust. The flags must be stored.
    pub fn leave(&mut self, condition: Option<Condition>, exit: Exit, pc: u32) {
        let site = self.jump(condition);
        self.stubs.push(Stub { site, exit, pc, owed: self.owed });
    }

    /// Goes on in the trace for `pc`. The flags that matter there must be stored.
    pub fn go_to(&mut self, condition: Option<Condition>, pc: u32) {
        self.pay();
        match self.entries.get(pc as usize) {
            Some(&entry) if entry != 0 => {
                let site = self.jump(condition);
                self.aim(site, entry);
            }
            _ => self.leave(condition, Exit::Untranslated, pc),
        }
    }

    /// Goes on at the address in `edx`, which has been checked.
    pub fn go_to_computed(&mut self) {
        self.pay();
        x64!(self ; mov rax, [rbp + at::ENTRIES] ; mov eax, [rax + rdx * 4] ; add rax, [rbp + at::CODE] ; jmp rax);
    }

    /// The host register with an AVR register's value: its home, or `scratch` after a load.
    pub fn read(&mut self, register: u8, scratch: u8) -> u8 {
        home(register).unwrap_or_else(|| {
            x64!(self ; mov Rd(scratch), [BYTE rbp + slot(register)]);
            scratch
        })
    }

    /// Copies an AVR register to a host register.
    pub fn copy_to(&mut self, host: u8, register: u8) {
        let source = self.read(register, host);
        if source != host {
            x64!(self ; mov Rd(host), Rd(source));
        }
    }

    /// Sets an AVR register from a host register whose upper bits are zero.
    pub fn write(&mut self, register: u8, source: u8) {
        match home(register) {
            Some(host) if host == source => {}
            Some(host) => x64!(self ; mov Rd(host), Rd(source)),
            None => x64!(self ; mov [BYTE rbp + slot(register)], Rd(source)),
        }
    }

    pub fn write_constant(&mut self, register: u8, value: u8) {
        match home(register) {
            Some(host) => x64!(self ; mov Rd(host), value.into()),
            None => x64!(self ; mov DWORD [BYTE rbp + slot(register)], value.into()),
        }
    }

    /// Has `change` work on an AVR register, in its home or in `rax`.
    pub fn modify(&mut self, register: u8, change: impl FnOnce(&mut Self, u8)) {
        let host = self.read(register, RAX);
        change(self, host);
        self.write(register, host);
    }

    /// Has `make` put a new value for an AVR register into a host register: its home, or `rdx`.
    pub fn produce(&mut self, register: u8, make: impl FnOnce(&mut Self, u8)) {
        let host = home(register).unwrap_or(RDX);
        make(self, host);
        self.write(register, host);
    }

    /// Puts a pair of AVR registers together in `host`, which is not `rax`. It changes `rax` and the host's flags.
    pub fn read_pair(&mut self, host: u8, low: u8) {
        self.copy_to(host, low + 1);
        let low = self.read(low, RAX);
        x64!(self ; shl Rd(host), 8 ; add Rd(host), Rd(low));
    }

    /// Sets a pair of AVR registers from `ax`. It changes `rdx`.
    pub fn write_pair(&mut self, low: u8) {
        self.produce(low, |this, host| x64!(this ; movzx Rd(host), al));
        x64!(self ; movzx edx, ah);
        self.write(low + 1, RDX);
    }

    fn offset(&self) -> u32 {
        self.origin + self.code.offset().0 as u32
    }

    /// A jump that is yet to be aimed. Gives the offset of its displacement.
    fn jump(&mut self, condition: Option<Condition>) -> u32 {
        match condition {
            Some(Condition(code)) => self.code.extend([0x0f, 0x80 | code]),
            None => self.code.push(0xe9),
        }
        self.code.push_u32(0);
        self.offset() - 4
    }

    fn aim(&mut self, site: u32, target: u32) {
        self.code.ops[(site - self.origin) as usize..][..4].copy_from_slice(&displacement(site, target));
    }
}
