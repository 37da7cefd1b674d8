//! Launching: choose the first entry whose guard holds, load it if this is its first time, and queue it.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use kern_ir::Kernel;
use kern_opt::tiles::instruction::TensorMap;
use kern_opt::{Entry, Settings, Target, Tier};
use kern_runtime::host::Field;
use kern_runtime::{Calls, Compiled, Context, Error, Plan, Repeat, Report, Result, with_deep_stack};

use crate::device::{self, Device};
use crate::driver::{Attribute, Event, Function, FunctionAttribute, Stream};
use crate::entry::{GpuEntry, too_large, too_much_shared};
use crate::repeat::{Known, MOST_ARGUMENTS, MOST_MAPS, Source};
use crate::tensor_map::Measured;
use crate::{arch, emit, mailbox, memory, report};

/// One entry, optimised. Only its guard is needed until a launch takes it.
struct Prepared {
    gpu: GpuEntry,
    arch: u32,
    emitted: OnceLock<emit::Function>,
    /// One for each chain of calls that has launched it.
    tags: Mutex<Vec<(Calls, u64)>>,
    /// For each device.
    loaded: OnceLock<Vec<OnceLock<Function>>>,
}

impl Prepared {
    fn new(kernel: &Kernel, arch: u32, tier: Tier, settings: Settings) -> Prepared {
        let target = crate::reproducible::target(kernel, arch, arch == arch::HOPPER);
        let gpu = with_deep_stack(|| GpuEntry::new(kernel, target, tier, settings));
        Prepared { gpu, arch, emitted: OnceLock::new(), tags: Mutex::default(), loaded: OnceLock::new() }
    }

    fn symbol(&self) -> String {
        format!("kern_{}_{}", self.gpu.entry.kernel.signature.key, self.gpu.entry.tier.name())
    }

    fn emitted(&self) -> &emit::Function {
        self.emitted.get_or_init(|| with_deep_stack(|| emit::function(&self.gpu.entry.kernel, &self.symbol())))
    }

    fn source(&self) -> String {
        // With this a wrong barrier stops the kernel, where it would hang the GPU.
        let bounds =
            self.emitted().has_instructions && std::env::var_os("KERN_BOUND_WAITS").is_some_and(|it| it == "1");
        let text = &self.emitted().text;
        format!("{}{}{text}", if bounds { "#define KERN_BOUND_WAITS\n" } else { "" }, emit::prelude(text))
    }

    fn tensor_maps(&self, plan: &Plan) -> Vec<Measured> {
        let measure = |&map: &TensorMap| {
            let terms = plan.evaluate(&self.gpu.entry.kernel.signature.formulas);
            let [pitch, columns] = [map.pitch, map.columns].map(|term| terms.get(term).unwrap_or(0) as u64);
            Measured { map, pitch, columns, is_read: self.arch == arch::HOPPER }
        };
        self.emitted().tensor_maps.iter().map(measure).collect()
    }

    fn function(&self, device: &Device) -> Result<Function> {
        let count = device::count()?;
        let slot = &self.loaded.get_or_init(|| vec![OnceLock::new(); count])[device.number as usize];
        if let Some(&function) = slot.get() {
            return Ok(function);
        }
        let needed = self.emitted().dynamic_shared_bytes;
        let most = device.gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        if needed > most {
            let Entry { kernel, spread, .. } = &self.gpu.entry;
            return Err(Error::Usage(too_much_shared(kernel, spread.as_ref(), &device.gpu.name()?, most)));
        }
        let function = device.load(&self.source(), &self.symbol(), needed)?;
        Ok(*slot.get_or_init(|| function))
    }
}

pub struct Launcher {
    kernel: Arc<Kernel>,
    settings: Settings,
    /// For each device, since a tile kernel's entries depend on it. All other kernels use the first.
    entries: OnceLock<Vec<Entries>>,
    has_tiles: bool,
}

/// In the order of their tiers.
type Entries = Vec<(Tier, OnceLock<Prepared>)>;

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
        let (settings, has_tiles) = (Settings::from_environment(), kernel.tile_hints().is_some());
        Ok(Launcher { kernel: kernel.clone(), settings, entries: OnceLock::new(), has_tiles })
    }

    fn entries(&self, device: &Device) -> &Entries {
        let tiers = || Tier::order(Target::Gpu, self.settings).iter().map(|&tier| (tier, OnceLock::new())).collect();
        let all = self.entries.get_or_init(|| (0..device::count().unwrap_or(1)).map(|_| tiers()).collect());
        &all[if self.has_tiles { device.number as usize } else { 0 }]
    }

    /// The entry that a launch takes, and its grid.
    fn choose(&self, plan: &Plan, device: &Device) -> Result<(&Prepared, [u32; 3])> {
        let entries = self.entries(device);
        let arch = entries[0].1.get().map_or_else(|| device.arch(), |first| Ok(first.arch))?;
        let entries = entries.iter().map(|(tier, prepared)| {
            let prepared = prepared.get_or_init(|| Prepared::new(&self.kernel, arch, *tier, self.settings));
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
        let (prepared, grid) = self.choose(plan, device)?;
        let (function, emitted, kernel) = (prepared.function(device)?, prepared.emitted(), &prepared.gpu.entry.kernel);
        let mut arguments = Arguments::of(plan);
        for measured in prepared.tensor_maps(plan) {
            let is_array = |field: &&Field| field.param() == Some(measured.map.param as usize);
            let array = plan.program().slots().arguments().find(is_array);
            arguments.push(measured.encode(array.map_or(0, |field| plan.word(field.slot)))?);
        }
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
            self.choose(plan, device)?.0.function(device)?;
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
        let (prepared, grid) = self.choose(plan, device)?;
        let (signature, emitted) = (&prepared.gpu.entry.kernel.signature, prepared.emitted());
        let known = Known {
            device,
            function: prepared.function(device)?,
            grid,
            block: signature.form.block(),
            shared_bytes: emitted.dynamic_shared_bytes,
            arguments: fields().map(|field| Source::of(field, plan)).collect(),
            tensor_maps: prepared.tensor_maps(plan),
            tag: self.tag(prepared),
            fills: plan.fills().map(|fill| (fill.param, fill.bytes, fill.element.to_vec())).collect(),
        };
        Ok(Repeat::new(plan, &signature.formulas, Box::new(known))
            .filter(|_| emitted.line_words == 0 && emitted.tensor_maps.len() <= MOST_MAPS))
    }

    fn report(&self, plan: &Plan, context: &Context) -> Result<Report> {
        let device = Device::of(context, plan.location())?;
        let _entered = device.context.enter()?;
        let (prepared, _) = self.choose(plan, device)?;
        let (function, entry) = (prepared.function(device)?, &prepared.gpu.entry);
        let (form, dynamic) = (&entry.kernel.signature.form, prepared.emitted().dynamic_shared_bytes);

        let blocks = function.resident_blocks(form.block_size(), dynamic)?;
        let most = device.gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let refused = self
            .entries(device)
            .iter()
            .filter_map(|(_, tried)| tried.get())
            .take_while(|t| t.gpu.entry.tier != entry.tier);
        let mut report = Report {
            registers: Some(function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?),
            spill_bytes: Some(function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?),
            shared_bytes: Some(function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)? + dynamic),
            occupancy: Some(f64::from(blocks * form.block_size().next_multiple_of(32)) / f64::from(most)),
            ..report::of(entry, refused.last().map(|tried| &tried.gpu.entry), plan, prepared.arch)
        };
        report.details.insert(0, ("device".to_owned(), device.gpu.name()?));
        Ok(report)
    }
}
