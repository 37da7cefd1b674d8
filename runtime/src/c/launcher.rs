//! A host program printed as a C function.

use std::rc::Rc;

use kern_ir::interface::Layout;
use kern_ir::{Formulas, Node, Signature, Symbol, Term};

use super::prototype::{Prototype, stride};
use super::{Structs, string, terms};
use crate::host::{
    AddressCheck, AddressRule, Field, Guard, HostArray, HostProgram, Role, ShapeRule, Step, TermCheck, TermRule,
};
use crate::plan::{parts_of, pattern, symbols_of};

/// Writes one launcher. After [`Launcher::new`] the code so far has made every check, and these are in scope:
///
/// | name | type | what |
/// |---|---|---|
/// | `p0`, `p1`, ... | as in the header | the flat parameters; a value array is a pointer |
/// | `d0`, `d1`, ... | `int64_t` | the dimensions |
/// | the launch option | as given | under its own name |
/// | `bytes0`, ... | `int64_t` | the size of each array parameter |
/// | `extents` | `int64_t[3]` | those of `threads` or of the grid, with 1 for the rest |
/// | `count` | `int64_t` | their product |
///
/// The back end adds its fills and its [launch](Launcher::launch).
pub struct Launcher<'a> {
    signature: &'a Signature,
    program: Rc<HostProgram>,
    symbol: String,
    prototype: Prototype,
    /// The launcher of the kernel that makes the computed fills.
    fill: Option<String>,
    is_weak: bool,
    code: String,
    /// The terms that are in scope.
    defined: Vec<Term>,
}

/// The C variable of a field.
fn variable(field: &Field) -> String {
    match field.role {
        Role::Extent(axis) => format!("extents[{axis}]"),
        Role::Count => "count".to_owned(),
        Role::Value(param) | Role::Address(param) => format!("p{param}"),
        Role::Bytes(param) => format!("bytes{param}"),
        Role::Dim(dim) => format!("d{dim}"),
    }
}

/// Whether the variable points at the field's scalars, as that of a value array does.
fn is_indirect(field: &Field) -> bool {
    !field.is_address() && !field.element.shape.is_empty()
}

impl<'a> Launcher<'a> {
    /// `option` declares the last parameter, as in `int workers`.
    pub fn new(signature: &'a Signature, symbol: &str, option: &str) -> Launcher<'a> {
        Launcher::of(signature, symbol, None, option, None)
    }

    pub(super) fn of(
        signature: &'a Signature,
        symbol: &str,
        structs: Option<&Structs>,
        option: &str,
        fill: Option<&str>,
    ) -> Launcher<'a> {
        let program = Rc::new(HostProgram::new(signature));
        Launcher::with(signature, symbol, Prototype::new(&program, structs, option), program, fill)
    }

