//! Asking about all the lanes of a `bool` at once.

use kern_ir::{BinaryOp, Scalar};

use super::lanes::intern;
use super::{Code, Lane, Lanes};
use crate::vir::{Binary, Block, Compare, Op, Type, Value};

impl Code {
    /// The `And` or the `Or` of the live lanes.
    fn fold(&mut self, op: BinaryOp, flags: &[Lane]) -> Lane {
        // Each mask, with a bit for each of its items that counts.
        let (mut scalars, mut masks) = (Vec::new(), Vec::<(Value, i64)>::new());
        for &lane in flags {
            match (lane, masks.iter_mut().find(|(mask, _)| matches!(lane, Lane::Item(own, _) if own == *mask))) {
                (Lane::Item(_, item), Some((_, items))) => *items |= 1 << item,
                (Lane::Item(mask, item), None) => masks.push((mask, 1 << item)),
                (Lane::Dead, _) => {}
                _ => _ = intern(&mut scalars, lane),
            }
        }
        while let Some(&(first, items)) = masks.first() {
            let ty = self.type_of(first);
            let alike: Vec<_> =
                masks.extract_if(.., |(mask, own)| (self.type_of(*mask), *own) == (ty, items)).collect();
            let join = if op == BinaryOp::And { Binary::And } else { Binary::Or };
            let joined = alike[1..].iter().fold(first, |joined, &(mask, _)| self.arith(join, joined, mask));
            let bits = self.op(Op::Bits, Type::I32, &[joined]);
            let bits = if items + 1 == 1 << ty.count { bits } else { self.arith_with(Binary::And, bits, items) };
            let (test, against) = if op == BinaryOp::And { (Compare::Eq, items) } else { (Compare::Ne, 0) };
            let against = self.literal(Type::I32, against as u64);
            scalars.push(Lane::Scalar(self.compare(test, bits, against), 0));
        }
        let neutral = Lane::Const((op == BinaryOp::And).into());
        scalars.into_iter().fold(neutral, |all, lane| self.binary_lane(op, Scalar::Bool, all, lane))
    }

    /// A flag that is true only if all live lanes are, and then nearly always.
    pub fn surely_all(&mut self, flags: &Lanes) -> Lane {
        let (when, flags) = flags.scalars().unwrap_or((Lane::TRUE, flags.clone()));
        let all = self.fold(BinaryOp::And, &flags.each);
        self.both(when, all)
    }

    /// The same for none.
    pub fn surely_none(&mut self, flags: &Lanes) -> Lane {
        let opposite = self.not(flags);
        self.surely_all(&opposite)
    }

    /// Ends the block with a branch on whether any lane is true.
    pub fn branch_on_any(&mut self, flags: &Lanes, yes: Block, no: Block) {
        if let Some(likely) = &flags.likely {
            let (usual, unusual) = (self.new_block(), self.cold_block());
            self.branch_on(likely.when, usual, unusual);
            self.block = usual;
            let any = self.fold(BinaryOp::Or, &likely.each);
            self.branch_on(any, yes, no);
            self.block = unusual;
        }
        let any = self.fold(BinaryOp::Or, &flags.each);
        self.branch_on(any, yes, no);
    }

    pub fn branch_on(&mut self, flag: Lane, yes: Block, no: Block) {
        let flag = self.scalar(Scalar::Bool, flag);
        self.branch(flag, yes, no);
    }

    /// A `u32` with a bit for each lane.
    pub fn lane_bits(&mut self, flags: &Lanes) -> Lane {
        let flags: Vec<_> = flags.each.iter().map(|&lane| if lane.is_off() { Lane::FALSE } else { lane }).collect();
        let mut bits = Lane::Const(0);
        let (size, count) = (self.isa.per_vector(Scalar::Bool), flags.len());
        for (flags, first) in flags.chunks(4 * size).zip((0..count as u64).step_by(4 * size)) {
            let part = self.bits_of_masks(flags, size);
            let part = self.binary_lane(BinaryOp::Shl, Scalar::U32, part, Lane::Const(first));
            bits = self.binary_lane(BinaryOp::Or, Scalar::U32, bits, part);
        }
        bits
    }

    fn bits_of_masks(&mut self, flags: &[Lane], size: usize) -> Lane {
        if flags.iter().all(|lane| matches!(lane, Lane::Const(_))) {
            return Lane::Const(flags.iter().rev().fold(0, |bits, &lane| bits << 1 | u64::from(lane == Lane::TRUE)));
        }
        let masks: Vec<_> = flags.chunks(size).map(|chunk| self.mask(self.isa.vector(Scalar::Bool), chunk)).collect();
        Lane::Scalar(self.op(Op::Bits, Type::I32, &masks), 0)
    }

    /// A mask of this type in which only these lanes may be on.
    pub(super) fn mask(&mut self, ty: Type, lanes: &[Lane]) -> Value {
        let lane = |i: usize| lanes.get(i).copied().filter(|lane| !lane.is_off()).unwrap_or(Lane::FALSE);
        self.pack_as(Scalar::Bool, ty, &(0..ty.count).map(lane).collect::<Vec<_>>())
    }
}
