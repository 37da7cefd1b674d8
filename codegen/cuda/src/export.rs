//! `NAME.cu`: every entry of each kernel, with a launcher that chooses among them as `launch` does.

use kern_ir::Kernel;
use kern_opt::{Settings, Target, Tier};
use kern_runtime::c::HostFunctions;
use kern_runtime::host::Slots;
use kern_runtime::json::{Value, json};
use kern_runtime::{Artifact, Export, ExportedKernel, KernelSymbols, Package, Result, c};

use crate::arch;
use crate::emit::{self, REPORT_ARGUMENTS, REPORT_THREAD, REPORT_WORDS, RING_WORDS};
use crate::entry::{GpuEntry, too_large, too_much_shared};
use crate::nvrtc::{Code, Nvrtc};
use crate::reproducible;

/// Without `--arch`: PTX that every GPU of CUDA 13 can finish, and a cubin for Hopper.
const OUTPUTS: [(&str, Code, &str); 2] = [("ptx", Code::Ptx, "sm_75"), ("cubin", Code::Cubin, "sm_90")];

const NEEDS_TENSOR_CORES: &str =
    "// For Hopper, compile with -gencode=arch=compute_90a,code=sm_90a: plain sm_90 lacks its fastest instructions.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#error these tile kernels need -arch=sm_80 or later; for an older GPU, export them with --arch
#endif

";

struct Exported {
    gpu: GpuEntry,
    symbol: String,
    function: emit::Function,
    /// Its number in the module, which its faults carry.
    tag: usize,
}

pub fn package(export: &Export) -> Result<Package> {
    let prefix = &export.prefix;
    let module = export.module_symbol();
    let namespace = format!("{module}_cuda_entries");
    let (mut entries, mut kernels, mut launchers) = (Vec::new(), Vec::new(), String::new());
    let host = HostFunctions::new(export, "cuda");
    for exported @ ExportedKernel { base, .. } in host.callees().iter().chain(&export.kernels) {
        let (symbol, mut first, is_callee) = (format!("{base}_cuda_launch"), None, host.is_callee(exported));
        let own = host.launchers(export, exported, &symbol, "void* stream", |launcher, kernel, suffix| {
            fill(launcher);
            if kernel.signature.is_host() {
                launchers += &host.define(launcher, kernel, &format!("{base}{suffix}"), "stream");
                return Ok(());
            }
            emit::check_limits(kernel)?;
            let own = entries_of(
                &reproducible::exported(export, kernel),
                target(export, kernel),
                &format!("{base}_cuda_kernel{suffix}"),
                exported.is_hashed(),
                entries.len(),
            );
            finish(launcher, kernel, &own, &namespace, is_callee);
            launchers += &format!("\n{}", messages(kernel, &own));
            entries.extend(own);
            first.get_or_insert(entries.len() - 1);
            Ok(())
        })?;
        let symbols = vec![("cuda_launch".to_owned(), symbol)];
        let mut described = KernelSymbols { declarations: own.declaration, symbols, manifest: Value::Null };
        if let Some(general) = first.filter(|_| !exported.kernel.signature.is_host()).map(|first| &entries[first]) {
            described.symbols.push(("cuda_kernel".to_owned(), general.symbol.clone()));
            described.manifest = manifest(general);
        }
        kernels.extend((!is_callee).then_some(described));
        launchers += &format!("\n{}", own.definitions);
    }

    let functions = entries.iter().map(|exported| &*exported.function.text).collect::<Vec<_>>().join("\n");
    let (file, prelude) = (format!("{prefix}.cu"), emit::prelude(&functions));
    let has_instructions = entries.iter().any(|exported| exported.function.has_instructions);
    let guard = [reproducible::guard(export), if has_instructions { NEEDS_TENSOR_CORES } else { "" }].concat();
    let mut source = format!(
        "// Written by `kern build`. Compile it with nvcc; `{prefix}.h` declares its launchers.\n\n\
         {guard}namespace {namespace} {{\n\n{prelude}{functions}\n}}  // namespace {namespace}\n"
    );
    let mut files = compiled(export, &source, has_instructions)?;
    source += &format!("#line {} \"{file}\"\n\n#ifndef __CUDACC_RTC__\n", source.lines().count() + 2);
    let support = host_support(export, &entries) + &host.support(include_str!("device.cuh"));
    source += &format!("{support}{launchers}\n{}#endif\n", module_functions(export, &entries, &host));
    files.insert(0, Artifact { name: file, bytes: source.into_bytes() });

    let declarations = format!(
        "/* Waits for a stream, and returns 3 if a kernel of this module has faulted on the current device. */\n\
         int {module}_cuda_synchronize(void* stream);\n{}",
        c::last_error_declaration(&module, "cuda")
    );
    Ok(Package { files, declarations, kernels })
}

