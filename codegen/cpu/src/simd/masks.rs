//! Asking about all the lanes of a `bool` at once.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, Value, types};
use kern_ir::{BinaryOp, Scalar};

use super::lanes::intern;
use super::{Code, Lane, Lanes};

impl Code {
    /// The `And` or the `Or` of the live lanes.
    fn fold(&mut self, op: BinaryOp, flags: &[Lane]) -> Lane {
        let (mut scalars, mut items) = (Vec::new(), Vec::new());
        for &lane in flags.iter().filter(|&&lane| lane != Lane::Dead) {
            intern(if matches!(lane, Lane::Item(..)) { &mut items } else { &mut scalars }, lane);
        }
        let vectors: Vec<_> =
            items.chunks(4).map(|chunk| self.pack(Scalar::Bool, chunk_filled(chunk).as_slice())).collect();
        let join = |a, b| if op == BinaryOp::And { self.ins().band(a, b) } else { self.ins().bor(a, b) };
        if let Some(joined) = vectors.into_iter().reduce(join) {
            let bits = self.ins().vhigh_bits(types::I32, joined);
            let (condition, against) = if op == BinaryOp::And { (IntCC::Equal, 15) } else { (IntCC::NotEqual, 0) };
            scalars.push(Lane::Scalar(self.ins().icmp_imm_u(condition, bits, against), 0));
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
        for (half, flags) in flags.chunks(16).enumerate() {
            let part = self.sixteen_bits(flags);
            let part = self.binary_lane(BinaryOp::Shl, Scalar::U32, part, Lane::Const(16 * half as u64));
            bits = self.binary_lane(BinaryOp::Or, Scalar::U32, bits, part);
        }
        bits
    }

    fn sixteen_bits(&mut self, flags: &[Lane]) -> Lane {
        if flags.iter().all(|lane| matches!(lane, Lane::Const(_))) {
            return Lane::Const(flags.iter().rev().fold(0, |bits, &lane| bits << 1 | u64::from(lane == Lane::TRUE)));
        }
        let quarter = |i: usize| {
            let lanes: [Lane; 4] = std::array::from_fn(|j| *flags.get(4 * i + j).unwrap_or(&Lane::FALSE));
            self.pack(Scalar::Bool, &lanes)
        };
        let [a, b, c, d]: [Value; 4] = std::array::from_fn(quarter);
        let (low, high) = (self.ins().snarrow(a, b), self.ins().snarrow(c, d));
        let bytes = self.ins().snarrow(low, high);
        Lane::Scalar(self.ins().vhigh_bits(types::I32, bytes), 0)
    }
}

/// Repeats lanes to fill a vector.
fn chunk_filled(lanes: &[Lane]) -> [Lane; 4] {
    std::array::from_fn(|i| lanes[i % lanes.len()])
}
