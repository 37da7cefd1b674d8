//! Host functions: the same tree as a kernel's, which the host runs, with commands for the device among its statements.
//!
//! ```text
//! host fn twice(x: f32[n], y: out f32[n])
//!   buffer2: f32 = Array
//!   ...
//!   allocate<1>[buffer2](v0)                         a temporary of `n` floats
//!   call double#9f3a..[buffer0, buffer2](v1, v0, v1, v0, v0)   each one's offset and length, and then `n`
//! ```
//!
//! A buffer that is a parameter or an [array variable](Kernel::is_array_variable) refers to memory on the device. A view
//! is such a buffer and ordinary values, its offset and its lengths, so it needs no statement. `Load` reads an element and
//! waits, and `Store` queues a write. A command is a [`Stmt::RequireUniform`] that lists its operands, and whose place
//! leads to the rest. No back end is given a host function: the runtime interprets it, or prints it as C.

mod arguments;
mod lifetimes;
mod print;
mod verify;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sha2::{Digest, Sha256};

pub use self::arguments::Passed;
use crate::{Buffer, BufferId, Builder, Form, Group, Kernel, Loc, Scalar, Signature, Stmt, Storage, Value, Var, walk};

/// What a host function asks of its device, in order. Offsets and counts are `i64`, and count a buffer's scalars.
#[derive(Clone, Debug)]
pub enum Command {
    /// Makes the variable refer to new, unwritten memory for an array whose elements have so many `scalars`. The
    /// operands are its lengths. It faults if one is negative, or there is no such memory.
    Allocate { array: BufferId, scalars: u32 },
    /// Makes the variable refer to the memory of another buffer, whose type may differ. No data moves.
    Bind { to: BufferId, from: BufferId },
    /// The variable refers to nothing from here on. Memory is freed when nothing refers to it.
    Release { array: BufferId },
    /// Repeats one element. The operands are an offset, how many elements there are, and the element's scalars, which
    /// lie side by side.
    Fill { array: BufferId },
    /// The operands are the offset in `to`, that in `from`, and a count. Onto the same place it does nothing, and any
    /// other overlap faults.
    Copy { to: BufferId, from: BufferId },
    /// Sets the variable to the address of the scalar whose offset is the operand. That serves only to compare it.
    Address { array: BufferId, var: Var },
    /// Launches a kernel or a host function. [`Passed::split`] takes its buffers and operands apart. The arrays must
    /// have the shapes that the dimensions give. The rest of a launch's checks fault here.
    Call { callee: Callee, arrays: Vec<BufferId> },
    /// Puts the operands, and what the buffers refer to, on this call's stack. It serves as a gradient's tape.
    Push { arrays: Vec<BufferId> },
    /// Takes back what the latest `Push` put there.
    Pop { arrays: Vec<BufferId>, vars: Vec<Var> },
}

/// A kernel or host function that is called.
#[derive(Clone, Debug)]
pub struct Callee {
    pub kernel: Arc<Kernel>,
    digest: Arc<str>,
    identity: [u8; 32],
    height: usize,
}

/// The commands by their statements' places.
pub(crate) type Commands = Arc<FxHashMap<Loc, Command>>;

impl Callee {
    pub fn new(kernel: Arc<Kernel>) -> Callee {
        let (digest, calls) = (kernel.digest(), kernel.calls_made());
        let mut identity = Sha256::new_with_prefix(&digest);
        for place in kernel.places.iter() {
            identity.update(format!(
                "{}:{}:{}:{:?}\n",
                kernel.source(place).path,
                place.start,
                place.end,
                place.caller
            ));
        }
        calls.iter().for_each(|callee| identity.update(callee.identity));
        let height = 1 + calls.iter().map(|callee| callee.height).max().unwrap_or(0);
        Callee { digest: digest.into(), identity: identity.finalize().into(), height, kernel }
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Callees that agree in this can share their code. The digest alone leaves out where their faults are.
    pub fn identity(&self) -> [u8; 32] {
        self.identity
    }

    /// The length of the longest chain of calls that starts with this one.
    pub fn height(&self) -> usize {
        self.height
    }
}

impl Command {
    /// The buffers that it names.
    pub fn arrays(&self) -> Vec<BufferId> {
        match self {
            Command::Allocate { array, .. } | Command::Release { array } | Command::Fill { array } => vec![*array],
            Command::Address { array, .. } => vec![*array],
            Command::Bind { to, from } | Command::Copy { to, from } => vec![*to, *from],
            Command::Call { arrays, .. } | Command::Push { arrays } | Command::Pop { arrays, .. } => arrays.clone(),
        }
    }
}

impl Signature {
    /// Whether it is a host function's. Its form is then flat, with no extent.
    pub fn is_host(&self) -> bool {
        self.formulas.commands.is_some()
    }

