"""Exported C and CUDA against `kern run`: the same bits, faults and refusals, with no Kern at run time.

The CUDA half needs nvcc and a GPU. Exports for aarch64 run under qemu.
"""

import ctypes
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

CASES = Path(__file__).parent / "cases.kern"
EXAMPLE = Path(__file__).parent.parent.parent / "examples/c"
STRICT = ["-Wall", "-Wextra", "-Werror"]
CC = os.environ.get("CC", "cc")
ARM_CC = "aarch64-linux-gnu-gcc"

random = np.random.default_rng(5)


def floats(*shape, dtype=np.float32):
    return random.random(shape).astype(dtype)


# NumPy has no `bf16`, so such an array is an `f32` one whose low halves are zero.
BF16 = (floats(3, 37).view(np.uint32) & 0xFFFF0000).view(np.float32)
ODD = {"class": np.float32([1, 2, 3]), "NULL": np.True_, "errno": np.int8(-5), "__x": np.uint64(2**64 - 1)}
SPEECH = {"h": np.float16(0.1), "d": np.float64(-2.675)}

# Each call's kernel, arguments, dimensions and exit code.
CALLS = [
    ("saxpy", {"a": np.float32(1.7), "x": floats(5003), "y": floats(5003)}, [5003], 0),
    ("saxpy", {"a": np.float32(1.7), "x": floats(0), "y": floats(0)}, [0], 0),
    ("maths", {"x": floats(301), "wide": floats(301, dtype=np.float64)}, [301], 0),
    ("halves", {"scale": np.float16(2.7), "x": floats(3, 37, dtype=np.float16), "b": BF16}, [111], 0),
    ("row_sums", {"x": floats(9, 333)}, [9, 333], 0),
    ("count", {"keys": random.integers(0, 256, 99, np.uint8), "bins": np.int64(6)}, [99], 0),
    ("count", {"keys": np.uint8([1]), "bins": np.int64(0)}, [1], 0),
    ("count", {"keys": np.uint8([1]), "bins": np.int64(7)}, [1], 2),
    ("count", {"keys": np.uint8([1]), "bins": np.int64(-2)}, [1], 2),
    ("count", {"keys": np.uint8([1]), "bins": np.int64(2**62)}, [1], 2),
    ("int", {**ODD, "linux": floats(10, 3)}, [10], 0),
    ("int", {**ODD, "linux": floats(0, 3)}, [0], 2),
    ("gather", {"x": floats(50), "at": np.int64([3] * 37 + [-731] + [4] * 9)}, [50, 47], 3),
    ("gather", {"x": floats(50), "at": random.integers(0, 50, 70)}, [50, 70], 0),
    ("speak", {**SPEECH, "divisor": np.int32(2)}, [], 0),
    ("speak", {**SPEECH, "divisor": np.int32(7)}, [], 3),
    ("speak", {**SPEECH, "divisor": np.int32(-3)}, [], 3),
]

DRIVER = (Path(__file__).parent / "driver.c").read_text()


def raw(array, param):
    bits = (array.view(np.uint32) >> 16).astype(np.uint16) if param["scalar"] == "bf16" else array
    return bits.tobytes()


def test_a_c_program_does_as_kern_run_does(cli, sh, backend, tmp_path):
    cli("build", CASES, "--backend", backend)
    compare_with_kern_run(cli, sh, backend, tmp_path, [CC], [])


@pytest.mark.skipif(not shutil.which(ARM_CC) or not shutil.which("qemu-aarch64"), reason=f"needs {ARM_CC} and qemu")
def test_an_export_for_aarch64_does_so_too(cli, sh, tmp_path):
    cli("build", CASES, "--backend", "cpu", "--cpu", "aarch64")
    compare_with_kern_run(cli, sh, "cpu", tmp_path, [ARM_CC, "-static"], ["qemu-aarch64"])


