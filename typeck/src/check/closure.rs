//! Closures, and functions' names as values.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::{FileId, Span, ast};

use super::message::count;
use super::names::last_name;
use super::scope::{OpenClosure, Scope};
use super::{Body, Checker, Def, Finding, Launch, Mode};
use crate::tree::{Closure, Expr, ExprKind, Parameter};
use crate::types::{FunctionType, Type};
use crate::value::Shared;

/// All that it takes to check a closure again.
pub struct ClosureSource {
    syntax: Arc<ast::Closure>,
    module: FileId,
    scope: Scope,
    ty: Type,
}

impl std::fmt::Debug for ClosureSource {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.syntax.span.fmt(f)
    }
}

fn function_type(params: Vec<Type>, result: Type) -> Type {
    Type::Function(Arc::new(FunctionType { params, result }))
}

impl Checker {
    /// Checks a closure that was written outside any kernel, now that a kernel with this launch calls it.
    pub fn closure_in(&mut self, source: &ClosureSource, launch: Launch) -> (Expr, Vec<Finding>) {
        let mut body = self.body_in(source.module);
        (body.scope, body.launch) = (source.scope.clone(), launch);
        (body.closure(&source.syntax, &source.ty), body.take_findings())
    }
}

impl Body<'_> {
    /// What a closure's annotations tell of its type.
    pub(super) fn closure_outline(&mut self, closure: &ast::Closure) -> Type {
        let mut resolve = |ty: &Option<ast::Type>| ty.as_ref().map_or(Type::Unknown, |ty| self.resolve_type(ty));
        function_type(closure.params.iter().map(|(_, ty)| resolve(ty)).collect(), resolve(&closure.result))
    }

    pub(super) fn closure(&mut self, closure: &Arc<ast::Closure>, hint: &Type) -> Expr {
        if self.mode == Mode::Function {
            return self.closure_here(closure, hint);
        }
        // In a factory, all that it can capture is constant, and its body must not run while it is checked.
        let (scope, module) = (self.snapshot(), self.module);
        let mut inner = self.checker.body_in(module);
        (inner.allows_unused, inner.scope, inner.tentative) = (scope.allows_unused, scope, true);
        let (checked, findings) = (inner.closure_here(closure, hint), inner.take_findings());
        drop(inner);
        findings.into_iter().for_each(|finding| self.report(finding));
        checked
    }

    fn closure_here(&mut self, closure: &Arc<ast::Closure>, hint: &Type) -> Expr {
        let (Type::Function(outline), span) = (self.closure_outline(closure), closure.span) else {
            return Expr::error(closure.span);
        };
        let wanted = if let Type::Function(wanted) = hint { Some(wanted) } else { None };
        if let Some(wanted) = wanted.filter(|wanted| wanted.params.len() != closure.params.len()) {
            self.skip(span);
            let (has, needs) = (count(closure.params.len(), "parameter"), wanted.params.len());
            return self.error(Code::Mismatch, span, format!("this closure has {has}, but `{hint}` has {needs}"));
        }
        let (errors, mark) = (self.errors, self.scope.mark());
        let result = [Some(&outline.result), wanted.map(|wanted| &wanted.result)]
            .into_iter()
            .flatten()
            .find(|ty| !ty.is_silent());
        let outer_result = std::mem::replace(&mut self.result, result.cloned());
        let (outer_loops, used_launch) = (std::mem::take(&mut self.loops), std::mem::take(&mut self.uses_launch));
        self.closures.push(OpenClosure { first_local: self.locals.len(), captures: Vec::new() });
        let (mut params, mut types, mut exprs) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (pattern, annotation)) in closure.params.iter().enumerate() {
            let ty = match (annotation, wanted) {
                (Some(_), _) => outline.params[at].clone(),
                (None, Some(wanted)) => wanted.params[at].clone(),
                (None, None) => {
                    let error =
                        Diagnostic::new(Code::CannotInfer, pattern.span(), "this parameter of a closure needs a type");
                    self.fail(error.help("annotate it, as in `|x: f32|`")).ty
                }
            };
            let local = self.temporary(ty.clone(), pattern.span());
            let argument = self.local(local, pattern.span());
            exprs.push(Expr::bind(self.pattern(pattern, &ty), argument));
            params.push(Parameter { local, written_back: false });
            types.push(ty);
        }
        let body = self.expr(&closure.body, &self.result.clone().unwrap_or(Type::Unknown));
        let body = self.no_view(body, "returned");
        let result = self.result.take().unwrap_or_else(|| body.ty.defaulted());
        exprs.push(self.coerce(body, &result));
        let captures = self.closures.pop().map_or(Vec::new(), |open| open.captures);
        self.scope.reset(mark);
        (self.result, self.loops) = (outer_result, outer_loops);
        let ty = function_type(types, result);
        let is_provisional = self.uses_launch && self.launch == Launch::Unknown && captures.is_empty();
        let source = is_provisional.then(|| ClosureSource {
            syntax: closure.clone(),
            module: self.module,
            scope: self.snapshot(),
            ty: ty.clone(),
        });
        self.uses_launch |= used_launch;
        let routine = self.routine(params, Expr::block(exprs, span), errors);
        let capture_types = captures.iter().map(|local| self.locals[local.0].ty.clone()).collect();
        Expr::new(ExprKind::Closure(Arc::new(Closure { routine, captures, capture_types, source })), ty, span)
    }

    /// The type of a function's name, if it is not overloaded or generic and takes just its parameters.
    pub(super) fn sole_function_type(&mut self, defs: &[Shared<Def>], path: &ast::Path) -> Option<Type> {
        let [def] = defs else { return None };
        let signature = self.signature(def, path.span).filter(|signature| signature.generics.is_empty())?;
        let types = signature.params.iter().map(|param| (!param.may_be_left_out()).then(|| param.ty.clone()));
        Some(function_type(types.collect::<Option<_>>()?, signature.result.clone()))
    }

    /// A function's name as a value: the closure that passes its parameters on to that function.
    pub(super) fn function_value(&mut self, path: &ast::Path, hint: &Type) -> Expr {
        let own = self.names_functions(path).and_then(|defs| self.sole_function_type(&defs, path));
        let is_complete =
            |ty: &&Type| matches!(ty, Type::Function(function) if !function.params.contains(&Type::Unknown));
        let Some(ty @ Type::Function(function)) = [Some(hint), own.as_ref()].into_iter().flatten().find(is_complete)
        else {
            let name = &last_name(path).text;
            let error = Diagnostic::new(
                Code::CannotInfer,
                path.span,
                format!("`{name}` is a function, and nothing here says which of its types is meant"),
            );
            return self
                .fail(error.help(format!("call it, `{name}(..)`, or pass it where a `fn(..)` type is expected")));
        };
        let span = Span { end: path.span.start, ..path.span };
        // No source text can spell these names, so they hide nothing.
        let names = (0..function.params.len()).map(|at| ast::Name { text: format!("_#{at}").into(), span });
        let expr = |kind| ast::Expr { kind, span: path.span };
        let argument = |name| ast::Argument {
            name: None,
            value: expr(ast::ExprKind::Path(ast::Path { segments: vec![name], generics: Vec::new(), span })),
        };
        let body = expr(ast::ExprKind::Call(
            Box::new(expr(ast::ExprKind::Path(path.clone()))),
            names.clone().map(argument).collect(),
        ));
        let params = names.map(|name| (ast::Pattern::Name { name, mutable: None }, None)).collect();
        self.closure(&Arc::new(ast::Closure { params, result: None, body, span: path.span }), ty)
    }
}
