"""Plants a bug in each pass of the optimiser and in the rules of gradients, and shows that generated programs find every one.

Usage: python3 tests/differential/plant.py [--release] [PASS..]

All the bugs go into one build, each behind a switch, and the sources are put back as soon as it is done.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SEEDS = "0..20000"
SWITCH = '\npub(crate) fn planted(name: &str) -> bool { std::env::var_os("PLANTED").is_some_and(|set| set == name) }\n'

# For each pass: the paths to try, an expression in its file, and the wrong one.
BUGS = {
    "writer": ("opt-cpu-general", "ty.bits() <= middle.bits()", "true"),
    "simplify/fold": ("opt-cpu-general", "((end - start).max(0) + step - 1) / step", "(end - start).max(0) / step"),
    "simplify/fold:atomics": (
        "opt-gpu-fast",
        "self.w.binary(BinaryOp::And, is_taken, access.allowed)",
        "if self.old.is_read_only(access.buffer) { self.w.binary(BinaryOp::And, is_taken, access.allowed) } else { access.allowed }",
    ),
    "simplify/exits": ("opt-cpu-general", "ends.contains(label)", "!ends.is_empty()"),
    "simplify/dead": ("opt-cpu-general", "!std::mem::replace(read, true)", "{ *read = true; false }"),
    "simplify/locals": ("opt-cpu-general", "at as i128 - first", "at as i128 - first + 1"),
    "simplify/syncs": ("opt-cpu-general", "block(iteration, buffers, in_use)", "block(iteration, buffers, before)"),
    "promote": ("opt-cpu-fast", "*places.entry(buffer).or_insert(place) != place", "*places.entry(buffer).or_insert(place) == [index; 2]"),
    "counted": ("opt-cpu-fast", "op == BinaryOp::Le", "true"),
    "gpu/flat": ("opt-gpu-fast", "b.binary(BinaryOp::Lt, *last, *end)", "b.binary(BinaryOp::Le, *last, *end)"),
    "gpu/coarsen": (
        "opt-gpu-fast",
        "b.binary(BinaryOp::Lt, place[0], blocks)",
        "b.binary(BinaryOp::Le, place[0], blocks)",
    ),
    "gpu/coarsen:blocks": ("opt-gpu-fast", "block[0] / count * joined", "block[0] / count"),
    "gpu/arms": ("opt-gpu-fast", "numbers[it.index.index()]", "numbers[0]"),
    "gpu/jam:arms": ("opt-gpu-fast", "if holds { then } else { otherwise }", "if size(then) >= size(otherwise) { then } else { otherwise }"),
    "gpu/grid": ("opt-gpu-general", "indices[*axis as usize]", "indices[0]"),
    "gpu/jam": ("opt-gpu-fast", "if holds { BinaryOp::And } else { BinaryOp::Or }", "BinaryOp::Or"),
    "gpu/merge": ("opt-gpu-fast", "start.rem_euclid(count.into()) == 0", "true"),
    "gpu/merge:in_place": ("opt-gpu-fast", "group.kind == Kind::Load && group.has_stored(stmt)", "false"),
    "gpu/reserve": ("opt-gpu-fast", "b.select(*allowed, *amount, zero)", "*amount"),
    "gpu/reserve:hoist": ("opt-gpu-fast", "b.unary(UnaryOp::Not, *condition)", "*condition"),
    "gpu/privatise:keys": ("opt-gpu-specialised", "flip(b, held, sign)", "flip(b, held, held)"),
    "ranges/ahead": ("opt-gpu-fast", "checked.contains(&access.allowed)", "true"),
    "ranges/loops:runs": ("opt-gpu-fast", "(count * step).into()", "(4 * count * step).into()"),
    "gpu/windows": ("opt-gpu-fast", "distance + i64::from(counted.inclusive)", "distance"),
    "gpu/lookups": ("opt-gpu-fast", "*own == row", "own.buffer == row.buffer"),
    "gpu/columns": ("opt-gpu-fast", "offset.wrapping_mul(threads as i32)", "offset"),
    "gpu/updates": ("opt-gpu-fast", "first.offset + at", "first.offset + at / 2"),
    "gpu/forward": ("opt-gpu-specialised", "run.start != start", "false"),
    "gpu/tails": (
        "opt-gpu-specialised",
        "b.binary(BinaryOp::And, all, *condition)",
        "b.binary(BinaryOp::Or, all, *condition)",
    ),
    "gpu/privatise": ("opt-gpu-specialised", "(0..self.array.copies())", "(1..self.array.copies())"),
    "gpu/stage": ("opt-gpu-specialised", "numbers[index.index()]", "numbers[0]"),
    "gpu/swizzle": ("opt-gpu-fast", "b.with(Mul, mix, unit.into())", "mix"),
    "gpu/pack": ("opt-gpu-specialised", "(bytes / scalar.bytes())", "0"),
    "gpu/interleave": ("opt-gpu-specialised", "at.into()", "(at / 2).into()"),
    "gpu/persist": ("opt-gpu-specialised", "Op::Cast(indices[0])", "op.clone()"),
    "gpu/sink": ("opt-gpu-fast", "updates::identity(join, ty)", "kern_ir::Constant::from_int(ty, 1)"),
    "gpu/worksharing": ("opt-gpu-specialised", "b.binary(BinaryOp::Mul, part, counted.step)", "part"),
    "gpu/prefetch": ("opt-gpu-specialised", "b.binary(BinaryOp::Min, next, last)", "next"),
    "gpu/divide": ("opt-gpu-fast", "b.binary(BinaryOp::Le, reciprocal.least, size)", "b.binary(BinaryOp::Le, size, size)"),
    "gpu/hoist": (
        "opt-gpu-fast",
        "matches!(stmt, Stmt::Let(_, op) if op.is_pure())",
        "!matches!(stmt, Stmt::Let(_, Op::Check(_)))",
    ),
    "gpu/replay": ("opt-gpu-fast", "b.binary(BinaryOp::And, all_hold, check.condition)", "check.condition"),
    "ranges/floats": ("opt-cpu-fast", "least < 0.0 && 0.0 < greatest", "false"),
    "specialise": ("opt-gpu-specialised", "fixed.iter().map(clause).collect()", "Vec::new()"),
    "gpu/agreement": ("opt-gpu-fast", "agree(*input)", "agree(*input) || matches!(input, Input::Tid(_))"),
    "gpu/overlap": (
        "opt-gpu-fast",
        "waits.max(values.get(operand).copied().unwrap_or(0))",
        "values.get(operand).copied().unwrap_or(0)",
    ),
    "gpu/overlap:divisions": ("opt-gpu-fast", "is_open && is_passive(kernel, it)", "is_open"),
    "gpu/reread": ("opt-gpu-fast", "last_counter(b, counted)", "b.plus(counted.end, -1)"),
    "ranges/linear": (
        "opt-cpu-fast",
        "self.constant.div_euclid(divisor)",
        "(self.constant + divisor - 1).div_euclid(divisor)",
    ),
    "names": ("named-gpu", "!operation.buffers.iter().any(is_local)", "true"),
    "ranges": ("opt-gpu-fast", "self.target.stops_at_fault", "true"),
    "ranges:falls": ("opt-cpu-fast", "self.prover.proves(&[it - &form], Speculation::Never)", "true"),
    "ranges/integers": ("opt-cpu-fast", "-self.form(a) + -1", "-self.form(a)"),
    "ranges/atoms": ("opt-cpu-fast", "smaller - self.grain(&part, smaller)", "smaller - 2"),
    "ranges/atoms:grain": ("opt-gpu-fast", "low + within * common", "low"),
    "ranges/conditions": ("opt-cpu-fast", "vec![vec![-gap]]", "vec![vec![-gap + -1]]"),
    "ranges/loops": ("opt-cpu-fast", "self.prover.state(bound - &counter)", "self.prover.state(bound - &counter + -1)"),
    "ranges/prover": ("opt-cpu-fast", "goal - &fact + (scale - 1)", "goal - &fact + scale"),
    "ranges/guard": ("opt-cpu-fast", "self.int(-form.constant)", "self.int(-form.constant - 1)"),
    "grad/rules": ("none", "(self.one_less_square(result), 1.0)", "(self.one_less_square(a), 1.0)"),
}


def source(name: str) -> Path:
    crate = "grad" if name.startswith("grad/") else "opt"
    return ROOT / crate / "src" / f"{name.removeprefix('grad/').partition(':')[0]}.rs"


def planted(name: str, text: str) -> str:
    _, right, wrong = BUGS[name]
    if right not in text:
        sys.exit(f"{name}.rs no longer has `{right}`; choose another bug for it")
    return text.replace(right, f'(if crate::planted("{name}") {{ {wrong} }} else {{ {right} }})', 1)


def build(names: list[str], profile: str, to: Path) -> None:
    files = {name: source(name) for name in [*names, "lib", "grad/lib"]}
    originals = {file: file.read_text() for file in files.values()}
    try:
        for name, file in files.items():
            text = file.read_text()
            file.write_text("#![allow(unused)]\n" + text + SWITCH if name.endswith("lib") else planted(name, text))
        flags = ["--release"] if profile == "release" else []
        subprocess.run(
            ["cargo", "build", "-q", "--workspace", "--example", "differential", *flags], cwd=ROOT, check=True
        )
        shutil.copy(Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), profile, "examples/differential"), to)
    finally:
        for file, text in originals.items():
            file.write_text(text)


def first_failure(program: Path, name: str) -> str | None:
    """The first failure with the bug switched on, if the same seed passes without it."""
    options = ["--paths", BUGS[name][0], "--failures=1", "--shrink=0", *["--gradients"] * name.startswith("grad/")]
    command = [str(program), SEEDS, *options]
    report = subprocess.run(command, env=os.environ | {"PLANTED": name}, check=False, capture_output=True, text=True)
    found = re.search(r"^==== (seed (\d+): .*)", report.stdout, re.MULTILINE)
    if found:
        subprocess.run([program, found[2], *options], check=True, capture_output=True)
    return found[1] if found else None


def main() -> None:
    names = [word for word in sys.argv[1:] if word != "--release"] or list(BUGS)
    with tempfile.TemporaryDirectory() as folder:
        program, missed = Path(folder, "differential"), []
        build(names, "release" if "--release" in sys.argv else "debug", program)
        for name in names:
            failure = first_failure(program, name)
            print(f"{name}: {failure or 'NOT FOUND'}", flush=True)
            missed += [] if failure else [name]
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
