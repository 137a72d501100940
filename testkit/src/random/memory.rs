//! Statements that reach memory. Any object may be accessed as any type, within its bounds.

use std::fmt::Write;

use super::writer::{BOOL, I8, I32, Type, Value, Writer, list, number};

/// The size of every array, and the least that a pointer parameter reaches.
pub const ARRAY_BYTES: u32 = 48;
pub const PARAMETER_BYTES: u32 = 16;
pub const POINTER: Type = Type::Pointer(0);

#[derive(Clone)]
pub struct Object {
    pub start: Value,
    pub bytes: u32,
    pub writable: bool,
}

/// The address of a value, and the `align` that holds for it.
pub type Place = (Value, u32);

impl Writer<'_> {
    /// The alignment of every object.
    pub fn alignment(&self) -> u32 {
        if self.is_avr() { 1 } else { 8 }
    }

    fn align_at(&self, offset: u32) -> u32 {
        1 << (offset | self.alignment()).trailing_zeros()
    }

    pub fn define_globals(&mut self) {
        let inputs = list((0..4).map(|_| format!("i64 {}", self.random.i64(..))));
        writeln!(self.globals, "@input = global [4 x i64] [{inputs}], align 8\n@port = global i64 0, align 8").unwrap();
        for index in 0..6 {
            let (element, writable) = (Type::Int(self.choose(&[8, 16, 32])), index != 0);
            let count = if index < 4 { ARRAY_BYTES * 8 / element.bits() } else { 1 };
            let space = u8::from(!writable && self.is_avr() && self.one_in(2));
            let contents = match count {
                1 => format!("{:#}", self.constant(element)),
                _ if writable && self.one_in(3) => format!("[{count} x {element}] zeroinitializer"),
                _ => format!(
                    "[{count} x {element}] [{}]",
                    list((0..count).map(|_| format!("{:#}", self.constant(element))))
                ),
            };
            let (linkage, kind) =
                (self.choose(&["internal", "dso_local"]), if writable { "global" } else { "constant" });
            let align = self.alignment();
            writeln!(self.globals, "@g{index} = {linkage} addrspace({space}) {kind} {contents}, align {align}")
                .unwrap();
            let start = Value { ty: Type::Pointer(space), name: format!("@g{index}") };
            self.objects.push(Object { start, bytes: count * element.bits() / 8, writable });
        }
    }

    /// Adds stack objects. Call it in the entry block.
    pub fn define_slots(&mut self) {
        for _ in 0..self.random.u32(..3) {
            let (bytes, align) = (self.choose(&[2, 4, 8, 16, ARRAY_BYTES]), self.alignment());
            let start = define!(self, POINTER, "alloca [{bytes} x i8], align {align}");
            let (place, length) = ((start.clone(), align), number(self.size_type(), bytes));
            if bytes <= 8 {
                let initial = self.operand(Type::Int(8 * bytes));
                self.store(&place, &initial);
            } else {
                let source = if self.one_in(2) { self.operand(I8) } else { self.objects[0].start.clone() };
                self.block_call(if source.ty == I8 { "memset" } else { "memcpy" }, &place, &(source, align), &length);
            }
            self.objects.push(Object { start, bytes, writable: true });
        }
    }

    pub fn input(&mut self, index: u32, ty: Type) -> Value {
        define!(self, ty, "load volatile {ty}, ptr getelementptr (i8, ptr @input, i16 {}), align 8", 8 * index)
    }

    pub fn object(&mut self, bytes: u32, writable: bool) -> Object {
        let fits = |object: &&Object| object.bytes >= bytes && (object.writable || !writable);
        let choices: Vec<_> = self.objects.iter().filter(fits).cloned().collect();
        self.choose(&choices)
    }

    pub fn element(&mut self, base: &Value, ty: &dyn std::fmt::Display, indices: &[&Value]) -> Value {
        let (flags, indices) = (self.choose(&["inbounds ", "inbounds ", "inbounds nuw ", ""]), indices.iter());
        define!(
            self,
            base.ty,
            "getelementptr {flags}{ty}, {base:#}, {}",
            list(indices.map(|index| format!("{index:#}")))
        )
    }

    pub fn at_offset(&mut self, object: &Object, offset: u32) -> Place {
        let (start, index) = (&object.start, number(self.size_type(), offset));
        let pointer = match offset {
            0 => start.clone(),
            _ if start.name.starts_with('@') && self.one_in(2) => {
                Value { ty: start.ty, name: format!("getelementptr inbounds (i8, {start:#}, {index:#})") }
            }
            _ => self.element(start, &I8, &[&index]),
        };
        (pointer, self.align_at(offset))
    }

    /// An index below `bound`, which is at most 64: a loop's counter if one fits.
    fn index(&mut self, bound: u32) -> Value {
        let counters: Vec<_> = self.counters.iter().filter(|(_, limit)| *limit <= bound).cloned().collect();
        if !counters.is_empty() && !self.one_in(4) {
            return self.choose(&counters).0;
        }
        let ty = self.choose(&[I8, I32, self.size_type(), self.size_type(), Type::Int(64)]);
        self.below(ty, bound)
    }

    fn widened(&mut self, index: &Value) -> Value {
        let signed = self.random.bool();
        if self.one_in(4) { index.clone() } else { self.resize(index, self.size_type(), signed) }
    }

    /// Somewhere that `bytes` bytes fit.
    fn place(&mut self, bytes: u32, writable: bool) -> Place {
        let (mut object, stride) = (self.object(bytes, writable), bytes.next_power_of_two().min(8));
        if self.one_in(8) {
            let (other, condition) = (self.object(object.bytes, object.writable), self.condition());
            if other.start.ty == object.start.ty {
                object.start = self.select(&condition, &object.start, &other.start);
            }
        }
        let count = (object.bytes - bytes) / stride + 1;
        if count == 1 || self.one_in(3) {
            let offset = if self.one_in(6) {
                self.random.u32(..=object.bytes - bytes)
            } else {
                stride * self.random.u32(..count)
            };
            return self.at_offset(&object, offset);
        }
        let index = self.index(count);
        let index = self.widened(&index);
        (self.element(&object.start, &format!("[{stride} x i8]"), &[&index]), self.align_at(stride))
    }

    pub fn load(&mut self, (pointer, align): &Place, ty: Type) -> Value {
        define!(self, ty, "load {ty}, {pointer:#}, align {align}")
    }

    pub fn store(&mut self, (pointer, align): &Place, value: &Value) {
        put!(self, "store {value:#}, {pointer:#}, align {align}");
    }

    pub fn load_anywhere(&mut self, ty: Type) -> Value {
        let bytes = ty.bits().div_ceil(8);
        let place = self.place(bytes, false);
        let whole = self.load(&place, if let Type::Float(_) = ty { ty } else { Type::Int(8 * bytes) });
        self.resize(&whole, ty, false)
    }

    /// Loads or stores at `place`, as `writable` allows.
    pub fn touch(&mut self, place: &Place, ty: Type, writable: bool) {
        if writable && self.one_in(2) {
            let mut value = self.operand(ty);
            if self.one_in(2) {
                let (old, op) = (self.load(place, ty), self.choose(&["add", "xor", "sub"]));
                value = self.binary(op, &old, &value);
            }
            self.store(place, &value);
        } else {
            let value = self.load(place, ty);
            self.keep(value);
        }
    }

    pub fn access(&mut self) {
        let ty = self.any_type();
        let whole = Type::Int(ty.bits().next_multiple_of(8));
        if self.one_in(3) {
            let value = self.load_anywhere(ty);
            return self.keep(value);
        }
        let place = self.place(whole.bits() / 8, true);
        if ty != whole {
            // Its spare bits, or those of a NaN, are not to be relied on, so they are overwritten.
            let value = self.operand(ty);
            self.store(&place, &value);
            let again = self.load(&place, ty);
            self.keep(again);
            let value = self.operand(whole);
            return self.store(&place, &value);
        }
        self.touch(&place, ty, true);
        if self.one_in(2) {
            self.statements(1);
            let narrower = Type::Int(8 * self.random.u32(1..=ty.bits() / 8).next_power_of_two().min(ty.bits() / 8));
            self.touch(&place, narrower, true);
        }
    }

    pub fn addresses(&mut self) {
        let (object, bytes) = (self.object(ARRAY_BYTES, false), self.choose(&[1, 2, 4]));
        let (ty, align, zero) = (Type::Int(8 * bytes), self.align_at(bytes), number(I32, 0));
        let (row, columns) = (self.index(2), ARRAY_BYTES / 3 / bytes);
        let wide_row = self.widened(&row);
        let kind = self.random.u32(..3);
        if kind == 0 {
            let pointer = self.element(&object.start, &ty, &[&wide_row]);
            self.touch(&(pointer, align), ty, object.writable);
        }
        for _ in 0..self.random.u32(1..4) {
            let (term, op) = (self.index(2), self.choose(&["add nsw", "add nuw nsw", "add nuw", "add"]));
            let (term, constant) = (self.resize(&term, row.ty, false), self.random.u32(..2));
            let pointer = match kind {
                0 => {
                    let sum = if self.one_in(2) { self.binary(op, &row, &term) } else { self.binary(op, &term, &row) };
                    let index = self.widened(&sum);
                    self.element(&object.start, &ty, &[&index])
                }
                1 => {
                    let (row, column) = (self.with(op, &row, constant), self.with(op, &term, 2));
                    let (row, column) = (self.widened(&row), self.widened(&column));
                    self.element(&object.start, &format!("[3 x [{columns} x {ty}]]"), &[&zero, &row, &column])
                }
                _ => {
                    let doubled = self.with("shl nuw nsw", &term, 1);
                    let column = self.with("or disjoint", &doubled, constant);
                    let (column, record) = (self.widened(&column), format!("{{ {ty}, [4 x {ty}] }}"));
                    self.element(&object.start, &record, &[&wide_row, &number(I32, 1), &column])
                }
            };
            self.sometimes(|writer| writer.touch(&(pointer, align), ty, object.writable));
        }
    }

    pub fn offsets(&mut self) {
        let object = self.object(ARRAY_BYTES, false);
        for _ in 0..self.random.u32(2..7) {
            let bytes = self.choose(&[1, 2, 4]);
            let offset = bytes * self.random.u32(..ARRAY_BYTES / bytes);
            self.sometimes(|writer| {
                let place = writer.at_offset(&object, offset);
                writer.touch(&place, Type::Int(8 * bytes), object.writable);
            });
        }
    }

    fn block_call(&mut self, name: &str, (to, to_align): &Place, (from, from_align): &Place, length: &Value) {
        let source = if from.ty == I8 { String::new() } else { format!(".{}", from.ty.suffix()) };
        let name = format!("@llvm.{name}.p0{source}.{}", length.ty);
        self.declarations.insert(format!("declare void {name}(ptr, {}, {}, i1)", from.ty, length.ty));
        let align = if from.ty == I8 { String::new() } else { format!(" align {from_align}") };
        put!(self, "call void {name}(ptr align {to_align} {to}, {}{align} {from}, {length:#}, i1 false)", from.ty);
    }

    pub fn block_operation(&mut self) {
        let bytes = self.choose(&[1, 2, 3, 4, 4, 6, 7, 8, 8, 12, 15, 16, 21, 40]);
        let length =
            if self.one_in(4) { self.below(self.size_type(), bytes + 1) } else { number(self.size_type(), bytes) };
        let to = self.place(bytes, true);
        let (name, from) = match self.random.u32(..3) {
            0 => ("memset", (self.operand(I8), 1)),
            1 => ("memmove", self.place(bytes, false)),
            _ => {
                // Nothing writable overlaps the constant array.
                let (constant, offset) = (self.objects[0].clone(), self.random.u32(..=ARRAY_BYTES - bytes));
                ("memcpy", self.at_offset(&constant, offset))
            }
        };
        self.block_call(if from.0.ty == Type::Pointer(1) { "memcpy" } else { name }, &to, &from, &length);
    }

    pub fn volatile(&mut self) {
        let (ty, index) = (Type::Int(self.choose(&[8, 8, 16, 32])), self.random.u32(..4));
        if self.one_in(2) {
            let value = self.input(index, ty);
            return self.keep(value);
        }
        let value = self.operand(ty);
        put!(self, "store volatile {value:#}, ptr @port, align 8");
    }

    pub fn atomic(&mut self) {
        let ty = Type::Int(self.choose(&[8, 16, 32, self.size_type().bits()]));
        let (bytes, value) = (ty.bits() / 8, self.operand(ty));
        let offset = bytes * self.random.u32(..8 / bytes);
        let pointer = format!("ptr getelementptr (i8, ptr @port, i16 {offset})");
        let result = match self.random.u32(..5) {
            0 => return put!(self, "store atomic {value:#}, {pointer} release, align {bytes}"),
            1 => {
                let mut expected = define!(self, ty, "load atomic {ty}, {pointer} acquire, align {bytes}");
                if self.one_in(2) {
                    expected = self.operand(ty);
                }
                let both =
                    define!(self, ty, "cmpxchg {pointer}, {expected:#}, {value:#} seq_cst seq_cst, align {bytes}");
                let swapped = define!(self, BOOL, "extractvalue {{ {ty}, i1 }} {both}, 1");
                self.keep(swapped);
                define!(self, ty, "extractvalue {{ {ty}, i1 }} {both}, 0")
            }
            _ => {
                let op = self.choose(&["xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin"]);
                define!(self, ty, "atomicrmw {op} {pointer}, {value:#} seq_cst, align {bytes}")
            }
        };
        self.keep(result);
    }

    /// A structure of these values, and its type.
    pub fn structure(&mut self, fields: &[Value]) -> (String, String) {
        let ty = format!("{{ {} }}", list(fields.iter().map(|field| field.ty)));
        let mut whole = "poison".to_owned();
        for (index, field) in fields.iter().enumerate() {
            whole = define!(self, I8, "insertvalue {ty} {whole}, {field:#}, {index}").name;
        }
        (whole, ty)
    }

    pub fn aggregate(&mut self) {
        // In order of size, so that there is no padding.
        let types = self.choose::<&[u32]>(&[&[8, 8], &[16, 8, 8], &[32, 16, 16], &[32, 32], &[64, 32, 32]]);
        let fields: Vec<_> = types.iter().map(|&bits| self.operand(Type::Int(bits))).collect();
        let ((built, ty), (pointer, align)) =
            (self.structure(&fields), self.place(types.iter().sum::<u32>() / 8, true));
        let (loaded, condition) = (define!(self, I8, "load {ty}, {pointer:#}, align {align}"), self.condition());
        let chosen = define!(self, I8, "select {condition:#}, {ty} {built}, {ty} {loaded}");
        put!(self, "store {ty} {built}, {pointer:#}, align {align}");
        let index = self.random.u32(..types.len() as u32) as usize;
        let field = define!(self, fields[index].ty, "extractvalue {ty} {chosen}, {index}");
        self.keep(field);
    }

    /// Adds the writable variables to the checksum.
    pub fn absorb_globals(&mut self) {
        let port = self.load(&(Value { ty: POINTER, name: "@port".into() }, 8), Type::Int(64));
        self.absorb(&port);
        for object in self.objects.clone().iter().filter(|object| object.writable && object.start.name.starts_with('@'))
        {
            let (sum, length) = (self.sum.clone(), object.bytes);
            self.sum = define!(self, I32, "call i32 @digest({sum:#}, {:#}, i16 {length})", object.start);
        }
    }
}

/// What [`Writer::absorb_globals`] calls.
pub const DIGEST: &str = "
define internal i32 @digest(i32 %start, ptr %bytes, i16 %length) noinline {
entry:
  br label %loop
loop:
  %index = phi i16 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ %start, %entry ], [ %mixed, %loop ]
  %at = getelementptr inbounds i8, ptr %bytes, i16 %index
  %byte = load i8, ptr %at, align 1
  %word = zext i8 %byte to i32
  %tripled = mul i32 %sum, 3
  %mixed = xor i32 %tripled, %word
  %next = add nuw nsw i16 %index, 1
  %more = icmp ult i16 %next, %length
  br i1 %more, label %loop, label %done
done:
  ret i32 %mixed
}
";
