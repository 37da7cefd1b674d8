"""Exported host functions against `kern run`, on every conformance case of theirs."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent.parent
DRIVER = (Path(__file__).parent / "driver.c").read_text()
STRICT = ["-Wall", "-Wextra", "-Werror"]
CC = os.environ.get("CC", "cc")
RUN = re.compile(r"^//! run: (.*)\n(?://! (?!exit|run|kern|sanitize).*\n)*(?://! exit: (\d+))?", re.MULTILINE)
CASES = [case for case in sorted(ROOT.glob("tests/conformance/host/*.kern")) if RUN.search(case.read_text())]
DTYPES = {"bool": "?", "bf16": "u2"}


def dtype(param):
    name = param["scalar"]
    return np.dtype(DTYPES.get(name) or f"{name[0]}{int(name[1:]) // 8}")


def read(cli, tmp_path, param, text):
    """A value of the command line, as the parameter takes it."""
    if param["kind"] == "value":
        return np.array(json.loads(text), dtype(param))
    (tmp_path / "echo.kern").write_text(f"kernel echo(x: mut {param['scalar']}[..n]) threads(0) {{}}")
    cli("run", "echo.kern", f"x={text}", "-o", "x=echo.npy", "--backend", "cpu")
    return np.load(tmp_path / "echo.npy")


def dimensions(kernel, values):
    """`None` if the shapes disagree, which C cannot say."""
    dims = {}
    for param in kernel["parameters"]:
        if param["kind"] in ("in", "mut") and param["name"] in values:
            shape = values[param["name"]].shape
            for name, length in zip(param["shape"], [np.prod(shape)] if param["any_rank"] else shape):
                if dims.setdefault(name, length) != length:
                    return None
    return [dims[name] for name in kernel["dimensions"]]


def instance(case, name, first="", *_):
    """A generic function takes its type from its first argument."""
    scalar = re.search(r"=(\w\d+):", first)
    return f"{name}::<{scalar[1] if scalar else 'f32'}>" if f"fn {name}<" in case.read_text() else name


def compile_main(sh, backend, flags=()):
    if backend == "cuda":
        sh("nvcc", "-arch=native", "-Werror", "all-warnings", "-x", "cu", "main.c", "cases.cu", "-o", "main")
    else:
        sh(CC, *STRICT, *flags, "main.c", "cases_cpu.c", "cases_kernels.o", "-lm", "-lpthread", "-o", "main")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_a_c_program_does_as_kern_run_does(case, cli, sh, backend, tmp_path):
    runs = [(shlex.split(words), int(code or 0)) for words, code in RUN.findall(case.read_text())]
    names = [instance(case, *words) for words, _ in runs]
    chosen = [word for name in dict.fromkeys(names) for word in ("--kernel", name)]
    cli("build", case, *chosen, "--prefix", "cases", "--backend", backend)
    kernels = dict(zip(dict.fromkeys(names), json.loads((tmp_path / "cases.json").read_text())["kernels"], strict=True))
    source, expected, results = "", [], {}
    for number, ((name, *words), code) in enumerate(runs):
        given = dict(word.split("=", 1) for word in words)
        kernel = kernels[names[number]]
        params = {param["name"]: param for param in kernel["parameters"]}
        # The test of GPT-2 passes a struct.
        if given.keys() - params.keys():
            continue
        values = {key: read(cli, tmp_path, params[key], text) for key, text in given.items()}
        if (dims := dimensions(kernel, values)) is None:
            continue
        written = [key for key, param in params.items() if param["kind"] in ("mut", "out")]
        saved = [word for key in written for word in ("-o", f"{key}={key}.npy")]
        expected.append((cli("run", case, name, *words, *saved, "--backend", backend, code=code), code))

        arguments, saves, source = [], "", source + "    {\n"
        for i, (key, param) in enumerate(params.items()):
            if f"{key}?:" in kernel["signature"] and key not in values:
                arguments.append("NULL")
                continue
            result = np.load(tmp_path / f"{key}.npy").tobytes() if key in written and code == 0 else None
            if param["kind"] == "out":
                start = b"\x55" * (4096 if code else len(result))
            else:
                start = (values[key] if key in values else np.array(param["default"], dtype(param))).tobytes()
            (tmp_path / f"{number}-{i}").write_bytes(start)
            source += f'        {param["c_type"]}* p{i} = ({param["c_type"]}*)load("{number}-{i}", {len(start)});\n'
            arguments.append(f"*p{i}" if param["kind"] == "value" and not param["element_shape"] else f"p{i}")
            results |= {} if result is None else {f"{number}-{i}": result}
            saves += f'        save("{number}-{i}", p{i}, {len(start)});\n'
        source += f"        int code = LAUNCH({', '.join([kernel['base'], *arguments, *map(str, dims)])});\n"
        source += f'        printf("exit %d: %s\\f", code, code ? LAST_ERROR() : "");\n{saves}    }}\n'

    (tmp_path / "main.c").write_text(DRIVER.replace("CALLS", source))
    compile_main(sh, backend, ["-std=c11", "-fsanitize=undefined", "-fno-sanitize-recover=all"])
    reports = sh("./main").split("\f")[:-1]
    assert len(reports) == len(expected) > 0
    for (run, code), report in zip(expected, reports):
        printed, message = report.split(f"exit {code}: ")
        assert code or printed == run.stdout
        if code == 3:
            fault, line = re.search(rf"error: (fault in .*)\n.*({case.name}:\d+:\d+)", run.stderr).groups()
            calls = [f"{call}{Path(file).name}" for call, file in re.findall(r"(called from .* at )(.*)", run.stderr)]
            first, *notes = message.split("\n")
            assert line in message and fault.split(", which")[0] in first
            assert notes[len(notes) - len(calls) :] == calls
    for name, result in results.items():
        assert (tmp_path / name).read_bytes() == result, runs[int(name.split("-")[0])]


CHURN = """
kernel next(x: i64[n], y: out i64[n]) threads(n) { y[tid()] = x[tid()] + 1; }
host fn twice(x: i64[n], y: out i64[n]) { next(next(x), y = y); }

