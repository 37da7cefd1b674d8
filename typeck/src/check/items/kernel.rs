//! Kernels: as values, their bindings and keys, and their instances.

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};
use kern_ir::{self as ir, Constant, Form, Node, Scalar, Symbol};

use super::formula::{Operand, Terms};
use super::header::{GenericKind, ParamPattern, Signature};
use super::instance::Slot;
use super::params::Header;
use crate::check::scope::{Binding, Meaning};
use crate::check::{Body, Checker, Def, Finding};
use crate::kernel::{CheckedKernel, KernelValue, LaunchForm, TypedKernel, Unproved, key_error};
use crate::limits;
use crate::tree::{Builtin, Expr, Pattern};
use crate::types::{Bound, GenericArg, Type};
use crate::value::{Shared, Value};

/// Which parameters are given, for each combination of the optional ones. In the first, all are.
fn combinations(def: &Def) -> Vec<Vec<Slot>> {
    let params = def.function().map_or(&[][..], |function| &function.params);
    let mut all = vec![vec![Slot::Given(None); params.len()]];
    for at in (0..params.len()).filter(|at| params[*at].optional).take(limits::OPTIONAL_PARAMETERS) {
        let count = all.len();
        all.extend_from_within(..);
        all[count..].iter_mut().for_each(|slots| slots[at] = Slot::Absent);
    }
    all
}

impl Checker {
    /// The kernel with the defaults of its open generics, if that leaves none open.
    pub fn default_instance(&mut self, value: &KernelValue) -> Option<KernelValue> {
        let mut value = value.clone();
        self.fill_defaults(&value.def, &mut value.arguments);
        value.is_concrete().then_some(value)
    }

    /// Checks a concrete kernel.
    pub fn checked(&mut self, value: &KernelValue) -> Shared<CheckedKernel> {
        self.kernel(&value.def, &value.arguments.iter().flatten().cloned().collect::<Vec<_>>())
    }

    fn kernel(&mut self, def: &Shared<Def>, arguments: &[GenericArg]) -> Shared<CheckedKernel> {
        self.in_mode(def.is_reproducible(), |checker| checker.kernel_in_mode(def, arguments))
    }

    pub(super) fn kernel_in_mode(&mut self, def: &Shared<Def>, arguments: &[GenericArg]) -> Shared<CheckedKernel> {
        let applied = ((def.clone(), arguments.to_vec()), self.is_reproducible);
        if let Some(checked) = self.kernels.get(&applied) {
            return checked.clone();
        }
        let checked = match &def.derived {
            Some(derived) => self.check_gradient(derived, arguments),
            None => self.check_kernel(def, arguments, &[]),
        };
        self.kernels.insert(applied, checked.clone());
        checked
    }

    /// `passed` has a host function's static parameters, if it has any and is called.
    pub(super) fn check_kernel(
        &mut self,
        def: &Shared<Def>,
        arguments: &[GenericArg],
        passed: &[Slot],
    ) -> Shared<CheckedKernel> {
        let (mut key, mut findings, mut variants) = (None, Vec::new(), Vec::new());
        for slots in combinations(def) {
            let mut body = self.body_of(def, arguments);
            body.host.slots = passed.to_vec();
            key = body.key_attribute(def);
            let mut typed = body.typed_kernel(def, &slots);
            findings.extend(body.take_findings());
            drop(body);
            if let Some(typed) = &mut typed {
                typed.closures = self.specialise_closures(&typed.typed_fn, typed.launch);
                typed.definitions = self.definitions();
                typed.backward = self.supplied(def, arguments, &typed.types);
            }
            variants.push(typed);
            if findings.iter().any(|finding| finding.diagnostic.is_error()) {
                break;
            }
        }
        let typed = variants.into_iter().collect::<Option<Vec<_>>>().map(|mut others| {
            let first = others.remove(0);
            TypedKernel { others, ..first }
        });
        Shared::new(CheckedKernel { typed, key, findings })
    }

