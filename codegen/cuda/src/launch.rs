//! Launching: choose the first entry whose guard holds, load it if this is its first time, and queue it.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kern_ir::Kernel;
use kern_opt::{Settings, Target, Tier};
use kern_runtime::host::Field;
use kern_runtime::{Compiled, Context, Error, Plan, Repeat, Report, Result, Terms, with_deep_stack};

use crate::device::{self, Device};
use crate::driver::{Attribute, Event, FunctionAttribute, Stream};
use crate::entry::{GpuEntry, target, too_large};
use crate::prepared::Prepared;
use crate::repeat::{Known, MOST_ARGUMENTS, MOST_MAPS, Source};
use crate::specialised::{Found, Meeting, Specialised};
use crate::{emit, memory, report};

pub struct Launcher {
    kernel: Arc<Kernel>,
    settings: Settings,
    /// For each device, since a tile kernel's entries depend on it. All other kernels use the first.
    entries: OnceLock<Vec<Entries>>,
    has_tiles: bool,
    specialised: Specialised<Prepared>,
}

/// The entry that a launch takes.
struct Choice<'a> {
    prepared: &'a Prepared,
    grid: [u32; 3],
    /// Whether later launches like it take the same.
    is_final: bool,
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
        let specialised = Specialised::new(kernel, settings);
        Ok(Launcher { kernel: kernel.clone(), settings, entries: OnceLock::new(), has_tiles, specialised })
    }

    fn entries(&self, device: &Device) -> &Entries {
        let tiers = || Tier::order(Target::Gpu, self.settings).iter().map(|&tier| (tier, OnceLock::new())).collect();
        let all = self.entries.get_or_init(|| (0..device::count().unwrap_or(1)).map(|_| tiers()).collect());
        &all[if self.has_tiles { device.number as usize } else { 0 }]
    }

    /// The entry that a launch takes unless it has one of its own, and the values of its terms.
    fn generic(&self, plan: &Plan, device: &Device) -> Result<(&Prepared, Terms)> {
        let entries = self.entries(device);
        let arch = entries[0].1.get().map_or_else(|| device.arch(), |first| Ok(first.arch))?;
        let entries = entries.iter().map(|(tier, prepared)| {
            let optimise = || GpuEntry::new(&self.kernel, target(&self.kernel, arch), *tier, self.settings);
            let prepared = prepared.get_or_init(|| Prepared::new(with_deep_stack(optimise), arch));
            (prepared.gpu.guard(), prepared)
        });
        plan.choose(entries).ok_or_else(|| Error::Usage(too_large(&self.kernel)))
    }

    fn choose(&self, plan: &Plan, device: &Device, meeting: Meeting) -> Result<Choice<'_>> {
        let (generic, terms) = self.generic(plan, device)?;
        // One that does not compile only costs speed.
        let load = |gpu| Some(Prepared::new(gpu, generic.arch)).filter(|own| own.function(device).is_ok());
        let own = self.specialised.entry(plan, &generic.gpu.entry, target(&self.kernel, generic.arch), meeting, load);
        let admitted = own.ready().and_then(|own| plan.choose([(own.gpu.guard(), own)]));
        let (prepared, terms) = admitted.unwrap_or((generic, terms));
        let extents = prepared.gpu.entry.kernel.signature.form.extents();
        let grid = [0, 1, 2].map(|axis| terms.get(extents[axis]).unwrap_or(0) as u32);
        Ok(Choice { prepared, grid, is_final: !matches!(own, Found::Later) })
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
        let Choice { prepared, grid, .. } = self.choose(plan, device, Meeting::Launch)?;
        let (function, emitted, kernel) = (prepared.function(device)?, prepared.emitted(), &prepared.gpu.entry.kernel);
        let mut arguments = Arguments::of(plan);
        for measured in prepared.tensor_maps(plan) {
            let is_array = |field: &&Field| field.param() == Some(measured.map.param as usize);
            let array = plan.program().slots().arguments().find(is_array);
            arguments.push(measured.encode(array.map_or(0, |field| plan.word(field.slot)))?);
        }
        if let Some(tag) = prepared.tag(&self.kernel.signature.form) {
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
            self.choose(plan, device, Meeting::LongRun)?.prepared.function(device)?;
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
        let Choice { prepared, grid, is_final: true } = self.choose(plan, device, Meeting::Question)? else {
            return Ok(None);
        };
        let (signature, emitted) = (&prepared.gpu.entry.kernel.signature, prepared.emitted());
        let known = Known {
            device,
            function: prepared.function(device)?,
            grid,
            block: signature.form.block(),
            shared_bytes: emitted.dynamic_shared_bytes,
            arguments: fields().map(|field| Source::of(field, plan)).collect(),
            tensor_maps: prepared.tensor_maps(plan),
            tag: prepared.tag(&self.kernel.signature.form),
            fills: plan.fills().map(|fill| (fill.param, fill.bytes, fill.element.to_vec())).collect(),
        };
        Ok(Repeat::new(plan, &signature.formulas, Box::new(known))
            .filter(|_| emitted.line_words == 0 && emitted.tensor_maps.len() <= MOST_MAPS))
    }

    fn report(&self, plan: &Plan, context: &Context) -> Result<Report> {
        let device = Device::of(context, plan.location())?;
        let _entered = device.context.enter()?;
        let prepared = self.choose(plan, device, Meeting::LongRun)?.prepared;
        let (function, entry) = (prepared.function(device)?, &prepared.gpu.entry);
        let (form, dynamic) = (&entry.kernel.signature.form, prepared.emitted().dynamic_shared_bytes);

        let blocks = function.resident_blocks(form.block_size(), dynamic)?;
        let most = device.gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let tried = self.entries(device).iter().filter_map(|(_, tried)| Some(&tried.get()?.gpu.entry));
        let resources = Report {
            registers: Some(function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?),
            spill_bytes: Some(function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?),
            shared_bytes: Some(function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)? + dynamic),
            occupancy: Some(f64::from(blocks * form.block_size().next_multiple_of(32)) / f64::from(most)),
            ..Report::default()
        };
        let mut report = report::complete(resources, &prepared.gpu, tried, plan, prepared.arch);
        report.details.insert(0, ("device".to_owned(), device.gpu.name()?));
        Ok(report)
    }
}
