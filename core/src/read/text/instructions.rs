//! Function bodies.

use super::Text;
use super::constants::cast;
use crate::error::Lossy;
use crate::ir::{Access, AtomicOp, Chance, Flags, FloatPredicate, Op, Ordering, Predicate, Shape};
use crate::memory::{Arena, Map, Vec};
use crate::read::body::{Body, Call, Callee, Intrinsic, Label, Leaves};
use crate::read::marks::Marks;
use crate::read::operand::{Cast, Operand};
use crate::read::unit::{Name, Scope};
use crate::{Result, error};

/// Gives a function's names dense numbers: even ones to numbered names, with no table, and odd
/// ones to the rest.
pub(super) struct Locals<'a> {
    named: Map<'a, Name<'a>, u32>,
    /// Numbers from here on are treated as names, so that tables stay as small as the function.
    limit: u32,
    /// The number of the next value or block that states none.
    next: u32,
}

impl<'a> Locals<'a> {
    pub fn new(arena: &'a Arena, function_bytes: u32) -> Self {
        Self { named: Map::new(arena), limit: function_bytes / 8, next: 0 }
    }

    #[inline]
    pub fn number(&mut self, name: Name<'a>) -> Result<u32> {
        match name {
            Name::Number(number) if number < self.limit => Ok(2 * number),
            _ => self.named.or_insert(name, 2 * self.named.len() as u32 + 1).copied(),
        }
    }

    fn existing(&self, name: Name<'a>) -> Option<u32> {
        match name {
            Name::Number(number) if number < self.limit => Some(2 * number),
            _ => self.named.get(&name).copied(),
        }
    }

    #[inline]
    pub fn define(&mut self, name: Option<Name<'a>>) -> Result<u32> {
        let name = name.unwrap_or(Name::Number(self.next));
        if let Name::Number(number) = name {
            self.next = number.wrapping_add(1);
        }
        self.number(name)
    }
}

#[derive(Clone, Copy)]
enum Opcode {
    Binary(Op),
    Unary(Op),
    Cast(Cast),
    Compare,
    FloatCompare,
    Select,
    Phi,
    Index,
    Alloca,
    Load,
    Store,
    Atomic,
    CompareExchange,
    Fence,
    VaArg,
    Call(Option<Flags>),
    ExtractValue,
    InsertValue,
    ExtractElement,
    InsertElement,
    Shuffle,
    Return,
    Branch,
    Switch,
    IndirectBranch,
    Unreachable,
    Refused,
}

#[inline]
fn opcode(word: &[u8]) -> Option<Opcode> {
    Some(match word {
        b"load" => Opcode::Load,
        b"store" => Opcode::Store,
        b"br" => Opcode::Branch,
        b"getelementptr" => Opcode::Index,
        b"icmp" => Opcode::Compare,
        b"fcmp" => Opcode::FloatCompare,
        b"phi" => Opcode::Phi,
        b"call" => Opcode::Call(None),
        b"tail" => Opcode::Call(Some(Flags::TAIL)),
        b"musttail" => Opcode::Call(Some(Flags::TAIL | Flags::MUST_TAIL)),
        b"notail" => Opcode::Call(Some(Flags::empty())),
        b"select" => Opcode::Select,
        b"ret" => Opcode::Return,
        b"switch" => Opcode::Switch,
        b"indirectbr" => Opcode::IndirectBranch,
        b"unreachable" => Opcode::Unreachable,
        b"alloca" => Opcode::Alloca,
        b"freeze" => Opcode::Unary(Op::Freeze),
        b"fneg" => Opcode::Unary(Op::FNeg),
        b"atomicrmw" => Opcode::Atomic,
        b"cmpxchg" => Opcode::CompareExchange,
        b"fence" => Opcode::Fence,
        b"va_arg" => Opcode::VaArg,
        b"extractvalue" => Opcode::ExtractValue,
        b"insertvalue" => Opcode::InsertValue,
        b"extractelement" => Opcode::ExtractElement,
        b"insertelement" => Opcode::InsertElement,
        b"shufflevector" => Opcode::Shuffle,
        b"invoke" | b"landingpad" | b"resume" | b"callbr" | b"catchswitch" | b"catchpad" | b"catchret"
        | b"cleanuppad" | b"cleanupret" => Opcode::Refused,
        _ => return Op::from_keyword(word).map(Opcode::Binary).or_else(|| cast(word).map(Opcode::Cast)),
    })
}

