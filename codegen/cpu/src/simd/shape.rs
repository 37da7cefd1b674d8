//! The registers that carry a value where paths meet, or through memory.

use kern_ir::Scalar;

use super::lanes::{intern, is_affine, scalar_limit};
use super::{Code, Lane, Lanes, Range};
use crate::vir::{Block, Isa, Type, Value};

/// Lanes that name their registers by number.
#[derive(Clone, Debug)]
pub struct Shape {
    isa: Isa,
    ty: Scalar,
    slots: Vec<Carrier>,
    /// How many registers there are: all vectors, or all scalars.
    count: usize,
    in_vectors: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Carrier {
    /// Dead or constant on every path.
    Fixed(Lane),
    Scalar(usize, i64),
    Item(usize, u8),
}

/// A register that no code has.
fn imagined(number: usize) -> Value {
    Value(u32::MAX - 1 - number as u32)
}

impl Lanes {
    /// The same pattern on another base, as a variable may have after it is assigned.
    pub fn reassigned(&self) -> Lanes {
        let moved =
            |&lane: &Lane| if lane == Lane::Dead { lane } else { Lane::Scalar(imagined(64), lane.split(self.ty).1) };
        Lanes::new(self.ty, self.each.iter().map(moved))
    }

    /// Lanes that have nothing in common.
    pub fn scattered(&self) -> Lanes {
        Lanes::new(self.ty, (0..self.width()).map(|i| Lane::Item(imagined(i), 0)))
    }
}

impl Shape {
    /// The cheapest shape that all these fit.
    pub fn of(isa: Isa, versions: &[&Lanes]) -> Shape {
        let (ty, width) = (versions[0].ty, versions[0].width());
        let live = |i: usize| versions.iter().map(move |lanes| lanes.each[i]).filter(|&lane| lane != Lane::Dead);
        let fixed = |i: usize| match live(i).next() {
            Some(first @ Lane::Const(_)) => live(i).all(|lane| lane == first).then_some(Carrier::Fixed(first)),
            first => first.is_none().then_some(Carrier::Fixed(Lane::Dead)),
        };
        let mut classes = Vec::new();
        let in_scalar = |i: usize| {
            fixed(i).or_else(|| {
                let has_item = live(i).any(|lane| matches!(lane, Lane::Item(..)));
                let offset = if has_item { 0 } else { live(i).next()?.split(ty).1 };
                let bases: Vec<_> =
                    versions.iter().map(|lanes| lanes.each[i].plus(ty, offset.wrapping_neg())).collect();
                let class = intern(&mut classes, bases);
                (class < if has_item { 1 } else { scalar_limit(ty, width) }).then_some(Carrier::Scalar(class, offset))
            })
        };
        if let Some(slots) = (0..width).map(in_scalar).collect() {
            return Shape { isa, ty, slots, count: classes.len(), in_vectors: false };
        }
        let (size, mut chunks) = (isa.per_vector(ty), Vec::new());
        let in_vector =
            |i: usize| fixed(i).unwrap_or_else(|| Carrier::Item(intern(&mut chunks, i / size), (i % size) as u8));
        let slots = (0..width).map(in_vector).collect();
        Shape { isa, ty, slots, count: chunks.len(), in_vectors: true }
    }

    /// The cheapest shape that fits all that this one does, and `lanes` too.
    pub fn widened(&self, lanes: &Lanes) -> Shape {
        Shape::of(self.isa, &[&self.example(), lanes])
    }

    /// Lanes that need this shape.
    pub fn example(&self) -> Lanes {
        self.lanes(&(0..self.count).map(imagined).collect::<Vec<_>>())
    }

    pub fn registers(&self) -> impl Iterator<Item = Type> + use<> {
        std::iter::repeat_n(if self.in_vectors { self.isa.vector(self.ty) } else { Type::of(self.ty) }, self.count)
    }

    /// The value that these registers carry.
    pub fn lanes(&self, registers: &[Value]) -> Lanes {
        let lane = |slot: &Carrier| match *slot {
            Carrier::Fixed(lane) => lane,
            Carrier::Scalar(class, offset) => Lane::Scalar(registers[class], offset),
            Carrier::Item(chunk, item) => Lane::Item(registers[chunk], item),
        };
        Lanes::new(self.ty, self.slots.iter().map(lane))
    }

