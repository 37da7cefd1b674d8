//! Anti-unification: one type that says what two instances of a generic body have in common.
//!
//! With `T = f64`, the types `[f32; 4]` and `[f64; 8]` give `[T; _]`.

use std::sync::Arc;

use kern_grammar::ast;

use crate::types::{FunctionType, GenericArg, Len, Memory, Struct, Type};
use crate::value::Value;

impl Type {
    /// This is the type in earlier instances, and `own` the type in one that has these `generics`.
    pub(crate) fn generalised(&self, own: &Type, generics: &[(&ast::Name, &Type)]) -> Type {
        if self == own || self.is_stand_in() {
            return self.clone();
        }
        if let Some((name, _)) = generics.iter().find(|(_, ty)| *ty == own) {
            return Type::stand_in(name);
        }
        let one = |a: &Type, b: &Type| a.generalised(b, generics);
        let all = |a: &[Type], b: &[Type]| a.iter().zip(b).map(|(a, b)| one(a, b)).collect::<Vec<_>>();
        let len = |a: &Len, b: &Len| if a == b { *a } else { Len::Unknown };
        match (self, own) {
            (Type::Tile(a, m), Type::Tile(b, n)) => Type::tile(one(a, b), [len(&m[0], &n[0]), len(&m[1], &n[1])]),
            (Type::Array(a, m), Type::Array(b, n)) => Type::array(one(a, b), len(m, n)),
            (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => Type::Tuple(all(a, b).into()),
            (Type::Warp(a), Type::Warp(b)) => Type::Warp(len(a, b)),
            (Type::Memory(a), Type::Memory(b)) if a.dims.len() == b.dims.len() => {
                let dims = a.dims.iter().zip(&b.dims).map(|(m, n)| len(m, n)).collect();
                Type::Memory(Arc::new(Memory { element: one(&a.element, &b.element), dims, ..**a }))
            }
            (Type::Function(a), Type::Function(b)) if a.params.len() == b.params.len() => {
                let (params, result) = (all(&a.params, &b.params), one(&a.result, &b.result));
                Type::Function(Arc::new(FunctionType { params, result }))
            }
            (Type::Struct(a), Type::Struct(b)) if a.name.span == b.name.span => {
                let argument = |pair: (&GenericArg, &GenericArg)| match pair {
                    (GenericArg::Type(a), GenericArg::Type(b)) => GenericArg::Type(one(a, b)),
                    (a, b) if a == b => a.clone(),
                    _ => GenericArg::Const(Value::Unknown),
                };
                let arguments = a.arguments.iter().zip(&b.arguments).map(argument).collect();
                Type::Struct(Arc::new(Struct::new(a.name.clone(), a.def.clone(), arguments, Vec::new())))
            }
            _ => Type::DEPENDENT,
        }
    }
}
