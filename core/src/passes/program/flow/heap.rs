//! The solver's picture of memory.

use super::facts::{Fact, Grid};
use super::{Number, Step, Target};
use crate::ir::{Module, Op, Symbol, SymbolKind, Type};
use crate::memory::{Table, Vec};
use crate::passes::memory::constants::{initial_op, initial_value};
use crate::{Result, key};

key!(
    /// A symbol, which keeps its number, or a stack slot.
    pub(in crate::passes) Object
);

/// A pointer with more targets, or an object with more cells, is no longer followed.
const MOST_TARGETS: usize = 64;
const MOST_CELLS: usize = 96;
/// A pointer with more places in one object may be anywhere from the first of them on.
const MOST_PLACES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// Values of this many bits, each at an offset of the grid.
    Whole(u32, Grid),
    /// Values anywhere in the cell.
    Scattered,
    /// Part of a variable's initial value. Its offset there is the one here plus this.
    Initial(Symbol, i32),
}

/// A range of bytes, and all that is ever stored there in one way.
#[derive(Clone, Copy)]
struct Cell {
    start: i32,
    end: i32,
    layout: Layout,
    fact: Fact,
}

struct Record<'a> {
    cells: Vec<'a, Cell>,
    escaped: bool,
    /// Whether its cells tell the truth even after it has escaped.
    constant: bool,
    space: u8,
    /// The [bits](super::Flow) of the functions that have loaded from it.
    readers: u64,
    /// The sweep in which it last changed.
    changed: u32,
}

pub(in crate::passes) struct Heap<'a> {
    objects: Table<'a, Object, Record<'a>>,
    targets: Vec<'a, Target>,
    scratch: Vec<'a, Target>,
    /// The objects that have escaped, and whose contents have yet to follow them.
    pub(super) escaping: Vec<'a, Object>,
    /// The bits of the functions that must be swept again.
    pub(super) stale: u64,
    pub(super) sweep: u32,
    /// How many cells and targets have been looked at.
    pub(super) work: u64,
}

impl<'a> Heap<'a> {
    pub(super) fn new(module: &Module<'a>) -> Result<Self> {
        let arena = module.arena();
        let (objects, targets, scratch, escaping) =
            (Table::new(arena), Vec::new(arena), Vec::new(arena), Vec::new(arena));
        let mut heap = Self { objects, targets, scratch, escaping, stale: 0, sweep: 1, work: 0 };
        module.symbols().try_for_each(|symbol| heap.add_object(module[symbol].address_space).map(drop))?;
        for symbol in module.symbols() {
            let object = Object(symbol.0);
            let Some(variable) = module[symbol].variable() else { continue };
            let Some(data) = &variable.data else { continue };
            let followed = initial_value(module, symbol).is_some()
                && variable.bytes < 1 << 30
                && data.references.len() <= MOST_CELLS / 2
                && data
                    .references
                    .iter()
                    .all(|at| at.minus == Symbol::NONE && u32::from(at.bytes) == module.pointer().bytes());
            heap.objects[object].constant = followed && variable.constant;
            if !followed {
                heap.escape(object)?;
                let mut named = data.references.iter().flat_map(|reference| [reference.symbol, reference.minus]);
                named.try_for_each(|symbol| symbol.some().map_or(Ok(()), |symbol| heap.escape(Object(symbol.0))))?;
                continue;
            }
            let mut start = 0;
            for reference in data.references.iter().map(Some).chain([None]) {
                let end = reference.map_or(variable.bytes, |reference| reference.offset) as i32;
                let mut bytes = data.bytes.iter().take(end as usize).skip(start as usize);
                let number = if bytes.all(|&byte| byte == 0) { Number::ZERO } else { Number::ANY };
                heap.write(object, (start, end), Layout::Initial(symbol, 0), Fact::of(number))?;
                if let Some(reference) = reference {
                    start = end + i32::from(reference.bytes);
                    let fact = heap.address(module, reference.symbol, reference.addend)?;
                    heap.write(object, (end, start), Layout::Whole(module.pointer().bits(), Grid::at(end)), fact)?;
                }
            }
        }
        Ok(heap)
    }

