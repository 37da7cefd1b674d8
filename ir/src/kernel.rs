//! A kernel: its tree, and the tables that the tree's handles point into.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::{Block, Constant, Label, Scalar, Signature, Site, SiteId, Value, Var, handle};

handle! {
    /// An entry of [`Kernel::buffers`].
    BufferId
}
handle! {
    /// An entry of [`Kernel::places`].
    Loc
}

impl Loc {
    /// The kernel's name in its declaration: the place of what the compiler adds, and no statement's in the source.
    pub const KERNEL: Loc = Loc(0);
}

#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub signature: Signature,
    /// `#[unchecked]`: the optimiser drops the checks whose kind is [`crate::FaultKind::Bounds`].
    pub unchecked: bool,
    pub body: Block,
    /// The type of each [`Value`].
    pub values: Vec<Scalar>,
    /// The type of each [`Var`].
    pub vars: Vec<Scalar>,
    /// How many [`Label`]s there are.
    pub labels: u32,
    pub buffers: Vec<Buffer>,
    pub sites: Vec<Site>,
    /// The first is [`Loc::KERNEL`].
    pub places: Arc<Vec<Place>>,
    /// What [`Place::file`] counts.
    pub sources: Arc<Vec<Source>>,
}

/// A run of scalars of one type.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The array's name in the source, for messages.
    pub name: String,
    pub scalar: Scalar,
    pub storage: Storage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    /// The array passed for this parameter.
    Param(u32),
    /// A part of the block's shared memory, from a byte `offset` that is a multiple of 16. Scratch buffers belong to
    /// the library and may overlap each other. `shape` is in scalars, outermost first.
    Shared { offset: u32, shape: Vec<u32>, scratch: bool },
    /// One thread's value array, which some run-time index reaches into. It is written before it is read.
    Local { len: u32 },
    /// A constant table.
    Table(Arc<[Constant]>),
}

/// A span of source text, as reached through one chain of inlined calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: u32,
    /// Byte offsets into the file's text.
    pub start: u32,
    pub end: u32,
    /// From 1; columns count characters.
    pub line: u32,
    pub column: u32,
    /// The call that led here, unless this is in the kernel's own body.
    pub caller: Option<Loc>,
}

#[derive(Clone, Debug)]
pub struct Source {
    /// The path as the user gave it, for messages.
    pub path: String,
    /// A relative path that is the same wherever the project is, for emitted code.
    pub portable_path: String,
    pub text: Arc<str>,
    /// Whether this is a standard module.
    pub standard: bool,
}

impl Kernel {
    pub fn type_of(&self, value: Value) -> Scalar {
        self.values[value.index()]
    }

    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.index()]
    }

    pub fn site(&self, id: SiteId) -> &Site {
        &self.sites[id.index()]
    }

    pub fn new_value(&mut self, ty: Scalar) -> Value {
        self.values.push(ty);
        Value(self.values.len() as u32 - 1)
    }

    pub fn new_var(&mut self, ty: Scalar) -> Var {
        self.vars.push(ty);
        Var(self.vars.len() as u32 - 1)
    }

    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// The place `loc`, and then each call that led to it, ending in the kernel's own body.
    pub fn calls(&self, loc: Loc) -> impl Iterator<Item = &Place> {
        std::iter::successors(Some(&self.places[loc.index()]), |place| Some(&self.places[place.caller?.index()]))
    }

    /// The innermost place of `loc` that the user wrote: what a message should name.
    pub fn user_place(&self, loc: Loc) -> &Place {
        self.calls(loc).find(|place| !self.source(place).standard).unwrap_or(&self.places[0])
    }

    pub fn source(&self, place: &Place) -> &Source {
        &self.sources[place.file as usize]
    }

    /// The shared memory that one block needs, scratch included.
    pub fn shared_bytes(&self) -> u32 {
        let end = |buffer: &Buffer| match &buffer.storage {
            Storage::Shared { offset, shape, .. } => offset + shape.iter().product::<u32>() * buffer.scalar.bytes(),
            Storage::Param(_) | Storage::Local { .. } | Storage::Table(_) => 0,
        };
        self.buffers.iter().filter(|_| !self.signature.is_host()).map(end).max().unwrap_or(0)
    }

    /// Whether no thread can write this buffer during a launch.
    pub fn is_read_only(&self, id: BufferId) -> bool {
        match self.buffer(id).storage {
            Storage::Param(param) => !self.signature.params[param as usize].is_writable(),
            Storage::Table(_) => true,
            Storage::Shared { .. } | Storage::Local { .. } => false,
        }
    }

    /// Whether this buffer is an array parameter that the kernel only reads.
    pub fn is_input(&self, id: BufferId) -> bool {
        matches!(self.buffer(id).storage, Storage::Param(_)) && self.is_read_only(id)
    }

    /// The SHA-256, in hex, of the printed kernel, which has no path, place or local name in it. It also covers
    /// an interface that is not plain, with its variants.
    pub fn digest(&self) -> String {
        let interface = self.signature.formulas.interface.as_ref().map(|it| it.digested(&self.signature));
        Sha256::digest(self.to_string() + &interface.unwrap_or_default())
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }

    /// The digest's first 8 digits.
    pub fn hash(&self) -> String {
        self.digest()[..8].to_owned()
    }
}
