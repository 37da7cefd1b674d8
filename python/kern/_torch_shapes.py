"""An operator's outputs while PyTorch traces it. The native shape function calls back for symbolic arithmetic."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._kernel import Kernel, Parameter
from ._types import DTYPES, scalar_name

#: An `int`, or one of PyTorch's symbolic ones.
Size = Any


def fake_outputs(kernel: Kernel, inputs: list[Parameter], arguments: Sequence[Any]) -> Any:
    given = {param.name: value for param, value in zip(inputs, arguments) if value is not None}
    sizes = {name: sizes_of(value) if isinstance(value, torch.Tensor) else value for name, value in given.items()}
    shapes = kernel._output_shapes([(name, *typed(value)) for name, value in given.items()], sizes)
    like = next(value for value in given.values() if isinstance(value, torch.Tensor))
    results = [like.new_empty(shape, dtype=getattr(torch, DTYPES[scalar])) for scalar, shape in shapes]
    return results[0] if len(results) == 1 else tuple(results) or None


def sizes_of(tensor: torch.Tensor) -> list[Size]:
    """To a launch, the two parts of a complex number are one more axis."""
    return [*tensor.shape, *[2] * tensor.is_complex()]


def typed(value: Any) -> tuple[list[int], str]:
    """The shape and type by which an argument chooses an instance. A symbolic size counts as its example."""
    if isinstance(value, torch.Tensor):
        examples = [size if isinstance(size, int) else size.node.hint or 0 for size in sizes_of(value)]
        return examples, scalar_name(value.dtype) or ""
    if isinstance(value, (list, tuple)):
        shape, scalar = typed(value[0]) if value else ([], "int")
        return [len(value), *shape], scalar
    return [], "bool" if isinstance(value, bool) else "int" if isinstance(value, (int, torch.SymInt)) else "float"


def specialise(size: Size, length: int) -> None:
    """A constant length may have chosen the instance, so a compiled graph must serve no other."""
    torch._check(size == length)


def quotient(a: Size, b: Size) -> Size:
    """Kern's division, which truncates."""
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


OPERATORS: dict[str, Callable[..., Size]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": quotient,
    "%": lambda a, b: a - quotient(a, b) * b,
    "div_ceil": lambda a, b: (a + b - 1) // b if b > 0 else -(-a // b),
    "min": torch.sym_min,
    "max": torch.sym_max,
    "&": lambda a, b: int(a) & int(b),
    "|": lambda a, b: int(a) | int(b),
    "^": lambda a, b: int(a) ^ int(b),
    "<<": lambda a, b: a * 2**b,
    ">>": lambda a, b: a // 2**b,
    "==": lambda a, b: bool(a == b),
    "!=": lambda a, b: bool(a != b),
    "<": lambda a, b: bool(a < b),
    "<=": lambda a, b: bool(a <= b),
}


def apply(symbol: str, a: Size, b: Size, bounds: tuple[int, int]) -> Size:
    """A term of a type with these `bounds`. It need not see an overflow, since the launch is then refused."""
    least, greatest = bounds
    if symbol == "as":
        return a + 0 if least <= a <= greatest else (a - least) % (greatest - least + 1) + least
    if symbol in ("<<", ">>"):
        b = int(b) % (greatest - least).bit_length()
    return OPERATORS[symbol](a, b)
