//! Takes aggregates and vectors apart and puts them together.

use super::{Body, Leaves};
use crate::Result;
use crate::ir::{Op, Predicate, ShapeKind, Type, Value};
use crate::read::operand::Operand;

impl Body<'_, '_> {
    pub fn extract_value(&mut self, whole: Operand, path: &[u64]) -> Result<Leaves> {
        let whole = self.operand(whole)?;
        self.part(whole, path)
    }

    pub fn insert_value(&mut self, whole: Operand, new: Operand, path: &[u64]) -> Result<Leaves> {
        let whole = self.operand(whole)?;
        let old = self.part(whole, path)?;
        self.scope.expect_shape(new, old.shape)?;
        let new = self.operand(new)?;
        self.spliced(whole, old.start - whole.start, new)
    }

    /// `whole` with its leaves from `first` on replaced by those of `new`.
    pub(super) fn spliced(&mut self, whole: Leaves, first: u32, new: Leaves) -> Result<Leaves> {
        self.each_leaf(whole.shape, |body, _, index| {
            let within = index.checked_sub(first).filter(|&within| within < new.count);
            Ok(within.map_or_else(|| body.lane(whole, index), |within| body.lane(new, within)))
        })
    }

    fn part(&mut self, whole: Leaves, path: &[u64]) -> Result<Leaves> {
        path.iter().try_fold(whole, |outer, &index| {
            let member = self.scope.member(outer.shape, index)?;
            let count = self.scope.module.shapes[member.shape].leaves as u32;
            Ok(Leaves { shape: member.shape, start: outer.start + member.first_leaf as u32, count })
        })
    }

    pub fn extract_element(&mut self, vector: Operand, index: Operand) -> Result<Leaves> {
        let (ty, vector) = self.vector(vector)?;
        let index = self.scalar(index)?;
        let value = match self.function.as_constant(index) {
            Some(lane) if lane < vector.count.into() => self.lane(vector, lane as u32),
            Some(_) => self.function.undefined(ty)?,
            None => (1..vector.count).try_fold(self.lane(vector, 0), |other, lane| {
                self.choose(index, lane, self.lane(vector, lane), other)
            })?,
        };
        let shape = self.scope.module.shapes.scalar(ty)?;
        self.single(shape, value)
    }

    pub fn insert_element(&mut self, vector: Operand, new: Operand, index: Operand) -> Result<Leaves> {
        let (ty, vector) = self.vector(vector)?;
        let element = self.scope.module.shapes.scalar(ty)?;
        self.scope.expect_shape(new, element)?;
        let (new, index) = (self.scalar(new)?, self.scalar(index)?);
        self.each_leaf(vector.shape, |body, _, lane| body.choose(index, lane, new, body.lane(vector, lane)))
    }

    /// `chosen` if `index` is `lane`, and otherwise `other`.
    fn choose(&mut self, index: Value, lane: u32, chosen: Value, other: Value) -> Result<Value> {
        match self.function.as_constant(index) {
            Some(index) => Ok(if index == lane.into() { chosen } else { other }),
            None if u64::from(lane) > self.function.ty(index).mask() => Ok(other),
            None => {
                let builder = &mut self.builder();
                let is_lane = builder.compare_constant(Predicate::Eq, index, lane.into())?;
                builder.select(is_lane, chosen, other)
            }
        }
    }

    pub fn shuffle(&mut self, first: Operand, second: Operand, mask: Operand) -> Result<Leaves> {
        self.scope.expect_shape(second, first.shape)?;
        let [(ty, first), (_, second), (_, mask)] = [self.vector(first)?, self.vector(second)?, self.vector(mask)?];
        let shape = self.scope.module.shapes.vector(ty, mask.count)?;
        self.each_leaf(shape, |body, ty, lane| {
            let (pick, count) = (body.lane(mask, lane), u64::from(first.count));
            match body.function.as_constant(pick) {
                Some(pick) if pick < count => Ok(body.lane(first, pick as u32)),
                Some(pick) if pick < 2 * count => Ok(body.lane(second, (pick - count) as u32)),
                _ if body.function.op(pick) == Op::Undefined => body.function.undefined(ty),
                _ => Err(body.invalid("a shuffle's mask must hold constant lane numbers")),
            }
        })
    }

    /// An operand that must be a vector, and its element type.
    pub(super) fn vector(&mut self, operand: Operand) -> Result<(Type, Leaves)> {
        match self.scope.module.shapes[operand.shape].kind {
            ShapeKind::Vector { element, .. } => Ok((element, self.operand(operand)?)),
            _ => Err(self.scope.unit.locate(self.invalid("expected a vector"), operand.offset)),
        }
    }
}
