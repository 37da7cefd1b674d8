"""Structs: Python's values for one, and NumPy's records for an array of them."""

import dataclasses
from collections import namedtuple
from collections.abc import Iterator, Mapping
from functools import lru_cache
from importlib import import_module
from math import prod
from typing import Any, NamedTuple

from ._errors import LaunchError
from ._types import DTYPES, scalar_name

#: A number's name; an item and a shape; or the names, layouts and offsets of a struct's fields, and its size.
Layout = str | tuple[Any, ...]
#: A field of numbers: its path, their type, its shape, and the byte of each.
Column = tuple[str, str, tuple[int, ...], tuple[int, ...]]


class Record(NamedTuple):
    """A structured data type."""

    size: int
    columns: list[Column]
    is_native: bool


@lru_cache(maxsize=256)
def numpy_dtype(layout: Layout) -> Any:
    numpy = import_module("numpy")
    if isinstance(layout, str):
        if not layout.startswith(("bf", "f8")):
            return numpy.dtype(DTYPES[layout])
        try:
            return numpy.dtype(getattr(import_module("ml_dtypes"), DTYPES[layout]))
        except ImportError:
            raise LaunchError(f"NumPy has no `{layout}` of its own; get one with `pip install ml_dtypes`") from None
    if len(layout) == 2:
        return numpy.dtype((numpy_dtype(layout[0]), layout[1]))
    names, fields, offsets, size = layout
    formats = [numpy_dtype(field) for field in fields]
    return numpy.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size}, align=True)


def columns(dtype: Any, path: str, shape: tuple[int, ...], starts: tuple[int, ...]) -> Iterator[tuple[Column, bool]]:
    """Each with whether it has this machine's byte order."""
    if dtype.subdtype:
        item, lengths = dtype.subdtype
        items = tuple(start + index * item.itemsize for start in starts for index in range(prod(lengths)))
        yield from columns(item, path, shape + lengths, items)
        return
    name = scalar_name(dtype)
    fields = [(field, *dtype.fields[field][:2]) for field in dtype.names or ()]
    if dtype.kind == "c" and name:
        part = import_module("numpy").dtype(f"{dtype.byteorder}f{dtype.itemsize // 2}")
        fields = [("re", part, 0), ("im", part, part.itemsize)]
    elif not fields and name is None:
        raise TypeError(f"Kern has no type for its field `{path[1:]}`, of `{dtype}`")
    elif name is not None:
        yield (path, name, shape, starts), dtype.isnative
    for field, inner, offset in fields:
        yield from columns(inner, f"{path}.{field}", shape, tuple(start + offset for start in starts))


@lru_cache(maxsize=256)
def record_of(dtype: Any) -> Record:
    found = list(columns(dtype, "", (), (0,)))
    return Record(dtype.itemsize, [column for column, _ in found], all(is_native for _, is_native in found))


def field_of(array: Any, name: str) -> Any:
    return array[name] if array.dtype.names else array.real if name == "re" else array.imag


def assign_fields(array: Any, values: Any) -> None:
    """`array[...] = values`, which pairs fields by their names, where NumPy would by their places."""
    for name in array.dtype.names or values.dtype.names or ():
        assign_fields(field_of(array, name), field_of(values, name))
    if not (array.dtype.names or values.dtype.names):
        array[...] = values


def fields_of(value: Any) -> Mapping[str, Any] | None:
    """The fields of what stands for a struct."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "names", None):
        return {name: value[name] for name in value.dtype.names}
    if isinstance(value, complex) or (scalar_name(dtype) or "").startswith("c"):
        return {"re": value.real, "im": value.imag}
    return None


def children(name: str, leaves: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """The fields of the struct `name`, each with those of `leaves` that are in it."""
    found: dict[str, tuple[str, ...]] = {}
    for leaf in leaves:
        head = leaf[len(name) + 1 :].partition(".")[0]
        found[head] = (*found.get(head, ()), leaf)
    return found


def spread(name: str, value: Any, leaves: tuple[str, ...], depth: int = 0) -> list[Any] | str:
    """The value of each of a struct's `leaves`, such as `p.dt`; or else what is wrong, to follow a kernel's name."""
    if leaves == (name,):
        return [value] if value is not None else f"got `None` for `{name}`"
    fields = fields_of(value)
    parts: list[Any]
    if fields is None:
        if not isinstance(value, (list, tuple)) or not value or depth > 64:
            kind = type(value).__name__
            return f"takes a dataclass, a named tuple or a dict for the struct `{name}`, but got a `{kind}`"
        # A value array of structs has a list for each field.
        parts = [spread(name, item, leaves, depth + 1) for item in value]
    else:
        known = children(name, leaves)
        for field in (field for field in fields if field not in known):
            return f"has no field `{name}.{field}`; `{name}` has `{'`, `'.join(known)}`"
        for field in (field for field in known if field not in fields):
            return f"needs the field `{name}.{field}`"
        parts = [spread(f"{name}.{field}", fields[field], own) for field, own in known.items()]
    for problem in (part for part in parts if isinstance(part, str)):
        return problem
    return [list(items) for items in zip(*parts)] if fields is None else [item for part in parts for item in part]


@lru_cache(maxsize=256)
def struct_class(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields)


def struct_value(name: str, fields: tuple[str, ...], values: list[Any]) -> object:
    """A named tuple, or a dict where Python does not allow one of the names."""
    try:
        return struct_class(name, fields)(*values)
    except ValueError:
        return dict(zip(fields, values))
