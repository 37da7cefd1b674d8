"""How time and memory grow when a program or a data file is ten times as large.

Usage: python3 bench/scaling.py PATH_TO_KERN [ROW..]
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

Files = dict[str, str]
RUNS = 3
CHECK = ["check", "main.kern"]
RUN = ["run", "main.kern", "k", "a=1", "x=ones:64", "--backend", "cpu"]
EMIT = ["build", "main.kern", "--backend", "cuda", "-o", "out"]
# The child of a large process starts with that one's peak memory, so a small process starts it.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print((usage.ru_utime + usage.ru_stime) * 1e3, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def each(count: int, line: str) -> str:
    return "".join(line.replace("#", str(i)) + "\n" for i in range(count))


def kernel(body: str, items: str = "") -> Files:
    header = "kernel k(a: i64, x: i64[n], y: out i64[n]) threads(n)"
    return {"main.kern": f"{items}\n{header} {{\nlet i = tid();\nlet mut s = a + x[i];\n{body}y[i] = s;\n}}\n"}


def functions(count: int) -> Files:
    return kernel(each(count, "s = f#(s);"), each(count, "fn f#(v: i64) -> i64 { v * v + # }"))


def statements(count: int) -> Files:
    return kernel(each(count, "let v# = s ^ x[(i + #) % n]; s += v# * a;"))


def branches(count: int) -> Files:
    return kernel(each(count, "let mut v# = s; if s > # { v# = x[i] / a; } s += v#;"))


def loops(count: int) -> Files:
    return kernel(each(count, "for j in 0..a { s += x[j] ^ #; }"))


def returns(count: int) -> Files:
    return kernel(each(count, "if s == 100 + # { y[i] = #; return; }\ns ^= a;"))


def nesting(count: int) -> Files:
    return kernel(20 * (each(count, "if s != # { s += x[i];") + "}" * count + "\n"))


def overloads(count: int) -> Files:
    items = each(count, "struct S# { v: i64 }\nfn f(s: S#) -> i64 { s.v * s.v }")
    return kernel(each(count, "s = f(S# { v: s });"), items)


def imports(count: int) -> Files:
    modules = {f"m{i}.kern": f"pub fn f(v: i64) -> i64 {{ v * v + {i} }}" for i in range(count)}
    return modules | kernel(each(count, "s = m#::f(s);"), each(count, "use m#;"))


def rows(count: int) -> Files:
    return kernel("") | {"x.csv": each(count, "#")}


PROGRAMS: list[tuple[Callable[[int], Files], int]] = [
    (functions, 500),
    (statements, 500),
    (branches, 200),
    (loops, 100),
    (returns, 100),
    (nesting, 12),
    (overloads, 100),
    (imports, 100),
]


def measure(program: Path, files: Files, words: list[str]) -> tuple[float, float]:
    """The least milliseconds of the processor, and the least MiB, of three runs."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        command = [sys.executable, "-S", "-c", MEASURE, str(program), *words]
        runs = [subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout for _ in range(RUNS)]
    figures = [run.split()[-2:] for run in runs]
    return min(float(ms) for ms, _ in figures), min(float(memory) for _, memory in figures)


def main() -> None:
    program, wanted = Path(sys.argv[1]).resolve(), sys.argv[2:]
    stages = {"check": CHECK, "run on the CPU": RUN, "build for CUDA": EMIT}
    table = [(write, count, stage, words) for write, count in PROGRAMS for stage, words in stages.items()]
    table.append((rows, 100_000, "read a table", [*RUN[:4], "x=x.csv", *RUN[5:]]))
    print("| what grows | from | stage | ms | at ten times | growth of time | of memory |\n" + "|---" * 7 + "|")
    for write, count, stage, words in table:
        if not wanted or write.__name__ in wanted:
            (ms, memory), (more_ms, more) = (measure(program, write(size), words) for size in (count, 10 * count))
            growth = f"{more_ms / ms:.1f} | {more / memory:.1f}"
            print(f"| {write.__name__} | {count} | {stage} | {ms:.0f} | {more_ms:.0f} | {growth} |", flush=True)


if __name__ == "__main__":
    main()
