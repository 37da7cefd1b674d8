//! What the optimiser makes of a plain kernel once it knows a launch on a GPU.

use kern::ir::{Group, Kernel, Op, Stmt, Storage, Symbol};
use kern_opt::{Entry, Launch, Specialiser, Target, Tier, warp};

use crate::entries::{COPY, NORM, OPTIMISED, STENCIL, count};

/// A launch with these dimensions, this value of every integer parameter, and aligned arrays.
pub struct Sizes<'a>(pub &'a [i128], pub i128);

impl Sizes<'_> {
    pub fn symbol(&self, symbol: Symbol) -> i128 {
        match symbol {
            Symbol::Dim(dim) => self.0[dim as usize],
            Symbol::Param(_) => self.1,
            Symbol::Address(_) => 0,
        }
    }

    fn admits(&self, entry: &Entry) -> bool {
        Launch(&|symbol| self.symbol(symbol)).product(&entry.kernel.signature.formulas, entry.guard.as_slice())
            == Some(1)
    }

    /// The generic entry, and the launch's own if it has one.
    pub fn entries(&self, source: &str) -> (Entry, Option<Entry>) {
        let instances = kern::compile(source).unwrap().kernel("k").unwrap().instances().unwrap();
        let (kernel, launch) = (instances[0].ir(), Launch(&|symbol| self.symbol(symbol)));
        let tiers = Tier::order(Target::Gpu, OPTIMISED).iter();
        let generic =
            tiers.map(|tier| kern_opt::entry(kernel, Target::Gpu, *tier, OPTIMISED)).find(|it| self.admits(it));
        let (generic, specialiser) = (generic.unwrap(), Specialiser::new(kernel, Target::Gpu).unwrap());
        let own = specialiser.class(launch, &generic).map(|class| specialiser.entry(kernel, &class, launch).unwrap());
        (generic, own)
    }

    fn own(&self, source: &str) -> Entry {
        self.entries(source).1.unwrap()
    }
}

fn loops(kernel: &Kernel) -> usize {
    count(kernel, |stmt| matches!(stmt, Stmt::For(_)))
}

/// How many scalars of parameters the kernel's statements load.
fn loaded(kernel: &Kernel) -> usize {
    let mut scalars = 0;
    kern::ir::walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::Load { results, access } if matches!(kernel.buffer(access.buffer).storage, Storage::Param(_)) => {
            scalars += results.len()
        }
        _ => {}
    });
    scalars
}

#[test]
fn a_kernel_with_nothing_to_gain_is_not_compiled_again() {
    assert!(Sizes(&[1 << 24], 0).entries(COPY).1.is_none());
    assert!(Sizes(&[4096, 4096], 0).entries(STENCIL).1.is_none());
    assert!(Sizes(&[4096, 300_000], 0).entries(NORM).1.is_none());
}

#[test]
fn a_short_row_is_read_once_and_its_entry_serves_any_number_of_rows() {
    let own = Sizes(&[4096, 768], 0).own(NORM);
    assert_eq!((loops(&own.kernel), loaded(&own.kernel) as u32 * own.kernel.signature.form.block_size()), (0, 768));
    assert!(Sizes(&[50_001, 768], 0).admits(&own));
    assert!(!Sizes(&[4096, 776], 0).admits(&own));
}

#[test]
fn a_row_that_is_written_and_read_again_is_loaded_once() {
    let source = NORM.replace("x: bf16", "x: mut bf16").replace("{ sum +=", "{ x[block_idx.x, j] *= 2; sum +=");
    let own = Sizes(&[4096, 1024], 0).own(&source).kernel;
    assert_eq!(loaded(&own) as u32 * own.signature.form.block_size(), 1024);
}

#[test]
fn of_a_longer_row_as_much_stays_in_shared_memory_as_leaves_room_for_enough_blocks() {
    let kept = |n, source: &str| Sizes(&[4096, n], 0).own(source).kernel.shared_bytes() / 1000;
    let source = NORM.replace("256", "1024");
    assert_eq!([18_000, 32_000, 128_256].map(|n| kept(n, &source)), [36, 36, 231]);
    assert_eq!(kept(200_000, NORM), 0);
}

#[test]
fn a_generic_entry_takes_no_more_shared_memory_than_every_gpu_has() {
    let source = NORM.replace("256", "1024").replace("..n ", "..60000 ");
    let generic = Sizes(&[4096, 60_000], 0).entries(&source).0.kernel;
    assert!((40_000..=48 << 10).contains(&generic.shared_bytes()));
}

