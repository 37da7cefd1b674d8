//! The memory of one run: temporaries, which are counted and reused in the order of the work, and moves of bytes.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Mutex;

use kern_ir::{Constant, Scalar};

use crate::plan::pattern;
use crate::{Context, DeviceMemory, Error, Fill, Result};

/// How many of the latest idle blocks are looked at for one that fits.
pub const SEARCHED: usize = 32;
const ALIGN: usize = 16;

/// Temporaries that nothing refers to, as their addresses and sizes.
type Idle = Rc<RefCell<Vec<(u64, u64)>>>;

/// The host's idle blocks between two runs, since a fresh page costs more than most kernels' work on it. No run waits
/// for the lock, which a forked child may find taken for ever.
static SPARE: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());
const MOST_SPARE_BYTES: u64 = 64 << 20;

/// An argument's memory, or a temporary's.
struct Block {
    address: u64,
    bytes: u64,
    /// For each byte, whether nothing has written it. It is empty unless the back end tracks that.
    unwritten: RefCell<Vec<bool>>,
    /// Where a temporary goes in the end, and its whole size.
    home: Option<(Idle, u64)>,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.home.iter().for_each(|(idle, size)| idle.borrow_mut().push((self.address, *size)));
    }
}

/// Bytes that lie in one block.
#[derive(Clone)]
pub struct Span {
    block: Rc<Block>,
    pub address: u64,
    pub bytes: u64,
}

impl Span {
    /// # Safety
    /// These bytes are in the back end's memory, and outlast the run's work.
    pub unsafe fn borrowed(address: u64, bytes: u64) -> Span {
        Span { block: Rc::new(Block { address, bytes, unwritten: RefCell::default(), home: None }), address, bytes }
    }

    /// The address of a part. The function's own checks keep that within the whole, unless it is empty.
    pub fn address_of(&self, start: i64, bytes: u64) -> Result<u64> {
        match (start as u64).checked_add(bytes) {
            _ if bytes == 0 => Ok(self.address),
            Some(end) if end <= self.bytes => Ok(self.address + start as u64),
            _ => Err(Error::Internal("a host function reaches outside its array".to_owned())),
        }
    }

    pub fn part(&self, start: i64, bytes: u64) -> Result<Span> {
        Ok(Span { block: self.block.clone(), address: self.address_of(start, bytes)?, bytes })
    }

    fn range(&self) -> std::ops::Range<usize> {
        let start = (self.address - self.block.address) as usize;
        start..start + self.bytes as usize
    }

    /// For each byte, whether it is unwritten; or nothing, if none is.
    pub fn unwritten(&self) -> Vec<bool> {
        let all = self.block.unwritten.borrow();
        all.get(self.range()).filter(|own| own.contains(&true)).unwrap_or_default().to_vec()
    }

    /// Sets whether each byte is unwritten, given its place and whether it was.
    pub fn mark(&self, is_unwritten: impl Fn(usize, bool) -> bool) {
        let mut all = self.block.unwritten.borrow_mut();
        all.resize(self.block.bytes as usize, false);
        all[self.range()].iter_mut().enumerate().for_each(|(at, byte)| *byte = is_unwritten(at, *byte));
    }
}

pub struct Memory<'a> {
    pub device: Option<&'a dyn DeviceMemory>,
    context: &'a Context<'a>,
    pub tracks_writes: bool,
    idle: Idle,
}

