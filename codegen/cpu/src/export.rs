//! An export: an object file and the C that launches its entries, and on request both as one C file of wide code.

use cranelift_object::{ObjectBuilder, ObjectModule};
use kern_ir::Kernel;
use kern_opt::{Entry, Settings, Target, Tier};
use kern_runtime::c::{self, HostFunctions, Launcher};
use kern_runtime::host::Slots;
use kern_runtime::json::json;
use kern_runtime::{Artifact, Error, Export, ExportedKernel, KernelSymbols, Package, Result, with_deep_stack};

use crate::abi::{self, Layout};
use crate::sums::Sum;
use crate::target::{Baseline, internal};
use crate::vir::Isa;
use crate::{backend, c as vector_c, compile, cranelift, launch, pool, sums};

struct Exporter<'a> {
    export: &'a Export,
    functions: &'a HostFunctions,
    /// Starts the symbols of the entries, which no other module may share.
    owner: String,
    settings: Settings,
    baseline: &'static Baseline,
    tier: Output,
    source: String,
    /// Cranelift's IR of the entries, or their C.
    listing: String,
}

enum Output {
    Object(Box<ObjectModule>),
    Wide(Isa),
}

pub fn package(export: &Export, settings: Settings) -> Result<Package> {
    with_deep_stack(|| {
        let (prefix, baseline) = (&export.prefix, Baseline::find(export.cpu.as_deref())?);
        let names = cranelift_module::default_libcall_names();
        let module = ObjectModule::new(ObjectBuilder::new(baseline.isa()?, &**prefix, names).map_err(internal)?);
        let mut tiers = vec![Output::Object(Box::new(module))];
        if export.wants("wide") {
            let lacks = || Error::usage("`--emit wide` needs `--cpu x86-64-v3` or `--cpu x86-64-v4`");
            tiers.push(Output::Wide(baseline.wide.ok_or_else(lacks)?));
        }
        let (owner, functions) = (export.module_symbol(), &HostFunctions::new(export, "cpu"));
        let mut package = Package { declarations: c::last_error_declaration(&owner, "cpu"), ..Package::default() };
        for tier in tiers {
            let source = preamble(export, baseline, &tier) + &functions.support(HostFunctions::HOST_MEMORY);
            let (owner, listing) = (owner.clone(), String::new());
            let mut exporter = Exporter { export, functions, owner, settings, baseline, tier, source, listing };
            functions.callees().iter().try_for_each(|callee| exporter.kernel(callee).map(drop))?;
            package.kernels = export.kernels.iter().map(|kernel| exporter.kernel(kernel)).collect::<Result<_>>()?;
            let Exporter { tier, source, listing, .. } = exporter;
            let mut add = |end: &str, bytes| package.files.push(Artifact { name: format!("{prefix}{end}"), bytes });
            let Output::Object(module) = tier else {
                // The entries come last, so that their headers' macros meet none of the user's names.
                add("_cpu_wide.c", format!("{source}\n{}{listing}", vector_c::prelude(&listing)).into_bytes());
                continue;
            };
            add("_cpu.c", source.into_bytes());
            add("_kernels.o", module.finish().emit().map_err(internal)?);
            if export.wants("clif") {
                add(".clif", listing.into_bytes());
            }
        }
        Ok(package)
    })
}

pub fn warnings(export: &Export) -> Vec<String> {
    let stand_in = Baseline::find(export.cpu.as_deref()).ok().filter(|baseline| baseline.code != baseline.name);
    let warning = |Baseline { name, code, .. }: &Baseline| {
        format!(
            "an object file has no AVX-512, so `--cpu {name}` makes the same code as `{code}`; `--emit wide` uses it"
        )
    };
    Vec::from_iter(stand_in.filter(|_| !export.wants("wide")).map(warning))
}

fn preamble(export: &Export, baseline: &Baseline, tier: &Output) -> String {
    let prefix = &export.prefix;
    let (contents, features, macros) = match tier {
        Output::Object(_) => {
            (format!("the launchers of the kernels in {prefix}_kernels.o, which is"), baseline.features, "")
        }
        Output::Wide(isa) => {
            let contents = format!("in the place of {prefix}_cpu.c and {prefix}_kernels.o, wide code");
            (contents, vector_c::features(*isa), vector_c::IF_OPTIMISED)
        }
    };
    let constants = [
        ("STOP", abi::STOP as u64),
        ("PRINT", abi::PRINT as u64),
        ("PRINT_CONTEXT", abi::PRINT_CONTEXT as u64),
        ("ALONE", abi::ALONE as u64),
        ("CANCEL", abi::CANCEL as u64),
        ("RECORD_SITE", abi::RECORD_SITE as u64),
        ("RECORD_THREAD", abi::RECORD_THREAD as u64),
        ("RECORD_ARGUMENTS", abi::RECORD_ARGUMENTS as u64),
        ("FRAME_ALIGN", abi::FRAME_ALIGN as u64),
        ("SMALL_LAUNCH", launch::SMALL_LAUNCH),
        ("LEAST_BITE", launch::LEAST_BITE),
        ("GREATEST_BITE", launch::GREATEST_BITE),
        ("BITES_PER_SHARE", launch::BITES_PER_SHARE),
        ("CALLERS_STACK", launch::CALLERS_STACK as u64),
        ("MOST_WORKERS", launch::MOST_WORKERS),
        ("POOL_STACK", pool::STACK_BYTES as u64),
        ("ITEMS_PER_THREAD", sums::ITEMS_PER_THREAD),
        ("MOST_COPY_BYTES", sums::MOST_BYTES),
    ];
    let constants = constants.map(|(name, value)| format!("#define KERN_{name} {value}\n")).concat();
    let tests: Vec<_> = features.iter().map(|name| format!("__builtin_cpu_supports(\"{name}\")")).collect();
    let test = match tests.join(" &&\n           ") {
        tests if tests.is_empty() => "return true;".to_owned(),
        tests => format!("__builtin_cpu_init();\n    return {tests};"),
    };
    format!(
        "/* Generated by Kern: {contents} for {}. */\n\
         #ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n{}\n{constants}{macros}\n{}\n{}\n\
         KERN_HELPER bool kern_has_processor(void) {{\n    {test}\n}}\n",
        baseline.name,
        c::module_support(export, "cpu"),
        concat!(include_str!("cores.h"), "\n", include_str!("pool.h")).replace('\r', ""),
        include_str!("launcher.h").replace('\r', ""),
    )
}

