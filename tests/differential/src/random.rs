//! Seeded choices.

use kern_ir::{Constant, Scalar};

/// SplitMix64, so that a seed means the same program on every machine.
pub struct Random(pub u64);

impl Random {
    pub fn named(name: &str, seed: u64) -> Random {
        Random(name.bytes().fold(seed, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into())))
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    pub fn between(&mut self, least: i64, most: i64) -> i64 {
        least + self.below((most - least + 1) as usize) as i64
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// A number near a power of two at which some integer type ends.
    pub fn extreme(&mut self) -> i64 {
        let power = 1i64 << self.pick(&[7, 8, 15, 16, 29, 30, 31, 31, 31, 32, 32, 33, 62, 63, 63]);
        let near = self.pick(&[0, 0, 1, 1, 2, 40, 300]);
        power.wrapping_mul(self.pick(&[1, 1, -1])).wrapping_add(self.between(-near, near))
    }

    /// A scalar that is often small, and often at an edge of its type.
    pub fn scalar(&mut self, ty: Scalar) -> Constant {
        const EDGES: [f64; 12] = [0.0, 0.5, 1.5, 2.5, 0.1, 1e-7, 1e-40, 1e-310, 65504.0, 3e38, f64::INFINITY, f64::NAN];
        match self.below(10) {
            _ if ty == Scalar::Bool => Constant::from_bits(ty, self.bits() & 1),
            0..3 => Constant::from_int(Scalar::I64, self.between(-3, 9).into()).cast(ty),
            3..5 if ty.is_float() => Constant::from_float(ty, self.between(-9999, 9999) as f64 / 97.0),
            5..7 if ty.is_float() => Constant::from_float(ty, self.pick(&EDGES) * self.pick(&[1.0, -1.0])),
            3..5 => Constant::from_int(ty, self.pick(&[ty.range().0, ty.range().1, ty.range().1 - 1])),
            5..8 => Constant::from_int(Scalar::I64, self.extreme().into()).cast(ty),
            _ => Constant::from_bits(ty, self.bits() >> (64 - ty.bits())),
        }
    }
}
