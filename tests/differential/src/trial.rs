//! Tries one program on every path, in this process, and tells what happens in lines of standard output.

use std::path::Path as FilePath;
use std::sync::Arc;

use kern_cpu::{Code, Cpu};
use kern_frontend::{Files, Modules};
use kern_ir::{Kernel, Stmt};
use kern_opt::{Entry, Gpu, Settings, Specialiser, Target, Tier};
use kern_program::{ListingKind, Options, Program};
use kern_runtime::{Backend, Compiled, Error, Problem, compile};
use kern_sanitize::Sanitize;

use crate::compare::{Mismatch, compare, compare_with_oracle};
use crate::execute::{Outcome, Ready, Setting, execute};
use crate::exported::Exported;
use crate::generate::CONSTANTS_DIFFER;
use crate::launch::{self, Argument, Launch};
use crate::random::Random;
use crate::worker::{count, tell};
use crate::{coverage, interpreted, named, oracle, strides};

const OPTIMISED: Settings = Settings { optimise: true, general_only: false };
const GENERAL: Settings = Settings { optimise: true, general_only: true };
const UNOPTIMISED: Settings = Settings { optimise: false, general_only: false };

#[derive(Clone, Copy)]
pub enum Path {
    Interpreted(Target, Tier),
    /// The entries that some of the launches get for themselves, each interpreted on all that it admits.
    Specialised,
    /// The fast entry, interpreted, of the kernel with some statements as named operations.
    Named(Target),
    Cpu(Settings),
    Wide(Settings, Code),
    Exported,
    Cuda,
}

/// Each way to run a kernel, other than the reference. An optimiser's bug shows first where no back end is involved.
pub const PATHS: [(&str, Path); 17] = [
    ("opt-cpu-general", Path::Interpreted(Target::Cpu, Tier::General)),
    ("opt-cpu-fast", Path::Interpreted(Target::Cpu, Tier::Fast)),
    ("opt-gpu-general", Path::Interpreted(Target::Gpu, Tier::General)),
    ("opt-gpu-unaligned", Path::Interpreted(Target::Gpu, Tier::Unaligned)),
    ("opt-gpu-fast", Path::Interpreted(Target::Gpu, Tier::Fast)),
    ("opt-gpu-large", Path::Interpreted(Target::Gpu, Tier::Large)),
    ("opt-gpu-specialised", Path::Specialised),
    ("named-cpu", Path::Named(Target::Cpu)),
    ("named-gpu", Path::Named(Target::Gpu)),
    ("cpu-unoptimised", Path::Cpu(UNOPTIMISED)),
    ("cpu-general", Path::Cpu(GENERAL)),
    ("cpu-fast", Path::Cpu(OPTIMISED)),
    ("wide-general", Path::Wide(GENERAL, Code::Wide)),
    ("wide-fast", Path::Wide(OPTIMISED, Code::Wide)),
    ("wide-avx2", Path::Wide(OPTIMISED, Code::Avx2)),
    ("exported", Path::Exported),
    ("cuda", Path::Cuda),
];

struct NoFiles;

impl Files for NoFiles {
    fn read(&self, _: &FilePath) -> std::io::Result<String> {
        Err(std::io::ErrorKind::NotFound.into())
    }
}

/// A launch, and what the reference made of it.
struct Case {
    launch: Launch,
    arguments: Vec<Argument>,
    wanted: Outcome,
}

pub struct Trial {
    /// What each path runs: `dense`, or its variant for arrays with strides.
    kernel: Arc<Kernel>,
    dense: Arc<Kernel>,
    reference: Box<dyn Compiled>,
    cases: Vec<Case>,
}

fn error(error: Error) -> Mismatch {
    ("an error", error.to_string())
}

impl Trial {
    pub fn new(source: &str) -> Result<Trial, Mismatch> {
        tell("path", "check");
        let modules = Modules::load(FilePath::new("generated.kern"), source, &[], &NoFiles);
        let program = Program::check(modules, Options::default());
        if let Some(first) = program.diagnostics().iter().find(|diagnostic| diagnostic.is_error()) {
            return Err((first.code.title(), first.render(program.sources(), false)));
        }
        let generated = program.listings().iter().find(|listing| listing.name == "generated");
        let Some(ListingKind::Kernel(kernel)) = generated.map(|listing| &listing.kind) else {
            return Err(("no kernel", String::new()));
        };
        let line = |prefix| source.lines().find_map(|line| line.strip_prefix(prefix));
        let (interface, absent) = (kernel.signature.interface(), line(strides::ABSENT).unwrap_or(""));
        let is_meant = |variant: &&Arc<Kernel>| {
            let own = variant.signature.interface();
            let is_named = |name: &str| absent.split(' ').any(|word| word == name);
            own.params.iter().all(|param| own.parts[param.parts.start].is_absent == is_named(&param.name))
        };
        let dense = interface.variants.iter().find(is_meant).unwrap_or(kernel).clone();
        let seed = line(strides::PREFIX).and_then(|seed| seed.parse().ok());
        let (mut arrays, mut kernel) =
            (seed.map_or(Vec::new(), |seed| strides::kinds(&dense.signature, seed)), dense.clone());
        while !arrays.is_empty() {
            match program.with_strides(&dense, &arrays) {
                Ok(variant) => (kernel, arrays) = (Arc::new(variant), Vec::new()),
                Err(flattened) => arrays.retain(|(param, _)| *param != flattened),
            }
        }
        kernel.verify().map_err(|problem| ("invalid IR", problem))?;
        tell("reached", &coverage::reached(&kernel, source).into_iter().collect::<Vec<_>>().join(" "));
        let reference = compile(&(Arc::new(Sanitize) as _), &dense).map_err(error)?;
        Ok(Trial { kernel, dense, reference, cases: Vec::new() })
    }

