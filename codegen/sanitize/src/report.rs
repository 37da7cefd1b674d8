//! Why a launch stopped, in the user's terms.

use kern_ir::{AtomicOp, FaultKind, Form, Loc, SiteId, Storage};
use kern_runtime::{Error, Fault, Problem, Thread};

use crate::block::coordinates;
use crate::code::{Address, Touch, TouchKind};
use crate::machine::Execution;
use crate::scalars::{Scalars, indices};
use crate::watch::{Moment, Record};

const SCRATCH_HELP: &str =
    "this is a collective's scratch: the ranks of a `scatter` must be a permutation; in other calls the bug is Kern's";

/// An access, with the scalar of its buffer that it was to.
#[derive(Clone, Copy)]
pub struct Access {
    pub record: Record,
    pub index: i64,
}

pub enum Stop {
    Check {
        site: SiteId,
        arguments: Vec<u64>,
        moment: Moment,
    },
    /// An access that had no check of its own left its buffer.
    Overrun {
        access: Access,
        len: u64,
    },
    /// `barrier` is where the block last left one; `unwritten` tells whether the array was read before a write.
    Race {
        access: Access,
        earlier: Record,
        barrier: Address,
        unwritten: bool,
    },
    UnwrittenRead(Access),
    LeftUnwritten {
        param: usize,
        first: usize,
        count: usize,
    },
    EndlessWait {
        moment: Moment,
        id: u32,
        unstarted: u32,
    },
    Divergence {
        moment: Moment,
        meeting: u32,
    },
    Cancelled,
}

pub fn error(launch: Execution, stop: Stop) -> Error {
    let fault = match stop {
        Stop::Cancelled => return Error::Cancelled,
        Stop::Check { site, arguments, moment } => {
            Fault::of_check(launch.kernel, site, &arguments, launch.thread(moment))
        }
        Stop::Overrun { access, len } => {
            let name = &launch.kernel.buffer(launch.touch(access.record).buffer).name;
            let message = format!("scalar {} is outside `{name}`, which has {len}", access.index);
            launch.about(access.record, Problem::Check(FaultKind::Bounds), message)
        }
        Stop::Race { access, earlier, barrier, unwritten } => launch.race(access, earlier, barrier, unwritten),
        Stop::UnwrittenRead(read) => launch.unwritten_read(read),
        Stop::LeftUnwritten { param, first, count } => launch.left_unwritten(param, first, count),
        Stop::EndlessWait { moment, id, unstarted } => launch.endless_wait(moment, id, unstarted),
        Stop::Divergence { moment, meeting } => {
            let message = "this wait can never end: not all threads of the group come here together";
            launch.deadlock(moment, launch.code.meetings[meeting as usize].loc, message)
        }
    };
    fault.into()
}

/// `name[i, j]`, or with fields `name[i].field[j]`.
fn element_text(name: &str, outer: &[u64], fields: &str, inner: &[u64]) -> String {
    let list = |indices: &[u64]| indices.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
    match inner {
        _ if fields.is_empty() => format!("`{name}[{}]`", list(&[outer, inner].concat())),
        [] => format!("`{name}[{}]{fields}`", list(outer)),
        _ => format!("`{name}[{}]{fields}[{}]`", list(outer), list(inner)),
    }
}

impl Touch {
    fn participle(&self) -> &'static str {
        match self.kind {
            TouchKind::Read => "read",
            TouchKind::Write => "written",
            TouchKind::Atomic(AtomicOp::Load) => "read atomically",
            TouchKind::Atomic(AtomicOp::Store) => "written atomically",
            TouchKind::Atomic(_) => "updated atomically",
        }
    }

    fn noun(&self) -> &'static str {
        match self.kind {
            TouchKind::Read => "read",
            TouchKind::Write => "write",
            TouchKind::Atomic(_) => "atomic",
        }
    }
}

