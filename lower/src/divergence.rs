//! The errors of the uniformity proof.

use kern_frontend::{Code, Diagnostic, Modules};
use kern_grammar::Span;
use kern_ir::uniformity::{Uniformity, Violation};
use kern_ir::{Group, Kernel, Loc};
use kern_typeck::tree::{Expr, ExprKind};
use rustc_hash::FxHashSet;

use super::{Lowering, Val};

/// What a value that may differ between threads comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    Thread,
    Load,
    Atomic,
    Collective,
}

impl Lowering<'_> {
    /// Keeps the scalars of a variable where it is used, so that the editor can tell how uniform they are.
    pub(super) fn note_use(&mut self, expr: &Expr, value: &Val) {
        fn collect(value: &Val, into: &mut Vec<kern_ir::Value>) {
            match value {
                Val::Scalar(scalar) => into.push(*scalar),
                Val::Items(items) => items.iter().for_each(|item| collect(item, into)),
                _ => {}
            }
        }
        let is_wanted = self.options.index && self.launch.has_groups() && !self.is_standard(expr.span.file);
        if is_wanted && matches!(expr.kind, ExprKind::Local(_)) && expr.ty.memory().is_none() {
            let mut scalars = Vec::new();
            collect(value, &mut scalars);
            self.uses.push((expr.span, scalars));
        }
    }

    /// The place in the kernel's own body through which `loc` is reached.
    fn outermost(&self, loc: Loc) -> Span {
        self.spans(loc).last().unwrap_or(self.name)
    }

    pub(super) fn uniformity_of_uses(&self, uniformity: &Uniformity) -> Vec<(Span, Group)> {
        let group = |scalars: &[kern_ir::Value]| scalars.iter().map(|scalar| uniformity.value(*scalar)).min();
        self.uses.iter().map(|(span, scalars)| (*span, group(scalars).unwrap_or(Group::Block))).collect()
    }

    pub(super) fn prove_uniformity(&mut self, kernel: &Kernel, uniformity: &Uniformity) -> Vec<Diagnostic> {
        let mut violations: Vec<_> = uniformity.violations().collect();
        violations.iter_mut().for_each(|violation| self.blame_call(violation));
        violations.extend(self.varying_operators(kernel));
        // One call holds many obligations, and fails them all for one reason. The library's own follow from the user's.
        let (mut calls, mut arguments) = (FxHashSet::default(), FxHashSet::default());
        let is_news = |violation: &Violation| {
            let is_users = self.spans(violation.loc).next().is_some_and(|span| !self.is_standard(span.file));
            let (is_argument, place) = (!violation.is_control && is_users, self.outermost(violation.loc));
            let follows = calls.iter().any(|call: &Span| call.contains(place))
                || !is_argument && arguments.iter().any(|argument| place.contains(*argument));
            !follows && if is_argument { &mut arguments } else { &mut calls }.insert(place)
        };
        violations.into_iter().filter(is_news).map(|violation| self.explain(&violation)).collect()
    }

    /// A group that does not reach a collective together is to blame at the call, not at its argument.
    fn blame_call(&self, violation: &mut Violation) {
        if let Some((_, call)) = self.controls.get(&violation.loc).filter(|_| violation.is_control) {
            violation.loc = *call;
        }
    }

    fn explain(&self, violation: &Violation) -> Diagnostic {
        let user = |loc: Loc| self.user_place(loc);
        let (primary, inner) = (self.outermost(violation.loc), user(violation.loc));
        let group = match violation.group {
            Group::Block => "block".to_owned(),
            Group::Warp(32) => "warp".to_owned(),
            Group::Warp(width) => format!("group of {width}"),
        };
        let mut error = if violation.is_control {
            // The prelude has nothing else that a group must reach together.
            let is_barrier = self.spans(violation.loc).next().is_some_and(|span| span.file == Modules::PRELUDE);
            let what = if is_barrier { "barrier" } else { "collective" };
            let error = Diagnostic::new(
                Code::Divergent,
                primary,
                format!("only some threads of the {group} may reach this {what}"),
            );
            error.here(format!("all of the {group} must get here together, or none"))
        } else {
            let name =
                self.controls.get(&violation.loc).map_or("this argument".to_owned(), |(name, _)| format!("`{name}`"));
            Diagnostic::new(
                Code::ControlDiffers,
                primary,
                format!("{name} may differ between the threads of the {group}"),
            )
            .here(format!("all of the {group} must pass the same"))
        };
        if inner != primary {
            error = error.label(inner, "the call leads here");
        }
        if let Some(exit) =
            violation.exit.map(user).filter(|exit| violation.branch.is_none_or(|(branch, _)| user(branch) != *exit))
        {
            error = error.label(exit, "some threads leave here");
        }
        match violation.branch {
            Some((branch, true)) => error = error.label(user(branch), "threads may take a different number of turns"),
            Some((branch, false)) => error = error.label(user(branch), "threads may disagree on this"),
            None => {}
        }
        let Some(&(loc, origin)) = violation.origin.and_then(|value| self.origins.get(&value)) else { return error };
        let broadcast = "to use one thread's value in all of them, pass it through `group.broadcast(v)`";
        match origin {
            Origin::Load => error
                .label(user(loc), "this loads from writable memory, which another thread may be writing")
                .help(broadcast),
            Origin::Atomic => error.label(user(loc), "each thread gets its own result from an atomic").help(broadcast),
            Origin::Collective => {
                error.label(user(loc), format!("this result differs within the {group}")).help(broadcast)
            }
            Origin::Thread if violation.is_control => error
                .label(user(loc), "this differs between threads")
                .help("let every thread make the call, and put only the work around it under the condition"),
            Origin::Thread if user(loc) == primary => {
                error.help("pass the value for the whole group; the collective adds each thread's own part")
            }
            Origin::Thread => error.label(user(loc), "this differs between threads"),
        }
    }
}
