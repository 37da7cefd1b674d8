//! A reduction's tree. Each round makes a tile half as long, so that its items stay neighbours.

use kern_ir::BinaryOp;
use kern_ir::tile::{Function, Tile};

use super::loops::{Loops, Recipes};

impl Loops {
    pub fn reduce(&mut self, to: Tile, mut from: Tile, axis: usize, function: &Function) {
        let (ty, recipes) = (self.scalar(to), Recipes::default());
        if from.shape[axis] == 1 {
            return self.fill(to, from, &recipes);
        }
        // Item `i` of the next tile joins the items `step * i` and `step * i + distance`, if the second is there.
        let (mut step, mut distance, mut len) = (2, 1, from.shape[axis].div_ceil(2));
        loop {
            let (joined, mut shape) = ((from.shape[axis] - distance).div_ceil(step), from.shape);
            shape[axis] = len;
            let next = if len == 1 { to } else { self.b.new_tile(ty, shape) };
            for (first, count) in [(0, joined), (joined, len - joined)].into_iter().filter(|&(_, count)| count > 0) {
                shape[axis] = count;
                self.for_items(shape, &recipes, |this, at| {
                    let mut place = at.place;
                    place[axis] = this.b.plus(place[axis], first.into());
                    let index = this.linear(place[0], next.shape[1], place[1]);
                    place[axis] = this.b.with(BinaryOp::Mul, place[axis], step.into());
                    let mut value = this.read_at(from, place);
                    if first < joined {
                        place[axis] = this.b.plus(place[axis], distance.into());
                        let other = this.read_at(from, place);
                        value = this.call(function, &[value, other]).unwrap_or(value);
                    }
                    this.set(next, index, 0, value);
                });
            }
            if len == 1 {
                return;
            }
            (from, step, distance) = (next, 1, len.next_power_of_two() / 2);
            len = distance;
        }
    }
}