    /// Checks one instance of a kernel, and asks for it to be lowered.
    fn kernel_to_prove(&mut self, def: &Shared<Def>, arguments: &[GenericArg], binding: Option<Span>) -> Vec<Finding> {
        let kernel = self.kernel(def, arguments);
        let binding = binding
            .filter(|_| def.derived.is_none())
            .map(|span| (span, format!("in this instance of `{}`", def.name())));
        self.unproved.push(Unproved { kernel: kernel.clone(), binding });
        kernel.findings.clone()
    }

    /// Checks a kernel where it is defined. The instance that is `judged` is lowered too, for the uniformity proof.
    pub(crate) fn define_kernel(
        &mut self,
        signature: &Signature,
        generics: &[GenericArg],
        judged: bool,
    ) -> Vec<Finding> {
        let is_open = |generic: &GenericKind| matches!(generic, GenericKind::Type(Bound::ANY, _));
        let is_real = judged && !generics.iter().any(GenericArg::is_unknown);
        if is_real && !signature.generics.iter().any(is_open) {
            return self.kernel_to_prove(&signature.def, generics, None);
        }
        let mut body = self.body_of(&signature.def, generics);
        body.key_attribute(&signature.def.item);
        let slot = |param: &ParamPattern| if param.optional { Slot::Unknown } else { Slot::Given(None) };
        body.typed_kernel(&signature.def, &signature.params.iter().map(slot).collect::<Vec<_>>());
        let mut findings = body.take_findings();
        drop(body);
        if judged && !is_real {
            let is_type = |argument: &&GenericArg| matches!(argument, GenericArg::Type(ty) if !ty.is_stand_in());
            let mut defaults = generics.iter().map(|argument| Some(argument).filter(is_type).cloned()).collect();
            self.fill_defaults(&signature.def, &mut defaults);
            if let Some(defaults) = defaults.into_iter().collect::<Option<Vec<_>>>() {
                findings.extend(self.kernel_to_prove(&signature.def, &defaults, None));
            }
        }
        if is_real {
            let real = |(generic, argument): (&GenericKind, &GenericArg)| {
                if is_open(generic) { GenericArg::Type(Scalar::F32.into()) } else { argument.clone() }
            };
            let generics: Vec<_> = signature.generics.iter().zip(generics).map(real).collect();
            findings.extend(self.kernel_to_prove(&signature.def, &generics, None));
        }
        findings
    }
}

