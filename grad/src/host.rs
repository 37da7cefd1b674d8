//! The gradient of a host function.
//!
//! It runs the forward once, with a *shadow* of zeros beside each array that has a gradient. Each step that matters puts
//! its operands and its number on a tape, and so does each copy of what a step overwrites and an earlier one read. Then
//! one loop takes the steps off the tape and reverses each, so branches and loops need no care. A host function that it
//! calls is one step, whose gradient runs it again: so a call is a checkpoint.

pub mod arrays;
mod plan;
mod steps;

use kern_ir::host::Command;
use kern_ir::{ArrayMode, BufferId, Kernel, Loc, ParamKind, Stmt, Storage, Value};
use rustc_hash::FxHashMap;

use self::arrays::Arrays;
use self::plan::Plan;
use self::steps::{Entry, Step};
use crate::activity::Activity;
use crate::code::Code;
use crate::header::{Header, scalars_in};
use crate::launches::{Arguments, Launches, Place, place};
use crate::reverse::Reverse;
use crate::{Differentiator, Gradient, Prepared, Refusal};

struct Host<'k> {
    old: &'k Kernel,
    arrays: &'k Arrays,
    activity: &'k Activity,
    plan: &'k Plan,
    /// What stands for each of the forward's arrays, and its shadow.
    primals: FxHashMap<BufferId, BufferId>,
    shadows: FxHashMap<BufferId, BufferId>,
    /// The variables whose memory no launch has seen, each with whether it is still unwritten too.
    fresh: FxHashMap<BufferId, bool>,
    steps: Vec<Entry<'k>>,
}

pub fn gradient(
    differentiator: &mut Differentiator,
    forward: &Prepared,
    arrays: &Arrays,
    activity: &Activity,
    header: &Header,
) -> Result<Gradient, Refusal> {
    let (old, plan) = (&forward.kernel, plan::plan(differentiator, forward, arrays, activity)?);
    let (primals, shadows, fresh, steps) = Default::default();
    let mut host = Host { old, arrays, activity, plan: &plan, primals, shadows, fresh, steps };
    let mut r = Reverse::new(old, &forward.hooks, activity, header);
    r.b.kernel.signature.make_host();
    r.place_values();
    let body = r.frame(0, |r| {
        let own = r.own_arguments();
        host.place_arrays(r, header, &own);
        host.start_tape(r);
        host.forward(r, &old.body);
        r.open_gradients();
        host.unwind(r);
        for (param, offset, g) in r.param_gradients() {
            let (buffer, index) = (r.param_buffer(param), r.index(offset));
            r.store(buffer, index, g);
        }
    });
    r.b.extend(body);
    Ok(Gradient { kernel: r.b.finish(), reads: vec![true; header.primal.len()] })
}

impl<'k> Host<'k> {
    fn has_shadow(&self, array: BufferId) -> bool {
        self.arrays.views(array).iter().any(|(_, view)| self.activity.is_active(*view))
    }