    pub(super) fn with(
        signature: &'a Signature,
        symbol: &str,
        prototype: Prototype,
        program: Rc<HostProgram>,
        fill: Option<&str>,
    ) -> Launcher<'a> {
        let (code, unpacking) = (format!("{} {{\n", prototype.head(symbol)), prototype.unpacking(&program));
        let (symbol, fill, defined) = (symbol.to_owned(), fill.map(str::to_owned), Vec::new());
        let mut launcher =
            Launcher { signature, program: program.clone(), symbol, prototype, fill, is_weak: false, code, defined };
        launcher.push(&unpacking);
        program.steps.iter().for_each(|step| launcher.step(step));
        launcher
    }

    /// Whether another module may define it too. See [`module_support`](super::module_support).
    pub fn weak(mut self, is_weak: bool) -> Launcher<'a> {
        self.is_weak = is_weak;
        self
    }

    /// The line for the header.
    pub fn declaration(&self) -> String {
        self.prototype.declaration(&self.symbol)
    }

    /// Appends lines to the body, each with one more level of indentation.
    pub fn push(&mut self, lines: &str) {
        lines.lines().for_each(|line| self.code.extend(["    ", line, "\n"]));
    }

    /// Defines a term of formulas that start with the signature's own, and gives its variable: a `kern_term` that
    /// is `KERN_NONE` if it has no value. A guard holds if its variable `== 1`.
    ///
    /// For an entry's own terms, call this inside [`Launcher::scope`], since entries number them alike.
    pub fn term(&mut self, formulas: &Formulas, term: Term) -> String {
        for part in parts_of(formulas, &[term]) {
            if !self.defined.contains(&part) {
                self.code.push_str(&terms::definition(formulas, part));
                self.defined.push(part);
            }
        }
        terms::name(term)
    }

    /// Writes a C block, whose terms are forgotten after it.
    pub fn scope(&mut self, write: impl FnOnce(&mut Self)) {
        self.block("", write);
    }

    /// Each `out` parameter that has a fill, with the bytes of one element.
    pub fn fills(&self) -> Vec<(usize, Vec<u8>)> {
        self.program.fills(self.signature).map(|(array, element)| (array.param, pattern(element))).collect()
    }

    /// Makes the fills, for arrays on the host.
    pub fn fill_on_host(&mut self) {
        self.fill_with(|arguments| format!("kern_fill({arguments});"));
    }

    /// Makes the fills. `call` gives the statement for the arguments `array, bytes, element, size`.
    pub fn fill_with(&mut self, call: impl Fn(&str) -> String) {
        for (param, element) in self.fills() {
            self.push(&call(&format!("p{param}, bytes{param}, {}, {}", string(&element), element.len())));
        }
        if let Some(fill) = &self.fill {
            self.push(&format!("const int filled = {};\nif (filled != 0) return filled;", self.prototype.call(fill)));
        } else if self.program.interface().fill.is_some() && !self.prototype.is_flat {
            self.push("return kern_fail(4, \"this back end's export cannot compute a fill\");");
        }
    }

    /// Returns 0 from an empty launch, and else runs the first entry whose guard holds, as [`crate::Plan::choose`] does.
    /// `run` writes that, and must return. The code goes on if no guard holds.
    pub fn launch<'e, T>(
        &mut self,
        entries: impl IntoIterator<Item = (Guard<'e>, T)>,
        mut run: impl FnMut(&mut Self, T),
    ) {
        self.push("if (count == 0) return 0;");
        for (Guard { formulas, condition }, entry) in entries {
            let Some(condition) = condition else { return self.scope(|launcher| run(launcher, entry)) };
            self.scope(|launcher| {
                let test = format!("if ({} == 1) ", launcher.term(formulas, condition));
                launcher.block(&test, |launcher| run(launcher, entry));
            });
        }
    }

    /// The C of each of the launch's [words](crate::Plan::words), as a `uint64_t`.
    pub fn words(&self) -> Vec<String> {
        let words = |field: &Field| match variable(field) {
            name if field.is_address() => vec![format!("(uintptr_t){name}")],
            name if is_indirect(field) => {
                (0..field.slots().len()).map(|item| format!("kern_word({name} + {item}, sizeof *{name})")).collect()
            }
            name => vec![format!("kern_word(&{name}, sizeof {name})")],
        };
        self.program.slots().fields().iter().flat_map(words).collect()
    }

    /// The C of a `void*` to the scalars of each of the [arguments](crate::host::Slots::arguments).
    pub fn argument_pointers(&self) -> Vec<String> {
        let pointer = |field: &Field| match variable(field) {
            // Its pointer may be null, and one scalar is read all the same.
            _ if field.slots().is_empty() => "&count".to_owned(),
            name if is_indirect(field) => format!("(void*){name}"),
            name => format!("&{name}"),
        };
        self.program.slots().arguments().map(pointer).collect()
    }

    /// The whole definition.
    pub fn finish(self) -> String {
        format!("KERN_API {}{}", if self.is_weak { "KERN_WEAK " } else { "" }, self.into_function())
    }

    pub(super) fn into_function(self) -> String {
        self.code + "}\n"
    }

    fn block(&mut self, head: &str, write: impl FnOnce(&mut Self)) {
        let (outer, known) = (std::mem::take(&mut self.code), self.defined.len());
        write(self);
        let inner = std::mem::replace(&mut self.code, outer);
        self.defined.truncate(known);
        self.push(&format!("{head}{{\n{inner}}}"));
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Take { param } => self.take(param),
            Step::Dim { dim, .. } => {
                let (name, key) = (&self.signature.dims[dim], &self.signature.key);
                let message = format!("the dimension `{name}` of `{key}` is negative: ");
                self.refuse(&format!("d{dim} < 0"), &message, &[("", format!("d{dim}"))]);
            }
            // Each term is defined where it is first used, and strides are read once the shape is known.
            Step::Evaluate | Step::Strides { .. } => {}
            Step::Alias { array, of } => {
                let [own, of] = [array, of].map(|array| self.program.arrays[array].param);
                self.push(&format!(
                    "char* p{own} = (char*)p{of};\n__attribute__((unused)) int64_t bytes{own} = bytes{of};"
                ));
            }
            Step::Require(check) => self.require(check),
            Step::Shape(ref rule) => self.size(rule),
            Step::RequireAddress(check) => self.require_address(check),
            Step::Extents(ref terms) => {
                let mut extents = self.lengths(terms);
                extents.resize(3, "1".to_owned());
                self.push(&format!("const int64_t extents[3] = {{{}}};", extents.join(", ")));
                self.push("int64_t count = kern_product(extents, 3);");
                self.refuse("count < 0", &self.program.count_refusal(None), &[]);
            }
            Step::Fill { .. } | Step::Launch => {}
        }
    }

    /// The prototype has checked the types.
    fn take(&mut self, param: usize) {
        let (element, interface) = (&self.signature.params[param].element, self.program.interface());
        let part = &interface.parts[param];
        let is_argument =
            !part.is_optional && interface.params.iter().any(|it| it.parts.start == param && it.ty.record().is_none());
        match self.program.array_of(param) {
            Some(_) if self.program.is_passed(param) || part.alias_of.is_some() => {}
            Some(_) => self.push(&format!("__attribute__((unused)) int64_t bytes{param} = 0;")),
            None if element.shape.is_empty() || element.count() == 0 || !is_argument => {
                self.push(&format!("(void)p{param};"))
            }
            None => self.refuse(&format!("!p{param}"), &self.program.null_refusal(param), &[]),
        }
    }

    fn require(&mut self, check: TermCheck) {
        let value = self.term(&self.signature.formulas, check.term);
        let names = symbols_of(self.signature, check.term);
        let label =
            |(i, &name)| format!("{}{} = ", if i == 0 { ", with " } else { ", " }, self.signature.term_text(name));
        let labels: Vec<_> = names.iter().enumerate().map(label).collect();
        let numbers: Vec<_> = labels.iter().zip(names).map(|(label, name)| (&**label, terms::name(name))).collect();
        for rule in check.rules() {
            let broken = match rule {
                TermRule::HasValue => "== KERN_NONE",
                TermRule::NotNegative => "< 0",
                TermRule::NotFalse => "== 0",
            };
            self.refuse(&format!("{value} {broken}"), &check.refusal(&self.program, rule), &numbers);
        }
    }

    fn size(&mut self, ShapeRule { array, lengths, .. }: &ShapeRule) {
        let (program, param) = (self.program.clone(), self.program.arrays[*array].param);
        let (part, mut lengths) = (&program.interface().parts[param], self.lengths(lengths));
        lengths.push(part.ty.bytes().to_string());
        self.push(&format!("const int64_t lengths{param}[] = {{{}}};", lengths.join(", ")));
        self.push(&format!("int64_t bytes{param} = kern_product(lengths{param}, {});", lengths.len()));
        self.refuse(&format!("bytes{param} < 0"), &self.program.size_refusal(param, None), &[]);
        part.layout.iter().for_each(|layout| self.strides(*array, layout));
    }

    fn strides(&mut self, array: usize, layout: &Layout) {
        let (program, rank) = (self.program.clone(), layout.kinds.len());
        let HostArray { param: i, align, is_writable, .. } = program.arrays[array];
        let strides: Vec<_> = (0..rank).map(|axis| stride(i, axis)).collect();
        self.push(&format!(
            "const int64_t strides{i}[] = {{{}}};\nkern_view view{i};\nbytes{i} = kern_view_of(&view{i}, {rank}, lengths{i}, strides{i});",
            strides.join(", ")
        ));
        self.refuse(&format!("bytes{i} > 0 && !p{i}"), &program.null_refusal(i), &[]);
        self.refuse(
            &format!("bytes{i} < 0 || (kern_term)(uintptr_t)p{i} < view{i}.start"),
            &program.span_refusal(i),
            &[],
        );
        if is_writable {
            self.refuse(&format!("kern_repeats(&view{i})"), &program.repeat_refusal(i), &[]);
        }
        self.push(&format!("p{i} = (char*)((uintptr_t)p{i} - (uintptr_t)view{i}.start);"));
        let mut dims = vec![(layout.span, format!("bytes{i} / {align}"))];
        dims.extend(layout.start.map(|dim| (dim, format!("(int64_t)view{i}.start / {align}"))));
        for (axis, (pair, stride)) in layout.stride_dims.iter().zip(&strides).enumerate() {
            for (dim, (test, sign)) in pair.iter().zip([(">", ""), ("<", "-")]) {
                let (counts, count) = (format!("bytes{i} > 0 && lengths{i}[{axis}] > 1"), program.element(i).count());
                dims.extend(
                    dim.map(|dim| (dim, format!("{counts} && {stride} {test} 0 ? {sign}{stride} * {count} : 0"))),
                );
            }
        }
        dims.iter().for_each(|(dim, value)| self.push(&format!("int64_t d{dim} = {value};")));
    }

    fn require_address(&mut self, check: AddressCheck) {
        let program = self.program.clone();
        let (i, align) = (program.arrays[check.array].param, program.arrays[check.array].align);
        let mut refuse = |broken: String, offender| self.refuse(&broken, &check.refusal(&program, offender), &[]);
        match check.rule {
            AddressRule::NonNull => refuse(format!("bytes{i} > 0 && !p{i}"), check.array),
            AddressRule::Aligned => refuse(format!("bytes{i} > 0 && (uintptr_t)p{i} % {align} != 0"), check.array),
            AddressRule::Disjoint => {
                for other in check.rivals(&program.arrays, check.array) {
                    let j = program.arrays[other].param;
                    let view = |param: usize| {
                        program.interface().parts[param].layout.as_ref().map(|_| format!("&view{param}"))
                    };
                    let test = match [view(i), view(j)] {
                        [None, None] => format!("kern_overlap(p{i}, bytes{i}, p{j}, bytes{j})"),
                        views => {
                            let [a, b] = views.map(|view| view.unwrap_or("NULL".to_owned()));
                            format!("kern_meets(p{i}, bytes{i}, {a}, p{j}, bytes{j}, {b})")
                        }
                    };
                    refuse(test, other);
                }
            }
        }
    }

    /// The C of terms that are known to be lengths.
    fn lengths(&mut self, terms: &[Term]) -> Vec<String> {
        let formulas = &self.signature.formulas;
        let length = |&term: &Term| match formulas.node(term) {
            Node::Const(constant) if constant.as_int() >= 0 => constant.to_string(),
            Node::Symbol(Symbol::Dim(dim)) => format!("d{dim}"),
            _ => format!("(int64_t){}", self.term(formulas, term)),
        };
        terms.iter().map(length).collect()
    }

    /// Returns 2 if `condition` holds. The message is `text`, and then each label with its number.
    fn refuse(&mut self, condition: &str, text: &str, numbers: &[(&str, String)]) {
        let labels = numbers.iter().map(|(label, _)| format!("{label}%lld"));
        let format = labels.fold(text.replace('%', "%%"), |all, label| all + &label);
        let values: String = numbers.iter().map(|(_, value)| format!(", (long long){value}")).collect();
        self.push(&format!("if ({condition}) return kern_fail(2, {}{values});", string(format)));
    }
}
