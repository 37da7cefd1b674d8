//! Bringing lanes into registers.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use kern_ir::{Constant, Scalar};

use super::lanes::{intern, per_vector, register, vector};
use super::{Code, Lane};

/// A constant as one item of a vector holds it.
fn item_bits(ty: Scalar, bits: u64) -> u64 {
    match ty {
        Scalar::Bool => bits.wrapping_neg(),
        _ if ty.is_signed() => Constant { ty, bits }.as_int() as u64,
        _ => bits,
    }
}

/// Where each item of a vector comes from: a vector and its item, or anywhere.
type Picks = [Option<(Value, u8)>; 4];

impl Code {
    /// One lane in a scalar register.
    pub fn scalar(&mut self, ty: Scalar, lane: Lane) -> Value {
        match lane {
            Lane::Dead => self.literal(register(ty), 0),
            Lane::Const(bits) => {
                self.literal(register(ty), if ty == Scalar::Bool { bits } else { item_bits(ty, bits) })
            }
            Lane::Scalar(base, 0) => base,
            Lane::Scalar(base, offset) => {
                let offset = self.literal(register(ty), offset as u64);
                self.ins().iadd(base, offset)
            }
            Lane::Item(source, item) => {
                let value = self.ins().extractlane(source, item);
                if ty == Scalar::Bool { self.ins().icmp_imm_u(IntCC::NotEqual, value, 0) } else { value }
            }
        }
    }

    /// Up to one vector's lanes in a vector register.
    pub fn pack(&mut self, ty: Scalar, lanes: &[Lane]) -> Value {
        let mut picks: Picks = [None; 4];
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
                    let source = self.spread(ty, &kin);
                    (0..lanes.len()).filter(|&j| is_kin(&lanes[j])).for_each(|j| picks[j] = Some((source, j as u8)));
                }
            }
        }
        let mut packed = self.gather(ty, picks);
        for i in lone {
            let item = self.item(ty, lanes[i]);
            packed = Some(match packed {
                Some(packed) => self.ins().insertlane(packed, item, i as u8),
                None => self.ins().splat(vector(ty), item),
            });
        }
        packed.unwrap_or_else(|| self.literal(vector(ty), 0))
    }

    fn item(&mut self, ty: Scalar, lane: Lane) -> Value {
        let value = self.scalar(ty, lane);
        if ty != Scalar::Bool {
            return value;
        }
        let value = self.ins().uextend(types::I32, value);
        self.ins().ineg(value)
    }

    /// The vector of constants, or of one scalar with several offsets.
    fn spread(&mut self, ty: Scalar, lanes: &[Lane]) -> Value {
        let number = |lane: &Lane| match *lane {
            Lane::Const(bits) => item_bits(ty, bits),
            _ => lane.split(ty).1 as u64,
        };
        let numbers: Vec<_> = lanes.iter().map(number).collect();
        let Lane::Scalar(base, _) = lanes[0] else { return self.vector_literal(vector(ty), &numbers) };
        let base = self.item(ty, Lane::Scalar(base, 0));
        let base = self.ins().splat(vector(ty), base);
        if numbers.iter().all(|&offset| offset == 0) {
            return base;
        }
        let offsets = self.vector_literal(vector(ty), &numbers);
        self.ins().iadd(base, offsets)
    }

    /// Shuffles items into place, by patterns that are one instruction where it can.
    fn gather(&mut self, ty: Scalar, picks: Picks) -> Option<Value> {
        let count = per_vector(ty);
        let mut sources = Vec::new();
        let numbered = picks.map(|pick| pick.map(|(source, item)| (intern(&mut sources, source) as u8, item)));
        let (first, last) = (*sources.first()?, *sources.last()?);
        if sources.len() == 1 && (0..count).all(|i| picks[i].is_none_or(|(_, item)| usize::from(item) == i)) {
            return Some(first);
        }
        let half = |at: usize| [numbered[at], numbered[at + 1]].into_iter().flatten().map(|(source, _)| source);
        let from_one = |at: usize, source: u8| half(at).all(|other| other == source);
        if count == 2 || sources.len() == 1 || (sources.len() == 2 && from_one(0, 0) && from_one(2, 1)) {
            let spare = |i: usize| if sources.len() == 2 && i >= count / 2 { (1, 0) } else { (0, 0) };
            let place = |(source, item): (u8, u8)| source * count as u8 + item;
            let pattern: Vec<_> = (0..count).map(|i| place(numbered[i].unwrap_or(spare(i)))).collect();
            return Some(self.shuffle(first, last, 16 / count, &pattern));
        }
        if sources.len() == 2 && (0..count).all(|i| picks[i].is_none_or(|(_, item)| usize::from(item) == i)) {
            let is_first = numbered.map(|pick| if matches!(pick, Some((0, _))) { u64::MAX } else { 0 });
            let mask = self.vector_literal(types::I32X4, &is_first);
            return Some(self.formula(&[mask, first, last], |[mask, a, b]| mask.choose(a, b)));
        }
        // Each half first comes together in a vector of its own, with the neighbours that a transpose needs next.
        let mut merged = picks;
        for at in [0, 2] {
            if let (Some((a, i)), Some((b, j))) = (picks[at], picks[at + 1])
                && a != b
            {
                let pair = self.shuffle(a, b, 4, &[i & 2, i | 1, 4 + (j & 2), 4 + (j | 1)]);
                (merged[at], merged[at + 1]) = (Some((pair, i & 1)), Some((pair, 2 + (j & 1))));
            }
        }
        self.gather(ty, merged)
    }
}