/// Lists that one instruction after another uses.
struct Scratch<'a> {
    operands: Vec<'a, Operand>,
    path: Vec<'a, u64>,
    call: Call<'a>,
}

impl<'a> Text<'a> {
    pub(super) fn body(&mut self, mut body: Body<'_, 'a>) -> Result {
        let arena = body.arena();
        let mut scratch = Scratch { operands: Vec::new(arena), path: Vec::new(arena), call: Call::new(arena) };
        self.cursor.expect(b'{')?;
        while self.cursor.peek() != b'}' {
            let offset = self.cursor.offset();
            self.statement(&mut body, &mut scratch).map_err(|error| self.cursor.locate(error, offset))?;
        }
        let end = self.cursor.offset();
        self.cursor.advance(1);
        body.finish(|name| self.locals.existing(name)).map_err(|error| self.cursor.locate(error, end))
    }

    /// A label, a debug record or an instruction.
    fn statement(&mut self, body: &mut Body<'_, 'a>, scratch: &mut Scratch<'a>) -> Result {
        let offset = self.cursor.offset();
        let name = (self.cursor.peek() == b'%').then(|| self.cursor.sigil_name()).transpose()?;
        if name.is_some() {
            self.cursor.expect(b'=')?;
        }
        let word = self.cursor.word();
        if name.is_none() && (self.cursor.ahead(word.len()) == b':' || self.cursor.peek() == b'"') {
            let label = self.cursor.name()?;
            self.cursor.expect(b':')?;
            return body.start_block(self.locals.define(Some(label))?);
        }
        let Some(opcode) = opcode(word) else { return self.directive() };
        if let Opcode::Refused = opcode {
            return Err(crate::read::refused_instruction(body.arena(), Lossy(word)));
        }
        self.cursor.advance(word.len());
        if !body.in_block() {
            body.start_block(self.locals.define(None)?)?;
        }
        let instruction = body.begin(offset)?;
        let leaves = self.instruction(body, scratch, opcode)?;
        if leaves.shape != Shape::VOID {
            body.define(self.locals.define(name)?, leaves)?;
        } else if name.is_some() {
            return Err(error!(body.arena(), Invalid, "this instruction has no value to name"));
        }
        self.attachments(body, instruction)
    }

    /// A debug record or a use-list order, neither of which affects meaning.
    fn directive(&mut self) -> Result {
        let cursor = &mut self.cursor;
        if cursor.rest().starts_with(b"#dbg_") {
            cursor.sigil_name()?;
        } else if cursor.eat_word("uselistorder") {
            while !cursor.eat(b',') {
                cursor.skip()?;
            }
        } else {
            return Err(cursor.expected("an instruction"));
        }
        cursor.skip()
    }

