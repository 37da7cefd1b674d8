//! Makes a tree for each seed: its items, types and statements.
//!
//! Effects are everywhere, and most of them touch the same few variables, so that a wrong order shows. No program
//! faults.

mod expression;
mod literal;

use std::collections::BTreeSet;

use super::number::Number;
use super::number::Scalar::{self, *};
use super::tree::{Expr, Signature, Type, Variable};
use crate::random::Random;

/// A variable that is a memory array in the kernel, and a value array elsewhere. Only its scalars are used.
pub const MEMORY: &str = "memory";

const I64: Scalar = Signed(64);
const INTEGERS: [Scalar; 8] =
    [Signed(8), Signed(16), Signed(32), I64, Unsigned(8), Unsigned(16), Unsigned(32), Unsigned(64)];
const FLOATS: [Scalar; 6] = [F16, Bf16, F32, F32, F32, F64];
const NOTHING: Expr = Expr::Block(Vec::new(), None);

/// The rows, the columns and the element of [`MEMORY`].
type Shape = (usize, usize, Scalar);

pub struct Program {
    pub items: Vec<Expr>,
    pub inputs: [(&'static str, Number); 2],
    pub memory: Shape,
    pub body: Vec<Expr>,
    /// An array of `u64`, with the bits of each scalar that the body leaves in a variable.
    pub results: Expr,
    /// How many parts could be pruned.
    pub parts: usize,
}

pub fn zero_memory((rows, columns, element): Shape) -> Expr {
    let zero = Expr::Literal(Number::untyped(0).cast(element));
    Expr::Repeat(Box::new(Expr::Repeat(Box::new(zero), columns)), rows)
}

/// The program of this seed, with something trivial in the place of each part whose number is in `pruned`.
pub fn program(seed: u64, pruned: &BTreeSet<usize>) -> Program {
    let mut random = Random(seed);
    let scalars = vec![I64, random.pick(&INTEGERS), random.pick(&INTEGERS), random.pick(&FLOATS)];
    let (scope, untyped_tables) = Default::default();
    Generator { random, scalars, scope, untyped_tables, names: 0, parts: 0, pruned }.program()
}

/// What the code that is being made may use.
#[derive(Clone, Default)]
struct Scope {
    variables: Vec<Variable>,
    functions: Vec<Signature>,
    in_loop: bool,
    /// The type that a `return` gives, where there may be one.
    result: Option<Type>,
}

struct Generator<'a> {
    random: Random,
    /// The few number types of this program, so that its values meet.
    scalars: Vec<Scalar>,
    scope: Scope,
    untyped_tables: Vec<(String, Vec<Number>)>,
    names: usize,
    parts: usize,
    pruned: &'a BTreeSet<usize>,
}

impl Generator<'_> {
    fn program(mut self) -> Program {
        let mut items = vec![self.counter_function()];
        items.extend(self.tables());
        for _ in 0..self.random.between(1, 3) {
            let item = if self.random.percent(80) { self.function(false, 2) } else { self.declare("const", 2) };
            items.push(self.part(NOTHING, item));
        }
        let inputs = [("a", I64), ("b", Signed(32))].map(|(name, ty)| (name, self.number(ty)));
        for (name, value) in inputs {
            self.scope.variables.push(Variable { name: name.to_owned(), ty: Type::Scalar(value.ty()), mutable: false });
        }
        let first_local = self.scope.variables.len();
        let memory = (self.random.below(2) + 1, 2, self.random.pick(&self.scalars));
        let ty = Type::array(Type::array(Type::Scalar(memory.2), memory.1), memory.0);
        self.scope.variables.push(Variable { name: MEMORY.to_owned(), ty, mutable: true });
        let mut body = vec![self.counter(Expr::Name("a".to_owned()))];
        for _ in 0..self.random.between(4, 8) {
            body.push(self.statement(3));
        }
        let mut results = Vec::new();
        for Variable { name, ty, .. } in self.scope.variables.split_off(first_local) {
            self.observe(Expr::Name(name), &ty, &mut results);
        }
        let ty = Type::array(Type::Scalar(Unsigned(64)), results.len());
        let results = Expr::Aggregate(ty, results.into_iter().enumerate().collect());
        Program { items, inputs, memory, body, results, parts: self.parts }
    }

