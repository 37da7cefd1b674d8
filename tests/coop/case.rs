//! One collective in one block: the kernel around it, and its launches.

use std::sync::LazyLock;

use kern::{Array, Device, Kernel, Scalar};

/// A block's shape, and the group within it that makes the call.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub block: [usize; 3],
    /// The width of a warp; `None` for the block.
    pub warp: Option<usize>,
}

const fn block(x: usize, y: usize, z: usize) -> Shape {
    Shape { block: [x, y, z], warp: None }
}

const fn warp(width: usize, x: usize, y: usize) -> Shape {
    Shape { block: [x, y, 1], warp: Some(width) }
}

/// Blocks below, at and above a warp, whole and ragged, with few and with many warps; and warps of each width.
pub const SHAPES: [Shape; 17] = [
    block(1, 1, 1),
    block(5, 2, 1),
    block(16, 1, 1),
    block(32, 1, 1),
    block(33, 1, 1),
    block(4, 4, 4),
    block(3, 5, 7),
    block(96, 1, 1),
    block(301, 1, 1),
    block(32, 16, 1),
    warp(1, 32, 1),
    warp(2, 32, 1),
    warp(4, 8, 4),
    warp(8, 64, 1),
    warp(16, 16, 4),
    warp(32, 48, 2),
    block(352, 1, 1),
];

/// The sanitizer under a shuffled schedule, the CPU, and a GPU if there is one.
pub static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let open = |name| Device::open(name).unwrap();
    let gpu = Device::open("cuda").inspect_err(|_| eprintln!("SKIPPED on `cuda`: it is not available here")).ok();
    [open("sanitize").option("schedule", 7).unwrap(), open("cpu")].into_iter().chain(gpu).collect()
});

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub shape: Shape,
    pub ty: Scalar,
    /// Items for each thread.
    pub k: usize,
}

/// Each shape once, with a type and a count of items that rotate; `turn` picks the rotation.
pub fn cases(types: &[Scalar], counts: &[usize], turn: usize) -> Vec<Case> {
    let case =
        |(i, shape)| Case { shape, ty: types[(i + 3 * turn) % types.len()], k: counts[(i + turn) % counts.len()] };
    SHAPES.into_iter().enumerate().map(case).collect()
}

/// What a case's kernel reads and writes, as whole numbers whatever their type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// Each thread's items in turn.
    pub items: Vec<i64>,
    /// As many `i64`, for values, ranks and results.
    pub extra: Vec<i64>,
    pub memory: Vec<i64>,
    pub offset: i64,
    /// One for each group.
    pub valid: Vec<i64>,
}

impl Case {
    pub fn threads(&self) -> usize {
        self.shape.block.iter().product()
    }

    pub fn group_size(&self) -> usize {
        self.shape.warp.unwrap_or(self.threads())
    }

    /// The items of one group.
    pub fn tile(&self) -> usize {
        self.group_size() * self.k
    }

    pub fn has_whole_warps(&self) -> bool {
        self.shape.warp.is_none() && self.threads().is_multiple_of(32)
    }

    /// A kernel in which `body` sees the group `g` and each field of a [`State`], `items` and `extra` being its own.
    pub fn source(&self, body: &str) -> String {
        let (Case { ty, k, shape: Shape { block: [x, y, z], warp } }, threads) = (self, self.threads());
        let group = warp.map_or("this_block()".to_owned(), |width| format!("this_warp().group_by({width})"));
        format!(
            "use coop;
            type T = {ty};
            const K = {k};
            kernel case(
                all_items: mut [T; K][{threads}], all_extra: mut [i64; K][{threads}],
                memory: mut T[n], offset: i64, all_valid: i64[_],
            ) grid(1) block({x}, {y}, {z}) {{
                let g = coop::{group};
                let t = coop::this_block().rank();
                let valid = all_valid[g.index()];
                let mut items = all_items[t];
                let mut extra = all_extra[t];
                {body}
                all_items[t] = items;
                all_extra[t] = extra;
            }}"
        )
    }

    pub fn compile(&self, body: &str) -> Kernel {
        let module = kern::compile(&self.source(body)).unwrap_or_else(|error| panic!("{self:?}: {body}\n{error}"));
        module.kernel("case").unwrap()
    }