impl<'a> Memory<'a> {
    pub fn new(device: Option<&'a dyn DeviceMemory>, context: &'a Context<'a>, tracks_writes: bool) -> Memory<'a> {
        let spare = SPARE.try_lock().ok().filter(|_| device.is_none()).map(|mut spare| std::mem::take(&mut *spare));
        Memory { device, context, tracks_writes, idle: Rc::new(spare.unwrap_or_default().into()) }
    }

    /// Where no idle block fits, as many bytes of them are freed. So the run never holds more than it once needed.
    pub fn allocate(&self, bytes: u64) -> Result<Span> {
        let fits = |&(_, size): &(u64, u64)| size >= bytes && size / 2 <= bytes;
        let found = self.idle.borrow().iter().enumerate().rev().take(SEARCHED).find(|it| fits(it.1)).map(|it| it.0);
        let (address, size) = match found {
            Some(at) => self.idle.borrow_mut().remove(at),
            None => {
                let size = bytes.max(1);
                self.free(size);
                let address = self.take(size).or_else(|_| {
                    self.free(u64::MAX);
                    self.take(size)
                });
                (address?, size)
            }
        };
        let block = Block { address, bytes, unwritten: RefCell::default(), home: Some((self.idle.clone(), size)) };
        let mut unwritten = block.unwritten.borrow_mut();
        if self.tracks_writes {
            unwritten.try_reserve_exact(bytes as usize).map_err(|_| lack(bytes))?;
            unwritten.resize(bytes as usize, true);
        }
        drop(unwritten);
        Ok(Span { block: Rc::new(block), address, bytes })
    }

    fn take(&self, bytes: u64) -> Result<u64> {
        if let Some(device) = self.device {
            return device.allocate_in_order(bytes as usize, self.context);
        }
        let layout = Layout::from_size_align(bytes as usize, ALIGN).map_err(|_| lack(bytes))?;
        // SAFETY: The size is not 0.
        Some(unsafe { std::alloc::alloc_zeroed(layout) } as u64)
            .filter(|address| *address != 0)
            .ok_or_else(|| lack(bytes))
    }

    /// Frees idle blocks until that makes so many bytes, or none is left.
    fn free(&self, mut bytes: u64) {
        while let Some((address, size)) = self.idle.borrow_mut().pop_if(|_| bytes > 0) {
            bytes = bytes.saturating_sub(size);
            // SAFETY: `take` gave this block, and nothing refers to it.
            unsafe {
                match self.device {
                    Some(device) => device.free_in_order(address, self.context),
                    None => {
                        std::alloc::dealloc(address as *mut u8, Layout::from_size_align_unchecked(size as usize, ALIGN))
                    }
                }
            }
        }
    }

    /// `to` holds a whole number of elements.
    pub fn fill(&self, to: &Span, element: &[Constant]) -> Result<()> {
        if to.bytes == 0 {
            return Ok(());
        }
        if self.tracks_writes {
            to.mark(|_, _| false);
        }
        // A back end may write words as wide as the first scalar.
        let is_uniform = element.iter().all(|scalar| scalar.ty == element[0].ty);
        let bytes: Vec<_> = if is_uniform {
            Vec::new()
        } else {
            pattern(element).into_iter().map(|byte| Constant::from_bits(Scalar::U8, byte.into())).collect()
        };
        let fill =
            Fill { param: 0, address: to.address, bytes: to.bytes, element: if is_uniform { element } else { &bytes } };
        // SAFETY: A span lies in the back end's memory, and the verifier lets a function write only what it may.
        unsafe {
            let Some(device) = self.device else {
                fill.write_on_host();
                return Ok(());
            };
            device.fill(&fill, self.context)
        }
    }

    /// The two have one size, and do not overlap.
    pub fn copy(&self, to: &Span, from: &Span) -> Result<()> {
        if self.tracks_writes {
            let unwritten = from.unwritten();
            to.mark(|at, _| unwritten.get(at) == Some(&true));
        }
        // SAFETY: As for a fill.
        unsafe {
            let Some(device) = self.device else {
                std::ptr::copy_nonoverlapping(from.address as *const u8, to.address as *mut u8, to.bytes as usize);
                return Ok(());
            };
            device.copy(to.address, from.address, to.bytes as usize, self.context)
        }
    }

    /// Waits for the work so far, and reports its fault.
    pub fn read(&self, from: &Span) -> Result<Vec<u8>> {
        let mut bytes = vec![0; from.bytes as usize];
        // SAFETY: A span lies in the back end's memory.
        unsafe {
            match self.device {
                Some(device) => {
                    device.wait(self.context).and_then(|()| device.download(from.address, &mut bytes, self.context))?
                }
                None => std::ptr::copy_nonoverlapping(from.address as *const u8, bytes.as_mut_ptr(), bytes.len()),
            }
        }
        Ok(bytes)
    }
}

fn lack(bytes: u64) -> Error {
    Error::usage(format!("there is no memory for an array of {bytes} bytes"))
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        if self.device.is_none() {
            let bytes: u64 = self.idle.borrow().iter().map(|(_, size)| size).sum();
            self.free(bytes.saturating_sub(MOST_SPARE_BYTES));
            if let Some(mut spare) = SPARE.try_lock().ok().filter(|spare| spare.is_empty()) {
                *spare = self.idle.take();
            }
        }
        self.free(u64::MAX);
    }
}
