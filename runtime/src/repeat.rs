//! A launch that can be queued again with other arguments, without another plan.
#![allow(unsafe_code)]

use kern_ir::{Formulas, Node, ParamKind, Symbol};

use crate::{Context, Plan, Result};

/// The bits of an address that a guard may look at.
const ALIGNMENT: u64 = 15;

/// A back end's part of a [`Repeat`]: the entry, grid and dimensions of one plan.
pub trait Requeue: Send + Sync {
    /// As [`crate::Compiled::launch`], with one word for each parameter: an array's address, or a scalar's bits.
    ///
    /// # Safety
    /// The same, for a plan with these words that takes the same entry and has the same shapes and extents.
    unsafe fn launch(&self, words: &[u64], context: &Context) -> Result<()>;
}

/// A checked launch, which stands for all that differ from it only in what no check looked at.
pub struct Repeat {
    words: Vec<u64>,
    /// The bits of each word that must stay as they are.
    fixed: Vec<u64>,
    arrays: Vec<Extent>,
    requeue: Box<dyn Requeue>,
}

struct Extent {
    param: usize,
    bytes: u64,
    is_writable: bool,
}

impl Repeat {
    /// `formulas` are those of the entry that the plan takes. There is no repeat of a launch with a value array.
    pub fn new(plan: &Plan, formulas: &Formulas, requeue: Box<dyn Requeue>) -> Option<Repeat> {
        let mut repeat = Repeat { words: Vec::new(), fixed: Vec::new(), arrays: Vec::new(), requeue };
        for (param, declared) in plan.signature().params.iter().enumerate() {
            let (word, fixed) = match (&declared.kind, plan.value(param)) {
                (ParamKind::Array { .. }, _) => {
                    repeat.arrays.push(Extent { param, bytes: plan.bytes(param), is_writable: declared.is_writable() });
                    (plan.address(param), ALIGNMENT)
                }
                (_, [scalar]) => (scalar.bits, 0),
                _ => return None,
            };
            repeat.words.push(word);
            repeat.fixed.push(fixed);
        }
        for term in formulas.terms() {
            if let Node::Symbol(Symbol::Param(param)) = formulas.node(term) {
                repeat.fixed[param as usize] = u64::MAX;
            }
        }
        repeat.arrays.retain(|array| array.bytes > 0);
        Some(repeat)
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

    /// Whether a launch with these words, and arrays of the first one's types and shapes, would get the same plan.
    #[inline]
    pub fn admits(&self, words: &[u64]) -> bool {
        let end = |array: &Extent| words[array.param].saturating_add(array.bytes);
        let apart = |a: &Extent, b: &Extent| {
            !(a.is_writable || b.is_writable) || end(a) <= words[b.param] || end(b) <= words[a.param]
        };
        let is_clear = |(at, array): (usize, &Extent)| {
            words[array.param] != 0 && self.arrays[..at].iter().all(|other| apart(array, other))
        };
        self.resembles(words) && self.arrays.iter().enumerate().all(is_clear)
    }

    /// # Safety
    /// It [admits](Repeat::admits) the words. The arrays have the first launch's types, shapes and device, and all that
    /// [`crate::Compiled::launch`] asks of them holds.
    pub unsafe fn launch(&self, words: &[u64], context: &Context) -> Result<()> {
        // SAFETY: The caller's promise.
        unsafe { self.requeue.launch(words, context) }
    }
}