    fn case(&self, launch: Launch) -> Result<Case, Mismatch> {
        tell("path", "sanitize");
        tell("launch", &launch.to_string());
        let arguments = launch.arguments(&self.dense.signature);
        let setting = Setting { launch: &launch, arguments: &arguments, options: &[], device: None };
        let wanted = execute(&self.dense.signature, setting, |ready| ready.run(&*self.reference));
        match &wanted.result {
            Err(Error::Fault(fault)) if fault.message.contains(CONSTANTS_DIFFER) => {
                Err((CONSTANTS_DIFFER, fault.to_string()))
            }
            Err(Error::Fault(fault)) if !matches!(fault.problem, Problem::Check(_)) => {
                Err(("a finding", fault.to_string()))
            }
            Err(Error::Internal(problem)) => Err(("an error", problem.clone())),
            _ => Ok(Case { launch, arguments, wanted }),
        }
    }

    /// Adds the launches that the source lists. If it also lists its results, the reference must give those.
    pub fn add_saved_launches(&mut self, source: &str) -> Result<(), Mismatch> {
        let lines = |prefix| source.lines().filter_map(move |line| line.strip_prefix(prefix));
        lines(launch::PREFIX).next().ok_or(("no launch", String::new()))?;
        lines(launch::PREFIX).try_for_each(|line| self.add(Launch::parse(line)))?;
        let mut pairs = lines(oracle::PREFIX).zip(&self.cases);
        pairs.try_for_each(|(line, case)| compare_with_oracle(&self.kernel.signature, line, &case.wanted))
    }

    fn add(&mut self, launch: Launch) -> Result<(), Mismatch> {
        let case = self.case(launch)?;
        // Without its checks, a kernel that faults may do anything.
        if case.wanted.result.is_ok() || !self.kernel.unchecked {
            self.cases.push(case);
        }
        Ok(())
    }

    /// Adds round, ragged and extreme launches, and then two that are one step apart, of which just one faults.
    pub fn add_launches(&mut self, random: &mut Random) -> Result<(), Mismatch> {
        for (round, extreme) in [(true, false), (false, false), (random.percent(50), true)] {
            self.add(Launch::choose(&self.kernel, random, round, extreme))?;
        }
        let is_quick =
            |case: &&Case| case.wanted.result.is_ok() && case.launch.get("n").max(case.launch.get("m")) < 200;
        let Some(launch) = self.cases.iter().filter(is_quick).nth(random.below(2)).map(|case| case.launch.clone())
        else {
            return Ok(());
        };
        let other = (random.pick(&["a", "b", "c"]), random.pick(&[-9, 8192]));
        for (name, mut bad) in if random.percent(60) { [("k", 0), other] } else { [other, ("k", 1)] } {
            let mut good = launch.get(name);
            if self.case(launch.with(name, bad))?.wanted.result.is_ok() {
                continue;
            }
            while good.abs_diff(bad) > 1 {
                let middle = good.midpoint(bad);
                *(if self.case(launch.with(name, middle))?.wanted.result.is_ok() { &mut good } else { &mut bad }) =
                    middle;
            }
            self.add(launch.with(name, good))?;
            return self.add(launch.with(name, bad));
        }
        Ok(())
    }

    pub fn count_launches(&self) {
        count("programs");
        if !Arc::ptr_eq(&self.kernel, &self.dense) {
            count("programs with strides");
        }
        if self.cases.iter().any(|case| case.wanted.result.is_ok()) {
            count("programs with a launch that has no fault");
        }
        for case in &self.cases {
            count(if case.wanted.result.is_ok() { "launches without a fault" } else { "launches with a fault" });
        }
    }

