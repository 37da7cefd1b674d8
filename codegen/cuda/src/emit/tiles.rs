//! The instructions of tile kernels. The code is the same for every GPU from `sm_80` on: compiled for `sm_90a` it uses
//! the copy engine and `wgmma`, and else `cp.async` and `mma.sync`.

use kern_ir::tile::Factors;
use kern_ir::{BufferId, Kernel, Named, Scalar, Storage, Value, walk};
use kern_opt::tiles::instruction::{Instruction, Panels, Ring, SLOT_BYTES, TensorMap, panel_rows};
use rustc_hash::FxHashSet;

use super::text::{Expr, list};
use super::{Emitter, names};

/// The address of shared memory, as the instructions take it.
pub const BASE: &str = "shared_base";
/// It is defined where the compiler's target is `sm_90a`.
pub const HOPPER: &str = "__CUDA_ARCH_FEAT_SM90_ALL";

pub fn instructions(kernel: &Kernel) -> Vec<Instruction> {
    let mut all = Vec::new();
    walk(&kernel.body, &mut |stmt| all.extend(kernel.operation(stmt).and_then(Instruction::of)));
    all
}

/// Each different one, in the order of the function's parameters.
pub fn tensor_maps(instructions: &[Instruction]) -> Vec<TensorMap> {
    let mut maps = Vec::new();
    for instruction in instructions {
        if let Instruction::Fill(_, map) = instruction
            && !maps.iter().any(|known| is_same(known, map))
        {
            maps.push(*map);
        }
    }
    maps
}

/// A map describes one panel.
fn is_same(a: &TensorMap, b: &TensorMap) -> bool {
    TensorMap { panels: b.panels, ..*a } == *b
}

fn barriers(ring: Ring) -> String {
    format!("{BASE} + {}u", ring.first * SLOT_BYTES)
}

