//! Statements for what few programs do: pointers kept in memory, vectors, unusual frames, jumps and
//! calls, and code that repeats itself.

use super::memory::{ARRAY_BYTES, Object, PARAMETER_BYTES, POINTER};
use super::writer::{BOOL, I8, I32, Type, Value, Writer, list, number};

/// What the statements here use. Each cell always holds null or room for [`PARAMETER_BYTES`].
pub const SUPPORT: &str = "
@cells = internal global [4 x ptr] [ptr @g1, ptr null, ptr getelementptr (i8, ptr @g2, i16 16), ptr @g3], align 8

define internal i32 @recurse(i32 %value, i8 %depth) {
entry:
  %deeper = icmp ne i8 %depth, 0
  br i1 %deeper, label %again, label %done
again:
  %less = add i8 %depth, -1
  %turned = mul i32 %value, 5
  %inner = call i32 @recurse(i32 %turned, i8 %less)
  %mixed = xor i32 %inner, %value
  ret i32 %mixed
done:
  ret i32 %value
}

define internal void @rearrange(ptr sret([16 x i8]) align 1 %result, ptr byval([16 x i8]) align 1 %copy, i32 %word) {
  %middle = getelementptr inbounds i8, ptr %copy, i16 6
  store i32 %word, ptr %middle, align 1
  %all = load [2 x i64], ptr %copy, align 1
  store [2 x i64] %all, ptr %result, align 1
  ret void
}
";

