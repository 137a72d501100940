//! The module, its functions, and calls. A function calls only those that were written before it.

use whittle_core::ir::Architecture;

use super::memory::{DIGEST, Object, PARAMETER_BYTES, POINTER};
use super::unusual::SUPPORT;
use super::writer::{I8, I32, Type, Value, Writer, list};

/// The most instructions that one call statement may run in all.
const MOST_CALL_COST: u32 = 6000;

#[derive(Clone)]
pub struct Callee {
    name: String,
    /// After the checksum, which each function takes first.
    parameters: Vec<Type>,
    /// After the checksum, which each function gives first.
    results: Vec<Type>,
    cost: u32,
}

impl Callee {
    fn result_type(&self) -> String {
        if self.results.is_empty() { I32.to_string() } else { format!("{{ i32, {} }}", list(&self.results)) }
    }
}

impl Writer<'_> {
    pub fn module(mut self) -> String {
        let (layout, triple) = match self.options.architecture {
            Architecture::Avr => ("e-P1-p:16:8-i8:8-i16:8-i32:8-i64:8-f32:8-f64:8-n8:16-a:8", "avr"),
            Architecture::Riscv32 => ("e-m:e-p:32:32-i64:64-n32-S128", "riscv32-unknown-unknown-elf"),
            Architecture::Riscv64 => ("e-m:e-p:64:64-i64:64-i128:128-n32:64-S128", "riscv64-unknown-linux-gnu"),
            Architecture::Aarch64 => {
                ("e-m:e-i8:8:32-i16:16:32-i64:64-i128:128-n32:64-S128", "aarch64-unknown-linux-gnu")
            }
        };
        self.define_globals();
        let (count, statements) = (self.random.u32(..4), self.options.statements);
        let mut functions: String = (0..count).map(|_| self.helper(statements / 2 / count)).collect();
        functions += &self.test(if count == 0 { statements } else { statements / 2 });
        let declarations: String = self.declarations.iter().map(|line| format!("{line}\n")).collect();
        format!(
            "target datalayout = \"{layout}\"\ntarget triple = \"{triple}\"\n\n{}{SUPPORT}{DIGEST}{functions}\n{declarations}",
            self.globals
        )
    }

    fn fill(&mut self, statements: u32) {
        self.define_slots();
        self.statements_left = statements;
        while self.statements_left > 0 {
            self.statement();
        }
    }

    fn helper(&mut self, statements: u32) -> String {
        let most = self.choose(&[2, 4, 14]);
        let mut parameters = vec![self.int_type()];
        parameters.extend((0..self.random.u32(..most)).map(|_| if self.one_in(5) { POINTER } else { self.any_type() }));
        let results = (0..self.choose(&[0, 0, 1, 1, 3])).map(|_| self.any_type()).collect();
        let mut callee = Callee { name: self.fresh("@f"), parameters, results, cost: 0 };
        let values: Vec<_> = callee.parameters.iter().map(|&ty| Value { ty, name: self.fresh("%p") }).collect();
        (self.sum, self.cost) = (Value { ty: I32, name: "%sum".into() }, 0);
        self.function.clone_from(&callee.name);
        self.start_block("entry");
        let mut results = self.scope(|writer| {
            for value in values.iter().cloned() {
                match value.ty {
                    POINTER => writer.objects.push(Object { start: value, bytes: PARAMETER_BYTES, writable: true }),
                    _ => writer.keep(value),
                }
            }
            writer.fill(statements);
            callee.results.iter().map(|&ty| writer.operand(ty)).collect::<Vec<_>>()
        });
        results.insert(0, self.sum.clone());
        let (result, ty) =
            (if results.len() == 1 { self.sum.name.clone() } else { self.structure(&results).0 }, callee.result_type());
        put!(self, "ret {ty} {result}");
        let (linkage, attribute) =
            (self.choose(&["internal", "dso_local"]), self.choose(&["", "", "noinline ", "optsize "]));
        let parameters = list(values.iter().map(|value| format!("{value:#}")));
        let text =
            format!("\ndefine {linkage} {ty} {}(i32 %sum, {parameters}) {attribute}{{\n{}}}\n", callee.name, self.body);
        self.body.clear();
        callee.cost = self.cost;
        self.callees.push(callee);
        text
    }

    fn test(&mut self, statements: u32) -> String {
        self.function = "@test".into();
        self.start_block("entry");
        self.sum = self.input(0, I32);
        self.scope(|writer| {
            for (index, bits) in [(1, 8), (2, 16), (3, 32), (2, 64)] {
                let input = writer.input(index, Type::Int(bits));
                writer.keep(input);
            }
            writer.fill(statements);
            for callee in writer.callees.clone() {
                writer.call_to(&callee);
            }
        });
        self.absorb_globals();
        put!(self, "ret {:#}", self.sum);
        format!("\ndefine i32 @test() noinline {{\n{}}}\n", self.body)
    }

    pub fn call(&mut self) {
        let affordable: Vec<_> =
            self.callees.iter().filter(|it| it.cost * self.repeats <= MOST_CALL_COST).cloned().collect();
        if affordable.is_empty() {
            return self.arithmetic();
        }
        let callee = self.choose(&affordable);
        self.call_to(&callee);
    }

    fn call_to(&mut self, callee: &Callee) {
        let mut arguments = Vec::new();
        for &ty in &callee.parameters {
            arguments.push(if ty == POINTER {
                let object = self.object(PARAMETER_BYTES, true);
                let offset = 8 * self.random.u32(..=(object.bytes - PARAMETER_BYTES) / 8);
                self.at_offset(&object, offset).0
            } else {
                self.operand(ty)
            });
        }
        let (space, mut target) = (u8::from(self.is_avr()), callee.name.clone());
        if self.one_in(5) {
            // Through a pointer, which may or may not be seen through.
            let (pointer, name) = (Type::Pointer(space), self.fresh("@pointer"));
            let (linkage, volatile) = self.choose(&[("dso_local", "volatile "), ("internal", "")]);
            self.globals += &format!("{name} = {linkage} global {pointer} {target}\n");
            target = define!(self, pointer, "load {volatile}{pointer}, ptr {name}").name;
        }
        let (ty, arguments) = (callee.result_type(), list(arguments.iter().map(|argument| format!("{argument:#}"))));
        let whole = define!(self, I8, "call addrspace({space}) {ty} {target}({:#}, {arguments})", self.sum);
        self.cost += callee.cost * self.repeats;
        if callee.results.is_empty() {
            self.sum = Value { ty: I32, ..whole };
            return;
        }
        self.sum = define!(self, I32, "extractvalue {ty} {whole}, 0");
        for (index, &result) in callee.results.iter().enumerate() {
            if !self.one_in(4) {
                let value = define!(self, result, "extractvalue {ty} {whole}, {}", index + 1);
                self.keep(value);
            }
        }
    }
}