    fn place_arrays(&mut self, r: &mut Reverse, header: &Header, own: &Arguments) {
        let (signature, given, mut mains) = (&self.old.signature, own.primal(header), FxHashMap::default());
        for (id, buffer) in crate::buffers(self.old).filter(|(id, _)| self.old.is_on_device(*id)) {
            let Storage::Param(param) = buffer.storage else {
                self.primals.insert(id, r.b.kernel.new_array_variable(&buffer.name, buffer.scalar));
                self.shadows
                    .extend(self.has_shadow(id).then(|| (id, r.b.kernel.new_array_variable("", buffer.scalar))));
                continue;
            };
            let (param, zero) = (param as usize, r.index(0));
            let main = *mains.entry(signature.interface().parts[param].alias_of.unwrap_or(param)).or_insert(id);
            if main != id {
                self.primals.insert(id, r.alias((self.primals[&main], zero), buffer.scalar).0);
                self.shadows.extend(self.shadows.get(&main).map(|it| (id, r.alias((*it, zero), buffer.scalar).0)));
                continue;
            }
            let mut formulas = signature.formulas.clone();
            let len = scalars_in(&mut formulas, &signature.params[param]);
            let len = r.evaluate(&formulas, len, &given);
            let before = header.primal[param]
                .filter(|_| !signature.interface().parts[param].is_absent)
                .map(|at| r.own_array(at));
            let primal = match (before, &signature.params[param]) {
                (Some(before), declared) if declared.is_writable() => r.duplicate(before, len, Loc::KERNEL),
                (Some(before), _) => before,
                (None, declared) => {
                    let place = (r.allocate(buffer.scalar, len, Loc::KERNEL), zero);
                    if let ParamKind::Array { mode: ArrayMode::Out { fill: Some(element) }, .. } = &declared.kind {
                        r.fill(place, len, element);
                    }
                    self.fresh.insert(id, true);
                    place
                }
            };
            self.primals.insert(id, primal.0);
            let target = header.adjoint[param].as_ref().filter(|_| !signature.interface().parts[param].is_absent);
            let shadow = match target.map(|target| r.own_array(target.param)) {
                _ if !self.has_shadow(id) => continue,
                Some(given) if r.b.kernel.is_read_only(given.0) => r.duplicate(given, len, Loc::KERNEL),
                Some(given) => given,
                None => r.zeros(buffer.scalar, len, Loc::KERNEL),
            };
            self.shadows.insert(id, shadow.0);
        }
    }

    fn forward(&mut self, r: &mut Reverse<'k>, block: &'k [Stmt]) {
        for stmt in block {
            if let Some((command, operands, loc)) = self.old.command(stmt) {
                let operands: Vec<_> = operands.iter().map(|operand| r.value(*operand)).collect();
                self.command(r, stmt, command, &operands, loc);
            } else if stmt.access().is_some_and(|access| self.old.is_on_device(access.buffer)) {
                self.element(r, stmt);
            } else {
                r.copy(stmt, |r, nested| {
                    self.fresh.clear();
                    self.forward(r, nested);
                    self.fresh.clear();
                });
                if r.is_active(stmt) {
                    self.record_value(r, stmt);
                }
            }
        }
    }

    /// A read or a write of one element.
    fn element(&mut self, r: &mut Reverse<'k>, stmt: &'k Stmt) {
        let (mut new, mut written) = (stmt.clone(), Vec::new());
        new.operands_mut(|operand| *operand = r.value(*operand));
        for result in new.results_mut() {
            let value = r.b.kernel.new_value(self.old.type_of(*result));
            r.bind(std::mem::replace(result, value), value);
        }
        let Some(access) = new.access_mut() else { return };
        let (array, first) = (access.buffer, r.item(*access, 0).index);
        access.buffer = self.primals[&array];
        if let Stmt::Store { values, .. } = stmt {
            written.push(((array, first), r.index(values.len() as i64)));
        }
        self.overwriting(r, stmt, &written, |this, r| {
            r.b.push(new);
            if let Stmt::Store { values, .. } = stmt {
                let one = r.index(1);
                this.record_fill(r, (array, first), one, values);
            }
        });
    }

