//! The structs of an export, as C declares them.

use std::sync::Arc;

use kern_ir::Scalar;
use kern_ir::interface::{Struct, Type};

use super::text::{is_taken, parameter_name, unique};
use super::{identifier, scalar_type};
use crate::Export;

/// Each struct that the kernels of an export take, after those that it holds, with its name after the prefix.
pub struct Structs {
    prefix: String,
    named: Vec<(Arc<Struct>, String)>,
}

/// The name of the field that a struct's dimension is in [`as_passed`].
pub(super) const DIMENSION: &str = "#";

/// A type as it lies in C, where a struct has an address for each memory array, and ends with its dimensions.
pub(super) fn as_passed(ty: &Type) -> Type {
    match ty {
        Type::Memory { .. } => Type::Scalar(Scalar::U64),
        Type::Struct(record) if ty.has_memory() => {
            let fields = record.fields.iter().map(|(name, ty)| (name.clone(), as_passed(ty)));
            let dims = record.dims.iter().map(|_| (DIMENSION.to_owned(), Type::Scalar(Scalar::I64)));
            Type::Struct(Arc::new(Struct::new(String::new(), fields.chain(dims).collect(), Vec::new(), false)))
        }
        _ => ty.clone(),
    }
}

impl Structs {
    pub fn of(export: &Export) -> Structs {
        let mut structs = Structs { prefix: export.module_symbol(), named: Vec::new() };
        for exported in &export.kernels {
            exported.kernel.signature.interface().params.iter().for_each(|param| structs.add(&param.ty));
        }
        structs
    }

    fn add(&mut self, ty: &Type) {
        let Some(record) = ty.record().filter(|record| self.named.iter().all(|(known, _)| known != *record)) else {
            return;
        };
        record.fields.iter().for_each(|(_, field)| self.add(field));
        let spelt = identifier(&record.name);
        let name = match record.name.contains('<') {
            true => spelt.split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_"),
            false => spelt,
        };
        let name = unique(name, |name| self.named.iter().any(|(_, known)| known == name));
        self.named.push((record.clone(), name));
    }

    /// The C type of the structs or the numbers that a type is made of.
    pub fn leaf_type(&self, ty: &Type) -> String {
        match self.named.iter().find(|(known, _)| Some(known) == ty.record()) {
            Some((_, name)) => format!("struct {}_{name}", self.prefix),
            None => scalar_type(ty.widest()).to_owned(),
        }
    }

    /// For a source file, which reads their fields by their offsets.
    pub(super) fn declarations(&self) -> String {
        self.named.iter().map(|(_, name)| format!("struct {}_{name};\n", self.prefix)).collect()
    }

    /// For the header.
    pub fn definitions(&self) -> String {
        let (mut text, mut aliases) = (String::new(), String::new());
        for (record, name) in &self.named {
            let whole = format!("{}_{name}", self.prefix);
            text += &format!("typedef struct {whole} {{\n{}}} {whole};\n\n", self.fields(record));
            aliases.extend((!is_taken(name)).then(|| format!("typedef {whole} {name};\n")));
        }
        if aliases.is_empty() { text } else { format!("{text}#ifndef KERN_NO_SHORT_NAMES\n{aliases}#endif\n\n") }
    }

    fn fields(&self, record: &Struct) -> String {
        let (mut text, mut names) = (String::new(), Vec::new());
        let dims =
            record.dims.iter().enumerate().map(|(at, dim)| if dim == "_" { format!("dim{at}") } else { dim.clone() });
        for (name, ty) in record.fields.iter().cloned().chain(dims.map(|dim| (dim, Type::Scalar(Scalar::I64)))) {
            let (name, leaf) =
                (unique(parameter_name(&name), |name| names.iter().any(|it| it == name)), self.leaf_type(&ty));
            let lengths: String = ty.shape().iter().map(|len| format!("[{len}]")).collect();
            text += &match ty {
                Type::Memory { is_writable, .. } => {
                    format!("    {}{leaf}* {name};\n", if is_writable { "" } else { "const " })
                }
                _ if ty.shape().contains(&0) => format!("    __extension__ {leaf} {name}{lengths};\n"),
                _ => format!("    {leaf} {name}{lengths};\n"),
            };
            names.push(name);
        }
        text
    }
}
