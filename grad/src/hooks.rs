//! What the source says about derivatives, and how that gets through the simplifier.
//!
//! Lowering says it with named operations, whose results are copies:
//!
//! | name | operands | means |
//! |---|---|---|
//! | `no_grad` | values | the copies have no gradient |
//! | `bitcast` | a number | it is about to be taken as another type |
//! | `convert<1>` | a number, and one that stands for it, as in another format | the derivative is 1 |
//! | `backward<n>` | `n` arguments, and the results | the `rule` in it takes the arguments and the results' gradients |
//!
//! The simplifier sees through a copy, but never through an atomic. So while it runs, each operand is an exchange with a
//! buffer that does not exist.

use kern_ir::{
    Access, AtomicOp, Block, Buffer, BufferId, Constant, Group, Kernel, Loc, Named, Op, Scalar, Stmt, Storage, Value,
    walk_mut,
};
use rustc_hash::FxHashMap;

/// What a copy stands for.
#[derive(Clone, Copy)]
pub enum Hook {
    Stop,
    Bits(Loc),
    /// A result of this one of [`Hooks::calls`].
    Result(usize),
}

/// One use of a function whose derivative is supplied.
pub struct Call {
    /// `None` for a conversion.
    pub rule: Option<usize>,
    pub arguments: Vec<Value>,
    pub results: Vec<Value>,
}

/// A supplied derivative, whose values are those of [`Hooks::types`].
pub struct Rule {
    pub inputs: Vec<Value>,
    pub body: Block,
    pub outputs: Vec<Value>,
}

#[derive(Default)]
pub struct Hooks {
    pub of: FxHashMap<Value, Hook>,
    pub calls: Vec<Call>,
    pub rules: Vec<Rule>,
    pub types: Vec<Scalar>,
}

#[derive(Clone, Copy)]
enum Role {
    Copy(Hook),
    Argument { rule: Option<usize>, is_first: bool },
    Result,
}

#[derive(Default)]
struct Ports {
    buffers: FxHashMap<Scalar, BufferId>,
    /// An exchange's offset is its place in this.
    roles: Vec<Role>,
    rules: Vec<Rule>,
}

/// A kernel's hooks, and the kernel without other names than those of tiles. If it `simplifies`, those go too.
pub fn extract(kernel: &Kernel, simplifies: bool) -> (Kernel, Hooks) {
    let (mut kernel, mut ports) = (kernel.clone(), Ports::default());
    kernel.restore_math(|_| true);
    let body = std::mem::take(&mut kernel.body);
    kernel.body = ports.hide(&mut kernel, body);
    let types = if ports.rules.is_empty() { Vec::new() } else { kernel.values.clone() };
    kernel.retain_names(|_, named| named.operation.name.starts_with("tile_"));
    if simplifies {
        kernel = kern_opt::simplified(kernel);
    }
    let mut hooks = Hooks { rules: std::mem::take(&mut ports.rules), types, ..Hooks::default() };
    walk_mut(&mut kernel.body, &mut |stmt| ports.reveal(stmt, &mut hooks));
    (kernel, hooks)
}

impl Ports {
    fn hide(&mut self, kernel: &mut Kernel, block: Block) -> Block {
        let is_hook = |named: &Named| matches!(&*named.operation.name, "no_grad" | "bitcast" | "convert" | "backward");
        let (mut rest, mut hidden) = (block.into_iter(), Block::new());
        loop {
            if let Some(named) = kernel.named(rest.as_slice()).filter(is_hook) {
                let Stmt::RequireUniform { loc, .. } = rest.as_slice()[0] else { unreachable!("a marker") };
                let (exchanges, len) = (self.roles_in(kernel, &named, loc), named.expansion.len());
                exchanges.into_iter().for_each(|exchange| self.exchange(kernel, exchange, loc, &mut hidden));
                rest.nth(len + 1);
            } else if let Some(mut stmt) = rest.next() {
                stmt.blocks_mut().for_each(|nested| *nested = self.hide(kernel, std::mem::take(nested)));
                hidden.push(stmt);
            } else {
                return hidden;
            }
        }
    }

    /// For each operand: its role, itself, and its copy if it has one.
    fn roles_in(&mut self, kernel: &Kernel, named: &Named, loc: Loc) -> Vec<(Role, Value, Option<Value>)> {
        let arguments = named.operation.constants.first().map_or(0, |count| *count as usize);
        let supplied = (0..named.expansion.len()).find_map(|at| kernel.named(&named.expansion[at..]));
        let rule = supplied.map(|rule| {
            let outputs = rule.results.iter().flatten().copied().collect();
            self.rules.push(Rule { inputs: rule.operands.to_vec(), body: rule.expansion.to_vec(), outputs });
            self.rules.len() - 1
        });
        let role = |at: usize| match &*named.operation.name {
            "bitcast" => Role::Copy(Hook::Bits(loc)),
            _ if arguments == 0 => Role::Copy(Hook::Stop),
            _ if at < arguments => Role::Argument { rule, is_first: at == 0 },
            _ => Role::Result,
        };
        let copy = |at: usize| named.results[at.checked_sub(arguments)?];
        named.operands.iter().enumerate().map(|(at, operand)| (role(at), *operand, copy(at))).collect()
    }

    fn exchange(
        &mut self,
        kernel: &mut Kernel,
        (role, value, copy): (Role, Value, Option<Value>),
        loc: Loc,
        to: &mut Block,
    ) {
        let scalar = kernel.type_of(value);
        let buffer = *self.buffers.entry(scalar).or_insert_with(|| {
            let storage = Storage::Shared { offset: 0, shape: vec![1], scratch: true };
            kernel.buffers.push(Buffer { name: String::new(), scalar, storage });
            BufferId(kernel.buffers.len() as u32 - 1)
        });
        let [index, allowed] = [0i64.into(), Constant::TRUE].map(|constant: Constant| {
            let value = kernel.new_value(constant.ty);
            to.push(Stmt::Let(value, Op::Const(constant)));
            value
        });
        let offset = self.roles.len() as i32;
        let access = Access { buffer, index, offset, allowed, align: 1, is_last_read: false, loc };
        self.roles.push(role);
        let copy = copy.unwrap_or_else(|| kernel.new_value(scalar));
        to.push(Stmt::Let(copy, Op::Atomic { op: AtomicOp::Exchange, access, operands: vec![value] }));
    }

    /// Turns an exchange back into a copy. Those of one call are still side by side.
    fn reveal(&self, stmt: &mut Stmt, hooks: &mut Hooks) {
        let Stmt::Let(copy, Op::Atomic { access, operands, .. }) = stmt else { return };
        if !self.buffers.values().any(|port| *port == access.buffer) {
            return;
        }
        let (role, value) = (self.roles[access.offset as usize], operands[0]);
        if let Role::Argument { rule, is_first: true } = role {
            hooks.calls.push(Call { rule, arguments: Vec::new(), results: Vec::new() });
        }
        let call = hooks.calls.len().wrapping_sub(1);
        let hook = match role {
            Role::Copy(hook) => hook,
            Role::Argument { .. } => {
                hooks.calls[call].arguments.push(value);
                Hook::Stop
            }
            Role::Result => {
                hooks.calls[call].results.push(*copy);
                Hook::Result(call)
            }
        };
        hooks.of.insert(*copy, hook);
        *stmt = Stmt::Let(*copy, Op::AssumeUniform(Group::Warp(1), value));
    }
}
