//! Launching: choose the first entry whose guard holds, load it if this is its first time, and queue it.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use kern_ir::Kernel;
use kern_opt::{Entry, Settings, Tier};
use kern_runtime::{Calls, Compiled, Context, Error, Plan, Repeat, Report, Result, with_deep_stack};

use crate::device::{self, Device};
use crate::driver::{Attribute, Event, Function, FunctionAttribute, Stream};
use crate::entry::{GpuEntry, too_large};
use crate::repeat::{Known, MOST_ARGUMENTS, Source};
use crate::{emit, mailbox, memory};

/// One entry, optimised. Only its guard is needed until a launch takes it.
struct Prepared {
    gpu: GpuEntry,
    emitted: OnceLock<emit::Function>,
    /// One for each chain of calls that has launched it.
    tags: Mutex<Vec<(Calls, u64)>>,
    /// For each device.
    loaded: OnceLock<Vec<OnceLock<Function>>>,
}

impl Prepared {
    fn new(kernel: &Kernel, tier: Tier, settings: Settings) -> Prepared {
        let gpu = with_deep_stack(|| GpuEntry::new(kernel, tier, settings));
        Prepared { gpu, emitted: OnceLock::new(), tags: Mutex::default(), loaded: OnceLock::new() }
    }

    fn symbol(&self) -> String {
        format!("kern_{}_{}", self.gpu.entry.kernel.signature.key, self.gpu.entry.tier.name())
    }

    fn emitted(&self) -> &emit::Function {
        self.emitted.get_or_init(|| with_deep_stack(|| emit::function(&self.gpu.entry.kernel, &self.symbol())))
    }

    fn source(&self) -> String {
        emit::prelude(&self.emitted().text) + &self.emitted().text
    }

    fn function(&self, device: &Device) -> Result<Function> {
        let count = device::count()?;
        let slot = &self.loaded.get_or_init(|| vec![OnceLock::new(); count])[device.number as usize];
        if let Some(&function) = slot.get() {
            return Ok(function);
        }
        let (key, needed) = (&self.gpu.entry.kernel.signature.key, self.emitted().dynamic_shared_bytes);
        let most = device.gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        if needed > most {
            let name = device.gpu.name()?;
            return Err(Error::usage(format!(
                "`{key}` needs {needed} bytes of shared memory, but {name} gives a block at most {most}"
            )));
        }
        let function = device.load(&self.source(), &self.symbol(), needed)?;
        Ok(*slot.get_or_init(|| function))
    }
}

pub struct Launcher {
    kernel: Arc<Kernel>,
    settings: Settings,
    /// In the order of their tiers.
    entries: Vec<(Tier, OnceLock<Prepared>)>,
}

/// A kernel's arguments, each starting at a whole word.
#[derive(Default)]
struct Arguments {
    words: Vec<u64>,
    starts: Vec<usize>,
}

impl Arguments {
    fn of(plan: &Plan) -> Arguments {
        let mut arguments = Arguments::default();
        for field in plan.program().slots().arguments() {
            let (scalars, bits) = (&plan.words()[field.slots()], field.scalar().bits());
            let pack = |scalars: &[u64]| {
                scalars.iter().zip(0..).fold(0, |word, (scalar, place)| word | scalar << (place * bits))
            };
            arguments.push(scalars.chunks(64 / bits as usize).map(pack).chain(scalars.is_empty().then_some(0)));
        }
        arguments
    }

    fn push(&mut self, words: impl IntoIterator<Item = u64>) {
        self.starts.push(self.words.len());
        self.words.extend(words);
    }

    /// The address of each, as the driver takes them.
    fn pointers(&mut self) -> Vec<*mut c_void> {
        let words = self.words.as_mut_ptr();
        self.starts.iter().map(|&start| words.wrapping_add(start).cast()).collect()
    }
}

impl Launcher {
    pub fn new(kernel: &Arc<Kernel>) -> Result<Launcher> {
        emit::check_limits(kernel)?;
        let settings = Settings::from_environment();
        let entries = Tier::order(emit::TARGET, settings).iter().map(|&tier| (tier, OnceLock::new())).collect();
        Ok(Launcher { kernel: kernel.clone(), settings, entries })
    }

    /// The entry that a launch takes, and its grid.
    fn choose(&self, plan: &Plan) -> Result<(&Prepared, [u32; 3])> {
        let entries = self.entries.iter().map(|(tier, prepared)| {
            let prepared = prepared.get_or_init(|| Prepared::new(&self.kernel, *tier, self.settings));
            (prepared.gpu.guard(), prepared)
        });
        let (prepared, terms) = plan.choose(entries).ok_or_else(|| Error::Usage(too_large(&self.kernel)))?;
        let extents = prepared.gpu.entry.kernel.signature.form.extents();
        Ok((prepared, [0, 1, 2].map(|axis| terms.get(extents[axis]).unwrap_or(0) as u32)))
    }

    /// What an entry's faults name it by, if it can have any.
    fn tag(&self, prepared: &Prepared) -> Option<u64> {
        prepared.emitted().can_fault.then(|| {
            let (calls, mut tags) = (Calls::current(), prepared.tags.lock().unwrap_or_else(PoisonError::into_inner));
            tags.iter().find(|(known, _)| *known == calls).map(|(_, tag)| *tag).unwrap_or_else(|| {
                let tag = mailbox::tag(&prepared.gpu.entry.kernel, &self.kernel.signature.form, calls.clone());
                tags.push((calls, tag));
                tag
            })
        })
    }

