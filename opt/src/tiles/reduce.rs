//! Reductions. Each round of the tree joins the positions that differ in one bit, and the layout says where that bit
//! lies: in a thread's own registers, in its lane (a shuffle), or in its warp's number (shared memory).
//!
//! ```text
//! 256 items, 4 to a thread       bit 0: registers    bit 7: warps    bits 6 to 2: lanes    bit 1: registers
//! ```

use std::collections::BTreeMap;

use kern_ir::tile::{Function, Tile, tree};
use kern_ir::{BinaryOp, Op, Scalar, ShuffleMode, Value};

use super::Spreader;
use super::items::Items;
use super::layout::{Layout, Share, WARP, common_power_of_two};
use super::map::{is_harmless, sole_operation};

struct Reduction<'a> {
    function: &'a Function,
    layout: &'a Layout,
    len: u32,
    /// By the offset of the first position that it stands for: a partial result for each of the thread's lines.
    partials: BTreeMap<u32, Vec<Value>>,
    /// Whether each line is inside the tile.
    lines: Vec<Value>,
    /// The parts of the thread's position that still count, each a bit of the lane or a digit of the warp.
    shares: Vec<Share>,
    /// Whether its operands may change places, bit for bit.
    commutes: bool,
    /// Whether the warps have shared out the partial results.
    is_dealt: bool,
}

