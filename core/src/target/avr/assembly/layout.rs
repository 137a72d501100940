//! Chooses the form of each branch, jump and call in a function, and so gives its labels offsets.
//!
//! All start short, and those that do not reach grow, in rounds that each take linear time. Real
//! code settles in two or three. If [`MOST_ROUNDS`] do not suffice, a last one assumes that
//! everything else is as long as it can be.
//!
//! A far conditional branch costs a second word for its jump. Where a jump to the same label is
//! within its reach it goes there instead, which is a cycle slower if taken and one faster if not.

use super::assembler::Piece;
use super::{Item, Label, Listing, Modifier, Target};
use crate::facts::Goal;
use crate::memory::{Key, Table, Vec};
use crate::target::avr::device::Device;
use crate::target::avr::isa::{Instruction, Kind, Mnemonic};
use crate::{Result, error};

const MOST_ROUNDS: u32 = 8;
const BRANCH_REACH: i64 = 128;
pub(crate) const RJMP_REACH: i64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    /// One word. For a conditional branch, that is the branch alone.
    Short,
    /// The opposite branch over an `rjmp`.
    Medium,
    /// With a `jmp`.
    Long,
}

/// An item whose size is still to be chosen.
#[derive(Clone, Copy)]
struct Site {
    item: u32,
    target: Label,
    is_conditional: bool,
    form: Form,
    /// A label for its jump, if other branches share that.
    shared: Label,
}

/// A function in which every item has one size: there are no branches, jumps, calls or table
/// jumps, only the instructions that they became.
pub(super) struct Settled<'a> {
    pub items: Vec<'a, Item>,
    /// From the start of the code's section, or for a [`Item::Table`] from that of the first table.
    pub labels: Table<'a, Label, (Home, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    Nowhere,
    Code,
    Tables,
}

struct Layout<'l, 'a> {
    listing: &'l Listing<'a>,
    device: &'l Device,
    sites: Vec<'a, Site>,
    /// The size of each item.
    sizes: Vec<'a, u32>,
    offsets: Vec<'a, u32>,
    /// The item that each label is at.
    labels: Table<'a, Label, u32>,
}

/// `pieces` has one for each inline item, and `start` is the function's offset in its section.
pub(super) fn settle<'a>(
    listing: &Listing<'a>,
    pieces: &[Piece<'a>],
    device: &Device,
    start: u32,
) -> Result<Settled<'a>> {
    let mut layout = Layout::new(listing, pieces, device)?;
    layout.grow();
    layout.share_jumps()?;
    let items = layout.lower()?;
    let mut labels = Table::filled(items.arena(), layout.labels.len(), (Home::Nowhere, 0))?;
    let (mut code, mut tables, mut waiting) = (start, 0, pieces.iter());
    for item in &items {
        match *item {
            Item::Instruction(instruction) | Item::Referring(instruction, ..) => code += instruction.bytes(),
            Item::Label(label) => labels[label] = (Home::Code, code),
            Item::Table(label) => labels[label] = (Home::Tables, tables),
            Item::TableWord(_) => tables += 2,
            Item::Inline(_) if let Some(piece) = waiting.next() => {
                code = code.next_multiple_of(1 << piece.align_log2) + piece.bytes.len() as u32;
            }
            _ => {}
        }
    }
    Ok(Settled { items, labels })
}

/// Whether an instruction that ends at `end` reaches `target`.
fn reaches(end: u32, target: u32, reach: i64) -> bool {
    (-reach..reach).contains(&(i64::from(target) - i64::from(end)))
}

fn to_label(mnemonic: Mnemonic, flag: u8, label: Label) -> Item {
    Item::Referring(Instruction::new(mnemonic, 0, flag, 0), Target::Label(label), Modifier::PLAIN)
}

