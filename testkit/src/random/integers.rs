//! Statements that compute integers.

use super::writer::{BOOL, Type, Value, Writer, number};

const PREDICATES: [&str; 10] = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];

impl Writer<'_> {
    fn int_or_bool(&mut self) -> Type {
        if self.one_in(16) { BOOL } else { self.int_type() }
    }

    pub fn arithmetic(&mut self) {
        let ty = self.int_or_bool();
        let (left, right) = (self.variable(ty), self.operand(ty));
        let op = self.choose(&["add", "add", "sub", "sub", "mul", "and", "or", "xor"]);
        let result = if self.one_in(6) { self.binary(op, &right, &left) } else { self.binary(op, &left, &right) };
        self.keep(result);
    }

    pub fn sums(&mut self) {
        let (ty, op) = (self.int_type(), self.choose(&["add", "add", "mul"]));
        let [first, second, third] = [self.variable(ty), self.variable(ty), self.operand(ty)];
        let (pair, other) = (self.binary(op, &first, &third), self.binary(op, &first, &second));
        let all = if self.one_in(2) { self.binary(op, &other, &third) } else { self.binary(op, &third, &other) };
        self.absorb(&pair);
        self.keep(all);
    }

    pub fn flagged(&mut self) {
        let ty = Type::Int(self.int_type().bits().max(8));
        let (narrow, signed) = (Type::Int(self.random.u32(2..ty.bits() / 2)), self.random.bool());
        let [left, right] = [self.variable(ty), self.operand(ty)];
        let shrink = |writer: &mut Self, value: &Value| match (signed, narrow.bits()) {
            (false, bits @ ..100) => writer.with("and", value, (1i128 << bits) - 1),
            (_, bits) => writer.with(if signed { "ashr" } else { "lshr" }, value, ty.bits() - bits),
        };
        let (wrap, sign) = if signed { ("nsw", "s") } else { ("nuw nsw", "u") };
        let result = match self.random.u32(..8) {
            0..=2 => {
                let (left, right, op) =
                    (shrink(self, &left), shrink(self, &right), self.choose(&["add", "mul", "sub"]));
                self.binary(&format!("{op} {}", if op == "sub" { "nsw" } else { wrap }), &left, &right)
            }
            3 => {
                let (left, amount) = (shrink(self, &left), self.random.u32(1..=narrow.bits()));
                let raised = self.with(&format!("shl {wrap}"), &left, amount);
                let low = self.with("and", &right, (1 << amount.min(20)) - 1);
                self.keep(raised.clone());
                let back = self.with(if signed { "ashr exact" } else { "lshr exact" }, &raised, 1);
                self.keep(back);
                self.binary("or disjoint", &raised, &low)
            }
            4 => {
                let (left, factor) = (shrink(self, &left), self.random.u32(1..1 << narrow.bits().min(7)));
                let product = self.with(&format!("mul {wrap}"), &left, factor);
                let hidden = define!(self, ty, "freeze {product:#}");
                self.with(&format!("{sign}div exact"), &hidden, factor)
            }
            5 => {
                let left = shrink(self, &left);
                let less = Type::Int(narrow.bits() + 1);
                let small = define!(self, less, "trunc {wrap} {left:#} to {less}");
                define!(self, ty, "{} {small:#} to {ty}", if signed { "sext" } else { "zext nneg" })
            }
            _ => {
                // Poison whenever the select passes it over.
                let op = self.choose(&["add", "sub", "mul"]);
                let risky = self.binary(&format!("{op} n{sign}w"), &left, &right);
                let (_, overflowed) = self.checked(&format!("{sign}{op}"), &left, &right);
                self.select(&overflowed, &left, &risky)
            }
        };
        self.keep(result);
    }

    fn checked(&mut self, op: &str, left: &Value, right: &Value) -> (Value, Value) {
        let (ty, pair) = (left.ty, format!("{{ {}, i1 }}", left.ty));
        let both =
            define!(self, ty, "{}", self.intrinsic_call(&pair, &format!("{op}.with.overflow.{ty}"), &[left, right]));
        (define!(self, ty, "extractvalue {pair} {both}, 0"), define!(self, BOOL, "extractvalue {pair} {both}, 1"))
    }

    pub fn shift(&mut self) {
        let ty = self.int_type();
        let (value, bits) = (self.operand(ty), ty.bits());
        let amount = match self.random.u32(..6) {
            0 | 1 => number(ty, self.random.u32(..bits)),
            2 if bits.is_power_of_two() => {
                let (any, known) = (self.below(ty, bits), self.random.u32(..bits));
                let op = self.choose(&["or", "and"]);
                self.with(op, &any, known)
            }
            3 if bits >= 4 => {
                let bound = self.random.u32(2..bits);
                let (any, least) = (self.below(ty, bound), self.random.u32(..=bits - bound));
                self.with("add nuw", &any, least)
            }
            _ => self.below(ty, bits),
        };
        let result = match self.choose(&["shl", "shl", "lshr", "lshr", "ashr", "ashr", "fshl", "fshr"]) {
            funnel @ ("fshl" | "fshr") => {
                let low = if self.one_in(2) { value.clone() } else { self.operand(ty) };
                let amount = if self.one_in(2) { amount } else { self.operand(ty) };
                self.intrinsic(funnel, &[&value, &low, &amount])
            }
            op => self.binary(op, &value, &amount),
        };
        self.keep(result);
    }

    pub fn division(&mut self) {
        let (ty, sign) = (Type::Int(self.int_type().bits().max(3)), self.choose(&["u", "s"]));
        let mut dividend = self.variable(ty);
        if self.one_in(3) {
            let (op, amount) = (self.choose(&["lshr", "ashr"]), self.random.u32(..ty.bits()));
            dividend = self.with(op, &dividend, amount);
        }
        let divisor = match self.random.u32(..4) {
            0 => {
                // Neither zero nor minus one.
                let (any, amount) = (self.variable(ty), self.random.u32(..ty.bits()));
                let sized = self.with("ashr", &any, amount);
                let cleared = self.with("and", &sized, -3);
                self.with("or", &cleared, 1)
            }
            1 => number(ty, self.choose(&[3, 5, 7, 10, 10, 12, 60, 100, 255, 1000, 3600, 10000, -7, -10])),
            _ => self.constant(ty),
        };
        let divisor = if let "0" | "-1" = divisor.name.as_str() { number(ty, 3) } else { divisor };
        for op in self.choose::<&[&str]>(&[&["div"], &["rem"], &["div", "rem"], &["rem", "div"]]) {
            let result = self.binary(&format!("{sign}{op}"), &dividend, &divisor);
            self.keep(result);
        }
    }

    pub fn integer_intrinsic(&mut self) {
        let ty = self.int_or_bool();
        let (mut left, right, no) = (self.variable(ty), self.operand(ty), number(BOOL, 0));
        if self.one_in(3) {
            let (op, amount) = (self.choose(&["shl", "lshr"]), self.below(ty, ty.bits()));
            left = self.binary(op, &left, &amount);
        }
        let result = match self.random.u32(..8) {
            0 | 1 => {
                let name =
                    self.choose(&["umin", "umax", "smin", "smax", "uadd.sat", "usub.sat", "sadd.sat", "ssub.sat"]);
                self.intrinsic(name, &[&left, &right])
            }
            2 | 3 => {
                let op = self.choose(&["uadd", "sadd", "usub", "ssub", "umul", "smul"]);
                let (result, overflowed) = self.checked(op, &left, &right);
                self.keep(overflowed);
                result
            }
            4 if ty.bits().is_multiple_of(16) => self.intrinsic("bswap", &[&left]),
            4 | 5 => {
                let name = self.choose(&["ctpop", "bitreverse"]);
                self.intrinsic(name, &[&left])
            }
            _ => {
                let name = self.choose(&["abs", "ctlz", "cttz"]);
                self.intrinsic(name, &[&left, &no])
            }
        };
        self.keep(result);
    }

    pub fn cast(&mut self) {
        let (from, to, signed) = (self.int_or_bool(), self.int_or_bool(), self.random.bool());
        let mut value = self.variable(from);
        if self.one_in(4) && (2..=64).contains(&from.bits()) && self.options.widths == super::Widths::Wide
            || self.one_in(4) && (2..=32).contains(&from.bits())
        {
            // The upper half of a product.
            let (double, other) = (Type::Int(2 * from.bits()), self.operand(from));
            let (left, right) = (self.resize(&value, double, signed), self.resize(&other, double, signed));
            let product = self.binary("mul", &left, &right);
            value = self.with("lshr", &product, from.bits());
        }
        let result =
            if value.ty == to { define!(self, to, "freeze {value:#}") } else { self.resize(&value, to, signed) };
        self.keep(result);
    }

    fn comparison(&mut self) -> Value {
        let ty = self.int_or_bool();
        let left = self.variable(ty);
        if self.one_in(4) {
            let bit = 1i128 << self.random.u32(..ty.bits().min(127));
            let (masked, predicate) = (self.with("and", &left, bit), self.choose(&PREDICATES[..2]));
            return define!(self, BOOL, "icmp {predicate} {masked:#}, {}", number(ty, 0));
        }
        // Operands that differ in one bit, or none, reach the far end of a comparison.
        let near = self.random.i128(0..2) << self.random.u32(..ty.bits().min(127));
        let right = if self.one_in(5) { self.with("xor", &left, near) } else { self.operand(ty) };
        define!(self, BOOL, "icmp {} {left:#}, {right}", self.choose(&PREDICATES))
    }

    pub fn condition(&mut self) -> Value {
        let first = match self.random.u32(..8) {
            0 => self.variable(BOOL),
            1 if self.options.floats => self.float_condition(),
            _ => self.comparison(),
        };
        if !self.one_in(5) {
            return first;
        }
        let second = self.comparison();
        match self.choose(&["and", "or", "xor", "both", "either"]) {
            "both" => self.select(&first, &second, &number(BOOL, 0)),
            "either" => self.select(&first, &number(BOOL, 1), &second),
            op => self.binary(op, &first, &second),
        }
    }

    pub fn selection(&mut self) {
        let condition = self.condition();
        for _ in 0..self.random.u32(1..3) {
            let ty = self.any_type();
            let (if_true, if_false) = (self.operand(ty), self.operand(ty));
            let result = self.select(&condition, &if_true, &if_false);
            self.keep(result);
        }
        if self.one_in(3) {
            self.keep(condition);
        }
    }

    pub fn pressure(&mut self) {
        let mut held = Vec::new();
        for _ in 0..self.random.u32(4..if self.is_avr() { 14 } else { 36 }) {
            let ty = self.int_type();
            let (left, right) = (self.variable(ty), self.load_anywhere(ty));
            held.push(self.binary("xor", &left, &right));
        }
        self.scope(|writer| writer.statements(3));
        self.random.shuffle(&mut held);
        held.iter().for_each(|value| self.absorb(value));
    }
}
