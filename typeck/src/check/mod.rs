//! The checker: from syntax to one typed tree for each instance of a function.
//!
//! A [`Checker`] holds what is known of the whole program, and works each item out when it is first needed. A
//! [`Body`] checks one function, kernel or constant, with its generics bound. There is one way to do that: a generic
//! item is checked where it is defined by binding its generics to each type they admit, and to unknown constants.

mod budget;
mod builtin;
mod call;
mod closure;
mod constant;
mod control;
mod convert;
mod definition;
mod expr;
mod factory;
mod formula;
mod header;
mod host;
mod infer;
mod instance;
mod intrinsic;
mod items;
mod kernel;
mod lints;
mod literal;
mod message;
mod names;
mod operator;
mod overload;
mod overload_set;
mod place;
mod scope;
mod stmt;
mod type_expr;

use std::sync::Arc;

pub use budget::TRIAL_STEPS;
pub use builtin::{BUILTINS, BuiltinFunction};
pub use closure::ClosureSource;
use kern_frontend::{Code, Diagnostic, Modules};
use kern_grammar::{FileId, Span, ast};
pub use kernel::{CompiledKernel, KernelInstance, KernelValue, key_error};
use rustc_hash::{FxHashMap, FxHashSet};

use self::budget::Budget;
use self::control::LoopState;
use self::header::Signature;
use self::instance::{Duty, Instance, InstanceKey};
use self::items::ModuleScope;
use self::lints::Usage;
use self::overload_set::{Lookup, OverloadSet};
use self::scope::{Local, OpenClosure, Scope};
use crate::eval::{Frame, Stop};
use crate::tree::{Expr, LocalId};
use crate::types::{Argument, Type};
use crate::value::Shared;
use crate::{Index, Options, limits};

/// A declared item. One that is declared in a body has the constants around it as its `environment`.
pub struct Def {
    pub item: Arc<ast::Item>,
    pub module: FileId,
    environment: Scope,
    /// The block that it stands in, if it is not at the top level.
    block: Option<Span>,
}

/// A generic item with its generics' values.
type Applied = (Shared<Def>, Vec<Argument>);

/// In the tables of what has been worked out, `None` marks work that is under way.
pub struct Checker {
    pub modules: Modules,
    options: Options,
    scopes: Vec<ModuleScope>,
    constants: FxHashMap<Shared<Def>, Option<Expr>>,
    types: FxHashMap<Applied, Option<Type>>,
    signatures: FxHashMap<Shared<Def>, Option<Arc<Signature>>>,
    overload_sets: FxHashMap<Lookup, Arc<OverloadSet>>,
    /// The launch is part of the key only where the instance looked at it.
    instances: FxHashMap<(InstanceKey, Option<Launch>), Option<Arc<Instance>>>,
    kernels: FxHashMap<Applied, Arc<CompiledKernel>>,
    running_factories: Vec<InstanceKey>,
    /// How many bodies are being checked, each for the one before.
    depth: usize,
    budget: Budget,
    /// Whether the host has asked for a kernel yet.
    has_served: bool,
    usages: FxHashMap<Span, Usage>,
    findings: Vec<Finding>,
    has_errors: bool,
    pub index: Index,
    /// The place in `index.names` of each name, and of the field that a shorthand such as `Point { x }` also is.
    indexed_names: FxHashMap<(Span, bool), usize>,
}

/// The launch form of the kernel that some code is checked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Launch {
    Unknown,
    Flat,
    Blocks([u32; 3]),
}

/// A diagnostic on its way out through the calls that led to it.
#[derive(Clone, Debug)]
pub struct Finding {
    pub diagnostic: Diagnostic,
    /// The parameter whose argument is to blame.
    param: Option<usize>,
    /// Whether the standard library asked for it in so many words.
    required: bool,
    /// How many calls it has passed.
    distance: usize,
}

impl From<Diagnostic> for Finding {
    fn from(diagnostic: Diagnostic) -> Finding {
        Finding { diagnostic, param: None, required: false, distance: 0 }
    }
}

