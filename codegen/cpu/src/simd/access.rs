//! Loads and stores: in vectors where the lanes' places are neighbours, and else one by one.

use kern_ir::{BinaryOp, Scalar};

use super::lanes::{has_items, intern, scalar_limit};
use super::{Code, Lane, Lanes};
use crate::vir::{Binary, Isa, Memory, Op, Place, Type, Value};

/// A run of scalars.
#[derive(Clone, Copy)]
pub struct BufferView {
    pub address: Value,
    /// The place that an index of 0 means, in scalars from the address.
    pub start: i64,
    pub scalar: Scalar,
    /// An `i64`: how many scalars from the address on may be read.
    pub len: Lane,
    /// Whether no other worker touches it, so that an idle lane's scalar may be written back.
    pub is_private: bool,
    pub is_read_only: bool,
}

/// An `i64` count of scalars from the address: a scalar or 0, and a distance that fits an instruction.
pub(super) type Address = (Lane, i64);

/// Lanes further apart than this do not share an address register.
const REACH: i64 = 1 << 24;

/// No more neighbours than this are moved one by one, rather than as a part of a vector.
const FEW: usize = 2;

impl BufferView {
    /// So many scalars from an address.
    pub(super) fn place(self, distance: i64) -> Place {
        let memory = if self.is_read_only { Memory::ReadOnly } else { Memory::Mutable };
        Place { scalar: self.scalar, offset: (distance * i64::from(self.scalar.bytes())) as i32, memory }
    }
}

impl Code {
    /// Reads `count` neighbouring scalars for each active lane. At least one is.
    pub fn load(&mut self, memory: BufferView, index: &Lanes, count: usize, mask: &Lanes) -> Vec<Lanes> {
        let is_full = mask.is_static() || index.uniform().is_some();
        let by_lane = |code: &mut Code| {
            if code.can_gather(memory, index) {
                return code.gather_items(memory, index, count, mask);
            }
            let on = Lanes::one(Scalar::Bool, Lane::TRUE);
            code.each_lane(mask, &[index], |code, lane| code.load(memory, &lane[0], count, &on))
        };
        if let Some((when, places)) = self.regular_places(memory, index, is_full) {
            if let Some(runs) = self.masked_runs(memory, index, &places, count).filter(|_| !is_full) {
                return self.if_likely(when, |code| vec![code.read_masked(memory, &runs, mask)], by_lane);
            }
            // An idle lane may read too, if its place is in the array.
            let is_safe = if is_full { Lane::TRUE } else { self.is_inside(memory, &places, count) };
            let flag = self.both(when, is_safe);
            return self.if_likely(flag, |code| code.read(memory, &places, count), by_lane);
        }
        // The gather of AVX2 is short, but slower than its loads.
        if !self.is_hot() || (self.isa == Isa::Avx512 && self.can_gather(memory, index)) {
            return by_lane(self);
        }
        // Idle lanes read the array's start, which is there since some lane is active.
        let start = Lanes::repeat(index.ty, Lane::int(index.ty, (-memory.start).into()), index.width());
        let index = if is_full { index.clone() } else { self.select(mask, index, &start).under(mask) };
        let places = self.places(memory, &index);
        self.read(memory, &places, count)
    }

    /// Writes neighbouring scalars for each active lane. At least one is.
    pub fn store(&mut self, memory: BufferView, index: &Lanes, values: &[Lanes], mask: &Lanes) {
        let is_full = mask.is_static() || values.iter().chain([index]).all(|lanes| lanes.uniform().is_some());
        let by_lane = |code: &mut Code| {
            if code.isa.scatters(memory.scalar) && code.can_gather(memory, index) && values.len() == 1 {
                code.scatter_items(memory, index, &values[0], mask);
                return Vec::new();
            }
            let inputs: Vec<_> = [index].into_iter().chain(values).collect();
            code.each_lane(mask, &inputs, |code, lane| {
                code.store(memory, &lane[0], &lane[1..], &Lanes::one(Scalar::Bool, Lane::TRUE));
                Vec::new()
            })
        };
        let (when, places) = match self.regular_places(memory, index, is_full) {
            Some(regular) => regular,
            None if is_full && self.is_hot() => (Lane::TRUE, self.places(memory, index)),
            None => return drop(by_lane(self)),
        };
        let blends = !is_full && memory.is_private && are_apart(&places, values.len());
        if let Some(runs) = self.masked_runs(memory, index, &places, values.len()).filter(|_| !is_full && !blends) {
            let masked = |code: &mut Code| {
                code.write_masked(memory, &runs, &values[0], mask);
                Vec::new()
            };
            return drop(self.if_likely(when, masked, by_lane));
        }
        let is_safe = match () {
            _ if is_full => Lane::TRUE,
            _ if blends => self.is_inside(memory, &places, values.len()),
            _ if self.is_hot() => self.surely_all(&mask.under(mask)),
            _ => Lane::FALSE,
        };
        let flag = self.both(when, is_safe);
        let together = |code: &mut Code| {
            let mut values = values.to_vec();
            if blends {
                let old = code.read(memory, &places, values.len());
                values.iter_mut().zip(old).for_each(|(new, old)| *new = code.select(mask, new, &old));
            }
            code.write(memory, &places, &values);
            Vec::new()
        };
        self.if_likely(flag, together, by_lane);
    }