    /// The lanes that go into each register, unless `lanes` do not fit.
    fn contents(&self, lanes: &Lanes) -> Option<Vec<Vec<Lane>>> {
        let mut contents =
            vec![vec![Lane::Dead; if self.in_vectors { self.isa.per_vector(self.ty) } else { 1 }]; self.count];
        for (&slot, &lane) in self.slots.iter().zip(lanes.each.iter()).filter(|(_, lane)| **lane != Lane::Dead) {
            match slot {
                Carrier::Fixed(fixed) if fixed == lane => {}
                Carrier::Fixed(_) => return None,
                Carrier::Scalar(_, offset) if offset != 0 && matches!(lane, Lane::Item(..)) => return None,
                Carrier::Scalar(class, offset) => {
                    let base = lane.plus(self.ty, offset.wrapping_neg());
                    if ![Lane::Dead, base].contains(&std::mem::replace(&mut contents[class][0], base)) {
                        return None;
                    }
                }
                Carrier::Item(chunk, item) => contents[chunk][usize::from(item)] = lane,
            }
        }
        Some(contents)
    }

    pub fn fits(&self, lanes: &Lanes) -> bool {
        self.contents(lanes).is_some()
    }
}

impl Code {
    /// Puts lanes into the registers of a shape that they fit.
    pub fn carry(&mut self, shape: &Shape, lanes: &Lanes) -> Vec<Value> {
        let contents = shape.contents(lanes).unwrap_or_else(|| vec![vec![Lane::Dead]; shape.count]);
        let fill = |lanes: Vec<Lane>| match shape.in_vectors {
            true => self.pack(shape.ty, &lanes),
            false => self.scalar(shape.ty, lanes[0]),
        };
        contents.into_iter().map(fill).collect()
    }

    /// What is known of each register that carries one of these versions; nothing, unless they are integer scalars.
    pub fn carried_ranges(&self, shape: &Shape, versions: &[&Lanes]) -> Vec<Range> {
        if shape.in_vectors || !is_affine(shape.ty) {
            return Vec::new();
        }
        let contents: Vec<_> = versions.iter().filter_map(|lanes| shape.contents(lanes)).collect();
        let range =
            |class: usize| contents.iter().map(|version| self.range(shape.ty, version[class][0])).reduce(Range::union);
        (0..shape.count).filter_map(range).collect()
    }

    /// Gives `block` the parameters of a shape.
    pub fn parameters(&mut self, block: Block, shape: &Shape) -> Vec<Value> {
        shape.registers().map(|ty| self.parameter(block, ty)).collect()
    }

    /// Ends each open block with a jump to a new one, and gives the values that they bring, as they are there.
    pub fn merge(&mut self, paths: Vec<(Block, Vec<Lanes>)>) -> Vec<Lanes> {
        if let [(block, values)] = &paths[..]
            && self.func[*block].is_cold == self.cold
        {
            self.block = *block;
            return values.clone();
        }
        let target = self.new_block();
        let mut arguments = vec![Vec::new(); paths.len()];
        let merge_one = |i: usize| {
            let versions: Vec<_> = paths.iter().map(|(_, values)| &values[i]).collect();
            if versions.iter().all(|&lanes| lanes == versions[0]) {
                return versions[0].clone();
            }
            let shape = Shape::of(self.isa, &versions);
            for ((block, values), arguments) in paths.iter().zip(&mut arguments) {
                self.block = *block;
                arguments.extend(self.carry(&shape, &values[i]));
            }
            let registers = self.parameters(target, &shape);
            registers
                .iter()
                .zip(self.carried_ranges(&shape, &versions))
                .for_each(|(&to, range)| self.assume(to, range));
            shape.lanes(&registers)
        };
        let merged = (0..paths[0].1.len()).map(merge_one).collect();
        for ((block, _), arguments) in paths.iter().zip(arguments) {
            self.block = *block;
            self.jump(target, &arguments);
        }
        self.block = target;
        merged
    }

    /// Computes values in the `usual` way if a flag is true, and else in cold code.
    pub fn if_likely(
        &mut self,
        flag: Lane,
        usual: impl FnOnce(&mut Code) -> Vec<Lanes>,
        unusual: impl FnOnce(&mut Code) -> Vec<Lanes>,
    ) -> Vec<Lanes> {
        if let Lane::Const(holds) = flag {
            return if holds != 0 { usual(self) } else { unusual(self) };
        }
        let (yes, no) = (self.new_block(), self.cold_block());
        self.branch_on(flag, yes, no);
        self.block = yes;
        let values = usual(self);
        let first = (std::mem::replace(&mut self.block, no), values);
        let was_cold = std::mem::replace(&mut self.cold, true);
        let values = unusual(self);
        self.cold = was_cold;
        self.merge(vec![first, (self.block, values)])
    }
}
