//! Running a scalar function on each item that a thread holds.

use kern_ir::tile::{Function, Tile};
use kern_ir::{BinaryOp, Block, Op, Scalar, Stmt, Value, size, walk_mut};
use rustc_hash::FxHashMap;

use super::Spreader;
use super::items::Items;
use super::layout::Layout;

/// The most statements that a function's copies may have together. Beyond that it stands once, in a loop.
const UNROLLED: usize = 24_000;

/// Whether running it on an item that does not exist can do no harm.
pub fn is_harmless(body: &[Stmt]) -> bool {
    let mut harms = |stmt: &Stmt| match stmt {
        Stmt::Let(_, op) => !op.is_pure() && !matches!(op, Op::Get(_)),
        _ => !matches!(
            stmt,
            Stmt::Set(..) | Stmt::If { .. } | Stmt::Scope { .. } | Stmt::Exit { .. } | Stmt::RequireUniform { .. }
        ),
    };
    !body.iter().any(|stmt| stmt.any(&mut harms))
}

impl Spreader<'_> {
    /// Appends a copy of a block, with values and labels of its own. `renamed` has what stands for its outer values.
    pub(super) fn copy(&mut self, block: &[Stmt], renamed: &mut FxHashMap<Value, Value>) {
        let (mut block, mut labels) = (block.to_vec(), FxHashMap::default());
        walk_mut(&mut block, &mut |stmt| {
            stmt.operands_mut(|value| *value = *renamed.get(value).unwrap_or(value));
            for result in stmt.results_mut() {
                let new = self.b.kernel.new_value(self.b.type_of(*result));
                renamed.insert(std::mem::replace(result, new), new);
            }
            match stmt {
                Stmt::Scope { label, .. } => {
                    *label = *labels.entry(*label).or_insert_with(|| self.b.kernel.new_label())
                }
                Stmt::Exit { label, .. } => *label = labels[label],
                Stmt::Let(_, Op::Check(check)) => check.thread.clone_from(&self.blamed),
                _ => {}
            }
        });
        block.into_iter().for_each(|stmt| self.b.push(stmt));
    }

    pub(super) fn call(&mut self, function: &Function, arguments: &[Value]) -> Option<Value> {
        let mut renamed = function.params.iter().copied().zip(arguments.iter().copied()).collect();
        self.copy(&function.body, &mut renamed);
        function.result.map(|result| *renamed.get(&result).unwrap_or(&result))
    }

    /// What `compute` gives if `condition` holds, and else `otherwise`.
    pub(super) fn only_if(
        &mut self,
        condition: Value,
        otherwise: Value,
        compute: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        if self.b.as_constant(condition).is_some_and(|known| known.as_bool()) {
            return compute(self);
        }
        let result = self.b.kernel.new_var(self.b.type_of(otherwise));
        self.b.push(Stmt::Set(result, otherwise));
        self.b.open();
        let value = compute(self);
        self.b.push(Stmt::Set(result, value));
        self.b.close_if(condition, self.loc);
        self.b.get(result)
    }

    /// Calls `compute` on each list of arguments. If it has many `statements`, it does so in a loop over local arrays.
    pub(super) fn for_registers(
        &mut self,
        arguments: &[Vec<Value>],
        statements: usize,
        mut compute: impl FnMut(&mut Self, &[Value]) -> Option<Value>,
    ) -> Vec<Value> {
        if arguments.len() * statements <= UNROLLED {
            return arguments.iter().filter_map(|arguments| compute(self, arguments)).collect();
        }
        let (len, always) = (arguments.len() as u32, self.b.constant(true));
        let places: Vec<_> = (0..len).map(|at| self.int(at)).collect();
        let column = |(at, first): (usize, &Value)| {
            let array = self.b.new_tile(self.b.type_of(*first), [1, len]).buffer;
            places.iter().zip(arguments).for_each(|(place, all)| self.store_word(array, *place, always, &[all[at]]));
            array
        };
        let arrays: Vec<_> = arguments[0].iter().enumerate().map(column).collect();
        let (counter, range) = (self.b.kernel.new_value(Scalar::I64), [0, len, 1].map(|number| self.int(number)));
        self.b.open();
        let own: Vec<_> = arrays.iter().flat_map(|array| self.load_word(*array, counter, always, 1)).collect();
        let results = compute(self, &own).map(|result| {
            let array = self.b.new_tile(self.b.type_of(result), [1, len]).buffer;
            self.store_word(array, counter, always, &[result]);
            array
        });
        self.b.close_for(counter, range, self.loc);
        results.map_or(Vec::new(), |array| {
            places.iter().flat_map(|place| self.load_word(array, *place, always, 1)).collect()
        })
    }

    /// The function's result for each item, if it has one.
    pub(super) fn map(&mut self, layout: &Layout, shape: [u32; 2], from: &[Tile], function: &Function) -> Items {
        let (sources, mut to) =
            (from.iter().map(|tile| self.items(*tile, layout)).collect::<Vec<_>>(), Items::new(layout, shape));
        let (is_harmless, is_owner) = (is_harmless(&function.body), self.owner(layout).1);
        let mut arguments = Vec::new();
        for spot in self.spots(&to, 1) {
            let runs = match function.result {
                None => self.and(spot.exists, is_owner),
                Some(_) if is_harmless => self.b.constant(true),
                Some(_) => spot.exists,
            };
            let items = sources.iter().filter_map(|items| items.get(spot.offsets));
            arguments.push([runs].into_iter().chain(spot.position).chain(items).collect::<Vec<_>>());
        }
        let function = Function { body: self.printing_once(&function.body, is_owner), ..function.clone() };
        let run = |this: &mut Self, function: &Function| {
            this.for_registers(&arguments, size(&function.body), |this, all| {
                let Some(result) = function.result else {
                    this.b.open();
                    this.call(function, &all[1..]);
                    this.b.close_if(all[0], this.loc);
                    return None;
                };
                let zero = this.zero(this.b.type_of(result));
                Some(this.only_if(all[0], zero, |this| this.call(function, &all[1..]).unwrap_or(zero)))
            })
        };
        to.values = match self.without_mask(&function, &to) {
            None => run(self, &function),
            Some((is_clear, unmasked)) => self.either(is_clear, [&unmasked, &function], run),
        };
        to
    }

    /// The values that `run` gives for the first function if `condition` holds, and else for the second.
    fn either(
        &mut self,
        condition: Value,
        functions: [&Function; 2],
        run: impl Fn(&mut Self, &Function) -> Vec<Value>,
    ) -> Vec<Value> {
        let mut results = Vec::new();
        let [then, otherwise] = functions.map(|function| {
            self.b.open();
            for (at, value) in run(self, function).into_iter().enumerate() {
                if at == results.len() {
                    results.push(self.b.kernel.new_var(self.b.type_of(value)));
                }
                self.b.push(Stmt::Set(results[at], value));
            }
            self.b.close()
        });
        self.b.push(Stmt::If { condition, then, otherwise, loc: self.loc });
        results.into_iter().map(|result| self.b.get(result)).collect()
    }

    /// Threads that hold copies of an item all compute it, and only the first may print.
    fn printing_once(&mut self, body: &Block, is_owner: Value) -> Block {
        let guard = |stmt: &Stmt| match stmt {
            Stmt::Print { .. } => {
                Stmt::If { condition: is_owner, then: vec![stmt.clone()], otherwise: Block::new(), loc: self.loc }
            }
            other => other.clone(),
        };
        let mut body: Block = body.iter().map(guard).collect();
        for nested in
            body.iter_mut().filter(|stmt| !matches!(stmt, Stmt::If { condition, .. } if *condition == is_owner))
        {
            nested.blocks_mut().for_each(|block| *block = self.printing_once(block, is_owner));
        }
        body
    }
}

/// The operation that a function is, if it only applies one to its two parameters.
pub fn sole_operation(function: &Function) -> Option<BinaryOp> {
    let [Stmt::Let(result, Op::Binary(op, a, b))] = function.body[..] else { return None };
    (function.result == Some(result) && function.params.iter().all(|param| [a, b].contains(param))).then_some(op)
}
