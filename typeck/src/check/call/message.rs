//! The text of `print`, `assert` and `format`.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::{Message, Piece, Scalar};

use super::Arg;
use crate::check::Body;
use crate::check::wording::count;
use crate::limits;
use crate::tree::Expr;
use crate::types::Type;

/// The most digits that `{:.N}` may ask for.
const PRECISION: u32 = 100;

/// The text before each placeholder with that placeholder's precision, and the text after the last.
type Template = (Vec<(String, Option<u32>)>, String);

fn parse(mut rest: &str) -> Result<Template, String> {
    let (mut holes, mut text) = (Vec::new(), String::new());
    while let Some(at) = rest.find(['{', '}']) {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            text.push_str(&rest[..1]);
            rest = &rest[2..];
            continue;
        }
        let (inside, after) = rest
            .strip_prefix('{')
            .and_then(|rest| rest.split_once('}'))
            .ok_or("a lone brace must be doubled: `{{` or `}}`")?;
        let (places, style) = inside.strip_suffix('e').map_or((inside, 0), |places| (places, Piece::SCIENTIFIC));
        let places = if places == ":" && style != 0 { ":.6" } else { places };
        let places = places.strip_prefix(":.").and_then(|digits| digits.parse::<u32>().ok());
        let precision = places.filter(|places| *places <= PRECISION).map(|places| places + style);
        if precision.is_none() && !inside.is_empty() {
            return Err(format!(
                "`{{{inside}}}` is no placeholder: write `{{}}`, or `{{:.3}}` or `{{:.3e}}` with up to {PRECISION} places"
            ));
        }
        holes.push((std::mem::take(&mut text), precision));
        rest = after;
    }
    Ok((holes, text + rest))
}

/// Appends the holes and punctuation of a value of this type.
fn show(message: Message, ty: &Type, precision: Option<u32>) -> Message {
    let list = |message: Message, open: &str, items: Vec<(String, &Type)>, close: &str| {
        let items = items.into_iter().enumerate();
        let item = |message: Message, (at, (name, ty)): (usize, (String, _))| {
            show(message.text(if at == 0 { "" } else { ", " }).text(&name), ty, precision)
        };
        items.fold(message.text(open), item).text(close)
    };
    match ty {
        Type::Scalar(scalar) => message.hole(*scalar, precision.filter(|_| scalar.is_float())),
        Type::Array(item, len) => {
            list(message, "[", vec![(String::new(), item); len.known().unwrap_or(0) as usize], "]")
        }
        Type::Tuple(items) => list(message, "(", items.iter().map(|item| (String::new(), item)).collect(), ")"),
        Type::Struct(record) => {
            let fields = record.fields.iter().map(|field| (format!("{}: ", field.name.text), &field.ty));
            list(message, &format!("{} {{ ", record.name.text), fields.collect(), " }")
        }
        other => message.text(&other.to_string()),
    }
}

impl Body<'_> {
    /// A format string and its values, as a message and the expressions that fill it. It is `None` if the text is unknown.
    pub fn message(&mut self, args: Vec<Arg>, span: Span) -> Option<(Message, Vec<Expr>)> {
        let mut values: Vec<_> = args.into_iter().map(|arg| self.typed_argument(arg)).collect();
        if values.first().is_none_or(|format| !format.ty.fits(&Type::Str)) {
            let error = Diagnostic::new(
                Code::BadFormat,
                values.first().map_or(span, |first| first.span),
                "a format string must come first",
            );
            self.report(error.help("write it as in `print(\"x = {}\", x)`"));
            return None;
        }
        let format = values.remove(0);
        let (holes, end) = match parse(self.require_constant(&format, "a format string").as_str()?) {
            Ok((holes, _)) if holes.len() != values.len() => {
                let message = format!(
                    "this has {}, but {} to fill them",
                    count(holes.len(), "placeholder"),
                    count(values.len(), "value")
                );
                self.report(
                    Diagnostic::new(Code::BadFormat, format.span, message)
                        .help("a placeholder is `{}`, or `{:.3}` for three places"),
                );
                return None;
            }
            Ok(template) => template,
            Err(problem) => {
                self.error(Code::BadFormat, format.span, problem);
                return None;
            }
        };
        if values.iter().map(|value| value.ty.size()).sum::<u64>() > limits::SHOWN_SCALARS {
            self.error(
                Code::Limit,
                span,
                format!("this message passes the limit of {} scalars", limits::SHOWN_SCALARS),
            );
            return None;
        }
        let (mut message, mut shown) = (Message::default(), Vec::new());
        for ((text, precision), mut value) in holes.into_iter().zip(values) {
            if value.ty.leaf().is_float8() && !value.ty.is_tile() {
                let ty = value.ty.with_leaf(Scalar::F32.into());
                value = self.cast_float8(value, &ty, span);
            }
            message = message.text(&text);
            if value.ty == Type::Str {
                message = message.text(self.require_constant(&value, "a `str` in a message").as_str()?);
            } else if value.ty.parts().tile {
                let error = Diagnostic::new(Code::BadFormat, value.span, format!("`{}` cannot be shown", value.ty));
                self.report(error.help("show its items: `t.for_each(|i, j, v| print(\"{} {}: {}\", i, j, v))`"));
            } else if value.ty.parts().compile_time || value.ty.is_view() || value.ty.parts().float8 {
                self.error(Code::BadFormat, value.span, format!("`{}` cannot be shown", value.ty));
            } else {
                message = show(message, &value.ty, precision);
                shown.push(value);
            }
        }
        Some((message.text(&end), shown))
    }
}
