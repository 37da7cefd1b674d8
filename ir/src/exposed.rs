//! Upward-exposed uses: what a block may read before it has written it.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Label, Stmt};

/// Those of `block`, in order. `touched` says what a statement itself reads, and what it writes whole.
pub fn exposed<K: Copy + Eq + Hash>(block: &[Stmt], touched: impl Fn(&Stmt) -> [Option<K>; 2]) -> Vec<K> {
    let (exposed, written, trail, scopes) = Default::default();
    let mut exposure = Exposure { touched, exposed, written, trail, scopes };
    exposure.block(block);
    let mut seen = FxHashSet::default();
    exposure.exposed.retain(|key| seen.insert(*key));
    exposure.exposed
}

/// What is sure to be newly written by some point, if that can be reached.
type Added<K> = Option<FxHashSet<K>>;

struct Exposure<K, F> {
    touched: F,
    exposed: Vec<K>,
    /// What is sure to be written by now, and the same in order.
    written: FxHashSet<K>,
    trail: Vec<K>,
    /// For each open scope, where it starts in the trail, and what its exits so far have added.
    scopes: FxHashMap<Label, (usize, Added<K>)>,
}

fn meet<K: Copy + Eq + Hash>(a: Added<K>, b: Added<K>) -> Added<K> {
    match (a, b) {
        (Some(a), Some(b)) => Some(&a & &b),
        (a, b) => a.or(b),
    }
}

impl<K: Copy + Eq + Hash, F: Fn(&Stmt) -> [Option<K>; 2]> Exposure<K, F> {
    fn block(&mut self, block: &[Stmt]) -> Added<K> {
        let start = self.trail.len();
        let reached = block.iter().try_for_each(|stmt| {
            let added = self.stmt(stmt)?;
            self.trail.extend(added.into_iter().filter(|key| self.written.insert(*key)));
            Some(())
        });
        let added = self.trail.drain(start..).filter(|key| self.written.remove(key)).collect();
        reached.map(|()| added)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Added<K> {
        let [read, written] = (self.touched)(stmt);
        self.exposed.extend(read.filter(|key| !self.written.contains(key)));
        match stmt {
            Stmt::If { then, otherwise, .. } => meet(self.block(then), self.block(otherwise)),
            Stmt::Scope { label, body } => {
                self.scopes.insert(*label, (self.trail.len(), None));
                meet(self.block(body), self.scopes.remove(label).and_then(|(_, added)| added))
            }
            Stmt::Exit { label, .. } => {
                let (start, added) = self.scopes.get_mut(label)?;
                match added {
                    Some(added) => added.retain(|key| self.written.contains(key)),
                    None => *added = Some(self.trail[*start..].iter().copied().collect()),
                }
                None
            }
            _ => {
                stmt.blocks().for_each(|body| _ = self.block(body));
                Some(written.into_iter().collect())
            }
        }
    }
}