impl<'l, 'a> Layout<'l, 'a> {
    fn new(listing: &'l Listing<'a>, pieces: &[Piece<'a>], device: &'l Device) -> Result<Self> {
        let arena = listing.items.arena();
        let (mut sites, mut labels, mut waiting) = (Vec::new(arena), Table::new(arena), pieces.iter());
        let mut sizes = Vec::with_capacity(arena, listing.items.len())?;
        for (index, &item) in listing.items.iter().enumerate() {
            let size = match item {
                Item::Instruction(instruction) | Item::Referring(instruction, ..) => instruction.bytes(),
                Item::Call(_) | Item::TailJump(_) => 2 << u8::from(device.has_jmp()),
                Item::Branch(_, target) | Item::Jump(target) | Item::TableJump(target) => {
                    let is_conditional = matches!(item, Item::Branch(..));
                    sites.push(Site {
                        item: index as u32,
                        target,
                        is_conditional,
                        form: Form::Short,
                        shared: Label::NONE,
                    })?;
                    2
                }
                Item::Inline(_) => waiting
                    .next()
                    .map_or(0, |piece| piece.bytes.len() as u32 + (1u32 << piece.align_log2).saturating_sub(2)),
                Item::Label(label) | Item::Table(label) => {
                    labels.grow_to(label.index() + 1, u32::MAX)?;
                    labels[label] = index as u32;
                    0
                }
                Item::Bind(_) | Item::TableWord(_) | Item::Position(_) => 0,
            };
            // Room for the detour around the erratum.
            sizes.push(size + if device.has_skip_bug() && is_skip(item) { 4 } else { 0 })?;
        }
        if sites.iter().any(|site| labels.get(site.target).is_none_or(|&item| item == u32::MAX)) {
            return Err(error!(arena, Internal, "a branch to a label that is not in its function"));
        }
        let offsets = Vec::filled(arena, sizes.len(), 0)?;
        Ok(Self { listing, device, sites, sizes, offsets, labels })
    }

    fn add_up(&mut self) {
        let mut offset = 0;
        for (start, size) in self.offsets.iter_mut().zip(&self.sizes) {
            (*start, offset) = (offset, offset + size);
        }
    }

    fn resize(&mut self, site: usize, form: Form) {
        let Site { item, is_conditional, .. } = self.sites[site];
        // A table's far jumps follow it, but counting each beside its entry errs only for other
        // entries of that table, and `round` allows for those.
        let is_entry = matches!(self.listing.items[item as usize], Item::TableJump(_));
        self.sizes[item as usize] = match form {
            Form::Short => 2,
            Form::Medium => 4,
            Form::Long => 4 + 2 * u32::from(is_conditional || is_entry),
        };
    }

    /// Grows what does not reach, and returns whether there was any.
    fn round(&mut self) -> bool {
        self.add_up();
        let (mut changed, mut end) = (false, 0);
        for index in 0..self.sites.len() {
            let site = self.sites[index];
            let is_entry = |item: u32| matches!(self.listing.items.get(item as usize), Some(Item::TableJump(_)));
            let follows_entry = is_entry(site.item) && is_entry(site.item.wrapping_sub(1));
            end = 2 + if follows_entry { end } else { self.offsets[site.item as usize] };
            let target = self.offsets[self.labels[site.target] as usize];
            let jump_reaches = |end| !self.device.has_jmp() || reaches(end, target, RJMP_REACH);
            let needed = match site.is_conditional {
                true if reaches(end, target, BRANCH_REACH) => Form::Short,
                true if jump_reaches(end + 2) => Form::Medium,
                false if jump_reaches(end) => Form::Short,
                _ => Form::Long,
            };
            changed |= needed > site.form;
            self.sites[index].form = needed.max(site.form);
            self.resize(index, self.sites[index].form);
        }
        changed
    }

    fn grow(&mut self) {
        if self.sites.is_empty() || (0..MOST_ROUNDS).any(|_| !self.round()) {
            return;
        }
        (0..self.sites.len()).for_each(|site| self.resize(site, Form::Long));
        self.round();
        self.add_up();
    }

    /// Only ever shortens code, so the offsets that it goes by stay safe.
    fn share_jumps(&mut self) -> Result {
        let is_far_branch = |site: &Site| site.is_conditional && site.form != Form::Short;
        if !self.sites.iter().any(is_far_branch) {
            return Ok(());
        }
        let takes_part = |site: &Site| {
            let is_forward = self.labels[site.target] > site.item;
            is_far_branch(site) && (is_forward || self.listing.goal == Goal::Size)
                || matches!(self.listing.items[site.item as usize], Item::Jump(_))
        };
        let chosen = (0..self.sites.len()).filter(|&site| takes_part(&self.sites[site]));
        let mut order = Vec::collect(self.sites.arena(), chosen.map(|site| (self.sites[site].target, site)))?;
        order.sort_unstable();
        let mut behind: Option<(Label, usize)> = None;
        for (position, &(target, index)) in order.iter().enumerate() {
            let site = self.sites[index];
            let in_reach = |&(label, other): &(Label, usize)| {
                let other = self.sites[other];
                let jump = self.offsets[other.item as usize] + 2 * u32::from(other.is_conditional);
                label == target && reaches(self.offsets[site.item as usize] + 2, jump, BRANCH_REACH)
            };
            if !site.is_conditional || site.shared != Label::NONE {
                behind = behind.max(Some((target, index)));
                continue;
            }
            // A jump that is there anyway is best. Otherwise the farthest branch serves the most others.
            let ahead = order[position..].iter().copied().take_while(in_reach);
            let free =
                behind.filter(in_reach).or_else(|| ahead.clone().find(|&(_, other)| !self.sites[other].is_conditional));
            behind = free.or_else(|| ahead.last());
            if let Some((_, anchor)) = behind.filter(|&(_, anchor)| anchor != index) {
                if self.sites[anchor].shared == Label::NONE {
                    self.sites[anchor].shared = self.labels.push(0)?;
                }
                (self.sites[index].target, self.sites[index].form) = (self.sites[anchor].shared, Form::Short);
            }
        }
        Ok(())
    }

    fn lower(&mut self) -> Result<Vec<'a, Item>> {
        let arena = self.sites.arena();
        let mut items = Vec::with_capacity(arena, self.listing.items.len() + self.sites.len() / 4)?;
        let (mut sites, mut far_entries) = (self.sites.iter(), Vec::new(arena));
        let (has_jmp, mut follows_skip) = (self.device.has_jmp(), false);
        for (index, &item) in self.listing.items.iter().enumerate() {
            let to_symbol = |mnemonic, symbol| {
                Item::Referring(Instruction::new(mnemonic, 0, 0, 0), Target::Symbol(symbol), Modifier::PLAIN)
            };
            let last = match item {
                Item::Call(symbol) => to_symbol(if has_jmp { Mnemonic::Call } else { Mnemonic::Rcall }, symbol),
                Item::TailJump(symbol) => to_symbol(if has_jmp { Mnemonic::Jmp } else { Mnemonic::Rjmp }, symbol),
                Item::Branch(..) | Item::Jump(_) | Item::TableJump(_) => {
                    let &Site { target, form, shared, .. } = sites.next().ok_or(crate::Error::Internal)?;
                    let jump = to_label(if form == Form::Long { Mnemonic::Jmp } else { Mnemonic::Rjmp }, 0, target);
                    let last = match item {
                        Item::Branch(when, _) if form == Form::Short => {
                            to_label(when.branch(0).mnemonic, when.flag, target)
                        }
                        Item::Branch(when, _) => items.push(when.invert().branch(form as i32).into()).map(|()| jump)?,
                        Item::TableJump(_) if form == Form::Long => {
                            let island = self.labels.push(0)?;
                            far_entries.extend([Item::Label(island), jump])?;
                            to_label(Mnemonic::Rjmp, 0, island)
                        }
                        _ => jump,
                    };
                    items.extend(shared.some().map(Item::Label))?;
                    last
                }
                _ => item,
            };
            if let Item::Instruction(instruction) | Item::Referring(instruction, ..) = last {
                if follows_skip && instruction.bytes() == 4 {
                    items.extend([1, 2].map(|words| Instruction::new(Mnemonic::Rjmp, 0, 0, words).into()))?;
                }
                follows_skip = is_skip(last) && self.device.has_skip_bug();
            }
            items.push(last)?;
            if !far_entries.is_empty() && !matches!(self.listing.items.get(index + 1), Some(Item::TableJump(_))) {
                items.extend(far_entries.take())?;
            }
        }
        Ok(items)
    }
}

fn is_skip(item: Item) -> bool {
    matches!(item, Item::Instruction(instruction) | Item::Referring(instruction, ..) if instruction.mnemonic.kind() == Kind::Skip)
}
