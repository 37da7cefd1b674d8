//! What a build asks of a back end, and what it gets.

use std::sync::Arc;

use kern_ir::Kernel;

/// The kernels of one build. Their bases differ.
#[derive(Clone, Debug, Default)]
pub struct Export {
    /// A C identifier that starts the names of the files, and names [the module](Export::module_symbol).
    pub prefix: String,
    pub kernels: Vec<ExportedKernel>,
    /// The further files that were asked for, of any back end.
    pub emit: Vec<String>,
    /// GPU architectures, such as `sm_90`.
    pub archs: Vec<String>,
    /// The processor of an object file, unless it is the portable default.
    pub cpu: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ExportedKernel {
    pub kernel: Arc<Kernel>,
    /// `KEY_HASH`, or `KEY` when hashes are stripped, after the build's symbol prefix.
    pub base: String,
}

impl Export {
    pub fn wants(&self, emit: &str) -> bool {
        self.emit.iter().any(|asked| asked == emit)
    }

    /// What every symbol of the build starts with. It is empty unless the user gave one.
    pub fn symbol_prefix(&self) -> &str {
        self.kernels.first().map_or("", |first| first.split_base().0)
    }

    /// The start of the module's own symbols, without the `_` that follows it. The symbol prefix is not said twice.
    pub fn module_symbol(&self) -> String {
        let (start, prefix) = (self.symbol_prefix(), &self.prefix);
        if format!("{prefix}_").starts_with(start) { prefix.clone() } else { format!("{start}{prefix}") }
    }
}

impl ExportedKernel {
    /// Whether its symbols have its hash. Another module then has the same symbols only for the same kernel.
    pub fn is_hashed(&self) -> bool {
        self.split_base().1
    }

    fn split_base(&self) -> (&str, bool) {
        let key = &self.kernel.signature.key;
        match self.base.strip_suffix(&format!("{key}_{}", self.kernel.hash())) {
            Some(start) => (start, true),
            None => (self.base.strip_suffix(key).unwrap_or(""), false),
        }
    }
}

/// One back end's part of a build. The build joins the parts into one header and one manifest.
#[derive(Clone, Debug, Default)]
pub struct Package {
    pub files: Vec<Artifact>,
    /// The header's declarations for the whole module, with their comments.
    pub declarations: String,
    /// One for each kernel of the export, in order.
    pub kernels: Vec<KernelSymbols>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Artifact {
    /// A file's name, without a folder.
    pub name: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
pub struct KernelSymbols {
    /// The header's declarations, which follow the kernel's doc comment.
    pub declarations: String,
    /// Each symbol's role, such as `cpu_launch`, and its name.
    pub symbols: Vec<(String, String)>,
    /// What the manifest says of this kernel under the back end's name, unless it is null.
    pub manifest: serde_json::Value,
}
