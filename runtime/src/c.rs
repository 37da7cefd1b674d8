//! The C that the exporting back ends share. All of it is ASCII, and compiles as C11 and as C++.
//!
//! A back end's source file is [`support`] or [`module_support`], and then for each kernel its [`fault_function`] and
//! its [`launchers`]. A lone [`Launcher`] serves a kernel that has no optional parameter, `#[strided]` or computed fill.

mod function;
mod launcher;
mod messages;
mod module;
mod prototype;
mod structs;
mod terms;
mod text;
mod variants;

pub use function::HostFunctions;
pub use launcher::Launcher;
pub use messages::{fault_function, print_function};
pub use module::{module_support, shared_function};
pub use structs::Structs;
pub use text::{comment, identifier, scalar_type, string};
pub use variants::{Launchers, launchers};

/// The start of a source file: standard headers, the helpers of `support.h`, and `PREFIX_BACKEND_last_error`.
///
/// A back end's own C may use `KERN_API` before a public function, `KERN_HELPER` before a private one, and
/// `return kern_fail(code, format, ...)`. No name that ends in `_launch` or `_kernel` is taken.
pub fn support(prefix: &str, backend: &str) -> String {
    let getter = format!("KERN_API const char* {prefix}_{backend}_last_error(void) {{ return kern_error; }}");
    format!("{}\n{getter}\n", helpers())
}

fn helpers() -> String {
    include_str!("c/support.h").replace('\r', "")
}

/// The header's declaration of what [`support`] defines.
pub fn last_error_declaration(prefix: &str, backend: &str) -> String {
    format!(
        "/* The message of this thread's last failed call on `{backend}`. */\n\
         const char* {prefix}_{backend}_last_error(void);\n"
    )
}
