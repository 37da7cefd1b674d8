//! The IR's text: it parses back, the hashes of released kernels stay, and a few kernels' IR and CUDA are stored.

use std::path::Path;

use kern::ir::{Kernel, Loc, Op, Stmt, walk_mut};
use kern::runtime::with_deep_stack;
use kern_opt::{Settings, Target, Tier};

use crate::corpus::{files, kernels};
use crate::support::ROOT;

/// Each kernel of `tests/golden` with its hash, which users' programs link by. No bless may change these.
const HASHES: [(&str, &str); 3] = [("saxpy", "e8ce9ff5"), ("gather", "edf0961d"), ("count", "a76b22f7")];

fn golden(name: &str) -> Kernel {
    let module = kern::load(format!("{ROOT}/tests/golden/{name}.kern")).unwrap();
    Kernel::clone(module.kernel(name).unwrap().instances().unwrap()[0].ir())
}

#[test]
fn released_hashes_stay() {
    for (name, hash) in HASHES {
        assert_eq!(golden(name).hash(), hash, "{name}");
    }
}

#[test]
fn golden_kernels_give_their_stored_ir_and_cuda() {
    for (name, _) in HASHES {
        let kernel = golden(name);
        expect_test::expect_file![format!("{ROOT}/tests/golden/{name}.ir")].assert_eq(&format!("{kernel:#}"));
        expect_test::expect_file![format!("{ROOT}/tests/golden/{name}.cu")].assert_eq(&kern_cuda::source([&kernel]));
    }
}

/// The tree without its places, and the type of each value that it defines.
fn meaning(kernel: &Kernel) -> impl PartialEq + use<> {
    let (mut body, mut types) = (kernel.body.clone(), Vec::new());
    walk_mut(&mut body, &mut |stmt| {
        types.extend(stmt.results().iter().map(|value| kernel.type_of(*value)));
        match stmt {
            Stmt::If { loc, .. } | Stmt::Loop { loc, .. } | Stmt::Exit { loc, .. } => *loc = Loc::KERNEL,
            Stmt::Sync { loc, .. } | Stmt::RequireUniform { loc, .. } => *loc = Loc::KERNEL,
            Stmt::Let(_, Op::Shuffle { loc, .. } | Op::Ballot { loc, .. }) => *loc = Loc::KERNEL,
            Stmt::For(counted) => counted.loc = Loc::KERNEL,
            _ => stmt.access_mut().map_or((), |access| access.loc = Loc::KERNEL),
        }
    });
    (body, types, kernel.signature.dims.clone(), kernel.to_string())
}

fn round_trips(folder: &str) {
    let mut count = 0;
    for file in files(&Path::new(ROOT).join(folder)) {
        for lowered in kernels(&file) {
            let settings = Settings { optimise: true, general_only: false };
            with_deep_stack(|| {
                for kernel in [&*lowered, &kern_opt::entry(&lowered, Target::Gpu, Tier::Fast, settings).kernel] {
                    let text = format!("{kernel:#}");
                    let parsed: Kernel = text.parse().unwrap_or_else(|e| panic!("{}: {e}\n{text}", file.display()));
                    assert_eq!(format!("{parsed:#}"), text, "{}", file.display());
                    assert!(meaning(&parsed) == meaning(kernel), "{}:\n{text}", file.display());
                }
            });
            count += 1;
        }
    }
    assert!(count > 0);
}

#[test]
fn the_conformance_cases_round_trip() {
    round_trips("tests/conformance");
}

#[test]
fn the_examples_round_trip() {
    round_trips("examples");
}
