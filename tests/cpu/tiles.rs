//! Tile kernels in vectors against the interpreter, which runs each operation's expansion.

use kern::ir::Constant;
use kern::{Array, Scalar};

use crate::{Random, array_of_bits, device, first_difference, kernel, run, tiers};

/// Rows of several kinds: ordinary, spread over many binades, sparse, at the ends of the type, and nearly 2.
fn factors(random: &mut Random, rows: usize, len: usize, reach: i32) -> Vec<f64> {
    let row = |row: usize| {
        let centre = if row % 7 == 3 { random.pick(&[-reach, reach, -reach / 2, reach / 2]) } else { 0 };
        let item = |_| {
            let unit = random.bits() as i64 as f64 / i64::MAX as f64;
            match row % 7 {
                1 => unit * 2f64.powi(-(random.below(70) as i32)),
                2 if random.below(5) > 0 => 0.0,
                4 => 1.995,
                5 if random.below(40) == 0 => random.pick(&[f64::INFINITY, f64::NAN, -f64::INFINITY]),
                6 if row == 6 => 0.0,
                _ => unit * 2f64.powi(centre + random.below(6) as i32),
            }
        };
        (0..len).map(item).collect::<Vec<_>>()
    };
    (0..rows).flat_map(row).collect()
}

#[test]
fn products_have_the_interpreter_s_bits() {
    let (n, k) = (43, 75);
    let pairs =
        [("bf16", "bf16", 128), ("f16", "f16", 16), ("f8e4m3", "f8e5m2", 8), ("f32", "f32", 70), ("f64", "f64", 70)];
    let mut random = Random(1);
    // Few rows take another way.
    for (m, (left, right, reach)) in pairs.map(|pair| (15, pair)).into_iter().chain([(1, pairs[3]), (4, pairs[4])]) {
        let sum = if left == "f64" { left } else { "f32" };
        let kernel = kernel(&format!(
            "use tile;
            kernel k(a: f64[_a], b: f64[_b], c: f64[_c], y: out {sum}[2, {m}, {n}]) grid(1) {{
                let a = tile::from_fn::<{m}, {k}>(|i, j| a[i * {k} + j]) as {left};
                let b = tile::from_fn::<{k}, {n}>(|i, j| b[j * {k} + i]) as {right};
                let c = tile::from_fn::<{m}, {n}>(|i, j| c[j * {m} + i]) as {sum};
                tile::store(y[0], 0, 0, a @ b);
                tile::store(y[1], 0, 0, c + a @ b);
            }}"
        ));
        let devices = tiers(left == "bf16");
        for _ in 0..3 {
            let [a, b, c] = [(m, k, reach), (n, k, reach), (n, m, 135)].map(|(rows, len, reach)| {
                array_of_bits(
                    Scalar::F64,
                    &Vec::from_iter(factors(&mut random, rows, len, reach).into_iter().map(f64::to_bits)),
                )
            });
            let results =
                |backend| run(&kernel, &device(backend, 1), &[("a", &a), ("b", &b), ("c", &c)]).unwrap()["y"].clone();
            let wanted = results("sanitize");
            for &backend in &devices {
                let found: Array = results(backend);
                if let Some(at) = first_difference(&wanted, &found) {
                    panic!("on {backend}, item {at} of {left} @ {right} is {}, not {}", found.get(at), wanted.get(at));
                }
            }
        }
    }
}

/// Programs on square tiles, with three variables and a matrix that they both read and write.
struct Generator {
    random: Random,
    side: u64,
    names: Vec<String>,
}