#[test]
fn many_short_rows_share_a_block() {
    let shape = |rows| {
        let own = Sizes(&[rows, 256], 0).own(&NORM.replace("256", "128")).kernel;
        (
            own.signature.form.block_size(),
            count(&own, |stmt| matches!(stmt, Stmt::Sync { group: Group::Block, .. })) > 0,
        )
    };
    assert_eq!([4096, 100_000].map(shape), [(32, true), (128, false)]);
}

#[test]
fn a_plane_of_any_height_moves_in_words_if_its_rows_do() {
    let flat = "kernel k(x: f32[b, m, n], y: out f32[b, m, n]) threads(b, m, n) {
        let (p, i, j) = tid();
        y[p][i][j] = x[p][i, j];
    }";
    assert_eq!(Sizes(&[64, 33, 768], 0).entries(flat).0.tier, Tier::Fast);
    let tiled = "use tile;
    kernel k(x: f32[b, m, n], y: out f32[b, m, n]) grid(div_ceil(n, 512), m, b) {
        let (i, j) = (block_idx.y, 512 * block_idx.x);
        tile::store(y[block_idx.z], i, j, tile::load::<1, 512>(x[block_idx.z], i, j));
    }";
    let instances = kern::compile(tiled).unwrap().kernel("k").unwrap().instances().unwrap();
    assert!(Sizes(&[64, 1, 768], 0).admits(&kern_opt::entry(instances[0].ir(), Target::Gpu, Tier::Fast, OPTIMISED)));
}

#[test]
fn an_odd_row_is_not_shared_out_in_words() {
    let own = Sizes(&[4096, 1023], 0).own(NORM);
    assert_eq!((own.tier, own.kernel.signature.form.block_size()), (Tier::Unaligned, 256));
}

#[test]
fn few_long_rows_keep_their_threads() {
    let (generic, own) = Sizes(&[64, 128_256], 0).entries(&NORM.replace("256", "1024"));
    assert_eq!([generic, own.unwrap()].map(|entry| entry.kernel.signature.form.block_size()), [128, 512]);
}

#[test]
fn small_loops_unroll_and_divisors_become_constants() {
    let source = "kernel k(x: f32[n], taps: i64, y: out f32[n]) threads(n) {
        let mut sum = 0.0;
        for k in 0..taps { sum += x[min(tid() / taps + k, n - 1)]; }
        y[tid()] = sum;
    }";
    let own = Sizes(&[1 << 24], 3).own(source);
    let is_users = |stmt: &Stmt| matches!(stmt, Stmt::For(turns) if turns.loc != kern::ir::Loc::KERNEL);
    let reads_taps = |stmt: &Stmt| matches!(stmt, Stmt::Let(_, Op::Input(kern::ir::Input::Scalar { .. })));
    assert_eq!((count(&own.kernel, is_users), count(&own.kernel, reads_taps)), (0, 0));
    assert!(!Sizes(&[1 << 24], 4).admits(&own));
    assert!(Sizes(&[1 << 24], 1 << 20).entries(source).1.is_none());
}

#[test]
fn many_updates_of_a_small_array_go_through_shared_memory_unless_a_thread_could_tell() {
    let source = "kernel k(at: i32[n], counts: mut i32[m]) threads(n) { atomic_add(counts[at[tid()]], 1); }";
    let own = Sizes(&[1 << 26, 100], 0).own(source);
    assert!(own.kernel.shared_bytes() >= 400);
    assert!(!Sizes(&[1 << 26, 101], 0).admits(&own));
    assert!(Sizes(&[1 << 26, 1 << 20], 0).entries(source).1.is_none());
    for telling in ["; fence();", "; assert(counts[0] >= 0);", "; atomic_max(counts[0], 7);"] {
        assert!(Sizes(&[1 << 26, 100], 0).entries(&source.replace(";", telling)).1.is_none(), "{telling}");
    }
}

/// No test's memory holds such arrays, so this follows the addresses of one warp in the middle of the launch.
#[test]
fn long_arrays_are_reached_in_words_at_their_true_addresses() {
    let (rows, n) = (100_000, 128_256);
    for (source, dims, size, width) in
        [(COPY, &[rows * n][..], 4, 16), (NORM, &[rows, n], 2, 4), (NORM, &[rows, n + 1], 2, 2)]
    {
        let sizes = Sizes(dims, 0);
        let ((generic, own), launch) = (sizes.entries(source), Launch(&|symbol| sizes.symbol(symbol)));
        let Entry { kernel, kept, .. } = own.unwrap_or(generic);
        let requests = warp::follow(&kernel, launch, launch.grid(&kernel.signature));
        let first = requests.iter().find(|request| kernel.is_input(request.access.buffer)).unwrap();
        let middle = dims.iter().product::<i128>() / 2 * size;
        assert_eq!(first.addresses[..2], [(0, middle), (1, middle + width)]);
        assert!(kept.is_empty());
    }
}