    /// The address of one lane's scalar.
    pub fn address(&mut self, memory: BufferView, index: &Lanes) -> Value {
        let (base, distance) = self.places(memory, index)[0].unwrap_or((Lane::Const(0), 0));
        let address = self.base_address(memory, base);
        self.arith_with(Binary::Add, address, distance * i64::from(memory.scalar.bytes()))
    }

    /// The places, and the condition for them, if they follow from a few scalars.
    fn regular_places(
        &mut self,
        memory: BufferView,
        index: &Lanes,
        is_full: bool,
    ) -> Option<(Lane, Vec<Option<Address>>)> {
        if is_full && index.uniform().is_some() {
            return Some((Lane::TRUE, self.places(memory, index)));
        }
        let (when, lanes) = index.scalars().filter(|_| !self.cold || !has_items(&index.each))?;
        let mut bases = Vec::new();
        lanes
            .each
            .iter()
            .filter(|&&lane| lane != Lane::Dead)
            .for_each(|lane| _ = intern(&mut bases, lane.split(index.ty).0));
        (bases.len() <= scalar_limit(index.ty, index.width())).then(|| (when, self.places(memory, &lanes)))
    }

    /// An index that is in bounds has not wrapped, so lanes of one base lie as far apart as their offsets do.
    fn places(&mut self, memory: BufferView, index: &Lanes) -> Vec<Option<Address>> {
        let mut anchors: Vec<(Address, Address)> = Vec::new();
        let place = |&lane: &Lane| {
            let (base, offset) = (lane != Lane::Dead).then(|| lane.split(index.ty))?;
            let near =
                anchors.iter().rev().find(|((known, at), _)| *known == base && at.abs_diff(offset) < REACH as u64);
            if let Some(&((_, at), (anchor, distance))) = near {
                return Some((anchor, distance + (offset - at)));
            }
            let wide = self.cast(&Lanes::one(index.ty, lane), Scalar::I64).each[0];
            let wide = if has_items(&[wide]) { Lane::Scalar(self.scalar(Scalar::I64, wide), 0) } else { wide };
            let wide = wide.plus(Scalar::I64, memory.start);
            let place = match wide.split(Scalar::I64) {
                place @ (_, distance) if distance.unsigned_abs() < REACH as u64 => place,
                _ => (Lane::Scalar(self.scalar(Scalar::I64, wide), 0), 0),
            };
            anchors.push(((base, offset), place));
            Some(place)
        };
        index.each.iter().map(place).collect()
    }

    fn is_inside(&mut self, memory: BufferView, places: &[Option<Address>], count: usize) -> Lane {
        let mut is_inside = Lane::TRUE;
        for (base, distances) in by_base(places, count) {
            for &end in [distances.first(), distances.last()].into_iter().flatten() {
                let holds = self.binary_lane(BinaryOp::Below, Scalar::I64, base.plus(Scalar::I64, end), memory.len);
                is_inside = self.both(is_inside, holds);
            }
        }
        is_inside
    }

    pub(super) fn base_address(&mut self, memory: BufferView, base: Lane) -> Value {
        let Lane::Scalar(base, _) = base else { return memory.address };
        self.formula(&[memory.address, base], |[address, base, _]| address + (base << memory.scalar.bytes().ilog2()))
    }

    /// Reads a vector wherever its lanes' places follow each other, and then covers the other places.
    fn read(&mut self, memory: BufferView, places: &[Option<Address>], count: usize) -> Vec<Lanes> {
        let (size, width) = (self.isa.per_vector(memory.scalar), places.len());
        let item = |item: i64| places.iter().map(move |place| place.map(|(base, at)| (base, at + item)));
        let mut wanted: Vec<Option<Address>> = (0..count as i64).flat_map(item).collect();
        let mut lanes = vec![Lane::Dead; wanted.len()];
        let mut vectors: Vec<(Address, Value)> = Vec::new();
        for (wanted, lanes) in wanted.chunks_mut(width).zip(lanes.chunks_mut(width)) {
            for (wanted, lanes) in wanted.chunks_exact_mut(size).zip(lanes.chunks_exact_mut(size)) {
                let Some(first @ (base, at)) = wanted[0] else { continue };
                if wanted.iter().zip(at..).all(|(&place, at)| place == Some((base, at))) {
                    let known = vectors.iter().find(|(place, _)| *place == first).map(|&(_, vector)| vector);
                    let vector = known.unwrap_or_else(|| self.read_at(memory, first, true));
                    vectors.push((first, vector));
                    lanes.iter_mut().zip(0..).for_each(|(lane, i)| *lane = Lane::Item(vector, i));
                    wanted.fill(None);
                }
            }
        }
        let found = self.cover(memory, &wanted, count);
        for (lane, place) in lanes.iter_mut().zip(wanted) {
            if let Ok(at) = found.binary_search_by_key(&place, |&(place, _)| Some(place)) {
                *lane = found[at].1;
            }
        }
        lanes.chunks(width).map(|lanes| Lanes::new(memory.scalar, lanes.iter().copied())).collect()
    }

