//! What an editor needs to know about a checked program.

mod generalise;
mod selectors;

use std::sync::Arc;

use kern_frontend::names::NameKind;
use kern_grammar::{FileId, Span, ast};
use rustc_hash::FxHashMap;
pub use selectors::selectors;

use crate::check::Signature;
use crate::types::Type;
use crate::value::Value;

/// The names and expressions of the user's files.
#[derive(Default)]
pub struct Index {
    /// Each declared or used name, by [`NameUse::key`]. A generic body is recorded once.
    pub names: FxHashMap<(Span, bool), NameUse>,
    /// The type of each expression; `None` if it differs among instances.
    pub types: FxHashMap<Span, Option<Type>>,
    /// For each `a.name`, by the span of `name`.
    pub receivers: FxHashMap<Span, Receiver>,
    /// For each positional argument of a resolved call: its span, and its parameter's name.
    pub arguments: Vec<(Span, Arc<str>)>,
    /// Of each top-level function, by the span of its name.
    pub(crate) signatures: FxHashMap<Span, Arc<Signature>>,
}

#[derive(Clone, Debug)]
pub struct NameUse {
    pub span: Span,
    /// The name in its declaration: the chosen overload, for a call. A module's is the empty span at its start.
    /// A built-in has none.
    pub definition: Option<Span>,
    pub kind: NameKind,
    /// The type of a value or field. A part that differs among instances is a generic's name, or unknown.
    pub ty: Option<Type>,
    /// A constant's value, if it is the same in every instance.
    pub value: Option<Value>,
}

/// What stands before a `.`, in the first instance that got there.
pub struct Receiver {
    pub ty: Type,
    /// The module in which its methods are also looked up.
    pub home: Option<FileId>,
}

impl NameUse {
    /// It sorts as the text does. The shorthand `Point { x }` is a field, and then a value.
    pub fn key(&self) -> (Span, bool) {
        (self.span, self.kind != NameKind::Field)
    }

    /// Its type, if anything is known of that.
    pub fn known_type(&self) -> Option<&Type> {
        self.ty.as_ref().filter(|ty| !ty.is_unknown())
    }
}

impl Receiver {
    /// Its fields, with their types.
    pub fn fields(&self) -> Vec<(String, &Type)> {
        let types = self.ty.fields();
        let ty = |at: usize| if let Type::Array(item, _) = &self.ty { &**item } else { types[at] };
        self.ty.field_names().into_iter().enumerate().map(|(at, name)| (name, ty(at))).collect()
    }
}

impl Index {
    /// Whether a top-level function may be called as a method of this type, for some other arguments.
    pub fn is_method_of(&self, function: &ast::Item, receiver: &Type) -> bool {
        let Some(signature) = self.signatures.get(&function.name_span()) else { return false };
        signature.params.first().is_some_and(|first| may_take(signature, &first.ty, receiver))
    }
}

/// The arguments of generic types are not compared.
fn may_take(signature: &Signature, pattern: &Type, ty: &Type) -> bool {
    match (pattern, ty) {
        _ if ty.suppresses_errors() => true,
        (Type::Param(at), _) => signature.bound_of(*at).admits(&ty.defaulted()),
        (Type::Array(pattern, wanted), Type::Array(item, len)) => {
            // The item of a generic body's array may be any type, and a literal may become one.
            wanted.known().zip(len.known()).is_none_or(|(wanted, len)| wanted == len)
                && (item.is_stand_in() || item.is_untyped() || may_take(signature, pattern, item))
        }
        (Type::Tile(pattern, _), Type::Tile(item, _)) => may_take(signature, pattern, item),
        (Type::Struct(pattern), Type::Struct(record)) => pattern.name.span == record.name.span,
        (Type::Memory(_), Type::Memory(_)) | (Type::Tuple(_), Type::Tuple(_)) | (Type::Warp(_), Type::Warp(_)) => true,
        _ => *pattern == ty.defaulted(),
    }
}
