//! Runs the files of `opt/filetests`. Each has a line `// run: PASS..`, a kernel, and then what those passes give.

use std::path::Path;

use kern_ir::uniformity::Uniformity;
use kern_ir::{BinaryOp, Kernel, Node, Symbol};

use crate::launch::Blocks;
use crate::simplify::fold::Extra;
use crate::{Gpu, Guard, Launch, Settings, Specialiser, Target, Tier, cpu, gpu, names, ranges, simplify};

/// What follows this line is rewritten under `UPDATE_EXPECT=1`.
const EXPECTED: &str = "\n// gives:\n";

const OPTIMISED: Settings = Settings { optimise: true, general_only: false };

/// The target of these tests takes every name but this.
const UNKNOWN: &str = "unknown";

/// The launch that passes are told of. Its first dimension is long, and all else is small.
const LAUNCH: Launch = Launch(&|symbol| match symbol {
    Symbol::Dim(0) => 1 << 24,
    Symbol::Dim(_) | Symbol::Param(_) => 3,
    Symbol::Address(_) => 0,
});

fn in_place(mut kernel: Kernel, pass: impl FnOnce(&mut Kernel)) -> Kernel {
    pass(&mut kernel);
    kernel
}

fn narrow(kernel: Kernel, target: Target) -> ranges::Narrowed {
    let extents = kernel.signature.form.extents().to_vec();
    ranges::narrow(kernel, &extents, target, ranges::Probes::Usual)
}

fn specialised(kernel: &Kernel, guard: &mut Guard) -> Option<Kernel> {
    let generic = crate::entry(kernel, Target::Gpu, Tier::Fast, OPTIMISED);
    let specialiser = Specialiser::new(kernel, Target::Gpu)?;
    let entry = specialiser.entry(kernel, &specialiser.class(LAUNCH, &generic)?, LAUNCH)?;
    guard.clauses.extend(entry.guard);
    Some(entry.kernel)
}

fn entry(kernel: &Kernel, target: Target, tier: Tier, guard: &mut Guard) -> Kernel {
    let target = target.taking(|_, named| named.operation.name != UNKNOWN);
    let entry = crate::entry(kernel, target, tier, OPTIMISED);
    guard.clauses.extend(entry.guard);
    entry.kernel
}

