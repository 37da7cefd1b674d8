//! The IR kernels that one instance has: for each combination of its optional parameters, and of its arrays' strides.

use std::sync::Arc;

use kern_frontend::Sources;
use kern_ir::interface::Stride;
use kern_ir::{Kernel, Signature};
use kern_typeck::kernel::TypedKernel;

use super::halt::{Halt, Lowered};
use super::host::Caller;
use super::params::fill_signature;
use super::{Lowering, Options, Outcome, Purpose, gradient};

/// Lowers a kernel, with the variants that an export needs, and proves its uniformity.
pub fn lower(instance: &TypedKernel, sources: &Sources, options: Options) -> Outcome {
    let (mut all, mut kernels) = (Outcome::default(), Vec::new());
    for typed in [instance].into_iter().chain(&instance.others) {
        for signature in exported(&typed.signature) {
            let outcome = variant(typed, signature, Caller::default(), sources, options).unwrap_or_else(|halt| {
                let diagnostics = halt.diagnostics(typed.name, typed.tentative || options.has_errors);
                Outcome { diagnostics, ..Outcome::default() }
            });
            all.diagnostics.extend(outcome.diagnostics);
            all.uniformity.extend(outcome.uniformity);
            let Some(kernel) = outcome.kernel else { return all };
            kernels.push(kernel);
        }
    }
    // Some of a gradient's variants may need scratch, and all are launched alike.
    if kernels.iter().any(|kernel| kernel.signature.is_host()) {
        kernels = kernels
            .into_iter()
            .map(|it| if it.signature.is_host() { it } else { kern_grad::as_host_function(it) })
            .collect();
    }
    let mut first = kernels.remove(0);
    first.signature.edit_interface(|interface| interface.variants = kernels.into_iter().map(Arc::new).collect());
    Outcome { kernel: Some(first), ..all }
}

/// The variant in which these flat arrays have such strides. The error is one of them that must be dense.
pub fn lower_with_strides(
    instance: &TypedKernel,
    sources: &Sources,
    arrays: &[(usize, Vec<Stride>)],
) -> Result<Kernel, usize> {
    let options = Options { has_errors: false, index: false };
    match variant(instance, instance.signature.with_strides(arrays), Caller::default(), sources, options) {
        Ok(Outcome { kernel: Some(kernel), .. }) => Ok(kernel),
        Err(Halt::NeedsCopy(param)) => Err(param),
        // Its strides took it past a limit.
        _ => Err(arrays[0].0),
    }
}

/// A dense signature, and then those in which each `#[strided]` array has contiguous rows, or any strides.
fn exported(dense: &Signature) -> Vec<Signature> {
    let interface = dense.interface();
    let strided = interface.parts.iter().enumerate().filter(|(_, part)| part.takes_strides());
    let with = |kinds: fn(usize) -> Vec<Stride>| {
        let arrays: Vec<_> = strided.clone().map(|(param, part)| (param, kinds(part.lengths.len()))).collect();
        (!arrays.is_empty()).then(|| dense.with_strides(&arrays))
    };
    [Some(dense.clone()), with(Stride::rows), with(|rank| vec![Stride::Any; rank])].into_iter().flatten().collect()
}

pub fn variant(
    typed: &TypedKernel,
    signature: Signature,
    mut caller: Caller,
    sources: &Sources,
    options: Options,
) -> Lowered<Outcome> {
    if let Some(gradient) = &typed.gradient {
        return Ok(Outcome {
            kernel: Some(gradient::lower(gradient, &signature, sources, options)?),
            ..Outcome::default()
        });
    }
    let fill = fill_signature(&signature);
    let mut outcome = loop {
        match Lowering::kernel(typed, signature.clone(), Purpose::Body, caller.clone(), sources, options) {
            Err(Halt::NeedsStrides(variable)) if caller.strided.insert(variable) => {}
            outcome => break outcome?,
        }
    };
    if let (Some(kernel), Some(signature)) = (&mut outcome.kernel, fill) {
        let fill =
            Lowering::kernel(typed, signature, Purpose::Fill, caller, sources, options)?.kernel.ok_or(Halt::bug())?;
        kernel.signature.edit_interface(|interface| interface.fill = Some(Arc::new(fill)));
    }
    Ok(outcome)
}
