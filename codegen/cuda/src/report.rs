//! What `explain` says of the entry that a launch takes.

mod accesses;
mod advice;

use std::sync::Arc;

use kern_ir::{Kernel, Loc, Symbol};
use kern_opt::{Entry, Settings, Tier};
use kern_runtime::{Error, Plan, Report, Result, with_deep_stack};

use crate::entry::{GpuEntry, target, too_large, too_much_shared};
use crate::nvrtc::{Code, Nvrtc};
use crate::specialised::{Meeting, Specialised};
use crate::{arch, emit};

/// Adds to an entry's `resources` all that its IR tells. `tried` are the generic entries so far, best first.
pub fn complete<'a>(
    resources: Report,
    gpu: &GpuEntry,
    mut tried: impl Iterator<Item = &'a Entry>,
    plan: &Plan,
    arch: u32,
) -> Report {
    let (entry, signature) = (&gpu.entry, &gpu.entry.kernel.signature);
    let terms = plan.evaluate(&signature.formulas);
    let grid = [0, 1, 2].map(|axis| terms.get(signature.form.extents()[axis]).unwrap_or(0) as i64);
    let shape = [("grid", grid), ("block", signature.form.block().map(i64::from))];
    let mut details: Vec<_> = shape.map(|(name, [x, y, z])| (name.to_owned(), format!("{x} x {y} x {z}"))).into();
    details.extend(specialised_for(gpu).map(|text| ("specialised".to_owned(), text)));
    details.extend(tile_details(entry, arch));
    let accesses = match entry.spread {
        Some(_) => Vec::new(),
        None => with_deep_stack(|| accesses::of(&entry.kernel, plan, grid)),
    };
    details.extend(accesses::details(&entry.kernel, &accesses));
    // What the fast entry lacks is what the others are for, but the general one shows what all of them need.
    let refused = match entry.tier {
        Tier::Fast => None,
        Tier::Unaligned | Tier::Large => tried.next(),
        Tier::General => tried.find(|tried| tried.tier == Tier::Unaligned),
    };
    let mut report = Report {
        entry: Some(entry.tier.name().to_owned()),
        why_not_faster: refused.and_then(|refused| unmet(refused, plan)),
        checks: entry.kept.iter().map(|&(site, reason)| (site, reason.to_owned())).collect(),
        details,
        ..resources
    };
    let advice = advice::best(&report, entry, &accesses, plan, grid);
    report.details.extend(advice.map(|advice| ("advice".to_owned(), advice)));
    report
}

/// For the architecture `name`, with the resources that the assembler says it uses.
pub fn without_device(kernel: &Arc<Kernel>, plan: &Plan, name: &str, arch: u32) -> Result<Report> {
    kern_runtime::refuse_host_function(kernel)?;
    let (nvrtc, settings, target) = (Nvrtc::for_arch(name)?, Settings::from_environment(), target(kernel, arch));
    let admits = |gpu: &&GpuEntry| plan.choose([(gpu.guard(), ())]).is_some();
    let mut tried = Vec::new();
    for &tier in Tier::order(target, settings) {
        if tried.last().filter(admits).is_none() {
            tried.push(with_deep_stack(|| GpuEntry::new(kernel, target, tier, settings)));
        }
    }
    let generic = tried.last().filter(admits).ok_or_else(|| Error::Usage(too_large(kernel)))?;
    let specialised = Specialised::new(kernel, settings);
    let gpu = specialised.entry(plan, &generic.entry, target, Meeting::LongRun, Some).ready().filter(admits);
    let gpu = gpu.unwrap_or(generic);

    let Entry { kernel, spread, .. } = &gpu.entry;
    if kernel.shared_bytes() > arch::shared_bytes(arch) {
        return Err(Error::Usage(too_much_shared(kernel, spread.as_ref(), name, arch::shared_bytes(arch))));
    }
    let text = with_deep_stack(|| emit::function(kernel, gpu.entry.resident_blocks, "kern").text);
    let source = emit::prelude(&text) + &text;
    let compile = || nvrtc.compile(&source, &arch::for_source(name, &source), Code::Cubin, &["--ptxas-options=-v"]);
    let log = with_deep_stack(compile)?.log;
    let before = |words: &str| log.split_once(words)?.0.rsplit(' ').next()?.parse().ok();
    let (registers, spill_bytes, shared_bytes) =
        (before(" registers"), before(" bytes stack frame"), Some(kernel.shared_bytes()));
    let resources = Report { registers, spill_bytes, shared_bytes, ..Report::default() };
    Ok(complete(resources, gpu, tried.iter().map(|tried| &tried.entry), plan, arch))
}

fn specialised_for(gpu: &GpuEntry) -> Option<String> {
    let signature = &gpu.entry.kernel.signature;
    let setting = |&(symbol, value): &(Symbol, i128)| match symbol {
        Symbol::Dim(dim) => format!("{} = {value}", signature.dims[dim as usize]),
        Symbol::Param(param) | Symbol::Address(param) => format!("{} = {value}", signature.params[param as usize].name),
    };
    let settings: Vec<_> = gpu.class.as_ref()?.fixed.iter().map(setting).collect();
    Some(format!("for {}", if settings.is_empty() { "launches of this size".to_owned() } else { settings.join(", ") }))
}

/// How the details name a place in the source.
fn line(kernel: &Kernel, loc: Loc) -> String {
    let at = kernel.user_place(loc);
    format!("line {}:{}", at.line, at.column)
}

/// The first part of an entry's guard that this launch does not meet.
fn unmet(entry: &Entry, plan: &Plan) -> Option<String> {
    let signature = &entry.kernel.signature;
    let (terms, mut part) = (plan.evaluate(&signature.formulas), entry.guard?);
    if terms.holds(entry.guard) {
        return Some("with these constants, the accesses do not start at whole words".to_owned());
    }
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
        let text = text.replace("tensor cores", &format!("tensor cores ({product})"));
        (line(kernel, *loc), text.replace("copy to", &format!("copy by {copy} to")))
    };
    let counts = [("warps", Some(spread.warps)), ("stages", spread.stages)];
    let counts = counts.into_iter().filter_map(|(name, count)| Some((name.to_owned(), count?.to_string())));
    counts.chain(spread.notes.iter().map(note)).collect()
}
