//! What the caller of a launcher passes, and how that becomes a variable for each flat parameter and dimension.

use kern_ir::interface::{Declared, Type};
use kern_ir::{Param, ParamKind};

use super::structs::{DIMENSION, Structs, as_passed};
use super::text::{parameter_name, unique};
use super::{scalar_type, string};
use crate::host::HostProgram;

/// The parameters as they were declared, their dimensions, the strides of `#[strided]` arrays, and the launch option.
pub(super) struct Prototype {
    arguments: Vec<Argument>,
    /// Such as `int workers`.
    option: String,
    /// Whether it is a [callee's](Prototype::flat), whose caller also computes its fills.
    pub is_flat: bool,
}

struct Argument {
    ty: String,
    /// What the source calls it, and the definition.
    name: String,
    variable: String,
}

/// The variable of a declared parameter: that of its flat one, unless that has yet to be made from it.
pub(super) fn variable(program: &HostProgram, declared: &Declared) -> String {
    let (first, part) = (declared.parts.start, &program.interface().parts[declared.parts.start]);
    let is_flat = match declared.ty {
        Type::Memory { .. } => !part.is_strided,
        _ => declared.ty.record().is_none(),
    };
    format!("{}{first}", if is_flat && !part.is_optional { 'p' } else { 'a' })
}

pub(super) fn stride(param: usize, axis: usize) -> String {
    format!("s{param}_{axis}")
}

impl Prototype {
    /// With no `structs` it is for one dense variant alone, which takes each struct as a `void*`.
    pub fn new(program: &HostProgram, structs: Option<&Structs>, option: &str) -> Prototype {
        let (signature, interface) = (program.signature(), program.interface());
        let (mut arguments, mut strides) = (Vec::new(), Vec::new());
        let integer = |name, variable| Argument { ty: "int64_t".to_owned(), name, variable };
        for declared @ Declared { name, ty, parts, .. } in &interface.params {
            let part = &interface.parts[parts.start];
            let leaf = match structs {
                Some(structs) => structs.leaf_type(ty),
                None => ty.record().map_or(scalar_type(ty.widest()), |_| "void").to_owned(),
            };
            let ty = match ty {
                Type::Scalar(_) | Type::Float8(_) if !part.is_optional => leaf,
                Type::Memory { is_writable: true, .. } => format!("{leaf}*"),
                _ => format!("const {leaf}*"),
            };
            arguments.push(Argument { ty, name: name.clone(), variable: variable(program, declared) });
            let axes = (0..part.lengths.len()).filter(|_| part.is_strided && structs.is_some());
            strides.extend(axes.map(|axis| integer(format!("{name}_stride{axis}"), stride(parts.start, axis))));
        }
        for (dim, name) in signature.dims[..interface.own_dims].iter().enumerate() {
            arguments.push(integer(if name == "_" { format!("dim{dim}") } else { name.clone() }, format!("d{dim}")));
        }
        arguments.extend(strides);
        Prototype { arguments, option: option.to_owned(), is_flat: false }
    }

    /// What a host function passes: the flat parameters but aliases, the dimensions but those of layouts, and strides.
    pub fn flat(program: &HostProgram, option: &str) -> Prototype {
        let (signature, interface) = (program.signature(), program.interface());
        let argument = |ty: String, variable: String| Argument { ty, name: variable.clone(), variable };
        let (mut arguments, mut strides, mut dims) = (Vec::new(), Vec::new(), signature.dims.len());
        for (at, (param, part)) in signature.params.iter().zip(&interface.parts).enumerate() {
            let ty = match (&param.kind, scalar_type(param.element.scalar)) {
                (ParamKind::Array { .. }, _) => "char*".to_owned(),
                (_, scalar) if param.element.shape.is_empty() => scalar.to_owned(),
                (_, scalar) => format!("const {scalar}*"),
            };
            arguments.extend(part.alias_of.is_none().then(|| argument(ty, format!("p{at}"))));
            if let Some(layout) = &part.layout {
                dims = dims.min(layout.span);
                strides.extend((0..layout.kinds.len()).map(|axis| stride(at, axis)));
            }
        }
        let integers = (0..dims).map(|dim| format!("d{dim}")).chain(strides);
        arguments.extend(integers.map(|variable| argument("int64_t".to_owned(), variable)));
        Prototype { arguments, option: option.to_owned(), is_flat: true }
    }

