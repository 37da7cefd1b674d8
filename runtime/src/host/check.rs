//! What a launch requires, and how it words each refusal. The interpreter and C add the values that they know.

use std::borrow::Cow;

use kern_ir::{Param, ParamKind, Term};

use super::{Footprint, HostArray, HostProgram};
use crate::{Array, Error, Result, shape_text};

/// A requirement on the value of a term.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TermCheck {
    pub term: Term,
    pub subject: Subject,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Requires,
    Dimension { array: usize },
    Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TermRule {
    HasValue,
    NotNegative,
    NotFalse,
}

/// A requirement on where an array lies. One without elements, or without an address as yet, meets all of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AddressCheck {
    pub array: usize,
    pub rule: AddressRule,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum AddressRule {
    NonNull,
    Aligned,
    /// It shares no byte with any of its [rivals](AddressCheck::rivals).
    Disjoint,
}

impl TermRule {
    pub fn holds(self, value: Option<i128>) -> bool {
        match self {
            TermRule::HasValue => value.is_some(),
            TermRule::NotNegative => value.is_none_or(|value| value >= 0),
            TermRule::NotFalse => value != Some(0),
        }
    }
}

impl TermCheck {
    pub fn rules(self) -> [TermRule; 2] {
        match self.subject {
            Subject::Requires => [TermRule::HasValue, TermRule::NotFalse],
            Subject::Dimension { .. } | Subject::Extent => [TermRule::HasValue, TermRule::NotNegative],
        }
    }

    pub fn broken_rule(self, value: Option<i128>) -> Option<TermRule> {
        self.rules().into_iter().find(|rule| !rule.holds(value))
    }

    pub fn refusal(self, program: &HostProgram, rule: TermRule) -> String {
        let (key, term) = (&program.signature.key, program.signature.term_text(self.term));
        let problem = match rule {
            TermRule::HasValue => "overflows or divides by zero",
            TermRule::NotNegative => "is negative",
            TermRule::NotFalse => "is false",
        };
        match self.subject {
            Subject::Requires => format!("`{key}` requires `{term}`, which {problem}"),
            Subject::Extent => format!("an extent of `{key}`, `{term}`, {problem}"),
            Subject::Dimension { array } => {
                format!("a dimension of `{}`, `{term}`, {problem}", program.param_of(array).name)
            }
        }
    }
}

impl AddressCheck {
    /// Those of the first `among` arrays that this one may not overlap: the others, where either is written.
    pub fn rivals(self, arrays: &[HostArray], among: usize) -> impl Iterator<Item = usize> {
        let is_writable = arrays[self.array].is_writable;
        let others = (0..among).filter(move |&other| other != self.array && arrays[other].is_passed);
        others.filter(move |&other| is_writable || arrays[other].is_writable)
    }

    /// If it fails, the array that is in the way, or else its own. `span` gives an array's address and size.
    /// `footprints` has that of each array with strides.
    #[inline]
    pub fn offender(
        self,
        arrays: &[HostArray],
        among: usize,
        span: impl Fn(usize) -> (u64, u64),
        footprints: &[(usize, Footprint)],
    ) -> Option<usize> {
        let (address, bytes @ 1..) = span(self.array) else { return None };
        match self.rule {
            AddressRule::NonNull => (address == 0).then_some(self.array),
            AddressRule::Aligned => (address & (arrays[self.array].align - 1) != 0).then_some(self.array),
            AddressRule::Disjoint => self.rivals(arrays, among).find(|&other| {
                let (start, size) = span(other);
                size > 0
                    && (if start <= address { address - start < size } else { start - address < bytes })
                    && interlock([(self.array, address, bytes), (other, start, size)], footprints)
            }),
        }
    }

    pub fn refusal(self, program: &HostProgram, offender: usize) -> String {
        let HostArray { param, align, .. } = program.arrays[self.array];
        match self.rule {
            AddressRule::NonNull => program.null_refusal(param),
            AddressRule::Aligned => program.refusal(param, &format!("its address is not aligned to {align} bytes")),
            AddressRule::Disjoint => overlap_refusal(program.param_of(self.array), program.param_of(offender)),
        }
    }
}

/// Whether two arrays whose spans overlap, each with its address and size, also share a byte.
#[cold]
fn interlock(pair: [(usize, u64, u64); 2], footprints: &[(usize, Footprint)]) -> bool {
    let footprint = |(array, _, bytes): (usize, u64, u64)| {
        let own = footprints.iter().find(|(own, _)| *own == array).map(|(_, footprint)| Cow::Borrowed(footprint));
        own.or_else(|| Footprint::new(bytes, &[], &[]).map(Cow::Owned))
    };
    let distance = i128::from(pair[1].1) - i128::from(pair[0].1);
    footprint(pair[0]).zip(footprint(pair[1])).is_none_or(|(first, second)| first.meets(&second, distance))
}

