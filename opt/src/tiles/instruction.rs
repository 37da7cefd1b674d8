//! What a GPU with tensor cores does for a tile kernel that plain IR cannot say. Each is a named operation, which only
//! this pass writes and which the target must take: its expansion only tells the other passes what it touches.
//!
//! An operand lies in shared memory as *panels*, one after another. A panel has 128 bytes of each row, and a row's
//! 16-byte words are permuted by `word ^ row % 8`, so that neither axis meets a conflict of banks. A *ring* has slots
//! for the same load in successive turns, each with one barrier that says it is full and one that says it is empty.

use kern_ir::tile::Factors;
use kern_ir::{Float8, Operation, Scalar, Term};

pub const PANEL_BYTES: u32 = 128;
/// The hardware takes `row % 8` from the address.
pub const PANEL_ALIGNMENT: u32 = 8 * PANEL_BYTES;
/// Both barriers of a slot, and the turn that last filled it. All slots' come first in shared memory.
pub const SLOT_BYTES: u32 = 32;
pub const MOST_BOX_ROWS: u32 = 256;

pub fn panel_columns(bytes: u32) -> u32 {
    PANEL_BYTES / bytes
}

/// The rows that each panel of a tile has room for.
pub fn panel_rows(rows: u32) -> u32 {
    rows.next_multiple_of(32)
}

/// How a copy sees an array: as rows of `columns` elements, `pitch` apart, from any multiple of 16 bytes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap {
    pub param: u32,
    /// Of one element.
    pub bytes: u32,
    pub pitch: Term,
    pub columns: Term,
    /// The size of the tile.
    pub rows: u32,
    pub panels: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ring {
    /// The number of its first slot among all of the kernel's.
    pub first: u32,
    pub slots: u32,
}

/// One operand of [`Instruction::Multiply`] in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Panels {
    /// As [`panel_rows`] gives them.
    pub rows: u32,
    /// Whether `k` counts its rows, and not its columns.
    pub is_k_down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    /// Makes the barriers of this many slots. A sync of the block must follow.
    InitSlots(u32),
    /// Waits until a turn's slot is empty, and starts a copy into it. The operands are the turn, the warp's number and
    /// the slot's byte as `u32`s; and as `i64`s the matrix's first element, pitch, rows and columns, and the origin.
    Fill(Ring, TensorMap),
    /// Waits until the slot of the turn that is the operand is full.
    Wait(Ring),
    /// This warp is done with that slot.
    Release(Ring),
    /// Lets the tensor cores and copies see what this thread has stored, once the block has synced.
    Publish,
    /// Each warpgroup's 64 by `n` product. The operands are the bytes at which `a` and `b` start, then the thread's
    /// items of `a` if it has no panels, and then those that the sums start from, if any. The results are the sums,
    /// which nothing but `Finish` may read.
    Multiply { factors: Factors, n: u32, k: u32, a: Option<Panels>, b: Panels },
    /// Waits for the products so far. Its operands are their sums, and so are its results.
    Finish,
}

impl Instruction {
    pub(super) fn operation(self) -> Operation {
        let panels = |panels: Option<Panels>| panels.map_or([0, 0], |it| [it.rows, it.is_k_down.into()]);
        let (name, constants) = match self {
            Instruction::InitSlots(slots) => ("init_slots", vec![slots]),
            Instruction::Fill(ring, TensorMap { param, bytes, pitch, columns, rows, panels }) => {
                ("fill", vec![ring.first, ring.slots, param, bytes, pitch.0, columns.0, rows, panels])
            }
            Instruction::Wait(ring) => ("wait", vec![ring.first, ring.slots]),
            Instruction::Release(ring) => ("release", vec![ring.first, ring.slots]),
            Instruction::Publish => ("publish", Vec::new()),
            Instruction::Finish => ("finish", Vec::new()),
            Instruction::Multiply { factors, n, k, a, b } => {
                let formats = factors.formats.map(|format| format.map_or(0, |it| it.fraction_bits() as u32));
                ("multiply", [&[factors.scalar as u32, n, k][..], &formats, &panels(a), &panels(Some(b))].concat())
            }
        };
        let mut operation = Operation::new(&format!("gpu_{name}"));
        operation.constants = constants.into_iter().map(i64::from).collect();
        operation
    }

    /// The instruction that a name stands for.
    pub fn of(operation: &Operation) -> Option<Instruction> {
        let name = operation.name.strip_prefix("gpu_")?;
        let constants: Vec<_> = operation.constants.iter().map(|constant| *constant as u32).collect();
        Some(match (name, constants.as_slice()) {
            ("init_slots", &[slots]) => Instruction::InitSlots(slots),
            ("fill", &[first, slots, param, bytes, pitch, columns, rows, panels]) => {
                let map = TensorMap { param, bytes, pitch: Term(pitch), columns: Term(columns), rows, panels };
                Instruction::Fill(Ring { first, slots }, map)
            }
            ("wait", &[first, slots]) => Instruction::Wait(Ring { first, slots }),
            ("release", &[first, slots]) => Instruction::Release(Ring { first, slots }),
            ("publish", []) => Instruction::Publish,
            ("finish", []) => Instruction::Finish,
            ("multiply", &[scalar, n, k, left, right, a_rows, a_down, b_rows, b_down]) => {
                let format = |bits: u32| Float8::ALL.into_iter().find(|format| format.fraction_bits() as u32 == bits);
                let scalar = Scalar::ALL.into_iter().find(|known| *known as u32 == scalar)?;
                let a = (a_rows > 0).then_some(Panels { rows: a_rows, is_k_down: a_down > 0 });
                let b = Panels { rows: b_rows, is_k_down: b_down > 0 };
                Instruction::Multiply {
                    factors: Factors { scalar, formats: [format(left), format(right)] },
                    n,
                    k,
                    a,
                    b,
                }
            }
            _ => return None,
        })
    }
}
