"""Structs, strides and optional parameters from C, against `kern run`."""

import ctypes
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

HERE = Path(__file__).parent
SOURCE = HERE / "boundary.kern"
STRICT = ["-Wall", "-Wextra", "-Werror"]
FILES = ["boundary_cpu.c", "boundary_kernels.o", "-lm", "-lpthread"]


def test_a_c_program_gets_the_bits_of_kern_run(cli, sh, tmp_path, backend):
    cli("build", SOURCE, "--strip-hash", "--backend", backend)
    if backend == "cuda":
        sh("nvcc", "-arch=native", "-x", "cu", "-I.", HERE / "boundary.c", "boundary.cu", "-o", "main")
    else:
        sh(
            "cc",
            "-std=c11",
            "-pedantic",
            *STRICT,
            "-I.",
            "-include",
            "boundary.h",
            "-D_GNU_SOURCE",
            HERE / "boundary.c",
            *FILES,
            "-o",
            "main",
        )
    sh("./main")

    fall = ["run", SOURCE, "fall", "p.dt=0.1", "p.gravity=0,-9.8,0", "p.int=true", "-o", "bodies=bodies.npy"]
    start = ["bodies.position=zeros:3x3", "bodies.alive=true,false,true", "bodies.id=1000,1000,1000"]
    cli(*fall, *start, "push=[[0,1,2],[5,6,7],[10,11,12]]", "-o", "speeds=first.npy")
    again = ["bodies=bodies.npy", "push=[[4,9,14],[3,8,13],[2,7,12]]", "drag=0.5,0.25,0.1", "scale=1.7"]
    cli(*fall, *again, "-o", "speeds=second.npy")
    rows = ["a.starts=0,2,3", "a.values=0.1,0.2,0.3", "a.pairs.a=1,4", "a.pairs.b=[[2,3],[5,6]]", "by=[[0,1],[0,3]]"]
    cli("run", SOURCE, "scale_rows", *rows, "-o", "a.values=values.npy")

    bodies, first, second, values = (
        np.load(tmp_path / f"{name}.npy") for name in ("bodies", "first", "second", "values")
    )
    assert bodies["id"].tolist() == [1000, 1002, 1004] and first[3] == 3
    for name, wanted in [("bodies", bodies), ("speeds", np.concatenate([first, second[::-1]])), ("values", values)]:
        assert (tmp_path / f"{name}.bin").read_bytes() == wanted.tobytes()


def test_the_cuda_export_compiles(cli, sh):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    cli("build", SOURCE, "--backend", "cuda", "--kernel", "fall", "--kernel", "scale_rows")
    sh("nvcc", "-Werror", "all-warnings", "-include", "boundary.h", "-Xptxas", "-O0", "-c", "boundary.cu")


def test_c_refuses_views_exactly_when_they_share_a_byte(cli, sh, tmp_path):
    cli("build", SOURCE, "--strip-hash", "--backend", "cpu", "--kernel", "add")
    sh("cc", "-shared", "-fPIC", *FILES, "-o", "add.so")
    launch, random, codes = ctypes.CDLL(tmp_path / "add.so").add_cpu_launch, np.random.default_rng(4), []
    launch.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int64] * 6 + [ctypes.c_int]
    for _ in range(3000):
        shape, starts = random.integers(0 if random.random() < 0.05 else 1, 5, 2), 200 + random.integers(-20, 20, 2)
        strides, got = random.integers(-9, 10, (2, 2)), random.integers(0, 99, 400, np.uint8)
        wanted = got.copy()
        views = [(starts[0], shape, strides[0]), (starts[1], (*shape, 2), (*2 * strides[1], 1))]
        places = [as_strided(np.arange(400)[start:], own, 8 * np.array(steps)) for start, own, steps in views]
        every = np.concatenate([own.ravel() for own in places])
        is_apart = len(np.unique(every)) == len(every)
        if is_apart:
            wanted[places[0]] += 1
            wanted[places[1][..., 1]] += wanted[places[0]]
        codes.append(launch(*(got.ctypes.data + starts).tolist(), *shape.tolist(), *strides.ravel().tolist(), 1))
        assert codes[-1] == (0 if is_apart else 2)
        np.testing.assert_array_equal(got, wanted)
    assert 500 < codes.count(0) < 2500


def test_the_header_and_the_manifest_describe_them(cli, sh, write, tmp_path):
    cli("build", SOURCE, "--strip-hash", "--backend", "cpu")
    assert (
        "int64_t n, int64_t push_stride0, int64_t push_stride1, int64_t speeds_stride0, int"
        in (tmp_path / "boundary.h").read_text()
    )
    write("own.cpp", '#define KERN_NO_SHORT_NAMES\n#include "boundary.h"\nstruct Body {};\nboundary_Pair_i16 pair;\n')
    sh("c++", *STRICT, "-c", "own.cpp")
    p, bodies, push, drag, _, speeds = json.loads((tmp_path / "boundary.json").read_text())["kernels"][0]["parameters"]
    assert (p["kind"], p["fields"][1]["name"], bodies["c_type"]) == ("struct", "p.gravity", "struct boundary_Body")
    assert (push["strided"], drag["optional"], speeds["computed_fill"]) == (True, True, "n")
