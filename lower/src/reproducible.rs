//! A `#[reproducible]` kernel calls the library's definition of each transcendental function, and has only atomics
//! whose order cannot show.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::{self as ir, Access, AtomicOp, Kernel, Loc, MathFn, Op, Operation, Stmt, walk};
use kern_typeck::reproducible::Definitions;
use rustc_hash::FxHashMap;

use super::place::Place;
use super::{Frame, Lowered, Lowering, Val};

/// Its atomics give the same results in any order, by its own care.
const TRUSTED: &str = "<kern>/device";
const REQUIRED: &str = "this is compiled as reproducible code";

impl Lowering<'_> {
    /// The inlined definition is a named operation, so that a back end or a derivative can still tell the function.
    pub(super) fn call_definition(
        &mut self,
        definitions: &Definitions,
        function: MathFn,
        operands: &[ir::Value],
        span: Span,
        frame: &Frame,
    ) -> Lowered<ir::Value> {
        let ty = self.b.type_of(operands[0]);
        let definition = definitions.get(function, ty).map_err(|problem| {
            let exact = if function == MathFn::FastDiv { "/" } else { function.exact().name() };
            Diagnostic::new(Code::UnrepeatableFunction, self.user_span(span, frame), problem)
                .here("its last bits differ between back ends")
                .label(self.name, REQUIRED)
                .help(format!("use `{exact}`"))
        })?;
        let place = self.loc(span, frame);
        let mut callee = Frame::new(definition, Some(place), frame.depth + 1, &ty.into());
        let arguments = operands.iter().map(|&operand| Place::Value(Val::Scalar(operand)));
        callee.locals.extend(definition.params.iter().map(|param| param.local).zip(arguments));
        self.b.open();
        let result = self.run(&mut callee).and_then(|result| self.scalar(&result));
        let (expansion, markers) = (self.b.close(), self.markers(place));
        let result = result?;
        self.b.named(Operation::new(function.name()), operands, expansion, &[result], markers);
        Ok(result)
    }

    pub(super) fn mark_reproducible(&mut self) {
        if self.definitions.is_some() {
            let markers = self.markers(Loc(0));
            self.b.named(Operation::new(ir::REPRODUCIBLE), &[], Vec::new(), &[], markers);
        }
    }

    pub(super) fn unrepeatable_atomics(&self, kernel: &Kernel) -> Vec<Diagnostic> {
        if self.definitions.is_none() {
            return Vec::new();
        }
        let (is_used, mut constants, mut errors) = (kernel.used_values(), FxHashMap::default(), Vec::new());
        // The first of each kind on each array, at each constant place or at any.
        let mut kinds: Vec<(AtomicOp, Access, Option<i128>)> = Vec::new();
        walk(&kernel.body, &mut |stmt| match *stmt {
            Stmt::Let(value, Op::Const(constant)) => _ = constants.insert(value, constant),
            Stmt::Let(old, Op::Atomic { op, access, .. }) if !self.is_trusted(access.loc) => {
                let at = constants.get(&access.index).map(|index| index.as_int() + i128::from(access.offset));
                let mut here = kinds.iter().filter(|(_, other, _)| other.buffer == access.buffer);
                let rival = here.find(|&&(kind, _, place)| kind != op && at.zip(place).is_none_or(|(a, b)| a == b));
                let error = |why: &str| {
                    let message = format!("this atomic is not reproducible: {why}");
                    Diagnostic::new(Code::UnrepeatableAtomic, self.user_place(access.loc), message)
                };
                errors.extend(match rival {
                    _ if !op.commutes() => Some(error("its result depends on which thread comes first")),
                    _ if kernel.type_of(old).is_float() => Some(
                        error("floats are joined in the order in which threads arrive")
                            .help("store each block's part, and reduce the parts with `coop`; or add integers"),
                    ),
                    _ if is_used[old.index()] => {
                        Some(error("the old value that it gives depends on the threads' order"))
                    }
                    Some((_, other, _)) => Some(
                        error("the array has another kind too, and their order shows")
                            .label(self.user_place(other.loc), "the other kind"),
                    ),
                    None => None,
                });
                if !kinds.iter().any(|&(kind, other, place)| (kind, other.buffer, place) == (op, access.buffer, at)) {
                    kinds.push((op, access, at));
                }
            }
            _ => {}
        });
        errors.dedup_by_key(|error| error.primary.span);
        errors.into_iter().map(|error| error.label(self.name, REQUIRED)).collect()
    }

    fn is_trusted(&self, loc: Loc) -> bool {
        let mut files = self.spans(loc).map(|span| self.sources.file(span.file));
        files.next().is_some_and(|file| file.standard && file.portable_path.starts_with(TRUSTED))
    }
}