    /// Does something that writes these stretches of the forward's arrays, and keeps those that may be needed again.
    fn overwriting(
        &mut self,
        r: &mut Reverse<'k>,
        stmt: &Stmt,
        written: &[(Place, Value)],
        write: impl FnOnce(&mut Self, &mut Reverse<'k>),
    ) {
        let loc = self.old.command(stmt).map(|(.., loc)| loc).or(stmt.access().map(|it| it.loc)).unwrap_or(Loc::KERNEL);
        let mut kept = Vec::new();
        for &((array, offset), len) in written {
            let was_read =
                self.plan.first_read.get(&self.arrays.class(array)).is_some_and(|it| *it <= self.arrays.time(stmt)[0]);
            let is_own_input =
                self.plan.gradients.contains_key(&std::ptr::from_ref(stmt)) && self.fresh.get(&array) != Some(&true);
            if was_read && (is_own_input || !self.fresh.contains_key(&array)) {
                let place = (self.primals[&array], offset);
                kept.push((place, r.duplicate(place, len, loc), len));
            }
        }
        write(self, r);
        kept.into_iter()
            .for_each(|(place, copy, len)| self.record(r, Step::Restore, &[place.0, copy.0], &[place.1, copy.1, len]));
        for (array, is_unwritten) in &mut self.fresh {
            *is_unwritten &=
                !written.iter().any(|((other, _), _)| self.arrays.class(*other) == self.arrays.class(*array));
        }
    }

    fn command(&mut self, r: &mut Reverse<'k>, stmt: &'k Stmt, command: &'k Command, operands: &[Value], loc: Loc) {
        match *command {
            Command::Allocate { array, scalars } => {
                r.b.command(Command::Allocate { array: self.primals[&array], scalars }, operands, loc);
                if let Some(&shadow) = self.shadows.get(&array) {
                    r.b.command(Command::Allocate { array: shadow, scalars }, operands, loc);
                    let (zero, scalars) = (r.index(0), r.index(scalars));
                    let len = operands.iter().fold(scalars, |all, len| r.mul(all, *len));
                    r.clear((shadow, zero), len);
                }
                self.fresh.insert(array, true);
            }
            Command::Bind { to, from } => {
                for arrays in [&self.primals, &self.shadows].into_iter().filter(|arrays| arrays.contains_key(&to)) {
                    r.b.command(Command::Bind { to: arrays[&to], from: arrays[&from] }, &[], loc);
                }
                match self.fresh.get(&from).copied() {
                    Some(is_unwritten) => self.fresh.insert(to, is_unwritten),
                    None => self.fresh.remove(&to),
                };
            }
            Command::Fill { array } => {
                let values = &self.old.command(stmt).map_or(&[][..], |(_, operands, _)| operands)[2..];
                let bytes: u32 = values.iter().map(|value| self.old.type_of(*value).bytes()).sum();
                let each = r.index(bytes / self.old.buffer(array).scalar.bytes());
                let (place, len) = ((array, operands[0]), r.mul(operands[1], each));
                self.overwriting(r, stmt, &[(place, len)], |this, r| {
                    r.b.command(Command::Fill { array: this.primals[&array] }, operands, loc);
                    this.record_fill(r, place, operands[1], values);
                });
            }
            Command::Copy { to, from } => self.overwriting(r, stmt, &[((to, operands[0]), operands[2])], |this, r| {
                r.b.command(Command::Copy { to: this.primals[&to], from: this.primals[&from] }, operands, loc);
                this.record_copy(r, [to, from], operands);
            }),
            Command::Call { ref callee, ref arrays } => {
                let (signature, passed) =
                    (&callee.kernel.signature, Arguments::of(&callee.kernel.signature, arrays, operands));
                let written = signature.params.iter().zip(&passed.params).filter(|(param, _)| param.is_writable());
                let (params, stretches): (Vec<_>, Vec<_>) = written
                    .filter_map(|(param, it)| Some((param, (place(it)?, r.stretch(it, &param.element)))))
                    .unzip();
                self.overwriting(r, stmt, &stretches, |this, r| {
                    let arrays: Vec<_> = arrays.iter().map(|array| this.primals[array]).collect();
                    r.b.command(Command::Call { callee: callee.clone(), arrays }, operands, loc);
                    for (_, (place, len)) in params.iter().zip(&stretches).filter(|(param, _)| param.is_out()) {
                        this.record_clear(r, *place, *len);
                    }
                    this.record_call(r, stmt, operands);
                });
                self.fresh
                    .retain(|array, _| arrays.iter().all(|it| self.arrays.class(*it) != self.arrays.class(*array)));
            }
            Command::Address { array, var } => {
                r.b.command(Command::Address { array: self.primals[&array], var }, operands, loc)
            }
            Command::Release { .. } | Command::Push { .. } | Command::Pop { .. } => {}
        }
    }
}
