//! The arguments of one launch, which a line of text describes in full.

use std::collections::BTreeMap;
use std::fmt;

use kern_ir::{Constant, Form, Kernel, ParamKind, Scalar, Signature, Symbol};

use crate::random::Random;

/// What starts the line of a launch in a saved program.
pub const PREFIX: &str = "// launch:";

/// The dimensions and integer parameters by name; `data` seeds the rest, and `skew` misaligns the arrays.
#[derive(Clone, Default)]
pub struct Launch(pub BTreeMap<String, i64>);

pub enum Argument {
    Value(Vec<Constant>),
    Array { shape: Vec<u64>, bytes: Vec<u8> },
    Absent,
}

impl Launch {
    pub fn parse(line: &str) -> Launch {
        let setting =
            |word: &str| word.split_once('=').and_then(|(name, value)| Some((name.to_owned(), value.parse().ok()?)));
        Launch(line.split_whitespace().filter_map(setting).collect())
    }

    /// A launch of a generated kernel: `round` in its sizes or ragged, and with parameters that are `extreme` or small.
    pub fn choose(kernel: &Kernel, random: &mut Random, round: bool, extreme: bool) -> Launch {
        let rank = if let Form::Flat(extents) = &kernel.signature.form { extents.len() } else { 0 };
        let (l, mut m, mut n) = (random.between(1, 3), random.between(1, 9), random.between(1, 40));
        match rank {
            0 if kernel.tile_hints().is_some() => {
                [m, n] = [(); 2].map(|()| if round { 16 * random.between(1, 12) } else { random.between(1, 150) })
            }
            0 => n = random.between(1, 130.max(2 * i64::from(kernel.signature.form.block_size()) + 20)),
            1 if random.percent(12) => n = random.pick(&[1024, 2048]) + random.between(0, 40),
            1 => n = random.between(1, 100),
            _ if random.percent(8) => (m, n) = (random.between(250, 350), random.between(2, 5)),
            _ => m = if round { 8 } else { m },
        }
        if round && n > 5 {
            n = (n + 15) / 16 * 16;
        }
        let mut parameter =
            |least| if extreme && random.percent(65) { random.extreme() } else { random.between(least, 8) };
        let (a, b, c) = (parameter(0), parameter(-3), parameter(-1) as i32);
        let (k, skew) = (4096 + 8 * n, if round { 0 } else { random.between(0, 3) });
        let data = random.between(0, 9999);
        let values = [
            ("l", l),
            ("m", m),
            ("n", n),
            ("k", k),
            ("held.count", n + 3),
            ("a", a),
            ("b", b),
            ("c", c.into()),
            ("zero", 0),
            ("skew", skew),
            ("data", data),
        ];
        Launch(values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    pub fn get(&self, name: &str) -> i64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn with(&self, name: &str, value: i64) -> Launch {
        let mut changed = self.clone();
        changed.0.insert(name.to_owned(), value);
        changed
    }

    /// One for each parameter. An argument's contents depend on its name, so that they stay while a program shrinks.
    pub fn arguments(&self, signature: &Signature) -> Vec<Argument> {
        let mut terms = Vec::new();
        signature.formulas.evaluate(&mut terms, |symbol| match symbol {
            Symbol::Dim(dim) => self.get(&signature.dims[dim as usize]).into(),
            Symbol::Param(param) => self.get(&signature.params[param as usize].name).into(),
            Symbol::Address(_) => 0,
        });
        let argument = |(param, part): (&kern_ir::Param, &kern_ir::interface::Part)| {
            let (ty, seed) = (param.element.scalar, self.get("data") as u64);
            let mut random = Random::named(&param.name, seed);
            let small = ty.is_int() && random.percent(40);
            let mut next = || match () {
                _ if small => Constant::from_int(ty, random.between(0, 9).into()),
                // One NaN would spoil a whole row of a product.
                _ if param.name.starts_with("tame") && ty.is_float() => {
                    Constant::from_float(ty, random.between(-999, 999) as f64 / (97 << random.below(6)) as f64)
                }
                _ => random.scalar(ty),
            };
            match (&param.kind, self.0.get(&param.name)) {
                _ if part.is_absent || part.alias_of.is_some() => Argument::Absent,
                (ParamKind::Value { .. }, Some(&given)) => {
                    Argument::Value(vec![Constant::from_int(Scalar::I64, given.into()).cast(ty)])
                }
                (ParamKind::Value { .. }, None) => {
                    Argument::Value((0..param.element.count()).map(|_| next()).collect())
                }
                (ParamKind::Array { shape, .. }, _) => {
                    let outer = shape.terms().iter().map(|term| terms[term.index()].unwrap_or(0).max(0) as u64);
                    let shape: Vec<_> = outer.chain(param.element.shape.iter().map(|&len| len.into())).collect();
                    let (count, size) = (shape.iter().product::<u64>() as usize, ty.bytes() as usize);
                    // Contents repeat at a prime distance, which no stride shares.
                    let period: Vec<_> =
                        (0..count.min(251)).flat_map(|_| next().bits.to_le_bytes().into_iter().take(size)).collect();
                    let mut bytes = period.repeat(count.div_ceil(251));
                    bytes.truncate(count * size);
                    Argument::Array { shape, bytes }
                }
            }
        };
        signature.params.iter().zip(&signature.interface().parts).map(argument).collect()
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(PREFIX)?;
        self.0.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}
