//! What the optimiser may know of one launch.

use kern_ir::{Form, Formulas, Signature, Symbol, Term};

use crate::Gpu;

/// About how many of a flat kernel's threads a block takes.
const FLAT_BLOCK: i128 = 256;

/// How many blocks a launch has, for those that fill the GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blocks {
    Few,
    Enough,
    Many,
}

/// The value of each symbol. It guides choices and proves nothing: what an entry assumes is in its guard.
#[derive(Clone, Copy)]
pub struct Launch<'a>(pub &'a (dyn Fn(Symbol) -> i128 + Sync));

impl Launch<'_> {
    pub fn symbol(self, symbol: Symbol) -> i128 {
        self.0(symbol)
    }

    /// The product of some terms, if each has a value. That of one `bool` is 1 if it holds.
    pub fn product(self, formulas: &Formulas, terms: &[Term]) -> Option<i128> {
        let mut values = Vec::new();
        formulas.evaluate(&mut values, self.0);
        terms.iter().try_fold(1i128, |all, term| all.checked_mul(values[term.index()]?))
    }

    /// The grid that it gives a kernel in block form.
    pub fn grid(self, signature: &Signature) -> [i64; 3] {
        [0, 1, 2].map(|axis| self.product(&signature.formulas, &[signature.form.extents()[axis]]).unwrap_or(1) as i64)
    }

    /// How many threads it starts of a kernel.
    pub(crate) fn threads(self, signature: &Signature) -> i128 {
        let each = if let Form::Flat(_) = signature.form { 1 } else { signature.form.block_size() };
        self.product(&signature.formulas, signature.form.extents())
            .map_or(i128::MAX, |count| count.saturating_mul(each.into()))
    }

    pub(crate) fn blocks(self, signature: &Signature, gpu: &Gpu) -> Blocks {
        let each = if matches!(signature.form, Form::Flat(_)) { FLAT_BLOCK } else { 1 };
        let count = self.product(&signature.formulas, signature.form.extents()).unwrap_or(i128::MAX);
        match count / each {
            blocks if blocks < gpu.full_blocks.into() => Blocks::Few,
            blocks if blocks < gpu.many_blocks.into() => Blocks::Enough,
            _ => Blocks::Many,
        }
    }
}
