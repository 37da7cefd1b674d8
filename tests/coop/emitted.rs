//! What the collectives cost in shared memory and synchronisation, as the emitted CUDA shows it.

use kern::Build;
use kern::Scalar::I32;

use crate::case::{Case, SHAPES, Shape};

const BLOCK: Shape = SHAPES[7];
const WARP: Shape = SHAPES[15];
const EIGHT_LANES: Shape = SHAPES[13];

struct Emitted {
    cuda: String,
    shared_bytes: u32,
}

fn emit(shape: Shape, body: &str) -> Emitted {
    let kernel = Case { shape, ty: I32, k: 4 }.compile(body);
    let built = Build::new(kernel.module()).backend("cuda").generate().unwrap();
    let source = built.files().iter().find(|file| file.name.ends_with(".cu")).unwrap();
    let cuda = String::from_utf8(source.bytes.clone()).unwrap();
    Emitted { cuda, shared_bytes: kernel.instances().unwrap()[0].ir().shared_bytes() }
}

fn copy(algorithm: &str) -> String {
    format!("g.load(memory, items, {algorithm:?}, valid); g.store(memory, items + 1, {algorithm:?}, valid);")
}

#[test]
fn algorithms_that_do_not_transpose_need_no_scratch_and_no_sync() {
    for algorithm in ["direct", "striped", "vectorize"] {
        for shape in [BLOCK, WARP] {
            let emitted = emit(shape, &copy(algorithm));
            assert_eq!(emitted.shared_bytes, 0);
            // A helper before the kernels may use a warp that happens to be whole, but waits for none.
            let (_, kernels) = emitted.cuda.split_once("__global__").unwrap();
            assert!(!kernels.contains("__shared__") && !kernels.contains("__sync"), "{kernels}");
        }
    }
}

#[test]
fn a_warp_transposes_without_a_block_barrier() {
    for shape in [WARP, EIGHT_LANES] {
        let cuda = emit(shape, &copy("transpose")).cuda;
        assert!(cuda.contains("__syncwarp") && !cuda.contains("__syncthreads"), "{cuda}");
    }
    assert!(emit(BLOCK, &copy("transpose")).cuda.contains("__syncthreads"));
}

#[test]
fn block_collectives_share_scratch_and_warps_do_not() {
    let tile = |threads: u32| (threads * 4 + threads * 4 / 32) * 4;
    assert!(emit(BLOCK, &(copy("transpose") + "items = g.inclusive_sum(items);")).shared_bytes <= tile(96));
    assert!(emit(BLOCK, &copy("warp_transpose_timesliced")).shared_bytes <= tile(32));
    assert!(emit(WARP, &copy("transpose")).shared_bytes > tile(96));
}

#[test]
fn only_full_warps_reduce_integers_by_name() {
    for method in ["sum", "min", "max"] {
        let is_named = |shape, arguments: &str| {
            emit(shape, &format!("memory[g.rank()] = g.{method}({arguments}) as i32;"))
                .cuda
                .contains(&format!("warp_{method}<"))
        };
        assert!(is_named(BLOCK, "items") && is_named(WARP, "items[0] as u32"));
        assert!(!is_named(EIGHT_LANES, "items") && !is_named(WARP, "items, valid"));
        assert!(!is_named(WARP, "items[0] as f32") && !is_named(WARP, "items[0] as i64"));
    }
}
