//! Atomics. Additions whose old values are unused are joined within a warp, and within an aligned word.
//! A warp's reservations from one counter are joined too.

use kern_ir::Scalar::{Bool, U32, U64};
use kern_ir::{Access, AtomicOp, Group, Op, Part, Stmt, Storage, Value};
use kern_opt::WARP;

use super::Emitter;
use super::text::{Expr, list};

impl Emitter<'_> {
    pub(super) fn atomic(&mut self, old: Value, op: AtomicOp, access: &Access, operands: &[Value]) {
        let ty = self.kernel.type_of(old);
        debug_assert!(ty != Bool && (ty.bytes() >= 4 || ty.is_half()));
        let bits = ty.unsigned();
        // The function, the type that it takes and gives the memory as, and that of its operands.
        let (function, memory, operand) = match op {
            AtomicOp::Load => (format!("acquire_{bits}"), bits, bits),
            AtomicOp::Store => (format!("release_{bits}"), bits, bits),
            AtomicOp::Add if ty.is_half() => (format!("atomic_add_{ty}"), ty, ty),
            AtomicOp::Add if ty.is_float() => ("atomicAdd".to_owned(), ty, ty),
            AtomicOp::Min if ty.is_float() => (format!("atomic_min_{ty}"), bits, ty),
            AtomicOp::Max if ty.is_float() => (format!("atomic_max_{ty}"), bits, ty),
            AtomicOp::Min => ("atomicMin".to_owned(), ty, ty),
            AtomicOp::Max => ("atomicMax".to_owned(), ty, ty),
            AtomicOp::Add => ("atomicAdd".to_owned(), bits, bits),
            AtomicOp::And => ("atomicAnd".to_owned(), bits, bits),
            AtomicOp::Or => ("atomicOr".to_owned(), bits, bits),
            AtomicOp::Xor => ("atomicXor".to_owned(), bits, bits),
            AtomicOp::Exchange => ("atomicExch".to_owned(), bits, bits),
            AtomicOp::CompareExchange => ("atomicCAS".to_owned(), bits, bits),
        };
        if self.usage.signalling[access.buffer.index()] {
            self.claim();
        }
        let cast = if memory == ty { String::new() } else { format!("({memory}*)") };
        let address = Expr::tight(U64, format!("{cast}&{}", self.atomic_place(access)));
        let arguments: Vec<_> =
            [address].into_iter().chain(operands.iter().map(|&value| self.held(value).bitcast(operand))).collect();
        self.locate(access.loc);
        if op == AtomicOp::Add && self.reserves_in_warp(old, access, operands[0]) {
            let arguments = arguments.into_iter().chain([self.get(access.allowed)]);
            return self.define(old, Expr::call(bits, &format!("reserve_in_warp<{bits}>"), arguments).bitcast(ty));
        }
        let call = Expr::call(memory, &function, arguments);
        if self.usage.is_live(old) {
            self.define_if_allowed(old, access, call.bitcast(ty));
        } else {
            self.line_if_allowed(access, call.text);
        }
    }

    /// Whether an addition gives a warp's threads runs of their own lengths, likely from one counter.
    fn reserves_in_warp(&self, old: Value, access: &Access, amount: Value) -> bool {
        self.kernel.type_of(old).is_int()
            && self.usage.is_live(old)
            && self.constant(amount).is_none()
            && matches!(self.kernel.buffer(access.buffer).storage, Storage::Param(_))
            && !self.usage.is_own(access.index)
    }

    /// An index that may follow from a loop's iteration alone is hidden from `ptxas`.
    fn atomic_place(&self, access: &Access) -> String {
        let mut index = self.get(access.index);
        if self.nesting.is_in_loop() && !self.usage.can_redo(access.index) && !self.usage.is_by_thread(access.index) {
            index = Expr::call(index.ty, &format!("own_index<{}>", index.ty), [index]);
        }
        self.place_at(access, index, 0)
    }

    /// The place and the operand of an atomic addition to a parameter, whose old value is unused.
    fn addition<'k>(&self, part: &Part<'k>) -> Option<(&'k Access, Value)> {
        let Part::Stmt(Stmt::Let(old, Op::Atomic { op: AtomicOp::Add, access, operands })) = part else { return None };
        let is_global = matches!(self.kernel.buffer(access.buffer).storage, Storage::Param(_));
        (is_global && !self.usage.is_live(*old)).then(|| (access, operands[0]))
    }

    /// If the first parts add to each scalar of a word in turn, or of a run that a warp has in common, emits them all.
    /// It gives how many it took.
    pub(super) fn add_word(&mut self, parts: &[Part]) -> usize {
        let Some((first, _)) = self.addition(&parts[0]) else { return 0 };
        let ty = self.kernel.buffer(first.buffer).scalar;
        let agrees = |value| self.uniformity().value(value) >= Group::Warp(WARP);
        let is_common = !ty.is_half() && agrees(first.index) && agrees(first.allowed);
        let most = if is_common { WARP } else { first.align / ty.bytes() } as usize;
        let operand = |(at, part): (i32, &Part)| {
            let (access, operand) = self.addition(part)?;
            let place = |it: &Access, at| (it.buffer, it.index, it.allowed, it.offset + at);
            (place(access, 0) == place(first, at)).then_some(operand)
        };
        let operands: Vec<_> = (0..).zip(parts).take(most).map_while(operand).collect();
        let count = operands.len();
        if count < most && !is_common || count == 1 && ty.is_half() {
            return 0;
        }
        let bits = |value: Value| self.get(value).to(ty.unsigned()).to(U32);
        let pair = |pair: &[Value]| format!("{} | {} << 16", bits(pair[0]), bits(pair[1]));
        let (lane, place) = (if ty.is_int() { ty.unsigned() } else { ty }, self.atomic_place(first));
        let call = match ty.is_half() {
            true => format!("add_pairs_{ty}(&{place}, {{{}}})", list(operands.chunks(2).map(pair))),
            false => {
                let lanes = list(operands.iter().map(|value| self.held(*value).bitcast(lane).text));
                let function = match is_common {
                    true => "add_across_warp",
                    false if self.usage.is_own(first.index) => "add_word",
                    false => "add_in_warp",
                };
                format!("{function}<{lane}, {count}>(({lane}*)&{place}, {{{{{lanes}}}}})")
            }
        };
        if self.usage.signalling[first.buffer.index()] {
            self.claim();
        }
        self.locate(first.loc);
        self.line_if_allowed(first, call);
        count
    }
}
