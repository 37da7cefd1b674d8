//! Visiting the parts of statements, so that a pass names only those that it cares about.

use super::{Access, Block, Op, Stmt, Value};

/// Calls `visit` on each statement, and then on those nested in it.
pub fn walk<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks().for_each(|nested| walk(nested, visit));
    }
}

/// How many statements a block has, nested ones included.
pub fn size(block: &[Stmt]) -> usize {
    let mut size = 0;
    walk(block, &mut |_| size += 1);
    size
}

/// As [`walk`], with leave to change each statement before those nested in it are visited.
pub fn walk_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks_mut().for_each(|nested| walk_mut(nested, visit));
    }
}

/// The shared and the mutable visitor differ in one keyword.
macro_rules! visitors {
    ($operands:ident, $blocks:ident, $access:ident $(, $mutable:tt)?) => {
        impl Op {
            /// Visits each value that this reads.
            pub fn $operands(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                match self {
                    Op::Const(_) | Op::Input(_) | Op::Get(_) => {}
                    Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) | Op::AssumeUniform(_, a) => visit(a),
                    Op::Ballot { flag, .. } => visit(flag),
                    Op::Binary(_, a, b) | Op::Shuffle { value: a, lane: b, .. } => [a, b].into_iter().for_each(visit),
                    Op::Fma(a, b, c) | Op::Select(a, b, c) => [a, b, c].into_iter().for_each(visit),
                    Op::Math(_, arguments) => arguments.into_iter().for_each(visit),
                    Op::Check(super::Check { condition, arguments, thread, .. }) => {
                        [condition].into_iter().chain(arguments).chain(thread).for_each(visit)
                    }
                    Op::Atomic { access: Access { index, allowed, .. }, operands, .. } => {
                        [index, allowed].into_iter().chain(operands).for_each(visit)
                    }
                }
            }
        }

        impl Stmt {
            /// Visits each value that this reads, outside its nested blocks.
            pub fn $operands(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                match self {
                    Stmt::Let(_, op) => op.$operands(visit),
                    Stmt::Set(_, value) | Stmt::If { condition: value, .. } => visit(value),
                    Stmt::Load { access: Access { index, allowed, .. }, .. } => {
                        [index, allowed].into_iter().for_each(visit)
                    }
                    Stmt::Store { values, access: Access { index, allowed, .. } } => {
                        [index, allowed].into_iter().chain(values).for_each(visit)
                    }
                    Stmt::For(super::For { start, end, step, .. }) => [start, end, step].into_iter().for_each(visit),
                    Stmt::Print { arguments: values, .. } | Stmt::RequireUniform { values, .. } => {
                        values.into_iter().for_each(visit)
                    }
                    Stmt::Loop { .. } | Stmt::Scope { .. } | Stmt::Exit { .. } | Stmt::Sync { .. } | Stmt::Fence => {}
                }
            }

            /// The blocks directly inside this.
            pub fn $blocks(&$($mutable)? self) -> impl Iterator<Item = &$($mutable)? Block> {
                let (first, second) = match self {
                    Stmt::If { then, otherwise, .. } => (Some(then), Some(otherwise)),
                    Stmt::Loop { body, .. } | Stmt::Scope { body, .. } => (Some(body), None),
                    Stmt::For(super::For { body, .. }) => (Some(body), None),
                    _ => (None, None),
                };
                first.into_iter().chain(second)
            }

            /// The memory that this touches.
            pub fn $access(&$($mutable)? self) -> Option<&$($mutable)? Access> {
                match self {
                    Stmt::Load { access, .. } | Stmt::Store { access, .. } => Some(access),
                    Stmt::Let(_, Op::Atomic { access, .. }) => Some(access),
                    _ => None,
                }
            }
        }
    };
}

visitors!(operands, blocks, access);
visitors!(operands_mut, blocks_mut, access_mut, mut);

impl Op {
    /// Whether the result depends on the operands alone, and nothing else happens.
    pub fn is_pure(&self) -> bool {
        match self {
            Op::Const(_) | Op::Input(_) | Op::Unary(..) | Op::Binary(..) | Op::Fma(..) | Op::Math(..) => true,
            Op::Cast(_) | Op::Bitcast(_) | Op::Select(..) | Op::AssumeUniform(..) => true,
            Op::Get(_) | Op::Check(_) | Op::Atomic { .. } | Op::Shuffle { .. } | Op::Ballot { .. } => false,
        }
    }
}

impl Stmt {
    /// The values that this defines. A loop's counter is visible in its body alone.
    pub fn results(&self) -> &[Value] {
        match self {
            Stmt::Let(value, _) => std::slice::from_ref(value),
            Stmt::Load { results, .. } => results,
            Stmt::For(counted) => std::slice::from_ref(&counted.counter),
            _ => &[],
        }
    }

    pub fn results_mut(&mut self) -> &mut [Value] {
        match self {
            Stmt::Let(value, _) => std::slice::from_mut(value),
            Stmt::Load { results, .. } => results,
            Stmt::For(counted) => std::slice::from_mut(&mut counted.counter),
            _ => &mut [],
        }
    }

    /// Whether `test` holds of this statement or of one nested in it.
    pub fn any(&self, test: &mut impl FnMut(&Stmt) -> bool) -> bool {
        test(self) || self.blocks().flatten().any(|nested| nested.any(test))
    }

    /// Whether this statement itself needs other threads to take part.
    pub fn is_collective(&self) -> bool {
        matches!(self, Stmt::Sync { .. } | Stmt::Let(_, Op::Shuffle { .. } | Op::Ballot { .. }))
    }
}
