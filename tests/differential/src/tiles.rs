//! Writes tile kernels: a chain of operations on tiles of odd and of round shapes, under any hints.

use crate::marked::optional;
use crate::random::Random;

const LENGTHS: [usize; 16] = [1, 2, 3, 8, 8, 16, 16, 24, 32, 33, 48, 64, 64, 72, 128, 192];
const MOST_ITEMS: usize = 8192;
const NUMBERS: [&str; 8] = ["f32", "f32", "f32", "bf16", "f16", "f64", "i32", "i8"];
const FACTORS: [&str; 9] = ["bf16", "bf16", "bf16", "f16", "f16", "i8", "f32", "f64", "f8"];

#[derive(Clone)]
struct Tile {
    name: String,
    ty: &'static str,
    shape: [usize; 2],
}

struct Generator {
    random: Random,
    params: Vec<String>,
    body: String,
    tiles: Vec<Tile>,
    names: usize,
}

pub fn program(seed: u64) -> String {
    let mut g =
        Generator { random: Random(seed), params: Vec::new(), body: String::new(), tiles: Vec::new(), names: 0 };
    for _ in 0..g.random.between(2, 6) {
        let tile = g.step();
        if g.random.percent(50) {
            g.output(&tile);
        }
    }
    g.output(&g.tiles[g.tiles.len() - 1].clone());
    let mut hints = String::new();
    for (name, choices) in [("warps", &[1, 2, 3, 4, 8, 12, 16][..]), ("stages", &[1, 2, 3, 5])] {
        if g.random.percent(50) {
            hints += &optional(&format!("#[{name}({})]\n", g.random.pick(choices)));
        }
    }
    let params = g.params.join(",\n    ");
    format!(
        "use tile;\n\n{hints}#[allow(unused)]\nkernel generated(\n    a: i64,\n    b: i64,\n    sizes: u8[l, m, n],\n    {params},\n\
         ) grid(l) {{\n{}}}\n",
        g.body
    )
}

impl Generator {
    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn define(&mut self, ty: &'static str, shape: [usize; 2], value: &str) -> Tile {
        let tile = Tile { name: self.name("t"), ty, shape };
        self.body += &format!("    let {} = {value};\n", tile.name);
        self.tiles.push(tile.clone());
        tile
    }

    /// A length that makes no tile too large beside `other`.
    fn length(&mut self, other: usize) -> usize {
        let fitting: Vec<_> = LENGTHS.into_iter().filter(|len| len * other <= MOST_ITEMS).collect();
        self.random.pick(&fitting)
    }

    fn shape(&mut self) -> [usize; 2] {
        if self.random.percent(12) {
            return [self.random.pick(&[1, 1, 2]), self.random.pick(&[300, 512, 768, 1024, 2049, 4096])];
        }
        let rows = self.length(1);
        [rows, self.length(rows)]
    }

    /// A matrix of a new input, whose rows and columns are `m` and `n` or else `n` and `m`.
    fn matrix(&mut self, ty: &str) -> String {
        let name = self.name("tame");
        let (dims, view) = match self.random.below(8) {
            0 => ("l, m, n", format!("{name}[block_idx.x]")),
            1 => ("m, n", format!("{name}[m / 3..]")),
            2 => ("m, n", format!("{name}[..m - m / 4]")),
            3 => ("m, n", format!("transpose({name})")),
            4 => ("m, n", format!("{name}[.., ..n - n / 8]")),
            5 => ("n, m", name.clone()),
            _ => ("m, n", name.clone()),
        };
        self.params.push(format!("{name}: {ty}[{dims}]"));
        view
    }

    fn load(&mut self, ty: &str, [rows, columns]: [usize; 2]) -> String {
        let matrix = self.matrix(ty);
        let origin = match self.random.below(8) {
            0 => "a, b, 3",
            1 => "-2, block_idx.x * 16 - 16, -1",
            2 => "a % 2, 0",
            _ => "0, 0",
        };
        format!("tile::load::<{rows}, {columns}>({matrix}, {origin})")
    }

