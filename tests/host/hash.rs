//! What changes a kernel's hash, and what leaves it alone, over random programs.

use std::collections::HashMap;

use crate::support::{Folder, Random};

/// All that a program means.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Meaning {
    integer: u64,
    float_bits: u64,
    table: [u32; 3],
    field: u32,
    text: u32,
    function: usize,
    callee: usize,
    imported: u64,
    element: usize,
    repeats: u32,
}

const KNOBS: usize = 10;

impl Meaning {
    fn random(random: &mut Random) -> Meaning {
        let mut meaning = Meaning {
            integer: 1,
            float_bits: 0,
            table: [1, 2, 3],
            field: 0,
            text: 0,
            function: 0,
            callee: 0,
            imported: 5,
            element: 0,
            repeats: 2,
        };
        for _ in 0..random.below(20) {
            meaning = meaning.changed(random.below(KNOBS), random);
        }
        meaning
    }

    /// Numbers change by one bit, so that high bits, last places and the sign of zero are all tried.
    fn changed(&self, knob: usize, random: &mut Random) -> Meaning {
        let mut next = self.clone();
        match knob {
            0 => next.integer ^= 1 << random.below(64),
            1 => next.float_bits ^= 1 << random.pick(&[0, 1, 28, 51, 52, 61, 63]),
            2 => next.table[random.below(3)] ^= 1 << random.below(32),
            3 => next.field ^= 1 << random.below(32),
            4 => next.text += 1,
            5 => next.function = (next.function + 1) % 3,
            6 => next.callee = (next.callee + 1 + random.below(3)) % 4,
            7 => next.imported ^= 1 << random.below(64),
            8 => next.element = (next.element + 1 + random.below(3)) % 4,
            _ => next.repeats = next.repeats % 5 + 1,
        }
        next
    }

    /// Writes the program with names, layout, neighbours and a place that `style` picks, and gives its digest.
    fn digest(&self, style: &mut Random) -> String {
        let Meaning { integer, table, field, text, imported, repeats, .. } = self;
        let [i, sum, scratch, v] = ["i", "sum", "scratch", "v"].map(|name| format!("{name}{}", style.below(1000)));
        let (function, element) = (["min", "max", "xor"][self.function], ["f32", "f64", "i64", "u8"][self.element]);
        let float = f64::from_bits(self.float_bits);
        let mut items = vec![
            "use util;".to_owned(),
            "struct Extra { field: u32 }".to_owned(),
            "fn xor(a: u64, b: u64) -> u64 { a ^ b }".to_owned(),
            format!(
                "fn make<T: Num, const N: i64>(integer: u64, float: f64, table: [u32; 3], extra: Extra, text: str, \
                 pick: fn(u64, u64) -> u64) -> kernel {{ kernel k(x: u64[n], y: out T[n], z: out f64[n]) grid(n) block(1) {{ \
                 shared {scratch}: u64[4]; let {i} = block_idx.x; let mut {sum} = pick(x[{i}], integer); \
                 for _ in 0..N {{ {sum} = util::mix({sum}) + table[{i} % 3] + extra.field; }} \
                 {scratch}[{i} % 4] = {sum}; assert({sum} != 1, text); \
                 y[{i}] = {scratch}[{i} % 4] as T; z[{i}] = float; }} k }}"
            ),
            format!(
                "kernel made = make::<{element}, {repeats}>({integer}, {float:?}, {table:?}, Extra {{ field: {field} }}, \
                 \"text{text}\", {function});"
            ),
        ];
        for n in 0..style.below(4) {
            items.push(format!("const UNUSED{n} = {};", style.below(99)));
            items.push(format!(
                "kernel other{n}(q: mut u64[m]) threads(m) {{ q[tid()] = util::mix({}); }}",
                style.below(99)
            ));
        }
        for last in 1..items.len() {
            items.swap(last, style.below(last + 1));
        }
        let spaces = [" ", " ", " ", "  ", "\n", "\r\n\t", " /* é */ ", " // note\n"];
        let source: String = items.join(" ").split(' ').flat_map(|word| [word, style.pick(&spaces)]).collect();
        let operator = ["+", "^", "*", "-"][self.callee];
        let util = format!(
            "{}const SALT: u64 = {imported}; pub fn mix({v}: u64) -> u64 {{ ({v} {operator} 77) ^ SALT }}",
            style.pick(&spaces)
        );

        let (folder, name) = (format!("place{}", style.below(99)), format!("file{}.kern", style.below(99)));
        let files = Folder::with(&[(&format!("{folder}/{name}"), &source), (&format!("{folder}/util.kern"), &util)]);
        let module = kern::load(files.path(&folder).join(name)).unwrap_or_else(|error| panic!("{error}"));
        module.kernel("made").unwrap().instances().unwrap()[0].ir().digest()
    }
}