impl Body<'_> {
    /// The kernels that a declaration or a binding stands for. A binding with errors has none.
    pub(crate) fn constant_or_kernel(&mut self, def: &Shared<Def>, span: Span) -> Vec<KernelValue> {
        if def.function().is_some() {
            return vec![KernelValue::of(def)];
        }
        match self.constant_item(def, span).value() {
            Some(Value::Kernel(bound)) => bound.overloads(),
            _ => Vec::new(),
        }
    }

    /// The kernels that a path may mean, among those of its name.
    pub(crate) fn kernel_values(&mut self, defs: &[Shared<Def>], path: &ast::Path) -> Vec<KernelValue> {
        let explicit = self.explicit_generics(&path.generics);
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        let named = |def| self.constant_or_kernel(def, path.span).into_iter().map(move |value| (def, value));
        for (def, value) in defs.iter().flat_map(named).collect::<Vec<_>>() {
            let value = match value {
                value if explicit.is_empty() => value,
                value
                    if value.arguments.iter().all(Option::is_none)
                        && (def.function().is_some() || !value.is_concrete()) =>
                {
                    let Some(signature) = self.signature(&value.def, path.span) else { continue };
                    match self.spelt_generics(&signature, &explicit, path.span) {
                        Ok(arguments) => KernelValue { arguments, ..value },
                        Err(error) => {
                            errors.push(*error);
                            continue;
                        }
                    }
                }
                _ => {
                    let message = format!("`{}` takes no generic arguments", def.name());
                    errors.push(Diagnostic::new(Code::Arguments, path.span, message));
                    continue;
                }
            };
            values.push(value);
        }
        errors.into_iter().take(usize::from(values.is_empty())).for_each(|error| self.report(error));
        self.note(path.last().span, values.first().map(|value| value.name().1), NameKind::Kernel, None);
        values
    }

    pub(crate) fn kernel_path(&mut self, defs: &[Shared<Def>], path: &ast::Path) -> Expr {
        let mut values = self.kernel_values(defs, path);
        if values.iter().any(KernelValue::is_concrete) {
            values.retain(KernelValue::is_concrete);
        }
        if values.len() > 1 {
            let error = Diagnostic::new(
                Code::Ambiguous,
                path.span,
                format!("several kernels are named `{}`", path.last().text),
            );
            return self.fail(
                values
                    .iter()
                    .fold(error, |error, value| error.label(value.def.span(), "a candidate"))
                    .help("give them different names"),
            );
        }
        values.pop().map_or(Expr::error(path.span), |value| {
            Expr::known(Value::Kernel(Shared::new(value)), Type::Kernel, path.span)
        })
    }

    /// The value of an item's `#[name]`.
    pub(crate) fn key_attribute(&mut self, item: &ast::Item) -> Option<String> {
        let [argument] = item.attribute("name")?.arguments.as_slice() else { return None };
        let key = self.expect(argument, &Type::Str);
        let key = self.require_constant(&key, "a kernel's name").as_str()?.to_owned();
        key_error(&key).map(|problem| self.error(Code::BadKey, argument.span, problem)).is_none().then_some(key)
    }

    /// `kernel NAME = EXPR;`
    pub(crate) fn kernel_binding(
        &mut self,
        item: &ast::Item,
        name: &ast::Name,
        value: &ast::Expr,
        top_level: bool,
    ) -> Expr {
        let (key, expr) = (self.key_attribute(item), self.expect(value, &Type::Kernel));
        let Value::Kernel(kernel) = self.require_constant(&expr, "a kernel") else {
            return if self.tentative {
                Expr::known(Value::Unknown, Type::Kernel, expr.span)
            } else {
                Expr { ty: Type::Kernel, ..Expr::error(expr.span) }
            };
        };
        let mut kernel = KernelValue::clone(&kernel);
        if !top_level {
            kernel.binding = kernel.binding.filter(|_| key.is_none());
            kernel.renamed = key.or(kernel.renamed);
        } else {
            kernel.binding = Some((name.clone(), key));
            for overload in kernel.overloads() {
                let Some(instance) = self.checker.default_instance(&overload) else { continue };
                let arguments: Vec<_> = instance.arguments.into_iter().flatten().collect();
                let findings = self.checker.kernel_to_prove(&overload.def, &arguments, Some(value.span));
                self.inherit(&findings, &overload.def, &[], value.span);
            }
        }
        Expr::known(Value::Kernel(Shared::new(kernel)), Type::Kernel, expr.span)
    }

    fn typed_kernel(&mut self, def: &Def, slots: &[Slot]) -> Option<TypedKernel> {
        let (function, slots) = self.without_static_params(def.function()?, slots);
        let (function, slots) = (&*function, &slots[..]);
        let launch = function.launch.as_ref()?;
        if let Some(extra) = function.params.iter().filter(|param| param.optional).nth(limits::OPTIONAL_PARAMETERS) {
            let limit = limits::OPTIONAL_PARAMETERS;
            self.error(Code::Limit, extra.span, format!("this kernel passes the limit of {limit} optional parameters"));
        }
        self.tentative |= slots.contains(&Slot::Unknown);
        let mut header = self.declare_params(function.into(), slots);
        self.mark_sole_lengths(function);
        for dim in &header.dims[header.given_dims..] {
            let name = self.locals[dim.0].name.clone();
            self.bind(&name, Binding::new(name.span, NameKind::Dimension, Meaning::Absent));
        }
        let signature = self.kernel_signature(function, launch, slots, &mut header);
        let hints = self.tile_hints(&def.item);
        if let Some(result) = &function.result {
            let what = if def.is_test() { "test" } else { "host function" };
            self.report(
                Diagnostic::new(Code::BadSignature, result.span, format!("a {what} returns nothing"))
                    .help("write its results to an `out` array"),
            );
        }
        self.tid_rank = match &launch.form {
            ast::Form::Threads(extents) => Some(extents.len()),
            ast::Form::Blocks { .. } | ast::Form::Tiles(_) | ast::Form::Host | ast::Form::Single => None,
            ast::Form::Error => Some(0),
        };
        self.result = Some(Type::unit());
        let prologue = header.prologue.clone();
        // A combination that `requires` rules out may use what it lacks.
        let never_runs = |(signature, _): &(ir::Signature, _)| {
            signature.requires.is_some_and(|term| signature.formulas.node(term) == Node::Const(Constant::FALSE))
        };
        if !(slots.contains(&Slot::Absent) && signature.as_ref().is_some_and(never_runs)) {
            header.prologue.push(self.expect_block(&function.body, &Type::unit()));
        }
        let (signature, fills) = signature?;
        let mut signature = ir::Signature { key: def.name().to_owned(), doc: def.item.doc.clone(), ..signature };
        if self.host.is_host {
            signature.make_host();
        }
        let types = header.params.iter().map(|param| self.locals[param.local.0].ty.clone()).collect();
        let typed_fn = self.typed_fn(header.params, Expr::block(header.prologue, function.body.span), 0);
        let unchecked = def.item.attribute("unchecked").is_some();
        (!typed_fn.failed).then_some(TypedKernel {
            typed_fn,
            signature,
            types,
            prologue,
            fills,
            others: Vec::new(),
            launch: self.launch,
            hints,
            unchecked,
            name: def.span(),
            tentative: self.tentative,
            closures: Default::default(),
            definitions: None,
            callee: Default::default(),
            backward: None,
            gradient: None,
        })
    }

    fn kernel_signature(
        &mut self,
        function: &ast::Function,
        launch: &ast::Launch,
        slots: &[Slot],
        header: &mut Header,
    ) -> Option<(ir::Signature, Vec<(usize, Expr)>)> {
        let (mut terms, locals) = (Terms::default(), self.in_order_of_mention(&header.dims, &function.params));
        let dims: Vec<_> = locals.iter().map(|dim| self.locals[dim.0].name.clone()).collect();
        for (at, local) in (0..).zip(&locals) {
            let is_absent = header.dims[header.given_dims..].contains(local);
            terms.locals.insert(*local, if is_absent { Operand::Absent } else { Operand::Symbol(Symbol::Dim(at)) });
        }
        // The launch has solved for these already.
        for (at, local) in locals.iter().enumerate().filter(|(_, dim)| header.solved.contains(dim)) {
            let value = Expr::builtin(Builtin::Input(ir::Input::Dim(at as u32)), Vec::new(), Type::I64, dims[at].span);
            header.prologue.push(Expr::bind(Pattern::Local { local: *local, mutable: false }, value));
        }
        self.lint_dimensions(function, &dims);
        function.params.iter().map(|param| &param.name).chain(&dims).for_each(|name| self.reject_reserved(name));
        let block = self.block_shape(&launch.form);
        self.tentative |= self.launch == LaunchForm::Unknown;
        let names = dims.iter().map(|dim| dim.text.to_string()).collect();
        let boundary = self.boundary(&function.params, slots, &header.shapes, names, &mut terms);
        let extents = match &launch.form {
            ast::Form::Threads(extents) | ast::Form::Tiles(extents) | ast::Form::Blocks { grid: extents, .. } => {
                self.extents(extents, launch.span)
            }
            ast::Form::Host | ast::Form::Single => vec![Expr::int(1, launch.span)],
            ast::Form::Error => Vec::new(),
        };
        let extents: Vec<_> = extents.iter().map(|extent| self.term(extent, &mut terms)).collect();
        let requires = launch.requires.as_ref().map(|condition| {
            let condition = self.expect(condition, &Type::BOOL);
            self.term(&condition, &mut terms)
        });
        let extents: Vec<_> =
            extents.into_iter().collect::<Option<_>>().filter(|extents: &Vec<_>| !extents.is_empty())?;
        let form = match launch.form {
            ast::Form::Blocks { .. } | ast::Form::Tiles(_) => {
                let one = terms.formulas.constant(1i64);
                Form::Blocks { grid: [0, 1, 2].map(|axis| extents.get(axis).copied().unwrap_or(one)), block: block? }
            }
            _ => Form::Flat(extents),
        };
        let (boundary, requires) = (boundary?, requires.map_or(Some(None), |term| term.map(Some))?);
        let (params, dims, formulas) = (boundary.params, boundary.dims, terms.formulas);
        let mut signature = ir::Signature { params, dims, form, requires, formulas, ..ir::Signature::default() };
        signature.set_interface(boundary.interface);
        Some((signature, boundary.fills))
    }

    fn extents(&mut self, extents: &[ast::Expr], span: Span) -> Vec<Expr> {
        if !(1..=3).contains(&extents.len()) {
            self.error(Code::BadSignature, span, "`threads`, `grid` and `block` each take one to three extents");
        }
        let extent = |extent| {
            let extent = self.expr(extent, &Type::I64);
            self.extent(extent)
        };
        extents.iter().map(extent).collect()
    }

    /// Works out the launch form, and gives the block's shape if there is a known one.
    fn block_shape(&mut self, form: &ast::Form) -> Option<[u32; 3]> {
        self.launch = match form {
            ast::Form::Threads(_) | ast::Form::Single => LaunchForm::Flat,
            ast::Form::Tiles(_) => LaunchForm::Tiles,
            ast::Form::Host => LaunchForm::Host,
            ast::Form::Blocks { .. } | ast::Form::Error => LaunchForm::Unknown,
        };
        if self.launch == LaunchForm::Tiles {
            return Some([1; 3]);
        }
        let ast::Form::Blocks { block, .. } = form else { return None };
        let span = block
            .first()
            .zip(block.last())
            .map_or(self.locals.first().map_or_else(Span::default, |local| local.name.span), |(a, b)| {
                a.span.to(b.span)
            });
        let extents = self.extents(block, span);
        let extents: Vec<_> =
            extents.iter().map(|extent| self.require_constant(extent, "the size of a block").as_int()).collect();
        let extents: Vec<_> = extents.into_iter().collect::<Option<_>>()?;
        let threads = extents.iter().fold(1i128, |product, extent| product.saturating_mul(*extent));
        if extents.iter().any(|extent| *extent < 1) || threads > limits::BLOCK_THREADS {
            self.error(
                Code::BadSignature,
                span,
                format!(
                    "a block has 1 to {} threads, not {}",
                    limits::BLOCK_THREADS,
                    extents.iter().map(i128::to_string).collect::<Vec<_>>().join(" x ")
                ),
            );
            return None;
        }
        let shape = [0, 1, 2].map(|axis| extents.get(axis).map_or(1, |extent| *extent as u32));
        self.launch = LaunchForm::Blocks(shape);
        Some(shape)
    }

    fn reject_reserved(&mut self, name: &ast::Name) {
        let Some((_, backend)) = self.checker.options.reserved.iter().find(|(reserved, _)| *reserved == *name.text)
        else {
            return;
        };
        let owner = if backend.is_empty() { "every back end".to_owned() } else { format!("the `{backend}` back end") };
        let error =
            Diagnostic::new(Code::ReservedName, name.span, format!("`{}` is a launch option of {owner}", name.text));
        self.report(
            error
                .here("a kernel's parameter or dimension cannot take this name")
                .help("rename it; locals and a function's parameters may keep it"),
        );
    }
}
