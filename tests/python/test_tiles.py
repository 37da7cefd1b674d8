"""The lessons on tiles against PyTorch, bad input to them, and tuning."""

import pickle
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import kern
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@cache
def lesson(name):
    return kern.load(ROOT / f"examples/tiles/{name}.kern")


@pytest.fixture
def normal(torch, device):
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.bfloat16: torch.randn(shape).to(dtype).to(device)


def close(found, wanted, tolerance=1e-2):
    assert found.shape == wanted.shape and (found.double() - wanted).norm() <= tolerance * wanted.norm()


def gradients(torch, function, inputs, flowing):
    inputs = [x.double().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*inputs), inputs, flowing.double())


@pytest.mark.parametrize("page", ["tiles", "tile-lessons"])
def test_the_manuals_python(script, torch, page, monkeypatch):
    monkeypatch.chdir(ROOT)
    script("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)))


@pytest.mark.parametrize("cols", [777, 4096])
def test_rows(torch, normal, cols):
    m, functional = lesson("rows"), torch.nn.functional
    x, flowing, weight, bias = normal(5, 7, cols), normal(5, 7, cols), normal(cols), normal(cols)
    close(y := m.softmax(x), x.double().softmax(-1))
    close(m.softmax_backward(y, flowing), gradients(torch, lambda x: x.softmax(-1), [x], flowing)[0])
    close(m.rms_norm(x, weight), functional.rms_norm(x.double(), [cols], weight.double(), 1e-6))

    def norm(x, weight, bias):
        return functional.layer_norm(x, [cols], weight, bias)

    close(m.layer_norm(x, weight, bias), norm(x.double(), weight.double(), bias.double()))
    for found, wanted in zip(m.layer_norm_backward(x, weight, flowing), gradients(torch, norm, [x, weight, bias], flowing)):
        close(found, wanted)
    labels = torch.arange(7, device=x.device) * 100
    close(m.cross_entropy(x[0], labels, PART=512), functional.cross_entropy(x[0].double(), labels, reduction="none"), 1e-5)


@pytest.mark.parametrize("m, k, n", [(130, 200, 264), (3, 77, 5), (0, 8, 8), (8, 0, 8)])
def test_products(torch, normal, m, k, n):
    lessons, x, w, bias = lesson("matmul"), normal(m, k), normal(n, k) / 8, normal(n)
    wanted = x.double() @ w.double().T
    close(lessons.linear(x, w), wanted)
    assert torch.equal(lessons.matmul(x, w.T.contiguous()), lessons.linear(x, w))
    close(lessons.matmul(x.float(), w.T.float().contiguous(), BN=128, BK=32), wanted, 1e-5)
    close(lessons.linear_gelu(x, w, bias), torch.nn.functional.gelu(wanted + bias, approximate="tanh"))


@pytest.mark.parametrize("view", ["x[:70, :72]", "x[8:78, 1:73]", "x[:72, 8:78].T", "x[:140:2, :144:2]"])
def test_nothing_beside_a_view_is_read(torch, normal, view):
    x, w = normal(150, 160).fill_(torch.nan), normal(40, 72)
    part = eval(view, {"x": x}).copy_(normal(70, 72))
    assert torch.equal(lesson("matmul").linear(part, w, BM=64, BN=64), lesson("matmul").linear(part.contiguous(), w, BM=64, BN=64))


def test_grouped(torch, normal):
    x, w, starts = normal(200, 72), normal(4, 40, 72), [0, 130, 130, 131, 200]
    found = lesson("matmul").grouped(x, w, torch.tensor(starts, dtype=torch.int32, device=x.device), BN=64)
    close(found, torch.cat([x[starts[e] : starts[e + 1]].double() @ w[e].double().T for e in range(4)]))


def test_scaled(torch, normal):
    x, w = (normal(rows, 256, dtype=torch.float8_e4m3fn) for rows in (70, 200))
    x_scales, w_scales = normal(70, 2, dtype=torch.float32), normal(2, 2, dtype=torch.float32)
    left = x.double() * x_scales.repeat_interleave(128, 1)
    right = w.double() * w_scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[:200]
    close(lesson("scaled").scaled(x, w, x_scales, w_scales, BM=64), left @ right.T)


def attend(torch, causal):
    return lambda *qkv: torch.nn.functional.scaled_dot_product_attention(
        *(x.double() for x in qkv), is_causal=causal, enable_gqa=True
    )


@pytest.mark.parametrize("causal", [False, True])
def test_attention(torch, normal, causal):
    m, (q, k, v, flowing) = lesson("attention"), (normal(2, 200, 64) for _ in range(4))
    close(m.attention(q, k[:1], v[:1], CAUSAL=causal)[0], attend(torch, causal)(q, k[:1], v[:1]))
    o, sums = m.attention(q, k, v, CAUSAL=causal)
    grad_q, shifts = m.backward_queries(q, k, v, o, sums, flowing, CAUSAL=causal)
    found = (grad_q, *m.backward_keys(q, k, v, sums, shifts, flowing, CAUSAL=causal))
    for own, wanted in zip(found, gradients(torch, attend(torch, causal), [q, k, v], flowing)):
        close(own, wanted)


def test_packed_sequences(torch, normal):
    q, k, v, starts = *(normal(210, 2, 64) for _ in "qkv"), [0, 140, 140, 143, 210]
    found = lesson("attention").packed(q, k, v, torch.tensor(starts, dtype=torch.int32, device=q.device), 140)
    for start, end in [(0, 140), (140, 143), (143, 210)]:
        close(found[start:end].transpose(0, 1), attend(torch, True)(*(x[start:end].transpose(0, 1) for x in (q, k, v))))


def test_decoding_from_pages_and_a_fault_in_its_loop(torch, normal):
    q, k, v = normal(2, 2, 4, 64), normal(9, 2, 16, 64), normal(9, 2, 16, 64)
    table = torch.tensor([[7, 2, 5, 0, 8, 1], [4, 99, 99, 99, 99, 99]], dtype=torch.int32, device=q.device)
    k[1, :, 3:] = v[1, :, 3:] = torch.nan

    def decode(*lengths):
        found = lesson("attention").decode(q, k, v, table, torch.tensor(lengths, dtype=torch.int32, device=q.device))
        kern.synchronize()
        return found

    with pytest.raises(kern.Fault, match="99"):
        decode(83, 2**31 - 1)
    # The pages that a load could have run ahead to are out of bounds, but no turn asks for them.
    for sequence, (found, length) in enumerate(zip(decode(83, 16), (83, 16))):
        pages = table[sequence, : -(-length // 16)].long()
        keys, values = (x[pages].transpose(0, 1).flatten(1, 2)[:, :length] for x in (k, v))
        close(found, attend(torch, False)(q[sequence], keys, values))


def test_the_gpu_gives_the_bits_of_the_cpu(torch, gpu):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs an H100 or an H200")
    source = (ROOT / "examples/tiles/attention.kern").read_text().replace("kernel attention<", "#[reproducible] kernel attention<")
    attention, qkv = kern.compile(source).attention, [torch.randn(2, 300, 128).bfloat16() for _ in "qkv"]
    for here, there in zip(attention(*qkv, CAUSAL=True), attention(*(x.cuda() for x in qkv), CAUSAL=True)):
        assert torch.equal(here, there.cpu())


def test_compute_sanitizer_finds_nothing_on_a_gpu(gpu):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    lessons = "cuda and not sanitizer and not tun"
    command = ["compute-sanitizer", "--error-exitcode=9", "--report-api-errors=no", sys.executable, "-m", "pytest", "-q", __file__, "-k", lessons]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "ERROR SUMMARY: 0 errors" in done.stdout, done.stdout[-3000:]


TUNED = """
kernel add<const TURNS: i64 = 1, const EXTRA: f32 = 0.0>(x: mut f32[n], total: out f32[n]) threads(n) {
    static_assert(TURNS > 0, "it needs a turn");
    let mut waste = x[tid()];
    for _turn in 0..TURNS { waste = sqrt(waste + 2.0); }
    x[tid()] += 1.0 + EXTRA;
    total[tid()] = if waste < 0.0 { waste } else { x[tid()] };
}"""


def test_tuning_launches_once_and_remembers(torch, device, tmp_path, monkeypatch):
    monkeypatch.setenv("KERN_CACHE_DIR", str(tmp_path))
    add, x = kern.tune(kern.compile(TUNED).add, TURNS=[0, 200_000, 1]), torch.zeros(64, device=device)
    assert add(x).tolist() == x.tolist() == [1] * 64
    assert add.explain(x)["chosen"] == "TURNS=1"
    monkeypatch.setattr(kern.Tuned, "_race", None)
    again = pickle.loads(pickle.dumps(add))
    assert again(x[:48]).tolist() == [2] * 48
    with pytest.raises(TypeError):
        again(x[:3])


def test_tuning_refuses_variants_that_disagree_and_bad_choices():
    add, x = kern.compile(TUNED).add, np.zeros(4, "f4")
    with pytest.raises(kern.LaunchError, match="different results with `EXTRA=5.0`"):
        kern.tune(add, EXTRA=[5.0, 0.0, 1e-9])(x)
    assert not x.any()
    for choices, problem in [({"BM": [1]}, "no const generic `BM`"), ({"TURNS": 3}, "a list"), ({"TURNS": []}, "no value")]:
        with pytest.raises(kern.LaunchError, match=problem):
            kern.tune(add, **choices)
    with pytest.raises(kern.KernError, match="it needs a turn"):
        kern.tune(add, TURNS=[0, -1])(x)


def test_a_tuned_kernel_is_an_operator(torch, normal):
    linear = lesson("matmul").linear
    op, x, w = kern.tune(linear, BM=[16, 64], BN=[16]).torch_op(), normal(20, 32), normal(9, 32)
    assert op is not linear.torch_op()
    assert torch.equal(torch.compile(lambda x: op(x, w), fullgraph=True, backend="aot_eager")(x), linear(x, w, BM=16, BN=16))