#[test]
fn the_hash_follows_the_meaning_and_nothing_else() {
    let random = &mut Random(3);
    let mut seen = HashMap::new();
    for _ in 0..12 {
        let meaning = Meaning::random(random);
        let digest = meaning.digest(random);
        for _ in 0..3 {
            assert_eq!(meaning.digest(random), digest, "{meaning:?}");
        }
        for knob in 0..KNOBS {
            let other = meaning.changed(knob, random);
            let hash = other.digest(random)[..8].to_owned();
            assert_ne!(hash, digest[..8], "{meaning:?} and {other:?}");
            assert_eq!(*seen.entry(hash).or_insert(other.clone()), other);
        }
    }
}

#[test]
fn a_custom_name_is_the_same_from_source_and_from_the_host() {
    let module = kern::compile(&format!("{}#[name(\"axpy\")] kernel bound = saxpy;", crate::support::SAXPY)).unwrap();
    let hash = |kernel: kern::Kernel| kernel.instances().unwrap()[0].ir().hash();
    let renamed = hash(module.kernel("saxpy").unwrap().named("axpy").unwrap());
    assert_eq!(renamed, hash(module.kernel("bound").unwrap()));
    assert_ne!(renamed, hash(module.kernel("saxpy").unwrap()));
    assert_eq!(module.kernel("saxpy").unwrap().named("no good").unwrap_err().exit_code(), 2);
}

#[test]
fn an_edited_import_never_runs_stale_code() {
    let folder = Folder::with(&[("k.kern", "use util; kernel k(y: out i32[1]) threads(1) { y[0] = util::VALUE; }")]);
    for value in [1, 2, 1] {
        folder.write("util.kern", format!("pub const VALUE = {value};"));
        assert_eq!(folder.sh("KERN_CACHE_DIR=cache kern run k.kern --json").exits(0).json()["y"][0], value);
    }
}

fn digest(source: &str) -> String {
    kern::compile(source).unwrap().kernel("k").unwrap().instances().unwrap()[0].ir().digest()
}

#[test]
fn the_hash_tells_one_nan_from_another() {
    let filled = |fill: &str| digest(&format!("kernel k(_y: out f32[1] = {fill}) threads(1) {{}}"));
    assert_ne!(filled("f32::NAN"), filled("bitcast::<f32>(0xffffffffu32)"));
}

#[test]
fn a_comment_that_names_a_dimension_does_not_reorder_a_launcher() {
    let launcher = |comment: &str| {
        let source =
            format!("kernel k(x: f32[{comment} m, n], y: out f32[m]) threads(m) {{ y[tid()] = x[tid(), 0]; }}");
        let folder = Folder::with(&[("k.kern", &source)]);
        folder.kern("build k.kern -o out --backend cpu");
        folder.read("out/k.h").lines().find(|line| line.contains("_cpu_launch(")).unwrap().to_owned()
    };
    assert_eq!(launcher("/* rows of n */"), launcher(""));
}
