//! What `explain` says of the entry that a launch takes.

use kern_ir::{Kernel, Loc};
use kern_opt::{Entry, Settings, Tier};
use kern_runtime::{Error, Plan, Report, Result, with_deep_stack};

use crate::entry::{GpuEntry, too_large, too_much_shared};
use crate::nvrtc::{Code, Nvrtc};
use crate::{arch, emit, reproducible};

/// All that is known before it is compiled. `refused` is the better entry that the launch could not take.
pub fn of(entry: &Entry, refused: Option<&Entry>, plan: &Plan, arch: u32) -> Report {
    let signature = &entry.kernel.signature;
    let terms = plan.evaluate(&signature.formulas);
    let grid: Vec<_> =
        signature.form.extents().iter().map(|extent| terms.get(*extent).unwrap_or(0).to_string()).collect();
    let block = signature.form.block().map(|extent| extent.to_string());
    let shape = [("grid", grid.join(" x ")), ("block", block.join(" x "))].map(|(name, text)| (name.to_owned(), text));
    Report {
        entry: Some(entry.tier.name().to_owned()),
        why_not_faster: refused.and_then(|refused| unmet(refused, plan)),
        checks: entry.kept.iter().map(|&(site, reason)| (site, reason.to_owned())).collect(),
        details: shape.into_iter().chain(tile_details(entry, arch)).collect(),
        ..Report::default()
    }
}

/// For the architecture `name`, with the resources that the assembler says it uses.
pub fn without_device(kernel: &Kernel, plan: &Plan, name: &str, arch: u32) -> Result<Report> {
    let (nvrtc, settings) = (Nvrtc::for_arch(name)?, Settings::from_environment());
    let (target, mut refused) = (reproducible::target(kernel, arch, arch == arch::HOPPER), None);
    for &tier in Tier::order(target, settings) {
        let gpu = with_deep_stack(|| GpuEntry::new(kernel, target, tier, settings));
        if plan.choose([(gpu.guard(), ())]).is_none() {
            refused = Some(gpu.entry);
            continue;
        }
        let Entry { kernel, spread, .. } = &gpu.entry;
        if kernel.shared_bytes() > arch::shared_bytes(arch) {
            return Err(Error::Usage(too_much_shared(kernel, spread.as_ref(), name, arch::shared_bytes(arch))));
        }
        let text = with_deep_stack(|| emit::function(kernel, "kern").text);
        let source = emit::prelude(&text) + &text;
        let compile = || nvrtc.compile(&source, &arch::for_source(name, &source), Code::Cubin, &["--ptxas-options=-v"]);
        let log = with_deep_stack(compile)?.log;
        let before = |words: &str| log.split_once(words)?.0.rsplit(' ').next()?.parse().ok();
        let (registers, spill_bytes, shared_bytes) =
            (before(" registers"), before(" bytes stack frame"), Some(kernel.shared_bytes()));
        return Ok(Report { registers, spill_bytes, shared_bytes, ..of(&gpu.entry, refused.as_ref(), plan, arch) });
    }
    Err(Error::Usage(too_large(kernel)))
}

/// The first part of an entry's guard that this launch does not meet.
fn unmet(entry: &Entry, plan: &Plan) -> Option<String> {
    let signature = &entry.kernel.signature;
    let (terms, mut part) = (plan.evaluate(&signature.formulas), entry.guard?);
    while let kern_ir::Node::Binary(kern_ir::BinaryOp::And, first, second) = signature.formulas.node(part) {
        part = if terms.holds(Some(first)) { second } else { first };
    }
    Some(format!("the {} entry needs `{}`", entry.tier.name(), signature.term_text(part)))
}

/// What `explain` says of a tile kernel: its warps and stages, and the way of each load, store and product.
fn tile_details(Entry { kernel, spread, .. }: &Entry, arch: u32) -> Vec<(String, String)> {
    let Some(spread) = spread else { return Vec::new() };
    let (product, copy) = if arch == arch::HOPPER { ("wgmma", "TMA") } else { ("mma.sync", "cp.async") };
    let note = |(loc, text): &(Loc, String)| {
        let (at, text) = (kernel.user_place(*loc), text.replace("tensor cores", &format!("tensor cores ({product})")));
        (format!("line {}:{}", at.line, at.column), text.replace("copy to", &format!("copy by {copy} to")))
    };
    let counts = [("warps", Some(spread.warps)), ("stages", spread.stages)];
    let counts = counts.into_iter().filter_map(|(name, count)| Some((name.to_owned(), count?.to_string())));
    counts.chain(spread.notes.iter().map(note)).collect()
}