    /// Makes it that of a host function without commands.
    pub fn make_host(&mut self) {
        (self.form, self.formulas.commands) = (Default::default(), Some(Commands::default()));
    }

    /// Makes it a kernel's.
    pub fn make_kernel(&mut self, form: Form) {
        (self.form, self.formulas.commands) = (form, None);
    }

    /// `kernel` or `host fn`.
    pub fn keyword(&self) -> &'static str {
        if self.is_host() { "host fn" } else { "kernel" }
    }
}

/// A host function has no shared memory, so this storage is free to stand for an array variable.
const VARIABLE: Storage = Storage::Shared { offset: 0, shape: Vec::new(), scratch: false };

impl Kernel {
    /// The command that a statement is, with its operands and its place.
    pub fn command<'k>(&'k self, stmt: &'k Stmt) -> Option<(&'k Command, &'k [Value], Loc)> {
        let Stmt::RequireUniform { values, loc, .. } = stmt else { return None };
        Some((self.signature.formulas.commands.as_ref()?.get(loc)?, values, *loc))
    }

    /// The statement for a command of this host function. It gets a place of its own, which is like `loc`.
    pub fn new_command(&mut self, command: Command, operands: Vec<Value>, loc: Loc) -> Stmt {
        let places = Arc::make_mut(&mut self.places);
        places.push(places[loc.index()].clone());
        let own = Loc(places.len() as u32 - 1);
        self.command_at(command, operands, own)
    }

    /// The same, at a place that no other statement has.
    pub fn command_at(&mut self, command: Command, values: Vec<Value>, loc: Loc) -> Stmt {
        Arc::make_mut(self.signature.formulas.commands.get_or_insert_default()).insert(loc, command);
        Stmt::RequireUniform { group: Group::Warp(1), values, loc }
    }

    /// A buffer that refers to whatever memory it was last given. It [lives](Kernel::with_releases) in the innermost
    /// block that holds all its uses, so it keeps nothing from one run of that block to the next.
    pub fn new_array_variable(&mut self, name: &str, scalar: Scalar) -> BufferId {
        self.buffers.push(Buffer { name: name.to_owned(), scalar, storage: VARIABLE });
        BufferId(self.buffers.len() as u32 - 1)
    }

    pub fn is_array_variable(&self, id: BufferId) -> bool {
        self.signature.is_host() && self.buffer(id).storage == VARIABLE
    }

    /// Whether a host function's buffer is in the device's memory, as its value arrays and tables are not.
    pub fn is_on_device(&self, id: BufferId) -> bool {
        matches!(self.buffer(id).storage, Storage::Param(_)) || self.is_array_variable(id)
    }

    /// The callee of each of its calls, in order.
    pub fn calls_made(&self) -> Vec<&Callee> {
        let mut callees = Vec::new();
        walk(&self.body, &mut |stmt| {
            if let Some((Command::Call { callee, .. }, ..)) = self.command(stmt) {
                callees.push(callee);
            }
        });
        callees
    }

    /// All that it calls, directly or not: each once, and after all that it calls in turn.
    pub fn callees(&self) -> Vec<&Callee> {
        fn visit<'k>(kernel: &'k Kernel, seen: &mut FxHashSet<[u8; 32]>, all: &mut Vec<&'k Callee>) {
            for callee in kernel.calls_made() {
                if seen.insert(callee.identity) {
                    visit(&callee.kernel, seen, all);
                    all.push(callee);
                }
            }
        }
        let mut all = Vec::new();
        visit(self, &mut FxHashSet::default(), &mut all);
        all
    }
}

impl Builder {
    /// Appends a command to a host function that has its places already.
    pub fn command(&mut self, command: Command, operands: &[Value], loc: Loc) {
        let stmt = self.kernel.new_command(command, operands.to_vec(), loc);
        self.push(stmt);
    }
}
