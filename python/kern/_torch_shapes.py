"""The shapes of an operator's outputs, from its kernel's signature and PyTorch's symbolic sizes."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._errors import LaunchError
from ._frameworks import DTYPES, scalar_name
from ._kernel import Kernel, Parameter

#: An `int`, or one of PyTorch's symbolic ones.
Size = Any


def fake_outputs(kernel: Kernel, inputs: list[Parameter], outputs: list[Parameter], arguments: Sequence[Any]) -> Any:
    given = {param.name: value for param, value in zip(inputs, arguments) if value is not None}
    layout = kernel._layout([(name, *typed(value)) for name, value in given.items()])
    dims: dict[int, Size] = {}
    shared_shapes: dict[object, Sequence[Size]] = {}
    for name, _, element, _, any_rank, terms in layout:
        if isinstance(given.get(name), torch.Tensor):
            outer = given[name].shape[: given[name].dim() - len(element)]
            if any_rank:
                shared_shapes.setdefault(terms[0], outer)
            elif len(outer) != len(terms):
                raise LaunchError(f"`{name}` must have rank {len(terms) + len(element)}, but has {given[name].dim()}")
            for term, size in zip(terms, [math.prod(outer)] if any_rank else outer):
                if isinstance(term, int):
                    # It may have chosen the instance, so PyTorch must specialise on it.
                    torch._check(size == term)
                elif term[0] == "dim":
                    dims.setdefault(term[1], size)
    params = [given.get(name, default) for name, _, _, default, _, _ in layout]
    like = next(value for value in given.values() if isinstance(value, torch.Tensor))
    results = []
    for name, scalar, element, _, any_rank, terms in layout:
        if any(param.name == name for param in outputs):
            known = any_rank and terms[0] in shared_shapes
            outer = shared_shapes[terms[0]] if known else [evaluate(term, dims, params) for term in terms]
            results.append(like.new_empty([*outer, *element], dtype=getattr(torch, DTYPES[scalar])))
    return results[0] if len(results) == 1 else tuple(results) or None


def typed(value: Any) -> tuple[list[int], str]:
    """The shape and type by which an argument chooses an instance. A symbolic size counts as its example."""
    if isinstance(value, torch.Tensor):
        sizes: list[Size] = list(value.shape)
        return [size if isinstance(size, int) else size.node.hint or 0 for size in sizes], scalar_name(
            value.dtype
        ) or ""
    if isinstance(value, (list, tuple)):
        shape, scalar = typed(value[0]) if value else ([], "int")
        return [len(value), *shape], scalar
    return [], "bool" if isinstance(value, bool) else "int" if isinstance(value, (int, torch.SymInt)) else "float"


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
    "<<": lambda a, b: a * 2 ** int(b),
    ">>": lambda a, b: a // 2 ** int(b),
    "==": lambda a, b: bool(a == b),
    "!=": lambda a, b: bool(a != b),
    "<": lambda a, b: bool(a < b),
    "<=": lambda a, b: bool(a <= b),
    "as": lambda a, least, greatest: a + 0 if least <= a <= greatest else (a - least) % (greatest - least + 1) + least,
}


def evaluate(term: Any, dims: dict[int, Size], params: list[Any]) -> Size:
    if isinstance(term, int):
        return term
    kind, *operands = term
    if kind in ("dim", "param"):
        return (dims if kind == "dim" else params)[operands[0]]
    return OPERATORS[kind](*(evaluate(operand, dims, params) for operand in operands))
