//! A launch that can be queued again with other arguments, without another plan.
#![allow(unsafe_code)]

use kern_ir::{Formulas, Node, Symbol};

use crate::host::{AddressCheck, Footprint, HostArray, Step};
use crate::{Context, Plan, Result};

/// A back end's part of a [`Repeat`]: the entry, grid and dimensions of one plan.
pub trait Requeue: Send + Sync {
    /// As [`crate::Compiled::launch`], with one word for each parameter: an array's address, or a scalar's bits.
    ///
    /// # Safety
    /// The same, for a plan with these words that takes the same entry and has the same shapes and extents.
    unsafe fn launch(&self, words: &[u64], context: &Context) -> Result<()>;
}

/// A checked launch, which stands for all that differ from it only in what no term looked at.
///
/// It keeps the steps of the host program that read an address, and runs those again.
pub struct Repeat {
    words: Vec<u64>,
    /// The bits of each word that must stay as they are.
    fixed: Vec<u64>,
    arrays: Vec<HostArray>,
    /// The size of each of those.
    bytes: Vec<u64>,
    footprints: Vec<(usize, Footprint)>,
    checks: Vec<AddressCheck>,
    requeue: Box<dyn Requeue>,
}

impl Repeat {
    /// `formulas` are those of the entry that the plan takes. There is no repeat of a launch with a value array, an
    /// alias or a negative stride, whose words are not what the caller has.
    pub fn new(plan: &Plan, formulas: &Formulas, requeue: Box<dyn Requeue>) -> Option<Repeat> {
        let program = plan.program();
        let (mut words, mut fixed, mut checks) = (Vec::new(), Vec::new(), Vec::new());
        for field in program.slots().fields().iter().filter(|field| field.param().is_some()) {
            let [word] = plan.words()[field.slots()] else { return None };
            words.push(word);
            // The guards of better entries may have looked at any address.
            fixed.push(if field.is_address() { Symbol::ADDRESS_BITS } else { 0 });
        }
        for term in formulas.terms() {
            if let Node::Symbol(Symbol::Param(param)) = formulas.node(term) {
                fixed[param as usize] = u64::MAX;
            }
        }
        for step in &program.steps {
            match *step {
                Step::RequireAddress(check) => checks.push(check),
                Step::Alias { .. } => return None,
                Step::Strides { .. } if plan.footprints().iter().any(|(_, own)| own.start() > 0) => return None,
                // These read types, shapes and strides, which the caller keeps, and terms, whose symbols are fixed above.
                Step::Take { .. } | Step::Strides { .. } | Step::Dim { .. } | Step::Shape(_) => {}
                Step::Evaluate | Step::Require(_) | Step::Extents(_) => {}
                // These are the back end's part.
                Step::Fill { .. } | Step::Launch => {}
            }
        }
        let bytes = program.arrays.iter().map(|array| plan.word(array.bytes)).collect();
        Some(Repeat {
            words,
            fixed,
            arrays: program.arrays.clone(),
            bytes,
            footprints: plan.footprints().to_vec(),
            checks,
            requeue,
        })
    }

    /// Those of the first launch.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Whether these words differ from the first only in bits that may change. Outputs then have the same shapes.
    #[inline]
    pub fn resembles(&self, words: &[u64]) -> bool {
        words.len() == self.words.len()
            && words.iter().zip(&self.words).zip(&self.fixed).all(|((new, old), fixed)| (new ^ old) & fixed == 0)
    }

    /// Whether a launch with these words, and arrays of the first one's types, shapes and strides, would get the same plan.
    #[inline]
    pub fn admits(&self, words: &[u64]) -> bool {
        let span = |array: usize| (words[self.arrays[array].param], self.bytes[array]);
        self.resembles(words)
            && self
                .checks
                .iter()
                .all(|check| check.offender(&self.arrays, check.array, span, &self.footprints).is_none())
    }

    /// # Safety
    /// It [admits](Repeat::admits) the words. The arrays have the first launch's types, shapes and device, and all that
    /// [`crate::Compiled::launch`] asks of them holds.
    pub unsafe fn launch(&self, words: &[u64], context: &Context) -> Result<()> {
        // SAFETY: The caller's promise.
        unsafe { self.requeue.launch(words, context) }
    }
}
