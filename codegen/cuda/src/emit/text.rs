//! C text: expressions that know their type, literals, names, and lines that indent themselves.

use std::fmt;

use kern_ir::{Constant, Scalar};

/// A C expression. Its type may be the unsigned twin of its value's, so that wrapping arithmetic needs few casts.
#[derive(Clone, Debug)]
pub struct Expr {
    pub text: String,
    pub ty: Scalar,
    /// Whether it needs parentheses to be an operand.
    compound: bool,
}

impl Expr {
    /// A name, a call, or anything else that binds as tightly as a cast.
    pub fn tight(ty: Scalar, text: impl Into<String>) -> Expr {
        Expr { text: text.into(), ty, compound: false }
    }

    pub fn compound(ty: Scalar, text: String) -> Expr {
        Expr { text, ty, compound: true }
    }

    pub fn call(ty: Scalar, function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::tight(ty, format!("{function}({})", list(arguments.into_iter().map(|argument| argument.text))))
    }

    pub fn infix(ty: Scalar, a: Expr, operator: &str, b: Expr) -> Expr {
        Expr::compound(ty, format!("{a} {operator} {b}"))
    }

    /// C's conversion, unless it has that type already.
    pub fn to(self, ty: Scalar) -> Expr {
        match ty {
            _ if self.ty == ty => self,
            Scalar::I16 | Scalar::U16 if self.ty.is_int() && self.ty.bytes() > 2 => {
                Expr::call(Scalar::U16, "low_half", [self.to(Scalar::U32)]).to(ty)
            }
            _ => Expr::tight(ty, format!("({ty}){self}")),
        }
    }

    /// The same bits in another type of the same size.
    pub fn bitcast(self, ty: Scalar) -> Expr {
        match (self.ty, ty) {
            (from, to) if from == to => self,
            (Scalar::F32, _) => Expr::call(Scalar::U32, "__float_as_uint", [self]).to(ty),
            (Scalar::F64, _) => Expr::call(Scalar::I64, "__double_as_longlong", [self]).to(ty),
            (_, Scalar::F32) => Expr::call(ty, "__uint_as_float", [self.to(Scalar::U32)]),
            (_, Scalar::F64) => Expr::call(ty, "__longlong_as_double", [self.to(Scalar::I64)]),
            _ => self.to(ty),
        }
    }

    /// The bits in an unsigned type that is at least as wide. A signed integer is sign-extended.
    pub fn widened_bits(self, word: Scalar) -> Expr {
        let bits = self.ty.unsigned();
        if self.ty.is_float() { self.bitcast(bits).to(word) } else { self.to(word) }
    }

    pub fn literal(constant: Constant) -> Expr {
        let Constant { ty, bits } = constant;
        let text = match ty {
            Scalar::Bool => constant.to_string(),
            Scalar::F16 | Scalar::BF16 => format!("({ty}){bits:#06x}"),
            Scalar::F32 | Scalar::F64 => return float_literal(constant),
            Scalar::I32 | Scalar::I64 if constant.as_int() == ty.range().0 => {
                format!("(-{}{} - 1)", ty.range().1, if ty == Scalar::I64 { "ll" } else { "" })
            }
            Scalar::I32 => constant.to_string(),
            Scalar::I64 => format!("{constant}ll"),
            Scalar::U32 | Scalar::U64 => {
                let suffix = if ty == Scalar::U64 { "ull" } else { "u" };
                if bits < 1 << 24 { format!("{bits}{suffix}") } else { format!("{bits:#x}{suffix}") }
            }
            _ => format!("({ty}){constant}"),
        };
        Expr { compound: text.starts_with('-'), text, ty }
    }

    pub fn int(ty: Scalar, value: impl Into<i128>) -> Expr {
        Expr::literal(Constant::from_int(ty, value.into()))
    }
}

/// Decimal digits where every compiler reads them as the same bits, and else the bits.
fn float_literal(constant: Constant) -> Expr {
    let (ty, value) = (constant.ty, constant.as_float());
    let (digits, is_normal, suffix) = match ty {
        Scalar::F32 => (format!("{:?}", value as f32), (value as f32).is_normal(), "f"),
        _ => (format!("{value:?}"), value.is_normal(), ""),
    };
    let survives_two_roundings = digits.parse().is_ok_and(|read| Constant::from_float(ty, read) == constant);
    if (is_normal || value == 0.0) && survives_two_roundings {
        Expr { compound: value.is_sign_negative(), text: digits + suffix, ty }
    } else {
        Expr::literal(Constant::from_bits(ty.unsigned(), constant.bits)).bitcast(ty)
    }
}

/// As an operand.
impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.compound { write!(f, "({})", self.text) } else { f.write_str(&self.text) }
    }
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// The type that holds a scalar in memory.
pub fn stored(scalar: Scalar) -> Scalar {
    if scalar == Scalar::Bool { Scalar::U8 } else { scalar }
}

/// A user's name behind a prefix of ours, so that it is no keyword, macro or name of CUDA's.
pub fn mangle(prefix: &str, name: &str) -> String {
    format!("{prefix}_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// A path that is safe in a `#line` directive, and in the PTX that repeats it.
pub fn plain_path(path: &str) -> String {
    path.replace(|c: char| !c.is_ascii_alphanumeric() && !"/.-+ ".contains(c), "_")
}

/// Joins lines, indented by their braces. Empty ones are left out.
pub fn indent(lines: &[String]) -> String {
    const DEEPEST: usize = 24;
    let (mut text, mut depth) = (String::new(), 0);
    for line in lines.iter().filter(|line| !line.is_empty()) {
        depth -= usize::from(line.starts_with('}'));
        if !line.starts_with("#line") {
            text.extend(std::iter::repeat_n("    ", depth.min(DEEPEST)));
        }
        text.push_str(line);
        text.push('\n');
        depth += usize::from(line.ends_with('{'));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_keep_their_type_and_bits() {
        let text = |constant: Constant| Expr::literal(constant).to_string();
        assert_eq!(text(i64::MIN.into()), "(-9223372036854775807ll - 1)");
        assert_eq!(text((-0f32).into()), "(-0.0f)");
        assert_eq!(text(0.1f64.into()), "0.1");
        assert_eq!(text(f32::INFINITY.into()), "__uint_as_float(0x7f800000u)");
        assert_eq!(text(f32::from_bits(1).into()), "__uint_as_float(1u)");
        // Read as an `f64` first, its shortest digits would round to the next `f32`.
        assert_eq!(text(f32::from_bits(0x15ae_43fd).into()), "__uint_as_float(0x15ae43fdu)");
    }
}
