//! The one change that is most likely to make a launch quicker. The causes that cost most come first.

use kern_ir::{Form, Kernel};
use kern_opt::{Entry, Tier, WARP};
use kern_runtime::{Plan, Report};

use super::accesses::{Kind, Summary};

/// An access matters if mending it would save this share of all transactions.
const WORTH_MENDING: f64 = 0.2;
/// A launch on this many bytes is bound by the memory, and needs about this many threads to keep it busy.
const MANY_BYTES: u64 = 8 << 20;
const ENOUGH_THREADS: i64 = 1 << 15;
/// So many threads of a warp on one scalar wait for each other. The back end joins the sums of a whole one.
const CROWDED: usize = 8;
const MANY_SPILLED_BYTES: u32 = 64;

pub fn best(report: &Report, entry: &Entry, accesses: &[Summary], plan: &Plan, grid: [i64; 3]) -> Option<String> {
    let (kernel, total) = (&entry.kernel, accesses.iter().map(|access| access.transactions).sum::<f64>());
    let threads = grid.iter().fold(kernel.signature.form.block_size().into(), |all: i64, it| all.saturating_mul(*it));
    let bytes = (0..plan.signature().params.len()).map(|param| plan.bytes(param)).fold(0, u64::saturating_add);
    let refusal = |tier| report.why_not_faster.as_ref().filter(|_| entry.tier == tier);

    let too_few = || {
        let more = if matches!(plan.signature().form, Form::Flat(_)) { "threads" } else { "blocks" };
        (entry.spread.is_none() && bytes >= MANY_BYTES && threads < ENOUGH_THREADS)
            .then(|| format!("share the work among more {more}: {threads} threads cannot keep the memory busy"))
    };
    let worst = || {
        let remedies = accesses.iter().filter_map(|access| remedy(kernel, access));
        let worst = remedies.max_by(|a, b| a.0.total_cmp(&b.0));
        worst.filter(|(saved, _)| *saved >= WORTH_MENDING * total).map(|(_, remedy)| remedy)
    };
    let spills = || {
        let bytes = report.spill_bytes.filter(|bytes| *bytes >= MANY_SPILLED_BYTES)?;
        Some(format!("hold fewer values in a thread, and index value arrays by constants: {bytes} bytes are in memory"))
    };
    let general = refusal(Tier::General).map(|why| format!("every check and 64-bit index stays because {why}"));
    let unaligned = || {
        let is_narrow = |access: &Summary| !access.is_shared && access.width < 4 && access.crowd < access.threads;
        refusal(Tier::Unaligned)
            .filter(|_| entry.spread.is_some() || accesses.iter().any(is_narrow))
            .map(|why| format!("start each row at a multiple of 16 bytes, so that it moves in whole words: {why}"))
    };
    general.or_else(worst).or_else(too_few).or_else(spills).or_else(unaligned)
}

/// About how many transactions a change to an access would save, and the change.
fn remedy(kernel: &Kernel, access: &Summary) -> Option<(f64, String)> {
    let (name, wasted) = (&kernel.buffer(access.buffer).name, access.transactions - access.fewest);
    let (saved, change) = match access.excess() {
        _ if access.kind == Kind::Atomic && !access.is_shared && (CROWDED..WARP as usize).contains(&access.crowd) => (
            access.transactions * access.crowd as f64,
            format!("join the threads' updates of `{name}` with `coop` first, and let one thread make the atomic"),
        ),
        _ if access.is_gather => return None,
        Some(_) if access.is_shared => (
            wasted,
            format!("leave one element of `{name}` unused after each row, or each 32, to spread it over the banks"),
        ),
        _ if access.is_scattered() => (
            wasted,
            format!(
                "give neighbouring threads neighbouring elements of `{name}`: swap its axes, or go through `shared`"
            ),
        ),
        _ => return None,
    };
    Some((saved, format!("{}: {change}", super::line(kernel, access.loc))))
}