impl Execution<'_> {
    fn touch(&self, record: Record) -> &Touch {
        &self.code.touches[record.touch() as usize]
    }

    fn thread(&self, moment: Moment) -> Thread {
        let block = coordinates(moment.block, self.grid());
        match &self.kernel.signature.form {
            Form::Flat(extents) => Thread::Flat(block[..extents.len()].iter().rev().copied().collect()),
            Form::Blocks { .. } => Thread::InBlock { block, thread: self.thread_idx(moment.rank) },
        }
    }

    fn element(&self, access: Access) -> String {
        let buffer = self.kernel.buffer(self.touch(access.record).buffer);
        let shape = match &buffer.storage {
            &Storage::Param(param) => return self.param_element(param as usize, access.index as usize),
            Storage::Shared { shape, .. } => shape.iter().map(|&len| len.into()).collect(),
            Storage::Local { .. } | Storage::Table(_) => vec![u64::MAX],
        };
        element_text(&buffer.name, &indices(&shape, access.index as u64), "", &[])
    }

    /// The array that the source has for a flat parameter.
    fn param_name(&self, param: usize) -> &str {
        &self.kernel.signature.params[self.plan.program().interface().parts[param].alias_of.unwrap_or(param)].name
    }

    fn param_element(&self, param: usize, index: usize) -> String {
        let (scalars, name) = (Scalars::of(self.plan, param), self.param_name(param));
        let text = |(outer, fields, inner): (Vec<_>, _, _)| element_text(name, &outer, fields, inner);
        scalars.name(index).map_or_else(|| format!("a gap in `{name}`"), text)
    }

    fn mark(&self, fault: Fault, record: Record) -> Fault {
        let touch = self.touch(record);
        fault.at(self.kernel, touch.loc, format!("{} by {}", touch.participle(), self.thread(record.moment())))
    }

    /// A finding whose primary place is this access.
    fn about(&self, record: Record, problem: Problem, message: String) -> Fault {
        let fault = self.mark(Fault::new(self.kernel, problem, message), record);
        Fault { thread: Some(self.thread(record.moment())), ..fault }
    }

    fn race(&self, access: Access, earlier: Record, barrier: Address, unwritten: bool) -> Fault {
        let (this, other) = (self.touch(access.record), self.touch(earlier));
        let what = match (other.kind, this.kind) {
            (TouchKind::Write, TouchKind::Write) => "written by two threads".to_owned(),
            _ => format!("{} by one thread and {} by another", other.participle(), this.participle()),
        };
        let message = format!("{} is {what}, and nothing orders them", self.element(access));
        let mut fault = self.mark(self.about(access.record, Problem::Race, message), earlier);
        if earlier.is_exclusive() && other.kind == TouchKind::Write && this.kind == TouchKind::Write {
            fault = fault.note("that thread also read the element, or wrote other bits, so even equal bits race");
        }
        if unwritten {
            fault = fault.note("in this run, a thread read the array while its element was still unwritten");
        }
        fault.note(format!("help: {}", self.remedy(earlier, access.record, barrier)))
    }

    /// Says what would order two accesses.
    fn remedy(&self, earlier: Record, later: Record, barrier: Address) -> String {
        let (a, b) = (earlier.moment(), later.moment());
        let mut touches = [self.touch(earlier), self.touch(later)];
        let is_scratch =
            |touch: &&Touch| matches!(self.kernel.buffer(touch.buffer).storage, Storage::Shared { scratch: true, .. });
        if touches.iter().any(is_scratch) {
            return SCRATCH_HELP.to_owned();
        } else if matches!(self.kernel.signature.form, Form::Flat(_)) {
            return "the threads of `threads(..)` run in any order; give each its own element, or use an atomic".into();
        } else if a.block != b.block {
            return "no barrier orders two blocks; use an atomic, or hand the data over with `atomic_store` and \
                    `atomic_load`, or with a `fence()` before the writer's atomic and after the reader's"
                .to_owned();
        } else if self.kernel.tile_hints().is_some() {
            return "the items of `for_each` run in any order; give each its own element, or use an atomic".into();
        } else if earlier.touch() == later.touch() {
            return "give each thread its own element or use an atomic; if they write it in different turns of a \
                    loop, put a `barrier()` between the turns"
                .to_owned();
        }

        // The schedule chose which ran first. The text has them in the order in which they follow the last barrier.
        touches.sort_by_key(|touch| touch.address.wrapping_sub(barrier));
        let [first, second] = touches.map(|touch| (touch.noun(), self.kernel.user_place(touch.loc).line));
        let place = if touches[0].address > touches[1].address {
            format!(
                "after the {} on line {}, before the next turn's {} on line {}",
                first.0, first.1, second.0, second.1
            )
        } else if first.1 == second.1 {
            format!("between the {} and the {} on line {}, or use an atomic", first.0, second.0, first.1)
        } else {
            format!("between the {} on line {} and the {} on line {}", first.0, first.1, second.0, second.1)
        };
        let same_warp = a.rank / 32 == b.rank / 32 && self.kernel.signature.form.block_size().is_multiple_of(32);
        let aside = if same_warp { "; these two share a warp, for which its `sync()` would do" } else { "" };
        format!("put a `barrier()` {place}{aside}")
    }

    fn unwritten_read(&self, read: Access) -> Fault {
        let message = format!("{} is read before anything has written it", self.element(read));
        let help = match self.kernel.buffer(self.touch(read.record).buffer).storage {
            Storage::Param(param) if !self.kernel.signature.params[param as usize].is_out() => {
                "an array from `empty`, and a host function's `out` array, start unspecified; write it first, or use `zeros`"
            }
            Storage::Param(_) => "an `out` array starts unspecified; give it a fill (`= 0`), or declare it `mut`",
            Storage::Shared { scratch: true, .. } => SCRATCH_HELP,
            _ => "a `shared` array starts unspecified in every block; write it, and wait at a `barrier()`, first",
        };
        self.about(read.record, Problem::Unwritten, message).note(format!("help: {help}"))
    }

    fn left_unwritten(&self, param: usize, first: usize, count: usize) -> Fault {
        let (name, all) = (self.param_name(param), Scalars::of(self.plan, param).count());
        let message = format!("{} is never written", self.param_element(param, first));
        let label = format!("leaves {count} of the {all} scalars of `{name}` unwritten");
        Fault::new(self.kernel, Problem::Unwritten, message)
            .at(self.kernel, Loc(0), label)
            .note("help: see that the launch covers all of it, or give the `out` array a fill (`= 0`)")
    }

    fn deadlock(&self, moment: Moment, loc: Loc, message: &str) -> Fault {
        let thread = self.thread(moment);
        let fault = Fault::new(self.kernel, Problem::Deadlock, message).at(self.kernel, loc, format!("in {thread}"));
        Fault { thread: Some(thread), ..fault }
    }

    fn endless_wait(&self, moment: Moment, id: u32, unstarted: u32) -> Fault {
        let message = "this loop can never end: it waits, and no block that has started will change what it reads";
        let mut fault = self.deadlock(moment, self.code.loops[id as usize].loc, message);
        if matches!(self.kernel.signature.form, Form::Flat(_)) {
            return fault.note("help: the threads of `threads(..)` may not wait for each other");
        }
        if unstarted > 0 {
            fault = fault.note(format!(
                "help: {unstarted} of the blocks have not started, and need not until this one ends; order blocks by \
                 a ticket from `atomic_add`, and wait only for earlier tickets"
            ));
        }
        fault.note("help: a thread may wait for one of its own block only by a barrier or a collective")
    }
}
