//! The arrays of a launch and of a block, each beside its shadow.

use std::borrow::Cow;
use std::cell::Cell;

use kern_ir::{ArrayMode, AtomicOp, BufferId, Constant, Kernel, ParamKind, Scalar, Storage, arith};
use kern_runtime::Plan;
use rustc_hash::FxHashSet;

use crate::code::{Bytecode, Slot};
use crate::scalars::Scalars;
use crate::watch::{Actor, Record, Shadow, Space};

/// They are cells since the elements of one array may lie in the gaps of another.
pub type Bytes<'a> = Cow<'a, [Cell<u8>]>;

/// Memory in which no other region has a scalar where it has one.
pub struct Allocation<'a> {
    bytes: Bytes<'a>,
    /// `None` if nothing can write it.
    shadow: Option<Shadow>,
    /// Whether it has no contents until the kernel writes them.
    starts_unwritten: bool,
    /// For each byte, whether a host function had left it unwritten. It is empty if none was.
    pub came_unwritten: Vec<bool>,
    /// The first bytes of the scalars whose last write only put back what was read while they were unwritten.
    blank: FxHashSet<usize>,
}

/// Where one buffer lies.
#[derive(Clone, Copy)]
pub struct View {
    pub home: Home,
    pub scalar: Scalar,
    /// In scalars.
    pub len: u64,
    /// In bytes from the region's start.
    start: usize,
    /// The region's shadow has a cell for each `1 << grain` bytes.
    grain: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// A region of the launch.
    Global(usize),
    /// A region of the block. The first is all its scratch.
    Shared(usize),
    /// The thread's own frame, from this slot.
    Frame(Slot),
}

pub const SCRATCH: Home = Home::Shared(0);

/// The launch's regions, and where every buffer lies.
pub struct Memory<'a> {
    pub views: Vec<View>,
    pub globals: Vec<Allocation<'a>>,
    /// The size of each of a block's regions.
    shared_sizes: Vec<usize>,
}

impl<'a> Memory<'a> {
    /// `arrays` has an entry for each parameter.
    pub fn new(kernel: &Kernel, code: &Bytecode, arrays: Vec<Bytes<'a>>) -> Memory<'a> {
        let interface = kernel.signature.interface();
        let params = kernel.signature.params.iter().zip(&interface.parts).zip(arrays).map(|((param, part), bytes)| {
            let has_no_fill = matches!(param.kind, ParamKind::Array { mode: ArrayMode::Out { fill: None }, .. });
            Allocation::new(bytes, param.is_writable().then_some(Space::Global), has_no_fill && part.fill.is_none())
        });
        let (mut globals, mut shared_sizes) = (params.collect::<Vec<_>>(), vec![0]);
        let scratch = kernel.buffers.iter().filter(|it| matches!(it.storage, Storage::Shared { scratch: true, .. }));
        let scratch_grain = scratch.map(|buffer| buffer.scalar.bytes().ilog2()).min().unwrap_or(0);

        let views = kernel.buffers.iter().zip(&code.locals).map(|(buffer, first_slot)| {
            let (scalar, size) = (buffer.scalar, buffer.scalar.bytes() as usize);
            let view = |home, len: usize| View { home, scalar, len: len as u64, start: 0, grain: size.ilog2() };
            match &buffer.storage {
                &Storage::Param(param) => {
                    view(Home::Global(param as usize), globals[param as usize].bytes.len() / size)
                }
                &Storage::Local { len } => view(Home::Frame(first_slot.unwrap_or(0)), len as usize),
                Storage::Table(items) => {
                    let bytes = items.iter().flat_map(|item| item.bits.to_le_bytes().into_iter().take(size));
                    globals.push(Allocation::new(bytes.map(Cell::new).collect(), None, false));
                    view(Home::Global(globals.len() - 1), items.len())
                }
                Storage::Shared { offset, shape, scratch } => {
                    let (start, len) = (*offset as usize, shape.iter().product::<u32>() as usize);
                    if *scratch {
                        shared_sizes[0] = shared_sizes[0].max(start + len * size);
                        return View { start, grain: scratch_grain, ..view(SCRATCH, len) };
                    }
                    shared_sizes.push(len * size);
                    view(Home::Shared(shared_sizes.len() - 1), len)
                }
            }
        });
        Memory { views: views.collect(), globals, shared_sizes }
    }

    /// The regions of one more block.
    pub fn shared(&self) -> Vec<Allocation<'a>> {
        let region = |(i, &size)| {
            let space = if Home::Shared(i) == SCRATCH { Space::Scratch } else { Space::Shared };
            Allocation::new(vec![Cell::new(0); size].into(), Some(space), true)
        };
        self.shared_sizes.iter().enumerate().map(region).collect()
    }

    /// Clears each byte that the launch has written. `unwritten` has an entry for each parameter.
    pub fn clear_written(&self, kernel: &Kernel, unwritten: &mut [Vec<bool>]) {
        for ((param, region), bytes) in kernel.signature.params.iter().zip(&self.globals).zip(unwritten) {
            let (Some(shadow), size) = (&region.shadow, param.element.scalar.bytes() as usize) else { continue };
            let is_written = |cell: usize| shadow.is_written(cell) && !region.blank.contains(&(cell * size));
            bytes
                .chunks_mut(size)
                .enumerate()
                .filter(|(cell, _)| is_written(*cell))
                .for_each(|(_, own)| own.fill(false));
        }
    }

