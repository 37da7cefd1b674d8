//! One launcher for all the variants of a kernel. It passes its arguments on to that of the first which suits them.

use std::sync::Arc;

use kern_ir::Kernel;
use kern_ir::interface::{Part, Stride};

use super::prototype::{Prototype, stride, variable};
use super::{Launcher, Structs};
use crate::host::HostProgram;
use crate::{Export, ExportedKernel, Result};

/// The C of one kernel's launcher on one back end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launchers {
    /// For the header.
    pub declaration: String,
    pub definitions: String,
}

/// Writes the launcher `symbol`, whose last parameter is `option`, as in `int workers`.
///
/// `finish` adds the back end's fills and launch to each [`Launcher`]. It gets the IR of that variant, or of the kernel
/// that computes a variant's fills, and a suffix for its symbols, which for the first is empty.
pub fn launchers(
    export: &Export,
    exported: &ExportedKernel,
    symbol: &str,
    option: &str,
    mut finish: impl FnMut(&mut Launcher, &Arc<Kernel>, &str) -> Result<()>,
) -> Result<Launchers> {
    let (structs, interface) = (Structs::of(export), exported.kernel.signature.interface());
    let program = HostProgram::new(&exported.kernel.signature);
    let prototype = Prototype::new(&program, Some(&structs), option);
    let mut variants: Vec<_> = [&exported.kernel].into_iter().chain(&interface.variants).collect();
    variants
        .retain(|it| it.signature.interface().parts.iter().all(|part| part.takes_strides() == part.layout.is_some()));
    let (is_alone, mut definitions, mut choices) = (interface.variants.is_empty(), String::new(), String::new());
    for (index, kernel) in variants.iter().enumerate() {
        let suffix = if index == 0 { String::new() } else { format!("_{index}") };
        let (own, fill_symbol) =
            (if is_alone { symbol.to_owned() } else { format!("{symbol}_{index}") }, format!("{symbol}_{index}_fill"));
        let fill = kernel.signature.interface().fill.clone();
        let fill_symbol = fill.as_ref().map(|_| &*fill_symbol);
        let mut launcher = Launcher::of(&kernel.signature, &own, Some(&structs), option, fill_symbol);
        finish(&mut launcher, kernel, &suffix)?;
        if let Some((fill, symbol)) = fill.as_ref().zip(fill_symbol) {
            let mut launcher = Launcher::of(&fill.signature, symbol, Some(&structs), option, None);
            finish(&mut launcher, fill, &format!("{suffix}_fill"))?;
            definitions += &format!("static {}\n", launcher.into_function());
        }
        definitions += &match is_alone {
            true => launcher.weak(exported.is_hashed()).finish(),
            false => format!("static {}\n", launcher.into_function()),
        };
        let test =
            if index + 1 < variants.len() { format!("if ({}) ", suits(&program, kernel)) } else { String::new() };
        choices += &format!("    {test}return {};\n", prototype.call(&own));
    }
    if !is_alone {
        let weak = if exported.is_hashed() { "KERN_WEAK " } else { "" };
        definitions += &format!("KERN_API {weak}{} {{\n{choices}}}\n", prototype.head(symbol));
    }
    Ok(Launchers { declaration: prototype.declaration(symbol), definitions })
}

/// The condition under which a variant takes the arguments.
fn suits(program: &HostProgram, variant: &Kernel) -> String {
    let (interface, mut tests) = (variant.signature.interface(), Vec::new());
    for declared in &interface.params {
        let (param, Part { is_optional, is_absent, layout, .. }) =
            (declared.parts.start, &interface.parts[declared.parts.start]);
        tests.extend(
            is_optional.then(|| format!("{}{}", if *is_absent { "!" } else { "" }, variable(program, declared))),
        );
        let kinds = layout.iter().flat_map(|layout| layout.kinds.iter().enumerate());
        tests.extend(kinds.filter_map(|(axis, kind)| match kind {
            Stride::Unit => Some(format!("{} == 1", stride(param, axis))),
            Stride::Forward => Some(format!("{} >= 0", stride(param, axis))),
            _ => None,
        }));
    }
    tests.join(" && ")
}
