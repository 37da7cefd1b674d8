//! Writes a race-free kernel in `f64` that is smooth almost everywhere, and sometimes a host function around it.
//!
//! Every such program has the same parameters. What varies is how the compiler can see them: rows of a constant or a
//! run-time length, a thread's own row or one that it looks up, an output with a fill or without.

use crate::random::Random;

/// A line, with the lines of its block if it opens one.
#[derive(Clone)]
pub struct Line(pub String, pub Vec<Line>);

pub const COLUMNS: usize = 3;

struct Generator {
    random: Random,
    floats: Vec<String>,
    variables: Vec<String>,
    arrays: Vec<String>,
    integers: Vec<String>,
    /// The rows and elements that only this thread touches.
    rows: Vec<String>,
    names: usize,
    loops: usize,
    /// How often the current code may run.
    turns: usize,
    /// What `return` takes: nothing in the kernel.
    is_function: bool,
    has_function: bool,
}

fn line(text: impl Into<String>) -> Line {
    Line(text.into(), Vec::new())
}

pub fn text(lines: &[Line], depth: usize) -> String {
    let one = |Line(head, body): &Line| {
        let indent = "    ".repeat(depth);
        if head.ends_with('{') {
            format!("{indent}{head}\n{}{indent}}}\n", text(body, depth + 1))
        } else {
            format!("{indent}{head}\n")
        }
    };
    lines.iter().map(one).collect()
}

pub fn program(seed: u64) -> Vec<Line> {
    let (floats, variables, arrays, integers, rows) = Default::default();
    let mut g = Generator {
        random: Random(seed),
        floats,
        variables,
        arrays,
        integers,
        rows,
        names: 0,
        loops: 0,
        turns: 1,
        is_function: true,
        has_function: false,
    };
    let m = g.random.pick(&["m", "3"]);
    (g.floats, g.integers) = (vec!["p".into(), "q".into()], vec!["i".into()]);
    let mut helper = g.block(3, 2);
    helper.push(line(g.float(2)));
    let inputs = format!("x: f64[n, {m}], w: f64[{m}], at: i64[n, {m}], order: i64[n], c: f64");
    let helper = Line(
        format!("fn helper(x: f64[n, {m}], w: f64[{m}], at: i64[n, {m}], i: i64, p: f64, q: f64) -> f64 {{"),
        helper,
    );
    (g.floats, g.is_function, g.has_function) = (vec!["c".into()], false, true);
    let mut row = || g.random.pick(&["i", "i", "order[i]"]);
    let (u, y, v) = (row(), row(), row());
    let fill = g.random.pick(&["", " = 0", " = 0.5", " = c"]);
    let mut body = vec![line("let i = tid();")];
    if fill.is_empty() {
        body.push(line(format!("for j in 0..{m} {{ y[{y}, j] = {}; }}", g.float(1))));
    }
    g.rows = vec![format!("u[{u}, #]"), format!("y[{y}, #]"), format!("v[{v}]")];
    if g.random.percent(30) {
        body.push(line(format!("total[{COLUMNS}] = sin(w[0]) * c;")));
    }
    body.extend(g.block(7, 3));
    let written =
        format!("u: mut f64[n, {m}], v: mut f64[n], y: out f64[n, {m}]{fill}, total: out f64[{COLUMNS} + 1] = 0");
    let is_host = g.random.percent(25);
    let kernel =
        Line(format!("kernel {}({inputs}, {written}) threads(n) {{", if is_host { "once" } else { "forward" }), body);
    let mut all = vec![line("use device;"), helper, kernel];
    if is_host {
        all.push(line("kernel mix(a: f64[..n], b: f64[..n], by: f64, to: out f64[..n]) threads(n) { to[tid()] = sin(a[tid()] * by) + 0.5 * b[tid()]; }"));
        all.push(line("kernel nudge(by: f64[], z: mut f64[n]) threads(n) { z[tid()] *= cos(by[]); }"));
        let start = "let (mut a, mut b, mut z, mut k) = (copy(x), copy(u), copy(v), c);";
        let end = "mix(a, b, k, to = y); once(a, w, at, order, k, u, z, total = total); mix(z, copy(v), k, to = v);";
        let body = [vec![line(start)], g.host_block(5, 2), vec![line(end)]].concat();
        all.push(Line(format!("host fn forward({inputs}, {}) {{", written.replace(" = c", " = 0")), body));
    }
    all
}