impl Writer<'_> {
    fn cell(&mut self) -> Value {
        let index = if self.one_in(2) { number(I8, self.random.u32(..4)) } else { self.below(I8, 4) };
        self.element(&Value { ty: POINTER, name: "@cells".into() }, &POINTER, &[&index])
    }

    /// Room in a variable, which outlives every function.
    fn lasting_room(&mut self) -> Value {
        let (index, offset) =
            (self.random.u32(1..4) as usize, 8 * self.random.u32(..=(ARRAY_BYTES - PARAMETER_BYTES) / 8));
        self.at_offset(&self.objects[index].clone(), offset).0
    }

    pub fn pointers(&mut self) {
        let (cell, mut room, null) = (self.cell(), self.lasting_room(), Value { ty: POINTER, name: "null".into() });
        if self.one_in(3) {
            if self.one_in(3) {
                let condition = self.condition();
                room = self.select(&condition, &room, &null);
            }
            return put!(self, "store {room:#}, {cell:#}");
        }
        let mut kept = define!(self, POINTER, "load ptr, {cell:#}");
        if self.one_in(4) {
            let (size, other) = (self.size_type(), self.cell());
            let bits = define!(self, size, "load {size}, {cell:#}");
            put!(self, "store {bits:#}, {other:#}");
            kept = define!(self, POINTER, "inttoptr {bits:#} to ptr");
        }
        let (same, absent) =
            (define!(self, BOOL, "icmp eq {kept:#}, {room}"), define!(self, BOOL, "icmp eq {kept:#}, null"));
        let start = self.select(&absent, &room, &kept);
        self.keep(same);
        self.use_object(Object { start, bytes: PARAMETER_BYTES, writable: true });
    }

    /// Accesses an object a few times, among other statements.
    fn use_object(&mut self, object: Object) {
        self.scope(|writer| {
            writer.objects.push(object.clone());
            for _ in 0..writer.random.u32(1..4) {
                let bytes = writer.choose(&[1, 2, 4]);
                let offset = bytes * writer.random.u32(..object.bytes / bytes);
                let place = writer.at_offset(&object, offset);
                writer.touch(&place, Type::Int(8 * bytes), true);
                writer.statements(1);
            }
        });
    }

    /// An object that lives for a few statements.
    pub fn temporary(&mut self) {
        let (name, align) = (self.fresh("%slot"), self.choose(&[self.alignment(), self.alignment(), 16]));
        let (start, mut saved) = (Value { ty: POINTER, name }, None);
        if self.one_in(4) {
            saved = Some(define!(self, POINTER, "{}", self.intrinsic_call(&POINTER, "stacksave.p0", &[])));
            let spare = self.below(I8, 8);
            let bytes = self.with("add", &spare, PARAMETER_BYTES);
            put!(self, "{start} = alloca i8, {bytes:#}, align {align}");
        } else {
            let slot = format!("entry:\n  {start} = alloca [{PARAMETER_BYTES} x i8], align {align}\n");
            self.body = self.body.replacen("entry:\n", &slot, 1);
            put!(self, "{}", self.intrinsic_call(&"void", "lifetime.start.p0", &[&start]));
        }
        let (source, word) = (self.object(PARAMETER_BYTES, true).start, self.operand(I32));
        put!(
            self,
            "call void @rearrange(ptr sret([16 x i8]) align 1 {start}, ptr byval([16 x i8]) align 1 {source}, {word:#})"
        );
        self.use_object(Object { start: start.clone(), bytes: PARAMETER_BYTES, writable: true });
        let (name, pointer) = saved.map_or(("lifetime.end.p0", start), |saved| ("stackrestore.p0", saved));
        put!(self, "{}", self.intrinsic_call(&"void", name, &[&pointer]));
    }

    pub fn recursion(&mut self) {
        let (value, depth) = (self.operand(I32), self.below(I8, 4));
        let result = define!(self, I32, "call i32 @recurse({value:#}, {depth:#})");
        self.keep(result);
    }

    pub fn computed_jump(&mut self) {
        let (pointer, labels) =
            (Type::Pointer(self.is_avr().into()), ["near", "far", "join"].map(|stem| self.fresh(stem)));
        let [near, far] =
            [0, 1].map(|at| Value { ty: pointer, name: format!("blockaddress({}, %{})", self.function, labels[at]) });
        let (condition, ty) = (self.condition(), self.int_type());
        let destination = self.select(&condition, &near, &far);
        put!(self, "indirectbr {destination:#}, [label %{}, label %{}]", labels[0], labels[1]);
        let arrivals = [0, 1].map(|at| {
            self.start_block(&labels[at]);
            let value = self.operand(ty);
            put!(self, "br label %{}", labels[2]);
            format!("[ {value}, %{} ]", self.block)
        });
        self.start_block(&labels[2]);
        let phi = define!(self, ty, "phi {ty} {}", list(arrivals));
        self.keep(phi);
    }

    pub fn vector(&mut self) {
        let (count, bits) = self.choose(&[(2, 8), (4, 8), (8, 8), (2, 16), (4, 16), (2, 32)]);
        let (element, ty) = (Type::Int(bits), format!("<{count} x i{bits}>"));
        let (room, scalar, lane) = (self.lasting_room(), self.operand(element), self.below(I8, count));
        let loaded = define!(self, I8, "load {ty}, {room:#}, align 1");
        let changed = define!(self, I8, "insertelement {ty} {loaded}, {scalar:#}, {lane:#}");
        let mask = list((0..count).map(|_| number(I32, self.random.u32(..2 * count))).map(|lane| format!("{lane:#}")));
        let shuffled = define!(self, I8, "shufflevector {ty} {loaded}, {ty} {changed}, <{count} x i32> <{mask}>");
        let combined = define!(self, I8, "{} {ty} {shuffled}, {changed}", self.choose(&["add", "sub", "mul", "xor"]));
        let less = define!(self, I8, "icmp slt {ty} {combined}, {loaded}");
        let chosen = define!(self, I8, "select <{count} x i1> {less}, {ty} {combined}, {ty} {shuffled}");
        put!(self, "store {ty} {chosen}, {room:#}, align 1");
        let whole = define!(self, Type::Int(count * bits), "bitcast {ty} {combined} to i{}", count * bits);
        self.keep(whole);
    }

    /// The same few statements again and again, on what the last round left and a little further on.
    pub fn repetition(&mut self) {
        let (bytes, object) = (self.choose(&[1, 2, 4]), self.object(ARRAY_BYTES, true));
        let (ty, first, step) = (Type::Int(8 * bytes), self.random.i8(..), self.choose(&[0, 1, 3]));
        let (mut carried, random, left) = (self.variable(ty), self.random.fork(), self.statements_left);
        for round in 0..self.random.u32(2..10) {
            (self.random, self.statements_left) = (random.clone(), left.min(1));
            let place = self.at_offset(&object, round * bytes);
            let (old, op) = (self.load(&place, ty), self.choose(&["add", "xor", "mul"]));
            let mixed = self.binary(op, &old, &carried);
            carried = self.with("add", &mixed, i32::from(first) + step * round as i32);
            self.store(&place, &carried);
            if self.one_in(2) {
                self.scope(|writer| {
                    writer.keep(carried.clone());
                    writer.statements(1);
                });
            }
        }
        self.statements_left = left;
        self.keep(carried);
    }
}
