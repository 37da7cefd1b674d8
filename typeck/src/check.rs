//! The checker: from syntax to one typed tree for each instance of a function.
//!
//! A [`Checker`] holds what is known of the whole program, and works each item out when it is first needed. A
//! [`Body`] checks one function, kernel or constant, with its generics bound. There is one way to do that: a generic
//! item is checked where it is defined by binding its generics to each type they admit, and to unknown constants.
//!
//! The work is in `items`, `expr` and `call`. The other modules serve all three.

mod advice;
mod budget;
mod call;
mod expr;
mod findings;
mod index;
mod items;
mod lints;
mod names;
mod reproducible;
mod scope;
mod tiles;
mod wording;

use std::sync::Arc;

use kern_frontend::names::Names;
use kern_frontend::{Code, Modules};
use kern_grammar::{FileId, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use self::budget::Budget;
pub use self::call::builtin::{BUILTINS, BuiltinFunction};
pub use self::call::closure::ClosureSource;
pub use self::call::intrinsic::{Intrinsic, Requirement};
use self::call::overload_set::{Lookup, OverloadSet};
use self::expr::control::LoopState;
pub use self::findings::Finding;
use self::findings::Findings;
pub use self::items::Def;
use self::items::factory::{Factory, Mode};
pub use self::items::header::Signature;
use self::items::host_function::{Host, Launches};
use self::items::instance::{Instance, InstanceKey, Obligation};
use self::lints::Usage;
use self::scope::{Local, OpenClosure, Scope};
use crate::index::Index;
use crate::kernel::{CheckedKernel, LaunchForm, Unproved};
use crate::reproducible::Definitions;
use crate::tree::{Expr, LocalId};
use crate::types::{GenericArg, Type};
use crate::value::Shared;
use crate::{Options, limits};

/// A generic item with its generics' values.
type Applied = (Shared<Def>, Vec<GenericArg>);

/// In the tables of what has been worked out, `None` marks work that is under way.
pub struct Checker {
    pub modules: Modules,
    pub names: Names,
    pub options: Options,
    /// For each module, one for each of its items.
    defs: Vec<Vec<Shared<Def>>>,
    /// Whether the code that is being checked is `#[reproducible]`. That is the last part of the keys below.
    is_reproducible: bool,
    definitions: Definitions,
    constants: FxHashMap<(Shared<Def>, bool), Option<Expr>>,
    types: FxHashMap<Applied, Option<Type>>,
    signatures: FxHashMap<Shared<Def>, Option<Arc<Signature>>>,
    overload_sets: FxHashMap<Lookup, Arc<OverloadSet>>,
    /// The launch is part of the key only where the instance looked at it.
    instances: FxHashMap<(InstanceKey, Option<LaunchForm>, bool), Option<Arc<Instance>>>,
    kernels: FxHashMap<(Applied, bool), Shared<CheckedKernel>>,
    unproved: Vec<Unproved>,
    launches: Launches,
    gradients: items::gradient::Gradients,
    unchecked: Vec<items::backward::Unchecked>,
    /// Whether some closure needs a block but was written outside any kernel.
    has_provisional_closures: bool,
    running_factories: Vec<InstanceKey>,
    /// How many bodies are being checked, each for the one before.
    depth: usize,
    budget: Budget,
    /// Whether the host has asked for a kernel yet.
    has_served: bool,
    usages: FxHashMap<Span, Usage>,
    /// The code that a constant condition has ruled out in some instance.
    untaken: FxHashSet<Span>,
    findings: Vec<Finding>,
    has_errors: bool,
    pub index: Index,
}

/// The state of checking one function, kernel or constant.
pub struct Body<'c> {
    checker: &'c mut Checker,
    module: FileId,
    scope: Scope,
    locals: Vec<Local>,
    indexed: FxHashSet<LocalId>,
    launch: LaunchForm,
    uses_launch: bool,
    /// How many extents `threads` has, in a flat kernel's own body.
    tid_rank: Option<usize>,
    /// Whether some constants are unknown, as they are where a generic item is defined.
    tentative: bool,
    factory: Factory,
    host: Host,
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
    findings: Findings,
    obligations: Vec<(usize, Obligation)>,
}

impl Checker {
    pub fn new(modules: Modules, options: Options) -> Checker {
        let (names, errors) = Names::resolve(&modules);
        let findings: Vec<Finding> = modules.diagnostics.iter().cloned().chain(errors).map(Finding::from).collect();
        let mut checker = Checker {
            has_errors: findings.iter().any(|finding| finding.diagnostic.is_error()),
            findings,
            defs: items::defs(&modules),
            modules,
            names,
            options,
            is_reproducible: false,
            definitions: Definitions::default(),
            constants: FxHashMap::default(),
            types: FxHashMap::default(),
            signatures: FxHashMap::default(),
            overload_sets: FxHashMap::default(),
            instances: FxHashMap::default(),
            kernels: FxHashMap::default(),
            unproved: Vec::new(),
            gradients: Default::default(),
            unchecked: Vec::new(),
            launches: Launches::default(),
            has_provisional_closures: false,
            running_factories: Vec::new(),
            depth: 0,
            budget: Budget::default(),
            has_served: false,
            usages: FxHashMap::default(),
            index: Index::default(),
            untaken: FxHashSet::default(),
        };
        checker.track_imports();
        checker
    }

    pub fn is_standard(&self, file: FileId) -> bool {
        self.modules.sources.file(file).standard
    }

    /// The kernels that should be lowered, so that all their errors are found.
    pub fn take_unproved(&mut self) -> Vec<Unproved> {
        std::mem::take(&mut self.unproved)
    }

    /// A body in the scope of a module.
    fn body_in(&mut self, module: FileId) -> Body<'_> {
        self.depth += 1;
        Body {
            checker: self,
            module,
            scope: Scope::default(),
            locals: Vec::new(),
            indexed: FxHashSet::default(),
            launch: LaunchForm::Unknown,
            uses_launch: false,
            tid_rank: None,
            tentative: false,
            factory: Factory::default(),
            host: Host::default(),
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
            findings: Findings::default(),
            obligations: Vec::new(),
        }
    }

    /// A body in the scope of an item, with its generics bound to `arguments`.
    fn body_of(&mut self, def: &Def, arguments: &[GenericArg]) -> Body<'_> {
        let mut body = self.body_in(def.module);
        body.scope = def.environment.clone();
        body.tentative = body.scope.tentative || arguments.iter().any(GenericArg::is_unknown);
        body.allows_unused = body.scope.allows_unused || def.allows("unused");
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

    /// Whether this may ask for another body to be checked and kept; if not, it says so.
    fn may_descend(&mut self, span: Span) -> bool {
        self.may_instantiate(self.checker.instance_count(), span) && self.may_nest(span)
    }

    fn may_instantiate(&mut self, made: usize, span: Span) -> bool {
        if !self.checker.budget.admits_instances(made) {
            let message =
                format!("the program passes the limit of {} instances of functions and types", limits::INSTANCES);
            self.error(Code::Limit, span, message);
            return false;
        }
        true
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
