"""The CPU's wide code: its cache, compilers that misbehave, its export as C, and an export's threads."""

import json
import os
import platform
import select
import shutil
import subprocess
import time
from pathlib import Path

import pytest

INFO = Path("/proc/cpuinfo")
FLAGS = INFO.read_text().split() if INFO.exists() and platform.machine() == "x86_64" else []
pytestmark = pytest.mark.skipif("avx2" not in FLAGS, reason="needs Linux and AVX2")

HASH = """kernel hash(rounds: i64, y: mut u32[n]) threads(n) {
    let mut h = y[tid()];
    for _i in 0..rounds { h = (h ^ h >> 7) * 0x2c1b3c6d; }
    assert(h != 1, "*/ \\"; $(touch oops) {}", h);
    y[tid()] = h;
}"""
SHORT = ["hash.kern", "rounds=3", "y=u32:range:40", "--backend", "cpu", "--json"]
# About a second in the first tier, which is long enough to start a build.
LONG = ["hash.kern", "rounds=600000", "y=u32:range:4096", "--backend", "cpu", "--json"]


@pytest.fixture
def kern(program, tmp_path):
    (tmp_path / "hash.kern").write_text(HASH)

    def run(*words, code=0, **variables):
        own = {name: value for name, value in os.environ.items() if name != "KERN_CPU"}
        variables = own | {"KERN_CACHE_DIR": str(tmp_path / "a $(cache)")} | variables
        done = subprocess.run(
            [program, *words], cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == code, done.stderr
        return done.stderr if code else done.stdout

    return run


def script(folder, text):
    path = folder / "compiler"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def tier(kern, **variables):
    lines = kern("bench", *SHORT[:-1], "--explain", "--runs", "1", **variables).splitlines()
    return next(line for line in lines if "tier" in line)


def test_explain_names_the_tier_and_the_variable_forces_one(kern):
    assert "wide, with AVX" in tier(kern)
    assert "wide, with AVX2" in tier(kern, KERN_CPU="avx2")
    assert "cranelift" in tier(kern, KERN_CPU="cranelift")
    assert kern("run", *SHORT, KERN_CPU="wide") == kern("run", *SHORT, KERN_CPU="cranelift")
    assert "KERN_CPU" in kern("run", *SHORT, KERN_CPU="quick", code=2)
    assert "no-such-cc" in kern("run", *SHORT, KERN_CPU="wide", CC="no-such-cc", code=4)


@pytest.mark.parametrize("text", [None, "exit 1", "exit 0", 'while [ "$1" != -o ]; do shift; done; echo no > "$2"'])
def test_a_bad_compiler_costs_only_speed(kern, tmp_path, text):
    compiler = script(tmp_path, text) if text else "no-such-cc"
    assert "cranelift, and not wide" in tier(kern, CC=compiler)
    assert not list(tmp_path.glob("*/*/*.kerncode"))


def test_nothing_waits_for_a_compiler_that_hangs(kern, tmp_path):
    compiler = script(tmp_path, f"echo $$ > {tmp_path}/pid; exec sleep 600")
    start = time.monotonic()
    try:
        assert kern("run", *LONG, CC=compiler) == kern("run", *LONG, KERN_CPU="wide")
        assert time.monotonic() - start < 300
    finally:
        os.kill(int((tmp_path / "pid").read_text()), 9)


def test_a_compiler_that_hangs_is_killed_with_its_children(kern, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        compiler = script(tmp_path, f"exec > {tmp_path}/pipe; echo started; sleep 600 & wait")
        found = tier(kern, CC=compiler)
        assert "cranelift, and not wide" in found and "did not end" in found
        # The pipe ends when no process holds it any more.
        assert pipe.read(99) == b"started\n" and select.select([pipe], [], [], 60)[0] and pipe.read(1) == b""
    assert not [path for path in (tmp_path / "a $(cache)").rglob("*") if path.is_file()]


def test_the_kernels_of_a_host_function_are_timed_in_the_wide_tier(kern, tmp_path):
    (tmp_path / "hash.kern").write_text(HASH + "host fn twice(y: mut u32[n]) { hash(1, y); hash(2, y); }")
    kern("bench", "hash.kern", "twice", "y=u32:range:40", "--backend", "cpu", "--runs", "1")
    assert len(list(tmp_path.glob("*/*/*.kerncode"))) == 1


def test_a_short_run_starts_no_compiler(kern, tmp_path):
    kern("run", *SHORT, CC=script(tmp_path, f"touch {tmp_path}/ran"))
    assert not (tmp_path / "ran").exists()


def test_the_cache_is_hit_and_mended_and_holds_no_text_of_the_user(kern, tmp_path):
    compiler = script(tmp_path, f'for a; do case "$a" in *.c) cat "$a" >> {tmp_path}/seen;; esac; done; exec cc "$@"')
    wanted = kern("run", *SHORT, KERN_CPU="wide", CC=compiler)
    (entry,), seen = tmp_path.glob("*/*/*.kerncode"), (tmp_path / "seen").read_text()
    assert "oops" not in seen and "hash" not in seen and not (tmp_path / "oops").exists()
    assert kern("run", *SHORT, KERN_CPU="wide", CC=compiler) == wanted and (tmp_path / "seen").read_text() == seen
    entry.write_bytes(entry.read_bytes()[:-99])
    assert kern("run", *SHORT, KERN_CPU="wide", CC=compiler) == wanted and (tmp_path / "seen").read_text() == 2 * seen
    assert kern("run", *SHORT, KERN_CPU="wide", KERN_CACHE_DIR=str(tmp_path / "seen")) == wanted


@pytest.mark.skipif("avx512bw" not in FLAGS, reason="needs AVX-512")
def test_a_processor_finds_only_its_own_code(kern, tmp_path):
    assert "AVX-512" in tier(kern, KERN_CPU="wide") and "AVX2" in tier(kern, KERN_CPU="avx2")
    assert len(list(tmp_path.glob("*/*/*.kerncode"))) == 2


KERNELS = """kernel smooth(M_PI: f32, x: mut f32[n]) threads(n) { let p = x[tid()] * M_PI; x[tid()] = exp(p + 0.1); }
kernel count(x: f32[n], bins: mut i32[m]) threads(n) { atomic_add(bins[tid() % m], (x[tid()] > 0) as i32); }"""
MAIN = r"""
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static int threads(void) {
    int count = -2;
    DIR* tasks = opendir("/proc/self/task");
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

int main(void) {
    static float x[100003];
    int bins[7] = {0}, status = 1;
    void* library = dlopen("./k.so", RTLD_NOW);
    int (*smooth)(float, float*, int64_t, int) = dlsym(library, "smooth_cpu_launch");
    int (*count)(const float*, int*, int64_t, int64_t, int) = dlsym(library, "count_cpu_launch");
    for (int i = 0; i < 100003; i++) x[i] = i % 40;
    if (smooth(0.3f, x, 100003, 3)) return 1;
    for (int i = 0; i < 50; i++) if (count(x, bins, 100003, 7, 3)) return 1;
    if (!fork()) _exit(count(x, bins, 100003, 7, 3) || threads() != 3);
    wait(&status);
    printf("{\"threads\": %d, \"child\": %d, \"bin\": %d, \"x\": [", threads(), status, bins[6]);
    for (int i = 0; i < 40; i++) printf("%s%.9g", i ? "," : "", x[i]);
    dlclose(library);
    for (int i = 0; i < 500 && threads() > 1; i++) usleep(10000);
    printf("], \"after\": %d}", threads());
    return 0;
}
"""


@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_wide_source_stands_for_the_object_and_keeps_its_threads(kern, tmp_path, compiler, cpu):
    if not shutil.which(compiler) or (cpu.endswith("4") and "avx512bw" not in FLAGS):
        pytest.skip(f"needs {compiler} and {cpu}")
    (tmp_path / "k.kern").write_text(KERNELS)
    (tmp_path / "main.c").write_text(MAIN)
    kern("build", "k.kern", "--backend", "cpu", "--strip-hash", "--emit", "wide", "--cpu", cpu)
    subprocess.run(["cc", "main.c", "-ldl", "-o", "main"], cwd=tmp_path, check=True)

    def run(*words):
        library = [
            compiler,
            "-Wall",
            "-Wextra",
            "-Werror",
            "-shared",
            "-fPIC",
            *words,
            "-lm",
            "-lpthread",
            "-o",
            "k.so",
        ]
        subprocess.run(library, cwd=tmp_path, check=True)
        return json.loads(subprocess.check_output(["./main"], cwd=tmp_path))

    found = run("-O2", "k_cpu_wide.c")
    assert found == run("k_cpu.c", "k_kernels.o") and found["x"] == run("-O0", "k_cpu_wide.c")["x"]
    assert found | {"x": None} == {"threads": 3, "child": 0, "bin": 50 * 14286, "x": None, "after": 1}


@pytest.mark.skipif(not shutil.which("clang"), reason="needs Clang")
def test_clang_keeps_the_used_part_of_a_shuffle(kern):
    case = Path(__file__).parents[1] / "conformance/rules/part_of_a_shuffle.kern"
    found = kern("run", case, "x=range:8", "flip=zeros:8", *SHORT[3:], KERN_CPU="wide", CC="clang")
    assert json.loads(found) == {"y": [0, 1]}


@pytest.mark.skipif(not shutil.which("clang"), reason="needs Clang")
def test_clang_keeps_the_order_of_two_zeros(kern):
    case = Path(__file__).parents[1] / "conformance/rules/zeros_of_extremes.kern"
    found = kern("run", case, "x=zeros:64", *SHORT[3:], KERN_CPU="avx2", CC="clang")
    assert found.count("[0.0,0.0,-0.0,-0.0]") == 64


def test_only_wide_processors_have_wide_source(kern):
    assert "x86-64-v3" in kern("build", "hash.kern", "--emit", "wide", "--cpu", "aarch64", code=2)
