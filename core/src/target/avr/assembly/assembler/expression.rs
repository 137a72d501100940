//! Expressions, with GNU as's operators and their precedence.
//!
//! Constants fold as they are read. Anything else becomes a tree, which is evaluated once every
//! symbol is known: to a number, or to an address that one relocation can express.

use super::Assembler;
use super::cursor::Cursor;
use crate::error::Lossy;
use crate::object::constants::SHF_EXECINSTR;
use crate::object::{Binding, Definition, SymbolId};
use crate::target::avr::assembly::{Modifier, Part, Unit};
use crate::{Result, error, key};

key!(pub(super) NodeId);

/// How deep an expression may nest, and how many terms it may have, counting those of the symbols it names.
const MOST_DEPTH: u32 = 32;
const MOST_TERMS: u32 = 1024;

#[derive(Clone, Copy)]
pub(super) enum Expression {
    Constant(i64),
    Symbol(SymbolId),
    Node(NodeId),
}

#[derive(Clone, Copy)]
pub(super) enum Node {
    Binary(Operator, Expression, Expression),
    Modified(Modifier, Expression),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    Or,
    And,
    Xor,
    OrNot,
    Add,
    Subtract,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Both,
    Either,
}

/// With their precedence. Longer spellings come first.
const OPERATORS: [(&str, Operator, u8); 20] = {
    use Operator::*;
    [
        ("<<", ShiftLeft, 6),
        (">>", ShiftRight, 6),
        ("==", Equal, 3),
        ("!=", Unequal, 3),
        ("<>", Unequal, 3),
        ("<=", AtMost, 3),
        (">=", AtLeast, 3),
        ("&&", Both, 2),
        ("||", Either, 1),
        ("*", Multiply, 6),
        ("/", Divide, 6),
        ("%", Remainder, 6),
        ("|", Or, 5),
        ("&", And, 5),
        ("^", Xor, 5),
        ("!", OrNot, 5),
        ("+", Add, 4),
        ("-", Subtract, 4),
        ("<", Less, 3),
        (">", Greater, 3),
    ]
};

pub(in crate::target::avr::assembly) const FUNCTIONS: [(&str, Modifier); 10] = [
    ("lo8", Modifier::new(Part::Lo8, Unit::Bytes)),
    ("hi8", Modifier::new(Part::Hi8, Unit::Bytes)),
    ("hh8", Modifier::new(Part::Hh8, Unit::Bytes)),
    ("hlo8", Modifier::new(Part::Hh8, Unit::Bytes)),
    ("hhi8", Modifier::new(Part::Hhi8, Unit::Bytes)),
    ("pm", Modifier::new(Part::Whole, Unit::Words)),
    ("gs", Modifier::new(Part::Whole, Unit::Stub)),
    ("pm_lo8", Modifier::new(Part::Lo8, Unit::Words)),
    ("pm_hi8", Modifier::new(Part::Hi8, Unit::Words)),
    ("pm_hh8", Modifier::new(Part::Hh8, Unit::Words)),
];

/// `modifier(symbol + addend)`, or just `addend` if there is no symbol.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub symbol: SymbolId,
    pub addend: i64,
    pub modifier: Modifier,
}

impl Value {
    const fn number(addend: i64) -> Self {
        Self { symbol: SymbolId::NONE, addend, modifier: Modifier::PLAIN }
    }

    pub fn constant(self) -> Option<i64> {
        (self.symbol == SymbolId::NONE).then_some(self.addend)
    }

    fn negate(self) -> Option<Self> {
        match self.constant() {
            Some(number) => Some(Self::number(number.wrapping_neg())),
            None => (self.modifier.part == Part::Whole).then_some(Self { modifier: self.modifier.negate(), ..self }),
        }
    }

    /// Moves `number` inside the modifier.
    fn plus(self, number: i64) -> Option<Self> {
        let bytes = if self.modifier.unit == Unit::Bytes { number } else { number.wrapping_mul(2) };
        let addend = self.addend.wrapping_add(if self.modifier.negated { bytes.wrapping_neg() } else { bytes });
        (self.modifier.part == Part::Whole).then_some(Self { addend, ..self })
    }

    fn modify(self, outer: Modifier) -> Option<Self> {
        if let Some(number) = self.constant() {
            return outer.apply(number).ok().map(Self::number);
        }
        let inner = self.modifier;
        let unit = if outer.unit == Unit::Bytes { inner.unit } else { outer.unit };
        let is_possible = inner.part == Part::Whole && (inner.unit == Unit::Bytes || outer.unit == Unit::Bytes);
        is_possible.then_some(Self { modifier: Modifier { part: outer.part, unit, ..inner }, ..self })
    }
}