pub struct Body<'c> {
    checker: &'c mut Checker,
    module: FileId,
    scope: Scope,
    locals: Vec<Local>,
    indexed: FxHashSet<LocalId>,
    launch: Launch,
    uses_launch: bool,
    /// How many extents `threads` has, in a flat kernel's own body.
    tid_rank: Option<usize>,
    /// Whether some constants are unknown, as they are where a generic item is defined.
    tentative: bool,
    mode: Mode,
    /// The values of a factory's locals.
    frame: Frame,
    /// Why a running factory has left its current statements.
    flow: Option<Stop>,
    /// What `return` takes. A closure may not know yet.
    result: Option<Type>,
    loops: Vec<LoopState>,
    closures: Vec<OpenClosure>,
    /// How many `if`s on constants have been met.
    constant_ifs: usize,
    /// How many expressions took too long to tell whether they are constants.
    failed_trials: u32,
    /// Whether this is a branch of an `if` on an unknown constant, or comes after one that leaves.
    undecided: bool,
    /// The longest chain of calls that starts here.
    height: usize,
    /// The target of the `+=` or its kin whose operator is being checked.
    updated: Option<Span>,
    allows_unused: bool,
    /// Whether the editor's index hears of this body.
    indexes: bool,
    findings: Vec<Finding>,
    reported: FxHashSet<(Span, Code)>,
    /// How many errors have been met, repeated ones too.
    errors: usize,
    duties: Vec<(usize, Duty)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Function,
    /// A factory where it is defined: its locals are unknown constants.
    FactoryDefinition,
    /// A factory that is called: each statement runs as soon as it is checked, within this many steps in all.
    FactoryRun {
        steps: u64,
    },
}

impl Def {
    pub fn function(&self) -> Option<&ast::Function> {
        if let ast::ItemKind::Function(function) = &self.item.kind { Some(function) } else { None }
    }

    /// A `fn`, a factory too.
    pub fn is_function(&self) -> bool {
        self.function().is_some_and(|function| function.launch.is_none())
    }

    /// A declared or a bound kernel.
    pub fn is_kernel(&self) -> bool {
        matches!(self.item.kind, ast::ItemKind::Binding { .. }) || self.function().is_some_and(|f| f.launch.is_some())
    }

    pub fn is_factory(&self) -> bool {
        let result = self.function().and_then(|function| function.result.as_ref());
        self.is_function() && matches!(result, Some(ast::Type { kind: ast::TypeKind::Kernel, .. }))
    }

    pub fn name(&self) -> &str {
        self.item.name().map_or("", |name| &name.text)
    }

    /// The span of its name.
    pub fn span(&self) -> Span {
        self.item.name().map_or(self.item.span, |name| name.span)
    }

    pub fn generics(&self) -> &[ast::Generic] {
        match &self.item.kind {
            ast::ItemKind::Alias { generics, .. } | ast::ItemKind::Struct { generics, .. } => generics,
            ast::ItemKind::Function(function) => &function.generics,
            _ => &[],
        }
    }
}

impl Checker {
    pub fn new(modules: Modules, options: Options) -> Checker {
        let findings: Vec<Finding> = modules.diagnostics.iter().cloned().map(Finding::from).collect();
        let mut checker = Checker {
            has_errors: findings.iter().any(|finding| finding.diagnostic.is_error()),
            findings,
            modules,
            options,
            scopes: Vec::new(),
            constants: FxHashMap::default(),
            types: FxHashMap::default(),
            signatures: FxHashMap::default(),
            overload_sets: FxHashMap::default(),
            instances: FxHashMap::default(),
            kernels: FxHashMap::default(),
            running_factories: Vec::new(),
            depth: 0,
            budget: Budget::default(),
            has_served: false,
            usages: FxHashMap::default(),
            index: Index::default(),
            indexed_names: FxHashMap::default(),
        };
        checker.collect_items();
        checker
    }

    pub fn is_standard(&self, file: FileId) -> bool {
        self.modules.sources.file(file).standard
    }

    pub fn has_errors(&self) -> bool {
        self.has_errors
    }

    pub fn wants_index(&self) -> bool {
        self.options.index
    }

    pub fn publish(&mut self, findings: impl IntoIterator<Item = impl Into<Finding>>) {
        for finding in findings.into_iter().map(Into::into) {
            self.has_errors |= finding.diagnostic.is_error();
            self.findings.push(finding);
        }
    }

