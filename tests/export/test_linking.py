"""Exports inside a larger program: beside other modules, on small stacks, and on a part of the machine's cores."""

import json
import os
import shutil
import sys

import pytest

CC = [os.environ.get("CC", "cc"), "-Wall", "-Wextra", "-Werror"]
LIBRARIES = ["-lm", "-lpthread"]
PICK = "pub kernel pick(at: i64, x: mut f32[n]) threads(1) { x[at] += 1.0; }"

SHARING = """
#include <string.h>
#include "audio.h"
#include "video.h"

int main(void) {
    float x[2] = {0, 0};
    if (PICK_cpu_launch(1, x, 2, 1) || x[1] != 1) return 1;
    if (PICK_cpu_launch(77, x, 2, 1) != 3) return 2;
    if (!strstr(audio_cpu_last_error(), "77") || !strstr(video_cpu_last_error(), "77")) return 3;
    if (OWN_cpu_launch(-5, 1) != 2 || !strstr(video_cpu_last_error(), "-5")) return 4;
    return PICK_cpu_launch(88, x, 2, 1) != 3 || !strstr(video_cpu_last_error(), "88");
}
"""

SHARING_ON_A_GPU = """
#include <string.h>
#include "audio.h"
#include "video.h"

int main() {
    float* x;
    if (cudaMallocManaged(&x, 8)) return 9;
    x[1] = 0;
    if (PICK_cuda_launch(1, x, 2, 0) || video_cuda_synchronize(0) || x[1] != 1) return 1;
    if (PICK_cuda_launch(77, x, 2, 0) || video_cuda_synchronize(0) != 3) return 2;
    if (!strstr(video_cuda_last_error(), "77")) return 3;
    return PICK_cuda_launch(88, x, 2, 0) || audio_cuda_synchronize(0) != 3 || !strstr(audio_cuda_last_error(), "88");
}
"""


@pytest.fixture
def sharing(cli, write, tmp_path):
    """Builds two modules that export one kernel, and gives a caller's text with the kernels' true names."""
    write("util.kern", PICK)
    write("audio.kern", "use util; kernel pick = util::pick;")
    write("video.kern", "use util; kernel own(n: i64) threads(n) {} kernel pick = util::pick;")
    cli("build", "audio.kern"), cli("build", "video.kern")
    bases = {kernel["key"]: kernel["base"] for kernel in json.loads((tmp_path / "video.json").read_text())["kernels"]}
    return lambda text: text.replace("PICK", bases["pick"]).replace("OWN", bases["own"])


@pytest.mark.parametrize("linked", ["objects", "archives", "shared libraries"])
def test_modules_share_a_kernel_and_each_reports_its_failures(sh, write, sharing, linked):
    write("main.c", sharing(SHARING))
    inputs = []
    for name in ["audio", "video"]:
        sh(*CC, "-O2", "-fPIC", "-c", f"{name}_cpu.c")
        objects = [f"{name}_cpu.o", f"{name}_kernels.o"]
        if linked == "archives":
            sh("ar", "rcs", f"lib{name}.a", *objects)
        if linked == "shared libraries":
            sh(*CC, "-shared", *objects, *LIBRARIES, "-o", f"lib{name}.so")
        inputs += objects if linked == "objects" else [f"-l{name}"]
    sh(*CC, "main.c", "-L.", "-Wl,-rpath,.", *inputs, *LIBRARIES, "-o", "main")
    sh("./main")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cuda_modules_share_a_kernel(cli, sh, write, sharing):
    write("main.cu", sharing(SHARING_ON_A_GPU))
    sh("nvcc", "-Werror", "all-warnings", "main.cu", "audio.cu", "video.cu", "-o", "main")
    if not json.loads(cli("backends", "--json").stdout)[0]["available"]:
        pytest.skip("it links, and needs a GPU to run")
    sh("./main")