impl Generator {
    fn tile(&mut self, depth: u32) -> String {
        let (side, at) = (self.side, self.random.below(9));
        if depth == 0 {
            let load = format!("tile::load::<{side}, {side}>({}, {at}, 2)", self.random.pick(&["x", "y"]));
            return if self.random.below(4) == 0 { load } else { self.random.pick(&self.names) };
        }
        let ([a, b], axis) = ([(); 2].map(|()| self.tile(depth - 1)), self.random.pick(&["row", "column"]));
        match self.random.below(10) {
            0 => format!("({a} + {b}.{axis}_{}())", self.random.pick(&["sum", "max"])),
            1 => format!("{a}.transpose()"),
            2 => format!("clamp({a} + {b} @ {}, -9.0, 9.0)", self.tile(0)),
            3 => format!("({a} @ {b} * 0.01)"),
            4 => format!("{a}.map_indexed(|i, j, v| if i < j + {at} {{ v * 0.5 }} else {{ y[j % 9, i % 9] }})"),
            5 => format!("{a}.map_indexed(|i, j, v| {{ let mut own = [v; 9]; own[i % 9] = 1.0; own[j % 9] }})"),
            6 => format!("(if y[1, {at}] < 0.0 {{ {a} }} else {{ {b} }})"),
            7 => format!("({a} - {b}.min())"),
            _ => format!("({a} * 0.25 - {b})"),
        }
    }

    fn statements(&mut self, count: u32, depth: u32) -> String {
        let known = self.names.len();
        let statement = |_| {
            let (size, at) = (self.random.below(3) as u32, self.random.below(9));
            let (tile, variable) = (self.tile(size), self.random.pick(&["a", "b", "c"]));
            match self.random.below(if depth == 0 { 8 } else { 10 }) {
                0 | 1 => {
                    self.names.push(format!("t{}", self.names.len()));
                    format!("let t{} = {tile};", self.names.len() - 1)
                }
                2 => format!("tile::{}(y, {at}, 1, {tile});", self.random.pick(&["store", "add_to"])),
                3 => format!("y[{at}, 3] = {tile}.sum();"),
                4 => "(a, b) = (b, a);".to_owned(),
                5 => format!("{variable} += {} @ ({tile} * 0.01);", self.tile(0)),
                6 | 7 => format!("{variable} = {tile};"),
                8 => format!("for _i in 0..n / 20 {{ {} }}", self.statements(3, depth - 1)),
                _ => format!("if x[{at}, 0] < 0.0 {{ {} }}", self.statements(2, depth - 1)),
            }
        };
        let text = (0..count).map(statement).collect::<Vec<_>>().join("\n");
        self.names.truncate(known);
        text
    }
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    for seed in 0..std::env::var("KERN_TILE_PROGRAMS").map_or(24, |count| count.parse().unwrap()) {
        let mut random = Random(seed);
        let items =
            (0..41 * 41).map(|_| Constant::from_float(Scalar::F32, random.below(2001) as f64 / 1000.0 - 1.0).bits);
        let x = array_of_bits(Scalar::F32, &items.collect::<Vec<_>>());
        let side = random.pick(&[1, 3, 4, 8, 13, 16, 20, 35]);
        let body = Generator { random, side, names: ["a", "b", "c"].map(String::from).into() }.statements(6, 2);
        let source = format!(
            "use tile;
            #[allow(unused)] kernel k(x: f32[n, n], y: mut f32[n, n], z: out f32[3, n, n] = 0) grid(1) {{
                let mut a = tile::load::<{side}, {side}>(x, 0, 0);
                let mut b = tile::load::<{side}, {side}>(x, -2, 30, 0.5);
                let mut c = tile::full::<{side}, {side}>(0.25);
                {body}
                tile::store(z[0], 0, 0, a); tile::store(z[1], 0, 0, b); tile::store(z[2], 0, 0, c);
            }}"
        );
        let (kernel, x) = (kernel(&source), x.as_slice::<f32>().unwrap());
        let results = |backend| {
            let mut y = x.to_vec();
            let launch = kernel.launch().on(&device(backend, 1)).shaped("x", x, &[41, 41]);
            let z = launch.shaped("y", &mut y, &[41, 41]).run().unwrap()["z"].clone();
            y.extend(z.as_slice::<f32>().unwrap());
            y.into_iter().map(|item| if item.is_nan() { 1 } else { item.to_bits() }).collect::<Vec<_>>()
        };
        let wanted = results("sanitize");
        for backend in tiers(seed % 12 == 5).into_iter().chain(["general"]) {
            assert!(results(backend) == wanted, "seed {seed} differs on {backend}:\n{source}");
        }
    }
}
