"""Python's values as Kern source, for the arguments of factories and generics."""

import dataclasses
import math
from collections.abc import Iterable, Mapping

from . import _native
from ._errors import LaunchError
from ._types import scalar_name

#: A list that holds itself must not recurse for good.
DEEPEST = 64


@dataclasses.dataclass(frozen=True)
class Expression:
    """Kern source that a factory takes as it is: `Expression("max")`, `Expression("|a, b| a + b")`."""

    __module__ = "kern"

    text: str


def value_text(value: object, typed: bool = False, depth: int = 0, suffix: str = "") -> str:
    """If `typed`, a framework's numbers keep their type. Raises `TypeError` if Kern has no spelling for the value."""
    if typed and hasattr(value, "dtype"):
        suffix = scalar_name(value.dtype) or ""

    def items(values: Iterable[object]) -> str:
        return ", ".join(value_text(item, typed, depth + 1, suffix) for item in values)

    def struct(fields: Mapping[str, object]) -> str:
        listed = ", ".join(f"{name}: {value_text(item, typed, depth + 1)}" for name, item in fields.items())
        return f"{type(value).__name__} {{ {listed} }}"

    if depth > DEEPEST:
        raise TypeError("it is nested too deeply")
    if isinstance(value, Expression):
        return value.text
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        if value.bit_length() > 127:
            raise TypeError("an integer has at most 127 bits")
        return int.__repr__(value) + suffix
    if isinstance(value, float):
        if math.isfinite(value):
            return float.__repr__(value) + suffix
        return f"({0.0 if math.isnan(value) else math.copysign(1, value)}{suffix} / 0.0)"
    if isinstance(value, str):
        return '"' + "".join(c if " " <= c <= "~" and c not in '"\\' else f"\\u{{{ord(c):x}}}" for c in value) + '"'
    if isinstance(value, list):
        return f"[{items(value)}]"
    if isinstance(value, tuple):
        return struct(value._asdict()) if hasattr(value, "_asdict") else f"({items(value)},)"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return struct({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value_text(value.tolist(), typed, depth + 1, suffix)
    raise TypeError(f"Kern has no constant for a `{type(value).__name__}`")


def argument_texts(callee: str, args: Iterable[object], kwargs: Mapping[str, object], typed: bool) -> list[str]:
    def argument(label: str, value: object) -> str:
        try:
            return _native.with_plain_floats(lambda: value_text(value, typed))
        except TypeError as error:
            raise LaunchError(f"{label} of `{callee}` cannot be passed: {error}") from None

    by_position = [argument(f"argument {place}", value) for place, value in enumerate(args, 1)]
    return by_position + [f"{name} = {argument(f'`{name}`', value)}" for name, value in kwargs.items()]


def instance_text(generic: str, arguments: object) -> str:
    """`generic::<...>`, from types (as names, or as any framework's data types) and constants."""

    def argument(value: object) -> str:
        if isinstance(value, str):
            return value
        try:
            return scalar_name(value) or f"{{{_native.with_plain_floats(lambda: value_text(value))}}}"
        except TypeError as error:
            raise LaunchError(f"a generic argument of `{generic}` cannot be passed: {error}") from None

    listed = arguments if isinstance(arguments, tuple) else (arguments,)
    return f"{generic}::<{', '.join(map(argument, listed))}>"
