//! `kern bench` over every combination of `{a,b}`: which variants agree, and which of those is fastest.

use std::io::Write;

use kern_grammar::{FileId, Kind, Token, lex};
use kern_ir::Scalar;
use serde_json::{Value, json};

use super::arguments::{self, Call, Request};
use super::bench::{Measurement, duration_text, measure};
use super::info::columns;
use super::options::Bench;
use super::terminal;
use crate::data::number_text;
use crate::{Array, Device, Error, Module, Outputs, Result};

const MAX_VARIANTS: usize = 1024;

/// The exit code when a variant faults or disagrees.
const FINDING: u8 = 3;

enum Outcome {
    /// With the index of its results among the distinct ones.
    Ran(Measurement, usize),
    Failed(Error),
}

/// One line of the ranking.
struct Row<'a> {
    expression: &'a str,
    /// `ok`, `wrong`, `fault` or `skipped`.
    status: &'static str,
    measured: Option<&'a Measurement>,
    reason: Option<String>,
}

/// Every expression that the choices make, the last choice varying fastest.
pub fn expand(expression: &str) -> Result<Vec<String>> {
    let (mut done, mut pending) = (Vec::new(), vec![expression.to_owned()]);
    while let Some(text) = pending.pop() {
        let Some(marks) = first_choice(&text) else {
            done.push(text);
            continue;
        };
        let (before, after) = (&text[..marks[0]], &text[marks[marks.len() - 1] + 1..]);
        let items = marks.windows(2).map(|pair| text[pair[0] + 1..pair[1]].trim()).filter(|item| !item.is_empty());
        pending.extend(items.rev().map(|item| format!("{before}{item}{after}")));
        if done.len() + pending.len() > MAX_VARIANTS {
            return Err(Error::usage(format!("`{expression}` is past the limit of {MAX_VARIANTS} variants")));
        }
    }
    if done.is_empty() { Err(Error::usage(format!("a choice in `{expression}` is empty"))) } else { Ok(done) }
}

/// Moves each `NAME={a,b}` that sets a const generic into the expression. A shell makes it `NAME=a NAME=b`.
pub fn with_named_choices(module: &Module, expression: String, pairs: &mut Vec<(&str, &str)>) -> Result<String> {
    let Ok(kernel) = module.kernel(&expand(&expression)?[0]) else { return Ok(expression) };
    let mut named = Vec::new();
    for constant in kernel.constants() {
        let texts: Vec<_> = pairs.iter().filter(|(name, _)| *name == constant).map(|(_, text)| *text).collect();
        match texts[..] {
            [text] if first_choice(text).is_some() => named.push(format!("{constant} = {text}")),
            [_, _, ..] => named.push(format!("{constant} = {{{}}}", texts.join(", "))),
            _ => continue,
        }
        pairs.retain(|(name, _)| *name != constant);
    }
    Ok(match expression.trim_end().strip_suffix('>') {
        _ if named.is_empty() => expression,
        Some(open) => format!("{open}, {}>", named.join(", ")),
        None => format!("{expression}::<{}>", named.join(", ")),
    })
}

/// The places of the `{`, the commas and the `}` of the leftmost outer choice. Braces without a comma are a block,
/// and those after a name are a struct's.
fn first_choice(text: &str) -> Option<Vec<usize>> {
    let (mut open, mut found) = (Vec::<(Kind, Vec<usize>)>::new(), None::<Vec<usize>>);
    let mut previous = Kind::Comma;
    for Token { kind, span, .. } in lex(FileId::default(), text).tokens {
        let at = span.start as usize;
        match kind {
            Kind::OpenBrace if previous.is_name() || previous.closes_generics() => open.push((Kind::Struct, vec![at])),
            _ if kind.opens() || (previous, kind) == (Kind::PathSep, Kind::Lt) => open.push((kind, vec![at])),
            Kind::Comma => open.last_mut().into_iter().for_each(|(_, marks)| marks.push(at)),
            _ if kind.closes_generics() => drop(open.pop_if(|(bracket, _)| *bracket == Kind::Lt)),
            _ if kind.closes() => {
                if let Some((Kind::OpenBrace, marks)) = open.pop()
                    && marks.len() > 1
                    && found.as_ref().is_none_or(|first| marks[0] < first[0])
                {
                    found = Some([marks, vec![at]].concat());
                }
            }
            _ => {}
        }
        previous = kind;
    }
    found
}