def compare_with_kern_run(cli, sh, backend, tmp_path, compiler, emulator):
    kernels = {kernel["key"]: kernel for kernel in json.loads((tmp_path / "cases.json").read_text())["kernels"]}
    source, runs, results = "", [], {}
    for number, (key, values, dims, code) in enumerate(CALLS):
        params = {param["name"]: param for param in kernels[key]["parameters"]}
        written = [name for name, param in params.items() if param["kind"] in ("mut", "out")]
        for name, value in values.items():
            np.save(tmp_path / f"{name}.npy", value)
        words = [f"{name}={params[name]['scalar']}:{name}.npy" for name in values]
        words += [word for name in written for word in ("-o", f"{name}={name}.out.npy")]
        runs.append(cli("run", CASES, key, *words, "--backend", backend, code=code))

        arguments, saves, source = [], "", source + "    {\n"
        for i, (name, param) in enumerate(params.items()):
            result = raw(np.load(tmp_path / f"{name}.out.npy"), param) if name in written and code == 0 else None
            start = raw(values[name], param) if name in values else b"\x55" * (4096 if code else len(result))
            (tmp_path / f"{number}-{i}").write_bytes(start)
            source += f'        {param["c_type"]}* p{i} = ({param["c_type"]}*)load("{number}-{i}", {len(start)});\n'
            arguments.append(f"*p{i}" if param["kind"] == "value" and not param["element_shape"] else f"p{i}")
            if result is not None:
                results[f"{number}-{i}"] = result
                saves += f'        save("{number}-{i}", p{i}, {len(start)});\n'
        source += f"        int code = LAUNCH({', '.join([kernels[key]['base'], *arguments, *map(str, dims)])});\n"
        source += f'        printf("exit %d: %s\\f", code, code ? LAST_ERROR() : "");\n{saves}    }}\n'

    main = "main.cu" if backend == "cuda" else "main.c"
    (tmp_path / main).write_text(DRIVER.replace("CALLS", source))
    if backend == "cuda":
        sh("nvcc", "-arch=native", "-Werror", "all-warnings", main, "cases.cu", "-o", "main")
    else:
        sh(*compiler, *STRICT, main, "cases_cpu.c", "cases_kernels.o", "-lm", "-lpthread", "-o", "main")
    reports = sh(*emulator, "./main").split("\f")[:-1]

    assert len(reports) == len(CALLS)
    for (key, _, _, code), run, report in zip(CALLS, runs, reports):
        printed, message = report.split(f"exit {code}: ")
        assert code or printed == run.stdout
        if code == 3:
            fault, place = re.search(r"error: (fault in .*)\n.*(cases.kern:\d+:\d+)", run.stderr).groups()
            thread = re.search(r"in thread .*", run.stderr)[0]
            assert message == f"{place}: {fault}, {thread}"
        if code == 2:
            assert re.search("requires|negative|overflows", run.stderr.split("error: ")[-1])[0] in message, key
    for name, result in results.items():
        assert (tmp_path / name).read_bytes() == result, CALLS[int(name.split("-")[0])][0]


def test_a_shared_library_is_loaded_by_name(cli, sh, tmp_path):
    cli("build", CASES, "--strip-hash", "--backend", "cpu")
    files = ["cases_cpu.c", "cases_kernels.o", "-lm", "-lpthread"]
    sh(CC, *STRICT, "-std=c11", "-O2", "-shared", "-fPIC", *files, "-o", "libcases.so")
    library = ctypes.CDLL(str(tmp_path / "libcases.so"))
    library.cases_cpu_last_error.restype = ctypes.c_char_p
    launch = library.saxpy_cpu_launch
    launch.argtypes = [ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int]

    x, y = floats(1001), floats(1001)
    np.savez(tmp_path / "in.npz", x=x, y=y)
    cli("run", CASES, "saxpy", "a=0.3", "x=in.npz", "y=in.npz", "-o", "y=y.npy", "--backend", "cpu")
    assert launch(0.3, x.ctypes.data, y.ctypes.data, 1001, 3) == 0
    assert y.tobytes() == np.load(tmp_path / "y.npy").tobytes()

    at = y.ctypes.data
    for arguments, words in [
        ((at + 4, at, 10), b"may not overlap"),
        ((None, at, 10), b"null pointer"),
        ((x.ctypes.data + 1, at, 10), b"not aligned"),
        ((x.ctypes.data, at, -1), b"negative"),
        ((x.ctypes.data, at, 2**62), b"overflows"),
    ]:
        assert launch(1.0, *arguments, 0) == 2
        assert words in library.cases_cpu_last_error()
    assert launch(1.0, at + 40, at, 10, 0) == 0
    assert launch(1.0, None, None, 0, 0) == 0


