//! `kern build`: what it writes, and when it writes nothing. `tests/export` compiles and runs the result.

use serde_json::{Value, json};

use crate::support::{Folder, SAXPY};

const SCALE: &str = "use util;
fn make(by: i64) -> kernel {
    /// Scales.
    kernel scale(x: mut i64[n], at: i64 = 0) threads(n) { x[tid() + at] = util::times(x[tid()], by); }
    scale
}
kernel twice = make(2);
kernel any<T: Num>(x: mut T[n]) threads(n) { x[tid()] += 1; }
";
const UTIL: &str = "pub fn times(a: i64, b: i64) -> i64 { assert(a != 99); a * b }";

fn folder() -> Folder {
    Folder::with(&[("scale.kern", SCALE), ("util.kern", UTIL)])
}

#[test]
fn the_manifest_describes_the_files() {
    let folder = folder();
    let done = folder.kern("build scale.kern -o out --emit ir");
    assert!(done.err.contains("`any` has no instance"), "{}", done.err);
    let names: Vec<_> = folder.files("out").into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["scale.cu", "scale.h", "scale.ir", "scale.json", "scale_cpu.c", "scale_kernels.o"]);

    let manifest: Value = serde_json::from_str(&folder.read("out/scale.json")).unwrap();
    let (kernel, listed) = (&manifest["kernels"][0], folder.kern("list scale.kern --json").json());
    assert_eq!(
        (&manifest["format"], &kernel["key"], &kernel["hash"]),
        (&json!(1), &json!("twice"), &listed[0]["hash"])
    );
    assert_eq!(kernel["launch"], json!({ "form": "threads", "threads": ["n"] }));
    let launcher = format!("twice_{}_cpu_launch", kernel["hash"].as_str().unwrap());
    assert_eq!(kernel["symbols"]["cpu_launch"], launcher);
    assert!(
        folder
            .read("out/scale.h")
            .contains(&format!("int {launcher}(int64_t* x, int64_t at, int64_t n, int workers);"))
    );
    assert!(folder.read("out/scale.h").contains("Scales."));

    folder.write("scale.kern", format!("{SCALE}kernel any_u8 = any::<u8>;"));
    assert_eq!(folder.kern("build scale.kern -o out").err, "");
}

#[test]
fn builds_from_different_folders_are_the_same_bytes() {
    let (here, there) = (folder(), Folder::with(&[("deep er/scale.kern", SCALE), ("lib/util.kern", UTIL)]));
    let flags = "-o out --emit ir,clif --kernel twice --kernel 'make(3)' --kernel 'any::<f16>'";
    here.kern(&format!("build scale.kern {flags}"));
    there.kern(&format!(
        "build '{}' -I '{}' {flags}",
        there.path("deep er/scale.kern").display(),
        there.path("lib").display()
    ));
    assert!(here.files("out").len() > 5 && here.files("out") == there.files("out"));
}

#[test]
fn a_failed_build_leaves_the_last_good_one() {
    let folder = folder();
    folder.kern("build scale.kern -o out");
    let good = folder.files("out");
    folder.write("util.kern", UTIL.replace("99", "98"));
    for (flags, code, says) in [
        ("--strip-hash --kernel 'make(2)' --kernel 'make(4294967298)'", 1, "#[name"),
        ("--kernel any", 2, "any"),
        ("--kernel 'make(1.5)'", 2, "error"),
        ("--emit wasm", 2, "ptx"),
        ("--emit ptx --backend cpu", 2, "`cuda`"),
        ("--backend sanitize", 2, "cannot export"),
        ("--cpu z80", 2, "z80"),
        ("--symbol-prefix my-lib", 2, "C identifier"),
        ("--symbol-prefix 3d_", 2, "C identifier"),
        ("--depfile ./util.kern", 2, "would replace"),
        ("--depfile out/scale.h", 2, "would replace"),
        ("--depfile out", 2, "folder"),
    ] {
        folder.refuses(&format!("build scale.kern -o out {flags}"), code, &[says]);
        assert!(folder.files("out") == good, "{flags}");
    }
    // The manifest is written last.
    folder.sh("mv out/scale.json kept && mkdir out/scale.json").exits(0);
    folder.refuses("build scale.kern -o out", 2, &["scale.json", "folder"]);
    folder.sh("rmdir out/scale.json && mv kept out/scale.json").exits(0);
    assert!(folder.files("out") == good);

    folder.write("empty.kern", "kernel any<T: Num>(_x: T[n]) threads(n) {}");
    folder.refuses("build empty.kern -o none", 1, &["nothing to export"]);
    assert!(!folder.path("none").exists());
}