    /// An earlier tile or a new one.
    fn operand(&mut self) -> Tile {
        if !self.tiles.is_empty() && self.random.percent(80) {
            let last = self.tiles.len() - 1;
            let at = if self.random.percent(70) { last } else { self.random.below(last + 1) };
            return self.tiles[at].clone();
        }
        let (ty, shape) = (self.random.pick(&NUMBERS), self.shape());
        let value = self.load(ty, shape);
        self.define(ty, shape, &value)
    }

    /// An expression of this type and shape, from an earlier tile where one fits.
    fn like(&mut self, ty: &str, shape: [usize; 2]) -> String {
        let earlier = self.tiles.iter().rev().find_map(|tile| match tile.shape {
            own if own == shape => Some(tile.name.clone()),
            [rows, columns] => ([columns, rows] == shape).then(|| format!("{}.transpose()", tile.name)),
        });
        match earlier.filter(|_| self.random.percent(60)) {
            Some(name) => format!("({name} as {ty})"),
            None if self.random.percent(25) => {
                format!("(tile::from_fn::<{}, {}>(|i, j| (i * 7 + j * j) % 23 - 11) as {ty})", shape[0], shape[1])
            }
            None => self.load(ty, shape),
        }
    }

    fn step(&mut self) -> Tile {
        if self.random.percent(20) {
            return self.looped_product();
        }
        let Tile { name, ty, shape: shape @ [rows, columns] } = self.operand();
        match self.random.below(12) {
            0 | 1 => {
                let repeated = self.random.pick(&[shape, [rows, 1], [1, columns]]);
                let (other, op) = (self.like(ty, repeated), self.random.pick(&["+", "-", "*"]));
                self.define(ty, shape, &format!("{name} {op} {other}"))
            }
            2 => self.define(ty, [columns, rows], &format!("{name}.transpose()")),
            3 => {
                let part = shape.map(|len| self.random.pick(&[len, len.div_ceil(2), 1, len.div_ceil(3)]));
                let [i, j] = [0, 1].map(|axis| self.random.pick(&[0, 1, 2]) * (shape[axis] - part[axis]) / 2);
                self.define(ty, part, &format!("{name}.part::<{}, {}>({i}, {j})", part[0], part[1]))
            }
            4..=6 => {
                // The last of these neither commutes nor associates, so it shows each pair that the tree joins.
                let how = self.random.pick(&["sum()", "sum()", "max()", "min()", "reduce(|x, y| x - y / 2)"]);
                match self.random.below(5) {
                    0 | 1 => self.define(ty, [rows, 1], &format!("{name}.row_{how}")),
                    2 => self.define(ty, [1, columns], &format!("{name}.column_{how}")),
                    3 => self.define(ty, shape, &format!("{name} - {name}.row_{how}")),
                    _ => self.define(ty, shape, &format!("{name} + {name}.{how}")),
                }
            }
            7 => {
                let masks = [
                    "j < n",
                    "i + b >= j && j < m",
                    "j > i + a || i == 3",
                    "j - 2 * i <= a",
                    "sizes[0, i % m, j % n] > 4",
                ];
                let (mask, arms) =
                    (self.random.pick(&masks), self.random.pick(&["{ v } else { 1 }", "{ -2 } else { v }"]));
                self.define(ty, shape, &format!("{name}.map_indexed(|i, j, v| if {mask} {arms})"))
            }
            8 => {
                let (turned, other) = (self.name("v"), self.like(ty, shape));
                self.body += &format!(
                    "    let mut {turned} = {name};\n    for turn in 0..l + 1 {{\n        if turn == a {{ break; }}\n        \
                     {turned} = if turn % 2 == 0 {{ {turned} - {turned}.column_max() }} else {{ {other} + {turned} }};\n    }}\n"
                );
                self.define(ty, shape, &turned)
            }
            9 => self.define("i32", [rows, 1], &format!("{name}.row_argmax() as i32")),
            _ if columns > 256 => self.define("f32", shape, &format!("{name} as f32")),
            _ => {
                let (factor, across) = (self.random.pick(&FACTORS), self.length(rows.max(columns)));
                let (left, right, sum) = self.factor_types(factor);
                let (other, shape) =
                    (self.like(if factor == "f8" { "f32" } else { factor }, [columns, across]), [rows, across]);
                let start = if self.random.percent(40) { self.like(sum, shape) + " + " } else { String::new() };
                let name = if factor == "f8" { name + " as f32" } else { name };
                self.define(sum, shape, &format!("{start}{name} as {left} @ {other} as {right}"))
            }
        }
    }

