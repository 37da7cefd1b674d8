//! Modules that export the same kernel, and are linked into one program.
//!
//! A hashed kernel's symbols are weak, so the linker keeps one module's, all from the same module. Its failures are
//! noted in that module, and the others ask for them through a function that is kept along with the launcher.

use super::{HostFunctions, Structs, helpers};
use crate::Export;
use crate::host::MOST_STEPS;

/// As [`support`](super::support), for a back end whose hashed launchers are [weak](super::Launcher::weak).
pub fn module_support(export: &Export, backend: &str) -> String {
    let (mut shared, mut asked) = (String::new(), String::new());
    for exported in export.kernels.iter().filter(|exported| exported.is_hashed()) {
        let name = format!("{}_{backend}_failure", exported.base);
        shared += &shared_function(&format!("kern_failure {name}(void)"), "kern_own_failure()");
        asked += &format!("    last = kern_later(last, {name}());\n");
    }
    let counter = match shared.is_empty() {
        true => String::new(),
        false => format!("#define KERN_FAILURES {}kern_failures\n", export.symbol_prefix()),
    };
    let functions = HostFunctions::new(export, backend);
    let interfaces: Vec<_> =
        functions.callees().iter().chain(&export.kernels).map(|it| it.kernel.signature.interface()).collect();
    let parts = interfaces.iter().flat_map(|interface| &interface.parts);
    let strided = parts.filter(|part| part.takes_strides() || part.layout.is_some());
    let views = strided.map(|part| part.lengths.len()).max().map_or(String::new(), |rank| {
        let code = include_str!("views.h").replace('\r', "");
        format!("\n#define KERN_MOST_AXES {rank}\n#define KERN_MOST_STEPS {MOST_STEPS}\n\n{code}")
    });
    format!(
        "{counter}{}{}{views}\n{shared}KERN_API const char* {}_{backend}_last_error(void) {{
    kern_failure last = kern_own_failure();
{asked}    return last.text;
}}
",
        helpers(),
        Structs::of(export).declarations(),
        export.module_symbol(),
    )
}

/// Defines a function that is kept along with a weak launcher, and so reaches the module that the launcher is from.
pub fn shared_function(prototype: &str, result: &str) -> String {
    format!("KERN_API KERN_WEAK {prototype} {{ return {result}; }}\n")
}