fn run(pass: &str, kernel: Kernel, guard: &mut Guard) -> Kernel {
    let gpu = &Gpu::CUDA;
    match pass {
        "count-iterations" => Uniformity::of(&kernel).count_iterations(&kernel).unwrap_or(kernel),
        "seal" => in_place(kernel, |kernel| names::seal(kernel, |_, named| named.operation.name != UNKNOWN)),
        "promote" => crate::promote::promote_accumulators(kernel),
        "exits" => in_place(kernel, simplify::exits::untangle),
        "fold" => simplify::fold::run(&kernel, Extra::None).0,
        "unroll" => simplify::fold::run(&kernel, Extra::Unrolls).0,
        "predicate" => simplify::fold::run(&kernel, Extra::PredicatesLoads).0,
        "reroll" => in_place(kernel, simplify::reroll::long_stores),
        "dead" => in_place(kernel, simplify::dead::remove),
        "locals" => in_place(kernel, |kernel| _ = simplify::locals::promote(kernel, true)),
        "syncs" => in_place(kernel, simplify::syncs::remove_needless),
        "counted" => crate::counted::count_loops(kernel, &mut guard.clauses),
        "flat" => gpu::flat::map(&kernel, gpu, Tier::Fast, None, guard),
        "coarsen" => gpu::coarsen::coarsen(&kernel, gpu, None, false, Blocks::Enough).unwrap_or(kernel),
        "stage" => in_place(kernel, |kernel| _ = gpu::stage::stage_rows(kernel, gpu, true)),
        "swizzle" => gpu::swizzle::swizzle(kernel),
        "tails" => gpu::tails::version_tails(kernel, false),
        "arms" => gpu::arms::merge_stores(kernel),
        "hoist" => gpu::hoist::hoist_from_arms(kernel),
        "hoist-reservations" => gpu::reserve::hoist_reservations(kernel),
        "join-reservations" => gpu::reserve::join_reservations(kernel),
        "windows" => gpu::windows::even_windows(kernel),
        "lookups" => gpu::lookups::copy_rows(kernel, Some(LAUNCH), guard),
        "columns" => gpu::columns::move_to_shared(kernel),
        "rows" => in_place(kernel, |kernel| _ = gpu::rows::hold(kernel)),
        "privatise" => gpu::privatise::privatise(kernel, gpu, LAUNCH, guard),
        "forward" => in_place(kernel, gpu::forward_loads),
        "specialise" => specialised(&kernel, guard).unwrap_or(kernel),
        "grid" => gpu::grid::map(kernel, gpu, Tier::General, guard),
        "ranges-cpu" => narrow(kernel, Target::Cpu).finish(&mut guard.clauses).0,
        "ranges-gpu" => narrow(kernel, Target::Gpu).finish(&mut guard.clauses).0,
        "merge" => {
            let stretches = gpu::Stretches::of(&kernel);
            let mut narrowed = narrow(kernel, Target::Gpu);
            gpu::merge_accesses(&mut narrowed, gpu, Tier::Fast, &stretches);
            narrowed.finish(&mut guard.clauses).0
        }
        "overlap" => in_place(kernel, gpu::overlap::overlap_loads),
        "overlap-divisions" => in_place(kernel, gpu::overlap::overlap_past_divisions),
        "replay" => gpu::replay::replay_faults(kernel),
        "reread" => gpu::reread::favour_rereads(kernel),
        "pack" => gpu::pack::pack(kernel, gpu),
        "interleave" => gpu::interleave::interleave(&kernel, gpu, LAUNCH).unwrap_or(kernel),
        "persist" => gpu::persist::persist(kernel, gpu),
        "worksharing" => gpu::worksharing::share_loop(kernel, 8),
        "sink" => gpu::sink::sink_updates(kernel),
        "prefetch" => gpu::prefetch::prefetch(kernel, usize::MAX, None, |_, _| true),
        "divide" => gpu::divide::share_reciprocals(kernel),
        "neighbours" => cpu::join_neighbours(kernel),
        "short-extent" => cpu::with_short_extent(kernel, 3),
        "split" => cpu::split_at_barriers(kernel).0,
        "entry-cpu" => entry(&kernel, Target::Cpu, Tier::Fast, guard),
        "entry-gpu" => entry(&kernel, Target::Gpu, Tier::Fast, guard),
        "entry-large" => entry(&kernel, Target::Gpu, Tier::Large, guard),
        _ => panic!("no pass is named `{pass}`"),
    }
}

fn check(path: &Path) {
    let text = std::fs::read_to_string(path).unwrap();
    let input = text.split(EXPECTED).next().unwrap();
    let passes = input.lines().find_map(|line| line.strip_prefix("// run: ")).expect("a file names its passes");
    let mut kernel: Kernel = input.parse().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let mut guard = Guard::default();
    for pass in passes.split(' ') {
        kernel = run(pass, kernel, &mut guard);
        // Splitting verifies its own dialect.
        assert!(pass == "split" || kernel.verify().is_ok(), "{}: {:?}", path.display(), kernel.verify());
    }
    let mut output = format!("{kernel:#}");
    guard.clauses.sort_unstable_by(|a, b| b.cmp(a));
    guard.clauses.dedup();
    while let Some(clause) = guard.clauses.pop() {
        match kernel.signature.formulas.node(clause) {
            Node::Binary(BinaryOp::And, a, b) => guard.clauses.extend([b, a]),
            _ => output += &format!("// guard: {}\n", kernel.signature.term_text(clause)),
        }
    }
    expect_test::expect_file![path].assert_eq(&format!("{input}{EXPECTED}{output}"));
}

#[test]
fn each_file_gives_what_it_expects() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("filetests");
    let paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    let failed: Vec<_> = paths.iter().filter(|path| std::panic::catch_unwind(|| check(path)).is_err()).collect();
    assert!(!paths.is_empty() && failed.is_empty(), "{failed:#?}");
}