    fn factor_types(&mut self, factor: &'static str) -> (&'static str, &'static str, &'static str) {
        let [left, right] =
            [(); 2].map(|()| if factor == "f8" { self.random.pick(&["f8e4m3", "f8e5m2"]) } else { factor });
        (
            left,
            right,
            [("i8", "i32"), ("f64", "f64")].into_iter().find(|(of, _)| *of == factor).map_or("f32", |it| it.1),
        )
    }

    /// A matmul's loop, with each operand either way round.
    fn looped_product(&mut self) -> Tile {
        let (factor, depth, rows) =
            (self.random.pick(&FACTORS[..8]), self.random.pick(&[8, 16, 32, 32, 64, 64, 128]), self.length(64));
        let (columns, sum, total) = (self.length(rows.max(depth)), self.factor_types(factor).2, self.name("v"));
        let mut end = String::new();
        let [left, right] = [(rows, false), (columns, true)].map(|(lines, is_right)| {
            let (matrix, is_k_down) = (self.matrix(factor), self.random.percent(if is_right { 50 } else { 25 }));
            end = format!(
                "min({}, len({}))",
                if end.is_empty() { "300" } else { &end },
                if is_k_down { matrix.clone() } else { format!("transpose({matrix})") }
            );
            let load = if is_k_down {
                format!("<{depth}, {lines}>({matrix}, p, 0)")
            } else {
                format!("<{lines}, {depth}>({matrix}, 0, p)")
            };
            format!("tile::load::{load}{}", if is_k_down == is_right { "" } else { ".transpose()" })
        });
        let passes = self.random.pick(&["1", "1", "l"]);
        self.body += &format!(
            "    let mut {total} = tile::full::<{rows}, {columns}>(0 as {sum});\n    for pass in 0..{passes} {{\n        \
             for p in 0..{end} step {depth} {{ {total} += {left} @ {right}; }}\n    }}\n"
        );
        self.define(sum, [rows, columns], &total)
    }

    fn output(&mut self, Tile { name, ty, shape: [rows, columns] }: &Tile) {
        let (y, dims) =
            (self.name("y"), if self.random.percent(60) { format!("{rows}, {columns}") } else { "m, n".to_owned() });
        self.params.push(format!("{y}: out {ty}[l, {dims}] = 1"));
        let own = format!("{y}[block_idx.x]");
        let statement = match self.random.below(8) {
            0 if *ty != "i8" => format!("tile::add_to({own}, 0, 0, {name});"),
            1 => format!(
                "{name}.for_each(|i, j, v| if i < len({own}) && j < len(transpose({own})) {{ {own}[i, j] = v; }});"
            ),
            2 => format!("tile::store(transpose({own}), 0, 0, {name}.transpose());"),
            3 => format!(
                "tile::store({own}, 0, 0, {name});\n    {own}[0, 0] += 1;\n    \
                 tile::store({own}, 1, 0, tile::load::<{rows}, {columns}>({own}, 0, 0));"
            ),
            _ => format!("tile::store({own}, 0, 0, {name});"),
        };
        self.body += &optional(&format!("    {statement}\n"));
    }
}