    pub fn compare(&self, (name, path): (&str, Path)) -> Result<(), Mismatch> {
        tell("path", name);
        let Some(first) = self.cases.first() else { return Ok(()) };
        tell("launch", &first.launch.to_string());
        let backend: Arc<dyn Backend> = match path {
            Path::Interpreted(target, tier) => {
                return self.interpret(name, target, &kern_opt::entry(&self.kernel, target, tier, OPTIMISED));
            }
            Path::Specialised => return self.specialised(name),
            Path::Named(target) => {
                return self.interpret(name, target, &named::entry(&self.kernel, target, Tier::Fast, OPTIMISED));
            }
            Path::Exported => {
                // An exported kernel prints to this process's own output.
                if self.kernel.body.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::Print { .. }))) {
                    return Ok(());
                }
                let exported = Exported::new(&self.dense, &Cpu::with_settings(OPTIMISED)).map_err(error)?;
                return self.each_case(name, &self.dense, &Sanitize, |ready| exported.run(ready));
            }
            Path::Cpu(settings) => Arc::new(Cpu::with_settings(settings).with_code(Code::Cranelift)),
            Path::Wide(settings, code) => Arc::new(Cpu::with_settings(settings).with_code(code)),
            Path::Cuda => Arc::new(kern_cuda::Cuda),
        };
        let compiled = compile(&backend, &self.kernel).map_err(error)?;
        match self.each_case(name, &self.kernel, &*backend, |ready| ready.run(&*compiled)) {
            // The generator may ask for more stages than a GPU has room for.
            Err((_, text))
                if self.kernel.tile_hints().is_some_and(|it| it.stages.is_some())
                    && text.contains("fewer `#[stages]`") =>
            {
                count("programs that need too much shared memory");
                Ok(())
            }
            result => result,
        }
    }

    fn each_case(
        &self,
        name: &str,
        kernel: &Kernel,
        backend: &dyn Backend,
        run: impl Fn(&Ready) -> Result<(), Error>,
    ) -> Result<(), Mismatch> {
        self.cases.iter().try_for_each(|Case { launch, arguments, wanted }| {
            tell("launch", &launch.to_string());
            let workers = [("workers", 1 + u64::from(launch.get("data") % 8 == 0))];
            let options = if backend.name() == "cpu" { &workers[..] } else { &[] };
            let setting = Setting { launch, arguments, options, device: backend.device_memory() };
            count(&format!("launches on {name}"));
            compare(&kernel.signature, wanted, &execute(&kernel.signature, setting, &run))
        })
    }

    fn specialised(&self, name: &str) -> Result<(), Mismatch> {
        let general = kern_opt::entry(&self.kernel, Target::Gpu, Tier::General, UNOPTIMISED);
        for (at, Case { launch, arguments, .. }) in self.cases.iter().enumerate().filter(|(at, _)| *at < 2 || *at == 3)
        {
            tell("launch", &launch.to_string());
            // Mostly the GPU is so small that these launches fill it.
            let (mut target, mut gpus) = (Target::Gpu, [Gpu::CUDA.crowded(); 4]);
            (gpus[1].shared_bytes, gpus[2].full_blocks, gpus[2].many_blocks) = (23 << 10, 2, 16);
            gpus[3] = Gpu::CUDA;
            target.gpu = Some(gpus[(launch.get("data") as usize + at) % 4]);
            let Some(specialiser) = Specialiser::new(&self.kernel, target) else { return Ok(()) };
            let mut entry = None;
            execute(&self.kernel.signature, Setting { launch, arguments, options: &[], device: None }, |ready| {
                let plan = ready.plan();
                let launch = kern_opt::Launch(&|symbol| plan.symbol(symbol));
                let class = specialiser.class(launch, &general).filter(|_| !plan.is_empty());
                entry = class.and_then(|class| specialiser.entry(&self.kernel, &class, launch));
                Ok(())
            });
            entry.iter().try_for_each(|entry| self.interpret(name, target, entry))?;
        }
        Ok(())
    }

    fn interpret(&self, name: &str, target: Target, entry: &Entry) -> Result<(), Mismatch> {
        for Case { launch, arguments, wanted } in &self.cases {
            tell("launch", &launch.to_string());
            let go_on = !target.stops_at_fault && matches!(wanted.result, Err(Error::Fault(_)));
            let (signature, mut admitted) = (&entry.kernel.signature, false);
            let got = execute(signature, Setting { launch, arguments, options: &[], device: None }, |ready| {
                admitted = interpreted::admits(ready.plan(), entry);
                if admitted { interpreted::run(entry, ready, go_on) } else { Ok(()) }
            });
            if !admitted {
                continue;
            }
            count(&format!("launches on {name}"));
            let is_own_line = |line: &String| line.as_bytes().get(1) == Some(&b':');
            match got.result {
                Err(problem @ Error::Internal(_)) => return Err(error(problem)),
                // After a fault the results are unspecified, and so threads may race.
                _ if go_on && !got.printed.iter().all(is_own_line) => {}
                _ => compare(signature, wanted, &got)?,
            }
        }
        Ok(())
    }
}
