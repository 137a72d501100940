//! Prints a function as assembly that assembles to the same code.

use super::relax::Placed;
use super::{Isa, Opcode, Part, Target, Unit};
use crate::Result;
use crate::ir::{Attributes, Module};
use crate::memory::Vec;
use crate::object::{Addend, Name, Printer};

pub fn write<'a>(
    isa: &dyn Isa,
    printer: &mut Printer<'_, 'a>,
    module: &Module<'a>,
    unit: &Unit<'a>,
    placed: &Placed<'a>,
) -> Result {
    let machine = isa.description();
    let destination = |index: usize| match unit.code[index].target {
        Target::Symbol(_, Part::RelativeLow) => Some(index - 1),
        _ => placed.destination(&unit.code[index], index),
    };
    let mut is_named = Vec::filled(module.arena(), unit.code.len() + 1, false)?;
    (0..unit.code.len()).filter_map(destination).for_each(|index| is_named[index] = true);
    let function = unit.symbol.0;

    printer.begin_function(module, unit.symbol)?;
    let unwinds = module[unit.symbol].attributes().contains(Attributes::UNWIND_TABLE);
    if unwinds {
        writeln!(printer.out, "\t.cfi_startproc")?;
    }
    let mut changes = unit.rule_changes(machine).filter(|_| unwinds).peekable();
    for (index, &is_named) in is_named.iter().enumerate() {
        if is_named {
            writeln!(printer.out, ".L{function}$_{index}:")?;
        }
        let Some(instruction) = unit.code.get(index) else { break };
        if let Some((_, old, new)) = changes.next_if(|&(at, ..)| at == index) {
            old.changes(new, machine).try_for_each(|change| writeln!(printer.out, "\t{change}"))?;
        }
        printer.mark(module, instruction.location)?;
        let (out, distance) = (&mut *printer.out, placed.distance(instruction, index));
        match (instruction.opcode, destination(index), instruction.target) {
            (Opcode::LABEL, _, Target::Symbol(symbol, _)) => writeln!(out, "{}:", Name::of(module, symbol))?,
            (Opcode::LABEL, ..) => {}
            (_, Some(to), _) => isa.print(instruction, &format_args!(".L{function}$_{to}"), distance, out)?,
            (_, _, Target::Symbol(symbol, _)) => {
                let (name, addend) = (Name::of(module, symbol), Addend(instruction.immediate.into()));
                isa.print(instruction, &format_args!("{name}{addend}"), 0, out)?;
            }
            _ => isa.print(instruction, &"", 0, out)?,
        }
    }
    if unwinds {
        writeln!(printer.out, "\t.cfi_endproc")?;
    }
    printer.end_function(module, unit.symbol)
}
