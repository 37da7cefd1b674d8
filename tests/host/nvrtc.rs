//! NVRTC compiles each entry of every case and example, without a warning. It needs no GPU.

use std::path::Path;

use kern_cuda::{Code, Nvrtc};

use crate::corpus::{files, kernels};
use crate::support::ROOT;

pub fn nvrtc() -> Option<&'static Nvrtc> {
    let skip = |why: &kern::Error| {
        assert!(!std::env::var("KERN_REQUIRE_ALL").is_ok_and(|value| value == "1"), "{why}");
        eprintln!("SKIPPED: {why}");
    };
    Nvrtc::find().inspect_err(skip).ok()
}

fn compiles(folder: &str) {
    let Some(nvrtc) = nvrtc() else { return };
    let mut count = 0;
    for file in files(&Path::new(ROOT).join(folder)) {
        // One program for each file is much quicker than one for each entry.
        let kernels = kernels(&file);
        let source = kern_cuda::source(kernels.iter().map(|kernel| &**kernel));
        assert!(source.is_ascii() && !source.contains("#include"), "{}", file.display());
        // Tensor cores have two ways, and a log is also where the assembler says that it has serialised `wgmma`.
        let archs: &[_] = if source.contains("wgmma") { &["sm_90a", "sm_80"] } else { &["sm_90"] };
        let options: &[_] = if nvrtc.version >= (12, 9) { &["--no-cache"] } else { &[] };
        for arch in archs.iter().filter(|_| !kernels.is_empty()) {
            let log =
                nvrtc.compile(&source, arch, Code::Cubin, options).map_or_else(|e| e.to_string(), |done| done.log);
            assert!(log.is_empty(), "{} for {arch}:\n{log}", file.display());
        }
        count += kernels.len();
    }
    assert!(count > 0);
}

/// CUDA 13.0 compiles both instructions wrongly at -32768.
#[test]
fn nothing_is_negated_in_16_bits() {
    let Some(nvrtc) = nvrtc() else { return };
    let source = "kernel k(x: i16[n], y: out [i64; 7][n]) threads(n) {
        let a = x[tid()];
        y[tid()] = [abs(a), -a, 0 - a, a * -1, a / -1, !a + 1, -(a as i32) as i16] as [i64; 7];
    }";
    let instances = kern::compile(source).unwrap().kernel("k").unwrap().instances().unwrap();
    let ptx = nvrtc.compile(&kern_cuda::source([&**instances[0].ir()]), "sm_90", Code::Ptx, &[]).unwrap().bytes;
    let ptx = String::from_utf8_lossy(&ptx);
    assert!(ptx.contains("neg.s32") && !ptx.contains("neg.s16") && !ptx.contains("abs.s16"), "{ptx}");
}

#[test]
fn a_warps_sum_is_one_instruction_where_there_is_one() {
    let Some(nvrtc) = nvrtc() else { return };
    let source = "use coop;
        kernel k(y: out i32[1]) grid(1) block(32) {
            let total = coop::this_warp().sum(thread_idx.x as i32);
            if thread_idx.x == 0 { y[0] = total; }
        }";
    let module = kern::compile(source).unwrap();
    let source = kern_cuda::source([&**module.kernel("k").unwrap().instances().unwrap()[0].ir()]);
    for (arch, has_redux) in [("sm_75", false), ("sm_80", true)] {
        let ptx = String::from_utf8(nvrtc.compile(&source, arch, Code::Ptx, &[]).unwrap().bytes).unwrap();
        assert_eq!((ptx.contains("redux.sync.add"), ptx.contains("shfl.sync")), (has_redux, !has_redux), "{ptx}");
    }
}

#[test]
fn neighbouring_atomics_are_one_instruction_where_there_is_one() {
    let Some(nvrtc) = nvrtc() else { return };
    let source = "kernel k(a: f32[n], b: f16[n], c: bf16[n], x: mut f32[n], y: mut f16[n], z: mut bf16[n]) threads(n) {
        let i = tid();
        atomic_add(x[i], a[i]);
        atomic_add(y[i], b[i]);
        atomic_add(z[i], c[i]);
    }
    kernel wide(b: f16[n], c: bf16[n], y: mut f16[n], z: mut bf16[n]) threads(n) {
        atomic_add(y[tid()], b[tid()]);
        atomic_add(z[tid()], c[tid()]);
    }";
    let module = kern::compile(source).unwrap();
    let kernels = ["k", "wide"].map(|name| module.kernel(name).unwrap().instances().unwrap()[0].ir().clone());
    let source = kern_cuda::source(kernels.iter().map(|kernel| &**kernel));
    for (arch, has_words) in [("sm_75", false), ("sm_80", false), ("sm_90", true)] {
        let ptx = String::from_utf8(nvrtc.compile(&source, arch, Code::Ptx, &[]).unwrap().bytes).unwrap();
        for word in ["add.v4.f32", "add.noftz.v4.f16x2", "add.noftz.v4.bf16x2", "red.add.noftz.bf16x2"] {
            assert_eq!(ptx.contains(word), has_words, "{word} on {arch}");
        }
        assert!(ptx.contains("red.add.noftz.f16x2"));
        assert_eq!(nvrtc.compile(&source, arch, Code::Cubin, &[]).unwrap().log, "");
    }
}

/// Such tiles suit a CPU. On a GPU they spill, and the assembler says so.
#[test]
fn sums_that_take_every_register_still_compile() {
    let Some(nvrtc) = nvrtc() else { return };
    let source = "use tile;
    kernel k(a: bf16[256, 16], b: bf16[16, 256], c: out f32[]) grid(1) {
        c[] = (tile::load::<256, 16>(a, 0, 0) @ tile::load::<16, 256>(b, 0, 0)).max();
    }";
    let instances = kern::compile(source).unwrap().kernel("k").unwrap().instances().unwrap();
    let source = kern_cuda::source([&**instances[0].ir()]);
    assert!(source.contains("m64n192k16") && !source.contains("m64n256"));
    nvrtc.compile(&source, "sm_90a", Code::Cubin, &[]).unwrap();
}

macro_rules! folders {
    ($($name:ident $folder:literal,)*) => {$(
        #[test]
        fn $name() {
            compiles($folder);
        }
    )*};
}

folders! {
    coop "tests/conformance/coop",
    generics "tests/conformance/generics",
    host "tests/conformance/host",
    language "tests/conformance/language",
    names "tests/conformance/names",
    programs "tests/conformance/programs",
    sanitize "tests/conformance/sanitize",
    tiles "tests/conformance/tiles",
    uniformity "tests/conformance/uniformity",
    examples "examples",
    golden "tests/golden",
    benchmarks "bench/kernels",
}
