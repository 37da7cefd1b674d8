//! A launcher's prototype and checks. They are those of [`crate::Plan`], for arguments that carry no shapes.

use kern_ir::{ArrayMode, Formulas, Node, Param, ParamKind, Signature, Term};

use super::text::parameter_name;
use super::{scalar_type, string, terms};
use crate::plan::{parts_of, pattern, symbols_of};

/// Writes one launcher. After [`Launcher::new`] the code so far has made every check, and these are in scope:
///
/// | name | type | what |
/// |---|---|---|
/// | `p0`, `p1`, ... | as in the header | the parameters; a value array is a pointer |
/// | `d0`, `d1`, ... | `int64_t` | the dimensions |
/// | the launch option | as given | under its own name |
/// | `bytes0`, ... | `int64_t` | the size of each array parameter |
/// | `extents` | `int64_t[3]` | those of `threads` or of the grid, with 1 for the rest |
/// | `count` | `int64_t` | their product |
///
/// The back end adds its fills, returns 0 if `count` is 0, runs the kernel, and returns the code.
pub struct Launcher<'a> {
    signature: &'a Signature,
    symbol: String,
    option: String,
    is_weak: bool,
    code: String,
    /// The terms that are in scope.
    defined: Vec<Term>,
}

impl<'a> Launcher<'a> {
    /// `option` declares the last parameter, as in `int workers`.
    pub fn new(signature: &'a Signature, symbol: &str, option: &str) -> Launcher<'a> {
        let (symbol, option) = (symbol.to_owned(), option.to_owned());
        let mut launcher =
            Launcher { signature, symbol, option, is_weak: false, code: String::new(), defined: Vec::new() };
        launcher.open();
        launcher.check_requires();
        launcher.check_arrays();
        launcher.check_extents();
        launcher
    }

    /// Whether another module may define it too. See [`module_support`](super::module_support).
    pub fn weak(mut self, is_weak: bool) -> Launcher<'a> {
        self.is_weak = is_weak;
        self
    }

    /// The line for the header.
    pub fn declaration(&self) -> String {
        let Signature { params, dims, .. } = self.signature;
        let dims = dims.iter().enumerate().map(|(i, dim)| if dim == "_" { format!("dim{i}") } else { dim.clone() });
        let mut names: Vec<String> = Vec::new();
        for name in params.iter().map(|param| param.name.clone()).chain(dims) {
            let mut name = parameter_name(&name);
            while names.contains(&name) || self.option.ends_with(&format!(" {name}")) {
                name.push('2');
            }
            names.push(name);
        }
        format!("{};\n", self.prototype(names))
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
        let (outer, known) = (std::mem::take(&mut self.code), self.defined.len());
        write(self);
        let inner = std::mem::replace(&mut self.code, outer);
        self.defined.truncate(known);
        self.push(&format!("{{\n{inner}}}"));
    }

    /// Each `out` parameter that has a fill, with the bytes of one element.
    pub fn fills(&self) -> Vec<(usize, Vec<u8>)> {
        let fill = |(index, param): (usize, &Param)| match &param.kind {
            ParamKind::Array { mode: ArrayMode::Out { fill: Some(element) }, .. } => Some((index, pattern(element))),
            _ => None,
        };
        self.signature.params.iter().enumerate().filter_map(fill).collect()
    }

    /// Makes the fills, for arrays on the host.
    pub fn fill_on_host(&mut self) {
        for (param, element) in self.fills() {
            self.push(&format!("kern_fill(p{param}, bytes{param}, {}, {});", string(&element), element.len()));
        }
    }

    /// The whole definition.
    pub fn finish(self) -> String {
        format!("KERN_API {}{}}}\n", if self.is_weak { "KERN_WEAK " } else { "" }, self.code)
    }

    fn prototype(&self, names: impl IntoIterator<Item = String>) -> String {
        let param = |param: &Param| match (&param.kind, scalar_type(param.element.scalar)) {
            (ParamKind::Value { .. }, scalar) if param.element.shape.is_empty() => scalar.to_owned(),
            (_, scalar) if param.is_writable() => format!("{scalar}*"),
            (_, scalar) => format!("const {scalar}*"),
        };
        let dims = self.signature.dims.iter().map(|_| "int64_t".to_owned());
        let types = self.signature.params.iter().map(param).chain(dims);
        let list: String = types.zip(names).map(|(ty, name)| format!("{ty} {name}, ")).collect();
        format!("int {}({list}{})", self.symbol, self.option)
    }

    fn open(&mut self) {
        let Signature { params, dims, .. } = self.signature;
        let names = (0..params.len()).map(|i| format!("p{i}")).chain((0..dims.len()).map(|i| format!("d{i}")));
        self.code = format!("{} {{\n", self.prototype(names));
        for (i, name) in dims.iter().enumerate() {
            let message = format!("the dimension `{name}` of `{}` is negative: ", self.signature.key);
            self.refuse(&format!("d{i} < 0"), &message, &[("", format!("d{i}"))]);
        }
    }

