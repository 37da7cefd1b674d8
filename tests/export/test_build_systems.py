"""Make, Ninja and CMake build an export again when a file that it imports changes."""

import os
import shutil
from pathlib import Path

import pytest

MODULE = Path(__file__).parents[2] / "cmake/Kern.cmake"
SCALE = "use util::K; kernel scale(x: mut f32[n]) threads(n) { x[tid()] *= K; }"


def needs(*tools):
    return pytest.mark.skipif(not all(map(shutil.which, tools)), reason=f"needs {' and '.join(tools)}")


@pytest.fixture
def edit(write, tmp_path):
    """Rewrites a file, and dates it after all the others, however coarse the file system's clock is."""

    def rewrite(name, text):
        latest = max(path.stat().st_mtime for path in tmp_path.rglob("*"))
        write(name, text)
        os.utime(tmp_path / name, (latest + 0.01, latest + 0.01))

    return rewrite


@pytest.mark.parametrize("tool", [pytest.param(tool, marks=needs(tool)) for tool in ["make", "ninja"]])
@pytest.mark.parametrize("folder", ["lib", "my lib #1 $x é"])
def test_a_depfile_names_every_import(program, sh, write, edit, tmp_path, tool, folder):
    command = (
        f"'{program}' build scale.kern -o out --backend cpu -I '{folder.replace('$', '$$')}' --depfile out/scale.d"
    )
    write("Makefile", f"out/scale.h: scale.kern\n\t{command}\n-include out/scale.d\n")
    outputs = "out/scale.h out/scale.json out/scale_cpu.c out/scale_kernels.o"
    write(
        "build.ninja", f"rule kern\n  command = {command}\n  depfile = out/scale.d\nbuild {outputs}: kern scale.kern\n"
    )
    write("scale.kern", SCALE)
    write(f"{folder}/util.kern", "use deep; pub const K = deep::K;")
    write(f"{folder}/deep.kern", "pub const K = 2.0;")

    def build():
        sh(tool)
        return (tmp_path / "out/scale.h").read_text()

    first = build()
    assert "scale.kern" not in sh(tool, "-n")
    edit(f"{folder}/deep.kern", "pub const K = 3.0;")
    assert build() != first
    (tmp_path / folder / "deep.kern").unlink()
    edit(f"{folder}/util.kern", "pub const K = 2.0;")
    assert build() == first


PROJECT = f"""
cmake_minimum_required(VERSION 3.20)
project(app LANGUAGE)
include("{MODULE}")
kern_add_library(cloth scale.kern STRIP_HASH SYMBOL_PREFIX cloth_ INCLUDE_DIRECTORIES "my lib")
kern_add_library(fluid SHARED "more/2 add.kern" STRIP_HASH KERNELS "make(0.5, 2.0)")
add_executable(app MAIN)
target_link_libraries(app PRIVATE cloth fluid)
"""

ADD = "fn make(a: f32, b: f32) -> kernel { kernel add(x: mut f32[n]) threads(n) { x[tid()] += a * b; } add }"

MAIN = """
#include <stdio.h>
#include "scale.h"
#include "_2_add.h"

int main(void) {
    float x = 10;
    if (cloth_scale_cpu_launch(&x, 1, 0) || make__add_cpu_launch(&x, 1, 0)) return 1;
    printf("%g", x);
}
"""


@pytest.mark.parametrize(
    "generator, language, main",
    [
        pytest.param("Unix Makefiles", "C", "main.c", marks=needs("cmake", "make")),
        pytest.param("Ninja", "CXX", "main.cpp", marks=needs("cmake", "ninja", "c++")),
    ],
)
def test_kern_add_library(program, sh, write, edit, generator, language, main):
    write("my app/CMakeLists.txt", PROJECT.replace("LANGUAGE", language).replace("MAIN", main))
    for name, text in [(main, MAIN), ("scale.kern", SCALE), ("more/2 add.kern", ADD)]:
        write(f"my app/{name}", text)
    write("my app/my lib/util.kern", "pub const K = 2.0;")
    sh("cmake", "-S", "my app", "-B", "build", "-G", generator, f"-DKERN={program}")
    assert "Building Kern module" in sh("cmake", "--build", "build")
    assert sh("build/app") == "21"
    assert "Building Kern module" not in sh("cmake", "--build", "build")
    edit("my app/my lib/util.kern", "pub const K = 3.0;")
    sh("cmake", "--build", "build")
    assert sh("build/app") == "31"


@needs("cmake", "make", "aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_a_cross_build_gets_the_target_s_object(program, sh):
    flags = ["SYSTEM_NAME=Linux", "SYSTEM_PROCESSOR=aarch64", "C_COMPILER=aarch64-linux-gnu-gcc"]
    flags = [f"-DCMAKE_{flag}" for flag in [*flags, "EXE_LINKER_FLAGS=-static", "CUDA_COMPILER=NOTFOUND"]]
    sh("cmake", "-S", MODULE.parents[1] / "examples/c", "-B", ".", f"-DKERN={program}", *flags)
    sh("cmake", "--build", ".")
    assert sh("qemu-aarch64", "demo").startswith("cpu: 6 12 18 24\ncaught: ")
