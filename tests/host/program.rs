//! A host program's interpreter and its C give the same slots, the same refusals and the same fills.

use kern::ir::Constant;
use kern::runtime::host::HostProgram;
use kern::runtime::{Argument, Array, Fill, Location, c};
use kern::{Instance, Scalar};

use crate::support::{Folder, Random};

const MIXED: &str = "kernel k(by: [i16; 2], k: i64, x: f32[m, n], w: mut vec2[n], y: out u16[n - k, m / k])
    threads(n + k, m, m) requires(k != 3) { y[0, 0] = (x[0, 0] + w[0].x) as u16 + by[0] as u16; }";

/// A phrase of each refusal that both can give.
const REFUSALS: [&str; 10] = [
    "is false",
    "`n - k`, is negative",
    "`m / k`, overflows or divides by zero",
    "`m / k`, is negative",
    "`n + k`, is negative",
    "the size of",
    "null pointer",
    "not aligned",
    "product of the extents",
    "may not overlap",
];

fn instance(source: &str) -> Instance {
    kern::compile(source).unwrap().kernel("k").unwrap().instances().unwrap().remove(0)
}

fn run_c(source: &str) -> String {
    let source = c::support("m", "cpu") + source;
    Folder::with(&[("m.c", &source)]).sh("cc -Wall -Wextra -Werror m.c -o m && ./m").exits(0).out
}

/// The names in a refusal before its values, and its kind.
fn gist(refusal: &str) -> String {
    let kind = REFUSALS.iter().find(|phrase| refusal.contains(*phrase)).unwrap_or_else(|| panic!("{refusal}"));
    format!("{kind}: {:?}", refusal.split('`').skip(1).step_by(2).collect::<Vec<_>>())
}

/// The words of a launch of `MIXED`, or its refusal.
fn interpret(program: &HostProgram, [k, m, n]: [i64; 3], [x, w, y]: [u64; 3]) -> String {
    let array = |address, scalar, shape| {
        Argument::Array(Array { address, scalar, shape, writable: true, location: Location::Host })
    };
    let (by, scalar) = ([-2, 7].map(|item| Constant::from_int(Scalar::I16, item)), [k.into()]);
    let (of_x, of_w) = ([m as u64, n as u64], [n as u64, 2]);
    // An output can only be passed if it has a shape, whose size does not overflow.
    let of_y = [n - k, m.checked_div(k).unwrap_or(-1)];
    let size = of_y.iter().try_fold(2i64, |size, &len| size.checked_mul(len.max(1)).filter(|_| len >= 0));
    let of_y = of_y.map(|len| len as u64);
    let arguments = [
        Argument::Value(&by),
        Argument::Value(&scalar),
        array(x, Scalar::F32, &of_x),
        array(w, Scalar::F32, &of_w),
        size.map_or(Argument::Absent, |_| array(y, Scalar::U16, &of_y)),
    ];
    match program.plan(&arguments) {
        Ok(plan) => plan.words().iter().map(|word| format!("{word} ")).collect(),
        Err(refusal) => refusal.to_string(),
    }
}

