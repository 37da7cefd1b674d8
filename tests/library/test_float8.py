"""Conversions of 8-bit floats, against an H200's results and `ml_dtypes`."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

MEASURED = np.load(Path(__file__).parent / "tensor_bits.npz")
FORMATS = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
SOURCE = """
kernel narrow<E: Float8, T: Float>(x: T[n], y: out u8[n]) threads(n) { y[tid()] = bitcast::<u8>(x[tid()] as E); }
kernel widen<E: Float8>(x: u8[n], y: out f32[n]) threads(n) { y[tid()] = bitcast::<E>(x[tid()]) as f32; }
"""


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FORMATS)
def test_narrowing_gives_the_bits_of_a_gpu(run, backend, name, dtype):
    with np.errstate(invalid="ignore"):
        x = MEASURED[f"to_{name}.x"].view(np.float32).astype(dtype)
    assert np.array_equal(run(SOURCE, f"narrow::<f8{name}>", "y", backend, x=x)["y"], MEASURED[f"to_{name}.y"])


@pytest.mark.parametrize("name", FORMATS)
def test_every_code_widens_to_its_value(run, backend, name):
    codes = np.arange(256, dtype=np.uint8)
    wanted = codes.view(FORMATS[name]).astype(np.float32)
    found = run(SOURCE, f"widen::<f8{name}>", "y", backend, x=codes)["y"]
    assert np.array_equal(found, wanted, equal_nan=True)
    assert np.array_equal(np.signbit(found)[~np.isnan(wanted)], np.signbit(wanted)[~np.isnan(wanted)])


@pytest.mark.parametrize("name", FORMATS)
def test_a_literal_has_the_bits_of_the_conversion(run, name):
    x = MEASURED[f"to_{name}.x"].view(np.float32)
    fits = np.abs(x) <= float(ml_dtypes.finfo(FORMATS[name]).max)
    count, literals = fits.sum(), ", ".join(repr(float(item)) for item in x[fits])
    source = f"""const TABLE: [f8{name}; {count}] = [{literals}];
        kernel k(y: out u8[{count}]) threads({count}) {{ y[tid()] = bitcast::<u8>(TABLE[tid()]); }}"""
    assert np.array_equal(run(source, "k", "y")["y"], MEASURED[f"to_{name}.y"][fits])