pub fn tune(request: &Request, variants: &[String], device: &Device, options: &Bench) -> Result<u8> {
    let mut distinct: Vec<Outputs> = Vec::new();
    let mut outcomes = Vec::new();
    let call = |module: &Module, expression| Call::new(&module.kernel(expression)?, request.values.clone());
    // A row's reason is plain text.
    let plain = request.module.without_colour();
    for (i, expression) in variants.iter().enumerate() {
        let attempt = || {
            let call = call(&plain, expression)?;
            let what = format!("variant {} of {}, `{expression}`", i + 1, variants.len());
            terminal::with_progress(&what, |_| measure(call, device, options, &request.destinations))
        };
        outcomes.push(match attempt() {
            Ok((measured, results)) => {
                let same = distinct.iter().position(|known| difference(&results, known, options.tolerance).is_none());
                distinct.extend(same.is_none().then_some(results));
                Outcome::Ran(measured, same.unwrap_or(distinct.len() - 1))
            }
            Err(error @ (Error::Unavailable(_) | Error::Cancelled)) => return Err(error),
            Err(error) => Outcome::Failed(error),
        });
    }
    // No variant is trusted for coming first: the results that most of them give are taken as right.
    let votes =
        |group| outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Ran(_, own) if *own == group)).count();
    let Some(right) = (0..distinct.len()).rev().max_by_key(|&group| votes(group)) else {
        terminal::note(&format!("none of the {} variants ran; this is why `{}` did not", variants.len(), variants[0]));
        return match outcomes.swap_remove(0) {
            Outcome::Failed(Error::Program(_) | Error::Expression(_)) => call(&request.module, &variants[0]).map(|_| 0),
            Outcome::Failed(error) => Err(error),
            Outcome::Ran(..) => Ok(0),
        };
    };
    if (0..distinct.len()).any(|group| group != right && votes(group) == votes(right)) {
        terminal::warning("no result has a majority, so that of the earliest variant is taken as right");
    }

    let row = |(expression, outcome): (_, _)| {
        let (status, measured, reason) = match outcome {
            &Outcome::Ran(ref measured, group) if group == right => ("ok", Some(measured), None),
            &Outcome::Ran(ref measured, group) => (
                "wrong",
                Some(measured),
                difference(&distinct[group], &distinct[right], options.tolerance)
                    .or(Some("its results differ".to_owned())),
            ),
            Outcome::Failed(error @ Error::Fault(_)) => ("fault", None, Some(headline(error))),
            Outcome::Failed(error) => ("skipped", None, Some(headline(error))),
        };
        Row { expression: String::as_str(expression), status, measured, reason }
    };
    let mut rows: Vec<_> = variants.iter().zip(&outcomes).map(row).collect();
    rows.sort_by_key(|row| (row.status != "ok", row.measured.is_none(), row.measured.map(Measurement::median)));
    arguments::save(&distinct[right], &request.destinations)?;
    print(&rows, device.backend().name(), options.run.json)?;
    Ok(if rows.iter().any(|row| matches!(row.status, "wrong" | "fault")) { FINDING } else { 0 })
}

/// The first row is the best.
fn print(rows: &[Row], backend: &str, json: bool) -> Result<()> {
    let best = &rows[0];
    let stem = best.expression.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
    let binding = format!("kernel {}_tuned = {};", stem.strip_prefix("make_").unwrap_or(stem), best.expression);
    if json {
        let describe = |row: &Row| {
            let mut object = row.measured.map_or(json!({}), |measured| measured.json(backend));
            (object["kernel"], object["status"], object["reason"]) =
                (json!(row.expression), json!(row.status), json!(row.reason));
            object
        };
        let mut object = describe(best);
        (object["binding"], object["variants"]) = (json!(binding), rows.iter().map(describe).collect::<Value>());
        return terminal::print(|out| writeln!(out, "{object}"));
    }
    let line = |(rank, row): (usize, &Row)| {
        let rank = if row.status == "ok" { (rank + 1).to_string() } else { row.status.to_owned() };
        let times = row.measured.map(|time| [duration_text(time.median()), time.speed_text(), time.spread_text()]);
        let [median, speed, spread] = times.unwrap_or_default();
        [rank, row.expression.to_owned(), median, speed, row.reason.clone().unwrap_or(spread)]
    };
    let table = columns(&rows.iter().enumerate().map(line).collect::<Vec<_>>());
    let explanation = best.measured.map(Measurement::explanation).unwrap_or_default();
    terminal::print(|out| write!(out, "{table}\nThe fastest on {backend}:\n{binding}\n{explanation}"))
}

