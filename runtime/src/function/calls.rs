//! The calls that led to a launch, which its fault names.

use std::cell::RefCell;
use std::sync::Arc;

use kern_ir::{Kernel, Loc};

use crate::{Fault, Mark};

/// A chain of calls in host functions, the innermost first. Clones are cheap, and each is equal only to its clones.
#[derive(Clone, Debug, Default)]
pub struct Calls(Option<Arc<Call>>);

#[derive(Debug)]
struct Call {
    /// The key of the host function that it stands in.
    caller: String,
    mark: Mark,
    outer: Calls,
}

thread_local! {
    static CURRENT: RefCell<Calls> = const { RefCell::new(Calls(None)) };
}

impl PartialEq for Calls {
    fn eq(&self, other: &Calls) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl Calls {
    /// Those of the launch that this thread is making. A back end whose faults come later keeps them until then.
    pub fn current() -> Calls {
        CURRENT.with_borrow(Calls::clone)
    }

    /// Notes each call that the user wrote. A fault within the standard library is placed at the first of them.
    pub fn explain(&self, mut fault: Fault) -> Fault {
        let calls = std::iter::successors(self.0.as_deref(), |call| call.outer.0.as_deref());
        let mut calls = calls.filter(|call| !call.mark.source.standard);
        if fault.marks.iter().all(|mark| mark.source.standard)
            && let Some(call) = calls.next()
        {
            fault.marks = vec![call.mark.clone()];
        }
        let note = |Call { caller, mark: Mark { source, place, .. }, .. }: &Call| {
            format!("called from `{caller}` at {}:{}:{}", source.path, place.line, place.column)
        };
        fault.notes.extend(calls.map(note));
        fault
    }

    /// These, and then the call at `loc`.
    pub(super) fn then(&self, caller: &Kernel, loc: Loc) -> Calls {
        let place = caller.places[loc.index()].clone();
        let message = format!("in this call from `{}`", caller.signature.key);
        let mark = Mark { source: caller.source(&place).clone(), place, message };
        Calls(Some(Arc::new(Call { caller: caller.signature.key.clone(), mark, outer: self.clone() })))
    }

    /// Makes these the [current](Calls::current) ones while `launch` runs.
    pub(super) fn around<T>(&self, launch: impl FnOnce() -> T) -> T {
        struct Restore(Calls);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }
        let _restore = Restore(CURRENT.replace(self.clone()));
        launch()
    }
}