impl Exporter<'_> {
    fn kernel(&mut self, exported: &ExportedKernel) -> Result<KernelSymbols> {
        let (base, mut tiers) = (&exported.base, Vec::new());
        let symbol = format!("{base}_cpu_launch");
        let launchers =
            self.functions.launchers(self.export, exported, &symbol, "int workers", |launcher, kernel, suffix| {
                self.finish(launcher, kernel, &format!("{base}_cpu{suffix}")).map(|own| tiers.push(own))
            })?;
        self.source.extend(["\n", &launchers.definitions]);
        let manifest = json!({ "processor": self.baseline.name, "entries": tiers[0] });
        Ok(KernelSymbols {
            declarations: launchers.declaration,
            symbols: vec![("cpu_launch".to_owned(), symbol)],
            manifest,
        })
    }

    /// Ends the launcher of one variant, and gives the names of its entries.
    fn finish(&mut self, launcher: &mut Launcher, kernel: &Kernel, base: &str) -> Result<Vec<&'static str>> {
        let signature = &kernel.signature;
        launcher.push("if (workers < 0) return kern_fail(2, \"`workers` is negative: %d\", workers);");
        let Baseline { name, code, .. } = self.baseline;
        let needed = if matches!(self.tier, Output::Wide(_)) { name } else { code };
        let message = format!("this processor is older than {needed}; build with an earlier `--cpu`");
        launcher.push(&format!("if (!kern_has_processor()) return kern_fail(4, {});", c::string(message)));
        launcher.fill_on_host();
        if signature.is_host() {
            self.source += &self.functions.define(launcher, kernel, base, "workers");
            return Ok(Vec::new());
        }
        let mut entries = Vec::new();
        for &tier in Tier::order(Target::Cpu, self.settings) {
            if entries.last().is_none_or(|(better, _): &(Entry, _)| better.guard.is_some()) {
                let entry = kern_opt::cpu::entry(kernel, tier, self.settings);
                let compiled = self.entry(base, &entry)?;
                entries.push((entry, compiled));
            }
        }
        let words = launcher.words().join(",\n    ");
        launcher.push(&format!("uint64_t words[] = {{\n    {}\n    {words},\n}};", ["0,"; abi::OWN_WORDS].join(" ")));
        let guarded = entries.iter().map(|(entry, compiled)| (backend::guard(entry), compiled));
        launcher.launch(guarded, |launcher, (described, layout)| {
            let last = (0..signature.form.extents().len()).rev().take(layout.row_extents);
            let row = last.fold("1".to_owned(), |row, axis| format!("{row} * extents[{axis}]"));
            launcher.push(&format!("return kern_run(&{described}, words, count, {row}, workers);"));
        });
        Ok(entries.iter().map(|(entry, _)| entry.tier.name()).collect())
    }

    /// Compiles an entry, and gives the name of the `kern_entry` that describes it.
    fn entry(&mut self, base: &str, entry: &Entry) -> Result<(String, Layout)> {
        let name = format!("{}__{base}_{}", self.owner, entry.tier.name());
        let (layout, linkage, stack_bytes) = match self.tier {
            Output::Object(ref mut module) => {
                let defined = cranelift::define(&mut **module, &format!("{name}_code"), entry.kernel.clone())?;
                if self.export.wants("clif") {
                    self.listing += &format!("; {name}_code\n{}\n", defined.context.func.display());
                }
                (defined.layout, "KERN_API", defined.layout.stack_bytes.to_string())
            }
            Output::Wide(isa) => {
                let code = compile::vectorise(entry.kernel.clone(), isa)?;
                self.listing += &format!("\nstatic {}", vector_c::function(&code, isa, &format!("{name}_code")));
                (code.layout, "static", vector_c::stack_bytes(&code, isa))
            }
        };
        let Layout { frame_bytes, width, polls, cost, .. } = layout;
        let added = |Sum { address, bytes, scalar }| format!("{{{address}, {bytes}, kern_add_{scalar}}}, ");
        let added: String = sums::sums(&entry.kernel).into_iter().map(added).collect();
        let words = abi::OWN_WORDS + Slots::new(&entry.kernel.signature).count();
        let threads = sums::threads_per_count(&entry.kernel);
        self.source += &format!(
            "\n{linkage} kern_code {name}_code;\n{}{}static const kern_sum {name}_sums[] = {{{added}{{0, 0, NULL}}}};\n\
             static const kern_entry {name}_entry = {{\n    \
             {name}_code, {frame_bytes}, {stack_bytes}, {width}, {}u, {polls}, {name}_fault, {name}_print,\n    \
             {words}, {threads}, {name}_sums,\n}};\n",
            c::fault_function(&entry.kernel, &format!("{name}_fault")),
            c::print_function(&entry.kernel, &format!("{name}_print")),
            cost.max(1),
        );
        Ok((format!("{name}_entry"), layout))
    }
}
