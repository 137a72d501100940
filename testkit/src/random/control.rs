//! Statements that branch. The checksum passes through a phi wherever paths meet.

use super::memory::ARRAY_BYTES;
use super::writer::{BOOL, I8, I32, Type, Value, Writer, list, number};

/// A block that jumps to a merge, with the checksum and then the other values that it brings.
struct Arrival {
    block: String,
    values: Vec<Value>,
}

impl Writer<'_> {
    fn merged_types(&mut self) -> Vec<Type> {
        (0..self.random.u32(..4)).map(|_| self.any_type()).collect()
    }

    fn arrival(&mut self, values: Vec<Value>) -> Arrival {
        Arrival { block: self.block.clone(), values: [self.sum.clone()].into_iter().chain(values).collect() }
    }

    /// Up to `most` statements, and then a value of each type.
    fn arm(&mut self, most: u32, types: &[Type]) -> Arrival {
        let values = self.scope(|writer| {
            writer.statements(most);
            types.iter().map(|&ty| writer.operand(ty)).collect()
        });
        self.arrival(values)
    }

    fn incoming(arrivals: &[&Arrival], index: usize) -> String {
        list(arrivals.iter().map(|arrival| format!("[ {}, %{} ]", arrival.values[index], arrival.block)))
    }

    /// Starts a block with phis, and gives those besides the checksum's.
    fn merge(&mut self, label: &str, arrivals: &[&Arrival]) -> Vec<Value> {
        self.start_block(label);
        let types = arrivals[0].values.iter().map(|value| value.ty).enumerate();
        let mut phis: Vec<_> =
            types.map(|(index, ty)| define!(self, ty, "phi {ty} {}", Self::incoming(arrivals, index))).collect();
        self.sum = phis.remove(0);
        phis
    }

    /// As [`Self::merge`], for a block that also has an arrival that [`Self::close`] gives later.
    fn open(&mut self, label: &str, first: &Arrival) -> Vec<Value> {
        let names = first
            .values
            .iter()
            .enumerate()
            .map(|(index, value)| Value { ty: value.ty, name: format!("<{label}.{index}>") });
        self.merge(label, &[first, &Arrival { block: format!("<{label}>"), values: names.collect() }])
    }

    fn close(&mut self, label: &str, last: &Arrival) {
        self.body = self.body.replace(&format!("<{label}>"), &last.block);
        for (index, value) in last.values.iter().enumerate() {
            self.body = self.body.replace(&format!("<{label}.{index}>"), &value.name);
        }
    }

    /// Runs `fill` always, or under a condition.
    pub fn sometimes(&mut self, fill: impl FnOnce(&mut Self)) {
        if self.one_in(2) {
            return fill(self);
        }
        let (condition, [arm, join]) = (self.condition(), ["then", "join"].map(|stem| self.fresh(stem)));
        let skipped = self.arrival(Vec::new());
        put!(self, "br {condition:#}, label %{arm}, label %{join}");
        self.start_block(&arm);
        self.scope(fill);
        let taken = self.arrival(Vec::new());
        put!(self, "br label %{join}");
        self.merge(&join, &[&skipped, &taken]);
    }

    /// A diamond or a triangle. `arm` is told whether it may add instructions.
    fn fork(&mut self, mut arm: impl FnMut(&mut Self, bool) -> Arrival) -> Vec<Value> {
        let (condition, [first, mut second, join]) =
            (self.condition(), ["then", "else", "join"].map(|stem| self.fresh(stem)));
        let mut arrivals = Vec::new();
        if self.one_in(3) {
            arrivals.push(arm(self, false));
            second.clone_from(&join);
        }
        put!(self, "br {condition:#}, label %{first}, label %{second}");
        let sum = self.sum.clone();
        for label in [first, second].into_iter().filter(|label| *label != join) {
            self.start_block(&label);
            self.sum = sum.clone();
            arrivals.push(arm(self, true));
            put!(self, "br label %{join}");
        }
        self.merge(&join, &[&arrivals[0], &arrivals[1]])
    }

    pub fn branch(&mut self) {
        let types = self.merged_types();
        let phis = self.fork(|writer, has_block| writer.arm(if has_block { 3 } else { 0 }, &types));
        self.values.extend(phis);
    }

    pub fn constant_phi(&mut self) {
        let ty = if self.one_in(3) { BOOL } else { self.int_type() };
        let (other, mut variables) = (self.variable(ty), self.random.u32(..2));
        let phis = self.fork(|writer, _| {
            let mut values = vec![number(ty, writer.choose(&[0, -1, 1])), writer.constant(ty)];
            if variables > 0 && writer.one_in(2) {
                (values[0], variables) = (other.clone(), 0);
            }
            writer.arrival(values)
        });
        for _ in 0..self.random.u32(1..3) {
            let right = match self.random.u32(..3) {
                0 => phis[1].clone(),
                1 => other.clone(),
                _ => self.constant(ty),
            };
            let user = match self.choose(&["and", "or", "xor", "add", "mul", "eq", "ult"]) {
                predicate @ ("eq" | "ult") => define!(self, BOOL, "icmp {predicate} {:#}, {right}", phis[0]),
                op => self.binary(op, &phis[0], &right),
            };
            self.keep(user);
        }
    }

    pub fn switch(&mut self) {
        let (ty, types) = (Type::Int(self.int_type().bits().max(8)), self.merged_types());
        let (span, first) = (self.choose(&[4, 8, 16, 32, 64]), self.choose(&[0, 0, 1, -3, 48, 1000]));
        let (offset, stride) = (self.below(ty, span), if ty.bits() >= 16 { self.choose(&[1, 1, 1, 37]) } else { 1 });
        let scaled = if stride == 1 { offset } else { self.with("mul", &offset, stride) };
        let mut key = self.with("add", &scaled, first);
        if self.one_in(3) {
            // Hides the range.
            let (any, condition) = (self.variable(ty), self.condition());
            key = self.select(&condition, &key, &any);
        }
        let (direct, join) = (self.arm(0, &types), self.fresh("join"));
        let arms: Vec<_> = (0..self.random.u32(1..10)).map(|_| self.fresh("case")).collect();
        let (targets, keeps) = ([&arms[..], std::slice::from_ref(&join)].concat(), self.random.u32(1..5));
        let (mut cases, mut edges) = (String::new(), vec![self.choose(&targets)]);
        for index in 0..span as i32 {
            if self.random.u32(..4) < keeps {
                let target = if self.one_in(4) { edges[edges.len() - 1].clone() } else { self.choose(&targets) };
                cases += &format!(" {:#}, label %{target}", number(ty, first + index * stride));
                edges.push(target);
            }
        }
        put!(self, "switch {key:#}, label %{} [{cases} ]", edges[0]);
        let mut arrivals = Vec::new();
        for label in arms.iter().filter(|label| edges.contains(label)) {
            self.start_block(label);
            self.sum = direct.values[0].clone();
            let mark = number(I8, self.random.i8(..));
            self.absorb(&mark);
            arrivals.push(self.arm(1, &types));
            put!(self, "br label %{join}");
        }
        let directs = edges.iter().filter(|&target| *target == join).map(|_| &direct);
        let phis = self.merge(&join, &directs.chain(&arrivals).collect::<Vec<_>>());
        self.values.extend(phis);
    }

    pub fn counted_loop(&mut self) {
        let ty = self.choose(&[I8, Type::Int(16), I32, Type::Int(64), self.size_type(), self.size_type()]);
        let (most, down, bytes) = (self.random.u32(1..=11), self.one_in(4), self.choose(&[1, 2, 4]));
        let trips = if self.one_in(2) {
            number(ty, most)
        } else {
            let fewer = self.below(ty, most);
            self.with("add nuw nsw", &fewer, 1)
        };
        let (object, types) = (self.object(ARRAY_BYTES, false), self.merged_types());
        let [header, stay, exit] = ["loop", "stay", "exit"].map(|stem| self.fresh(stem));
        let mut initial = vec![if down { trips.clone() } else { number(ty, 0) }, object.start.clone()];
        initial.extend(types.iter().map(|&ty| self.operand(ty)));
        let entry = self.arrival(initial);
        put!(self, "br label %{header}");
        let phis = self.open(&header, &entry);
        let (counter, pointer, mut exits) = (&phis[0], &phis[1], Vec::new());
        self.repeats *= most;
        self.counters.push((counter.clone(), most + u32::from(down)));
        let carried = self.scope(|writer| {
            writer.values.extend(phis[2..].iter().cloned());
            if writer.one_in(2) {
                writer.keep(counter.clone());
            }
            let align = writer.alignment().min(bytes);
            for _ in 0..writer.random.u32(..3) {
                let array = writer.object(ARRAY_BYTES, false);
                let signed = writer.random.bool();
                let index = writer.resize(counter, writer.size_type(), signed);
                let element = writer.element(&array.start, &Type::Int(8 * bytes), &[&index]);
                writer.touch(&(element, align), Type::Int(8 * bytes), array.writable);
            }
            if writer.one_in(2) {
                writer.touch(&(pointer.clone(), align), Type::Int(8 * bytes), object.writable);
            }
            if writer.one_in(4) {
                let condition = writer.condition();
                exits.push(writer.arrival(phis.clone()));
                put!(writer, "br {condition:#}, label %{stay}, label %{exit}");
                writer.start_block(&stay);
            }
            writer.statements(4);
            let step = |writer: &mut Self, phi: &Value| match writer.variable(phi.ty) {
                other if matches!(phi.ty, Type::Float(_)) || writer.one_in(3) => other,
                other => writer.binary("add", phi, &other),
            };
            phis[2..].iter().map(|phi| step(writer, phi)).collect::<Vec<_>>()
        });
        self.counters.pop();
        self.repeats /= most;
        let op = self.choose(&["add nsw", "add", if down { "add nsw" } else { "add nuw nsw" }]);
        let next = self.with(op, counter, if down { -1 } else { 1 });
        let further = self.element(pointer, &I8, &[&number(self.size_type(), bytes)]);
        let again = match self.random.u32(..4) {
            0 => {
                let end = self.element(&object.start, &Type::Int(8 * bytes), &[&trips]);
                define!(self, BOOL, "icmp {} {further:#}, {end}", self.choose(&["ne", "ult"]))
            }
            _ if down => define!(self, BOOL, "icmp {} {next:#}, 0", self.choose(&["ne", "sgt"])),
            _ => define!(self, BOOL, "icmp {} {next:#}, {trips}", self.choose(&["ne", "ult", "slt"])),
        };
        put!(self, "br {again:#}, label %{header}, label %{exit}");
        exits.push(self.arrival([vec![next, further], carried].concat()));
        self.close(&header, &exits[exits.len() - 1]);
        let mut results = self.merge(&exit, &exits.iter().collect::<Vec<_>>());
        let (counter, pointer) = (results.remove(0), results.remove(0));
        self.values.extend(results);
        if self.one_in(3) {
            self.keep(counter);
        }
        if self.one_in(4) {
            let size = self.size_type();
            let (end, start) = (
                define!(self, size, "ptrtoint {pointer:#} to {size}"),
                define!(self, size, "ptrtoint {:#} to {size}", object.start),
            );
            let distance = self.binary("sub", &end, &start);
            self.keep(distance);
        }
    }

    pub fn irreducible(&mut self) {
        let (condition, types) = (self.condition(), self.merged_types());
        let [first, second, exit] = ["first", "second", "exit"].map(|stem| self.fresh(stem));
        let mut entry = self.arm(0, &types);
        entry.values.push(number(I8, 4));
        put!(self, "br {condition:#}, label %{first}, label %{second}");
        self.repeats *= 2;
        let mut ends = Vec::new();
        for (label, other) in [(&first, &second), (&second, &first)] {
            let mut phis = self.open(label, &entry);
            let fuel = phis.pop().unwrap();
            let mut end = self.scope(|writer| {
                writer.values.extend(phis);
                writer.arm(2, &types)
            });
            let fuel = self.with("add nsw", &fuel, -1);
            let again = define!(self, BOOL, "icmp sgt {fuel:#}, 0");
            end.values[0] = self.sum.clone();
            end.values.push(fuel);
            put!(self, "br {again:#}, label %{other}, label %{exit}");
            ends.push(end);
        }
        self.repeats /= 2;
        self.close(&first, &ends[1]);
        self.close(&second, &ends[0]);
        let phis = self.merge(&exit, &[&ends[0], &ends[1]]);
        self.values.extend(phis);
    }
}
