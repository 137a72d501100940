//! Inline assembly with an empty template, which programs use to hide values from the optimiser.
//!
//! It needs its inputs to be computed, and each output that is tied to an input is that input.

use super::{Selector, Span};
use crate::error::Lossy;
use crate::ir::{Assembly, Signature, Value};
use crate::memory::Vec;
use crate::target::word::{Instruction, Opcode};
use crate::{Result, error};

/// Where an output goes.
#[derive(Clone, Copy)]
enum Output {
    /// To the results from this index on.
    Results(usize),
    /// Through the operand at this index.
    Memory(usize),
}

impl Selector<'_, '_> {
    pub(super) fn assembly(&mut self, value: Value, assembly: Assembly, signature: Signature) -> Result {
        let (function, arena, info) = (self.function, self.function.arena(), self.module.inline_assembly[assembly]);
        if !info.template.trim_ascii().is_empty() {
            let error = error!(arena, Unsupported, "inline assembly for this machine: \"{}\"", Lossy(info.template));
            return Err(arena.locate(error, info.place));
        }
        let (signature, facts) = (self.module[signature], self.machine.facts);
        let parts = |parameters| Vec::collect(arena, self.rules.parts(&facts, &self.module.shapes, parameters));
        let result = [signature.result];
        let (inputs, results) = (parts(signature.parameters)?, parts(&result)?);
        let mut sources = Vec::filled(arena, results.len(), Value::NONE)?;

        let (mut outputs, mut next_input, mut next_result) = (Vec::new(arena), 0, 0);
        for constraint in
            info.constraints.split(|&letter| letter == b',').filter(|text| !matches!(text, [] | [b'~', ..]))
        {
            if let [b'=', rest @ ..] = constraint
                && !rest.contains(&b'*')
            {
                outputs.push((rest.strip_prefix(b"&").unwrap_or(rest), Output::Results(next_result)))?;
                next_result += results.get(next_result).map_or(0, |part| part.count as usize);
                continue;
            }
            let Some(first) = inputs.get(next_input) else { break };
            let own = next_input
                ..next_input + inputs[next_input..].iter().take_while(|part| part.parameter == first.parameter).count();
            next_input = own.end;
            if constraint.starts_with(b"=") {
                outputs.push((constraint, Output::Memory(own.start)))?;
                continue;
            }
            let digits = &constraint[..constraint.iter().take_while(|letter| letter.is_ascii_digit()).count()];
            let numbered = str::from_utf8(digits).ok().and_then(|digits| outputs.get(digits.parse::<usize>().ok()?));
            let named = || outputs.iter().take(64).find(|(name, _)| name.starts_with(b"{") && *name == constraint);
            let tied = numbered.or_else(named).map(|&(_, output)| output);
            for (step, index) in own.enumerate() {
                let input = function.operand(value, index);
                match tied {
                    Some(Output::Results(start)) => {
                        sources.iter_mut().skip(start + step).take(1).for_each(|source| *source = input)
                    }
                    Some(Output::Memory(pointer)) => {
                        let (address, data) = (self.address(function.operand(value, pointer))?, self.source(input)?);
                        self.store(address.plus(inputs[index].offset as i64), data, inputs[index].ty.bytes() as u8)?;
                    }
                    None if function.op(input).is_floating() => {}
                    None => self
                        .register(input)
                        .and_then(|input| self.effect(Instruction::new(Opcode::NOTHING), &[input]))?,
                }
            }
        }
        for (index, result) in function.results(value) {
            let ty = function.ty(result);
            let source = match sources[index as usize].some() {
                Some(source) => self.register(source)?,
                None => self.integer(0)?,
            };
            let register =
                self.in_class(ty.is_float().into(), source, ty.bytes().min(self.machine.word_bytes.into()) as u8)?;
            self.define(result, register, Span::FULL)?;
        }
        Ok(())
    }
}