/// Each side's type in PTX, and the bits of its fraction.
fn types(Factors { scalar, formats }: Factors) -> [(&'static str, i32); 2] {
    formats.map(|format| match (format, scalar) {
        (Some(format), _) => (&format.name()[2..], format.fraction_bits()),
        (None, Scalar::BF16) => ("bf16", 7),
        (None, Scalar::F16) => ("f16", 10),
        (None, _) => ("s8", 0),
    })
}

impl Emitter<'_> {
    pub(super) fn instruction(&mut self, instruction: Instruction, named: &Named) {
        let threads = self.kernel.signature.form.block_size();
        let operand = |at: usize| self.get(named.operands[at]).text;
        let line = match instruction {
            Instruction::InitSlots(slots) => format!("init_slots<{slots}, {threads}>({BASE});"),
            Instruction::Wait(ring) => format!("await_slot<{}>({}, {});", ring.slots, barriers(ring), operand(0)),
            Instruction::Release(ring) => format!("release_slot<{}>({}, {});", ring.slots, barriers(ring), operand(0)),
            Instruction::Finish => return self.finish(named),
            Instruction::Publish => "publish();".to_owned(),
            Instruction::Fill(ring, map) => {
                let number = tensor_maps(&self.instructions).iter().position(|known| is_same(known, &map)).unwrap_or(0);
                let array = self.kernel.buffers.iter().position(|buffer| buffer.storage == Storage::Param(map.param));
                let array = names::buffer(self.kernel, BufferId(array.unwrap_or(0) as u32));
                let sizes = list(
                    [ring.slots, map.rows, panel_rows(map.rows), map.panels, threads].map(|size| size.to_string()),
                );
                let (turn, warp, to) = (operand(0), operand(1), self.get(named.operands[2]));
                let matrix = list((3..named.operands.len()).map(operand));
                format!(
                    "fill_slot<{sizes}>(map{number}, {array}, {}, {turn}, {warp}, {BASE} + {to}, {matrix});",
                    barriers(ring)
                )
            }
            Instruction::Multiply { factors, n, k, a, b } => return self.multiply(factors, [n, k], a, b, named),
        };
        self.line(line);
    }

    /// What a block does before it leaves a loop early.
    pub(super) fn drain(&self) -> Option<String> {
        self.instructions.iter().find_map(|instruction| match instruction {
            Instruction::InitSlots(slots) => Some(format!("drain_slots<{slots}>({BASE});")),
            _ => None,
        })
    }

    fn multiply(&mut self, factors: Factors, [n, k]: [u32; 2], a: Option<Panels>, b: Panels, named: &Named) {
        let (sum, id) = (if factors.scalar == Scalar::I8 { Scalar::I32 } else { Scalar::F32 }, self.lines.len());
        let (d, held, count, bytes) =
            (format!("sums{id}"), format!("left{id}"), n as usize / 2, k * factors.scalar.bytes());
        let [a_tile, b_tile] = [0, 1].map(|side| format!("{BASE} + {}", self.get(named.operands[side])));
        let (items, start): (&[Value], _) = named.operands[2..].split_at(if a.is_some() { 0 } else { k as usize / 2 });
        if a.is_none() {
            let pairs = list(items.chunks(2).map(|pair| self.pack(pair, Scalar::U32, false).text));
            self.line(format!("u32 {held}[] = {{{pairs}}};"));
        }
        self.line(format!("{sum} {d}[{count}] = {{{}}};", list(start.iter().map(|value| self.get(*value).text))));

        self.line(format!("#ifdef {HOPPER}"));
        let prepare = match start.iter().collect::<FxHashSet<_>>().len() {
            0 => "leave_unset",
            distinct if 1 < distinct && distinct < count => "move_apart",
            _ => "pin",
        };
        self.line(format!("{prepare}({d});"));
        self.lines.extend(a.is_none().then(|| format!("pin({held});")));
        self.line("asm volatile(\"wgmma.fence.sync.aligned;\" ::: \"memory\");");
        self.line("#pragma unroll");
        self.line(format!("for (u32 byte = 0; byte < {bytes}; byte += 32) {{"));
        let describe =
            |it: Panels, tile: &str| format!("\"l\"(descriptor<{}, {}>({tile}, byte))", it.rows, it.is_k_down);
        let left = a
            .map_or_else(|| list((0..4).map(|at| format!("\"r\"({held}[byte / 8 + {at}])"))), |a| describe(a, &a_tile));
        let outputs = list((0..count).map(|at| format!("\"+{}\"({d}[{at}])", if sum.is_float() { "f" } else { "r" })));
        let adds = if start.is_empty() { "(u32)(byte > 0)" } else { "1" };
        self.line(format!("asm volatile(\"{}\"", wgmma(factors, n, a, b)));
        self.line(format!(": {outputs} : {left}, {}, \"r\"({adds}));", describe(b, &b_tile)));
        self.line("}");
        self.line("asm volatile(\"wgmma.commit_group.sync.aligned;\" ::: \"memory\");");

        self.line("#else");
        if self.kernel.is_reproducible() && factors.scalar == Scalar::U8 {
            self.line("#error a reproducible product of 8-bit floats needs the target sm_90a");
        }
        let ([(_, left), (_, right)], own) = (types(factors), a.unwrap_or(Panels { rows: 0, is_k_down: false }));
        let shape = format!("{left}, {right}, {bytes}, {}, {}, {}, {}", own.rows, own.is_k_down, b.rows, b.is_k_down);
        self.line(format!(
            "multiply_by_warps<{shape}>({d}, {}, {a_tile}, {b_tile});",
            if a.is_none() { &held } else { "nullptr" }
        ));
        self.line("#endif");
        self.give(named, &d, sum);
    }

    fn finish(&mut self, named: &Named) {
        let (sum, d) = (self.kernel.type_of(named.operands[0]), format!("sums{}", self.lines.len()));
        self.line(format!("{sum} {d}[] = {{{}}};", list(named.operands.iter().map(|value| self.get(*value).text))));
        self.line(format!("await_sums({d});"));
        self.give(named, &d, sum);
    }

    /// An instruction's results are the items of the array `d`.
    fn give(&mut self, named: &Named, d: &str, sum: Scalar) {
        for (at, result) in named.results.iter().enumerate() {
            result.iter().for_each(|result| self.alias(*result, Expr::tight(sum, format!("{d}[{at}]"))));
        }
    }
}

/// The text of one instruction. Its operands are the sums, the left side, the right side, and whether it adds to them.
fn wgmma(factors: Factors, n: u32, a: Option<Panels>, b: Panels) -> String {
    let registers = |range: std::ops::Range<u32>| format!("{{{}}}", list(range.map(|at| format!("%{at}"))));
    let (first, [(left, _), (right, _)]) = (n / 2, types(factors));
    let (own, next) =
        if a.is_some() { (format!("%{first}"), first + 1) } else { (registers(first..first + 4), first + 4) };
    let transposes = list(a.into_iter().chain([b]).map(|side| u32::from(side.is_k_down).to_string()));
    let (shape, options) = match factors.scalar {
        Scalar::I8 => ("k32.s32", String::new()),
        Scalar::U8 => ("k32.f32", ", 1, 1".to_owned()),
        _ => ("k16.f32", format!(", 1, 1, {transposes}")),
    };
    format!(
        "{{ .reg .pred p; setp.ne.b32 p, %{}, 0; wgmma.mma_async.sync.aligned.m64n{n}{shape}.{left}.{right} {}, {own}, %{next}, p{options}; }}",
        next + 1,
        registers(0..first)
    )
}
