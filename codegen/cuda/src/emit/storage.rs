//! Declaring a kernel's parameters, shared memory, value arrays and tables.

use kern_ir::{AtomicOp, Buffer, BufferId, Constant, Element, Kernel, Op, Scalar, Stmt, Storage, Var};
use kern_opt::tiles::instruction::PANEL_ALIGNMENT;
use kern_runtime::host::{Field, Slots};
use kern_runtime::{Error, Result};

use super::text::{Expr, list, stored};
use super::tiles::BASE;
use super::{Emitter, names};

/// CUDA gives a block more shared memory than this only as one dynamic array.
const STATIC_SHARED_BYTES: u32 = 48 << 10;
/// CUDA's limit, less the room for a `Faults` and a `Lines`.
const MOST_ARGUMENT_BYTES: u64 = 32764 - 52;

/// Shared buffers that overlap, and so must be one C array. Apart, the compiler knows that they cannot alias.
struct SharedSpan {
    start: u32,
    end: u32,
    buffers: Vec<(BufferId, u32)>,
}

/// Refuses a kernel that no GPU could take, before NVRTC would.
pub fn check_limits(kernel: &Kernel) -> Result<()> {
    let size =
        |field: &Field| (field.slots().len().max(1) as u64 * u64::from(field.scalar().bytes())).next_multiple_of(8);
    let (key, bytes) = (&kernel.signature.key, Slots::new(&kernel.signature).arguments().map(size).sum::<u64>());
    if bytes > MOST_ARGUMENT_BYTES {
        return Err(Error::usage(format!(
            "the parameters of `{key}` take {bytes} bytes, and CUDA passes at most {MOST_ARGUMENT_BYTES}; pass the \
             large ones as memory arrays"
        )));
    }
    Ok(())
}

/// The C type in which a value is passed.
fn value_type(element: &Element) -> String {
    let scalar = stored(element.scalar);
    match element.shape[..] {
        [] => scalar.to_string(),
        _ => format!("Items<{scalar}, {}>", element.count().max(1)),
    }
}

impl Emitter<'_> {
    /// One for each of the host program's arguments.
    pub(super) fn parameters(&self) -> Vec<String> {
        // `__restrict__` would let the compiler move an access across what hands the array to another thread.
        let mut orders_memory = |stmt: &Stmt| {
            matches!(
                stmt,
                Stmt::Fence
                    | Stmt::Sync { scratch_only: false, .. }
                    | Stmt::Let(_, Op::Atomic { op: AtomicOp::Load | AtomicOp::Store, .. })
            )
        };
        let is_handed_over = self.kernel.body.iter().any(|stmt| stmt.any(&mut orders_memory));
        let signature = &self.kernel.signature;
        let declare = |field: &Field| {
            let (name, scalar) = (names::field(signature, field), stored(field.element.scalar));
            match (field.is_address(), field.is_writable) {
                (false, _) => format!("const {} {name}", value_type(&field.element)),
                (true, false) => format!("const {scalar}* __restrict__ {name}"),
                (true, true) if is_handed_over => format!("{scalar}* {name}"),
                (true, true) => format!("{scalar}* __restrict__ {name}"),
            }
        };
        Slots::new(signature).arguments().map(declare).collect()
    }

    /// Declares the buffers and variables, and gives the bytes of dynamic shared memory that a launch must ask for.
    pub(super) fn declare_storage(&mut self) -> u32 {
        let mut shared = Vec::new();
        for (index, Buffer { scalar, storage, .. }) in self.kernel.buffers.iter().enumerate() {
            let id = BufferId(index as u32);
            let name = names::buffer(self.kernel, id);
            match storage {
                _ if !self.usage.live_buffers[index] => {}
                Storage::Param(_) => {}
                Storage::Local { len } => self.line(format!("{} {name}[{}];", stored(*scalar), len.max(&1))),
                Storage::Table(items) => self.declare_table(&name, stored(*scalar), items),
                Storage::Shared { offset, shape, .. } => {
                    let end = offset + shape.iter().product::<u32>() * scalar.bytes();
                    shared.push(SharedSpan { start: *offset, end, buffers: vec![(id, *offset)] });
                }
            }
        }
        let dynamic_bytes = self.declare_shared(shared);
        for (index, &ty) in self.kernel.vars.iter().enumerate() {
            if self.usage.live_vars[index] {
                let zero = Expr::literal(Constant::zero(ty));
                self.line(format!("{ty} {} = {zero};", names::var(Var(index as u32))));
            }
        }
        dynamic_bytes
    }

    /// A table is spelt as its bits, since an infinity or a NaN has no literal.
    fn declare_table(&mut self, name: &str, scalar: Scalar, items: &[Constant]) {
        let bits = format!("bits_{name}");
        self.line(format!("static const __align__(16) {} {bits}[{}] = {{", scalar.unsigned(), items.len().max(1)));
        for row in items.chunks(8) {
            self.line(list(row.iter().map(|item| format!("{:#x}", item.bits))) + ",");
        }
        self.line("};");
        self.line(format!("const {scalar}* const {name} = (const {scalar}*){bits};"));
    }

    fn declare_shared(&mut self, mut regions: Vec<SharedSpan>) -> u32 {
        let total = regions.iter().map(|region| region.end).max().unwrap_or(0);
        // Instructions count bytes from the start of shared memory, which the swizzle needs aligned.
        let has_panels = !self.instructions.is_empty();
        let (total, dynamic, alignment) = if has_panels {
            (self.kernel.shared_bytes(), "panels", PANEL_ALIGNMENT)
        } else {
            (total, "dynamic_shared", 16)
        };
        let is_dynamic = total > STATIC_SHARED_BYTES || has_panels;
        regions.sort_by_key(|region| region.start);
        regions.dedup_by(|next, region| {
            let joins = is_dynamic || next.start < region.end || next.start == next.end || region.start == region.end;
            if joins {
                region.end = region.end.max(next.end);
                region.buffers.append(&mut next.buffers);
            }
            joins
        });
        if has_panels && regions.is_empty() {
            regions.push(SharedSpan { start: 0, end: total, buffers: Vec::new() });
        }
        for SharedSpan { start, end, buffers } in regions {
            let start = if has_panels { 0 } else { start };
            let memory = if is_dynamic { dynamic.to_owned() } else { format!("shared{start}") };
            self.line(match is_dynamic {
                true => format!("extern __shared__ __align__({alignment}) u8 {memory}[];"),
                false => format!("__shared__ __align__(16) u8 {memory}[{}];", (end - start).max(1)),
            });
            for (id, offset) in buffers {
                let (name, scalar) = (names::buffer(self.kernel, id), stored(self.kernel.buffer(id).scalar));
                let place = if offset == start { memory.clone() } else { format!("({memory} + {})", offset - start) };
                self.line(format!("{scalar}* const {name} = ({scalar}*){place};"));
            }
        }
        self.lines.extend(has_panels.then(|| format!("const u32 {BASE} = (u32)__cvta_generic_to_shared({dynamic});")));
        if is_dynamic { total } else { 0 }
    }
}