host fn churn(turns: i64, last: i64, y: out i64[]) {
    let mut x = zeros::<i64>(4);
    for turn in 0..turns {
        let scratch = full(turn, 1 + turn % 997);
        x = twice(x);
        next(scratch[..1], y = empty::<i64>(1));
    }
    y[] = x[3] + dim(empty::<u8>(last), 0) - last;
}
"""

CHURNER = r"""
#include <stdio.h>
#include <string.h>
#include "cases.h"

int main(void) {
    int64_t y = 0;
    if (churn_cpu_launch(100, INT64_MAX / 2, &y, 1) != 3 || !strstr(cases_cpu_last_error(), "no memory")) return 1;
    if (churn_cpu_launch(100000, 5, &y, 1)) return 2;
    printf("%lld", (long long)y);
    return 0;
}
"""


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_memory_stays_flat_and_nothing_leaks_even_when_it_runs_out(cli, sh, write, tmp_path):
    write("cases.kern", CHURN)
    write("main.c", CHURNER)
    cli("build", "cases.kern", "--kernel", "churn", "--strip-hash", "--backend", "cpu")
    compile_main(sh, "cpu", ["-O1"])
    checks = ["--leak-check=full", "--show-leak-kinds=all", "--errors-for-leak-kinds=all", "--error-exitcode=9"]
    assert sh("valgrind", *checks, "./main") == "200000"
    sh("valgrind", "--tool=massif", "--massif-out-file=heap", "./main")
    assert 0 < max(map(int, re.findall(r"mem_heap_B=(\d+)", (tmp_path / "heap").read_text()))) < 100_000


def test_an_export_is_c_and_cpp_and_shows_only_its_own_launchers(cli, sh, tmp_path):
    cli("build", ROOT / "tests/conformance/host/values.kern", "--prefix", "cases", "--backend", "cpu")
    sh(CC, *STRICT, "-O2", "-c", "cases_cpu.c", "-o", "c.o")
    sh("c++", *STRICT, "-x", "c++", "-c", "cases_cpu.c", "-o", "cpp.o")
    declared = set(re.findall(r"\w+_cpu_launch", (tmp_path / "cases.h").read_text()))
    assert set(re.findall(r"\w+_cpu_launch", sh("nm", "--extern-only", "c.o"))) == declared


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_compiles_host_functions(cli, sh):
    cli("build", ROOT / "tests/conformance/host/faults.kern", "--prefix", "cases", "--backend", "cuda")
    sh("nvcc", "-Werror", "all-warnings", "-Xcompiler", "-Wall,-Werror", "-c", "cases.cu")
