//! A back end's report on a launch, as `kern bench --explain` shows it.

use std::collections::BTreeMap;

use kern_ir::{FaultKind, Kernel};
use kern_runtime::Report;
use serde_json::{Value, json};

use super::info::columns;

pub fn report_json(kernel: &Kernel, report: &Report) -> Value {
    let check = |((file, line, column, kind, reason), count)| json!({ "file": file, "line": line, "column": column, "kind": kind, "reason": reason, "copies": count });
    json!({
        "entry": report.entry,
        "why_not_faster": report.why_not_faster,
        "registers": report.registers,
        "spill_bytes": report.spill_bytes,
        "shared_bytes": report.shared_bytes,
        "occupancy": report.occupancy,
        "details": report.details.iter().map(|(name, value)| (name.clone(), json!(value))).collect::<serde_json::Map<_, _>>(),
        "checks": checks(kernel, report).into_iter().map(check).collect::<Value>(),
    })
}

pub fn explanation(kernel: &Kernel, report: &Report) -> String {
    let checks = checks(kernel, report);
    let facts = [
        ("entry", report.entry.clone()),
        ("not faster", report.why_not_faster.clone()),
        ("registers", report.registers.map(|count| format!("{count} a thread"))),
        ("spills", report.spill_bytes.map(|bytes| format!("{bytes} bytes a thread"))),
        ("shared memory", Some(format!("{} bytes a block", report.shared_bytes.unwrap_or(kernel.shared_bytes())))),
        ("occupancy", report.occupancy.map(|share| format!("{:.0}%", 100.0 * share))),
    ];
    let details = report.details.iter().map(|(name, value)| (name.as_str(), Some(value.clone())));
    let left =
        report.entry.as_ref().map(|_| if checks.is_empty() { "none".to_owned() } else { checks.len().to_string() });
    let facts = facts.into_iter().chain(details).chain([("checks left", left)]);
    let rows: Vec<_> = facts.filter_map(|(name, value)| Some([format!("  {name}"), value?])).collect();
    let check = |(file, line, column, kind, reason): &Check| {
        let source = kernel.sources.iter().find(|source| source.path == *file);
        let text = source.and_then(|source| source.text.lines().nth(*line as usize - 1)).unwrap_or("");
        let text = kern_report::quote(text, *column as usize);
        format!("    {file}:{line}:{column}: {kind}: {reason}\n        {}\n", text.trim())
    };
    columns(&rows) + &checks.keys().map(check).collect::<String>()
}

/// The file, line, column, kind and reason of a check.
type Check<'a> = (&'a str, u32, u32, &'static str, &'a str);

/// The checks that are left, in the order of the source, each with the number of its inlined copies.
fn checks<'a>(kernel: &'a Kernel, report: &'a Report) -> BTreeMap<Check<'a>, usize> {
    let mut checks = BTreeMap::new();
    for (id, reason) in &report.checks {
        let Some(site) = kernel.sites.get(id.index()) else { continue };
        let kind = match site.fault {
            Some(FaultKind::Bounds) => "bounds",
            Some(FaultKind::Shape) => "shape",
            Some(FaultKind::Division) => "division",
            Some(FaultKind::Step) => "step",
            Some(FaultKind::Assert) | None => "assert",
        };
        let place = kernel.user_place(site.loc);
        *checks.entry((&*kernel.source(place).path, place.line, place.column, kind, &**reason)).or_default() += 1;
    }
    checks
}
