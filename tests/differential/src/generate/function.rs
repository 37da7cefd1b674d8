//! Functions, closures, their calls, and their evaluation as constants.

use kern_ir::Scalar;

use super::{Function, Generator, Readable, Scope, Type, Variable, digest};
use crate::marked::optional;

/// The message of the assertion that compares a constant with the same call at run time.
pub const CONSTANTS_DIFFER: &str = "constant evaluation differs";

impl Generator {
    /// Adds a function. One that takes no memory array never faults, so that constants can call it.
    pub(super) fn function(&mut self, view: Option<Scalar>) {
        let (name, result) = (self.name("f"), self.any_type());
        let params: Vec<_> =
            (0..1 + self.random.below(3)).map(|_| (self.any_type(), self.random.percent(25))).collect();
        let params = [vec![(Type::Scalar(Scalar::I64), false)], params].concat();
        let daring = self.daring;
        let text = self.nested(|g| {
            let functions = g.scope.functions.iter().filter(|function| function.view.is_none()).cloned().collect();
            g.scope = Scope { functions, result: Some(result), may_return: true, loops: 1, ..Scope::default() };
            let mut declared = Vec::new();
            if let Some(scalar) = view {
                declared.push(format!("items: {scalar}[count]"));
                let dims = vec![("count".to_owned(), None)];
                g.scope.readable.push(Readable::new("items", scalar, dims));
            } else {
                g.daring = 0;
            }
            for &(ty, mutable) in &params {
                let name = g.name("p");
                declared.push(format!("{name}: {}{ty}", if mutable { "mut " } else { "" }));
                g.declare(&name, ty).mutable = mutable;
            }
            g.scope.variables[0].natural = true;
            let count = 1 + g.random.below(4);
            let body = g.statements(count, 2);
            g.declare("h", Type::Scalar(Scalar::U64));
            format!("fn {name}({}) -> {result} {{\nlet mut h = 1u64;\n{body}{}\n}}\n", declared.join(", "), {
                format!("return {};", g.value(result, 2))
            })
        });
        self.daring = daring;
        self.items.insert(optional(&text));
        self.scope.functions.push(Function { name, params, result, view });
    }

    fn callee(&mut self, suits: impl Fn(&Function) -> bool) -> Option<Function> {
        let found: Vec<_> = self.scope.functions.iter().filter(|function| suits(function)).cloned().collect();
        (!found.is_empty() && !self.scope.uniform).then(|| self.random.pick(&found))
    }

    /// The statements that make the places of `mut` parameters, and the call.
    fn invoke(&mut self, function: &Function, depth: usize) -> Option<(String, String)> {
        let (mut before, mut arguments) = (String::new(), Vec::<String>::new());
        if let Some(scalar) = function.view {
            let suits = |array: &Readable| array.scalar == scalar && array.members.is_empty() && !array.has_gaps;
            arguments.push(format!("flat({})", self.readable(suits)?.name));
        }
        for &(ty, mutable) in &function.params {
            let value = if ty == Type::Scalar(Scalar::I64) { self.index(depth) } else { self.value(ty, depth) };
            let is_free = |it: &Variable| it.mutable && !arguments.iter().any(|used| used.starts_with(&it.name));
            let has_part = |it: &Variable| it.ty.members().iter().any(|member| Type::Scalar(member.1) == ty);
            let owner = self.variable(|it| mutable && is_free(it) && (it.ty == ty || has_part(it)));
            arguments.push(if let Some(Variable { name, ty: whole, .. }) = owner {
                match whole {
                    _ if whole == ty => name,
                    Type::Array(_, len) => {
                        format!("{name}[{{ let at = {}; at }}]", self.index_into(&len.to_string(), 1))
                    }
                    _ => name + &whole.members().into_iter().find(|member| Type::Scalar(member.1) == ty)?.0,
                }
            } else if mutable {
                let place = self.name("v");
                before += &format!("let mut {place}: {ty} = {value};\n");
                self.declare(&place, ty).mutable = true;
                place
            } else {
                value
            });
        }
        Some((before, format!("{}({})", function.name, arguments.join(", "))))
    }

