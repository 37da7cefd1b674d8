//! Takes each barrier and sync out of the examples and the library in turn. The sanitizer must miss none.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use kern::ir::{Block, Kernel, Loc, Stmt};
use kern::runtime::{Backend, Compiled, Problem};
use kern::{Compiler, Device, Error, Result, Scalar};

use crate::case::{Case, SHAPES, State};
use crate::examples::EXAMPLES;

/// A sync as it stands in the source: a file and a line.
type Line = (String, u32);

/// The sanitizer, on kernels without the syncs of one line.
struct Without {
    line: Option<Line>,
    /// Gathers the lines of all syncs.
    seen: Arc<Mutex<BTreeSet<Line>>>,
    sanitizer: Arc<dyn Backend>,
}

/// The line of a sync, or of the call of a function that does nothing else.
fn line_of(kernel: &Kernel, loc: Loc) -> Line {
    let lines = kernel.calls(loc).map(|place| (kernel.source(place), place.line));
    let mut lines = lines.map(|(source, line)| (source, line, source.text.lines().nth(line as usize - 1).unwrap()));
    let (source, line, _) = lines.find(|(_, _, text)| is_sync(text)).unwrap();
    (source.path.clone(), line)
}

fn is_sync(line: &str) -> bool {
    ["intrinsic::sync_scratch(g);", "sync_tile(g, lent);", "barrier();"].contains(&line.trim())
}

impl Without {
    fn strip(&self, kernel: &Kernel, block: &mut Block) {
        block.retain(|stmt| {
            let Stmt::Sync { loc, .. } = stmt else { return true };
            self.seen.lock().unwrap().insert(line_of(kernel, *loc));
            self.line != Some(line_of(kernel, *loc))
        });
        block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|nested| self.strip(kernel, nested));
    }
}

impl Backend for Without {
    fn name(&self) -> &str {
        "without"
    }

    fn availability(&self) -> Result<String, String> {
        self.sanitizer.availability()
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Box<dyn Compiled>> {
        let mut stripped = Kernel::clone(kernel);
        self.strip(kernel, &mut stripped.body);
        self.sanitizer.compile(&Arc::new(stripped))
    }
}

/// Runs `program` without the syncs of `line`, and gives its result and the lines of all its syncs.
fn run(program: &impl Fn(&Device) -> Result<()>, line: Option<&Line>) -> (Result<()>, BTreeSet<Line>) {
    let (seen, sanitizer) = (Arc::default(), Device::open("sanitize").unwrap().backend().clone());
    let compiler = Compiler::new().register(Without { line: line.cloned(), seen: Arc::clone(&seen), sanitizer });
    let result = program(&compiler.unwrap().device("without").unwrap());
    (result, seen.lock().unwrap().clone())
}

/// The lines of the syncs that `among` admits, each with whether the sanitizer finds its absence.
fn missed(program: impl Fn(&Device) -> Result<()>, among: impl Fn(&Line) -> bool) -> Vec<(Line, bool)> {
    let (result, lines) = run(&program, None);
    result.unwrap_or_else(|error| panic!("{error}"));
    let is_found = |line: &Line| match run(&program, Some(line)).0 {
        Err(Error::Fault(fault)) => matches!(fault.problem, Problem::Race | Problem::Unwritten),
        _ => false,
    };
    lines.into_iter().filter(among).map(|line| (line.clone(), is_found(&line))).collect()
}

#[test]
fn every_barrier_of_the_examples_is_needed() {
    let results = EXAMPLES.into_iter().flat_map(|example| missed(example, |(path, _)| path.contains("examples")));
    let results: Vec<_> = results.collect();
    assert!(!results.is_empty() && results.iter().all(|(_, found)| *found), "{results:#?}");
}

#[test]
fn every_sync_of_the_library_is_needed() {
    let mut found = BTreeSet::new();
    for call in [
        r#"g.exchange(items, "blocked_to_striped");"#,
        r#"g.load(memory, items, "warp_transpose_timesliced");"#,
        "g.scatter(items, 127 - extra);",
        "items[0] += g.sum(items);",
        "items = g.inclusive_sum(items);",
        "items = g.broadcast(items);",
        "items = g.adjacent_difference(items);",
        "g.sort(items);",
        "g.sort(items, extra);",
    ] {
        // The second turn is what needs the sync with which a collective begins.
        let case = Case { shape: SHAPES[5], ty: Scalar::I32, k: 2 };
        let (kernel, state): (_, State) = (case.compile(&format!("for _ in 0..2 {{ {call} }}")), case.state(9));
        let results = missed(|device| case.run(&kernel, &state, device).map(drop), |_| true);
        assert!(results.iter().all(|(_, found)| *found), "{call}: {results:#?}");
        found.extend(results.into_iter().map(|(line, _)| line));
    }
    let module = kern::compile("use coop;").unwrap();
    for file in module.sources().files() {
        for (line, _) in (1..).zip(file.text.lines()).filter(|(_, text)| is_sync(text)) {
            assert!(found.contains(&(file.path.display().to_string(), line)), "{:?}:{line} is not tried", file.path);
        }
    }
}
