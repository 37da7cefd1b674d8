//! Sample launches, on which a clause is tried before it joins the guard.
//!
//! They decide nothing about safety, since the launcher evaluates each clause. They keep out of the guard what real
//! launches would often falsify: those would lose the fast entry, where they could have kept one check.

use kern_ir::{BinaryOp, Symbol, arith};

use super::linear::Linear;
use super::prover::Kind;
use crate::Launch;

/// The first three are large and ragged. Then come a small one, and three whose dimensions are round and equal.
pub const PROBES: usize = 7;
const LARGE: usize = 3;

/// A value in each probe, where it has one.
pub type Probed = [Option<i128>; PROBES];

/// Which unproven inequalities a proof may hand to the guard, by the probes that they must hold in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Speculation {
    /// None.
    Never,
    /// Those that hold in every probe. For a check under a condition, which a valid launch may never reach.
    Usual,
    /// Those that hold in the large probes. For narrowing, since a small launch loses little in the general entry.
    Large,
    /// Those that hold in any probe. For a check that every launch reaches: where the clause fails, so does the launch.
    Possible,
}

impl Speculation {
    pub fn accepts(self, probed: &Probed) -> bool {
        let holds = |value: &Option<i128>| value.is_some_and(|value| value >= 0);
        match self {
            Speculation::Never => false,
            Speculation::Usual => probed.iter().all(holds),
            Speculation::Large => probed[..LARGE].iter().all(holds),
            Speculation::Possible => probed.iter().any(holds),
        }
    }
}

/// What a symbol is to a launch.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A length, of arrays with this many dimensions at most. The number tells it from the others.
    Length { rank: u32, number: u32 },
    /// A parameter that leads to an index, such as an offset or a stride.
    Offset,
    /// Any other, such as a seed, whose greatest value is given.
    Wild(i128),
}

/// The launches that an entry is meant for.
#[derive(Clone, Copy)]
pub enum Probes<'a> {
    /// The largest array has about a billion elements.
    Usual,
    /// It has 64 times as many.
    Huge,
    /// Those that are like this one, which stands for all the probes.
    Like(Launch<'a>),
}

impl Probes<'_> {
    pub fn of_symbol(self, symbol: Symbol, role: Role) -> Probed {
        let values = match (role, self) {
            (Role::Wild(greatest), _) => [greatest, 1, 7, 2, 1, 4096, 64].map(|value| value.min(greatest)),
            (_, Probes::Like(launch)) => [launch.symbol(symbol); PROBES],
            (Role::Length { rank, number }, _) => {
                let bits = if matches!(self, Probes::Huge) { 36 } else { 30 };
                let (side, number) = (1i128 << (bits / rank.max(1)).max(1), i128::from(number));
                let apart = |step: i128| (side - 1 - step * (side / 64).max(1) * 2).max(3);
                [apart(number % 8), apart(7 - number % 8), apart(number % 2 * 24), 5 + number, 4096, 4096, 4096]
            }
            (Role::Offset, _) => [3, 1, 7, 2, 1, 4096, 64],
        };
        values.map(Some)
    }
}

/// The values of an atom that the launcher can compute. A symbol's are set apart from this.
pub fn compute(kind: &Kind, probed: impl Fn(&Linear) -> Probed) -> Probed {
    let operands: Vec<_> = kind.operands().into_iter().map(probed).collect();
    std::array::from_fn(|probe| {
        let (a, b) = (operands.first()?[probe]?, operands.last()?[probe]?);
        match *kind {
            Kind::Product(..) => a.checked_mul(b),
            Kind::Floor(_, divisor) => Some(a.div_euclid(divisor)),
            Kind::Remainder(_, divisor) => Some(a.rem_euclid(divisor)),
            Kind::Binary(BinaryOp::Div, ..) => a.checked_div(b),
            Kind::Binary(BinaryOp::Rem, ..) => a.checked_rem(b),
            Kind::Binary(BinaryOp::Min, ..) => Some(a.min(b)),
            Kind::Binary(BinaryOp::Max, ..) => Some(a.max(b)),
            Kind::DivCeil(..) => arith::div_ceil(a, b),
            Kind::Binary(..)
            | Kind::Symbol(_)
            | Kind::Input(_)
            | Kind::Opaque(_)
            | Kind::Counter(..)
            | Kind::Select(..) => None,
        }
    })
}