#[test]
fn the_user_s_own_files_are_not_replaced() {
    let folder = Folder::with(&[("saxpy.kern", SAXPY), ("saxpy.cu", "// by hand")]);
    folder.refuses("build saxpy.kern", 2, &["saxpy.cu", "in the way"]);
    assert_eq!(folder.files("").len(), 2);
    folder.kern("build saxpy.kern --prefix generated");
    assert_eq!(folder.read("saxpy.cu"), "// by hand");
}

#[test]
fn a_path_is_only_text() {
    let name = "we\"ird\\ *%s ??= é\n.kern";
    let folder = Folder::with(&[(name, "kernel k(y: out i32[1], at: i64) threads(1) { y[at] = 1; }")]);
    let prefix = "we_ird____s_______";
    folder.kern(&format!("build '{name}' --strip-hash"));
    assert!(folder.read(&format!("{prefix}.cu")).is_ascii());
    let main = format!(
        "#include <stdio.h>\n#include \"{prefix}.h\"\n\
         int main(void) {{ int32_t y; int code = k_cpu_launch(&y, 5, 1); puts({prefix}_cpu_last_error()); return code; }}"
    );
    folder.write("main.c", main);
    let done = folder.sh("cc -std=c11 -Wall -Wextra -Werror *.c *.o -lm -lpthread -o main && ./main").exits(3);
    assert!(done.out.starts_with(&format!("{name}:1:")), "{}", done.out);
    folder.write(name, "?");
    assert_eq!(folder.sh(&format!("kern check '{name}' --json")).exits(1).json()["file"], name);
}

#[test]
fn avx512_is_neither_used_nor_demanded() {
    let folder = Folder::with(&[("saxpy.kern", SAXPY)]);
    assert_eq!(folder.kern("build saxpy.kern -o v3 --cpu x86-64-v3").err, "");
    assert!(
        folder.kern("build saxpy.kern -o v4 --cpu x86-64-v4").err.contains("warning: an object file has no AVX-512")
    );
    folder.sh("cmp v3/saxpy_kernels.o v4/saxpy_kernels.o && ! grep avx512 v4/saxpy_cpu.c").exits(0);
}

#[test]
fn more_shared_memory_than_the_gpu_has_draws_a_warning() {
    let source = |items: u32| {
        format!(
            "kernel k(at: i64, y: out f32[1]) grid(1) block(1) {{
                shared s: f32[{items}];
                s[at] = 1.0;
                barrier();
                y[0] = s[0];
            }}"
        )
    };
    let folder = Folder::with(&[("huge.kern", &source(1 << 18)), ("large.kern", &source(1 << 15))]);
    for (words, says) in [
        ("huge.kern", "1048576 bytes of shared memory, but the largest GPU gives"),
        ("huge.kern --arch sm_90", "but sm_90 gives a block at most 232448"),
        ("large.kern --arch sm_86 --arch sm_90", "but sm_86 gives a block at most 101376"),
        ("large.kern --arch sm_80", ""),
        ("huge.kern --backend cpu", ""),
    ] {
        let said = folder.kern(&format!("build {words}")).err;
        assert!(said.contains(says) && said.lines().count() == usize::from(!says.is_empty()), "{words}: {said}");
    }
}

#[test]
fn a_gradient_is_zeroed_first_unless_its_tiles_cover_it() {
    for (blocks, width, is_zeroed) in [("m", 64, false), ("m", 32, true), ("1", 64, true)] {
        let source = format!(
            "use tile;
            kernel k(x: f32[m, 64], y: out f32[{blocks}, {width}]) grid({blocks}) {{
                let row = tile::load::<1, {width}>(x, block_idx.x, 0);
                tile::store(y, block_idx.x, 0, row * row);
            }}"
        );
        let folder = Folder::with(&[("k.kern", &source)]);
        let text = folder.sh("kern build k.kern --kernel 'grad(k)' --emit ir -o . >&2 && cat k.ir").exits(0).out;
        assert_eq!(text.contains("grad_x: out f32[m, 64] = 0.0"), is_zeroed, "{text}");
    }
}
