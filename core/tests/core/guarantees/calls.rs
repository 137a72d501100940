//! Calls between whittle's code and avr-gcc's, in both directions, with random scalar signatures.

use std::fmt::Write;

use whittle_sim::{Device, Firmware, Machine};
use whittle_testkit::avr::{self, LEVELS};
use whittle_testkit::seeds;

use crate::toolchain::{Random, scratch, tool};

/// A constant: its type and itself, in C and in IR.
struct Scalar {
    c: (&'static str, String),
    ir: (&'static str, String),
}

impl Scalar {
    /// A variadic argument is at least an `int`.
    fn random(random: &mut Random, variadic: bool) -> Self {
        let number = (random.below(1 << 20) as i64 + 1).wrapping_mul(-0x61c8_8646_80b5_83eb);
        let integer = |c, ir, bits: u32| {
            let number = number >> (64 - bits);
            Self { c: (c, format!("({c}){number}LL")), ir: (ir, number.to_string()) }
        };
        match random.below(if variadic { 6 } else { 8 }) {
            0 | 1 => integer("int", "i16", 16),
            2 => integer("long", "i32", 32),
            3 => integer("long long", "i64", 64),
            4 => integer("__int24", "i24", 24),
            5 => Self { c: ("double", format!("{}.5", number >> 48)), ir: ("float", format!("{}.5", number >> 48)) },
            _ => integer("signed char", "i8", 8),
        }
    }

    /// IR that notes in `@wrong` if `value` is not this.
    fn check(&self, value: &str) -> String {
        let (ty, number) = &self.ir;
        let compare = if *ty == "float" { "fcmp une" } else { "icmp ne" };
        format!("{value}.bad = {compare} {ty} {value}, {number}\ncall void @note(i1 {value}.bad)\n")
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// C and IR that each define a function of every signature, and call the other's.
fn programs(seed: u64) -> (String, String) {
    let mut random = Random(seed * 7919 + 88_172_645_463_325_252);
    let (mut c, mut ir) =
        (String::from("#include <stdarg.h>\nvolatile char wrong;\nvoid ir_calls(void);\n"), String::new());
    let (mut c_calls, mut ir_calls) = (String::new(), String::new());
    for number in 0..4 {
        let count = 1 + random.below(11);
        let fixed = if random.below(4) == 0 { 1 + random.below(count) } else { count };
        let arguments: Vec<_> =
            (0..count).map(|index| Scalar::random(&mut random, fixed < count && index + 1 >= fixed)).collect();
        let (result, dots) = (Scalar::random(&mut random, false), if fixed < count { ", ..." } else { "" });
        let named = || arguments[..fixed].iter().enumerate();
        let (c_parameters, ir_parameters) = (
            list(named().map(|(at, it)| format!("{} a{at}", it.c.0))),
            list(named().map(|(at, it)| format!("{} %a{at}", it.ir.0))),
        );
        let (mut c_body, mut ir_body) = (String::new(), String::new());
        if fixed < count {
            write!(c_body, "va_list rest; va_start(rest, a{});", fixed - 1).unwrap();
            ir_body += "%rest = alloca ptr\ncall void @llvm.va_start.p0(ptr %rest)\n";
        }
        for (at, argument) in arguments.iter().enumerate() {
            let (c_type, c_value) = &argument.c;
            if at >= fixed {
                write!(c_body, "{c_type} a{at} = va_arg(rest, {c_type});").unwrap();
                writeln!(ir_body, "%a{at} = va_arg ptr %rest, {}", argument.ir.0).unwrap();
            }
            write!(c_body, "if (!same(&a{at}, &({c_type}){{{c_value}}}, sizeof a{at})) wrong = 1;").unwrap();
            ir_body += &argument.check(&format!("%a{at}"));
        }
        let ((c_type, c_value), (ir_type, ir_value)) = (&result.c, &result.ir);
        writeln!(c, "{c_type} ir{number}({c_parameters}{dots});\n{c_type} c{number}({c_parameters}{dots}) {{ {c_body} return {c_value}; }}").unwrap();
        writeln!(ir, "declare {ir_type} @c{number}({ir_parameters}{dots})").unwrap();
        writeln!(ir, "define {ir_type} @ir{number}({ir_parameters}{dots}) {{\n{ir_body}ret {ir_type} {ir_value}\n}}")
            .unwrap();
        writeln!(
            c_calls,
            "if (ir{number}({}) != {c_value}) wrong = 1;",
            list(arguments.iter().map(|it| it.c.1.clone()))
        )
        .unwrap();
        let (types, values) = (
            list(named().map(|(_, it)| it.ir.0.into())),
            list(arguments.iter().map(|it| format!("{} {}", it.ir.0, it.ir.1))),
        );
        writeln!(
            ir_calls,
            "%r{number} = call {ir_type} ({types}{dots}) @c{number}({values})\n{}",
            result.check(&format!("%r{number}"))
        )
        .unwrap();
    }
    let c = format!(
        "#include <string.h>\n#define same(a, b, n) !memcmp(a, b, n)\n{c}int main(void) {{ {c_calls} ir_calls(); return wrong; }}\n"
    );
    let ir = format!(
        "@wrong = external global i8
        declare void @llvm.va_start.p0(ptr)
        define internal void @note(i1 %bad) noinline {{
            br i1 %bad, label %yes, label %no
        yes:
            store volatile i8 1, ptr @wrong
            ret void
        no:
            ret void
        }}
        {ir}define void @ir_calls() {{\n{ir_calls}ret void\n}}"
    );
    (c, ir)
}

#[test]
#[ignore = "needs avr-gcc"]
fn calls_agree_with_avr_gcc() {
    let folder = scratch("calls");
    for (seed, part) in seeds(12).flat_map(|seed| ["attiny85", "atmega328p", "atmega2560"].map(|part| (seed, part))) {
        let (c, ir) = programs(seed);
        std::fs::write(folder.join("gcc.c"), c).unwrap();
        tool(&folder, &format!("avr-gcc -mmcu={part} -std=gnu99 -Os -c gcc.c"));
        for level in LEVELS {
            std::fs::write(folder.join("whittle.o"), avr::compile(&ir, part, level).unwrap()).unwrap();
            tool(&folder, &format!("avr-gcc -mmcu={part} gcc.o whittle.o -o both.elf"));
            let firmware = Firmware::parse(&std::fs::read(folder.join("both.elf")).unwrap()).unwrap();
            let mut machine = Machine::new(Device::named(part).unwrap(), &firmware).unwrap();
            avr::finish(&mut machine).unwrap_or_else(|message| panic!("seed {seed} {part} {level:?}: {message}"));
        }
    }
}