fn headline(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or("").to_owned()
}

/// The first place where two variants' results differ by more than another order of their sums would explain.
fn difference(got: &Outputs, wanted: &Outputs, tolerance: Option<f64>) -> Option<String> {
    let (Ok(got), Ok(wanted)) = (arguments::by_fields(got), arguments::by_fields(wanted)) else {
        return Some("there is not enough memory to compare its results".to_owned());
    };
    if got.len() != wanted.len() {
        return Some("it writes other arrays".to_owned());
    }
    got.iter().zip(&wanted).find_map(|((name, got), (_, wanted))| {
        if got.shape() != wanted.shape() {
            return Some(format!("`{name}` has the shape {:?}, and not {:?}", got.shape(), wanted.shape()));
        }
        let index = first_mismatch(got, wanted, tolerance)?;
        let (got, wanted) = (number_text(got.number(index)), number_text(wanted.number(index)));
        Some(format!("element {index} of `{name}` is {got}, and not {wanted}"))
    })
}

fn first_mismatch(got: &Array, wanted: &Array, tolerance: Option<f64>) -> Option<usize> {
    if got == wanted {
        return None;
    }
    let mut pairs = got.numbers().zip(wanted.numbers());
    if [got, wanted].iter().all(|array| !array.scalar().is_float() && array.float8().is_none()) {
        return pairs.position(|(a, b)| a.as_int() != b.as_int());
    }
    let usual = |array: &Array| match array.scalar() {
        _ if array.float8().is_some() => 0.25,
        Scalar::BF16 => 3e-2,
        Scalar::F16 => 5e-3,
        Scalar::F32 => 1e-4,
        _ => 1e-10f64,
    };
    let tolerance = tolerance.unwrap_or(usual(got).max(usual(wanted)));
    // A sum that cancels is judged by the size of its neighbours. The median ignores a few huge markers among them.
    let mut sizes: Vec<_> =
        wanted.numbers().step_by(wanted.len() / 1021 + 1).map(|item| item.as_float().abs()).collect();
    sizes.retain(|size| size.is_finite());
    sizes.sort_by(f64::total_cmp);
    let typical = sizes.get(sizes.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
    let agree = |a: f64, b: f64| {
        a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= tolerance * b.abs().max(typical))
    };
    pairs.position(|(a, b)| !agree(a.as_float(), b.as_float()))
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn choices_multiply_in_order() {
        assert_eq!(expand("f({1, 2}, {a,b})").unwrap(), ["f(1, a)", "f(1, b)", "f(2, a)", "f(2, b)"]);
        assert_eq!(expand("k::<{f32,f16}, {N + 1}>").unwrap(), ["k::<f32, {N + 1}>", "k::<f16, {N + 1}>"]);
        assert_eq!(expand("f({[1, 2], g::<3, 4>})").unwrap(), ["f([1, 2])", "f(g::<3, 4>)"]);
    }

    #[test]
    fn strings_comments_and_structs_are_no_choices() {
        for text in [r#"f("{a,\"b}")"#, "f(Tile { m: 1, n: 2 })", "f({1, 2", "f(1 /* {a, b} */)"] {
            assert_eq!(expand(text).unwrap(), [text]);
        }
        assert_eq!(expand("f(T { m: {1,2}, n: 3 })").unwrap(), ["f(T { m: 1, n: 3 })", "f(T { m: 2, n: 3 })"]);
    }

    #[test]
    fn too_many_variants_are_refused() {
        assert!(expand(&format!("f({})", "{1,2},".repeat(11))).unwrap_err().to_string().contains("limit"));
    }
}