impl Spreader<'_> {
    pub(super) fn reduce(&mut self, to: Tile, from: Tile, axis: usize, function: &Function) -> Items {
        let own = &self.plan.layouts[&from.buffer];
        let layout = if own.is_binary(axis) { own.clone() } else { self.plan.in_rows(from.shape) };
        let items = self.items(from, &layout);
        let items = if axis == 0 { items.transposed() } else { items };
        let mut lines = Items::new(&items.layout.sliced([items.shape[0], 1]), [items.shape[0], 1]);
        let column =
            |offset: &u32| (*offset, items.offsets[0].iter().filter_map(|row| items.get([*row, *offset])).collect());
        let bits = |share: Share| match share.stride < WARP {
            true => (0..share.size.ilog2())
                .map(|bit| Share { weight: share.weight << bit, stride: share.stride << bit, size: 2 })
                .collect(),
            false => vec![share],
        };
        let op = sole_operation(function);
        let mut reduction = Reduction {
            function,
            layout: &items.layout,
            len: items.shape[1],
            partials: items.offsets[1].iter().map(column).collect(),
            lines: self.spots(&lines, 1).iter().map(|spot| spot.exists).collect(),
            shares: items.layout.shares(1).into_iter().flat_map(bits).collect(),
            commutes: op.is_some_and(crate::writer::commutes),
            is_dealt: false,
        };
        let mut rounds: Vec<_> = tree(items.layout.span(1)).collect();
        // Where any order gives the same bits, the cheap rounds come first.
        let is_exact = |op| matches!(op, BinaryOp::Min | BinaryOp::Max) || !self.b.type_of(items.values[0]).is_float();
        if op.is_some_and(|op| reduction.commutes && is_exact(op) && !op.is_comparison() && op != BinaryOp::MulHi) {
            rounds.sort_by_key(|distance| reduction.share(*distance).map(|share| share.stride >= WARP));
        }
        for distance in rounds {
            match reduction.share(distance) {
                Some(share) if share.stride < WARP => self.join_lanes(&mut reduction, share),
                share => {
                    if share.is_some() {
                        self.gather_warps(&mut reduction);
                    }
                    self.join_registers(&mut reduction, distance);
                }
            }
        }
        lines.values = reduction.partials.into_values().next().unwrap_or_default();
        debug_assert_eq!(lines.shape[0], to.items());
        if axis == 0 { lines.transposed() } else { lines }
    }

    /// Whether a partial result at this offset stands for any item, in this thread.
    fn has_items(&mut self, reduction: &Reduction, offset: u32) -> Value {
        let reach: u32 = reduction.shares.iter().map(|share| share.weight * (share.size - 1)).sum();
        if offset + reach < reduction.len || offset >= reduction.len {
            return self.b.constant(offset < reduction.len);
        }
        let base = self.weigh(reduction.shares.iter().map(|share| [share.stride, share.size, share.weight]));
        self.b.with(BinaryOp::Lt, base, (reduction.len - offset).into())
    }

    fn join(&mut self, reduction: &Reduction, line: usize, [lower, upper]: [Value; 2], has_upper: Value) -> Value {
        let runs =
            if is_harmless(&reduction.function.body) { has_upper } else { self.and(has_upper, reduction.lines[line]) };
        self.only_if(runs, lower, |this| this.call(reduction.function, &[lower, upper]).unwrap_or(lower))
    }

    fn join_registers(&mut self, reduction: &mut Reduction, distance: u32) {
        let uppers: Vec<_> = reduction.partials.extract_if(.., |offset, _| offset & distance != 0).collect();
        for (offset, uppers) in uppers {
            let (has_upper, lowers) = (self.has_items(reduction, offset), &reduction.partials[&(offset - distance)]);
            let pairs = lowers.iter().zip(uppers).enumerate();
            let joined =
                pairs.map(|(line, (lower, upper))| self.join(reduction, line, [*lower, upper], has_upper)).collect();
            reduction.partials.insert(offset - distance, joined);
        }
    }

    /// Both lanes of each pair get the result.
    fn join_lanes(&mut self, reduction: &mut Reduction, share: Share) {
        reduction.shares.retain(|other| *other != share);
        let (bit, lane) = (self.digit(share.stride, 2), self.b.int(Scalar::I32, share.stride.into()));
        let is_upper = self.b.with(BinaryOp::Eq, bit, 1);
        for (offset, mut partials) in std::mem::take(&mut reduction.partials) {
            let has_upper = self.has_items(reduction, offset + share.weight);
            let needs_order = !reduction.commutes || self.b.as_constant(has_upper) != Some(true.into());
            for (line, own) in partials.iter_mut().enumerate() {
                let shuffle = Op::Shuffle { mode: ShuffleMode::Xor, value: *own, lane, width: WARP, loc: self.loc };
                let other = self.b.define(self.b.type_of(*own), shuffle);
                let pair = [[*own, other], [other, *own]]
                    .map(|[a, b]| if needs_order { self.b.select(is_upper, b, a) } else { a });
                *own = self.join(reduction, line, pair, has_upper);
            }
            reduction.partials.insert(offset, partials);
        }
    }

    /// Gives each thread the partial results of the same lane in the other warps, as further registers. Where a thread
    /// has several, each warp takes over just one of them, and a later round brings those together.
    fn gather_warps(&mut self, reduction: &mut Reduction) {
        let across: Vec<_> = reduction.shares.extract_if(.., |share| share.stride >= WARP).collect();
        let (offsets, partials): (Vec<_>, Vec<_>) = std::mem::take(&mut reduction.partials).into_iter().unzip();
        let dealt = dealt(&offsets, &across);
        // What one thread reads from another lies together, in words.
        let parcel = if dealt.is_some() { reduction.lines.len() } else { partials.concat().len() } as u32;
        let (own, scalar) = (partials.concat(), self.b.type_of(partials[0][0]));
        let run = common_power_of_two([self.plan.gpu.word_bytes / scalar.bytes(), parcel]);
        // Threads that differ in a part of the rank that still counts have places of their own.
        let (others, mut places) = ([reduction.layout.shares(0), reduction.shares.clone()].concat(), 1);
        let mut digits = Vec::new();
        for share in others.iter().chain(&across) {
            digits.push([share.stride, share.size, places * run]);
            places *= share.size;
        }
        let region = self.mailbox(scalar, places * own.len() as u32, dealt.is_some() || reduction.is_dealt);
        let first = self.weigh(digits.iter().map(|&[stride, size, _]| [stride, size, stride]));
        let (is_first, place) = (self.b.binary(BinaryOp::Eq, first, self.rank), self.weigh(digits.iter().copied()));
        for (word, values) in (0..).zip(own.chunks(run as usize)) {
            let index = self.b.plus(place, (word * places * run).into());
            self.store_word(region.buffer, index, is_first, values);
        }
        self.sync_scratch();

        let chosen = dealt.map(|share| [share.stride, share.size, parcel * places]);
        let (sibling, always) =
            (self.weigh(digits[..others.len()].iter().copied().chain(chosen)), self.b.constant(true));
        // The position that each other warp adds, and its place.
        let mut warps = vec![(0, 0)];
        for (share, [.., weight]) in across.iter().zip(&digits[others.len()..]) {
            let step =
                |at: u32| warps.iter().map(move |(offset, place)| (offset + at * share.weight, place + at * weight));
            warps = (0..share.size).flat_map(step).collect();
        }
        for (added, place) in warps.into_iter().filter(|(added, _)| *added < reduction.len) {
            let mut values = Vec::new();
            for word in 0..parcel / run {
                let index = self.b.plus(sibling, (word * places * run + place).into());
                values.extend(self.load_word(region.buffer, index, always, run));
            }
            let partials = offsets
                .iter()
                .zip(values.chunks(reduction.lines.len()))
                .map(|(offset, it)| (offset + added, it.to_vec()));
            reduction.partials.extend(partials.filter(|(offset, _)| *offset < reduction.len));
        }
        reduction.shares.extend(dealt);
        reduction.is_dealt = dealt.is_some();
        self.shared.free(region.offset);
    }
}

/// The part of the rank that picks one of these offsets, if they are the pairs of one word and there are warps for all.
fn dealt(offsets: &[u32], across: &[Share]) -> Option<Share> {
    let (size, [warps]) = (offsets.len() as u32, across) else { return None };
    let is_word = size.is_power_of_two() && offsets.iter().copied().eq((0..size).map(|pair| 2 * pair));
    (is_word && size > 1 && warps.size >= 4 && warps.size.is_multiple_of(size)).then_some(Share {
        weight: 2,
        stride: warps.stride,
        size,
    })
}

impl Reduction<'_> {
    /// The part of the rank that has this bit of the position, if any does.
    fn share(&self, distance: u32) -> Option<Share> {
        self.shares.iter().copied().find(|share| (share.weight..share.weight * share.size).contains(&distance))
    }
}
