//! Tests that the optimiser keeps names soundly: single statements become named operations, and after the passes each
//! name that is left gets its first statement back, in the place of whatever its expansion has become.

use std::sync::Arc;

use kern_ir::{Block, Builder, Group, Kernel, Loc, Named, Op, Operation, Part, Scalar, Stmt};
use kern_opt::{Entry, Settings, Target, Tier};

/// One in so many of the statements that can be named is, so that the others still meet the passes as usual.
const SPACING: usize = 3;
const NAME: &str = "statement";

pub fn entry(kernel: &Kernel, target: Target, tier: Tier, settings: Settings) -> Entry {
    let mut namer = Namer { b: Builder::new(kernel.clone()), candidates: Vec::new() };
    namer.block(kernel.body.clone());
    let mut entry = kern_opt::entry(&namer.b.finish(), target.taking(|_, _| true), tier, settings);
    let optimised = entry.kernel.clone();
    entry.kernel.body = take_names(&optimised, &optimised.body, &namer.candidates, &mut entry.kernel);
    entry
}

struct Namer {
    b: Builder,
    /// An operation's constant is the place here of its statement, and of the types of its results.
    candidates: Vec<(Stmt, Vec<Scalar>)>,
}

impl Namer {
    fn block(&mut self, block: Block) {
        for mut stmt in block {
            for nested in stmt.blocks_mut() {
                self.b.open();
                self.block(std::mem::take(nested));
                *nested = self.b.close();
            }
            match self.operation(&stmt) {
                Some(operation) => {
                    let (mut operands, results) = (Vec::new(), stmt.results().to_vec());
                    stmt.operands(|operand| operands.push(*operand));
                    let locs = [(); 2].map(|()| self.new_loc());
                    self.b.named(operation, &operands, vec![stmt], &results, locs);
                }
                None => self.b.push(stmt),
            }
        }
    }

    fn operation(&mut self, stmt: &Stmt) -> Option<Operation> {
        let mut operation = Operation::new(NAME);
        match stmt {
            Stmt::Let(_, Op::Shuffle { width, .. } | Op::Ballot { width, .. }) => operation.group = Group::Warp(*width),
            Stmt::Let(_, Op::Unary(..) | Op::Binary(..) | Op::Fma(..) | Op::Cast(_) | Op::Select(..)) => {}
            Stmt::Load { access, .. } | Stmt::Store { access, .. } => operation.buffers.push(access.buffer),
            _ => return None,
        }
        operation.constants.push(self.candidates.len() as i64);
        self.candidates.push((stmt.clone(), stmt.results().iter().map(|result| self.b.type_of(*result)).collect()));
        self.candidates.len().is_multiple_of(SPACING).then_some(operation)
    }

    fn new_loc(&mut self) -> Loc {
        let places = Arc::make_mut(&mut self.b.kernel.places);
        places.push(places[0].clone());
        Loc(places.len() as u32 - 1)
    }
}

fn take_names(old: &Kernel, block: &[Stmt], statements: &[(Stmt, Vec<Scalar>)], new: &mut Kernel) -> Block {
    let mut taken = Block::new();
    for part in old.parts(block) {
        match part {
            Part::Named(named) if named.operation.name == NAME => {
                taken.push(take(&named, statements[named.operation.constants[0] as usize].clone(), new))
            }
            // One of the library's, which has come through the passes too.
            Part::Named(named) => taken.extend(take_names(old, named.expansion, statements, new)),
            Part::Stmt(stmt) => {
                let mut copy = stmt.clone();
                copy.blocks_mut().for_each(|nested| *nested = take_names(old, nested, statements, new));
                taken.push(copy);
            }
        }
    }
    taken
}

fn take(named: &Named, (mut stmt, types): (Stmt, Vec<Scalar>), kernel: &mut Kernel) -> Stmt {
    let mut operands = named.operands.iter();
    stmt.operands_mut(|operand| *operand = *operands.next().expect("each operand is still there"));
    for ((result, new), ty) in stmt.results_mut().iter_mut().zip(&named.results).zip(types) {
        *result = new.unwrap_or_else(|| kernel.new_value(ty));
    }
    stmt
}