/// Tile kernels are planned for the architecture with the least shared memory. Without any, that is Hopper.
fn target(export: &Export, kernel: &Kernel) -> Target {
    let least = export.archs.iter().filter_map(|name| arch::number(name)).min_by_key(|arch| arch::shared_bytes(*arch));
    reproducible::target(kernel, least.unwrap_or(arch::HOPPER), reproducible::is_for_hopper(export))
}

/// Names each kernel that an architecture of the build cannot launch. The module's other kernels still run there.
pub fn warnings(export: &Export) -> Vec<String> {
    let limits: Vec<_> = match &export.archs[..] {
        [] => vec![("the largest GPU", arch::shared_bytes(arch::HOPPER))],
        names => names.iter().map(|name| (&**name, arch::shared_bytes(arch::number(name).unwrap_or(0)))).collect(),
    };
    let mut warnings = Vec::new();
    for ExportedKernel { kernel, .. } in HostFunctions::new(export, "cuda").callees().iter().chain(&export.kernels) {
        let spread = kernel
            .tile_hints()
            .map(|_| GpuEntry::new(kernel, target(export, kernel), Tier::Fast, Settings::from_environment()));
        let (kernel, spread) =
            spread.as_ref().map_or((&**kernel, None), |gpu| (&gpu.entry.kernel, gpu.entry.spread.as_ref()));
        let too_small = limits.iter().filter(|(_, most)| kernel.shared_bytes() > *most);
        warnings.extend(too_small.map(|(gpu, most)| too_much_shared(kernel, spread, gpu, *most)));
    }
    warnings
}

/// The entries that some launch could take, and last the general one.
fn entries_of(kernel: &Kernel, target: Target, general: &str, is_weak: bool, first_tag: usize) -> Vec<Exported> {
    let settings = Settings::from_environment();
    let mut entries: Vec<Exported> = Vec::new();
    for &tier in Tier::order(target, settings) {
        if tier != Tier::General && entries.last().is_some_and(|better| better.gpu.entry.guard.is_none()) {
            continue;
        }
        let symbol = match tier {
            Tier::General => general.to_owned(),
            _ => format!("{general}_{}", tier.name()),
        };
        let gpu = GpuEntry::new(kernel, target, tier, settings);
        let mut function = emit::function(&gpu.entry.kernel, gpu.entry.resident_blocks, &symbol);
        if is_weak {
            // nvcc gives each entry a symbol on the host too.
            function.text.insert_str(0, &format!("#ifndef __CUDACC_RTC__\n#pragma weak {symbol}\n#endif\n"));
        }
        entries.push(Exported { gpu, symbol, function, tag: first_tag + entries.len() });
    }
    entries
}

