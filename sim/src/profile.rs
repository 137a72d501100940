//! Exact cycles for each instruction, each function and each chain of calls.
//!
//! Every cycle is charged to one place, so the figures add up to the run's total. A call is over once the stack pointer
//! has risen above its return address, which also covers `longjmp`. A tail call replaces its caller in the chain.

use std::collections::{BTreeMap, HashMap};

use whittle_core::target::avr::isa::Kind;

use crate::{Action, Machine, Step, Symbols};

/// Deeper calls are charged as if the function at this depth had made them.
const DEEPEST_CHAIN: usize = 200;

/// What one instruction has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InstructionCost {
    /// Times executed.
    pub count: u64,
    /// Includes sleeping after it, and for a vector the cycles of entering it.
    pub cycles: u64,
}

/// What one function has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FunctionCost {
    /// The byte address of its entry.
    pub address: u32,
    /// Times that control came to its entry from another function or by a call.
    pub calls: u64,
    /// In its own instructions.
    pub own_cycles: u64,
    /// With its callees, and the interrupts that arrived meanwhile. Recursion is counted once.
    pub total_cycles: u64,
}

/// A function, as reached by one chain of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chain {
    /// The index of the caller's chain, which is always lower.
    pub caller: Option<usize>,
    /// What the function has cost when called in this way.
    pub cost: FunctionCost,
}

struct Call {
    caller: usize,
    target: u32,
    stack_pointer: u16,
}

/// Collects the steps of [`Machine::run_observed`].
pub struct Profile<'a> {
    symbols: &'a Symbols,
    /// By word address.
    instructions: Vec<InstructionCost>,
    chains: Vec<Chain>,
    chain_of: HashMap<(Option<usize>, u32), usize>,
    calls: Vec<Call>,
    /// The chain of the latest step, unless that step was a call.
    current: Option<usize>,
}

impl<'a> Profile<'a> {
    /// Without symbols, a function is whatever is called.
    pub fn new(symbols: &'a Symbols) -> Profile<'a> {
        Profile {
            symbols,
            instructions: Vec::new(),
            chains: Vec::new(),
            chain_of: HashMap::new(),
            calls: Vec::new(),
            current: None,
        }
    }

    /// Charges a step that `machine` has just taken.
    pub fn record(&mut self, machine: &Machine, step: Step) {
        match step.action {
            Action::Instruction => {
                let chain = self.charge(step.address, step.cycles, 1);
                match machine
                    .instruction_at(step.address)
                    .map(|instruction| (instruction.mnemonic.kind(), instruction.bytes()))
                {
                    // `rcall .+0` only makes room on the stack.
                    Some((Kind::Call, bytes)) if bytes == 4 || machine.pc() != step.address + bytes => {
                        self.enter(machine, chain)
                    }
                    Some((Kind::Return | Kind::Jump, _)) => {
                        while let Some(call) = self.calls.pop_if(|call| call.stack_pointer < machine.stack_pointer()) {
                            self.current = Some(call.caller);
                        }
                    }
                    _ => {}
                }
            }
            Action::Interrupt(_) => {
                let interrupted = self.chain_at(step.address);
                self.enter(machine, interrupted);
                self.charge(machine.pc(), step.cycles, 0);
            }
            Action::Sleep => _ = self.charge(step.address.saturating_sub(2), step.cycles, 0),
            Action::Reset => (self.calls, self.current) = (Vec::new(), None),
        }
    }

    /// Each instruction that has run, by byte address in rising order.
    pub fn instructions(&self) -> impl Iterator<Item = (u32, InstructionCost)> {
        (0..).step_by(2).zip(self.instructions.iter().copied()).filter(|(_, cost)| cost.cycles != 0)
    }

    /// Every chain of calls that has occurred.
    pub fn chains(&self) -> Vec<Chain> {
        let mut chains = self.chains.clone();
        for index in (0..chains.len()).rev() {
            chains[index].cost.total_cycles += chains[index].cost.own_cycles;
            if let Some(caller) = chains[index].caller {
                chains[caller].cost.total_cycles += chains[index].cost.total_cycles;
            }
        }
        chains
    }

    /// Each function that has run, those with the most cycles of their own first.
    pub fn functions(&self) -> Vec<FunctionCost> {
        let chains = self.chains();
        let mut functions = BTreeMap::new();
        for Chain { caller, cost } in &chains {
            let sum =
                functions.entry(cost.address).or_insert(FunctionCost { address: cost.address, ..Default::default() });
            let mut callers = std::iter::successors(*caller, |&index| chains[index].caller);
            let is_recursive = callers.any(|index| chains[index].cost.address == cost.address);
            sum.calls += cost.calls;
            sum.own_cycles += cost.own_cycles;
            sum.total_cycles += if is_recursive { 0 } else { cost.total_cycles };
        }
        let mut functions = Vec::from_iter(functions.into_values());
        functions.sort_by_key(|function| std::cmp::Reverse(function.own_cycles));
        functions
    }

    fn enter(&mut self, machine: &Machine, caller: usize) {
        if self.calls.len() < DEEPEST_CHAIN {
            self.calls.push(Call { caller, target: machine.pc(), stack_pointer: machine.stack_pointer() });
        }
        self.current = None;
    }

    fn charge(&mut self, address: u32, cycles: u64, count: u64) -> usize {
        let word = address as usize / 2;
        self.instructions.resize(self.instructions.len().max(word + 1), InstructionCost::default());
        self.instructions[word].count += count;
        self.instructions[word].cycles += cycles;
        let chain = self.chain_at(address);
        self.chains[chain].cost.own_cycles += cycles;
        chain
    }

    fn chain_at(&mut self, address: u32) -> usize {
        let call = self.calls.last();
        let function =
            self.symbols.function_at(address).map_or(call.map_or(0, |call| call.target), |symbol| symbol.address);
        if let Some(current) = self.current.filter(|&current| self.chains[current].cost.address == function) {
            return current;
        }
        let caller = call.map(|call| call.caller);
        let chain = *self.chain_of.entry((caller, function)).or_insert(self.chains.len());
        if chain == self.chains.len() {
            self.chains.push(Chain { caller, cost: FunctionCost { address: function, ..Default::default() } });
        }
        self.chains[chain].cost.calls += u64::from(address == function || self.current.is_none());
        *self.current.insert(chain)
    }
}
