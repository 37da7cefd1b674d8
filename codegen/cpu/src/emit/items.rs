//! A tile kernel's loops over items. Its one thread has a gang of one lane, which such a loop widens.

use kern_ir::{For, Scalar, Stmt};
use kern_opt::cpu::Items;

use super::Emitter;
use super::control::Key;
use crate::simd::{Lane, Lanes, Range};
use crate::vir::{Binary, Compare, Type};

impl Emitter<'_> {
    /// Runs whole gangs of two vectors in a loop, and then the rest as one narrower gang.
    pub(super) fn emit_items(&mut self, stmt: &Stmt, counted: &For, items: Items, count: usize) {
        let (ty, width) = (self.kernel.type_of(counted.counter), 2 * self.code.isa.bytes() / items.bytes as usize);
        let whole = count / width * width;
        if whole > width {
            let (header, zero) = (self.code.new_block(), self.code.literal(Type::of(ty), 0));
            self.code.jump(header, &[zero]);
            self.code.block = header;
            let first = self.code.parameter(header, Type::of(ty));
            self.code.assume(first, Range::new(0, (whole - width) as i128, width.trailing_zeros()));
            self.items_gang(stmt, counted, items, Lanes::counting(ty, Lane::Scalar(first, 0), width));
            let (next, end) =
                (self.code.arith_with(Binary::Add, first, width as i64), self.code.literal(Type::of(ty), whole as u64));
            let more = self.code.compare(Compare::Ne, next, end);
            self.code.repeat_if(more, header, &[next]);
        } else if whole > 0 {
            self.items_gang(stmt, counted, items, Lanes::counting(ty, Lane::Const(0), width));
        }
        if whole < count {
            self.items_gang(stmt, counted, items, Lanes::counting(ty, Lane::Const(whole as u64), count - whole));
        }
    }

    fn items_gang(&mut self, stmt: &Stmt, counted: &For, items: Items, counter: Lanes) {
        let (outer, thread, frames) = (self.state.clone(), self.gang.clone(), std::mem::take(&mut self.frames));
        self.gang.width = counter.width();
        self.gang.position = self.uniform(Scalar::I64, Lane::Const(0));
        self.state.retain(|key, _| matches!(key, Key::Var(_)));
        self.state.values_mut().for_each(|lanes| *lanes = lanes.spread_to(counter.width()));
        self.state.insert(Key::Mask, self.uniform(Scalar::Bool, Lane::TRUE));
        self.code.casts_fit = items.casts_fit;
        self.define(counted.counter, counter);
        self.scope_of(stmt, None, |this, _| this.block(&counted.body));
        if !self.is_reachable {
            self.code.block = self.code.new_block();
        }
        (self.state, self.gang, self.frames, self.is_reachable) = (outer, thread, frames, true);
        self.code.casts_fit = false;
    }
}