    /// Returns 2 if `condition` holds. The message is `text`, and then each label with its number.
    fn refuse(&mut self, condition: &str, text: &str, numbers: &[(&str, String)]) {
        let labels = numbers.iter().map(|(label, _)| format!("{label}%lld"));
        let format = labels.fold(text.replace('%', "%%"), |all, label| all + &label);
        let values: String = numbers.iter().map(|(_, value)| format!(", (long long){value}")).collect();
        self.push(&format!("if ({condition}) return kern_fail(2, {}{values});", string(format)));
    }

    /// The same, with the values of the names in `term`.
    fn refuse_term(&mut self, term: Term, condition: &str, text: &str) {
        let variable = self.term(&self.signature.formulas, term);
        let names = symbols_of(self.signature, term);
        let label =
            |(i, &name)| format!("{}{} = ", if i == 0 { ", with " } else { ", " }, self.signature.term_text(name));
        let labels: Vec<_> = names.iter().enumerate().map(label).collect();
        let numbers: Vec<_> = labels.iter().zip(names).map(|(label, name)| (&**label, terms::name(name))).collect();
        self.refuse(&format!("{variable} {condition}"), text, &numbers);
    }

    /// The C for a dimension or an extent, once it is known to have a value that is not negative.
    fn length(&mut self, term: Term, what: &str) -> String {
        match self.signature.formulas.node(term) {
            Node::Const(constant) if constant.as_int() >= 0 => return constant.to_string(),
            Node::Symbol(kern_ir::Symbol::Dim(dim)) => return format!("d{dim}"),
            _ => {}
        }
        let text = self.signature.term_text(term);
        self.refuse_term(term, "== KERN_NONE", &format!("{what}, `{text}`, overflows or divides by zero"));
        self.refuse_term(term, "< 0", &format!("{what}, `{text}`, is negative"));
        format!("(int64_t){}", terms::name(term))
    }

    fn check_requires(&mut self) {
        let Some(term) = self.signature.requires else { return };
        let start = format!("`{}` requires `{}`, which", self.signature.key, self.signature.term_text(term));
        self.refuse_term(term, "== KERN_NONE", &format!("{start} overflows or divides by zero"));
        self.refuse_term(term, "== 0", &format!("{start} is false"));
    }

    fn check_arrays(&mut self) {
        let mut arrays: Vec<(usize, &Param)> = Vec::new();
        for (i, param) in self.signature.params.iter().enumerate() {
            let start = format!("`{}` must be `{}`, but", param.name, self.signature.type_text(param));
            let ParamKind::Array { shape, .. } = &param.kind else {
                match &param.element {
                    element if element.shape.is_empty() || element.count() == 0 => self.push(&format!("(void)p{i};")),
                    _ => self.refuse(&format!("!p{i}"), &format!("{start} got a null pointer"), &[]),
                }
                continue;
            };
            let what = format!("a dimension of `{}`", param.name);
            let mut lengths: Vec<_> = shape.terms().iter().map(|&term| self.length(term, &what)).collect();
            let align = param.element.scalar.bytes();
            lengths.push((u64::from(param.element.count()) * u64::from(align)).to_string());
            self.push(&format!("const int64_t lengths{i}[] = {{{}}};", lengths.join(", ")));
            self.push(&format!("int64_t bytes{i} = kern_product(lengths{i}, {});", lengths.len()));
            self.refuse(&format!("bytes{i} < 0"), &format!("{start} the size of its shape overflows"), &[]);
            self.refuse(&format!("bytes{i} > 0 && !p{i}"), &format!("{start} got a null pointer"), &[]);
            if align > 1 {
                let misaligned = format!("bytes{i} > 0 && (uintptr_t)p{i} % {align} != 0");
                self.refuse(&misaligned, &format!("{start} its address is not aligned to {align} bytes"), &[]);
            }
            for &(j, other) in arrays.iter().filter(|(_, other)| param.is_writable() || other.is_writable()) {
                let (writable, second) = if param.is_writable() { (param, other) } else { (other, param) };
                let message = format!("`{}` is writable, so it may not overlap `{}`", writable.name, second.name);
                self.refuse(&format!("kern_overlap(p{i}, bytes{i}, p{j}, bytes{j})"), &message, &[]);
            }
            arrays.push((i, param));
        }
    }

    fn check_extents(&mut self) {
        let key = &self.signature.key;
        let what = format!("an extent of `{key}`");
        let mut extents: Vec<_> = self.signature.form.extents().iter().map(|&term| self.length(term, &what)).collect();
        extents.resize(3, "1".to_owned());
        self.push(&format!("const int64_t extents[3] = {{{}}};", extents.join(", ")));
        self.push("int64_t count = kern_product(extents, 3);");
        self.refuse("count < 0", &format!("the product of the extents of `{key}` overflows"), &[]);
    }
}
