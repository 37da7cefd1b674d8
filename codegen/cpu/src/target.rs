//! The processor that code is made for.

use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use kern_runtime::{Error, Result};

use crate::vir::Isa;

/// A baseline for exported objects.
pub struct Baseline {
    pub name: &'static str,
    architecture: &'static str,
    /// The baseline whose code it gets.
    pub code: &'static str,
    /// What `__builtin_cpu_supports` must find.
    pub features: &'static [&'static str],
    /// The vectors of its wide code.
    pub wide: Option<Isa>,
}

const V2: &[&str] = &["sse4.2", "popcnt"];
const V3: &[&str] = &["sse4.2", "popcnt", "avx2", "fma", "bmi", "bmi2"];

/// The first of each architecture is its default.
const BASELINES: [Baseline; 4] = [
    Baseline { name: "x86-64-v3", architecture: "x86_64", code: "x86-64-v3", features: V3, wide: Some(Isa::Avx2) },
    Baseline { name: "x86-64-v2", architecture: "x86_64", code: "x86-64-v2", features: V2, wide: None },
    // Cranelift's vectors have 128 bits, so AVX-512 would only shut processors out.
    Baseline { name: "x86-64-v4", architecture: "x86_64", code: "x86-64-v3", features: V3, wide: Some(Isa::Avx512) },
    Baseline { name: "aarch64", architecture: "aarch64", code: "aarch64", features: &[], wide: None },
];

impl Baseline {
    /// The one that `--cpu` names, or else the default for this machine's architecture.
    pub fn find(name: Option<&str>) -> Result<&'static Baseline> {
        let is_meant = |baseline: &&Baseline| {
            name.map_or(baseline.architecture == std::env::consts::ARCH, |name| name == baseline.name)
        };
        BASELINES.iter().find(is_meant).ok_or_else(|| {
            let known = BASELINES.map(|baseline| format!("`{}`", baseline.name)).join(", ");
            Error::usage(format!(
                "unknown processor `{}`; `--cpu` takes {known}",
                name.unwrap_or(std::env::consts::ARCH)
            ))
        })
    }

    /// For an object file of this operating system.
    pub fn isa(&self) -> Result<OwnedTargetIsa> {
        let system = object_system(std::env::consts::OS)?;
        let mut builder = isa::lookup_by_name(&format!("{}-{system}", self.architecture)).map_err(internal)?;
        if !self.features.is_empty() {
            builder.enable(self.code).map_err(internal)?;
        }
        if self.features.contains(&"avx2") {
            builder.enable("has_avx").map_err(internal)?;
        }
        builder.finish(flags(true)?).map_err(internal)
    }
}

/// The end of the target triple, which chooses Mach-O or ELF.
fn object_system(os: &str) -> Result<&'static str> {
    match os {
        "macos" => Ok("apple-darwin"),
        "windows" => Err(Error::Unavailable(
            "the back end `cpu` cannot export on Windows, since its launchers need POSIX threads; \
             build under WSL, or pass `--backend cuda`"
                .to_owned(),
        )),
        _ => Ok("unknown-linux-gnu"),
    }
}

/// For this process.
pub fn native() -> Result<OwnedTargetIsa> {
    let unavailable = |why: &str| Error::Unavailable(format!("the back end `cpu` cannot run here: {why}"));
    let isa = cranelift_native::builder().map_err(unavailable)?.finish(flags(false)?).map_err(internal)?;
    if is_x86(&*isa) && !has(&*isa, "has_sse42") {
        return Err(unavailable("the processor lacks SSE 4.2"));
    }
    Ok(isa)
}

pub fn is_x86(isa: &dyn TargetIsa) -> bool {
    isa.name() == "x64"
}

fn has(isa: &dyn TargetIsa, feature: &str) -> bool {
    isa.isa_flags().iter().any(|flag| flag.name == feature && flag.as_bool() == Some(true))
}

fn flags(is_for_object: bool) -> Result<settings::Flags> {
    let mut flags = settings::builder();
    let switch = |on: bool| if on { "true" } else { "false" };
    let chosen = [
        // Our own passes do the optimiser's work.
        ("opt_level", "none"),
        ("enable_verifier", switch(cfg!(test) || std::env::var_os("KERN_VERIFY").is_some())),
        ("is_pic", switch(is_for_object)),
        ("unwind_info", "false"),
        // A large kernel spills more than a page.
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ];
    chosen.into_iter().try_for_each(|(name, value)| flags.set(name, value)).map_err(internal)?;
    Ok(settings::Flags::new(flags))
}

pub fn internal(error: impl std::fmt::Debug) -> Error {
    Error::Internal(format!("Cranelift failed: {error:?}"))
}

#[test]
fn windows_gets_an_error_and_not_another_system_s_object() {
    assert_eq!(object_system("windows").unwrap_err().exit_code(), 4);
    assert_ne!(object_system("macos").unwrap(), object_system("linux").unwrap());
}