    fn instruction(&mut self, body: &mut Body<'_, 'a>, scratch: &mut Scratch<'a>, opcode: Opcode) -> Result<Leaves> {
        match opcode {
            Opcode::Binary(_) | Opcode::Compare | Opcode::FloatCompare => self.binary(body, opcode),
            Opcode::Unary(op) => {
                self.flags();
                self.operands(body).and_then(|[operand]| body.unary(op, operand))
            }
            Opcode::Cast(cast) => {
                let (flags, operand) = (self.flags(), self.typed_operand(&mut body.scope)?);
                self.cursor.expect_word("to")?;
                self.shape(&mut body.scope).and_then(|to| body.cast(cast, flags, operand, to))
            }
            Opcode::Select => {
                self.flags();
                self.operands(body).and_then(|[condition, if_true, if_false]| body.select(condition, if_true, if_false))
            }
            Opcode::Phi => self.phi(body),
            Opcode::Index => {
                let (flags, element) = (self.flags(), self.shape(&mut body.scope)?);
                scratch.operands.clear();
                while self.cursor.eat_comma() {
                    scratch.operands.push(self.typed_operand(&mut body.scope)?)?;
                }
                body.index(element, flags, &scratch.operands)
            }
            Opcode::Alloca => self.alloca(body),
            Opcode::Load | Opcode::Store | Opcode::Atomic | Opcode::CompareExchange => self.access(body, opcode),
            Opcode::Fence => {
                let (single_thread, ordering) = self.ordering()?;
                body.effect(Op::Fence { ordering, single_thread }, Shape::VOID, &[])
            }
            Opcode::VaArg => {
                let list = self.operands::<1>(body)?;
                self.cursor.expect(b',')?;
                self.shape(&mut body.scope).and_then(|shape| body.effect(Op::VaArg, shape, &list))
            }
            Opcode::Call(prefix) => self.call(body, &mut scratch.call, prefix),
            Opcode::ExtractValue => {
                let [whole] = self.operands(body)?;
                body.extract_value(whole, self.path(&mut scratch.path)?)
            }
            Opcode::InsertValue => {
                let [whole, new] = self.operands(body)?;
                body.insert_value(whole, new, self.path(&mut scratch.path)?)
            }
            Opcode::ExtractElement => {
                self.operands(body).and_then(|[vector, index]| body.extract_element(vector, index))
            }
            Opcode::InsertElement => {
                self.operands(body).and_then(|[vector, new, index]| body.insert_element(vector, new, index))
            }
            Opcode::Shuffle => self.operands(body).and_then(|[first, second, mask]| body.shuffle(first, second, mask)),
            Opcode::Return => {
                let shape = self.shape(&mut body.scope)?;
                let result = (shape != Shape::VOID).then(|| self.operand(&mut body.scope, shape)).transpose()?;
                body.ret(result)
            }
            Opcode::Branch => self.branch(body),
            Opcode::Switch => self.switch(body, &mut scratch.operands),
            Opcode::IndirectBranch => self.indirect_branch(body),
            Opcode::Unreachable | Opcode::Refused => body.terminate(Op::Unreachable, &[]),
        }
    }

    /// Typed operands with commas between them.
    #[inline]
    fn operands<const N: usize>(&mut self, body: &mut Body<'_, 'a>) -> Result<[Operand; N]> {
        let mut operands = [self.typed_operand(&mut body.scope)?; N];
        for operand in &mut operands[1..] {
            self.cursor.expect(b',')?;
            *operand = self.typed_operand(&mut body.scope)?;
        }
        Ok(operands)
    }

    fn path<'p>(&mut self, path: &'p mut Vec<'a, u64>) -> Result<&'p [u64]> {
        path.clear();
        while self.cursor.eat_comma() {
            path.push(self.cursor.number()?)?;
        }
        if path.is_empty() { Err(self.cursor.expected("an index")) } else { Ok(path) }
    }

    fn binary(&mut self, body: &mut Body<'_, 'a>, opcode: Opcode) -> Result<Leaves> {
        let flags = self.flags();
        let op = match opcode {
            Opcode::Binary(op) => Some(op),
            Opcode::Compare => self.cursor.keyword(Predicate::from_keyword).map(Op::Compare),
            _ => self.cursor.keyword(FloatPredicate::from_keyword).map(Op::FCompare),
        };
        let op = op.ok_or_else(|| self.cursor.expected("a predicate"))?;
        let left = self.typed_operand(&mut body.scope)?;
        self.cursor.expect(b',')?;
        let right = self.operand(&mut body.scope, left.shape)?;
        body.binary(op, flags, left, right)
    }

    fn phi(&mut self, body: &mut Body<'_, 'a>) -> Result<Leaves> {
        self.flags();
        let shape = self.shape(&mut body.scope)?;
        while self.cursor.eat(b'[') {
            let value = self.operand(&mut body.scope, shape)?;
            self.cursor.expect(b',')?;
            body.phi_entry(value, self.label()?)?;
            self.cursor.expect(b']')?;
            self.cursor.eat_comma();
        }
        body.phi(shape)
    }

    fn alloca(&mut self, body: &mut Body<'_, 'a>) -> Result<Leaves> {
        if let word @ (b"inalloca" | b"swifterror") = self.cursor.word() {
            return Err(error!(body.arena(), Unsupported, "alloca {}", Lossy(word)));
        }
        let (shape, mut count, mut align_log2) = (self.shape(&mut body.scope)?, None, None);
        while self.cursor.eat_comma() {
            match self.address_space()? {
                Some(0) => {}
                Some(space) => return Err(error!(body.arena(), Unsupported, "alloca in address space {space}")),
                None if self.cursor.eat_word("align") => align_log2 = Some(self.alignment()?),
                None => count = Some(self.typed_operand(&mut body.scope)?),
            }
        }
        body.alloca(shape, count, align_log2)
    }