    pub(super) fn call(&mut self, ty: Scalar, depth: usize) -> Option<String> {
        let function = self.callee(|function| function.params.iter().all(|(_, mutable)| !mutable))?;
        let (member, from) = self.random.pick(&function.result.members());
        (self.random.percent(40)).then_some(())?;
        Some(Self::convert(self.invoke(&function, depth.min(1))?.1 + &member, from, ty))
    }

    pub(super) fn call_statement(&mut self) -> Option<String> {
        let (function, name) = (self.callee(|_| true)?, self.name("v"));
        let (before, call) = self.invoke(&function, 1)?;
        self.declare(&name, function.result);
        Some(format!("{before}let {name} = {call};\n"))
    }

    pub(super) fn closure(&mut self) -> String {
        let (name, param, ty) = (self.name("g"), self.name("p"), self.scalar_type());
        let body = self.nested(|g| {
            g.scope.variables.iter_mut().for_each(|variable| variable.mutable = false);
            g.scope.may_return = false;
            g.declare(&param, Type::Scalar(ty));
            g.scalar(ty, 2)
        });
        if self.random.percent(50) {
            let twice = "fn twice<T>(f: fn(T) -> T, x: T) -> T { f(f(x)) }\n";
            self.items.insert(optional(twice));
            let start = self.scalar(ty, 1);
            self.declare(&name, Type::Scalar(ty));
            return format!("let {name} = twice(|{param}| {body}, {start});\n");
        }
        let (params, result) = (vec![(Type::Scalar(ty), false)], Type::Scalar(ty));
        self.scope.functions.push(Function { name: name.clone(), params, result, view: None });
        format!("let {name} = |{param}: {ty}| {body};\n")
    }

    pub(super) fn overloaded_call(&mut self) -> String {
        const OVERLOADS: &str = "fn stir<T: Num>(x: T) -> T { x + x }\nfn stir<T: Float>(x: T) -> T { x / 3 }\n\
                                 fn stir(x: i32) -> i32 { !x }\nfn stir(x: bool) -> bool { !x }\n\
                                 fn stir<T: Scalar, const N: i64>(x: [T; N]) -> [T; N] { [x[N - 1]; N] }\n";
        self.items.insert(optional(OVERLOADS));
        let (name, scalar) = (self.name("v"), self.scalar_type());
        let ty = if self.random.percent(25) { Type::Array(scalar, 3) } else { Type::Scalar(scalar) };
        let argument = self.value(ty, 1);
        self.declare(&name, ty);
        format!("let {name}: {ty} = {argument};\nlet {name} = stir({name});\n")
    }

    /// Calls a function on the same arguments at compile time and, behind a parameter that is 0, at run time.
    pub(super) fn compare_with_constant(&mut self) -> Option<String> {
        let function = self.callee(|function| function.view.is_none() && function.name.starts_with('f'))?;
        let (wrapper, constant, name) = (self.name("wrap"), self.name("FOLDED"), self.name("v"));
        let (mut body, mut arguments, mut sum) = (String::new(), Vec::new(), digest("result", function.result));
        let daring = std::mem::take(&mut self.daring);
        for &(ty, mutable) in &function.params {
            let (place, [a, b]) = (
                self.name("v"),
                [(); 2].map(|()| {
                    self.nested(|g| {
                        g.scope = Scope::default();
                        g.value(ty, 0)
                    })
                }),
            );
            body += &format!("let mut {place}: {ty} = if zero == 0 {{ {a} }} else {{ {b} }};\n");
            if mutable {
                sum = format!("({sum} * 33 + {})", digest(&place, ty));
            }
            arguments.push(place);
        }
        self.daring = daring;
        let call = format!("{}({})", function.name, arguments.join(", "));
        self.items
            .insert(optional(&format!("fn {wrapper}(zero: i32) -> u64 {{\n{body}let result = {call};\n{sum}\n}}\n")));
        self.declare(&name, Type::Scalar(Scalar::U64));
        Some(format!(
            "const {constant} = {wrapper}(0);\nlet {name} = {wrapper}(zero);\nassert({name} == {constant}, \"{CONSTANTS_DIFFER}\");\n"
        ))
    }
}
