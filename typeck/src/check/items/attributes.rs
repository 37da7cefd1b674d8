//! The root file's constants and types, which a host can ask for as it does for kernels.

use kern_frontend::names::NameKind;
use kern_frontend::{Diagnostic, Modules};
use kern_grammar::ast;
use kern_ir::{Scalar, interface};

use crate::check::Checker;
use crate::host::{HostValue, LookupError};
use crate::types::Type;
use crate::value::Value;

/// `None` if it holds a function or a kernel.
fn host_value(value: &Value, ty: &Type) -> Option<HostValue> {
    let all = |items: &[Value]| -> Option<Vec<_>> {
        items.iter().zip(ty.fields()).map(|(item, ty)| host_value(item, ty)).collect()
    };
    Some(match (value, ty) {
        (Value::Scalar(bits), Type::Float8(format)) => HostValue::Float(format.decode(bits.bits as u8)),
        (Value::Scalar(flag), &Type::BOOL) => HostValue::Bool(flag.as_bool()),
        (Value::Scalar(number), _) if number.ty.is_float() => HostValue::Float(number.as_float()),
        (Value::Float(bits), _) => HostValue::Float(f64::from_bits(*bits)),
        (Value::Scalar(_) | Value::Int { .. }, _) => HostValue::Int(value.as_int()?),
        (Value::Str(text), _) => HostValue::Str(text.to_string()),
        (Value::Items(items), Type::Array(item, _)) => {
            HostValue::Array(items.iter().map(|value| host_value(value, item)).collect::<Option<_>>()?)
        }
        (Value::Items(items), Type::Tuple(_)) => HostValue::Tuple(all(items)?),
        (Value::Items(items), Type::Struct(record)) => {
            HostValue::Struct(record.name.text.to_string(), ty.field_names().into_iter().zip(all(items)?).collect())
        }
        _ => return None,
    })
}

/// The type that loses nothing of an untyped constant.
fn widest(ty: &Type) -> Type {
    match ty {
        Type::Float => Scalar::F64.into(),
        Type::Array(item, len) => Type::array(widest(item), *len),
        Type::Tuple(items) => Type::Tuple(items.iter().map(widest).collect()),
        _ => ty.defaulted(),
    }
}

impl Checker {
    /// The names of the root file's constants, or of its types.
    pub fn root_names(&self, kind: NameKind) -> Vec<String> {
        let defs = self.declared_in(Modules::ROOT).into_iter().filter(|def| NameKind::of(def) == kind);
        defs.map(|def| def.name().to_owned()).collect()
    }

    /// The value of one of the root file's constants, if it is data.
    pub fn root_constant(&mut self, name: &str) -> Option<HostValue> {
        self.renew_budget();
        let is_constant = |def: &ast::Item| matches!(def.kind, ast::ItemKind::Const { .. });
        let def = self.values_named(Modules::ROOT, name).find(|def| is_constant(&def.item))?.clone();
        let mut body = self.body_in(Modules::ROOT);
        let mut expr = body.constant_item(&def, def.span());
        if expr.value().is_none() {
            let ty = widest(&expr.ty);
            expr = body.coerce(expr, &ty);
        }
        host_value(&body.try_constant(&expr)?, &expr.ty)
    }

    /// A type such as `Body` or `Quat<f64>`, as the root file would mean it.
    pub fn find_type(&mut self, text: &str) -> Result<interface::Type, LookupError> {
        self.renew_budget();
        let refuse = |problem: &str| LookupError::Refused(format!("`{text}` is no type that a host can pass{problem}"));
        let syntax = self.modules.parse_expression(&format!("0 as ({text})")).map_err(|_| refuse(""))?;
        let ast::ExprKind::Cast(_, ty) = &syntax.kind else { return Err(refuse("")) };
        self.names.add_expression(&self.modules, &syntax);
        let mut body = self.body_in(Modules::ROOT);
        let ty = body.resolve_type(ty);
        body.publish();
        match self.take_diagnostics().into_iter().find(Diagnostic::is_error) {
            Some(error) => Err(refuse(&format!(": {}", error.message))),
            None => ty.at_boundary(&|file| self.is_standard(file)).ok_or_else(|| refuse("")),
        }
    }
}