/// The functions that word the entries' faults and lines. They name threads as the kernel's author does.
fn messages(kernel: &Kernel, entries: &[Exported]) -> String {
    let mut text = String::new();
    for Exported { gpu, function, tag, .. } in entries {
        let tables = Kernel { signature: kernel.signature.clone(), ..gpu.entry.kernel.clone() };
        text.extend(function.can_fault.then(|| c::fault_function(&tables, &format!("kern_fault_{tag}"))));
        text.extend((function.line_words > 0).then(|| c::print_function(&tables, &format!("kern_print_{tag}"))));
    }
    text
}

fn fill(launcher: &mut c::Launcher) {
    launcher.push("KERN_TRY(kern_take_fault((cudaStream_t)stream));");
    launcher.fill_with(|fill| {
        format!("KERN_TRY(kern_fill_with({fill}, kern_set_on_device, kern_copy_on_device, stream));")
    });
}

fn finish(launcher: &mut c::Launcher, kernel: &Kernel, entries: &[Exported], namespace: &str, is_callee: bool) {
    let guarded = entries.iter().map(|exported| (exported.gpu.guard(), exported));
    launcher.launch(guarded, |launcher, exported| queue(launcher, exported, namespace, is_callee));
    launcher.push(&format!("return kern_fail(2, {});", c::string(too_large(kernel))));
}

fn queue(launcher: &mut c::Launcher, exported: &Exported, namespace: &str, is_callee: bool) {
    let Exported { gpu, symbol, function, tag } = exported;
    let signature = &gpu.entry.kernel.signature;
    let grid: Vec<_> =
        signature.form.extents().iter().map(|&extent| launcher.term(&signature.formulas, extent)).collect();
    let (mut arguments, mut call) = (launcher.argument_pointers(), "kern_queue(".to_owned());
    for (number, map) in function.tensor_maps.iter().enumerate() {
        let [pitch, columns] = [map.pitch, map.columns].map(|term| launcher.term(&signature.formulas, term));
        let array = Slots::new(signature).arguments().position(|field| field.param() == Some(map.param as usize));
        launcher.push(&format!(
            "kern_tensor_map map{number};\nKERN_TRY(kern_encode(&map{number}, *(void* const*){}, {}, {pitch}, {columns}, {}));",
            arguments[array.unwrap_or(0)], map.bytes, map.rows
        ));
        arguments.push(format!("&map{number}"));
    }
    if function.can_fault {
        let tag = if is_callee { format!("kern_tag_in_calls({tag})") } else { tag.to_string() };
        launcher.push(&format!("uint64_t faults[3];\nKERN_TRY(kern_faults({tag}, faults));"));
        arguments.push("faults".to_owned());
    }
    if function.line_words > 0 {
        launcher.push("uint64_t lines[3];");
        call = format!("kern_run_printing(kern_print_{tag}, {}, lines, ", function.line_words);
        arguments.push("lines".to_owned());
    }
    // An array may not be empty.
    arguments.push("NULL".to_owned());
    let [x, y, z] = signature.form.block();
    launcher.push(&format!(
        "void* arguments[] = {{{}}};\nconst dim3 grid((unsigned){}), block({x}, {y}, {z});\n\
         return {call}(const void*){namespace}::{symbol}, grid, block, {}, arguments, (cudaStream_t)stream);",
        arguments.join(", "),
        grid.join(", (unsigned)"),
        function.dynamic_shared_bytes,
    ));
}

fn host_support(export: &Export, entries: &[Exported]) -> String {
    let ring_words = entries.iter().map(|exported| exported.function.line_words).fold(RING_WORDS, usize::max);
    format!(
        "{}\n#define KERN_REPORT_THREAD {REPORT_THREAD}\n#define KERN_REPORT_ARGUMENTS {REPORT_ARGUMENTS}\n\
         #define KERN_REPORT_WORDS {REPORT_WORDS}\n#define KERN_RING_WORDS {ring_words}\n\n{}",
        c::module_support(export, "cuda"),
        include_str!("host.cuh").replace('\r', "")
    )
}

