//! The accesses of wide vectors, which leave idle lanes out: masked ones, gathers and scatters.

use kern_ir::Scalar;

use super::access::Address;
use super::{BufferView, Code, Lane, Lanes};
use crate::vir::{Binary, Op, Value};

/// A gather of fewer lanes than this is slower than their loads.
const FEWEST_GATHERED: usize = 4;

impl Code {
    /// Where each vector of the gang starts, if its lanes' places follow each other and it can be masked.
    pub(super) fn masked_runs(
        &self,
        memory: BufferView,
        index: &Lanes,
        places: &[Option<Address>],
        count: usize,
    ) -> Option<Vec<Option<Address>>> {
        // The places count from a lane that may be idle, and whose `u32` may have wrapped.
        if count > 1 || !self.isa.masks(memory.scalar) || index.ty == Scalar::U32 {
            return None;
        }
        let run = |places: &[Option<Address>]| {
            let mut starts = places.iter().zip(0..).filter_map(|(place, i)| place.map(|(base, at)| (base, at - i)));
            let first = starts.next();
            starts.all(|start| Some(start) == first).then_some(first)
        };
        places.chunks(self.isa.per_vector(memory.scalar)).map(run).collect()
    }

    pub(super) fn read_masked(&mut self, memory: BufferView, runs: &[Option<Address>], mask: &Lanes) -> Lanes {
        let (ty, mut each) = (self.isa.vector(memory.scalar), Vec::new());
        for (run, flags) in runs.iter().zip(mask.each.chunks(ty.count)) {
            let vector = run.map(|(base, at)| {
                let operands = [self.base_address(memory, base), self.mask(ty.condition(), flags)];
                self.op(Op::MaskedLoad(memory.place(at)), ty, &operands)
            });
            each.extend((0..flags.len() as u8).map(|i| vector.map_or(Lane::Dead, |vector| Lane::Item(vector, i))));
        }
        Lanes::new(memory.scalar, each).under(mask)
    }

    pub(super) fn write_masked(&mut self, memory: BufferView, runs: &[Option<Address>], value: &Lanes, mask: &Lanes) {
        let ty = self.isa.vector(memory.scalar);
        for ((run, flags), lanes) in runs.iter().zip(mask.each.chunks(ty.count)).zip(value.each.chunks(ty.count)) {
            let Some((base, at)) = *run else { continue };
            let operands =
                [self.base_address(memory, base), self.mask(ty.condition(), flags), self.pack(memory.scalar, lanes)];
            self.effect(Op::MaskedStore(memory.place(at)), &operands);
        }
    }

    pub(super) fn can_gather(&self, memory: BufferView, index: &Lanes) -> bool {
        self.isa.gathers(memory.scalar)
            && index.each.iter().filter(|&&lane| lane != Lane::Dead).count() >= FEWEST_GATHERED
    }

    /// Reads `count` neighbouring scalars for each active lane.
    pub(super) fn gather_items(&mut self, memory: BufferView, index: &Lanes, count: usize, mask: &Lanes) -> Vec<Lanes> {
        let (ty, parts) = (self.isa.vector(memory.scalar), self.indexed(memory, index, mask));
        let item = |item: i64| {
            let mut each = vec![Lane::Dead; index.width()];
            for (lanes, operands) in &parts {
                let vector = self.op(Op::Gather(memory.place(item)), ty, operands);
                lanes.clone().zip(0..).for_each(|(lane, i)| each[lane] = Lane::Item(vector, i));
            }
            Lanes::new(memory.scalar, each).under(mask)
        };
        (0..count as i64).map(item).collect()
    }

    pub(super) fn scatter_items(&mut self, memory: BufferView, index: &Lanes, value: &Lanes, mask: &Lanes) {
        for (lanes, [address, mask, index]) in self.indexed(memory, index, mask) {
            let value = self.pack(memory.scalar, &value.each[lanes]);
            self.effect(Op::Scatter(memory.place(0)), &[address, mask, index, value]);
        }
    }

    /// The lanes of each gather or scatter, with its address, mask and indices.
    fn indexed(
        &mut self,
        memory: BufferView,
        index: &Lanes,
        mask: &Lanes,
    ) -> Vec<(std::ops::Range<usize>, [Value; 3])> {
        let index =
            self.cast(index, if index.ty == Scalar::I32 || index.ty.bits() < 32 { Scalar::I32 } else { Scalar::I64 });
        let ty = self.isa.vector(memory.scalar);
        let size = ty.count.min(self.isa.per_vector(index.ty));
        let address = self.arith_with(Binary::Add, memory.address, memory.start * i64::from(memory.scalar.bytes()));
        let parts = (0..index.width()).step_by(size).map(|first| first..index.width().min(first + size));
        let busy = parts.filter(|lanes| !mask.each[lanes.clone()].iter().all(|lane| lane.is_off()));
        busy.map(|lanes| {
            let flags = self.mask(ty.condition(), &mask.each[lanes.clone()]);
            (lanes.clone(), [address, flags, self.pack(index.ty, &index.each[lanes])])
        })
        .collect()
    }
}
