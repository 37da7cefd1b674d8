//! What the logical threads that one GPU thread runs have in common.

use std::rc::Rc;

use kern_ir::uniformity::Uniformity;
use kern_ir::{For, Form, Group, Input, Kernel, Op, Stmt, Value, walk};

use super::strides::Strides;

/// Which values the items of one GPU thread agree on.
#[derive(Clone)]
pub struct Agreement {
    uniformity: Rc<Uniformity>,
    /// The group that they are in, unless they are in different blocks.
    group: Option<Group>,
    /// What else they agree on.
    same: Vec<bool>,
}

impl Agreement {
    /// In block form, the items are `count` neighbouring ranks.
    pub fn of(kernel: &Kernel, count: u32) -> Agreement {
        let group = if matches!(kernel.signature.form, Form::Flat(_)) { Group::Block } else { Group::Warp(count) };
        Agreement { uniformity: Rc::new(Uniformity::of(kernel)), group: Some(group), same: Vec::new() }
    }

    /// For the threads of one rank in blocks that differ along `x`.
    pub fn across_blocks(kernel: &Kernel) -> Agreement {
        Agreement { group: None, ..Agreement::of(kernel, 1) }.with_inputs(kernel, |input| input != Input::BlockIdx(0))
    }

    /// For items of a flat kernel that differ only along so many of its last axes. In block form it changes nothing.
    pub fn apart_in(self, kernel: &Kernel, axes: usize) -> Agreement {
        let Form::Flat(extents) = &kernel.signature.form else { return self };
        let first = extents.len().saturating_sub(axes) as u32;
        self.with_inputs(kernel, |input| !matches!(input, Input::Tid(axis) if axis >= first))
    }

    /// Adds what follows from the inputs that they agree on.
    fn with_inputs(mut self, kernel: &Kernel, agree: impl Fn(Input) -> bool) -> Agreement {
        self.same = vec![false; kernel.values.len()];
        walk(&kernel.body, &mut |stmt| {
            let mut is_same = match stmt {
                Stmt::Let(_, Op::Input(input)) => agree(*input),
                Stmt::Let(_, op) => op.is_pure() || matches!(op, Op::Check(_)),
                Stmt::Load { access, .. } => kernel.is_read_only(access.buffer),
                _ => matches!(stmt, Stmt::For(_)),
            };
            match stmt {
                Stmt::Let(_, Op::Check(check)) => is_same &= self.on(check.condition),
                _ => stmt.operands(|operand| is_same &= self.on(*operand)),
            }
            stmt.results().iter().for_each(|result| self.same[result.index()] = is_same);
        });
        self
    }

    /// Whether the items can take every loop together, and nothing else keeps them apart.
    pub fn on_every_loop(&self, kernel: &Kernel) -> bool {
        let mut parts = |stmt: &Stmt| match stmt {
            Stmt::For(_) => !self.on_control(stmt),
            _ => matches!(stmt, Stmt::Loop { .. } | Stmt::Print { .. }),
        };
        !kernel.body.iter().any(|stmt| stmt.any(&mut parts))
    }

    pub fn on(&self, value: Value) -> bool {
        self.group.is_some_and(|group| self.uniformity.value(value) >= group)
            || self.same.get(value.index()) == Some(&true)
    }

    /// Whether all the items go the same way through a branch or a counted loop.
    pub fn on_control(&self, stmt: &Stmt) -> bool {
        let mut agree = matches!(stmt, Stmt::If { .. } | Stmt::For(_));
        stmt.operands(|operand| agree &= self.on(*operand));
        agree
    }

    /// Whether each item starts a loop one after its neighbour, as in `for j in thread_idx.x..n step 256`.
    pub fn staggers(&self, counted: &For, along: &Strides) -> bool {
        matches!(self.group, Some(Group::Warp(_)))
            && along.of(counted.start) == Some(1)
            && self.on(counted.end)
            && self.on(counted.step)
            && !counted.inclusive
    }
}