    fn observe(&mut self, value: Expr, ty: &Type, results: &mut Vec<Expr>) {
        if let Type::Scalar(scalar) = ty {
            let bits =
                if scalar.is_float() { Expr::FloatBits(Box::new(value.cast(F64))) } else { value.cast(Unsigned(64)) };
            return results.push(self.part(Expr::Literal(Number::Int(Unsigned(64), 0)), bits));
        }
        for (at, member) in ty.members().into_iter().enumerate() {
            self.observe(value.clone().member(ty, at), member, results);
        }
    }

    /// Numbers a part, after those inside it. Pruning it changes no later choice.
    fn part(&mut self, trivial: Expr, whole: Expr) -> Expr {
        self.parts += 1;
        if self.pruned.contains(&(self.parts - 1)) { trivial } else { whole }
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn variable(&mut self, stem: &str, ty: Type, mutable: bool) -> Variable {
        let variable = Variable { name: self.name(stem), ty, mutable };
        self.scope.variables.push(variable.clone());
        variable
    }

    /// Forgets what `make` declares.
    fn scoped<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let made = make(self);
        self.scope = outer;
        made
    }

    fn scalar(&mut self) -> Scalar {
        if self.random.percent(8) { Bool } else { self.random.pick(&self.scalars) }
    }

    fn new_type(&mut self, depth: usize) -> Type {
        match self.random.below(10) {
            0..3 if depth > 0 => Type::array(self.new_type(depth - 1), 2 + self.random.below(2)),
            3 if depth > 0 => Type::Tuple(Box::new([self.new_type(depth - 1), self.new_type(0)])),
            4 if depth > 0 => Type::Pair(Box::new([self.new_type(0), self.new_type(depth - 1)])),
            _ => Type::Scalar(self.scalar()),
        }
    }

    /// Often the type of something in scope, or of a member of that.
    fn any_type(&mut self) -> Type {
        if self.random.percent(50) {
            return self.new_type(2);
        }
        let ty = self.random.pick(&self.scope.variables).ty;
        self.member_type(ty)
    }

    fn member_type(&mut self, mut ty: Type) -> Type {
        while !ty.members().is_empty() && self.random.percent(70) {
            ty = self.random.pick(&ty.members()).clone();
        }
        ty
    }

    /// The first function of every program. Each call gives another number.
    fn counter_function(&mut self) -> Expr {
        let (state, ty) = (Expr::Name("state".to_owned()), Type::Scalar(I64));
        let params = vec![Variable { name: state.to_string(), ty: ty.clone(), mutable: true }];
        let signature = Signature { name: "next".to_owned(), params, result: ty, is_closure: false };
        self.scope.functions.push(signature.clone());
        let stepped = state.clone().binary("*", Expr::integer(5, I64)).binary("+", Expr::integer(3, I64));
        let stepped = stepped.binary("%", Expr::integer(1009, I64));
        let body = Expr::Block(vec![Expr::Assign("", Box::new([state.clone(), stepped]))], Some(Box::new(state)));
        Expr::Function(signature, Box::new(body))
    }

    fn counter(&mut self, start: Expr) -> Expr {
        let name = self.variable("counter", Type::Scalar(I64), true).name;
        self.part(NOTHING, Expr::Declare("let mut", name, None, Box::new(start)))
    }

    fn function(&mut self, is_closure: bool, depth: usize) -> Expr {
        let (name, result) = (self.name("f"), self.any_type());
        let (params, body) = self.scoped(|this| {
            // A closure copies what it uses, which would not be so for a memory array.
            this.scope.variables.retain(|variable| variable.name != MEMORY);
            this.scope.variables.iter_mut().for_each(|variable| variable.mutable = false);
            (this.scope.in_loop, this.scope.result) = (false, Some(result.clone()).filter(|_| !is_closure));
            let count = this.random.between(1, 3);
            let param = |_| {
                let ty = if this.random.percent(40) { Type::Scalar(I64) } else { this.any_type() };
                let mutable = !is_closure && this.random.percent(45);
                this.variable("p", ty, mutable)
            };
            let params: Vec<_> = (0..count).map(param).collect();
            (params, this.block(Some(&result), depth))
        });
        let signature = Signature { name, params, result, is_closure };
        self.scope.functions.push(signature.clone());
        Expr::Function(signature, Box::new(body))
    }

