//! Exporting kernels as plain C and CUDA.

mod depfile;
mod header;
mod manifest;
mod symbols;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kern_runtime::{Artifact, Backend, Export, Package, c};

use crate::atomic::{self, Staged};
use crate::runtime::with_deep_stack;
use crate::source::file_error;
use crate::{Error, Kernel, Module, Result};
use symbols::Naming;

/// The further file that needs no back end.
const IR: &str = "ir";

/// An export to C, as `kern build` makes it. A `build.rs` can then compile the files with the `cc` crate.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let (source, out_dir) = (folder.path().join("scale.kern"), folder.path());
/// # std::fs::write(&source, "kernel twice(x: mut f32[n]) threads(n) { x[tid()] *= 2.0; }")?;
/// let module = kern::load(source)?;
/// let built = kern::Build::new(&module).backend("cpu").strip_hash(true).generate()?;
/// built.write(out_dir)?;
/// for input in built.inputs() {
///     println!("cargo::rerun-if-changed={}", input.display());
/// }
/// assert!(std::fs::read_to_string(out_dir.join("scale.h"))?.contains("int twice_cpu_launch(float* x, int64_t n,"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a build does nothing until it is generated"]
pub struct Build {
    module: Module,
    kernels: Vec<Kernel>,
    backends: Vec<String>,
    naming: Naming,
    export: Export,
}

/// The files of a build, in memory.
#[derive(Clone, Debug)]
pub struct Built {
    prefix: String,
    files: Vec<Artifact>,
    inputs: Vec<PathBuf>,
    warnings: String,
}

impl Build {
    /// Exports every concrete kernel of the module, for every back end that exports, under the file's stem.
    pub fn new(module: &Module) -> Build {
        let stem = module.path().file_stem().unwrap_or_default().to_string_lossy();
        let export = Export { prefix: c::identifier(&stem), ..Export::default() };
        Build { module: module.clone(), kernels: Vec::new(), backends: Vec::new(), naming: Naming::default(), export }
    }

    /// Exports this kernel, and then only those that are named. It may come from another module.
    pub fn kernel(mut self, kernel: &Kernel) -> Build {
        self.kernels.push(kernel.clone());
        self
    }

    /// Exports for this back end, and then only for those that are named.
    pub fn backend(mut self, name: &str) -> Build {
        push_new(&mut self.backends, name);
        self
    }

    /// Names the files and the module's own symbols. It is made an identifier.
    pub fn prefix(mut self, prefix: &str) -> Build {
        self.export.prefix = c::identifier(prefix);
        self
    }

    /// Whether symbols start with `KEY` instead of `KEY_HASH`.
    pub fn strip_hash(mut self, strip: bool) -> Build {
        self.naming.strip_hash = strip;
        self
    }

    /// Starts every symbol with this text, so that libraries can use the same names. The files keep theirs.
    pub fn symbol_prefix(mut self, prefix: &str) -> Build {
        self.naming.prefix = prefix.to_owned();
        self
    }

    /// Asks for a further file: `ptx`, `cubin`, `ir` or `clif`.
    pub fn emit(mut self, kind: &str) -> Build {
        push_new(&mut self.export.emit, kind);
        self
    }

    /// Adds a GPU architecture for PTX and cubin, such as `sm_90`.
    pub fn arch(mut self, arch: &str) -> Build {
        push_new(&mut self.export.archs, arch);
        self
    }

    /// Chooses the processor of the object file.
    pub fn cpu(mut self, cpu: &str) -> Build {
        self.export.cpu = Some(cpu.to_owned());
        self
    }

    /// Makes every file, and writes none.
    pub fn generate(&self) -> Result<Built> {
        with_deep_stack(|| self.generate_here())
    }

    fn generate_here(&self) -> Result<Built> {
        self.module.refuse_errors()?;
        let backends = self.backends()?;
        let (kernels, mut warnings) = symbols::choose(&self.module, &self.kernels, &self.naming)?;
        let export = Export { kernels, ..self.export.clone() };
        let host = export.kernels.iter().map(|exported| &exported.kernel.signature).find(|it| it.is_host());
        if let Some((host, backend)) = host.zip(backends.iter().find(|it| it.exports() && !it.exports_host_functions()))
        {
            let (key, name) = (&host.key, backend.name());
            return Err(Error::usage(format!("the back end `{name}` cannot export host functions, such as `{key}`")));
        }
        let package = |backend: &Arc<dyn Backend>| Ok((backend.name().to_owned(), backend.export(&export)?));
        let packages: Vec<(String, Package)> = backends.iter().map(package).collect::<Result<_>>()?;

        let remarks = backends.iter().flat_map(|backend| backend.export_warnings(&export));
        warnings.extend(remarks.map(|remark| format!("warning: {remark}\n")));

        let prefix = export.prefix.clone();
        let text =
            |extension: &str, text: String| Artifact { name: format!("{prefix}.{extension}"), bytes: text.into() };
        let mut files = vec![text("h", header::text(&export, &packages))];
        files.extend(packages.iter().flat_map(|(_, package)| package.files.iter().cloned()));
        if export.wants(IR) {
            let functions = c::HostFunctions::new(&export, IR);
            let kernels = export.kernels.iter().chain(functions.callees());
            files.push(text(IR, kernels.map(|exported| format!("{}\n", exported.kernel)).collect()));
        }
        files.push(text("json", manifest::text(&export, &packages, &files)));

        let mut inputs = Vec::new();
        for bundle in [&self.module].into_iter().chain(self.kernels.iter().map(Kernel::module)).map(Module::bundle) {
            inputs.extend([&bundle.path].into_iter().chain(bundle.imports.keys()).cloned());
        }
        inputs.sort();
        inputs.dedup();
        Ok(Built { prefix, files, inputs, warnings })
    }

