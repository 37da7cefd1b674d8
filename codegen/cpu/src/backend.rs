//! The back end as the runtime sees it.
#![allow(unsafe_code)]

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kern_ir::{Form, Kernel};
use kern_opt::{Entry, Settings, Target, Tier};
use kern_runtime::host::Guard;
use kern_runtime::{
    Backend, Compiled, Context, Error, Export, LaunchOption, Package, Plan, Report, Result, with_deep_stack,
};

use crate::machine::Machine;
use crate::tiers::{Code, Tiers};
use crate::vir::Isa;
use crate::{export, gangs, launch, pool, target};

/// A launch of this many threads in short rows is worth its own code.
const MANY_THREADS: i64 = 1024;

/// The back end `cpu`.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    settings: Settings,
    /// None if `KERN_CPU` names no code.
    code: Option<Code>,
}

impl Cpu {
    /// With these settings, rather than those of `KERN_OPT` and `KERN_ENTRY`.
    pub fn with_settings(settings: Settings) -> Cpu {
        Cpu { settings, code: Code::from_environment() }
    }

    /// With this code, rather than that of `KERN_CPU`.
    pub fn with_code(self, code: Code) -> Cpu {
        Cpu { code: Some(code), ..self }
    }
}

impl Default for Cpu {
    fn default() -> Cpu {
        Cpu::with_settings(Settings::from_environment())
    }
}

impl Backend for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn launch_options(&self) -> &[LaunchOption] {
        &[LaunchOption {
            name: "workers",
            help: "How many threads run the kernel; 0 lets Kern choose, up to all cores",
            is_handle: false,
        }]
    }

    fn availability(&self) -> Result<String, String> {
        target::native().map_err(|error| error.to_string())?;
        let cores = pool::cores();
        Ok(format!("{cores} {} core{}", std::env::consts::ARCH, if cores == 1 { "" } else { "s" }))
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Box<dyn Compiled>> {
        kern_runtime::refuse_host_function(kernel)?;
        let code = self.code.ok_or_else(|| Error::usage("`KERN_CPU` must be `cranelift`, `wide` or `avx2`"))?;
        let lazy = |&tier: &Tier| LazyEntry { tier, entry: OnceLock::new(), machines: Default::default() };
        let entries = Tier::order(Target::Cpu, self.settings).iter().map(lazy).collect();
        Ok(Box::new(CpuKernel { kernel: kernel.clone(), settings: self.settings, code, entries }))
    }

    fn exports(&self) -> bool {
        true
    }

    fn exports_host_functions(&self) -> bool {
        true
    }

    fn emits(&self) -> &[&str] {
        &["clif", "wide"]
    }

    fn export_warnings(&self, export: &Export) -> Vec<String> {
        export::warnings(export)
    }

    fn export(&self, export: &Export) -> Result<Package> {
        export::package(export, self.settings)
    }
}

struct CpuKernel {
    kernel: Arc<Kernel>,
    settings: Settings,
    code: Code,
    /// Best first. The last has no guard.
    entries: Vec<LazyEntry>,
}

/// One tier, optimised and compiled when a launch first needs it.
struct LazyEntry {
    tier: Tier,
    entry: OnceLock<Entry>,
    /// The code for any launch, and then for flat launches with each short last extent.
    machines: [OnceLock<Arc<Tiers>>; gangs::SHORT],
}

pub fn guard(entry: &Entry) -> Guard<'_> {
    Guard::new(&entry.kernel.signature.formulas, entry.guard)
}

impl CpuKernel {
    fn entry<'a>(&self, lazy: &'a LazyEntry) -> &'a Entry {
        lazy.entry.get_or_init(|| with_deep_stack(|| kern_opt::cpu::entry(&self.kernel, lazy.tier, self.settings)))
    }

    /// The best entry whose guard holds.
    fn choose(&self, plan: &Plan) -> (&Entry, &Arc<Tiers>) {
        let entries = self.entries.iter().map(|lazy| (guard(self.entry(lazy)), lazy));
        let lazy = plan.choose(entries).map_or(&self.entries[self.entries.len() - 1], |(lazy, _)| lazy);
        let entry = self.entry(lazy);
        let short = match (&entry.kernel.signature.form, plan.extents()) {
            (Form::Flat(_), &[_, .., last]) if last < gangs::SHORT as i64 && plan.count() >= MANY_THREADS => {
                last as usize
            }
            _ => 0,
        };
        let kernel = || {
            if short == 0 {
                entry.kernel.clone()
            } else {
                kern_opt::cpu::with_short_extent(entry.kernel.clone(), short)
            }
        };
        (entry, lazy.machines[short].get_or_init(|| Tiers::new(with_deep_stack(kernel), self.code)))
    }
}

impl Compiled for CpuKernel {
    unsafe fn launch(&self, plan: &Plan, context: &Context) -> Result<()> {
        for fill in plan.fills() {
            // SAFETY: The caller promises that the plan's arrays are valid memory of the host.
            unsafe { fill.write_on_host() };
        }
        if plan.is_empty() {
            return Ok(());
        }
        let (entry, tiers) = self.choose(plan);
        // SAFETY: The caller promises a valid launch, and the entry's guard holds.
        unsafe { launch::run(tiers, &entry.kernel, plan, context) }
    }

    unsafe fn time(&self, plan: &Plan, context: &Context, runs: usize) -> Result<Vec<Duration>> {
        if !plan.is_empty() {
            let _ = self.choose(plan).1.settle();
        }
        let run = |_| {
            let start = Instant::now();
            // SAFETY: The caller promises what a launch needs.
            unsafe { self.launch(plan, context) }.map(|()| start.elapsed())
        };
        (0..runs).map(run).collect()
    }

    fn report(&self, plan: &Plan, context: &Context) -> Result<Report> {
        let (entry, tiers) = self.choose(plan);
        let code = match tiers.settle() {
            Ok(Machine { isa: Isa::Avx512, .. }) => "wide, with AVX-512".to_owned(),
            Ok(_) => "wide, with AVX2".to_owned(),
            Err(why) => format!("cranelift, and not wide: {why}"),
        };
        let Machine { layout, code_bytes, .. } = tiers.current()?;
        let workers = launch::workers(context.option("workers").unwrap_or(0), launch::units(plan, *layout), *layout);
        let details = [
            ("tier", code),
            ("threads in a gang", layout.width.to_string()),
            ("workers", workers.to_string()),
            ("bytes of code", code_bytes.to_string()),
        ];
        let best = self.entries[0].tier;
        Ok(Report {
            entry: Some(entry.tier.name().to_owned()),
            why_not_faster: (entry.tier != best).then(|| format!("the guard of the {} entry is false", best.name())),
            shared_bytes: Some(entry.kernel.shared_bytes()),
            checks: entry.kept.iter().map(|&(site, why)| (site, why.to_owned())).collect(),
            details: details.map(|(name, value)| (name.to_owned(), value)).into(),
            ..Report::default()
        })
    }
}
