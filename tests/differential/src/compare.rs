//! When two outcomes agree.

use kern_ir::{Constant, Param, Signature};
use kern_runtime::{Error, Fault, Problem};

use crate::execute::Outcome;
use crate::oracle::OUTPUTS;

/// A disagreement: its kind, which stays the same while a program shrinks, and what was seen.
pub type Mismatch = (&'static str, String);

pub fn compare(signature: &Signature, wanted: &Outcome, got: &Outcome) -> Result<(), Mismatch> {
    match (&wanted.result, &got.result) {
        (Ok(()), Ok(())) => {}
        (Err(Error::Fault(wanted)), Err(Error::Fault(got))) if matches!(got.problem, Problem::Check(_)) => {
            return compare_faults(wanted, got);
        }
        (Err(Error::Usage(_)), Err(Error::Usage(_))) => return Ok(()),
        (Err(wanted), Ok(())) => return Err(("a missed fault", wanted.to_string())),
        (Ok(()), Err(Error::Fault(got))) => return Err(("a false fault", got.to_string())),
        (_, Err(error)) => return Err(("an error", error.to_string())),
    }
    for ((param, wanted), (_, got)) in wanted.written.iter().zip(&got.written).filter(|(wanted, got)| wanted != got) {
        let param = &signature.params[*param];
        let scalars = |bytes: &[u8]| -> Vec<_> {
            let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let ty = param.element.scalar;
            bytes.chunks(ty.bytes() as usize).map(|bytes| Constant { ty, bits: bits(bytes) }).collect()
        };
        let mut pairs = scalars(wanted).into_iter().zip(scalars(got)).enumerate();
        if let Some((at, (wanted, got))) = pairs.find(|&(_, (wanted, got))| !agree(param, wanted, got)) {
            let show = |value: Constant| format!("{value} ({:#x})", value.bits);
            return Err(("other bits", format!("{}[{at}] is {}, not {}", param.name, show(got), show(wanted))));
        }
    }
    let lines = |outcome: &Outcome| outcome.printed.join("\n").replace("-nan", "nan");
    if lines(wanted) != lines(got) {
        return Err(("other lines", format!("printed {:?}, not {:?}", got.printed, wanted.printed)));
    }
    Ok(())
}

/// `expected` lists the numbers that each of the oracle's outputs must hold. The kind of a mismatch names the output.
pub fn compare_with_oracle(signature: &Signature, expected: &str, got: &Outcome) -> Result<(), Mismatch> {
    got.result.as_ref().map_err(|error| ("a false fault", error.to_string()))?;
    let expected: Vec<_> = expected.split_whitespace().collect();
    OUTPUTS.into_iter().try_for_each(|name| {
        let output = got.written.iter().find(|(param, _)| signature.params[*param].name == name);
        let words = output.ok_or(("no output", name.to_owned()))?.1.as_chunks().0;
        let got: Vec<_> = words.iter().map(|&bytes| u64::from_le_bytes(bytes).to_string()).collect();
        if got == expected { Ok(()) } else { Err((name, format!("got {}\nnot {}", got.join(" "), expected.join(" ")))) }
    })
}

/// Of several faults any one may be reported, but one thread fails one check in one way.
fn compare_faults(wanted: &Fault, got: &Fault) -> Result<(), Mismatch> {
    let place = |fault: &Fault| (fault.thread.clone(), fault.marks.first().map(|mark| mark.place.clone()));
    // Each axis of an index has a check at that place, and its message ends in its length.
    let axis = |fault: &Fault| fault.message.rsplit_once("of length").map(|(_, length)| length.to_owned());
    let is_one_check = place(wanted) == place(got) && axis(wanted).zip(axis(got)).is_none_or(|(a, b)| a == b);
    if is_one_check && (wanted.problem, &wanted.message) != (got.problem, &got.message) {
        return Err(("another fault", format!("{got}\nnot {wanted}")));
    }
    Ok(())
}

/// Arrays named `near..` hold transcendentals, and `rough..` the results of the module `fast`.
fn agree(param: &Param, wanted: Constant, got: Constant) -> bool {
    if wanted == got || !wanted.ty.is_float() {
        return wanted == got;
    }
    let (a, b) = (wanted.as_float(), got.as_float());
    match param.name.trim_end_matches(char::is_numeric) {
        _ if a.is_nan() || b.is_nan() => a.is_nan() && b.is_nan(),
        "near" => wanted.bits.abs_diff(got.bits) <= 5,
        "rough" => (a - b).abs() <= 1e-3 * a.abs().max(1.0),
        _ => false,
    }
}