    /// Whole tiles of numbers in `0..bound`.
    pub fn state(&self, bound: i64) -> State {
        let len = self.threads() * self.k;
        State {
            items: noise(len, bound, 1),
            extra: (0..len as i64).collect(),
            memory: noise(len + 5, bound.min(100), 2),
            offset: 0,
            valid: vec![self.tile() as i64; self.threads() / self.group_size()],
        }
    }

    /// States in which each group has in turn each count of valid items that lies at an edge, from `least` on.
    pub fn partial_states(&self, bound: i64, least: i64) -> Vec<State> {
        let (k, tile) = (self.k as i64, self.tile() as i64);
        let warp = 32 * k;
        let mut edges = vec![-3, 0, 1, k, k + 1, warp - 1, warp, warp + 1, tile / 2, tile - k, tile - 1, tile, 1 << 40];
        edges.retain(|&valid| valid >= least && (valid <= tile || valid == 1 << 40));
        edges.sort();
        edges.dedup();
        // The smaller blocks try the first few items; the large ones, which are slow, are there for their many warps.
        edges.retain(|&valid| self.threads() < 128 || valid == 0 || valid > warp);
        let state = |turn: usize| {
            let mut state = self.state(bound);
            state.valid = (0..state.valid.len()).map(|group| edges[(turn + group) % edges.len()]).collect();
            state
        };
        (0..edges.len()).map(state).collect()
    }

    /// The range of each group's items, and how many of them are valid.
    pub fn tiles(&self, state: &State) -> Vec<(std::ops::Range<usize>, usize)> {
        let tile = self.tile();
        let each =
            |(group, &valid): (usize, &i64)| (group * tile..(group + 1) * tile, valid.clamp(0, tile as i64) as usize);
        state.valid.iter().enumerate().map(each).collect()
    }

    pub fn run(&self, kernel: &Kernel, state: &State, device: &Device) -> kern::Result<State> {
        let shape = [self.threads() as u64, self.k as u64];
        let mut items = Array::new(&state.items, &shape)?.cast(self.ty)?;
        let mut extra = Array::new(&state.extra, &shape)?;
        let mut memory = Array::new(&state.memory, &[state.memory.len() as u64])?.cast(self.ty)?;
        let launch = kernel.launch().on(device).arg("offset", state.offset).arg("all_valid", &state.valid);
        launch.arg("all_items", &mut items).arg("all_extra", &mut extra).arg("memory", &mut memory).run()?;
        let numbers = |array: &Array| array.scalars().map(|scalar| scalar.cast(Scalar::I64).as_int() as i64).collect();
        Ok(State { items: numbers(&items), extra: numbers(&extra), memory: numbers(&memory), ..state.clone() })
    }

    /// Checks that `body` does to each state, on each device, what `reference` does.
    pub fn check(&self, body: &str, states: impl IntoIterator<Item = State>, reference: impl Fn(&mut State)) {
        let kernel = self.compile(body);
        for state in states {
            let mut expected = state.clone();
            reference(&mut expected);
            for device in DEVICES.iter() {
                let context = format!("{self:?} on {}, valid {:?}: {body}", device.backend().name(), state.valid);
                let got = self.run(&kernel, &state, device).unwrap_or_else(|error| panic!("{context}\n{error}"));
                assert_eq!(got, expected, "{context}");
            }
        }
    }

    /// Checks that `body` faults at its own line, with a message that has `words`.
    pub fn check_fault(&self, body: &str, state: &State, words: &str) {
        let kernel = self.compile(body);
        for device in DEVICES.iter() {
            let Err(kern::Error::Fault(fault)) = self.run(&kernel, state, device) else {
                panic!("{self:?} does not fault on {}: {body}", device.backend().name());
            };
            let mark = &fault.marks[0];
            assert_eq!(mark.source.text.lines().nth(mark.place.line as usize - 1).map(str::trim), Some(body));
            assert!(fault.message.contains(words), "{fault}");
        }
    }
}

/// Numbers in `0..bound` that look random.
pub fn noise(len: usize, bound: i64, seed: u64) -> Vec<i64> {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..len as u64).map(|i| (mix(mix(i + (seed << 32))) >> 20) as i64 % bound).collect()
}
