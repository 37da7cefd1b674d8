//! `kern run`.

use serde_json::json;

use crate::support::{Folder, ROOT, SAXPY};

const KERNELS: &str = r#"
kernel copy<T: Scalar>(x: T[..n], y: out T[..n]) threads(n) { y[tid()] = x[tid()]; }
kernel add<T: Float>(a: T[n], b: mut T[n]) threads(n) { b[tid()] += a[tid()]; }
kernel rows<T: Num>(x: T[m, _], count: out i64[1] = 0) threads(m) { atomic_add(count[0], len(x[0])); }
kernel points(p: mut vec3[n], shift: vec3 = [1.0, 2.0, 3.0]) threads(n) { p[tid()] += shift; }
kernel talk(at: i64, y: out u8[2, 2], z: out f32[1]) threads(1) { print("at {}", at); y[0, at] = 9; z[0] = 0.1; }
"#;

fn folder() -> Folder {
    Folder::with(&[
        ("saxpy.kern", SAXPY),
        ("k.kern", KERNELS),
        ("column.csv", "x\n1\n2\n3\n"),
        ("commas.csv", "1,5\n2,5\n"),
    ])
}

#[test]
fn results_go_to_stdout_and_the_rest_to_stderr() {
    let folder = folder();
    let done = folder.kern("run saxpy.kern a=2 x=range:3 y=ones:3");
    assert_eq!(done.out, "y: f32[3] = [1.0, 3.0, 5.0]\n");
    assert!(done.err.starts_with("note: running on `c") && done.err.lines().count() == 1, "{}", done.err);

    let done = folder.kern("run k.kern talk at=1 --backend cpu");
    assert_eq!((&*done.out, &*done.err), ("at 1\ny: u8[2, 2] =\n[[0, 9],\n [0, 0]]\nz: f32[1] = [0.1]\n", ""));
    let done = folder.kern("run k.kern talk at=1 --backend cpu --json -o y=y.png");
    assert_eq!((&*done.out, &*done.err), ("{\"z\":[0.10000000149011612]}\n", "at 1\n"));
    assert_eq!(folder.kern("run k.kern copy x=nan,-inf,-0.0 --json").out, "{\"y\":[\"nan\",\"-inf\",-0.0]}\n");
}

#[test]
fn values_pick_their_types_and_shapes() {
    let folder = folder();
    for (words, shown) in [
        ("copy x=1,2", "y: i64[2] = [1, 2]"),
        ("copy x=1,2.5", "y: f32[2] = [1.0, 2.5]"),
        ("copy x=true", "y: bool[1] = [true]"),
        ("copy x=1u8,2", "y: u8[2] = [1, 2]"),
        ("add a=1 b=2", "b: f32[1] = [3.0]"),
        ("add a=range:2 b=bf16:ones:2", "b: bf16[2] = [1.0, 2.0]"),
        ("add a=column.csv b=column.csv", "b: f32[3] = [2.0, 4.0, 6.0]"),
        ("rows x=column.csv", "count: i64[1] = [3]"),
        ("rows x=7", "count: i64[1] = [1]"),
        ("rows x=[]", "count: i64[1] = [0]"),
        ("points p=[]", "p: f32[0, 3] = []"),
        ("points p=zeros:1x3 shift=column.csv", "p: f32[1, 3] = [[1.0, 2.0, 3.0]]"),
        ("add a=commas.csv b=0,0 --decimal comma", "b: f32[2] = [1.5, 2.5]"),
    ] {
        assert_eq!(folder.kern(&format!("run k.kern {words}")).out.trim_end(), shown, "{words}");
    }
}

