//! The commands that only tell: `list`, `backends`, `explain` and `completions`.

use std::io::Write;

use kern_frontend::{Code, nearest};
use serde_json::{Value, json};

use super::terminal::print;
use crate::{Error, Listing, ListingKind, Module, Registry, Result};

pub fn list(module: &Module, json: bool) -> Result<()> {
    let describe = |Listing { name, kind, signature, doc }: &Listing| {
        let (kind, ir) = match kind {
            ListingKind::Kernel(instance) => ("kernel", Some(instance.ir())),
            ListingKind::Generic => ("generic", None),
            ListingKind::Factory => ("factory", None),
        };
        json!({
            "name": name,
            "key": ir.map(|ir| &ir.signature.key),
            "hash": ir.map(|ir| ir.hash()),
            "signature": signature,
            "shared_bytes": ir.map(|ir| ir.shared_bytes()),
            "kind": kind,
            "doc": doc,
        })
    };
    let listings = module.listings();
    if json {
        return print(|out| writeln!(out, "{:#}", listings.iter().map(describe).collect::<Value>()));
    }
    let row = |Listing { name, kind, signature, .. }: &Listing| match kind {
        ListingKind::Kernel(instance) => {
            let shared = instance.ir().shared_bytes();
            let shared = if shared > 0 { format!("  // {shared} bytes shared") } else { String::new() };
            [name.clone(), instance.ir().hash(), format!("{signature}{shared}")]
        }
        ListingKind::Generic => [name.clone(), "generic".to_owned(), signature.clone()],
        ListingKind::Factory => [name.clone(), "factory".to_owned(), signature.clone()],
    };
    print(|out| out.write_all(columns(&listings.iter().map(row).collect::<Vec<_>>()).as_bytes()))
}

pub fn backends(registry: &Registry, json: bool) -> Result<()> {
    let (mut objects, mut rows) = (Vec::new(), Vec::new());
    for backend in registry.backends() {
        let availability = backend.availability();
        let (Ok(detail) | Err(detail)) = &availability;
        objects.push(json!({
            "name": backend.name(),
            "available": availability.is_ok(),
            "experimental": backend.experimental(),
            "reserved_launch_names": backend.launch_options().iter().map(|option| option.name).collect::<Vec<_>>(),
            "detail": detail,
        }));
        let state = if availability.is_ok() { "available" } else { "unavailable" };
        let mut head = [
            backend.name().to_owned(),
            format!("{state}{}", if backend.experimental() { ", experimental" } else { "" }),
        ];
        for line in detail.split('\n') {
            let [name, state] = std::mem::take(&mut head);
            rows.push([name, state, line.to_owned()]);
        }
    }
    print(
        |out| if json { writeln!(out, "{:#}", Value::from(objects)) } else { out.write_all(columns(&rows).as_bytes()) },
    )
}

pub fn explain(id: Option<&str>) -> Result<()> {
    let Some(id) = id else {
        return print(|out| Code::ALL.iter().try_for_each(|code| writeln!(out, "{}  {}", code.id(), code.title())));
    };
    let Some(code) = Code::from_id(id).or_else(|| Code::from_id(&format!("E{id:0>4}"))) else {
        let near = nearest(id, Code::ALL.iter().map(|code| code.id()))
            .map_or(String::new(), |near| format!(", such as `{near}`"));
        return Err(Error::usage(format!("there is no code `{id}`; `kern explain` lists them{near}")));
    };
    // Every second part is an example, which is indented in place of its fences.
    let parts = code.explanation().split("```").enumerate().map(|(index, part)| match index % 2 {
        0 => part.trim().to_owned(),
        _ => {
            part.lines().skip(1).map(|line| format!("    {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
        }
    });
    let text = parts.collect::<Vec<_>>().join("\n\n");
    print(|out| writeln!(out, "{}: {}\n\n{}", code.id(), code.title(), text.trim_end()))
}

pub fn completions(shell: clap_complete::Shell, mut grammar: clap::Command) -> Result<()> {
    // The generator panics on a failed write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, "kern", &mut script);
    print(|out| out.write_all(&script))
}

/// Lines whose cells start in aligned columns.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padding = |i: usize| if i + 1 < N { widths[i] + 2 - row[i].chars().count() } else { 0 };
        (0..N).map(|i| row[i].clone() + &" ".repeat(padding(i))).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