    /// All that was found since the last call, in source order. Of equal findings, the most direct one stays.
    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        self.has_errors = false;
        let mut findings = std::mem::take(&mut self.findings);
        findings.retain(|finding| !self.modules.follows_from_syntax_error(&finding.diagnostic));
        findings.sort_by_key(|finding| (finding.diagnostic.primary.span, finding.diagnostic.code, finding.distance));
        findings.dedup_by_key(|finding| (finding.diagnostic.primary.span, finding.diagnostic.code));
        findings.into_iter().map(|finding| finding.diagnostic).collect()
    }

    /// A body in the scope of a module.
    pub fn body_in(&mut self, module: FileId) -> Body<'_> {
        self.depth += 1;
        Body {
            checker: self,
            module,
            scope: Scope::default(),
            locals: Vec::new(),
            indexed: FxHashSet::default(),
            launch: Launch::Unknown,
            uses_launch: false,
            tid_rank: None,
            tentative: false,
            mode: Mode::Function,
            frame: Frame::default(),
            flow: None,
            result: None,
            loops: Vec::new(),
            closures: Vec::new(),
            constant_ifs: 0,
            failed_trials: 0,
            undecided: false,
            height: 0,
            updated: None,
            allows_unused: false,
            indexes: true,
            findings: Vec::new(),
            reported: FxHashSet::default(),
            errors: 0,
            duties: Vec::new(),
        }
    }

    /// A body in the scope of an item, with its generics bound to `arguments`.
    fn body_of(&mut self, def: &Def, arguments: &[Argument]) -> Body<'_> {
        let mut body = self.body_in(def.module);
        body.scope = def.environment.clone();
        body.tentative = body.scope.tentative || arguments.iter().any(Argument::is_unknown);
        body.allows_unused = body.scope.allows_unused || def.item.attribute("allow").is_some();
        def.generics().iter().zip(arguments).for_each(|(generic, argument)| body.declare_generic(generic, argument));
        body
    }
}

impl Drop for Body<'_> {
    fn drop(&mut self) {
        self.checker.depth -= 1;
    }
}

impl Body<'_> {
    fn is_standard(&self) -> bool {
        self.checker.is_standard(self.module)
    }

    fn text(&self, span: Span) -> &str {
        self.checker.modules.sources.text(span)
    }

    /// Source text for a message: on one line, without comments, and with single spaces.
    fn spelt(&self, span: Span) -> String {
        kern_grammar::one_line(self.text(span))
    }

    fn report(&mut self, finding: impl Into<Finding>) {
        let finding = finding.into();
        self.errors += usize::from(finding.diagnostic.is_error());
        let wanted = finding.diagnostic.is_error() || !self.is_standard();
        if wanted && self.reported.insert((finding.diagnostic.primary.span, finding.diagnostic.code)) {
            self.findings.push(finding);
        }
    }

    /// Reports an error, and gives the expression that stands in for what was wrong.
    fn fail(&mut self, diagnostic: Diagnostic) -> Expr {
        let span = diagnostic.primary.span;
        self.report(diagnostic);
        Expr::error(span)
    }

    fn error(&mut self, code: Code, span: Span, message: impl Into<String>) -> Expr {
        self.fail(Diagnostic::new(code, span, message))
    }

    /// The type that an expression would have in this context. Nothing is reported of it.
    fn rehearse(&mut self, expr: &ast::Expr, hint: &Type) -> Type {
        let (findings, reported) = (self.take_findings(), std::mem::take(&mut self.reported));
        let (errors, indexes) = (self.errors, std::mem::take(&mut self.indexes));
        let ty = self.expr(expr, hint).ty;
        (self.findings, self.reported, self.errors, self.indexes) = (findings, reported, errors, indexes);
        ty
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    /// Ends a body that nothing calls, so that its findings are final.
    pub fn publish(mut self) {
        let findings = self.take_findings();
        self.checker.publish(findings);
    }

    /// Whether this may ask for another body to be checked and kept; if not, it says so.
    fn may_descend(&mut self, span: Span) -> bool {
        let made = self.checker.instances.len() + self.checker.types.len();
        if !self.checker.budget.admits_instances(made) {
            let message =
                format!("the program passes the limit of {} instances of functions and types", limits::INSTANCES);
            self.error(Code::Limit, span, message);
            return false;
        }
        self.may_nest(span)
    }

    /// Whether calls may go one deeper; if not, it says so.
    fn may_nest(&mut self, span: Span) -> bool {
        let is_shallow = self.checker.depth.max(self.height) < limits::CALL_DEPTH;
        if !is_shallow {
            let message = format!("calls and definitions are nested past the limit of {}", limits::CALL_DEPTH);
            self.error(Code::Limit, span, message);
        }
        is_shallow
    }
}
