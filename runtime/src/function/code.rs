//! A host function as a row of instructions with jumps. What depends on the arguments alone is computed first, once.

use std::collections::HashMap;
use std::sync::Arc;

use kern_ir::host::Command;
use kern_ir::{For, Kernel, Label, Loc, Stmt, Value};

use super::{Function, Site, Target};

pub enum Instruction {
    /// One that has no block, and is no exit.
    Stmt(Stmt),
    Command(Command, Vec<Value>, Loc),
    /// The call of this number.
    Call(usize),
    Jump(usize),
    JumpUnless(Value, usize),
    /// Sets the counter of a loop whose body is empty here, or jumps past the loop.
    First(For, usize),
    /// Steps it and jumps back, unless the loop has ended.
    Next(For, usize),
}

/// Each by its callee's identity.
type Targets = HashMap<[u8; 32], Arc<Target>>;

struct Flattening<'a> {
    kernel: &'a Kernel,
    targets: &'a Targets,
    code: Vec<Instruction>,
    sites: Vec<Site>,
    /// The jumps to the end of each open scope.
    exits: HashMap<Label, Vec<usize>>,
}

impl Function {
    pub(super) fn new(kernel: &Kernel, targets: &Targets) -> Function {
        let mut kernel = kernel.with_releases();
        let (mut body, mut first) = (std::mem::take(&mut kernel.body), Vec::new());
        hoist(&mut body, &mut vec![false; kernel.values.len()], &mut first);
        body.splice(..0, first);
        let (code, sites, exits) = Default::default();
        let mut flattening = Flattening { kernel: &kernel, targets, code, sites, exits };
        flattening.block(&body);
        let Flattening { code, sites, .. } = flattening;
        Function { kernel: Kernel { body, ..kernel }, code, sites }
    }
}

/// Moves out the pure operations whose operands never change.
fn hoist(block: &mut Vec<Stmt>, is_fixed: &mut [bool], first: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|nested| hoist(nested, is_fixed, first));
        if let Stmt::Let(value, op) = &stmt {
            let mut moves = op.is_pure();
            op.operands(|operand| moves &= is_fixed[operand.index()]);
            is_fixed[value.index()] = moves;
            if moves {
                first.push(stmt);
                continue;
            }
        }
        block.push(stmt);
    }
}

impl Flattening<'_> {
    fn push(&mut self, instruction: Instruction) -> usize {
        self.code.push(instruction);
        self.code.len() - 1
    }

    /// Makes an earlier instruction jump to the next one.
    fn land(&mut self, jump: usize) {
        let here = self.code.len();
        if let Instruction::Jump(to) | Instruction::JumpUnless(_, to) | Instruction::First(_, to) = &mut self.code[jump]
        {
            *to = here;
        }
    }

    fn block(&mut self, block: &[Stmt]) {
        block.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match (stmt, self.kernel.command(stmt)) {
            (_, Some((Command::Call { callee, arrays }, operands, loc))) => {
                self.push(Instruction::Call(self.sites.len()));
                self.sites.push(Site::new(self.targets[&callee.identity()].clone(), arrays, operands, loc));
            }
            (_, Some((command, operands, loc))) => {
                _ = self.push(Instruction::Command(command.clone(), operands.into(), loc))
            }
            (Stmt::If { condition, then, otherwise, .. }, _) => {
                let to_otherwise = self.push(Instruction::JumpUnless(*condition, 0));
                self.block(then);
                let to_end = self.push(Instruction::Jump(0));
                self.land(to_otherwise);
                self.block(otherwise);
                self.land(to_end);
            }
            (Stmt::Loop { body, .. }, _) => {
                let top = self.code.len();
                self.block(body);
                self.push(Instruction::Jump(top));
            }
            (Stmt::For(counted), _) => {
                let head = For { body: Vec::new(), ..*counted };
                let first = self.push(Instruction::First(head.clone(), 0));
                self.block(&counted.body);
                self.push(Instruction::Next(head, first + 1));
                self.land(first);
            }
            (Stmt::Scope { label, body }, _) => {
                self.block(body);
                self.exits.remove(label).into_iter().flatten().for_each(|exit| self.land(exit));
            }
            (Stmt::Exit { label, .. }, _) => {
                let exit = self.push(Instruction::Jump(0));
                self.exits.entry(*label).or_default().push(exit);
            }
            (Stmt::RequireUniform { .. }, _) => {}
            _ => _ = self.push(Instruction::Stmt(stmt.clone())),
        }
    }
}
