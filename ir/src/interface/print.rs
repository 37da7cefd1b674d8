//! An interface as Kern source.

use std::fmt::Write;

use super::{Declared, Interface, Type};
use crate::signature::value_text;
use crate::{ArrayMode, Constant, ParamKind, Signature};

impl Interface {
    /// The type of a flat parameter, such as `mut Body[..rows, n]`.
    pub(crate) fn type_text(&self, signature: &Signature, param: usize) -> String {
        let part = &self.parts[param];
        let ParamKind::Array { mode, .. } = &signature.params[param].kind else { return part.ty.to_string() };
        let leading = if part.has_leading_axes { ".." } else { "" };
        format!("{}{}[{leading}{}]", mode.prefix(), part.ty, signature.terms_text(&part.lengths))
    }

    /// The parameters that this variant takes.
    pub(crate) fn params_text(&self, signature: &Signature) -> Vec<String> {
        let text = |Declared { name, ty, parts, .. }: &Declared| {
            let part = &self.parts[parts.start];
            let (attribute, mark) =
                (if part.is_strided { "#[strided] " } else { "" }, if part.is_optional { "?" } else { "" });
            let is_array = matches!(ty, Type::Memory { .. });
            let spelt = if is_array { self.type_text(signature, parts.start) } else { ty.to_string() };
            let initial = match (&part.fill, &signature.params[parts.start].kind) {
                (Some(fill), _) => format!(" = {fill}"),
                (_, ParamKind::Value { default: Some(_) }) if ty.record().is_some() => " = ..".to_owned(),
                (_, ParamKind::Value { default: Some(value) })
                | (_, ParamKind::Array { mode: ArrayMode::Out { fill: Some(value) }, .. }) => {
                    let number = |bits: &Constant| match part.ty.uniform() {
                        Some(Type::Float8(format)) => format.decode(bits.bits as u8).into(),
                        _ => *bits,
                    };
                    let numbers: Vec<_> = value.iter().map(number).collect();
                    format!(" = {}", value_text(&part.ty.element().shape, &numbers))
                }
                _ => String::new(),
            };
            (!part.is_absent).then(|| format!("{attribute}{name}{mark}: {spelt}{initial}"))
        };
        self.params.iter().filter_map(text).collect()
    }

    /// What a digest covers besides the flat kernel.
    pub(crate) fn digested(&self, signature: &Signature) -> String {
        fn definitions(ty: &Type, text: &mut String) {
            for (name, field) in ty.record().iter().flat_map(|record| &record.fields) {
                let _ = write!(text, "{{{name}: {field}");
                definitions(field, text);
                text.push('}');
            }
        }
        let mut text = signature.to_string();
        self.params.iter().for_each(|param| definitions(&param.ty, &mut text));
        text.extend(self.variants.iter().chain(&self.fill).map(|other| format!("\n{}", other.digest())));
        text
    }
}
