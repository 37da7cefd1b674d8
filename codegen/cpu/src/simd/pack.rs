//! Bringing lanes into registers.

use kern_ir::{Constant, Scalar, UnaryOp};

use super::lanes::intern;
use super::{Code, Lane};
use crate::vir::{Binary, Op, Sign, Type, Value};

/// A constant as one item of a vector holds it.
fn item_bits(ty: Scalar, bits: u64) -> u64 {
    match ty {
        Scalar::Bool => bits.wrapping_neg(),
        _ if ty.is_signed() => Constant { ty, bits }.as_int() as u64,
        _ => bits,
    }
}

/// Where an item of a vector comes from: a vector and its item, or anywhere.
type Pick = Option<(Value, u8)>;

impl Code {
    /// One lane in a scalar register.
    pub fn scalar(&mut self, ty: Scalar, lane: Lane) -> Value {
        match lane {
            Lane::Dead => self.literal(Type::of(ty), 0),
            Lane::Const(bits) => {
                self.literal(Type::of(ty), if ty == Scalar::Bool { bits } else { item_bits(ty, bits) })
            }
            Lane::Scalar(base, 0) => base,
            Lane::Scalar(base, offset) => self.arith_with(Binary::Add, base, offset),
            Lane::Item(source, item) => self.op(Op::Extract(item), Type::of(ty), &[source]),
        }
    }

    /// Up to one vector's lanes in a vector register.
    pub fn pack(&mut self, ty: Scalar, lanes: &[Lane]) -> Value {
        self.pack_as(ty, self.isa.vector(ty), lanes)
    }

    /// The same, where a `bool` may go into either kind of mask.
    pub(super) fn pack_as(&mut self, ty: Scalar, vector: Type, lanes: &[Lane]) -> Value {
        let mut picks: Vec<Pick> = vec![None; vector.count];
        let mut lone = Vec::new();
        for (i, &lane) in lanes.iter().enumerate() {
            let is_kin = |other: &Lane| match (lane, *other) {
                (Lane::Scalar(a, _), Lane::Scalar(b, _)) => a == b,
                (Lane::Const(_), Lane::Const(_)) => true,
                _ => false,
            };
            match lane {
                _ if picks[i].is_some() => {}
                Lane::Dead => {}
                Lane::Item(source, item) => picks[i] = Some((source, item)),
                Lane::Scalar(..) if lanes.iter().filter(|lane| is_kin(lane)).count() == 1 => lone.push(i),
                _ => {
                    let kin: Vec<_> = lanes.iter().map(|other| if is_kin(other) { *other } else { lane }).collect();
                    let source = self.spread(ty, vector, &kin);
                    (0..lanes.len()).filter(|&j| is_kin(&lanes[j])).for_each(|j| picks[j] = Some((source, j as u8)));
                }
            }
        }
        let numbers = if vector.is_mask() { vector.as_int() } else { vector };
        if self.isa.is_wide() && !lone.is_empty() {
            let lane = |i: usize| if lone.contains(&i) { lanes[i] } else { Lane::Dead };
            let built = match lone.len() {
                1 => self.spread(ty, vector, &[lanes[lone[0]]]),
                _ => {
                    let items: Vec<_> = (0..vector.count).map(|i| self.item(ty, numbers, lane(i))).collect();
                    let built = self.op(Op::Build, numbers, &items);
                    self.bitcast(built, vector)
                }
            };
            lone.drain(..).for_each(|i| picks[i] = Some((built, i as u8)));
        }
        let mut packed = self.gather(vector, picks);
        for i in lone {
            let item = self.item(ty, numbers, lanes[i]);
            let more = match packed.map(|packed| self.bitcast(packed, numbers)) {
                Some(packed) => self.op(Op::Insert(i as u8), numbers, &[packed, item]),
                None => self.op(Op::Splat, numbers, &[item]),
            };
            packed = Some(self.bitcast(more, vector));
        }
        packed.unwrap_or_else(|| self.literal(vector, 0))
    }

    /// A lane as an item of a vector of numbers.
    fn item(&mut self, ty: Scalar, numbers: Type, lane: Lane) -> Value {
        let value = self.scalar(ty, lane);
        if ty != Scalar::Bool {
            return value;
        }
        let ty = Type::scalar(numbers.item);
        let one = self.op(Op::Convert(Sign::Unsigned), ty, &[value]);
        self.op(Op::Unary(UnaryOp::Neg), ty, &[one])
    }