    fn access(&mut self, body: &mut Body<'_, 'a>, opcode: Opcode) -> Result<Leaves> {
        let cursor = &mut self.cursor;
        let atomic = cursor.eat_word("atomic") || !matches!(opcode, Opcode::Load | Opcode::Store);
        if let Opcode::CompareExchange = opcode {
            cursor.eat_word("weak");
        }
        let volatile = cursor.eat_word("volatile");
        let ordered = |text: &mut Self| Ok(if atomic { text.ordering()?.1 } else { Ordering::NotAtomic });
        let aligned = |text: &mut Self, scope: &Scope<'_, 'a>, shape: Shape, ordering: Result<Ordering>| {
            let (ordering, info) = (ordering?, &scope.module.shapes[shape]);
            let natural = if atomic { info.bytes.max(1).ilog2().min(32) as u8 } else { info.align_log2 };
            let stated =
                text.cursor.eat_comma().then(|| text.cursor.expect_word("align").and_then(|()| text.alignment()));
            Ok::<_, crate::Error>(Access { align_log2: stated.unwrap_or(Ok(natural))?, volatile, ordering })
        };
        match opcode {
            Opcode::Load => {
                let shape = self.shape(&mut body.scope)?;
                self.cursor.expect(b',')?;
                let (pointer, ordering) = (self.typed_operand(&mut body.scope)?, ordered(self));
                aligned(self, &body.scope, shape, ordering).and_then(|access| body.load(shape, pointer, access))
            }
            Opcode::Store => {
                let ([value, pointer], ordering) = (self.operands(body)?, ordered(self));
                aligned(self, &body.scope, value.shape, ordering).and_then(|access| body.store(value, pointer, access))
            }
            Opcode::Atomic => {
                let word = self.cursor.take_word();
                let refuse = || error!(self.cursor.arena, Unsupported, "atomicrmw {}", Lossy(word));
                let op = AtomicOp::from_keyword(word).ok_or_else(refuse)?;
                let ([pointer, value], ordering) = (self.operands(body)?, ordered(self));
                let access = aligned(self, &body.scope, value.shape, ordering)?;
                body.effect(Op::Atomic(op, access), value.shape, &[pointer, value])
            }
            _ => {
                let (operands, success, failure) = (self.operands::<3>(body)?, ordered(self)?, ordered(self)?);
                let access = aligned(self, &body.scope, operands[1].shape, Ok(success))?;
                body.compare_exchange(operands, access, failure)
            }
        }
    }

    /// Whether the scope is one thread, and the ordering.
    fn ordering(&mut self) -> Result<(bool, Ordering)> {
        let (cursor, mut single_thread) = (&mut self.cursor, false);
        if cursor.eat_word("syncscope") {
            cursor.expect(b'(')?;
            single_thread = cursor.quoted()? == b"singlethread";
            cursor.expect(b')')?;
        }
        Ok((single_thread, cursor.keyword(Ordering::from_keyword).ok_or_else(|| cursor.expected("an ordering"))?))
    }