impl Operator {
    /// `None` for a division by zero.
    fn apply(self, left: i64, right: i64) -> Option<i64> {
        let shift = u32::try_from(right).unwrap_or(u32::MAX);
        let truth = |holds: bool| -i64::from(holds);
        Some(match self {
            Self::Divide | Self::Remainder if right == 0 => return None,
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide => left.wrapping_div(right),
            Self::Remainder => left.wrapping_rem(right),
            Self::ShiftLeft => left.unbounded_shl(shift),
            Self::ShiftRight => (left as u64).unbounded_shr(shift) as i64,
            Self::Or => left | right,
            Self::And => left & right,
            Self::Xor => left ^ right,
            Self::OrNot => left | !right,
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Equal => truth(left == right),
            Self::Unequal => truth(left != right),
            Self::Less => truth(left < right),
            Self::AtMost => truth(left <= right),
            Self::Greater => truth(left > right),
            Self::AtLeast => truth(left >= right),
            Self::Both => (left != 0 && right != 0).into(),
            Self::Either => (left != 0 || right != 0).into(),
        })
    }
}

/// The number of a register such as `r24` or `ZL`. `X`, `Y` and `Z` are their low halves.
fn register_number(name: &[u8]) -> Option<i64> {
    let pointer = |letter: &u8| b"xyz".iter().position(|&known| known == letter | 0x20).map(|at| 26 + 2 * at as i64);
    match name {
        [b'r' | b'R', digits @ ..] => integer(digits, 10).filter(|number| (0..32).contains(number)),
        [letter] | [letter, b'l' | b'L'] => pointer(letter),
        [letter, b'h' | b'H'] => pointer(letter).map(|low| low + 1),
        _ => None,
    }
}

pub(super) fn integer(digits: &[u8], radix: u32) -> Option<i64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok().map(|number| number as i64)
}

/// Whether the names of registers stand for their numbers. Elsewhere they are ordinary symbols.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Registers {
    /// All of them, as in a register operand.
    Named,
    /// `r0` to `r31`, unless there are symbols of those names.
    Numbered,
    Unnamed,
}