fn overlap_refusal(array: &Param, rival: &Param) -> String {
    let (writable, other) = if array.is_writable() { (array, rival) } else { (rival, array) };
    format!("`{}` is writable, so it may not overlap `{}`", writable.name, other.name)
}

/// For those who turn their own values into [arguments](crate::Argument).
impl HostProgram {
    /// Blames a parameter's argument. `problem` follows "but", as in `got a list`.
    #[cold]
    pub fn refuse(&self, param: usize, problem: &str) -> Error {
        Error::Usage(self.refusal(param, problem))
    }

    /// Whether a launch must be given this parameter, since it has no default and is no output.
    pub fn is_required(&self, param: usize) -> bool {
        let own = &self.signature.params[param];
        self.is_passed(param) && !own.is_out() && !matches!(own.kind, ParamKind::Value { default: Some(_) })
    }

    /// Refuses a launch without a [required](HostProgram::is_required) argument.
    pub fn refuse_absent(&self, param: usize) -> Error {
        self.refuse(param, "it was not given")
    }

    /// Refuses numbers for a value parameter unless they have its shape.
    pub fn check_value_shape(&self, param: usize, shape: &[u64]) -> Result<()> {
        let wanted = self.signature.params[param].element.shape.iter().map(|&len| u64::from(len));
        match shape {
            _ if wanted.eq(shape.iter().copied()) => Ok(()),
            [] => Err(self.refuse(param, "got one number")),
            _ => Err(self.refuse(param, &format!("got the shape {}", shape_text(shape)))),
        }
    }

    /// Refuses an array unless it has its parameter's type and rank.
    pub(crate) fn check_type(&self, param: usize, array: Array) -> Result<()> {
        let (element, part) = (&self.elements[param], &self.interface.parts[param]);
        let refuse = |problem: &str| Err(self.refuse(param, problem));
        if array.scalar != element.scalar {
            return refuse(&format!("got an array of `{}`", array.scalar));
        }
        if self.signature.params[param].is_writable() && !array.writable {
            return refuse("got a read-only array");
        }
        let (inner, got) = (&element.shape, array.shape.len());
        let rank = inner.len() + part.lengths.len() - usize::from(part.has_leading_axes);
        if got < rank || (got > rank && !part.has_leading_axes) {
            return refuse(&format!("got the shape {}, of rank {got} and not {rank}", shape_text(array.shape)));
        }
        if !array.shape[got - inner.len()..].iter().copied().eq(inner.iter().map(|&len| u64::from(len))) {
            return refuse(&format!("got the shape {}, which does not end in {inner:?}", shape_text(array.shape)));
        }
        Ok(())
    }

    /// The parameters that an array may not overlap.
    pub(crate) fn rivals(&self, param: usize) -> impl Iterator<Item = usize> {
        let rivals = self.disjoint(param).into_iter().flat_map(|check| check.rivals(&self.arrays, self.arrays.len()));
        rivals.map(|other| self.arrays[other].param)
    }

    /// Refuses an array that overlaps one of its [rivals](HostProgram::rivals).
    pub(crate) fn refuse_overlap(&self, param: usize, rival: usize) -> Error {
        let [own, rival] = [param, rival].map(|param| &self.signature.params[param]);
        Error::Usage(overlap_refusal(own, rival))
    }

    fn disjoint(&self, param: usize) -> Option<AddressCheck> {
        self.array_of(param).map(|array| AddressCheck { array, rule: AddressRule::Disjoint })
    }

    pub(crate) fn refusal(&self, param: usize, problem: &str) -> String {
        let param = &self.signature.params[param];
        format!("`{}` must be `{}`, but {problem}", param.name, self.signature.type_text(param))
    }

    pub(crate) fn repeat_refusal(&self, param: usize) -> String {
        format!("`{}` is writable, so its elements may not overlap each other", self.signature.params[param].name)
    }

    pub(crate) fn span_refusal(&self, param: usize) -> String {
        self.refusal(param, "its strides lead outside all memory")
    }

    pub(crate) fn null_refusal(&self, param: usize) -> String {
        self.refusal(param, "got a null pointer")
    }

    pub(crate) fn size_refusal(&self, param: usize, shape: Option<&[u64]>) -> String {
        let shape = shape.map_or("its shape".to_owned(), |shape| format!("the shape {}", shape_text(shape)));
        self.refusal(param, &format!("the size of {shape} overflows"))
    }

    pub(crate) fn count_refusal(&self, extents: Option<&[i64]>) -> String {
        let extents = extents.map_or(String::new(), |extents| format!(", {extents:?},"));
        format!("the product of the extents of `{}`{extents} overflows", self.signature.key)
    }
}
