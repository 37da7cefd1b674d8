"""Kernels as `torch.library` operators: a schema, output shapes from the signature, and a gradient."""

import hashlib
import math
import operator
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._errors import LaunchError
from ._frameworks import DTYPES, scalar_name
from ._kernel import Kernel, Parameter

Operator = Callable[..., Any]
#: An `int`, or one of PyTorch's symbolic ones.
Size = Any

_operators: dict[str, Operator] = {}
_registering = threading.RLock()


def _renew_lock() -> None:
    """The thread that held it when the process forked is not in the child."""
    global _registering
    _registering = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def operator_for(kernel: Kernel, backward: Kernel | None) -> Operator:
    """The name holds a digest of the source, so that PyTorch's caches never confuse two kernels."""
    if backward is not None and not isinstance(backward, Kernel):
        raise LaunchError(f"`backward` must be a kernel, but got a `{type(backward).__name__}`")
    identity = [(part._module._sources(), part._expression, part._key) for part in (kernel, backward) if part]
    name = f"{kernel.__name__}_{hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]}"
    with _registering:
        if name not in _operators:
            _operators[name] = register(name, kernel, backward)
        return _operators[name]


def parameters_of(kernel: Kernel) -> tuple[list[Parameter], list[Parameter]]:
    """The inputs and the outputs. Overloads may differ in their types alone."""
    first, *others = kernel._overloads
    if any([p._replace(scalar=None) for p in other] != [p._replace(scalar=None) for p in first] for other in others):
        raise LaunchError(f"the overloads of `{kernel.__name__}` differ in more than types, so they have no one schema")
    merged = [p if all(other[i] == p for other in others) else p._replace(scalar=None) for i, p in enumerate(first)]
    return [param for param in merged if not param.is_out], [param for param in merged if param.is_out]


def schema(inputs: list[Parameter], outputs: list[Parameter]) -> str:
    def declare(place: int, param: Parameter) -> str:
        if param.is_array:
            return f"Tensor{f'(a{place}!)' if param.is_mut else ''} {param.keyword}"
        kinds = {None: "Scalar", "b": "bool", "f": "float", "i": "SymInt", "u": "SymInt"}
        kind = kinds[param.scalar and param.scalar.replace("bf", "f")[0]] + "[]" * param.element_rank
        if not param.has_default:
            return f"{kind} {param.keyword}"
        return f"{kind}? {param.keyword}" + ("=None" if all(later.has_default for later in inputs[place:]) else "")

    results = "Tensor" if len(outputs) == 1 else f"({', '.join(['Tensor'] * len(outputs))})"
    return f"({', '.join(declare(place, param) for place, param in enumerate(inputs))}) -> {results}"


def register(name: str, kernel: Kernel, backward: Kernel | None) -> Operator:
    inputs, outputs = parameters_of(kernel)
    if not any(param.is_array for param in inputs):
        raise LaunchError(f"`{kernel.__name__}` takes no array, so PyTorch could not tell on which device it runs")
    gradient = backward and Gradient(inputs, outputs, backward)
    custom = torch.library.custom_op(
        f"kern::{name}",
        lambda *arguments: kernel(*arguments),
        mutates_args=[param.keyword for param in inputs if param.is_mut],
        schema=schema(inputs, outputs),
    )
    custom.register_fake(lambda *arguments: fake_outputs(kernel, inputs, outputs, arguments))
    if gradient:
        custom.register_autograd(gradient.backward, setup_context=gradient.save)
    result: Operator = getattr(torch.ops.kern, name).default
    return result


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


class Gradient:
    """Feeds a backward kernel by the names of its parameters."""

    def __init__(self, inputs: list[Parameter], outputs: list[Parameter], kernel: Kernel) -> None:
        self.inputs, self.outputs = [param.name for param in inputs], [param.name for param in outputs]
        takes, gives = parameters_of(kernel)
        self.takes, self.gives = [param.name for param in takes], [param.name for param in gives]
        known = [*self.inputs, *self.outputs, *(f"grad_{name}" for name in self.outputs)]
        gradients = [f"grad_{param.name}" for param in inputs if param.is_array]
        for param in (*inputs, *takes):
            if param.is_mut:
                raise LaunchError(f"an operator with a gradient may not write to an input, and `{param.name}` is `mut`")
        for param, allowed in [*((p, known) for p in takes if not p.has_default), *((p, gradients) for p in gives)]:
            if param.name not in allowed:
                choices = ", ".join(f"`{name}`" for name in allowed)
                raise LaunchError(f"`{param.name}` of the backward kernel must be named as one of {choices}")
        self.operator = operator_for(kernel, None)

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        results = output if isinstance(output, tuple) else (output,)
        named = [*zip(self.inputs, inputs), *zip(self.outputs, results)]
        needed = {name: value for name, value in named if name in self.takes}
        ctx.tensor_names = [name for name, value in needed.items() if isinstance(value, torch.Tensor)]
        ctx.save_for_backward(*(needed.pop(name) for name in ctx.tensor_names))
        ctx.values = needed

    def backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        known = {**ctx.values, **dict(zip(ctx.tensor_names, ctx.saved_tensors))}
        known |= {f"grad_{name}": gradient for name, gradient in zip(self.outputs, gradients)}
        results = self.operator(*(known.get(name) for name in self.takes))
        found = dict(zip(self.gives, results if isinstance(results, tuple) else (results,)))
        return tuple(found.get(f"grad_{name}") for name in self.inputs)[: len(ctx.needs_input_grad)]
