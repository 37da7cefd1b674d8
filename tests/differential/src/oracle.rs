//! Programs whose results are known without Kern, which show a mistake that all its paths share.
//!
//! `generate` makes a `tree`, which prints as source, and `interpret` gives it the meaning that the manual states, with
//! the arithmetic of `number`. None of them may use the compiler's crates.

mod generate;
mod interpret;
mod number;
mod tree;

use std::collections::BTreeSet;
use std::time::Instant;

use generate::{MEMORY, Program};
use tree::Lines;

use crate::launch;

/// What starts the line of a saved program that lists what each of [`OUTPUTS`] must hold.
pub const PREFIX: &str = "// expect:";

/// The kernel's arrays for the results of each way to run the program's body.
pub const OUTPUTS: [&str; 3] = ["in_kernel", "in_constant", "in_factory"];

/// The program of this seed, with its launch and its results.
pub fn program(seed: u64) -> String {
    source(&generate::program(seed, &BTreeSet::new())).expect("a whole program declares its names")
}

/// The smallest form of this seed's program, found by the deadline, of which `still_fails` holds.
pub fn shrink(seed: u64, deadline: Instant, still_fails: impl Fn(&str) -> bool) -> String {
    let (mut pruned, mut smallest) = (BTreeSet::new(), program(seed));
    let parts = 0..generate::program(seed, &pruned).parts;
    // Backwards, a part comes before those inside it, and a use before its declaration.
    for part in parts.clone().rev().chain(parts.rev()).take_while(|_| Instant::now() < deadline) {
        let fewer = pruned.iter().copied().chain([part]).collect();
        match source(&generate::program(seed, &fewer)) {
            Some(source) if source == smallest || still_fails(&source) => (pruned, smallest) = (fewer, source),
            _ => {}
        }
    }
    smallest
}

/// There is none if the program uses a name whose declaration was pruned.
fn source(program: &Program) -> Option<String> {
    let Program { items, inputs, memory, body, results, .. } = program;
    let expected = interpret::run(program)?;
    let (count, expected) = (expected.len(), expected.iter().map(|bits| format!(" {bits}")).collect::<String>());
    let (mut arguments, mut params, mut locals) = (String::new(), String::new(), String::new());
    for (name, value) in inputs {
        arguments += &format!(" {name}={}", value.integer());
        params += &format!("{name}: {}, ", value.ty());
        locals += &format!("let {name} = {value}; ");
    }
    let ((rows, columns, element), zero) = (memory, generate::zero_memory(*memory));
    let (launch, items, body) = (launch::PREFIX, Lines(items), format!("{}let results = {results};", Lines(body)));
    let outputs = OUTPUTS.map(|name| format!("{name}: out u64[{count}]")).join(", ");
    let [in_kernel, in_constant, in_factory] = OUTPUTS;
    Some(format!(
        "{launch}{arguments}
{PREFIX}{expected}
struct Pair<A, B> {{ first: A, second: B }}
fn float_bits(x: f64) -> u64 {{ if x == x {{ bitcast::<u64>(x) }} else {{ 1 }} }}
{items}
fn compute() -> [u64; {count}] {{
{locals}let mut {MEMORY} = {zero};
{body}
results
}}
const CONSTANT = compute();

fn make() -> kernel {{
{locals}let mut {MEMORY} = {zero};
{body}
let made = results;

kernel generated({params}{MEMORY}: out {element}[{rows}, {columns}] = 0, {outputs}) threads(1) {{
{body}
write({in_kernel}, 0, results);
write({in_constant}, 0, CONSTANT);
write({in_factory}, 0, made);
}}
generated
}}
kernel generated = make();
"
    ))
}