    /// The first parameter with scalars that nothing has written: its number, the first such scalar, and their count.
    pub fn left_unwritten(&self, plan: &Plan) -> Option<(usize, usize, usize)> {
        plan.signature().params.iter().zip(&self.globals).enumerate().find_map(|(i, (param, region))| {
            let shadow = region.shadow.as_ref().filter(|_| region.starts_unwritten)?;
            let size = param.element.scalar.bytes() as usize;
            let cells = Scalars::of(plan, i).into_indices();
            let mut unwritten = cells.filter(|&cell| !shadow.is_written(cell) || region.blank.contains(&(cell * size)));
            Some((i, unwritten.next()?, 1 + unwritten.count()))
        })
    }
}

/// What an access found in memory.
pub struct Found {
    pub bits: u64,
    /// Whether those bits are unspecified.
    pub unwritten: bool,
    /// Whether it left others.
    pub changed: bool,
}

impl View {
    /// The shadow's cells for one scalar: several where narrower scratch overlaps it.
    fn cells(&self, index: usize) -> std::ops::Range<usize> {
        let at = self.byte(index);
        at >> self.grain..(at + self.scalar.bytes() as usize) >> self.grain
    }

    fn byte(&self, index: usize) -> usize {
        self.start + index * self.scalar.bytes() as usize
    }
}

#[inline(always)]
fn first<const N: usize>(bytes: &[Cell<u8>]) -> [u8; N] {
    bytes.first_chunk().map_or([0; N], |cells| cells.each_ref().map(Cell::get))
}

/// Each access is to a scalar within the view, and fails with an earlier one that it races with.
impl<'a> Allocation<'a> {
    fn new(bytes: Bytes<'a>, space: Option<Space>, starts_unwritten: bool) -> Allocation<'a> {
        Allocation {
            bytes,
            shadow: space.map(Shadow::new),
            starts_unwritten,
            came_unwritten: Vec::new(),
            blank: FxHashSet::default(),
        }
    }

    #[inline(always)]
    fn was_unwritten(&self, view: &View, index: usize) -> bool {
        self.starts_unwritten || self.came_unwritten.get(view.byte(index)) == Some(&true)
    }

    /// Forgets the past, for a new block.
    pub fn clear(&mut self) {
        if !self.bytes.is_empty() {
            self.shadow.iter_mut().for_each(Shadow::clear);
            self.blank.clear();
        }
    }

    #[inline(always)]
    fn get(&self, view: &View, index: usize) -> u64 {
        let bytes = &self.bytes[view.byte(index)..];
        match view.scalar.bytes() {
            1 if view.scalar == Scalar::Bool => (bytes[0].get() != 0).into(),
            1 => bytes[0].get().into(),
            2 => u16::from_le_bytes(first(bytes)).into(),
            4 => u32::from_le_bytes(first(bytes)).into(),
            _ => u64::from_le_bytes(first(bytes)),
        }
    }

    fn set(&mut self, view: &View, index: usize, bits: u64) {
        if self.shadow.is_some() {
            let cells = &self.bytes[view.byte(index)..][..view.scalar.bytes() as usize];
            cells.iter().zip(bits.to_le_bytes()).for_each(|(cell, byte)| cell.set(byte));
        }
    }

    /// `buffer_of` names the buffer that an access was made through: what another left in scratch is not this one's.
    #[inline(always)]
    pub fn read(
        &mut self,
        (buffer, view): (BufferId, &View),
        index: usize,
        actor: &Actor,
        buffer_of: impl Fn(Record) -> BufferId,
    ) -> Result<Found, Record> {
        let mut unwritten = self.blank.contains(&view.byte(index));
        if let Some(shadow) = &mut self.shadow {
            for cell in view.cells(index) {
                let write = shadow.read(cell, actor)?;
                unwritten |= write.is_none_or(|write| view.home == SCRATCH && buffer_of(write) != buffer);
            }
        }
        Ok(Found {
            bits: self.get(view, index),
            unwritten: (unwritten || self.shadow.is_none()) && self.was_unwritten(view, index),
            changed: false,
        })
    }

    /// Gives whether the scalar changed. A write of bits that are `unspecified` leaves it unwritten.
    pub fn write(
        &mut self,
        view: &View,
        index: usize,
        (bits, unspecified): (u64, bool),
        actor: &Actor,
    ) -> Result<bool, Record> {
        let changed = self.get(view, index) != bits;
        let was_blank = !self.blank.is_empty() && self.blank.remove(&view.byte(index));
        if unspecified {
            self.blank.insert(view.byte(index));
        }
        if let Some(shadow) = &mut self.shadow {
            view.cells(index).try_for_each(|cell| shadow.write(cell, !(changed || was_blank || unspecified), actor))?;
        }
        self.set(view, index, bits);
        Ok(changed)
    }

    pub fn atomic(
        &mut self,
        view: &View,
        index: usize,
        (op, operands): (AtomicOp, [u64; 2]),
        actor: &mut Actor,
    ) -> Result<Found, Record> {
        let constant = |bits| Constant { ty: view.scalar, bits };
        let old = self.get(view, index);
        let new = arith::atomic(op, constant(old), &operands.map(constant)).bits;
        let writes = op != AtomicOp::Load && (op != AtomicOp::CompareExchange || old == operands[0]);
        let mut unwritten = self.blank.contains(&view.byte(index));
        if unwritten && writes {
            self.blank.remove(&view.byte(index));
        }
        if let Some(shadow) = &mut self.shadow {
            for cell in view.cells(index) {
                unwritten |= !shadow.atomic(cell, op, writes, new == old, actor)?;
            }
        }
        self.set(view, index, new);
        let unwritten = unwritten && self.was_unwritten(view, index) && op != AtomicOp::Store;
        Ok(Found { bits: old, unwritten, changed: new != old })
    }
}