impl Generator {
    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// An integer that is at least 0.
    fn integer(&mut self) -> String {
        match self.random.below(5) {
            0 => self.random.below(4).to_string(),
            1 => format!("at[i, {}]", self.column()),
            2 => format!("({} + {})", self.random.pick(&self.integers), self.random.below(3)),
            _ => self.random.pick(&self.integers),
        }
    }

    fn column(&mut self) -> String {
        if self.random.percent(45) {
            self.random.below(COLUMNS).to_string()
        } else {
            format!("{} % {COLUMNS}", self.integer())
        }
    }

    fn place(&mut self) -> Option<String> {
        let arrays = self.arrays.iter().map(|array| format!("{array}[#]"));
        let places: Vec<_> =
            arrays.chain(self.variables.clone()).chain(self.variables.clone()).chain(self.rows.clone()).collect();
        (!places.is_empty()).then(|| self.random.pick(&places).replace('#', &self.column()))
    }

    fn float(&mut self, depth: usize) -> String {
        if depth == 0 || self.random.percent(15) {
            return match self.random.below(12) {
                0 => format!("{:.1}f64", self.random.between(2, 15) as f64 / 10.0),
                1 | 2 => format!("x[i, {}]", self.column()),
                3 => format!("x[{} % n, {}]", self.integer(), self.column()),
                4 => format!("w[{}]", self.column()),
                5..9 if let Some(place) = self.place() => place,
                _ => self.random.pick(&self.floats),
            };
        }
        let forms = [
            "($ + $)",
            "($ - $)",
            "($ * $)",
            "($ * $)",
            "($ * $ + $)",
            "($ / (2.5 + sin($)))",
            "(-$)",
            "sin($)",
            "cos($)",
            "tanh($)",
            "atan($)",
            "erf($)",
            "abs($)",
            "min($, $)",
            "max($, $)",
            "clamp($, -0.45, 0.55)",
            "exp(sin($))",
            "exp2(cos($))",
            "expm1(tanh($))",
            "log(2.0 + sin($))",
            "log2(2.0 + cos($))",
            "log10(2.0 + cos($))",
            "log1p(0.5 * sin($))",
            "sqrt(2.0 + sin($))",
            "rsqrt(2.0 + sin($))",
            "tan(sin($))",
            "asin(0.5 * sin($))",
            "acos(0.5 * sin($))",
            "sinh(sin($))",
            "cosh(cos($))",
            "pow(2.0 + sin($), cos($))",
            "atan2($, 2.0 + sin($))",
            "hypot($, $)",
            "copysign($, 0.01 + $)",
            "($ % (2.0 + sin($)))",
            "sigmoid($)",
            "lerp($, $, 0.3)",
            "length([$, $])",
            "max([$, $, $])",
            "dot([$, $], [$, $])",
            "(floor(0.013 + $) + $)",
            "(if ? { $ } else { $ })",
            "select(?, $, $)",
            "!",
        ];
        let form = self.random.pick(&forms);
        let piece = |piece: char| match piece {
            '$' => self.float(depth - 1),
            '?' => self.condition(),
            '!' if self.has_function && self.turns < 30 => {
                format!("helper(x, w, at, i, {}, {})", self.float(depth - 1), self.float(0))
            }
            '!' => self.float(depth - 1),
            other => other.to_string(),
        };
        form.chars().map(piece).collect()
    }

    fn condition(&mut self) -> String {
        match self.random.below(3) {
            0 => format!("{} % {} == 0", self.integer(), 2 + self.random.below(3)),
            1 => format!("{} < 0.0137 + {}", self.float(0), self.float(0)),
            _ => format!("{} > 0.{}13", self.float(1), self.random.below(6)),
        }
    }

    fn block(&mut self, most: usize, depth: usize) -> Vec<Line> {
        let outer = [&self.floats, &self.variables, &self.arrays, &self.integers].map(Vec::len);
        let lines = (0..1 + most / 2 + self.random.below(most / 2 + 1)).flat_map(|_| self.statement(depth)).collect();
        let scopes = [&mut self.floats, &mut self.variables, &mut self.arrays, &mut self.integers];
        scopes.into_iter().zip(outer).for_each(|(names, len)| names.truncate(len));
        lines
    }

