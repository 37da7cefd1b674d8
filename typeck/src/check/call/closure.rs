//! Closures, and functions' names as values.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::{FileId, Span, ast};

use super::Arg;
use crate::check::scope::{OpenClosure, Scope};
use crate::check::wording::count;
use crate::check::{Body, Def, LaunchForm, Mode};
use crate::tree::{Closure, Expr, ExprKind, LocalId, Parameter};
use crate::types::{FunctionType, Type};
use crate::value::Shared;

/// What a function value is made from.
#[derive(Clone)]
pub enum ClosureSyntax {
    Written(Arc<ast::Closure>),
    /// A function's name, which stands for the closure that passes its parameters on to that function.
    Named(ast::Path),
}

/// All that it takes to check a closure again.
pub struct ClosureSource {
    pub syntax: ClosureSyntax,
    pub module: FileId,
    pub scope: Scope,
    pub ty: Type,
}

impl ClosureSyntax {
    fn span(&self) -> Span {
        match self {
            ClosureSyntax::Written(closure) => closure.span,
            ClosureSyntax::Named(path) => path.span,
        }
    }
}

impl std::fmt::Debug for ClosureSource {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.syntax.span().fmt(f)
    }
}

fn function_type(params: Vec<Type>, result: Type) -> Type {
    Type::Function(Arc::new(FunctionType { params, result }))
}

impl Body<'_> {
    /// What a closure's annotations tell of its type.
    pub fn closure_outline(&mut self, closure: &ast::Closure) -> Type {
        let mut resolve = |ty: &Option<ast::Type>| ty.as_ref().map_or(Type::OPEN, |ty| self.resolve_type(ty));
        function_type(closure.params.iter().map(|(_, ty)| resolve(ty)).collect(), resolve(&closure.result))
    }

    pub fn closure(&mut self, closure: &ClosureSyntax, hint: &Type) -> Expr {
        if self.factory.mode == Mode::Function {
            return self.closure_here(closure, hint);
        }
        // In a factory, all that it can capture is constant, and its body must not run while it is checked.
        let (scope, module) = (self.snapshot(closure.span()), self.module);
        let mut inner = self.checker.body_in(module);
        (inner.allows_unused, inner.scope, inner.tentative) = (scope.allows_unused, scope, true);
        let (checked, findings) = (inner.closure_here(closure, hint), inner.take_findings());
        drop(inner);
        findings.into_iter().for_each(|finding| self.report(finding));
        checked
    }

    fn closure_here(&mut self, syntax: &ClosureSyntax, hint: &Type) -> Expr {
        let span = syntax.span();
        let outline = if let ClosureSyntax::Written(closure) = syntax { &self.closure_outline(closure) } else { hint };
        let Type::Function(outline) = outline else { return Expr::error(span) };
        let wanted = if let Type::Function(wanted) = hint { Some(&**wanted) } else { None };
        if let Some(wanted) = wanted.filter(|wanted| wanted.params.len() != outline.params.len()) {
            self.skip(span);
            let (has, needs) = (count(outline.params.len(), "parameter"), wanted.params.len());
            return self.error(Code::Mismatch, span, format!("this closure has {has}, but `{hint}` has {needs}"));
        }
        let errors = self.findings.errors;
        let result =
            [Some(&**outline), wanted].into_iter().flatten().map(|it| &it.result).find(|ty| !ty.suppresses_errors());
        let outer_result = std::mem::replace(&mut self.result, result.cloned());
        let (outer_loops, used_launch) = (std::mem::take(&mut self.loops), std::mem::take(&mut self.uses_launch));
        self.closures.push(OpenClosure { first_local: self.locals.len(), captures: Vec::new() });
        let result = self.result.clone().unwrap_or(Type::OPEN);
        let (params, mut exprs, body) = match syntax {
            ClosureSyntax::Written(closure) => {
                let (params, exprs) = self.closure_params(closure, outline, wanted);
                (params, exprs, self.expr(&closure.body, &result))
            }
            ClosureSyntax::Named(path) => {
                let params: Vec<_> = outline.params.iter().map(|ty| self.temporary(ty.clone(), span)).collect();
                let args = params.iter().map(|param| Arg::checked(span, self.local(*param, span.before()))).collect();
                (params, Vec::new(), self.call_path(path, |_| args, &result, span))
            }
        };
        let body = self.no_view(body, "returned");
        let result = self.result.take().unwrap_or_else(|| body.ty.defaulted());
        exprs.push(self.coerce(body, &result));
        let captures = self.closures.pop().map_or(Vec::new(), |open| open.captures);
        (self.result, self.loops) = (outer_result, outer_loops);
        let types = |locals: &[LocalId]| locals.iter().map(|local| self.locals[local.0].ty.clone()).collect();
        let (ty, capture_types) = (function_type(types(&params), result), types(&captures));
        let is_provisional = self.uses_launch && self.launch == LaunchForm::Unknown && captures.is_empty();
        let source = is_provisional.then(|| ClosureSource {
            syntax: syntax.clone(),
            module: self.module,
            scope: self.snapshot(span),
            ty: ty.clone(),
        });
        self.checker.has_provisional_closures |= is_provisional;
        self.uses_launch |= used_launch;
        let params = params.into_iter().map(|local| Parameter { local, written_back: false }).collect();
        let typed_fn = self.typed_fn(params, Expr::block(exprs, span), errors);
        Expr::new(ExprKind::Closure(Shared::new(Closure { typed_fn, captures, capture_types, source })), ty, span)
    }

    /// A local for each parameter, and the statements that take these apart into its pattern.
    fn closure_params(
        &mut self,
        closure: &ast::Closure,
        outline: &FunctionType,
        wanted: Option<&FunctionType>,
    ) -> (Vec<LocalId>, Vec<Expr>) {
        let param = |(at, (pattern, annotation)): (usize, &(ast::Pattern, Option<ast::Type>))| {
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
            (local, Expr::bind(self.pattern(pattern, &ty), argument))
        };
        closure.params.iter().enumerate().map(param).collect()
    }

    /// The type of a function's name, if it is not overloaded or generic and takes just its parameters.
    pub fn sole_function_type(&mut self, defs: &[Shared<Def>], path: &ast::Path) -> Option<Type> {
        let [def] = defs else { return None };
        let signature = self.signature(def, path.span).filter(|signature| signature.generics.is_empty())?;
        let types = signature.params.iter().map(|param| (!param.may_be_left_out()).then(|| param.ty.clone()));
        Some(function_type(types.collect::<Option<_>>()?, signature.result.clone()))
    }

    /// A function's name as a value.
    pub fn function_value(&mut self, path: &ast::Path, hint: &Type) -> Expr {
        let own = self.names_functions(path).and_then(|defs| self.sole_function_type(&defs, path));
        let is_complete =
            |ty: &&Type| matches!(ty, Type::Function(function) if !function.params.iter().any(Type::is_unknown));
        let Some(ty) = [Some(hint), own.as_ref()].into_iter().flatten().find(is_complete) else {
            let name = &path.last().text;
            let error = Diagnostic::new(
                Code::CannotInfer,
                path.span,
                format!("`{name}` is a function, and nothing here says which of its types is meant"),
            );
            return self
                .fail(error.help(format!("call it, `{name}(..)`, or pass it where a `fn(..)` type is expected")));
        };
        self.closure(&ClosureSyntax::Named(path.clone()), ty)
    }
}