def test_two_modules_link_into_one_program(cli, sh, backend, tmp_path):
    for stem, factor in [("one", 2), ("2 more", 3)]:
        (tmp_path / f"{stem}.kern").write_text(f"kernel scale(x: mut f32[n]) threads(n) {{ x[tid()] *= {factor}; }}")
        cli("build", f"{stem}.kern", "--backend", backend)
    bases = [json.loads((tmp_path / f"{stem}.json").read_text())["kernels"][0]["base"] for stem in ("one", "_2_more")]
    launches = " | ".join(f"{base}_{backend}_launch(x, 1, 0)" for base in bases)
    head = '#include <stdlib.h>\n#include "one.h"\n#include "_2_more.h"\n#include "one.h"\n'
    if backend == "cuda":
        body = f"float* x; cudaMallocManaged(&x, 4); *x = 1; return {launches} || one_cuda_synchronize(0) || *x != 6;"
        (tmp_path / "main.cu").write_text(f"{head}int main() {{ {body} }}\n")
        sh("nvcc", "-arch=native", "main.cu", "one.cu", "_2_more.cu", "-o", "main")
    else:
        (tmp_path / "main.c").write_text(
            f"{head}int main(void) {{ float x[] = {{1}}; return {launches} || *x != 6; }}\n"
        )
        files = ["one_cpu.c", "one_kernels.o", "_2_more_cpu.c", "_2_more_kernels.o"]
        sh(CC, *STRICT, "main.c", *files, "-lm", "-lpthread", "-o", "main")
    sh("./main")


@pytest.mark.parametrize(
    "compiler, language, standard", [(CC, "c", "c99"), (CC, "c", "gnu17"), ("c++", "c++", "c++11")]
)
def test_the_header_is_valid_after_system_headers(cli, sh, tmp_path, compiler, language, standard):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    cli("build", CASES)
    assert '100% "quoted" ошибка.' in (tmp_path / "cases.h").read_text()
    (tmp_path / "use.c").write_text('#include <errno.h>\n#include <stdio.h>\n#include <math.h>\n#include "cases.h"\n')
    sh(compiler, "-x", language, f"-std={standard}", *STRICT, "-pedantic", "-fsyntax-only", "use.c")


def test_the_cmake_example(program, sh, backend):
    if not shutil.which("cmake") or not (shutil.which("make") or shutil.which("ninja")):
        pytest.skip("needs cmake, and make or ninja")
    flags = [] if shutil.which("make") else ["-GNinja"]
    flags += [] if backend == "cuda" else ["-DCMAKE_CUDA_COMPILER=NOTFOUND"]
    sh("cmake", "-S", EXAMPLE, "-B", ".", f"-DKERN={program}", *flags)
    sh("cmake", "--build", ".")
    cpu, caught, gpu = sh("./demo").splitlines()
    assert cpu == "cpu: 6 12 18 24"
    assert caught.startswith("caught: scale.kern:14:") and "7" in caught
    assert gpu == ("gpu: 6 12 18 24" if backend == "cuda" else "gpu: built without CUDA")