    fn call(&mut self, body: &mut Body<'_, 'a>, call: &mut Call<'a>, prefix: Option<Flags>) -> Result<Leaves> {
        if prefix.is_some() {
            self.cursor.expect_word("call")?;
        }
        let mut marks = Marks::default();
        self.result_marks(&mut body.scope, &mut marks)?;
        let space = self.address_space()?.unwrap_or(body.scope.module.shapes.layout.program_space);
        self.variadic = None;
        let (result, variadic) = (self.shape(&mut body.scope)?, self.variadic);
        call.start(&body.scope.module.shapes, result, &marks)?;
        let callee = self.callee(body, space)?;

        let ignored = matches!(callee, Callee::Intrinsic(Intrinsic::Ignored));
        if ignored && self.cursor.peek() == b'(' {
            self.cursor.skip()?;
        } else {
            self.cursor.expect(b'(')?;
            while self.cursor.peek() != b')' && (call.arguments.is_empty() || self.cursor.eat(b',')) {
                if self.cursor.peek() == b'.' {
                    return Err(crate::read::refused_forwarding(body.arena()));
                }
                let (shape, marks) = (self.shape(&mut body.scope)?, self.parameter_marks(&mut body.scope)?);
                let argument = self.operand(&mut body.scope, shape)?;
                call.push(&body.scope.module.shapes, argument, &marks)?;
            }
            self.cursor.expect(b')')?;
        }
        call.prototype.variadic = variadic;
        while self.at_call_mark() {
            self.function_mark(&mut body.scope, &mut call.prototype.marks)?;
        }
        match self.cursor.peek() {
            b'[' if ignored => self.cursor.skip()?,
            b'[' => {
                self.cursor.advance(1);
                return Err(error!(body.arena(), Unsupported, "the operand bundle {}", Lossy(self.cursor.quoted()?)));
            }
            _ => {}
        }
        body.call(callee, prefix.unwrap_or_default(), call)
    }

    fn callee(&mut self, body: &mut Body<'_, 'a>, space: u8) -> Result<Callee<'a>> {
        let cursor = &mut self.cursor;
        if !cursor.eat_word("asm") {
            let shapes = &mut body.scope.module.shapes;
            let pointer = shapes.scalar(shapes.layout.pointer(space))?;
            return self.operand(&mut body.scope, pointer).and_then(|pointer| body.callee(pointer));
        }
        let has_side_effects = cursor.eat_word("sideeffect");
        for hint in ["alignstack", "inteldialect", "unwind"] {
            cursor.eat_word(hint);
        }
        let template = cursor.string()?;
        cursor.expect(b',')?;
        Ok(Callee::Assembly { template, constraints: cursor.string()?, has_side_effects })
    }

    /// Any word could be an attribute, so one that starts a line is taken to start a statement.
    fn at_call_mark(&self) -> bool {
        let (cursor, word) = (&self.cursor, self.cursor.word());
        match cursor.peek() {
            b'#' => cursor.ahead(1).is_ascii_digit(),
            b'"' | b'a'..=b'z' => !cursor.starts_line() && opcode(word).is_none(),
            _ => false,
        }
    }

    #[inline]
    fn label(&mut self) -> Result<Label> {
        if self.cursor.peek() != b'%' {
            return Err(self.cursor.expected("a block"));
        }
        Ok(Label { offset: self.cursor.offset(), number: self.locals.number(self.cursor.sigil_name()?)? })
    }

    /// A comma if `after_comma`, and a successor.
    #[inline]
    fn successor(&mut self, body: &mut Body<'_, 'a>, after_comma: bool) -> Result {
        if after_comma {
            self.cursor.expect(b',')?;
        }
        self.cursor.expect_word("label")?;
        body.successor(self.label()?)
    }

    fn branch(&mut self, body: &mut Body<'_, 'a>) -> Result<Leaves> {
        if self.cursor.peek() == b'l' {
            return self.successor(body, false).and_then(|()| body.terminate(Op::Jump, &[]));
        }
        let condition = self.operands::<1>(body)?;
        self.successor(body, true)?;
        self.successor(body, true)?;
        body.terminate(Op::Branch(Chance::UNKNOWN), &condition)
    }

    fn switch(&mut self, body: &mut Body<'_, 'a>, operands: &mut Vec<'a, Operand>) -> Result<Leaves> {
        operands.clear();
        while operands.is_empty() || !self.cursor.eat(b']') {
            operands.push(self.typed_operand(&mut body.scope)?)?;
            self.successor(body, true)?;
            if operands.len() == 1 {
                self.cursor.expect(b'[')?;
            }
        }
        body.terminate(Op::Switch, operands)
    }

    fn indirect_branch(&mut self, body: &mut Body<'_, 'a>) -> Result<Leaves> {
        let address = self.operands::<1>(body)?;
        self.cursor.expect(b',')?;
        self.cursor.expect(b'[')?;
        let mut after_comma = false;
        while !self.cursor.eat(b']') {
            self.successor(body, core::mem::replace(&mut after_comma, true))?;
        }
        body.terminate(Op::IndirectJump, &address)
    }
}