    /// Queues the fills and the kernel.
    ///
    /// # Safety
    /// As for [`Compiled::launch`], and the device's context is entered.
    unsafe fn queue(&self, plan: &Plan, device: &Device, stream: Stream, context: &Context) -> Result<()> {
        // SAFETY: The caller promises that the plan's arrays are on this device.
        let fill_all = || plan.fills().try_for_each(|fill| unsafe { memory::fill(&fill, stream) });
        if plan.is_empty() {
            return fill_all();
        }
        let (prepared, grid) = self.choose(plan)?;
        let (function, emitted, kernel) = (prepared.function(device)?, prepared.emitted(), &prepared.gpu.entry.kernel);
        let mut arguments = Arguments::of(plan);
        if let Some(tag) = self.tag(prepared) {
            arguments.push(device.mailbox(context)?.argument(tag));
        }
        let mut launch = |lines: Option<[u64; 3]>| {
            lines.into_iter().for_each(|lines| arguments.push(lines));
            let (block, shared_bytes) = (kernel.signature.form.block(), emitted.dynamic_shared_bytes);
            fill_all()?;
            // SAFETY: The arguments are those that `emit::Function` lists, and the entry's guard holds.
            unsafe { function.launch(grid, block, shared_bytes, stream, &mut arguments.pointers()) }
        };
        match emitted.line_words {
            0 => launch(None),
            words => device.while_printing(kernel, words, stream, context, |lines| launch(Some(lines))),
        }
    }
}

impl Compiled for Launcher {
    unsafe fn launch(&self, plan: &Plan, context: &Context) -> Result<()> {
        let (device, stream) = (Device::of(context, plan.location())?, Stream::of(context)?);
        let _entered = device.context.enter()?;
        device.earlier_fault(context, stream)?;
        // SAFETY: The caller's promise.
        unsafe { self.queue(plan, device, stream, context) }
    }

    unsafe fn time(&self, plan: &Plan, context: &Context, runs: usize) -> Result<Vec<Duration>> {
        let (device, stream) = (Device::of(context, plan.location())?, Stream::of(context)?);
        let _entered = device.context.enter()?;
        if !plan.is_empty() {
            self.choose(plan)?.0.function(device)?;
        }
        let events = (0..=runs).map(|_| Event::new()).collect::<Result<Vec<_>>>()?;
        events[0].record(stream)?;
        for event in &events[1..] {
            // SAFETY: The caller's promise.
            unsafe { self.queue(plan, device, stream, context) }?;
            event.record(stream)?;
        }
        stream.synchronize()?;
        device.earlier_fault(context, stream)?;
        events.windows(2).map(|pair| pair[0].until(&pair[1])).collect()
    }

    fn repeat(&self, plan: &Plan, context: &Context) -> Result<Option<Repeat>> {
        let fields = || plan.program().slots().arguments();
        if plan.is_empty() || fields().count() >= MOST_ARGUMENTS {
            return Ok(None);
        }
        let device = Device::of(context, plan.location())?;
        let _entered = device.context.enter()?;
        let (prepared, grid) = self.choose(plan)?;
        let (signature, emitted) = (&prepared.gpu.entry.kernel.signature, prepared.emitted());
        let known = Known {
            device,
            function: prepared.function(device)?,
            grid,
            block: signature.form.block(),
            shared_bytes: emitted.dynamic_shared_bytes,
            arguments: fields().map(|field| Source::of(field, plan)).collect(),
            tag: self.tag(prepared),
            fills: plan.fills().map(|fill| (fill.param, fill.bytes, fill.element.to_vec())).collect(),
        };
        Ok(Repeat::new(plan, &signature.formulas, Box::new(known)).filter(|_| emitted.line_words == 0))
    }

    fn report(&self, plan: &Plan, context: &Context) -> Result<Report> {
        let device = Device::of(context, plan.location())?;
        let _entered = device.context.enter()?;
        let (prepared, grid) = self.choose(plan)?;
        let (function, entry) = (prepared.function(device)?, &prepared.gpu.entry);
        let (form, dynamic) = (&entry.kernel.signature.form, prepared.emitted().dynamic_shared_bytes);

        let blocks = function.resident_blocks(form.block_size(), dynamic)?;
        let most = device.gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let refused =
            self.entries.iter().filter_map(|(_, tried)| tried.get()).take_while(|t| t.gpu.entry.tier != entry.tier);
        let times = |extents: [u32; 3]| extents.map(|extent| extent.to_string()).join(" x ");
        Ok(Report {
            entry: Some(entry.tier.name().to_owned()),
            why_not_faster: refused.last().and_then(|tried| unmet(&tried.gpu.entry, plan)),
            registers: Some(function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?),
            spill_bytes: Some(function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?),
            shared_bytes: Some(function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)? + dynamic),
            occupancy: Some(f64::from(blocks * form.block_size().next_multiple_of(32)) / f64::from(most)),
            checks: entry.kept.iter().map(|&(site, reason)| (site, reason.to_owned())).collect(),
            details: vec![
                ("device".to_owned(), device.gpu.name()?),
                ("grid".to_owned(), times(grid)),
                ("block".to_owned(), times(form.block())),
            ],
        })
    }
}

/// The first part of an entry's guard that this launch does not meet.
fn unmet(entry: &Entry, plan: &Plan) -> Option<String> {
    let signature = &entry.kernel.signature;
    let (terms, mut part) = (plan.evaluate(&signature.formulas), entry.guard?);
    while let kern_ir::Node::Binary(kern_ir::BinaryOp::And, first, second) = signature.formulas.node(part) {
        part = if terms.holds(Some(first)) { second } else { first };
    }
    Some(format!("the {} entry needs `{}`", entry.tier.name(), signature.term_text(part)))
}
