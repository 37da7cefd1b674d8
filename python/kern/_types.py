"""Kern's names for the frameworks' data types. `c64` stands for `Complex<f32>`, and so on."""

DTYPES = {"bool": "bool", "bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}
DTYPES |= {f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
DTYPES |= {f"f{bits}": f"float{bits}" for bits in (16, 32, 64)}
DTYPES |= {f"c{bits}": f"complex{bits}" for bits in (64, 128)}
SCALARS = {dtype: scalar for scalar, dtype in DTYPES.items()}


def scalar_name(dtype: object) -> str | None:
    """Kern's name for any framework's data type."""
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    return SCALARS.get(str(name))