#[test]
fn c_and_the_interpreter_agree_on_every_launch() {
    let (instance, mut random) = (instance(MIXED), Random(1));
    let mut launcher = c::Launcher::new(instance.signature(), "launch", "int unused");
    for word in launcher.words() {
        launcher.push(&format!("printf(\"%llu \", (unsigned long long){word});"));
    }
    launcher.push("return unused;");

    let (mut calls, mut wanted) = (String::new(), Vec::new());
    for _ in 0..3000 {
        let k = random.pick(&[1, 1, 1, 1, 2, 2, 0, 3, -1, -9, 1 << 40, -(1 << 40)]);
        let [m, n] = [(); 2].map(|()| random.pick(&[0, 1, 2, 5, 8, 8, 1 << 25, 1 << 40, 1 << 61]));
        let [x, w, y] = [(); 3].map(|()| random.pick(&[0, 4097, 4098, 4096, 4104, 4160, 8192, 16384, 1 << 62]));
        calls += &format!("    call({k}, {m}, {n}, {x}, {w}, {y});\n");
        wanted.push(interpret(instance.host_program(), [k, m, n], [x, w, y]));
    }
    let printed = run_c(&format!(
        "{}static void call(int64_t k, int64_t m, int64_t n, uintptr_t x, uintptr_t w, uintptr_t y) {{
            const int16_t by[] = {{-2, 7}};
            puts(launch(by, k, (const float*)x, (float*)w, (uint16_t*)y, m, n, 0) ? m_cpu_last_error() : \"\");
        }}
        int main(void) {{\n{calls}}}\n",
        launcher.finish()
    ));

    let is_refusal = |line: &str| line.contains('`');
    assert_eq!(printed.lines().count(), wanted.len());
    for ((line, wanted), call) in printed.lines().zip(&wanted).zip(calls.lines()) {
        let [line, wanted] = [line, wanted].map(|line| if is_refusal(line) { gist(line) } else { line.to_owned() });
        assert_eq!(line, wanted, "{call}");
    }
    assert!(wanted.iter().filter(|line| !is_refusal(line)).count() > 100);
    for phrase in REFUSALS {
        assert!(wanted.iter().any(|line| line.contains(phrase)), "no launch says {phrase:?}");
    }
}

#[test]
fn a_fill_repeats_its_element_and_touches_nothing_else() {
    let (mut calls, mut wanted) = (String::new(), String::new());
    for (scalar, items) in
        [(Scalar::U8, &[7][..]), (Scalar::I16, &[1, 1]), (Scalar::I32, &[-1]), (Scalar::I64, &[1, 2, 3])]
    {
        let element: Vec<_> = items.iter().map(|&item| Constant::from_int(scalar, item)).collect();
        for count in [1, 2, 5, 16] {
            let pattern = Fill { param: 0, address: 0, bytes: 0, element: &element }.pattern();
            let (array, margin) = (pattern.repeat(count), [0; 8]);
            let whole = [&margin[..], &array, &margin].concat();
            for widest in [1, 4] {
                let memory = std::cell::RefCell::new(vec![0; whole.len()]);
                let set = |to: u64, word: &[u8], bytes: usize| {
                    assert!(word.len() <= widest && (to as usize).is_multiple_of(word.len()));
                    memory.borrow_mut()[to as usize..][..bytes].copy_from_slice(&word.repeat(bytes / word.len()));
                    Ok::<(), ()>(())
                };
                let copy = |to: u64, from: u64, bytes: usize| {
                    assert!(from as usize + bytes <= to as usize);
                    memory.borrow_mut().copy_within(from as usize..from as usize + bytes, to as usize);
                    Ok(())
                };
                let fill = Fill { param: 0, address: 8, bytes: array.len() as u64, element: &element };
                fill.write_with(widest, set, copy).unwrap();
                assert_eq!(memory.into_inner(), whole);
            }
            calls += &format!("    show({}, {}, {});\n", array.len(), c::string(&pattern), pattern.len());
            wanted.extend(whole.iter().map(|byte| format!("{byte:02x}")).chain(["\n".to_owned()]));
        }
    }
    let show = r#"static void show(int64_t bytes, const char* element, int64_t size) {
        unsigned char memory[512] = {0};
        kern_fill(memory + 8, bytes, element, size);
        for (int i = 0; i < bytes + 16; i++) printf("%02x", memory[i]);
        puts("");
    }"#;
    assert_eq!(run_c(&format!("{show}\nint main(void) {{\n{calls}}}\n")), wanted);
}

#[test]
fn outputs_of_any_rank_follow_the_first_array_that_is_given() {
    let instance =
        instance("kernel k(n: i64, a: out u8[..n], b: out u8[..n]) threads(n) { a[tid()] = 1; b[tid()] = 2; }");
    let b = Array { address: 64, scalar: Scalar::U8, shape: &[2, 3], writable: true, location: Location::Host };
    let (program, n) = (instance.host_program(), [6i64.into()]);
    let shape_of_a = |b| program.plan(&[Argument::Value(&n), Argument::Absent, b]).unwrap().shape(1).to_vec();
    assert_eq!([Argument::Array(b), Argument::Absent].map(shape_of_a), [vec![2, 3], vec![6]]);
}
