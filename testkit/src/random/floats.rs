//! Statements that compute floats. The bits of a NaN never reach the checksum.

use super::writer::{BOOL, I32, Type, Value, Writer, number};

#[rustfmt::skip]
const PREDICATES: [&str; 16] = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une", "true",
];

impl Writer<'_> {
    pub fn float_type(&mut self) -> Type {
        let quad = if self.is_avr() { 32 } else { 128 };
        Type::Float(self.choose(&[32, 32, 32, 32, 64, 64, 64, 16, quad]))
    }

    pub fn float_constant(&mut self, ty: Type) -> Value {
        let any = f64::from(self.random.i16(..)) / 64.0;
        let value = self.choose(&[0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 10.0, -256.0, any, any, f64::INFINITY, f64::NAN]);
        let (sign, fraction) = (value.to_bits() >> 63, value.to_bits() & ((1 << 52) - 1));
        let exponent = |bias: u64| match value.to_bits() >> 52 & 0x7ff {
            0 => 0,
            0x7ff => 2 * bias + 1,
            exponent => exponent + bias - 1023,
        };
        let name = match ty.bits() {
            16 => format!("0xH{:04X}", sign << 15 | exponent(15) << 10 | fraction >> 42),
            128 => format!("0xL{:016X}{:016X}", fraction << 60, sign << 63 | exponent(16383) << 48 | fraction >> 4),
            _ => format!("0x{:016X}", value.to_bits()),
        };
        Value { ty, name }
    }

    pub fn float_from(&mut self, integer: &Value, ty: Type) -> Value {
        if self.one_in(3) {
            let bits = self.resize(integer, Type::Int(ty.bits()), true);
            return define!(self, ty, "bitcast {bits:#} to {ty}");
        }
        define!(self, ty, "{} {integer:#} to {ty}", self.choose(&["sitofp", "uitofp"]))
    }

    fn without_nan(&mut self, float: &Value) -> Value {
        let is_nan = define!(self, BOOL, "fcmp uno {float:#}, {float}");
        let stand_in = define!(self, float.ty, "sitofp i8 -77 to {}", float.ty);
        self.select(&is_nan, &stand_in, float)
    }

    pub fn float_bits(&mut self, float: &Value) -> Value {
        let (float, ty) = (self.without_nan(float), Type::Int(float.ty.bits()));
        define!(self, ty, "bitcast {float:#} to {ty}")
    }

    pub fn float_condition(&mut self) -> Value {
        let ty = self.float_type();
        let (left, right) = (self.variable(ty), self.operand(ty));
        if self.one_in(5) {
            let mask = number(I32, self.random.u32(..256) << 2 | self.choose(&[0, 3]));
            return define!(
                self,
                BOOL,
                "{}",
                self.intrinsic_call(&BOOL, &format!("is.fpclass.{}", ty.suffix()), &[&left, &mask])
            );
        }
        let (left, right) = if self.one_in(4) { (right, left) } else { (left, right) };
        define!(self, BOOL, "fcmp {} {left:#}, {right}", self.choose(&PREDICATES))
    }

    pub fn float(&mut self) {
        let ty = self.float_type();
        let value = self.variable(ty);
        let result = match self.random.u32(..12) {
            0 => define!(self, ty, "fneg {value:#}"),
            1 => {
                let root = if ty.bits() < 128 { "sqrt" } else { "fabs" };
                let name = self.choose(&["fabs", "floor", "ceil", "trunc", "round", "rint", root]);
                self.intrinsic(name, &[&value])
            }
            2 => {
                let (other, name) = (self.operand(ty), self.choose(&["copysign", "minimum", "maximum"]));
                let other = if name == "copysign" { self.without_nan(&other) } else { other };
                self.intrinsic(name, &[&value, &other])
            }
            3 => match self.float_type() {
                to if to == ty => self.float_condition(),
                to => {
                    define!(self, to, "{} {value:#} to {to}", if to.bits() < ty.bits() { "fptrunc" } else { "fpext" })
                }
            },
            4 | 5 => {
                let (to, op) = (self.int_type(), self.choose(&["fptosi", "fptoui"]));
                define!(self, to, "{}", self.intrinsic_call(&to, &format!("{op}.sat.{to}.{}", ty.suffix()), &[&value]))
            }
            6 => {
                let from = self.int_type();
                let integer = self.variable(from);
                self.float_from(&integer, ty)
            }
            7 => self.float_condition(),
            _ => {
                let (other, op) = (self.operand(ty), self.choose(&["fadd", "fsub", "fmul", "fdiv"]));
                self.binary(op, &value, &other)
            }
        };
        self.keep(result);
    }
}