    /// The back ends to export for, in the registry's order, once they are known to make all that was asked.
    fn backends(&self) -> Result<Vec<Arc<dyn Backend>>> {
        let registry = self.module.compiler().registry();
        self.backends.iter().try_for_each(|name| registry.named(name).map(drop))?;
        let is_chosen = |backend: &&Arc<dyn Backend>| match &self.backends[..] {
            [] => backend.exports() && !backend.experimental(),
            names => names.iter().any(|name| name == backend.name()),
        };
        let chosen: Vec<_> = registry.backends().filter(is_chosen).cloned().collect();
        let makes = |backend: &Arc<dyn Backend>, kind: &str| backend.emits().contains(&kind);
        let Some(kind) = self.export.emit.iter().find(|&kind| kind != IR && !chosen.iter().any(|b| makes(b, kind)))
        else {
            return Ok(chosen);
        };
        Err(Error::Usage(match registry.backends().find(|backend| makes(backend, kind)) {
            Some(backend) => {
                format!("`{kind}` comes from the back end `{}`, which this build leaves out", backend.name())
            }
            None => {
                let kinds: Vec<_> = registry.backends().flat_map(|backend| backend.emits()).copied().collect();
                format!("cannot emit `{kind}`; the kinds are {}", [&kinds[..], &[IR]].concat().join(", "))
            }
        }))
    }
}

fn push_new(list: &mut Vec<String>, item: &str) {
    if !list.iter().any(|known| known == item) {
        list.push(item.to_owned());
    }
}

impl Built {
    /// The header first, and the manifest last.
    pub fn files(&self) -> &[Artifact] {
        &self.files
    }

    /// The source files that the build depends on.
    pub fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

    /// The rendered warnings, such as of kernels that were left out, if there are any.
    pub fn warnings(&self) -> &str {
        &self.warnings
    }

    /// Writes all the files into `folder`, or none, and gives their paths. It replaces only an earlier build.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        self.write_all(folder.as_ref(), None)
    }

    /// Also writes a rule for Make or Ninja, which says that the files depend on the [inputs](Built::inputs).
    pub fn write_with_depfile(&self, folder: impl AsRef<Path>, depfile: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        self.write_all(folder.as_ref(), Some(depfile.as_ref()))
    }

    fn write_all(&self, folder: &Path, depfile: Option<&Path>) -> Result<Vec<PathBuf>> {
        let made_here = |extension: &str, mark: &str| {
            let text = std::fs::read(folder.join(format!("{}.{extension}", self.prefix))).unwrap_or_default();
            String::from_utf8_lossy(&text[..text.len().min(256)]).contains(mark)
        };
        if !made_here("h", header::MARK) && !made_here("json", manifest::MARK) {
            let is_foreign = |file: &&Artifact| {
                let path = folder.join(&file.name);
                path.is_file() && std::fs::read(path).is_ok_and(|old| !old.is_empty() && old != file.bytes)
            };
            if let Some(file) = self.files.iter().find(is_foreign) {
                let path = folder.join(&file.name);
                return Err(Error::usage(format!(
                    "`{}` is in the way, and is not from a Kern build; move it, or choose another folder or prefix",
                    path.display()
                )));
            }
        }
        std::fs::create_dir_all(folder).map_err(|error| file_error("create", folder, &error))?;
        let paths: Vec<_> = self.files.iter().map(|file| folder.join(&file.name)).collect();
        let mut staged = Staged::default();
        for (file, path) in self.files.iter().zip(&paths) {
            staged.add(path, |writer| writer.write_all(&file.bytes))?;
        }
        if let Some(depfile) = depfile {
            if self.inputs.iter().chain(&paths).any(|path| atomic::identity(path) == atomic::identity(depfile)) {
                let path = depfile.display();
                return Err(Error::usage(format!("the depfile would replace `{path}`, a file of this build")));
            }
            let parent = depfile.parent().unwrap_or(folder);
            std::fs::create_dir_all(parent).map_err(|error| file_error("create", parent, &error))?;
            staged.add(depfile, |writer| writer.write_all(&depfile::text(&paths, &self.inputs)?))?;
        }
        staged.commit().map(|()| paths)
    }
}
