//! Random programs of branches, loops, exits, barriers and collectives give the interpreter's results.
//!
//! `KERN_SEEDS=FIRST..END` tries other programs.

use kern::Array;

use crate::{Random, compiler, device, first_difference, run};

const BLOCKS: [(u64, u64); 12] =
    [(64, 1), (96, 1), (32, 1), (16, 4), (8, 8), (4, 16), (7, 1), (50, 1), (5, 9), (24, 2), (32, 3), (1, 40)];

/// Which threads agree on a value, or get somewhere together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Together {
    None,
    Warp,
    Block,
}

struct Writer {
    random: Random,
    /// The threads of a block, or 0 in a flat kernel.
    size: u64,
    ty: &'static str,
    /// The values that are in scope.
    names: Vec<(String, Together)>,
    loops: u32,
}

impl Writer {
    fn expression(&mut self, depth: u32, level: Together) -> String {
        let (ty, small) = (self.ty, self.random.pick(&[1, 2, 3, 4, 5, 8, 16, 31, 32, 40]));
        if depth == 0 || self.random.below(5) == 0 {
            let names: Vec<_> = self.names.iter().filter(|(_, known)| *known >= level).map(|(name, _)| name).collect();
            return if self.random.below(5) == 0 {
                format!("({small} as {ty})")
            } else {
                self.random.pick(&names).clone()
            };
        }
        let (a, b) = (self.expression(depth - 1, level), self.expression(depth - 1, level));
        match self.random.below(12) {
            0..=2 => format!("({a} {} {b})", self.random.pick(&["+", "+", "-", "*", "^"])),
            3..=6 => format!("({a} {} {})", self.random.pick(&["+", "-", "*", "/", "%", "&", "|", "^"]), small),
            7 => format!("({a} {} {})", self.random.pick(&["<<", ">>"]), small % 7),
            8 => format!("{}({a}, {b})", self.random.pick(&["min", "max"])),
            9 => format!("(x[clamp({a} as i64, 0, n - 1)] as {ty})"),
            10 if level == Together::None => format!("own[{a} & 3]"),
            _ => format!("(if {} {{ {a} }} else {{ {b} }})", self.condition(level)),
        }
    }

    fn condition(&mut self, level: Together) -> String {
        let (a, b) = (self.expression(1, level), self.expression(1, level));
        match self.random.below(6) {
            0 => format!("{a} % 3 == 0"),
            1 => format!("{a} {} {}", self.random.pick(&["<", ">=", "==", "!="]), self.random.below(40)),
            2 => format!("{a} < {b} {} {b} & 2 == 0", self.random.pick(&["&&", "||"])),
            _ => format!("{a} {} {b}", self.random.pick(&["<", "<=", ">", "!="])),
        }
    }

    fn block(&mut self, depth: u32, mut level: Together) -> String {
        let known = self.names.len();
        let text = (0..1 + self.random.below(4)).map(|_| self.statement(depth, &mut level) + "\n").collect();
        self.names.truncate(known);
        text
    }

    fn statement(&mut self, depth: u32, level: &mut Together) -> String {
        let (ty, size, var) = (self.ty, self.size, self.random.pick(&["a", "b", "c"]));
        let (value, name) = (self.expression(2, Together::None), format!("v{}", self.names.len()));
        let wanted =
            self.random.pick(&[Together::None, Together::None, Together::Warp, Together::Block, Together::Block]);
        let inner = if wanted < *level { wanted } else { *level };
        match self.random.below(if depth == 0 { 8 } else { 14 }) {
            0 => format!("y[g, {}] += {value};", 3 + self.random.below(2)),
            1 if self.random.below(2) == 0 => {
                format!("y[g, 3] = y[g, 4] + y[g, 3]; y[g, 4] += {value}; {var} += y[g, 3] - y[g, 4];")
            }
            1 => format!("own[{} & 3] = {value};", self.expression(1, wanted)),
            2 => {
                let value = self.expression(2, wanted);
                self.names.push((name.clone(), inner));
                format!("let {name} = {value}; z[g] += {name};")
            }
            3 if *level == Together::Block && size > 0 && self.random.below(2) == 0 => {
                let (own, any) = (format!("coop::this_block().sum({value})"), self.random.below(size));
                format!("s[t] = {own} + b; barrier(); {var} += s[{any}]; barrier();")
            }
            3 | 4 if *level == Together::Block && size > 0 => {
                format!("s[t] = {value}; barrier(); {var} += s[(t + {}) % {size}]; barrier();", self.random.below(size))
            }
            3..=5 if *level >= Together::Warp && size > 0 && size % 32 == 0 => {
                let warp = format!("coop::this_warp().group_by({})", self.random.pick(&[4, 16, 32]));
                match self.random.below(5) {
                    0 => format!("{var} += {warp}.sum({value});"),
                    1 => format!("{var} += {warp}.inclusive_sum({value});"),
                    2 => format!("{var} += {warp}.ballot({}) as {ty};", self.condition(Together::None)),
                    _ => format!("{var} += {warp}.shuffle({value}, {} as i64);", self.expression(1, wanted)),
                }
            }
            6 if depth < 3 || self.random.below(3) == 0 => {
                let exit =
                    self.random.pick(if self.loops > 0 { &["break", "continue", "return"] } else { &["return"] });
                let before =
                    if self.random.below(2) == 0 { format!("{var} = {value}; z[g] += 1;") } else { String::new() };
                *level = inner;
                format!("if {} {{ {before} {exit}; }}", self.condition(wanted))
            }
            8..=10 => {
                let (condition, then) = (self.condition(wanted), self.block(depth - 1, inner));
                let otherwise = if self.random.below(2) == 0 { self.block(depth - 1, inner) } else { String::new() };
                format!("if {condition} {{\n{then}}} else {{\n{otherwise}}}")
            }
            11..=13 => {
                let (start, end) = (self.expression(1, wanted), self.expression(1, wanted));
                let head = match self.random.below(4) {
                    0 if wanted == Together::None => format!("for {name} in t as {ty}..u * 30 step 48 {{"),
                    1 => format!("let mut w = {start} % 4; while w < {end} % 5 {{ let {name} = w; w += 1;"),
                    2 => format!("for {name} in {start} % 4..={end} % 6 step 2 {{"),
                    _ => format!("for {name} in 0..{end} % 5 {{"),
                };
                self.names.push((name, inner));
                self.loops += 1;
                let body = self.block(depth - 1, inner);
                self.loops -= 1;
                self.names.pop();
                format!("{head}\n{body}}}")
            }
            _ => format!("{var} {} {value};", self.random.pick(&["=", "+="])),
        }
    }
}

