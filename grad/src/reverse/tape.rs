//! The elements that a thread overwrites, kept so that a loop which read them can run again.
//!
//! A tape is a stack of places and old values. If constants bound its length it is a value array. If not, a first launch
//! counts each thread's writes, and the threads' tapes lie one after another in scratch.

use kern_ir::{
    Access, AtomicOp, BinaryOp, Block, BufferId, Check, FaultKind, Input, Message, Op, Scalar, Site, SiteId, Storage,
    Value, Var,
};
use rustc_hash::FxHashSet;

use super::Reverse;
use super::sweep::Sweep;
use crate::code::Code;
use crate::graph::Node;
use crate::stages::Start;

/// The longest tape that is a value array.
const LOCAL: u64 = 256;

#[derive(Clone, Copy)]
pub struct Tape {
    /// Where the next entry goes.
    pub length: Var,
    places: BufferId,
    values: BufferId,
    counted: Option<Counted>,
}

#[derive(Clone, Copy)]
struct Counted {
    /// Where each thread's part begins.
    starts: BufferId,
    total: BufferId,
    /// The parameter that has the total.
    capacity: u32,
}

impl Reverse<'_> {
    pub(super) fn new_tape(&mut self, scalar: Scalar, most_writes: Option<u64>) -> Tape {
        let length = self.b.kernel.new_var(Scalar::I64);
        if let Some(len) = most_writes.filter(|len| *len <= LOCAL) {
            let [places, values] =
                [Scalar::I64, scalar].map(|ty| self.new_buffer("", ty, Storage::Local { len: len as u32 }));
            return Tape { length, places, values, counted: None };
        }
        let signature = &mut self.b.kernel.signature;
        let (one, extents) = (signature.formulas.constant(1i64), signature.form.extents().to_vec());
        let threads =
            extents.into_iter().fold(one, |all, extent| signature.formulas.binary(BinaryOp::Mul, all, extent));
        let (capacity, len) = crate::header::add_length(signature);
        let total = self.new_scratch("total", Scalar::I64, one, Start::Count { capacity }, None);
        let starts = self.new_scratch("starts", Scalar::I64, threads, Start::Unwritten, None);
        let [places, values] = [Scalar::I64, scalar].map(|ty| self.new_scratch("tape", ty, len, Start::Tape, None));
        Tape { length, places, values, counted: Some(Counted { starts, total, capacity }) }
    }

    pub(super) fn tape(&self, old: BufferId) -> Tape {
        self.arrays[old.index()].tape.expect("this array is taped")
    }

    fn tapes(&self) -> Vec<Tape> {
        self.arrays.iter().filter_map(|array| array.tape).collect()
    }

    /// What must be written wherever this is: an array's tape, since code further out may rewind it.
    pub(super) fn kept_with(&self, node: Node) -> Vec<Node> {
        let Node::Buffer(buffer) = node else { return Vec::new() };
        let tape = self.buffers.iter().position(|it| *it == Some(buffer)).and_then(|old| self.arrays[old].tape);
        tape.map_or(Vec::new(), |tape| vec![tape.length.into(), tape.places.into(), tape.values.into()])
    }

    pub(super) fn open_tapes(&mut self) {
        for tape in self.tapes() {
            let start = match tape.counted.filter(|_| !self.is_counting) {
                Some(counted) => {
                    let rank = self.rank();
                    self.load_at(counted.starts, rank)
                }
                None => self.index(0),
            };
            self.set(tape.length, start);
        }
    }

    /// Whether a tape has this entry. It lacks one only if a race made this run differ from the one that counted.
    fn has_entry(&mut self, tape: Tape, entry: Value, loc: kern_ir::Loc) -> Value {
        let Some(counted) = tape.counted else { return self.b.constant(true) };
        let capacity = self.b.define(Scalar::I64, Op::Input(Input::Scalar { param: counted.capacity, item: 0 }));
        let condition = self.b.binary(BinaryOp::Below, entry, capacity);
        let message =
            Message::default().text("the gradient ran this kernel twice with different writes, so it has a race");
        self.b.kernel.sites.push(Site { fault: Some(FaultKind::Assert), message, loc });
        let site = SiteId(self.b.kernel.sites.len() as u32 - 1);
        self.b.define(Scalar::Bool, Op::Check(Check { condition, site, arguments: Vec::new(), thread: Vec::new() }))
    }

    pub(super) fn record(&mut self, old: BufferId, place: Access, overwritten: Value) {
        let tape = self.tape(old);
        let entry = self.b.get(tape.length);
        let fits = if self.is_counting { place.allowed } else { self.has_entry(tape, entry, place.loc) };
        let allowed = self.b.binary(BinaryOp::And, fits, place.allowed);
        for (buffer, value) in [(tape.places, place.index), (tape.values, overwritten)] {
            let access = Access { allowed, ..self.at(buffer, entry) };
            self.store_all(access, &[value]);
        }
        let step = self.b.cast(allowed, Scalar::I64);
        self.increase(tape.length, step);
    }

    /// Undoes the writes to an array since its tape had this length.
    pub(super) fn rewind(&mut self, old: BufferId, length: Value) {
        let (tape, array) = (self.tape(old), self.buffers[old.index()].expect("a taped array has a place"));
        self.repeat(|this, done| {
            let now = this.b.get(tape.length);
            let is_done = this.b.binary(BinaryOp::Le, now, length);
            this.exit_if(is_done, done);
            let last = this.with(BinaryOp::Sub, now, 1);
            this.set(tape.length, last);
            let [index, value] = [tape.places, tape.values].map(|buffer| this.load_at(buffer, last));
            let place = this.at(array, index);
            if this.arrays[old.index()].is_shared {
                _ = this.atomic(AtomicOp::Exchange, place, &[value])
            } else {
                this.store_all(place, &[value])
            }
        });
    }

    /// The tapes in scratch that the gradient needs.
    pub(super) fn counted_tapes(&self, live: &FxHashSet<Node>) -> Vec<Tape> {
        self.tapes().into_iter().filter(|tape| tape.counted.is_some() && live.contains(&tape.places.into())).collect()
    }

    /// The body of the launch that counts, and what it writes.
    pub(super) fn count_writes(&mut self, tapes: &[Tape]) -> (Block, Vec<Node>) {
        (self.is_first, self.is_counting) = (true, true);
        let counted = || tapes.iter().filter_map(|tape| Some((tape.length, tape.counted?)));
        let body = self.frame(0, |this| {
            this.load_cells();
            this.open_tapes();
            this.sweep(&this.old.body, Sweep::Plain);
            for (length, Counted { starts, total, .. }) in counted() {
                let (length, zero, rank) = (this.b.get(length), this.index(0), this.rank());
                let total = this.at(total, zero);
                let start = this.atomic(AtomicOp::Add, total, &[length]);
                this.store(starts, rank, start);
            }
        });
        (body, counted().flat_map(|(_, it)| [it.starts.into(), it.total.into()]).collect())
    }
}
