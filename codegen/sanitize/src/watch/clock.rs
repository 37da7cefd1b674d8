//! What a thread has learnt through atomics: for some groups of threads, a time up to which their accesses are done.
//!
//! In a chain of blocks each learns all that the one before knew, so copies would cost the square of the chain's
//! length. A clock is therefore an immutable radix tree, and a join shares every subtree that it does not change.

use std::rc::Rc;

/// A map from keys to times.
#[derive(Clone, Default)]
pub struct Clock(Option<Rc<Node>>);

struct Node {
    /// A leaf's key, or the bits above `span` that all keys below a fork share.
    prefix: u64,
    /// How many low bits differ among those keys: 0 for a leaf.
    span: u32,
    content: Content,
}

enum Content {
    Leaf(u32),
    Fork([Rc<Node>; 2]),
}

impl Node {
    fn covers(&self, key: u64) -> bool {
        key >> self.span == self.prefix >> self.span
    }

    /// The child of a fork under which `key` belongs.
    fn side(&self, key: u64) -> usize {
        (key >> (self.span - 1) & 1) as usize
    }
}

impl Clock {
    /// A clock of one entry. `key` is below 2^63.
    pub fn of(key: u64, time: u32) -> Clock {
        Clock(Some(Rc::new(Node { prefix: key, span: 0, content: Content::Leaf(time) })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The time of `key`, or 0.
    pub fn time(&self, key: u64) -> u32 {
        let mut next = self.0.as_ref();
        while let Some(node) = next.filter(|node| node.covers(key)) {
            match &node.content {
                Content::Leaf(time) => return *time,
                Content::Fork(children) => next = Some(&children[node.side(key)]),
            }
        }
        0
    }

    /// Takes the later time of each key.
    pub fn join(&mut self, other: &Clock) {
        self.0 = match (&self.0, &other.0) {
            (Some(a), Some(b)) => Some(join(a, b)),
            (a, b) => a.as_ref().or(b.as_ref()).cloned(),
        };
    }
}

fn join(a: &Rc<Node>, b: &Rc<Node>) -> Rc<Node> {
    if Rc::ptr_eq(a, b) {
        return a.clone();
    }
    let (wide, narrow) = if a.span > b.span { (a, b) } else { (b, a) };
    if !wide.covers(narrow.prefix) {
        let span = (a.prefix ^ b.prefix).ilog2() + 1;
        let children = if a.prefix < b.prefix { [a.clone(), b.clone()] } else { [b.clone(), a.clone()] };
        return Rc::new(Node { prefix: a.prefix >> span << span, span, content: Content::Fork(children) });
    }
    let children = match (&wide.content, &narrow.content) {
        (Content::Fork(x), Content::Fork(y)) if a.span == b.span => [join(&y[0], &x[0]), join(&y[1], &x[1])],
        (Content::Fork(children), _) => {
            let (mut children, side) = (children.clone(), wide.side(narrow.prefix));
            children[side] = join(&children[side], narrow);
            children
        }
        (Content::Leaf(x), Content::Leaf(y)) if x < y => return narrow.clone(),
        (Content::Leaf(_), _) => return wide.clone(),
    };
    let has_them = |node: &&Rc<Node>| match &node.content {
        Content::Fork(own) => Rc::ptr_eq(&own[0], &children[0]) && Rc::ptr_eq(&own[1], &children[1]),
        Content::Leaf(_) => false,
    };
    match [wide, narrow].into_iter().find(has_them) {
        Some(unchanged) => unchanged.clone(),
        None => Rc::new(Node { content: Content::Fork(children), ..**wide }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::Random;

    #[test]
    fn joins_agree_with_plain_vectors() {
        let mut random = Random::new(1);
        let mut clocks = vec![(Clock::default(), [0; 64]); 8];
        for _ in 0..2000 {
            let (i, key, time) = (random.below(8), random.below(64), random.below(1000) as u32);
            let (other, other_times) = clocks[random.below(8)].clone();
            let (clock, times) = &mut clocks[i];
            clock.join(&Clock::of(key as u64 * 37, time));
            times[key] = times[key].max(time);
            if time % 4 == 0 {
                clock.join(&other);
                *times = std::array::from_fn(|key| times[key].max(other_times[key]));
            }
            assert_eq!(std::array::from_fn(|key| clock.time(key as u64 * 37)), *times);
        }
    }
}