fn module_functions(export: &Export, entries: &[Exported], host: &HostFunctions) -> String {
    let (module, mut shared, mut asked) = (export.module_symbol(), String::new(), String::new());
    // A launcher that the linker took from another module leaves its faults there.
    for ExportedKernel { base, .. } in export.kernels.iter().filter(|exported| exported.is_hashed()) {
        let prototype = format!("int {base}_cuda_take_fault(void* stream)");
        shared += &c::shared_function(&prototype, "kern_take_fault((cudaStream_t)stream)");
        asked += &format!("    KERN_TRY({base}_cuda_take_fault(stream));\n");
    }
    let case =
        |&Exported { tag, .. }| format!("    if (tag == {tag}) return kern_fault_{tag}(site, arguments, thread);\n");
    let mut cases: String = entries.iter().filter(|exported| exported.function.can_fault).map(case).collect();
    if !host.callees().is_empty() {
        cases += "    KERN_TRY(kern_report_call(tag, site, arguments, thread));\n";
    }
    format!(
        "static int kern_report(uint32_t tag, uint32_t site, const uint64_t* arguments, const int64_t* thread) {{
{cases}    (void)tag, (void)site, (void)arguments, (void)thread;
    return kern_fail(3, \"something on the GPU wrote over the record of faults\");
}}

{shared}KERN_API int {module}_cuda_synchronize(void* stream) {{
    KERN_CUDA(cudaStreamSynchronize((cudaStream_t)stream));
{asked}    return kern_take_fault((cudaStream_t)stream);
}}
"
    )
}

/// How to launch the general entry without its launcher. `docs/cuda.md` explains the fields.
fn manifest(Exported { gpu, symbol, function, .. }: &Exported) -> Value {
    let (kernel, signature) = (&gpu.entry.kernel, &gpu.entry.kernel.signature);
    let slots = Slots::new(signature);
    let own = slots.arguments().map(|field| {
        let ty = if field.is_address() { "pointer".to_owned() } else { field.element.to_string() };
        json!({"name": field.name(signature), "type": ty})
    });
    let channels = [("faults", function.can_fault), ("lines", function.line_words > 0)];
    let channels = channels.iter().filter(|(_, used)| *used).map(|(name, _)| json!({"name": name, "type": name}));
    let site = |site: &kern_ir::Site| {
        let place = kernel.user_place(site.loc);
        json!({"file": kernel.source(place).portable_path, "line": place.line, "column": place.column})
    };
    json!({
        "kernel": symbol,
        "grid": signature.form.extents().iter().map(|&extent| signature.term_text(extent)).collect::<Vec<_>>(),
        "block": signature.form.block(),
        "dynamic_shared_bytes": function.dynamic_shared_bytes,
        "arguments": own.chain(channels).collect::<Vec<_>>(),
        "sites": kernel.sites.iter().map(site).collect::<Vec<_>>(),
    })
}

/// The PTX and cubins that were asked for. Their names have the architecture in them if there are several.
fn compiled(export: &Export, source: &str, has_instructions: bool) -> Result<Vec<Artifact>> {
    let mut files = Vec::new();
    for (extension, code, default) in OUTPUTS.into_iter().filter(|(extension, ..)| export.wants(extension)) {
        let default = if has_instructions { default.max("sm_80") } else { default };
        for arch in export.archs.iter().map(String::as_str).chain(export.archs.is_empty().then_some(default)) {
            let target = if code == Code::Cubin { arch::for_source(arch, source) } else { arch.to_owned() };
            let mut bytes = Nvrtc::for_arch(arch)?.compile(source, &target, code, &[])?.bytes;
            bytes.pop_if(|last| code == Code::Ptx && *last == 0);
            let middle = if export.archs.len() > 1 { format!(".{arch}") } else { String::new() };
            let name = format!("{}{middle}.{extension}", export.prefix);
            if files.iter().all(|file: &Artifact| file.name != name) {
                files.push(Artifact { name, bytes });
            }
        }
    }
    Ok(files)
}