    /// Reads the places in order, with a vector wherever one holds several. All between two of them is in the array.
    fn cover(&mut self, memory: BufferView, places: &[Option<Address>], count: usize) -> Vec<(Address, Lane)> {
        let (size, groups) = (self.isa.per_vector(memory.scalar) as i64, by_base(places, 1));
        let is_few = groups.iter().map(|(_, distances)| distances.len()).sum::<usize>() <= 2 * count;
        let mut found = Vec::new();
        for (base, distances) in groups {
            let last_start = distances[distances.len() - 1] + 1 - size;
            let mut rest = &distances[..];
            while let [next, ..] = *rest {
                let covered = rest.iter().take_while(|&&distance| distance < next + size).count();
                if covered > FEW && last_start < distances[0] && !is_few && self.isa.masks(memory.scalar) {
                    let ty = self.isa.vector(memory.scalar);
                    let mask = self.mask(ty.condition(), &vec![Lane::TRUE; (last_start + size - next) as usize]);
                    let address = self.base_address(memory, base);
                    let vector = self.op(Op::MaskedLoad(memory.place(next)), ty, &[address, mask]);
                    found.extend(rest.iter().map(|&at| ((base, at), Lane::Item(vector, (at - next) as u8))));
                    break;
                }
                if covered == 1 || last_start < distances[0] || is_few {
                    found.push(((base, next), Lane::Scalar(self.read_at(memory, (base, next), false), 0)));
                    rest = &rest[1..];
                    continue;
                }
                let start = next.min(last_start);
                let vector = self.read_at(memory, (base, start), true);
                found.extend(rest[..covered].iter().map(|&at| ((base, at), Lane::Item(vector, (at - start) as u8))));
                rest = &rest[covered..];
            }
        }
        found
    }

    fn read_at(&mut self, memory: BufferView, (base, distance): Address, is_vector: bool) -> Value {
        let (ty, address) = (memory.scalar, self.base_address(memory, base));
        self.op(
            Op::Load(memory.place(distance)),
            if is_vector { self.isa.vector(ty) } else { Type::of(ty) },
            &[address],
        )
    }

    /// Writes each run of neighbours that fills a vector as one. Of lanes with one place, the last wins.
    fn write(&mut self, memory: BufferView, places: &[Option<Address>], values: &[Lanes]) {
        let (ty, size) = (memory.scalar, self.isa.per_vector(memory.scalar));
        let mut writes: Vec<(Address, Lane)> = Vec::new();
        for (lane, (base, at)) in places.iter().enumerate().rev().filter_map(|(lane, place)| Some((lane, (*place)?))) {
            writes.extend(values.iter().zip(at..).map(|(value, at)| ((base, at), value.each[lane])));
        }
        writes.sort_by_key(|&(place, _)| place);
        writes.dedup_by_key(|(place, _)| *place);
        for group in writes.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let address = self.base_address(memory, group[0].0.0);
            for run in group.chunk_by(|((_, a), _), ((_, b), _)| a + 1 == *b) {
                let place = |part: &[(Address, Lane)]| memory.place(part[0].0.1);
                let lanes = |part: &[(Address, Lane)]| part.iter().map(|&(_, lane)| lane).collect::<Vec<_>>();
                let (whole, rest) = run.split_at(run.len() / size * size);
                for part in whole.chunks(size.max(16 / ty.bytes() as usize)) {
                    let mut operands = vec![address];
                    operands.extend(part.chunks(size).map(|chunk| self.pack(ty, &lanes(chunk))));
                    self.effect(Op::Store(place(part)), &operands);
                }
                if rest.len() > FEW && self.isa.masks(ty) {
                    let mask = self.mask(self.isa.vector(ty).condition(), &vec![Lane::TRUE; rest.len()]);
                    let vector = self.pack(ty, &lanes(rest));
                    self.effect(Op::MaskedStore(place(rest)), &[address, mask, vector]);
                    continue;
                }
                for write in rest.chunks(1) {
                    let value = self.scalar(ty, write[0].1);
                    self.effect(Op::Store(place(write)), &[address, value]);
                }
            }
        }
    }
}

/// The distances that each base has, in order, with `count` scalars at each place.
fn by_base(places: &[Option<Address>], count: usize) -> Vec<(Lane, Vec<i64>)> {
    let mut all: Vec<Address> =
        places.iter().flatten().flat_map(|&(base, at)| (at..at + count as i64).map(move |at| (base, at))).collect();
    all.sort_unstable();
    all.dedup();
    all.chunk_by(|a, b| a.0 == b.0).map(|group| (group[0].0, group.iter().map(|place| place.1).collect())).collect()
}

/// Whether no two lanes can share a scalar.
fn are_apart(places: &[Option<Address>], count: usize) -> bool {
    matches!(&by_base(places, count)[..], [(_, distances)] if distances.len() == places.iter().flatten().count() * count)
}
