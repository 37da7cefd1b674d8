//! Checks and `print`. Both put a message's arguments in the frame's record; a failed check then leaves the entry.

use kern_ir::{BinaryOp, Check, Op, Scalar, SiteId, Value};

use super::Emitter;
use crate::abi;
use crate::simd::{Code, Lane, Lanes};
use crate::vir::{self, Binary, Place, Type};

impl Emitter<'_> {
    pub(super) fn check(&mut self, check: &Check) -> Lanes {
        let (holds, mask, passed) = (self.value(check.condition), self.mask(), self.uniform(Scalar::Bool, Lane::TRUE));
        let is_safe = if holds.uniform().is_some() || mask.is_static() || holds.scalars().is_some() {
            self.code.surely_all(&holds)
        } else {
            let is_idle = self.code.not(&mask);
            let is_fine = self.code.binary(BinaryOp::Or, &holds, &is_idle);
            self.code.surely_all(&is_fine)
        };
        if is_safe == Lane::TRUE {
            return passed;
        }
        let (go_on, look) = (self.code.new_block(), self.code.cold_block());
        self.code.branch_on(is_safe, go_on, look);
        self.code.block = look;
        self.in_cold_code(|this| this.find_failure(check, &holds));
        self.code.jump(go_on, &[]);
        self.code.block = go_on;
        passed
    }

    /// Tests each active lane. It compares again where it can, since an index is shorter to find than a flag.
    fn find_failure(&mut self, check: &Check, holds: &Lanes) {
        let facts = self.analysis.values[check.condition.index()];
        let (op, mut inputs) = match facts.definition {
            Some(&Op::Binary(op, a, b)) if op.is_comparison() && facts.home == self.gang.region => {
                (op, self.values(&[a, b]))
            }
            _ => (BinaryOp::And, vec![holds.clone(), self.uniform(Scalar::Bool, Lane::TRUE)]),
        };
        inputs.push(self.gang.position.clone());
        inputs.extend(self.values(&check.arguments));
        let (frame, fault, mut mask) = (self.prologue.frame, self.prologue.fault, self.mask());
        if mask.is_static() && inputs.iter().enumerate().all(|(i, input)| i == 2 || input.uniform().is_some()) {
            // All lanes fare alike, so the first speaks for them.
            let first = mask.each.iter().position(|lane| !lane.is_off());
            mask = Lanes::new(Scalar::Bool, (0..mask.width()).map(|i| Lane::Const((Some(i) == first).into())));
        }
        self.code.each_lane(&mask, &inputs.iter().collect::<Vec<_>>(), |code, lane| {
            let (next, failed) = (code.new_block(), code.new_block());
            let holds = code.binary(op, &lane[0], &lane[1]);
            code.branch_on(holds.each[0], next, failed);
            code.block = failed;
            record(code, frame, &lane[3..]);
            let (site, position) =
                (code.literal(Type::I64, check.site.0.into()), code.scalar(Scalar::I64, lane[2].each[0]));
            code.jump(fault, &[site, position]);
            code.block = next;
            Vec::new()
        });
    }

    pub(super) fn print(&mut self, site: SiteId, arguments: &[Value]) {
        let (arguments, mask, frame) = (self.values(arguments), self.mask(), self.prologue.frame);
        let (function, context) = (self.word(abi::PRINT), self.word(abi::PRINT_CONTEXT));
        self.code.each_lane(&mask, &arguments.iter().collect::<Vec<_>>(), |code, arguments| {
            record(code, frame, &arguments);
            let site = code.literal(Type::I64, site.0.into());
            let arguments = code.arith_with(Binary::Add, frame, 8 * abi::RECORD_ARGUMENTS as i64);
            code.effect(vir::Op::CallIndirect, &[function, context, site, arguments]);
            Vec::new()
        });
    }
}

fn record(code: &mut Code, frame: vir::Value, arguments: &[Lanes]) {
    for (argument, word) in arguments.iter().zip(abi::RECORD_ARGUMENTS as i32..) {
        let bits = code.word(argument);
        let bits = code.scalar(Scalar::I64, bits.each[0]);
        code.effect(vir::Op::Store(Place::new(Scalar::I64, 8 * word)), &[frame, bits]);
    }
}
