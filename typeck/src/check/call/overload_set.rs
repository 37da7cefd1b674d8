//! The functions of one name, indexed so that a call looks only at those that its arguments may suit.

use std::sync::{Arc, OnceLock};

use kern_frontend::names::Namespace;
use kern_grammar::{FileId, Span, ast};
use rustc_hash::{FxHashMap, FxHashSet};

use super::overload::{Argument, ArgumentKind};
use crate::check::items::header::Signature;
use crate::check::names::Qualifier;
use crate::check::scope::Meaning;
use crate::check::{Body, Def};
use crate::types::{Len, Type};
use crate::value::Shared;

/// All that decides which functions a name means.
#[derive(PartialEq, Eq, Hash)]
pub struct Lookup {
    name: Arc<str>,
    module: FileId,
    is_qualified: bool,
    /// The module of a method's receiver.
    home: Option<FileId>,
}

pub struct OverloadSet {
    pub defs: Vec<Shared<Def>>,
    /// The first item of this name that is not a function.
    pub other: Option<Shared<Def>>,
    candidates: OnceLock<Signatures>,
}

pub struct Signatures {
    pub all: Vec<Arc<Signature>>,
    /// The places in `all` of those that have, at some position, a parameter with this tag or with none.
    by_tag: FxHashMap<(usize, Option<Tag>), Vec<usize>>,
}

/// An argument never suits a parameter with another tag. There are only so many types without one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Tag {
    Struct(Span),
    Array(i64),
}

fn tag(ty: &Type) -> Option<Tag> {
    match ty {
        Type::Struct(record) => Some(Tag::Struct(record.name.span)),
        Type::Array(_, Len::Known(len)) => Some(Tag::Array(*len)),
        _ => None,
    }
}

impl OverloadSet {
    pub fn of(defs: Vec<Shared<Def>>) -> OverloadSet {
        OverloadSet { defs, other: None, candidates: OnceLock::new() }
    }
}

impl Signatures {
    fn new(all: Vec<Arc<Signature>>) -> Signatures {
        let mut by_tag: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (place, signature) in all.iter().enumerate() {
            for (position, param) in signature.params.iter().enumerate() {
                by_tag.entry((position, tag(&param.ty))).or_default().push(place);
            }
        }
        Signatures { all, by_tag }
    }

    /// In their order, all that accept a call, and few others.
    pub fn likely(&self, summaries: &[Argument]) -> Vec<Arc<Signature>> {
        let places = |position, tag| self.by_tag.get(&(position, tag)).map_or(&[][..], Vec::as_slice);
        let suited = summaries.iter().enumerate().filter_map(|(position, summary)| match &summary.kind {
            ArgumentKind::Value(ty) if summary.name.is_none() => {
                Some([places(position, Some(tag(ty)?)), places(position, None)])
            }
            _ => None,
        });
        let Some(fewest) = suited.min_by_key(|[tagged, open]| tagged.len() + open.len()) else {
            return self.all.clone();
        };
        let mut places = fewest.concat();
        places.sort_unstable();
        places.into_iter().map(|place| self.all[place].clone()).collect()
    }
}

impl Body<'_> {
    /// The functions that a call may mean, or `None` if one of them failed to parse or import.
    pub fn overload_set(
        &mut self,
        qualifier: &Qualifier,
        name: &ast::Name,
        home: Option<FileId>,
    ) -> Option<Arc<OverloadSet>> {
        let is_nested = self.bindings(name.span).any(|binding| matches!(binding.meaning, Meaning::Item(_)));
        let lookup = match *qualifier {
            Qualifier::None if !is_nested => Some((self.module, false)),
            Qualifier::Module(module) => Some((module, true)),
            _ => None,
        };
        let lookup =
            lookup.map(|(module, is_qualified)| Lookup { name: name.text.clone(), module, is_qualified, home });
        if let Some(known) = lookup.as_ref().and_then(|lookup| self.checker.overload_sets.get(lookup)) {
            return Some(known.clone());
        }
        let mut defs = self.value_defs(qualifier, name)?;
        let in_scope: FxHashSet<_> = defs.iter().cloned().collect();
        let at_home = home.into_iter().flat_map(|home| self.checker.names.exports(home, &name.text, Namespace::Values));
        defs.extend(
            at_home.filter_map(|entry| self.checker.def(entry)).filter(|def| !in_scope.contains(*def)).cloned(),
        );
        let other = defs.iter().find(|def| !def.is_function()).cloned();
        defs.retain(|def| def.is_function());
        let set = Arc::new(OverloadSet { defs, other, candidates: OnceLock::new() });
        self.checker.overload_sets.extend(lookup.map(|lookup| (lookup, set.clone())));
        Some(set)
    }

    /// `None` if the signature of one of them cannot be had.
    pub fn candidates<'s>(&mut self, set: &'s OverloadSet, span: Span) -> Option<&'s Signatures> {
        if let Some(known) = set.candidates.get() {
            return Some(known);
        }
        let all: Vec<_> = set.defs.iter().filter_map(|def| self.signature(def, span)).collect();
        (all.len() == set.defs.len()).then(|| set.candidates.get_or_init(|| Signatures::new(all)))
    }
}