#[test]
fn a_typed_file_converts_only_with_a_prefix() {
    let folder = folder();
    folder.kern("run k.kern copy x=f64:0.5,300 -o y=d.npy");
    folder.refuses("run saxpy.kern a=1 x=d.npy y=0,0", 2, &["`x`", "`f32:d.npy`"]);
    folder.refuses("run k.kern add a=f16:1,2 b=d.npy", 2, &["`b`", "`f16:`"]);
    folder.refuses("run k.kern add a=u8:1,2 b=1,2", 2, &["`f32:` converts `a`"]);
    assert_eq!(folder.kern("run saxpy.kern a=1 x=f32:d.npy y=0,0 --json").json(), json!({ "y": [0.5, 300.0] }));
    let lossy = folder.kern("run k.kern copy x=u8:d.npy --json");
    assert!(lossy.json()["y"] == json!([0, 255]) && lossy.err.contains("2 of the 2 values"));
}

#[test]
fn bad_usage_is_named_and_writes_nothing() {
    let folder = folder();
    let before = folder.files("");
    for (words, says) in [
        ("missing.kern", "cannot read `missing.kern`"),
        ("k.kern x=1", "several kernels"),
        ("k.kern cpoy x=1", "copy"),
        ("k.kern 'copy::<' x=1", "error"),
        ("saxpy.kern a=1 x=1", "needs `y`"),
        ("saxpy.kern a=1 x=1 yy=1", "did you mean `y`?"),
        ("saxpy.kern a=1 a=2", "twice"),
        ("saxpy.kern a=1 x=1, 2 y=1,2", "`2` is not `NAME=VALUE`"),
        ("saxpy.kern a=1,2 x=1 y=1", "`a` must be `f32`"),
        ("saxpy.kern a=1 x=1,2 y=1,2,3 -o y=y.npy", "`n` is 2"),
        ("saxpy.kern a=1 x=gone.npy y=1", "`x`: cannot read `gone.npy`"),
        ("saxpy.kern a=1 x=commas.csv y=1,2", "--decimal comma"),
        ("saxpy.kern a=1 x=1 y=1 workers=2", "--workers 2"),
        ("saxpy.kern a=1 x=1 y=1 --backend tpu", "`cpu`"),
        ("saxpy.kern a=1 x=1 y=1 --backend cpu --schedule 2", "no launch option `schedule`"),
        ("saxpy.kern a=1 x=1 y=1 --stream 123456", "only 0"),
        ("saxpy.kern a=1 x=1 y=1 -o y.npy", "NAME=PATH"),
        ("saxpy.kern a=1 x=1 y=1 -o x=x.npy", "`mut` or `out`"),
        ("saxpy.kern a=1 x=1 y=1 -o y=y.jpg", "`.png`"),
        ("saxpy.kern a=1 x=1 y=1 -o y=y.png", "holds `f32`"),
        ("saxpy.kern a=1 x=1 y=1 -o y=no/y.npy", "no folder `no`"),
        ("k.kern talk at=0 -o y=o.npy -o z=./o.npy", "both"),
    ] {
        folder.refuses(&format!("run {words}"), 2, &[says]);
    }
    folder.refuses("run k.kern talk at=731 -o y=column.csv -o z=z.npy", 3, &["731", "k.kern:6:", "thread 0"]);
    assert!(folder.files("") == before);
}

#[test]
fn an_unavailable_back_end_exits_with_4() {
    if kern::Device::open("cuda").is_ok() {
        return eprintln!("skipped: this machine has a GPU");
    }
    folder().refuses("run saxpy.kern a=1 x=1 y=1 --backend cuda", 4, &["`cuda` is unavailable"]);
}

#[test]
fn the_readme_s_picture_is_the_mandelbrot_set() {
    let folder = folder();
    folder.kern(&format!("run '{ROOT}/examples/mandelbrot.kern' width=120 height=80 -o image=m.png"));
    let picture = folder.kern("run k.kern copy x=m.png --json").json();
    let is_black = |row: usize, column: usize| picture["y"][row][column] == json!([0, 0, 0]);
    assert!(is_black(40, 76) && is_black(40, 50) && !is_black(0, 0) && !is_black(40, 100));
    // The set's area is about 1.5, and a pixel is 0.03 wide.
    let area = (0..80 * 120).filter(|at| is_black(at / 120, at % 120)).count() as f64 * 0.03 * 0.03;
    assert!((1.35..1.55).contains(&area), "{area}");
}