    pub(super) fn add_object(&mut self, space: u8) -> Result<Object> {
        self.objects.push(Record {
            cells: Vec::new(self.targets.arena()),
            escaped: false,
            constant: false,
            space,
            readers: 0,
            changed: 0,
        })
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    pub fn has_escaped(&self, object: Object) -> bool {
        self.objects[object].escaped
    }

    pub(super) fn targets(&self, fact: &Fact) -> &[Target] {
        &self.targets[fact.targets.0 as usize..fact.targets.1 as usize]
    }

    pub(super) fn target(&self, index: u32) -> Target {
        self.targets[index as usize]
    }

    /// Whether anything that a pointer may point to has changed in this sweep or a later one.
    pub(super) fn has_changed(&self, pointer: &Fact, since: u32) -> bool {
        self.targets(pointer).iter().any(|target| self.objects[target.object].changed >= since)
    }

    pub(super) fn mark(&self) -> usize {
        self.targets.len()
    }

    /// Forgets the lists of targets that were made since `mark`.
    pub(super) fn release(&mut self, mark: usize) {
        self.targets.truncate(mark);
    }

    pub(super) fn pointing_to(&mut self, target: Target) -> Result<Fact> {
        self.targets.push(target)?;
        Ok(Fact { targets: (self.targets.len() as u32 - 1, self.targets.len() as u32), ..Fact::NONE })
    }

    pub(super) fn address(&mut self, module: &Module<'_>, symbol: Symbol, offset: i64) -> Result<Fact> {
        let is_object = matches!(module[symbol].kind, SymbolKind::Function(_) | SymbolKind::Variable(_));
        if is_object && module.is_definitive(symbol) {
            return self.pointing_to(Target::at(Object(symbol.0), offset));
        }
        self.escape(Object(symbol.0))?;
        Ok(Fact::ANY)
    }

    pub(super) fn escape(&mut self, object: Object) -> Result {
        let record = &mut self.objects[object];
        if core::mem::replace(&mut record.escaped, true) {
            return Ok(());
        }
        self.stale |= record.readers;
        record.changed = self.sweep;
        self.escaping.push(object)
    }

    pub(super) fn escape_targets(&mut self, fact: Fact) -> Result {
        (fact.targets.0..fact.targets.1).try_for_each(|index| self.escape(self.target(index).object))
    }

    pub(super) fn escape_contents(&mut self, object: Object) -> Result {
        (0..self.objects[object].cells.len())
            .try_for_each(|index| self.escape_targets(self.objects[object].cells[index].fact))
    }

    /// Adds `new`, with its targets moved by `step`, to `fact`. Its
    /// number is widened once it has grown in `patience` sweeps. Returns whether it grew.
    pub(super) fn join(&mut self, fact: &mut Fact, new: Fact, step: Step, patience: u8) -> Result<bool> {
        let mut number = fact.number.either(new.number);
        let mut grew = number != fact.number;
        if grew && fact.number != Number::NONE {
            fact.growths = fact.growths.saturating_add((fact.grown != self.sweep).into());
            number = if fact.growths > patience { number.widened() } else { number };
        }
        fact.number = number;
        if !fact.has_targets() && step == Step::NONE && !number.is_foreign() {
            (fact.targets, grew) = (new.targets, grew || new.has_targets());
        } else if new.has_targets() && (new.targets != fact.targets || step != Step::NONE) {
            grew |= self.join_targets(fact, new, step)?;
        }
        if grew {
            fact.grown = self.sweep;
        }
        Ok(grew)
    }

    fn join_targets(&mut self, fact: &mut Fact, new: Fact, step: Step) -> Result<bool> {
        self.scratch.clear();
        self.work += u64::from(new.targets.1 - new.targets.0);
        for index in new.targets.0..new.targets.1 {
            let (target, old) = (self.target(index).moved(step), self.targets(fact));
            let same_object = old[old.partition_point(|old| old.object < target.object)..].iter();
            let is_known = same_object.take_while(|old| old.object == target.object).any(|old| old.includes(target));
            if !(is_known || fact.number == Number::ANY && self.has_escaped(target.object)) {
                self.scratch.push(target)?;
            }
        }
        if self.scratch.is_empty() {
            return Ok(false);
        }
        self.scratch.extend_from_slice(&self.targets[fact.targets.0 as usize..fact.targets.1 as usize])?;
        self.scratch.sort_unstable();
        let start = self.targets.len();
        for places in self.scratch.chunk_by(|first, second| first.object == second.object) {
            let (first, is_open) = (places[0], |place: &Target| place.high == i32::MAX);
            if places.len() <= MOST_PLACES && !places.iter().any(is_open) {
                self.targets.extend_from_slice(places)?;
                continue;
            }
            // A lower bound that has had to give way once gives way altogether.
            let sinks = places[1..]
                .iter()
                .any(|place| place.low > first.low && is_open(place) && self.targets(fact).contains(place));
            let grid = places.iter().fold(first.grid, |grid, place| grid.either(place.grid));
            self.targets.push(Target {
                low: if sinks { i32::MIN } else { first.low },
                high: i32::MAX,
                grid,
                ..first
            })?;
        }
        fact.targets = (start as u32, self.targets.len() as u32);
        if self.targets.len() - start > MOST_TARGETS {
            self.escape_targets(*fact)?;
            *fact = Fact::ANY;
        }
        Ok(true)
    }

    /// The bytes that an access may touch.
    pub fn range(target: Target, bytes: Option<u64>) -> (i32, i32) {
        let bytes = bytes.and_then(|bytes| i32::try_from(bytes).ok());
        (target.low.max(0), bytes.map_or(i32::MAX, |bytes| target.high.saturating_add(bytes)))
    }

    /// Whether an object's cells describe it, for a pointer of this address space.
    pub(super) fn is_followed(&mut self, object: Object, space: u8) -> Result<bool> {
        if self.objects[object].space != space {
            self.escape(object)?;
            return Ok(false);
        }
        Ok(!self.objects[object].escaped || self.objects[object].constant)
    }

    fn write(&mut self, object: Object, (start, end): (i32, i32), layout: Layout, value: Fact) -> Result {
        const PATIENCE: u8 = 4;
        if start >= end {
            return Ok(());
        }
        let cells = &mut self.objects[object].cells;
        let index = cells.iter().position(|cell| (cell.start, cell.end, cell.layout) == (start, end, layout));
        self.work += cells.len() as u64 / 4;
        if index.is_none() {
            cells.push(Cell { start, end, layout, fact: Fact::NONE })?;
        }
        let index = index.unwrap_or(cells.len() - 1);
        let mut fact = cells[index].fact;
        if self.join(&mut fact, value, Step::NONE, PATIENCE)? {
            self.objects[object].cells[index].fact = fact;
            self.stale |= self.objects[object].readers;
            self.objects[object].changed = self.sweep;
        }
        if index >= MOST_CELLS { self.escape(object) } else { Ok(()) }
    }

    /// Stores `value`, which has type `ty` or else fills so many bytes.
    pub(super) fn store(&mut self, target: Target, ty: Option<Type>, bytes: Option<u64>, value: Fact) -> Result {
        if self.has_escaped(target.object) {
            return self.escape_targets(value);
        }
        if self.objects[target.object].constant {
            return Ok(());
        }
        let layout = ty.map_or(Layout::Scattered, |ty| Layout::Whole(ty.bits(), target.grid));
        self.write(target.object, Self::range(target, bytes), layout, value)
    }

    /// Adds what a load of `ty` may give to `result`. `Void` stands for bytes that are read as numbers.
    pub(super) fn load(
        &mut self,
        module: &Module<'_>,
        target: Target,
        ty: Type,
        bytes: Option<u64>,
        reader: u64,
        result: &mut Fact,
    ) -> Result {
        let (start, end) = Self::range(target, bytes);
        self.objects[target.object].readers |= reader;
        self.work += self.objects[target.object].cells.len() as u64 / 4;
        for index in 0..self.objects[target.object].cells.len() {
            let cell = self.objects[target.object].cells[index];
            let (grid, width) = match cell.layout {
                Layout::Whole(bits, grid) => (grid, bits.div_ceil(8).into()),
                _ => (Grid::at(cell.start), i64::from(cell.end - cell.start)),
            };
            let reach = bytes.map_or(i64::MAX, |bytes| bytes as i64);
            if cell.end <= start || end <= cell.start || !target.grid.meets(reach, grid, width) {
                continue;
            }
            let mut fact = cell.fact;
            let fits = cell.layout == Layout::Whole(ty.bits(), grid) && grid.lines_up(target.grid, ty.bytes());
            if !fits && fact.number.is_foreign() {
                fact.number = initial_entries(module, &cell, target, ty).unwrap_or(Number::ANY);
            }
            if fact.has_targets() && !ty.is_pointer() {
                self.escape_targets(fact)?;
                fact = Fact::ANY;
            }
            // Zeros may lie over any part of a negative number.
            if !fits && fact.number.is_null() && !is_inside_initial(&cell, target, ty) {
                fact.number = fact.number.with_any_sign();
            }
            self.join(result, fact, Step::NONE, u8::MAX)?;
        }
        Ok(())
    }

    /// Copies between two objects that are followed.
    pub(super) fn copy(&mut self, to: Target, from: Target, bytes: Option<u64>, is_exact: bool, reader: u64) -> Result {
        let ((start, end), whole) = (Self::range(from, bytes), Self::range(to, bytes));
        // Shifting cells within one object would go on making new ones.
        let shift = to.exact().zip(from.exact()).and_then(|(to, from)| to.checked_sub(from));
        let shift = shift.filter(|shift| {
            bytes.is_some_and(|bytes| to.object != from.object || bytes <= shift.unsigned_abs().into())
        });
        self.objects[from.object].readers |= reader;
        for index in 0..self.objects[from.object].cells.len() {
            let cell = self.objects[from.object].cells[index];
            let (first, last) = (cell.start.max(start), cell.end.min(end));
            self.work += 1;
            if first >= last {
                continue;
            }
            if self.has_escaped(to.object) {
                self.escape_targets(cell.fact)?;
                continue;
            }
            let layout = match (cell.layout, shift.filter(|_| is_exact)) {
                (Layout::Whole(bits, grid), Some(shift)) if (first, last) == (cell.start, cell.end) => {
                    Layout::Whole(bits, grid.moved(shift.into()))
                }
                (Layout::Initial(symbol, old), Some(shift)) => Layout::Initial(symbol, old.wrapping_sub(shift)),
                _ => Layout::Scattered,
            };
            let range = shift.map_or(whole, |shift| (first.saturating_add(shift), last.saturating_add(shift)));
            self.write(to.object, range, layout, cell.fact)?;
        }
        Ok(())
    }
}

/// Whether a cell is part of an initial value, and no load of `ty` lies across either of its ends.
fn is_inside_initial(cell: &Cell, target: Target, ty: Type) -> bool {
    let reach = ty.bytes() as i32 - 1;
    let crosses =
        |edge: i32| target.grid.within(target.low.max(0).max(edge - reach), target.high.min(edge - 1)).len() > 0;
    matches!(cell.layout, Layout::Initial(..)) && !crosses(cell.start) && !crosses(cell.end)
}

/// What a load can find in a part of an initial value, if there are few enough places to look at.
fn initial_entries(module: &Module<'_>, cell: &Cell, target: Target, ty: Type) -> Option<Number> {
    const MOST_ENTRIES: usize = 32;
    let Layout::Initial(symbol, shift) = cell.layout else { return None };
    let mut offsets = target.grid.within(cell.start.max(target.low), target.high.min(cell.end - ty.bytes() as i32));
    if ty.bits() == 0 || offsets.len() > MOST_ENTRIES || !is_inside_initial(cell, target, ty) {
        return None;
    }
    offsets.try_fold(Number::NONE, |number, offset| {
        match initial_op(module, symbol, (i64::from(offset) + i64::from(shift)) as u64, ty)? {
            Op::Constant([low, high]) => {
                Some(number.either(Number::exactly(ty, u64::from(high) << 32 | u64::from(low))))
            }
            _ => None,
        }
    })
}
