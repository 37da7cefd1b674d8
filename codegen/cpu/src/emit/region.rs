//! Running the code between two barriers for each gang of a block. What outlives it is kept in the gang's record.

use kern_ir::{Label, Op, Scalar, Stmt, Value, Var, walk};
use rustc_hash::FxHashMap;

use super::control::Key;
use super::{Emitter, State};
use crate::simd::{Lane, Lanes, Range, Shape};
use crate::vir::{self, Binary, Compare, Place, Type};

/// The places in each gang's record.
#[derive(Default)]
pub struct Saved {
    pub bytes: i32,
    values: FxHashMap<Value, (i32, Shape, Vec<Range>)>,
    vars: FxHashMap<Var, i32>,
    /// A variable has one shape in all regions. These come from earlier tries too.
    pub shapes: FxHashMap<Var, Shape>,
    /// Whether a variable outgrew its shape, so that the function must be written again.
    pub is_outgrown: bool,
    /// Whether to stop looking for shapes cheaper than vectors.
    pub is_last_try: bool,
}

impl Saved {
    pub fn allocate(&mut self, bytes: u32) -> i32 {
        let align = bytes.next_power_of_two().min(crate::abi::FRAME_ALIGN as u32);
        let start = (self.bytes as u32).next_multiple_of(align) as i32;
        self.bytes = start + bytes as i32;
        start
    }

    fn room_for(&mut self, shape: &Shape) -> i32 {
        self.allocate(shape.registers().map(|ty| ty.bytes() as u32).sum())
    }
}

impl Emitter<'_> {
    pub(super) fn region(&mut self, stmt: &Stmt, label: Label, body: &[Stmt]) {
        let (outer, first) = (std::mem::take(&mut self.state), self.gang.clone());
        let frames = std::mem::take(&mut self.frames);
        let (header, zero) = (self.code.new_block(), self.code.literal(Type::I64, 0));
        self.code.jump(header, &[zero, first.record]);
        self.code.block = header;
        let [number, record] = [(); 2].map(|()| self.code.parameter(header, Type::I64));
        let gangs = self.kernel.signature.form.block_size().div_ceil(first.width as u32);
        self.code.assume(number, Range::new(0, i128::from(gangs) - 1, 0));
        self.start_gang(Lane::Scalar(number, 0), record, Some(label));
        self.restore_vars(body);
        self.scope_of(stmt, Some(label), |this, _| this.block(body));
        if self.is_reachable {
            self.save_vars(stmt);
            let number = self.code.arith_with(Binary::Add, number, 1);
            let record = self.code.arith(Binary::Add, record, self.prologue.record_bytes);
            let gangs = self.code.literal(Type::I64, gangs.into());
            let more = self.code.compare(Compare::Ne, number, gangs);
            self.code.repeat_if(more, header, &[number, record]);
        }
        (self.state, self.gang, self.frames) = (outer, first, frames);
    }

    /// A condition or a loop's bound. Between regions all threads agree on it, so the first thread's will do.
    pub(super) fn control_value(&mut self, value: Value) -> Lanes {
        let lanes = self.value(value);
        if self.gang.is_between_regions { self.uniform(lanes.ty, lanes.each[0]) } else { lanes }
    }

    /// Keeps a value that other regions read.
    pub(super) fn save_value(&mut self, value: Value, lanes: &Lanes) {
        let facts = self.analysis.values[value.index()];
        if facts.crosses && facts.recipe.is_none() {
            let shape = Shape::of(self.code.isa, &[lanes]);
            let (at, ranges) = (self.saved.room_for(&shape), self.code.carried_ranges(&shape, &[lanes]));
            self.write_record(at, &shape, lanes);
            self.saved.values.insert(value, (at, shape, ranges));
        }
    }

    /// The value, if another region defined it.
    pub(super) fn restore_value(&mut self, value: Value) -> Option<Lanes> {
        let facts = self.analysis.values[value.index()];
        if facts.home.is_none() || facts.home == self.gang.region {
            return None;
        }
        if let Some(op) = facts.definition.filter(|_| facts.recipe.is_some()) {
            // A shuffle may read lanes that are idle here.
            let mask = self.state.insert(Key::Mask, self.uniform(Scalar::Bool, Lane::TRUE));
            let lanes = self.operation(self.kernel.type_of(value), op);
            self.state.extend(mask.map(|mask| (Key::Mask, mask)));
            return Some(lanes);
        }
        Some(match self.saved.values.get(&value).cloned() {
            Some((at, shape, ranges)) => self.read_record(at, &shape, &ranges),
            // No thread reaches its definition, so none reaches this.
            None => self.uniform(self.kernel.type_of(value), Lane::Const(0)),
        })
    }

    fn restore_vars(&mut self, body: &[Stmt]) {
        let mut restored = State::new();
        walk(body, &mut |stmt| {
            if let Stmt::Let(_, Op::Get(var)) | Stmt::Set(var, _) = stmt
                && let Some(&at) = self.saved.vars.get(var)
            {
                let shape = self.saved.shapes[var].clone();
                restored.entry(Key::Var(*var)).or_insert_with(|| self.read_record(at, &shape, &[]));
            }
        });
        self.state.extend(restored);
    }

    fn save_vars(&mut self, stmt: &Stmt) {
        for var in self.analysis.assigned(stmt, self.analysis.span(stmt).end + 1) {
            let Some(lanes) = self.state.get(&Key::Var(var)).cloned() else { continue };
            let later = match self.analysis.vars[var.index()].assignments {
                1 => lanes.clone(),
                _ if lanes.ty.is_float() || self.saved.is_last_try => lanes.scattered(),
                _ => lanes.reassigned(),
            };
            let shape = match self.saved.shapes.get(&var) {
                Some(shape) if shape.fits(&lanes) => shape.clone(),
                Some(shape) => {
                    self.saved.is_outgrown |= self.saved.vars.remove(&var).is_some();
                    shape.widened(&lanes).widened(&later)
                }
                None => Shape::of(self.code.isa, &[&lanes, &later]),
            };
            let at = self.saved.vars.get(&var).copied().unwrap_or_else(|| self.saved.room_for(&shape));
            self.write_record(at, &shape, &lanes);
            self.saved.vars.insert(var, at);
            self.saved.shapes.insert(var, shape);
        }
    }

    fn write_record(&mut self, at: i32, shape: &Shape, lanes: &Lanes) {
        for (register, i) in self.code.carry(shape, lanes).into_iter().zip(0..) {
            let (ty, place) = in_record(self.code.type_of(register), at, i);
            let register = self.code.bitcast(register, ty);
            self.code.effect(vir::Op::Store(place), &[self.gang.record, register]);
        }
    }

    fn read_record(&mut self, at: i32, shape: &Shape, ranges: &[Range]) -> Lanes {
        let load = |(register, i)| {
            let (ty, place) = in_record(register, at, i);
            let loaded = self.code.op(vir::Op::Load(place), ty, &[self.gang.record]);
            self.code.bitcast(loaded, register)
        };
        let registers: Vec<_> = shape.registers().zip(0..).map(load).collect();
        registers.iter().zip(ranges).for_each(|(&register, &range)| self.code.assume(register, range));
        shape.lanes(&registers)
    }
}

/// How the record holds register `i` of those that start at `at`. A mask lies there as integers.
fn in_record(register: Type, at: i32, i: i32) -> (Type, Place) {
    let ty = if register.is_mask() { register.as_int() } else { register };
    (ty, Place::new(ty.stored(), at + i * ty.bytes() as i32))
}