    fn declare(&mut self, keywords: &'static str, depth: usize) -> Expr {
        let (ty, is_annotated) = (self.any_type(), self.random.percent(50));
        let value = if is_annotated { self.in_context(&ty, depth) } else { self.expression(&ty, depth) };
        let Variable { name, ty, .. } =
            self.variable(if keywords == "const" { "C" } else { "v" }, ty, keywords == "let mut");
        Expr::Declare(keywords, name, is_annotated.then_some(ty), Box::new(value))
    }

    fn block(&mut self, ty: Option<&Type>, depth: usize) -> Expr {
        self.scoped(|this| {
            let count = if depth > 0 { this.random.between(1, 2) } else { 1 };
            let statements = (0..count).map(|_| this.statement(depth)).collect();
            Expr::Block(statements, ty.map(|ty| Box::new(this.expression(ty, depth))))
        })
    }

    fn statement(&mut self, depth: usize) -> Expr {
        let inner = depth.saturating_sub(1);
        let statement = match self.random.below(20) {
            0..8 => self.assignment(depth),
            8 if depth > 0 => {
                let (condition, then) = (self.condition(inner), self.block(None, inner));
                let otherwise = if self.random.percent(50) { self.block(None, inner) } else { NOTHING };
                Some(Expr::If(Box::new([condition, then, otherwise])))
            }
            9 if depth > 0 && self.random.percent(30) => Some(self.while_loop(inner)),
            9 if depth > 0 => Some(self.for_loop(inner)),
            10 if depth > 0 => Some(self.function(true, inner)),
            11..13 => self.jump(inner),
            13..15 => {
                let function = self.random.pick(&self.scope.functions);
                self.call(function, inner)
            }
            _ => None,
        };
        let keywords = self.random.pick(&["let", "let mut", "let mut"]);
        let statement = statement.unwrap_or_else(|| self.declare(keywords, depth));
        self.part(NOTHING, statement)
    }

    fn assignment(&mut self, depth: usize) -> Option<Expr> {
        let mutable: Vec<_> = self.scope.variables.iter().filter(|variable| variable.mutable).cloned().collect();
        let whole = self.choose(&mutable)?.ty;
        let ty = self.member_type(whole);
        let target = self.place(&ty, depth, |variable| variable.mutable)?;
        let (op, value) = match ty.leaf() {
            Some(leaf) if self.random.percent(70) => self.right_side(&ty, leaf, depth),
            _ => ("", self.in_context(&ty, depth)),
        };
        Some(Expr::Assign(op, Box::new([target, value])))
    }

    fn for_loop(&mut self, depth: usize) -> Expr {
        let (ty, items) = if self.random.percent(50) {
            let ends =
                [1, 3].map(|mask| self.expression(&Type::Scalar(I64), depth).binary("&", Expr::integer(mask, I64)));
            (Type::Scalar(I64), Expr::Range(Box::new(ends)))
        } else {
            let (ty, len) = (self.new_type(1), 2 + self.random.below(2));
            (ty.clone(), self.expression(&Type::array(ty, len), depth))
        };
        self.scoped(|this| {
            this.scope.in_loop = true;
            Expr::For(this.variable("i", ty, false).name, Box::new([items, this.block(None, depth)]))
        })
    }

    /// Its condition counts the turns, in a variable that nothing else sees.
    fn while_loop(&mut self, depth: usize) -> Expr {
        let name = self.name("turns");
        let (turns, number) = (Expr::Name(name.clone()), |value| Expr::integer(value, I64));
        let count = Expr::Assign("+", Box::new([turns.clone(), number(1)]));
        let is_early = Expr::Block(vec![count], Some(Box::new(turns.binary("<", number(4)))));
        let parts = self.scoped(|this| {
            // As in Rust, a condition cannot leave its loop.
            this.scope.in_loop = false;
            let condition = is_early.binary("&&", this.condition(depth));
            this.scope.in_loop = true;
            [condition, this.block(None, depth)]
        });
        Expr::Block(vec![Expr::Declare("let mut", name, None, Box::new(number(0))), Expr::While(Box::new(parts))], None)
    }

    fn jump(&mut self, depth: usize) -> Option<Expr> {
        let jump = if self.scope.in_loop {
            self.random.pick(&[Expr::Break, Expr::Continue])
        } else {
            let result = self.scope.result.clone()?;
            Expr::Return(Box::new(self.in_context(&result, depth)))
        };
        Some(Expr::If(Box::new([self.condition(depth), Expr::Block(vec![jump], None), NOTHING])))
    }

    fn choose<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| self.random.pick(items))
    }
}