impl<'a> Assembler<'_, 'a> {
    pub(super) fn expression(&mut self, text: &mut Cursor<'_>, registers: Registers) -> Result<Expression> {
        self.binary(text, registers, 0, 0)
    }

    /// An expression whose value is needed now.
    pub(super) fn constant(&mut self, text: &mut Cursor<'_>) -> Result<i64> {
        self.constant_with(text, Registers::Numbered)
    }

    pub(super) fn constant_with(&mut self, text: &mut Cursor<'_>, registers: Registers) -> Result<i64> {
        let start = *text;
        match self.expression(text, registers)? {
            Expression::Constant(number) => Ok(number),
            expression => self.evaluate(expression)?.constant().ok_or_else(|| start.expected("a constant")),
        }
    }

    /// Reads operands for as long as the operators between them bind tighter than `floor`.
    fn binary(&mut self, text: &mut Cursor<'_>, registers: Registers, floor: u8, depth: u32) -> Result<Expression> {
        let mut left = self.operand(text, registers, depth)?;
        while !matches!(text.peek(), None | Some(b',' | b')'))
            && let Some(&(spelling, operator, precedence)) =
                OPERATORS.iter().find(|(spelling, ..)| text.rest.starts_with(spelling.as_bytes()))
            && precedence > floor
        {
            text.take(spelling.len());
            let right = self.binary(text, registers, precedence, depth + 1)?;
            left = self.combine(operator, left, right)?;
        }
        Ok(left)
    }

    pub(super) fn combine(&mut self, operator: Operator, left: Expression, right: Expression) -> Result<Expression> {
        if let (Expression::Constant(left), Expression::Constant(right)) = (left, right)
            && let Some(number) = operator.apply(left, right)
        {
            return Ok(Expression::Constant(number));
        }
        self.nodes.push(Node::Binary(operator, left, right)).map(Expression::Node)
    }

    fn operand(&mut self, text: &mut Cursor<'_>, registers: Registers, depth: u32) -> Result<Expression> {
        if depth > MOST_DEPTH {
            return Err(error!(self.arena(), Limit, "an expression nests more than {MOST_DEPTH} deep"));
        }
        let (operator, left) = match text.peek() {
            Some(b'+') => (Operator::Add, 0),
            Some(b'-') => (Operator::Subtract, 0),
            Some(b'~') => (Operator::Xor, -1),
            Some(b'!') => (Operator::Equal, 0),
            Some(b'(') => return self.bracketed(text, registers, depth),
            Some(b'\'') => return Ok(Expression::Constant(text.character()?.into())),
            Some(b'0'..=b'9') => return self.number(text.word()),
            _ => return self.named(text, registers, depth),
        };
        text.take(1);
        let right = self.operand(text, registers, depth + 1)?;
        let result = self.combine(operator, Expression::Constant(left), right)?;
        if operator == Operator::Equal {
            self.combine(Operator::And, result, Expression::Constant(1))
        } else {
            Ok(result)
        }
    }

    fn bracketed(&mut self, text: &mut Cursor<'_>, registers: Registers, depth: u32) -> Result<Expression> {
        text.expect("(")?;
        let inner = self.binary(text, registers, 0, depth + 1)?;
        text.expect(")").map(|()| inner)
    }

    fn number(&mut self, word: &[u8]) -> Result<Expression> {
        if let [digits @ .., direction @ (b'b' | b'f')] = word
            && let Some(number) = integer(digits, 10)
        {
            return self.numbered_label(number, *direction == b'f').map(Expression::Symbol);
        }
        // Headers that are shared with C have suffixes on their numbers.
        let suffix = word.iter().rev().take_while(|byte| b"uUlL".contains(byte)).count();
        let number = match &word[..word.len() - suffix] {
            [b'0', b'x' | b'X', digits @ ..] => integer(digits, 16),
            [b'0', b'b' | b'B', digits @ ..] => integer(digits, 2),
            digits @ [b'0', ..] => integer(digits, 8),
            digits => integer(digits, 10),
        };
        number.map(Expression::Constant).ok_or_else(|| error!(self.arena(), Invalid, "{} is not a number", Lossy(word)))
    }

    fn named(&mut self, text: &mut Cursor<'_>, registers: Registers, depth: u32) -> Result<Expression> {
        let name = text.name().map_err(|_| text.expected("an expression"))?;
        if text.peek() == Some(b'(')
            && let Some(&(_, modifier)) =
                FUNCTIONS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()))
        {
            let inner = self.bracketed(text, registers, depth)?;
            return match inner {
                Expression::Constant(number) if let Ok(number) = modifier.apply(number) => {
                    Ok(Expression::Constant(number))
                }
                _ => self.nodes.push(Node::Modified(modifier, inner)).map(Expression::Node),
            };
        }
        if name == b"." {
            return self.here().map(Expression::Symbol);
        }
        let register = register_number(name).filter(|_| match (registers, name[0] | 0x20) {
            (Registers::Named, b'r') => true,
            // A program may give `X` or `ZL` a meaning of its own.
            (Registers::Named, _) => self.names.get(name).is_none_or(|&symbol| self.equated(symbol).is_none()),
            (Registers::Numbered, b'r') => self.names.get(name).is_none() && self.in_module(name).is_none(),
            _ => false,
        });
        if let Some(number) = register.or_else(|| self.predefined(name)) {
            return Ok(Expression::Constant(number));
        }
        let symbol = self.symbol(name)?;
        Ok(self.equated(symbol).unwrap_or(Expression::Symbol(symbol)))
    }

    /// What `.set` last made `symbol` stand for. A weak symbol may yet be replaced, so it stands for itself.
    fn equated(&self, symbol: SymbolId) -> Option<Expression> {
        self.equates.get(&symbol).copied().filter(|_| self.emitter.object.symbols[symbol].binding != Binding::Weak)
    }

    pub(super) fn evaluate(&mut self, expression: Expression) -> Result<Value> {
        self.evaluate_within(expression, 0, &mut 0)
    }

    fn evaluate_within(&mut self, expression: Expression, depth: u32, terms: &mut u32) -> Result<Value> {
        *terms += 1;
        if depth > MOST_DEPTH || *terms > MOST_TERMS {
            return Err(error!(
                self.arena(),
                Limit, "an expression refers to itself, or nests more than {MOST_DEPTH} deep"
            ));
        }
        let value = match expression {
            Expression::Constant(number) => Some(Value::number(number)),
            Expression::Symbol(symbol) => match self.equated(symbol) {
                Some(meaning) => Some(self.evaluate_within(meaning, depth + 1, terms)?),
                None => Some(Value { symbol, ..Value::number(0) }),
            },
            Expression::Node(node) => match self.nodes[node] {
                Node::Modified(modifier, inner) => self.evaluate_within(inner, depth + 1, terms)?.modify(modifier),
                Node::Binary(operator, left, right) => {
                    let left = self.evaluate_within(left, depth + 1, terms)?;
                    let right = self.evaluate_within(right, depth + 1, terms)?;
                    match (operator, left.constant(), right.constant()) {
                        (_, Some(left), Some(right)) => match operator.apply(left, right) {
                            Some(number) => Some(Value::number(number)),
                            None => return Err(error!(self.arena(), Invalid, "division by zero")),
                        },
                        (Operator::Add, ..) => self.sum(left, right),
                        (Operator::Subtract, ..) => right.negate().and_then(|right| self.sum(left, right)),
                        _ => None,
                    }
                }
            },
        };
        value.ok_or_else(|| {
            error!(self.arena(), Invalid, "this is neither a constant nor an address that can be linked")
        })
    }

    fn sum(&mut self, left: Value, right: Value) -> Option<Value> {
        match (left.constant(), right.constant()) {
            (Some(number), _) => return right.plus(number),
            (_, Some(number)) => return left.plus(number),
            _ => {}
        }
        let (to, from) = if left.modifier.negated { (right, left) } else { (left, right) };
        let object = &self.emitter.object;
        let (Definition::In(section, end), Definition::In(other, start)) =
            (object.symbols[to.symbol].definition, object.symbols[from.symbol].definition)
        else {
            return None;
        };
        if section != other || to.modifier != from.modifier.negate() || to.modifier.part != Part::Whole {
            return None;
        }
        self.emitter.has_fixed_distances |= object.sections[section].flags & SHF_EXECINSTR != 0;
        let distance = (end.wrapping_sub(start) as i64).wrapping_add(to.addend).wrapping_sub(from.addend);
        to.modifier.apply(distance).ok().map(Value::number)
    }
}