def test_a_symbol_prefix_starts_every_symbol(cli, sh, write, tmp_path):
    for name, step in [("cloth", 1), ("fluid", 10)]:
        write(f"{name}/step.kern", f"kernel integrate(x: mut f32[n]) threads(n) {{ x[tid()] += {step}; }}")
        cli("build", f"{name}/step.kern", "-o", name, "--strip-hash", "--symbol-prefix", f"{name}_")
        sh(*CC, "-c", f"{name}/step_cpu.c", "-o", f"{name}/step_cpu.o")
        symbols = sh("nm", "-g", "--defined-only", "-j", *(tmp_path / name).glob("*.o")).split()
        assert symbols and all(symbol.lstrip("_").startswith(f"{name}_") for symbol in symbols), symbols
        assert f"int {name}_step_cuda_synchronize(" in (tmp_path / name / "step.h").read_text()
    calls = "cloth_integrate_cpu_launch(x, 1, 0) || fluid_integrate_cpu_launch(x, 1, 0) || *fluid_step_cpu_last_error()"
    head = '#include "cloth/step.h"\n#include "fluid/step.h"\n'
    write("main.c", f"{head}int main(void) {{ float x[] = {{0}}; return {calls} || *x != 11; }}\n")
    sh(*CC, "main.c", *tmp_path.glob("*/*.o"), *LIBRARIES, "-o", "main")
    sh("./main")


SUMS = """
type M = [[f32; 64]; 64];
kernel sums(x: M[n], y: out M[n]) threads(n) {
    let mut s = [[0.0; 64]; 64];
    for i in 0..=tid() { if i % 2 == 0 { s += x[i]; } }
    y[tid()] = s;
}
"""

SMALL_STACK = """
#include <pthread.h>
#include "sums.h"

static float x[99][4096], y[99][4096];

static void* call(void* failed) {
    for (int workers = 0; workers < 4; workers++) {
        x[2][7] = (float)workers + 1;
        if (sums_cpu_launch(x[0], y[0], 99, workers) || y[98][7] != x[2][7]) return failed;
    }
    return 0;
}

int main(void) {
    pthread_attr_t small;
    pthread_t thread;
    void* failed;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    return pthread_create(&thread, &small, call, x) || pthread_join(thread, &failed) || failed;
}
"""


def test_large_values_need_no_large_stack_of_the_caller(cli, sh, write):
    write("sums.kern", SUMS), write("main.c", SMALL_STACK)
    cli("build", "sums.kern", "--strip-hash", "--backend", "cpu")
    sh(*CC, "main.c", "sums_cpu.c", "sums_kernels.o", *LIBRARIES, "-o", "main")
    # The limit is also the size of a new thread's stack.
    sh("sh", "-c", "ulimit -s 128 && ./main")


CORES = """
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

/* The control groups are those of the folder that the test makes. */
static FILE* open_here(const char* path, const char* mode) { return fopen(path + 1, mode); }
#define fopen open_here
#include "k_cpu.c"

int main(void) { printf("%d %ld", (int)kern_cores(), kern_quota()); }
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's affinity")
@pytest.mark.parametrize(
    "groups, files, quota",
    [
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000"}, 1024),
        ("0::/a/b\n", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "350000 100000"}, 3),
        ("0::/\n", {"cpu.max": "50000 100000"}, 1),
        ("5:cpuset:/x\n4:cpu,cpuacct:/job\n", {"cpu/cpu.cfs_quota_us": "500", "cpu/cpu.cfs_period_us": "100"}, 5),
        ("4:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 1024),
    ],
)
def test_all_cores_means_those_that_the_process_may_use(cli, sh, write, groups, files, quota):
    write("k.kern", PICK), write("main.c", CORES), write("proc/self/cgroup", groups)
    for name, text in files.items():
        write(f"sys/fs/cgroup/{name}", text + "\n")
    cli("build", "k.kern", "--backend", "cpu")
    sh(*CC, "main.c", "k_kernels.o", *LIBRARIES, "-o", "main")
    allowed = os.sched_getaffinity(0)
    assert sh("./main") == f"{min(len(allowed), quota)} {quota}"
    assert sh("taskset", "-c", min(allowed), "./main") == f"1 {quota}"