    /// The vector of constants, or of one scalar with several offsets.
    fn spread(&mut self, ty: Scalar, vector: Type, lanes: &[Lane]) -> Value {
        let number = |lane: &Lane| match *lane {
            Lane::Const(bits) => item_bits(ty, bits),
            _ => lane.split(ty).1 as u64,
        };
        let numbers: Vec<_> = lanes.iter().map(number).cycle().take(vector.count).collect();
        let Lane::Scalar(base, _) = lanes[0] else { return self.vector_literal(vector, &numbers) };
        let base = self.op(Op::Splat, vector, &[base]);
        if numbers.iter().all(|&offset| offset == 0) {
            return base;
        }
        let offsets = self.vector_literal(vector, &numbers);
        self.arith(Binary::Add, base, offsets)
    }

    /// Shuffles items into place, by patterns that are one instruction where it can.
    fn gather(&mut self, ty: Type, mut picks: Vec<Pick>) -> Option<Value> {
        let mut sources = Vec::new();
        picks.iter().flatten().for_each(|&(source, _)| _ = intern(&mut sources, source));
        let (first, last) = (*sources.first()?, *sources.last()?);
        let are_in_place = sources.iter().all(|&source| self.type_of(source) == ty)
            && picks.iter().zip(0..).all(|(pick, i)| pick.is_none_or(|(_, item)| item == i));
        let half_is = |at: usize, source: Value| picks[at..at + 2].iter().flatten().all(|pick| pick.0 == source);
        let are_alike = sources.iter().all(|&source| self.type_of(source) == self.type_of(first));
        let is_one_step = match sources.len() {
            1 if are_in_place => return Some(first),
            1 => true,
            2 => are_alike && (self.isa.is_wide() || ty.count == 2 || (half_is(0, first) && half_is(2, last))),
            _ => false,
        };
        if is_one_step {
            return Some(self.pick_from(ty, [first, last], &picks));
        }
        if sources.len() == 2 && are_in_place {
            let is_first = |pick: &Pick| if pick.is_some_and(|(source, _)| source == first) { u64::MAX } else { 0 };
            let mask = self.vector_literal(ty.condition(), &picks.iter().map(is_first).collect::<Vec<_>>());
            return Some(self.formula(&[mask, first, last], |[mask, a, b]| mask.choose(a, b)));
        }
        if !are_alike || self.isa.is_wide() {
            // Each pair of sources, or each mask of the other kind, first gives its items in their places.
            for pair in sources.chunks(if are_alike { 2 } else { 1 }) {
                let own: Vec<_> = picks.iter().map(|pick| pick.filter(|pick| pair.contains(&pick.0))).collect();
                if are_alike && pair.len() == 1 && self.type_of(pair[0]) == ty {
                    continue;
                }
                let placed = self.gather(ty, own.clone())?;
                (0..ty.count).filter(|&i| own[i].is_some()).for_each(|i| picks[i] = Some((placed, i as u8)));
            }
            return self.gather(ty, picks);
        }
        // Each half first comes together in a vector of its own, with the neighbours that a transpose needs next.
        for at in [0, 2] {
            if let (Some((a, i)), Some((b, j))) = (picks[at], picks[at + 1])
                && a != b
            {
                let (from, [i, j]) = (self.type_of(a), [i, j].map(usize::from));
                let pattern = [i & 2, i | 1, from.count + (j & 2), from.count + (j | 1)];
                let pair = self.shuffle(ty, [a, b], |i| pattern[i]);
                (picks[at], picks[at + 1]) = (Some((pair, i as u8 & 1)), Some((pair, 2 + (j as u8 & 1))));
            }
        }
        self.gather(ty, picks)
    }

    /// One shuffle. An item that nobody reads continues the run before it where vectors are wide.
    fn pick_from(&mut self, ty: Type, sources: [Value; 2], picks: &[Pick]) -> Value {
        let count = self.type_of(sources[0]).count;
        let mut places: Vec<usize> = Vec::new();
        for (i, pick) in picks.iter().enumerate() {
            places.push(match (pick, places.last()) {
                (Some((source, item)), _) => usize::from(*source != sources[0]) * count + usize::from(*item),
                (None, Some(before)) if self.isa.is_wide() => before / count * count + (before + 1) % count,
                (None, _) => usize::from(sources[0] != sources[1] && i >= ty.count / 2) * count,
            });
        }
        self.shuffle(ty, sources, |i| places[i])
    }
}
