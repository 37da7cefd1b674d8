"""NVIDIA's compilers as people really have them: broken, too new for the GPU, or with other flags. No GPU is needed."""

import shutil
import subprocess

import pytest


@pytest.fixture(autouse=True)
def source(tmp_path):
    (tmp_path / "k.kern").write_text("kernel k(x: f32[n], y: out f32[n]) threads(n) { y[tid()] = sin(x[tid()]); }")


@pytest.mark.parametrize("emit", ["ptx", "cubin"])
def test_nvrtc_decides_which_architectures_there_are(cli, nvrtc, monkeypatch, emit):
    monkeypatch.setenv("KERN_NVRTC", str(nvrtc))
    for arch in ("sm_90a", "sm_100f"):
        cli("build", "k.kern", "--backend", "cuda", "--emit", emit, "--arch", arch)
    for arch in ("sm_80a", "sm_90f", "sm_90af", "sm_70", "sm_9", "hopper"):
        said = cli("build", "k.kern", "--backend", "cuda", "--emit", emit, "--arch", arch, code=2).stderr
        assert f"does not know `{arch}`; it knows sm_75" in said


def test_nvrtc_without_its_builtins_is_a_broken_install(cli, nvrtc, monkeypatch, tmp_path):
    monkeypatch.setenv("KERN_NVRTC", shutil.copy(nvrtc, tmp_path))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert "nvrtc-builtins" in cli("build", "k.kern", "--emit", "ptx", code=4).stderr


V100 = """
#include <string.h>
int cuDriverGetVersion(int* version) { *version = 13000; return 0; }
int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int number) { *device = number; return 0; }
int cuDeviceGetName(char* name, int room, int device) { strcpy(name, "V100"); return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) { *value = attribute == 75 ? 7 : 0; return 0; }
"""


def test_a_gpu_that_nvrtc_has_dropped_is_told_of_an_older_one(cli, nvrtc, monkeypatch, tmp_path):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so"], input=V100.encode(), check=True
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("KERN_NVRTC", str(nvrtc))
    said = cli("backends").stdout
    assert "V100 is sm_70" in said and "nvidia-cuda-nvrtc-cu12" in said


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cuda_flags_that_would_change_results_stop_the_build(cli, tmp_path):
    def nvcc(*flags):
        return subprocess.run(["nvcc", "-c", "k.cu", *flags], cwd=tmp_path, capture_output=True, text=True, check=False)

    cli("build", "k.kern", "--backend", "cuda")
    for flag in ("--use_fast_math", "--ftz=true"):
        done = nvcc(flag)
        assert done.returncode and "without_use_fast_math" in done.stderr
    assert (
        nvcc("-Werror", "all-warnings").returncode == nvcc("--use_fast_math", "-DKERN_ALLOW_FAST_MATH").returncode == 0
    )
