//! A loop over the active lanes, for what vectors cannot do and for cold code that should be short.

use kern_ir::{BinaryOp, Scalar, UnaryOp};

use super::lanes::{has_items, is_affine};
use super::{BufferView, Code, Lane, Lanes, Range};
use crate::gangs::WIDEST;
use crate::vir::{Op, Sign, Type};

/// How the loop finds one lane of an input.
enum Source {
    /// The first lane, and the step from each to the next.
    Linear(Lane, i64),
    Spilled(BufferView),
}

fn linear(lanes: &Lanes) -> Option<Source> {
    if let Some(lane) = lanes.uniform() {
        return Some(Source::Linear(lane, 0));
    }
    let ty = lanes.ty;
    let (&first, &second) = (lanes.each.first()?, lanes.each.get(1)?);
    let step = second.split(ty).1.wrapping_sub(first.split(ty).1);
    let follows = |(&lane, i): (&Lane, i64)| lane == Lane::Dead || lane == first.plus(ty, step.wrapping_mul(i));
    let is_linear = is_affine(ty) && matches!(first, Lane::Const(_) | Lane::Scalar(..));
    (is_linear && lanes.each.iter().zip(0..).all(follows)).then_some(Source::Linear(first, step))
}

impl Code {
    /// Room on the stack for a gang's scalars. Each `number` is the same room every time.
    pub fn temporary(&mut self, number: usize, scalar: Scalar) -> BufferView {
        self.func.temporaries = self.func.temporaries.max(number + 1);
        let (address, len) = (self.op(Op::Temporary(number), Type::I64, &[]), Lane::Const(WIDEST as u64));
        BufferView { address, start: 0, scalar, len, is_private: true, is_read_only: false }
    }

    /// As [`Code::each_lane`], for a mask that is known, with no loop. Reading an item is quicker than extracting it.
    pub fn each_lane_unrolled(
        &mut self,
        mask: &Lanes,
        inputs: &[&Lanes],
        body: impl Fn(&mut Code, Vec<Lanes>) -> Lanes,
    ) -> Lanes {
        let (places, on) =
            (Lanes::counting(Scalar::I64, Lane::Const(0), mask.width()), Lanes::one(Scalar::Bool, Lane::TRUE));
        let spill = |(number, &input): (usize, &&Lanes)| {
            let room = has_items(&input.each).then(|| self.temporary(number, input.ty));
            room.inspect(|&room| self.store(room, &places.under(mask), std::slice::from_ref(input), mask))
        };
        let (rooms, mut results): (Vec<_>, _) =
            (inputs.iter().enumerate().map(spill).collect(), vec![Lane::Dead; mask.width()]);
        let mut ty = Scalar::Bool;
        for i in (0..mask.width()).filter(|&i| !mask.each[i].is_off()) {
            let pick = |(room, input): (&Option<BufferView>, &&Lanes)| match *room {
                Some(room) => self.load(room, &Lanes::one(Scalar::I64, places.each[i]), 1, &on).remove(0),
                None => Lanes::one(input.ty, input.each[i]),
            };
            let picked = rooms.iter().zip(inputs).map(pick).collect();
            let result = body(self, picked);
            (ty, results[i]) = (result.ty, result.each[0]);
        }
        Lanes::new(ty, results)
    }

    /// Runs `body` for each active lane in turn, on values of one lane, and gathers what it returns. At least one
    /// lane is active. The body must not start such a loop itself.
    pub fn each_lane(
        &mut self,
        mask: &Lanes,
        inputs: &[&Lanes],
        body: impl FnOnce(&mut Code, Vec<Lanes>) -> Vec<Lanes>,
    ) -> Vec<Lanes> {
        let (width, envelope) = (mask.width(), mask.envelope());
        if let [only] = (0..width).filter(|&i| !mask.each[i].is_off()).collect::<Vec<_>>()[..] {
            let results = body(self, inputs.iter().map(|input| Lanes::one(input.ty, input.each[only])).collect());
            return results.iter().map(|result| Lanes::repeat(result.ty, result.each[0], width).under(mask)).collect();
        }
        let places = Lanes::counting(Scalar::I64, Lane::Const(0), width).under(mask);
        let source = |(number, &input): (usize, &&Lanes)| {
            linear(&input.under(mask)).unwrap_or_else(|| {
                let room = self.temporary(number, input.ty);
                self.store(room, &places, std::slice::from_ref(input), &envelope);
                Source::Spilled(room)
            })
        };
        let sources: Vec<_> = inputs.iter().enumerate().map(source).collect();
        let bits = self.lane_bits(mask);
        let bits = self.scalar(Scalar::U32, bits);

        let iteration = self.new_block();
        self.jump(iteration, &[bits]);
        self.block = iteration;
        let bits = self.parameter(iteration, Type::I32);
        let lane = self.op(Op::Unary(UnaryOp::TrailingZeros), Type::I32, &[bits]);
        let lane = self.op(Op::Convert(Sign::Unsigned), Type::I64, &[lane]);
        self.assume(lane, Range::new(0, 32, 0));
        let (lane, on) = (Lanes::one(Scalar::I64, Lane::Scalar(lane, 0)), Lanes::one(Scalar::Bool, Lane::TRUE));
        let pick = |(source, input): (Source, &&Lanes)| match source {
            Source::Linear(first, 0) => Lanes::one(input.ty, first),
            Source::Linear(first, step) => {
                let lane = self.cast(&lane, input.ty);
                let distance = self.binary_with(BinaryOp::Mul, &lane, step.into());
                self.binary(BinaryOp::Add, &distance, &Lanes::one(input.ty, first))
            }
            Source::Spilled(room) => self.load(room, &lane, 1, &on).remove(0),
        };
        let picked = sources.into_iter().zip(inputs).map(pick).collect();
        let mut rooms = Vec::new();
        for result in body(self, picked) {
            let room = self.temporary(inputs.len() + rooms.len(), result.ty);
            self.store(room, &lane, &[result], &on);
            rooms.push(room);
        }
        let rest = self.formula(&[bits], |[bits, ..]| bits & (bits - 1));
        self.repeat_if(rest, iteration, &[rest]);
        rooms.into_iter().flat_map(|room| self.load(room, &places, 1, &envelope)).collect()
    }
}
