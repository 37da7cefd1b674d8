"""Each file format against the library that defines it, in both directions."""

import json
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

TYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
TYPES += ["float16", "float32", "float64"]

SOURCE = """
kernel copy<T: Scalar>(x: T[..n], y: out T[..n]) threads(n) { y[tid()] = x[tid()]; }
kernel add(x: f32[..n], y: mut f32[..n]) threads(n) { y[tid()] += x[tid()]; }
kernel grey(x: mut u8[h, w]) threads(h) { x[tid(), 0] += 0; }
kernel rgb(x: mut [u8; 3][h, w]) threads(h) { x[tid(), 0] += 0; }
kernel two(a: out i32[2] = 7, b: out f64[1] = 0.5) threads(0) {}

use linalg::Complex;
struct Item { id: u8, z: Complex<f32>, v: [f16; 2], rough: bf16, wide: i64 }
kernel items(x: mut Item[m, n]) threads(m, n) { x[tid().0, tid().1].wide += 1; }
kernel conjugate<T: f32 | f64>(z: mut Complex<T>[..n]) threads(n) { z[tid()] = z[tid()].conj(); }
kernel tiny<E: Float8>(x: E[n], y: out E[n]) threads(n) { y[tid()] = x[tid()]; }
"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.kern").write_text(SOURCE)
    return lambda *words, code=0: cli("run", "k.kern", *words, "--backend", "sanitize", code=code)


def sample(dtype, shape=(3, 4, 5)):
    """Random bits, so that every digit and byte matters; but no NaN, whose payload text does not keep."""
    random = np.random.default_rng(1)
    if dtype == "bool":
        return random.integers(0, 2, shape).astype(bool)
    array = np.frombuffer(random.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape).copy()
    with np.errstate(invalid="ignore"):
        array[np.isnan(array)] = 1
    return array


def assert_same(got, wanted):
    assert (got.dtype, got.shape, got.tobytes()) == (wanted.dtype, wanted.shape, wanted.tobytes())


@pytest.mark.parametrize("dtype", TYPES)
def test_binary_formats_keep_every_bit(run, dtype):
    x = sample(dtype)
    np.save("a.npy", np.asfortranarray(x).astype(x.dtype.newbyteorder(">"), order="F"))
    run("copy", "x=a.npy", "-o", "y=b.safetensors")
    assert_same(load_file("b.safetensors")["y"], x)
    save_file({"other": x[:1], "layer.0/w:1": x}, "c.safetensors")
    run("copy", "x=c.safetensors:layer.0/w:1", "-o", "y=d.npz")
    assert_same(np.load("d.npz")["y"], x)
    np.savez_compressed("e.npz", x=x, other=x[:1])
    run("copy", "x=e.npz", "-o", "y=f.npy")
    assert_same(np.load("f.npy"), x)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,)])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_of_any_version_and_odd_shape(run, shape, version):
    x = np.full(shape, 2.5, np.float32)
    with open("a.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    run("copy", "x=a.npy", "-o", "y=b.npy")
    assert_same(np.load("b.npy"), x)


@pytest.mark.parametrize("extension", ["npy", "npz", "safetensors"])
def test_rank_zero_is_kept_unless_another_array_has_a_dimension(run, extension):
    np.save("a.npy", np.float32(2.5))
    run("copy", "x=a.npy", "-o", f"y=b.{extension}")
    assert json.loads(run("copy", f"x=b.{extension}", "--json").stdout) == {"y": 2.5}
    assert json.loads(run("add", f"x=b.{extension}", "y=1", "--json").stdout) == {"y": 3.5}
    assert json.loads(run("add", f"x=b.{extension}", "y=ones:1", "--json").stdout) == {"y": [3.5]}


def test_bf16_is_read_as_jax_saves_it_and_written_as_f32(run):
    x = sample(ml_dtypes.bfloat16)
    np.save("a.npy", x)
    run("copy", "x=a.npy", "-o", "y=b.npy")
    assert_same(np.load("b.npy"), x.astype(np.float32))
    run("copy", "x=bf16:b.npy", "-o", "y=c.safetensors")
    assert_same(load_file("c.safetensors")["y"], x)


@pytest.mark.parametrize("extension, separator", [("csv", ","), ("tsv", "\t"), ("txt", None)])
@pytest.mark.parametrize(
    "dtype, prefix", [("float16", "f16"), ("float32", "f32"), ("float64", "f64"), ("uint64", "u64")]
)
def test_tables_keep_every_bit(run, extension, separator, dtype, prefix):
    x = sample(dtype, (40, 3))
    np.savetxt(f"a.{extension}", x, "%d" if dtype == "uint64" else "%.18e", separator or " ", header="a b c")
    run("copy", f"x={prefix}:a.{extension}", "-o", f"y=b.{extension}")
    assert_same(np.loadtxt(f"b.{extension}", dtype, delimiter=separator), x)


@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
def test_png_round_trip(run, channels):
    x = sample("uint8", (5, 7, *channels))
    Image.fromarray(x).save("a.PNG")
    run("copy", "x=a.PNG", "-o", "y=b.png")
    assert_same(np.asarray(Image.open("b.png")), x)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_a_grey_picture_is_the_same_however_it_was_saved(run, mode):
    x = sample("uint8", (5, 7))
    picture = Image.fromarray(x.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(x).convert(mode)
    picture.save("a.png")
    assert json.loads(run("grey", "x=a.png", "--json").stdout)["x"] == x.tolist()
    assert json.loads(run("rgb", "x=a.png", "--json").stdout)["x"] == np.stack([x] * 3, -1).tolist()


def test_pictures_lose_nothing_in_silence(run):
    Image.fromarray(np.array([[0, 1000, 65535]], np.uint16)).save("deep.png")
    rounded = run("grey", "x=deep.png", "--json")
    assert json.loads(rounded.stdout)["x"] == [[0, 4, 255]] and "16 bits" in rounded.stderr
    run("copy", "x=u16:deep.png", "-o", "y=again.png")
    assert np.asarray(Image.open("again.png")).tolist() == [[0, 1000, 65535]]
    Image.fromarray(np.array([[True, False]])).save("bits.png")
    assert json.loads(run("grey", "x=bits.png", "--json").stdout)["x"] == [[255, 0]]
    Image.fromarray(sample("uint8", (2, 2, 4))).save("clear.png")
    assert "[2, 2, 4]" in run("rgb", "x=clear.png", code=2).stderr
    assert "[2, 2, 4]" in run("grey", "x=clear.png", code=2).stderr


@pytest.mark.parametrize("order", "CF")
def test_structs_are_records_of_any_layout(run, order):
    x = np.zeros((2, 3), [("wide", ">i8"), ("v", "f2", 2), ("rough", "V2"), ("id", "u1"), ("z", "c8")], order)
    x["wide"], x["v"], x["z"], x["rough"] = np.arange(6).reshape(2, 3), [0.5, 2], 1 - 2j, b"\x80\x3f"
    np.savez("in.npz", x=x)
    run("items", "x=in.npz", "-o", "x=out.npy", "-o", "x.wide=wide.csv")
    y = np.load("out.npy")
    assert y.dtype.names == ("id", "z", "v", "rough", "wide") and (y["rough"] == 1).all()
    assert (y["z"] == x["z"]).all() and (y["v"] == x["v"]).all()
    assert y["wide"].tolist() == np.loadtxt("wide.csv", delimiter=",").tolist() == [[1, 2, 3], [4, 5, 6]]
    assert "name one field" in run("items", "x=in.npz", "-o", "x=out.csv", code=2).stderr
    np.save("few.npy", np.zeros((1, 1), [("id", "u1"), ("mass", "f4")]))
    assert "x.mass" in run("items", "x=few.npy", code=2).stderr


@pytest.mark.parametrize("dtype", ["<c8", ">c16"])
def test_complex_numbers(run, dtype):
    np.save("z.npy", np.array([[1 + 2j], [-3j]], dtype))
    run("conjugate", "z=z.npy", "-o", "z=z.npy")
    assert np.load("z.npy").dtype == dtype[1:] and np.load("z.npy").tolist() == [[1 - 2j], [3j]]


@pytest.mark.parametrize("dtype, name", [(ml_dtypes.float8_e4m3fn, "F8_E4M3"), (ml_dtypes.float8_e5m2, "F8_E5M2")])
def test_eight_bit_floats(run, dtype, name):
    np.save("x.npy", np.array([0.25, -3], dtype))
    run("tiny", "x=x.npy", "-o", "y=y.safetensors")
    assert safe_open("y.safetensors", "np").get_slice("y").get_dtype() == name
    run("tiny", "x=y.safetensors", "-o", "y=y.npy")
    assert np.load("y.npy").tolist() == [0.25, -3]
    assert "write `f32:x.npy`" in run("add", "x=x.npy", "y=0,0", code=2).stderr


def test_naming_a_tensor_keeps_the_others(run):
    old = {"keep": sample("uint8", (3,)), "a": sample("float32")}
    np.savez_compressed("m.npz", **old)
    save_file(old, "m.safetensors", {"format": "pt"})
    for name, load in [("m.npz", np.load), ("m.safetensors", load_file)]:
        run("two", "-o", f"a={name}:a", "-o", f"b={name}:new")
        new = load(name)
        assert sorted(new) == ["a", "keep", "new"]
        assert_same(new["keep"], old["keep"])
        assert (new["a"].tolist(), new["new"].tolist()) == ([7, 7], [0.5])
    assert safe_open("m.safetensors", "np").metadata() == {"format": "pt"}


@pytest.mark.parametrize("name, load", [("m.npz", np.load), ("m.safetensors", load_file)])
def test_parallel_jobs_keep_each_others_tensors(run, tmp_path, name, load):
    def job(number):
        first, second = (name, f"other.{name}")[:: 1 if number % 2 else -1]
        run("two", "-o", f"a={first}:t{number}", "-o", f"b={second}:t{number}")

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(job, range(12)))
    assert sorted(load(name)) == sorted(load(f"other.{name}")) == sorted(f"t{number}" for number in range(12))
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    "array, words",
    [
        (np.zeros(2, complex), "complex numbers"),
        (np.zeros(2, "i4,f4"), "fields"),
        (np.array([None]), "Python objects"),
        (np.zeros(2, "M8[10s]"), "dates"),
        (np.zeros(2, "m8"), "times"),
        (np.array(["a"]), "<U1"),
    ],
)
def test_types_that_kern_lacks_are_named(run, array, words):
    np.save("a.npy", array)
    assert words in run("copy", "x=a.npy", code=2).stderr
