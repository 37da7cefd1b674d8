//! Turning source into modules.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kern_frontend::{Files, Modules};
use kern_program::{Options, Program};
use kern_runtime::{Backend, Registry, with_deep_stack};

use crate::source::{self, Disk};
use crate::{Bundle, Device, Module, Result};

/// The settings under which modules are compiled: back ends, import paths and the look of messages.
///
/// ```no_run
/// let module = kern::Compiler::new().include("kernels/common").load("kernels/ops.kern")?;
/// # Ok::<(), kern::Error>(())
/// ```
#[derive(Clone)]
pub struct Compiler {
    pub(crate) registry: Registry,
    include: Vec<PathBuf>,
    pub(crate) colour: bool,
}

/// Compiles source text with the default [`Compiler`].
pub fn compile(source: &str) -> Result<Module> {
    Compiler::new().compile(source)
}

/// Compiles a file with the default [`Compiler`].
pub fn load(path: impl AsRef<Path>) -> Result<Module> {
    Compiler::new().load(path)
}

impl Default for Compiler {
    fn default() -> Compiler {
        Compiler::new()
    }
}

impl Compiler {
    /// A compiler with the back ends `cuda`, `cpu` and `sanitize`, which all compilers of a process share.
    pub fn new() -> Compiler {
        static STANDARD: LazyLock<Registry> = LazyLock::new(|| {
            let mut registry = Registry::empty();
            let added = [
                registry.register(kern_cuda::Cuda),
                registry.register(kern_cpu::Cpu::default()),
                registry.register(kern_sanitize::Sanitize),
            ];
            debug_assert!(added.iter().all(Result::is_ok));
            registry
        });
        Compiler { registry: STANDARD.clone(), include: Vec::new(), colour: false }
    }

    /// Adds a folder in which `use` looks, after the importing file's own.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Compiler {
        self.include.push(folder.into());
        self
    }

    /// Whether rendered diagnostics carry a terminal's colours.
    pub fn colour(mut self, colour: bool) -> Compiler {
        self.colour = colour;
        self
    }

    /// Adds a back end, whose launch names are then reserved too. A taken name is refused.
    pub fn register(mut self, backend: impl Backend + 'static) -> Result<Compiler> {
        self.registry.register(backend)?;
        Ok(self)
    }

    /// Sends the warning about an experimental back end to `warn`, instead of standard error.
    pub fn on_warning(mut self, warn: impl Fn(&str) + Send + Sync + 'static) -> Compiler {
        self.registry.on_warning(warn);
        self
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The back end of this name, or `auto`, ready to launch on.
    pub fn device(&self, backend: &str) -> Result<Device> {
        self.registry.select(backend).cloned().map(Device::new)
    }

    /// Compiles a file. Its errors come back rendered, as [`crate::Error::Program`].
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Module> {
        self.check_file(path)?.into_valid()
    }

    /// Compiles text, whose imports are sought in the current folder and the included ones.
    pub fn compile(&self, source: &str) -> Result<Module> {
        self.check("source.kern", source).into_valid()
    }

    /// Compiles a [bundle](Module::bundle), and reads no file.
    pub fn rebuild(&self, bundle: &Bundle) -> Result<Module> {
        let program = with_deep_stack(|| self.program(&bundle.path, &bundle.text, &bundle.include, bundle));
        Module::new(self.clone(), program, bundle.clone()).into_valid()
    }

    /// As [`Compiler::load`], but a module with errors is returned too, for its [diagnostics](Module::diagnostics).
    pub fn check_file(&self, path: impl AsRef<Path>) -> Result<Module> {
        let path = path.as_ref();
        let text = source::read_file(path).map_err(|error| source::file_error("read", path, &error))?;
        Ok(self.check(path, &text))
    }

    /// Checks `text` as if it were the file at `path`, and returns the module even if it has errors.
    pub fn check(&self, path: impl AsRef<Path>, text: &str) -> Module {
        let path = path.as_ref();
        let (program, imports) = with_deep_stack(|| {
            let disk = Disk::default();
            (self.program(path, text, &self.include, &disk), disk.0.into_inner())
        });
        let bundle = Bundle { path: path.to_owned(), text: text.to_owned(), include: self.include.clone(), imports };
        Module::new(self.clone(), program, bundle)
    }

    fn program(&self, path: &Path, text: &str, include: &[PathBuf], files: &dyn Files) -> Program {
        let options = Options { reserved: self.registry.reserved_names(), ..Options::default() };
        Program::check(Modules::load(path, text, include, files), options)
    }
}
