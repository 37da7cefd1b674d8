"""`@` on tiles against an H200's results, and what the command line says of a tile kernel."""

import json
from pathlib import Path

import numpy as np
import pytest

MEASURED = np.load(Path(__file__).parent / "tensor_bits.npz")
MATMUL = Path(__file__).parents[2] / "examples/tiles/matmul.kern"
TYPES = {"bf16": "bf16", "f16": "f16", "e4m3": "f8e4m3", "e5m2": "f8e5m2", "s8": "i8"}
# Each block makes one measured sum, as the corner of a product that is otherwise zeros.
SOURCE = """use tile;
kernel k(a: BITS[n, K], b: BITS[n, K], c: u32[n], d: out u32[n]) grid(n) {
    let left = tile::load::<1, K>(a, block_idx.x, 0).map(|v| bitcast::<LEFT>(v));
    let right = tile::load::<1, K>(b, block_idx.x, 0).map(|v| bitcast::<RIGHT>(v));
    let start = bitcast::<SUM>(tile::load::<1, 1>(c, block_idx.x));
    tile::store(d, block_idx.x, bitcast::<u32>(start + left @ right.transpose()));
}"""


@pytest.fixture(params=["cpu", "sanitize", "cuda"])
def backend(request, cli):
    listed = next(one for one in json.loads(cli("backends", "--json").stdout) if one["name"] == request.param)
    if not listed["available"] or request.param == "cuda" and "sm_90" not in listed["detail"]:
        pytest.skip("needs an H100 or an H200")
    return request.param


@pytest.mark.parametrize("name", ["bf16", "f16", "e4m3", "e5m2", "e4m3_e5m2", "s8"])
def test_a_product_has_the_bits_of_hoppers_tensor_cores(run, backend, name):
    a, b, c, d = (MEASURED[f"{name}.{part}"] for part in "abcd")
    # A product of 8-bit floats always starts from zero.
    rows = c == 0 if name.startswith("e") else np.full(len(c), True)
    sides = [TYPES[side] for side in name.split("_")]
    words = {"BITS": f"u{a.itemsize * 8}", "LEFT": sides[0], "RIGHT": sides[-1], "K": a.shape[1]}
    source = SOURCE.replace("SUM", "i32" if name == "s8" else "f32")
    for word, text in words.items():
        source = source.replace(word, str(text))
    found, wanted = run(source, "k", "d", backend, a=a[rows], b=b[rows], c=c[rows])["d"], d[rows]
    is_nan = np.isnan(wanted.view("f4")) & np.isnan(found.view("f4")) & (name != "s8")
    assert rows.sum() > 200 and np.array_equal(found[~is_nan], wanted[~is_nan])


@pytest.fixture
def compiler(nvrtc, monkeypatch):
    monkeypatch.setenv("KERN_NVRTC", str(nvrtc))


def explain(cli, kernel, arch, k=64):
    done = cli("bench", MATMUL, kernel, f"x=zeros:8x{k}", f"w=zeros:8x{k}", "--arch", arch, "--json")
    return json.loads(done.stdout)["explain"]


def test_explain_needs_no_gpu(cli, compiler):
    hopper, ampere = (explain(cli, "linear::<64, 64>", arch) for arch in ("sm_90", "sm_80"))
    assert (hopper["entry"], hopper["details"]["warps"], hopper["spill_bytes"]) == ("fast", "4", 0)
    assert 32 < hopper["registers"] < 128
    assert all(word in str(hopper["details"]) for word in ("wgmma", "TMA", "3 turns ahead"))
    assert all(word in str(ampere["details"]) for word in ("mma.sync", "cp.async"))
    odd = explain(cli, "linear::<64, 64>", "sm_90", k=63)
    assert odd["entry"] == "unaligned" and "multiples of 16 bytes" in str(odd["details"])


def test_too_much_shared_memory_names_the_tile(cli, compiler):
    words = ["linear::<128, 256, 64, 4>", "x=zeros:8x64", "w=zeros:8x64", "--arch", "sm_86"]
    said = cli("bench", MATMUL, *words, code=2).stderr
    line = next(at for at, text in enumerate(MATMUL.read_text().splitlines(), 1) if "load::<BN, BK>(w" in text)
    assert f"matmul.kern:{line}:" in said and "takes 131072" in said and "at most 101376" in said


@pytest.mark.parametrize("choices", [["BM={2,4}", "BN={8,16}"], ["BM=2", "BM=4", "BN=8", "BN=16"]])
def test_bench_takes_named_choices(cli, choices):
    words = ["linear", *choices, "BK=16", "x=random:5x9", "w=random:7x9", "--runs", "1", "--backend", "cpu", "--json"]
    variants = json.loads(cli("bench", MATMUL, *words).stdout)["variants"]
    wanted = {f"linear::<BM = {m}, BN = {n}>" for m in (2, 4) for n in (8, 16)}
    assert {one["kernel"] for one in variants if one["status"] == "ok"} == wanted