    fn statement(&mut self, depth: usize) -> Vec<Line> {
        let value = self.float(2);
        vec![match self.random.below(20) {
            0 | 1 => {
                let name = self.name("f");
                self.floats.push(name.clone());
                line(format!("let {name} = {value};"))
            }
            2..5 => {
                let name = self.name("m");
                self.variables.push(name.clone());
                line(format!("let mut {name} = {value};"))
            }
            5 => {
                let (name, others) = (self.name("a"), [self.float(1), self.float(0)]);
                self.arrays.push(name.clone());
                line(format!("let mut {name} = [{value}, {}];", others.join(", ")))
            }
            6 | 7 if depth > 0 => {
                let then = Line(format!("if {} {{", self.condition()), self.block(3, depth - 1));
                let otherwise = self.random.percent(50).then(|| Line("else {".into(), self.block(2, depth - 1)));
                return [then].into_iter().chain(otherwise).collect();
            }
            8..12 if depth > 0 && self.turns < 60 => return self.a_loop(depth),
            12 if self.loops > 0 => {
                line(format!("if {} {{ {}; }}", self.condition(), self.random.pick(&["break", "continue"])))
            }
            13 if depth < 3 && self.random.percent(50) => {
                line(format!("if {} {{ return {}; }}", self.condition(), if self.is_function { &value } else { "" }))
            }
            14 if !self.is_function => line(format!("atomic_add(total[{}], {value});", self.column())),
            _ => match (self.place(), self.random.below(4)) {
                (None, _) => return Vec::new(),
                (Some(place), 0) => line(format!("{place} = sin({value});")),
                (Some(place), 1) => line(format!("{place} += 0.2 * cos({value});")),
                (Some(place), 2) => line(format!("{place} *= 0.9 + 0.1 * tanh({value});")),
                (Some(place), _) => line(format!("{place} = 0.7 * {place} + 0.3 * sin({value});")),
            },
        }]
    }

    fn a_loop(&mut self, depth: usize) -> Vec<Line> {
        let (name, bound, is_long) = (self.name("k"), self.integer(), self.turns == 1 && self.random.percent(15));
        // A long one has more turns than checkpoints.
        let end = if is_long {
            format!("{} + {bound} % 5", 70 + self.random.below(200))
        } else {
            format!("{} + {bound} % 4", self.random.below(3))
        };
        let (mut lines, mut body) = (Vec::new(), Vec::new());
        let head = match self.random.below(7) {
            0 => format!("for {name} in 0..{COLUMNS} {{"),
            1 => format!("for {name} in {end}..=0 step -{} {{", 1 + self.random.below(2)),
            2 => format!("for {name} in 1..={end} step 1 + {} % 2 {{", self.integer()),
            3 => {
                lines.push(line(format!("let mut {name}: i64 = 0;")));
                body.push(line(format!("{name} += 1;")));
                format!("while {name} < {end} {{")
            }
            _ => format!("for {name} in 0..{end} {{"),
        };
        let outer = (self.loops, self.turns);
        (self.loops, self.turns) = (self.loops + 1, self.turns * if is_long { 40 } else { 4 });
        self.integers.push(name);
        body.extend(self.block(4, depth - 1));
        self.integers.pop();
        (self.loops, self.turns) = outer;
        lines.push(Line(head, body));
        lines
    }

    fn host_block(&mut self, most: usize, depth: usize) -> Vec<Line> {
        let steps = [
            "(a, b) = (b, a);",
            "a = once(a, w, at, order, k, b, z).0;",
            "once(x, a[0], at, order, 0.5 * k, u, v, y = b);",
            "b = mix(a, a, sin(k));",
            "a = mix(b, x, 0.7);",
            "mix(a, u, k * c, to = b);",
            "mix(z, b[.., 1], k, to = a[.., 2]);",
            "copy(a[0], into = b[n - 1]);",
            "copy(z, into = b[.., 0]);",
            "copy(b, into = u);",
            "a = copy(a);",
            "b = mix(full(k, n, 3), b, c);",
            "z = mix(device::inclusive_sum(z), device::exclusive_sum(v), 0.3);",
            "nudge(device::dot(a, b), z);",
            "a[1, 1] = k * k;",
            "z[0] = 0.25;",
            "k = 0.5 * k + cos(k) * c;",
        ];
        let step = |_| match self.random.below(9) {
            0 if depth > 0 => Line(format!("for _ in 0..{} {{", self.random.below(4)), self.host_block(3, depth - 1)),
            1 if depth > 0 => Line("if device::sum(a)[] > 0.0137 {".into(), self.host_block(2, depth - 1)),
            _ => line(self.random.pick(&steps)),
        };
        (0..most).map(step).collect()
    }
}