    fn with_names(&self, symbol: &str, names: impl IntoIterator<Item = String>) -> String {
        let list: String = self.arguments.iter().zip(names).map(|(it, name)| format!("{} {name}, ", it.ty)).collect();
        format!("int {symbol}({list}{})", self.option)
    }

    fn option_name(&self) -> &str {
        self.option.rsplit([' ', '*']).next().unwrap_or("")
    }

    /// The line for the header.
    pub fn declaration(&self, symbol: &str) -> String {
        let mut names: Vec<String> = Vec::new();
        for argument in &self.arguments {
            let is_taken = |name: &str| names.iter().any(|own| own == name) || name == self.option_name();
            names.push(unique(parameter_name(&argument.name), is_taken));
        }
        format!("{};\n", self.with_names(symbol, names))
    }

    /// The head of a definition.
    pub fn head(&self, symbol: &str) -> String {
        self.with_names(symbol, self.arguments.iter().map(|argument| argument.variable.clone()))
    }

    /// Passes all the arguments on.
    pub fn call(&self, symbol: &str) -> String {
        let list: String = self.arguments.iter().map(|argument| format!("{}, ", argument.variable)).collect();
        format!("{symbol}({list}{})", self.option_name())
    }

    /// The statements that define the flat parameters which are no arguments, and the dimensions of structs.
    pub fn unpacking(&self, program: &HostProgram) -> String {
        let (params, interface, mut code) = (&program.signature().params, program.interface(), String::new());
        for declared in interface.params.iter().filter(|_| !self.is_flat) {
            let (from, first) = (variable(program, declared), declared.parts.start);
            if from == format!("p{first}") {
                continue;
            }
            let flat = declared.parts.clone().filter(|param| interface.parts[*param].alias_of.is_none());
            code.extend(flat.clone().map(|param| zeroed(param, &params[param])));
            code.extend(declared.dims.clone().map(|dim| format!("int64_t d{dim} = 0;\n")));
            if interface.parts[first].is_absent {
                code += &format!("(void){from};\n");
            } else if let Type::Memory { .. } = declared.ty {
                code += &format!("p{first} = (char*){from};\n");
            } else {
                let refusal = format!("`{}` must be `{}`, but got a null pointer", declared.name, declared.ty);
                code += &format!("if (!{from}) return kern_fail(2, \"%s\", {});\n", string(refusal));
                let (mut flat, mut dims) = (flat.map(|param| format!("p{param}")), declared.dims.clone());
                for column in as_passed(&declared.ty).columns() {
                    let to = if column.path.ends_with(DIMENSION) {
                        dims.next().map(|dim| format!("d{dim}"))
                    } else {
                        flat.next()
                    };
                    let (to, size) = (to.unwrap_or_default(), u64::from(column.ty.widest().bytes()));
                    let mut done = 0;
                    for run in column.offsets().chunk_by(|a, b| a + size == *b) {
                        let (start, bytes) = (run[0], run.len() as u64 * size);
                        code += &format!("memcpy((char*)&{to} + {done}, (const char*){from} + {start}, {bytes});\n");
                        done += bytes;
                    }
                }
            }
        }
        let strides = self.arguments.iter().filter(|argument| argument.variable.starts_with('s'));
        code.extend(strides.map(|argument| format!("(void){};\n", argument.variable)));
        code
    }
}

fn zeroed(index: usize, param: &Param) -> String {
    let scalar = scalar_type(param.element.scalar);
    match param.kind {
        ParamKind::Array { .. } => format!("char* p{index} = NULL;\n"),
        _ if param.element.shape.is_empty() => format!("{scalar} p{index} = 0;\n"),
        _ => format!("{scalar} p{index}[{}] = {{0}};\n", param.element.count().max(1)),
    }
}