pub fn program(seed: u64) -> String {
    let mut random = Random(seed);
    let (ty, (bx, by)) = (random.pick(&["i32", "i64"]), random.pick(&BLOCKS));
    let size = if random.below(4) == 0 { 0 } else { bx * by };
    let (threads, head) = match size {
        0 => (150, "threads(3, 50) {\nlet (r, t) = tid(); let (g, p, q) = (r * 50 + t, t, r);".to_owned()),
        _ => (
            3 * size,
            format!(
                "grid(3) block({bx}, {by}) {{\nshared s: {ty}[{size}]; let (r, p, q) = (block_idx.x, thread_idx.x, thread_idx.y);
                 let t = q * {bx} + p; let g = r * {size} + t;"
            ),
        ),
    };
    let named =
        |names: &[&str], level| names.iter().map(|name| (format!("({name} as {ty})"), level)).collect::<Vec<_>>();
    let mut names =
        [named(&["a", "b", "c", "t", "p", "q", "g"], Together::None), named(&["u", "r"], Together::Block)].concat();
    if size > 0 && size % 32 == 0 {
        names.extend(named(&["coop::this_warp().index()"], Together::Warp));
    }
    let mut writer = Writer { random, size, ty, names, loops: 0 };
    let body = writer.block(3, Together::Block) + &writer.block(2, Together::Block);
    format!(
        "#[allow(unused)] use coop;\n#[allow(unused)]
         kernel k(x: i32[n], y: out {ty}[{threads}, 5] = 0, z: out {ty}[{threads}] = 0, u: {ty} = 3) {head}
         let mut a = t as {ty}; let mut b = u; let mut c = x[g % n] as {ty}; let mut own = [a, b, c, 7];
         {body}y[g, 0] = a; y[g, 1] = b; y[g, 2] = c + own[a & 3];\n}}"
    )
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    let seeds = std::env::var("KERN_SEEDS").unwrap_or("0..40".to_owned());
    let [first, end] = [0, 1].map(|i| seeds.split("..").nth(i).unwrap().parse::<u64>().unwrap());
    let mut random = Random(0);
    let x = Array::new(&(0..101).map(|_| random.below(60) as i32 - 10).collect::<Vec<_>>(), &[101]).unwrap();
    let mut accepted = 0;
    for seed in first..end {
        let source = program(seed);
        // The writer does not follow an exit's effect on the statements around it, so some programs diverge.
        let Ok(module) = compiler().compile(&source) else { continue };
        accepted += 1;
        let kernel = module.kernel("k").unwrap();
        let expected =
            run(&kernel, &device("sanitize", 0), &[("x", &x)]).unwrap_or_else(|error| panic!("{error}\n{source}"));
        for (backend, workers) in [("cpu", 2), ("general", 7), ("raw", 1)] {
            let found = run(&kernel, &device(backend, workers), &[("x", &x)]);
            let found = found.unwrap_or_else(|error| panic!("seed {seed} on {backend}: {error}\n{source}"));
            for name in ["y", "z"] {
                assert_eq!(
                    first_difference(&expected[name], &found[name]),
                    None,
                    "`{name}`, seed {seed} on {backend}\n{source}"
                );
            }
        }
    }
    assert!(accepted * 2 > end - first, "only {accepted} programs were valid");
}
