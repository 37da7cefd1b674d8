"""What the suite's workloads are made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import torch

Tensor = Any
#: A launch, which gives a tensor or a tuple of them.
Run = Callable[[], Any]
#: Each peer's launches, one for each of its settings.
Peers = dict[str, list[Run]]
Shape = tuple[int, ...]


@dataclass
class Case:
    """One workload at one size."""

    arguments: tuple[Any, ...]
    #: What Kern writes, a tensor or a tuple: arguments that it changes, and its `out` arrays. Peers may write them too.
    result: Any
    expected: Run
    peers: Callable[[], Peers]
    #: The relative error that is allowed, in the norm; 0 for equality.
    tolerance: float = 0

    def changed(self) -> list[Tensor]:
        return [array for array in several(self.result) if any(array is given for given in self.arguments)]

    def outputs(self) -> list[Tensor]:
        return [array for array in several(self.result) if all(array is not given for given in self.arguments)]


@dataclass
class Row:
    name: str
    #: "core", "plain", "further" and "fresh" rows each make a mean; the others are "extra".
    group: str
    file: str
    kernel: str
    make: Callable[..., Case]
    shape: Shape
    #: A size for checking the suite itself, on any device.
    small: Shape
    #: "ragged" is timed against the full size, and "odd" against the peers.
    variants: dict[str, Shape] = field(default_factory=dict)
    cub_part: str | None = None
    #: Whether another process compiles its peers first. Several do so at once, so the row must be small.
    warms: bool = True
    #: The row with which its time for each byte is compared.
    baseline: str | None = None

    @property
    def is_plain(self) -> bool:
        return self.group in ("plain", "further", "fresh")


def several(result: Any) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def triton() -> Any:
    return import_module("triton_kernels")


def with_triton(name: str, module: str = "triton_plain") -> Callable[..., Peers]:
    return lambda *arguments: {"Triton": getattr(import_module(module), name)(*arguments)}


def compiled(function: Callable[..., Any], *arguments: Any) -> list[Run]:
    return [partial(torch.compile(function, dynamic=False), *arguments)]


def eager_and_compiled(function: Callable[..., Any], *arguments: Any) -> Callable[[], Peers]:
    return lambda: {"PyTorch": [partial(function, *arguments)], "torch.compile": compiled(function, *arguments)}


def normal(*shape: int, dtype: Any = torch.float32) -> Tensor:
    return torch.randn(shape, dtype=dtype)


bf16 = partial(normal, dtype=torch.bfloat16)


def like(
    function: Callable[..., Any],
    tolerance: float,
    *arguments: Any,
    changes: tuple[Tensor, ...] = (),
    others: Callable[..., Peers] = lambda *_: {},
) -> Case:
    """A workload that is one pure function in PyTorch, whose first results are the new values of `changes`.

    `others` takes the arguments and then the `out` arrays, and gives more peers.
    """

    def expected() -> Any:
        return function(*(x.float() if getattr(x, "dtype", None) == torch.bfloat16 else x for x in arguments))

    def peers() -> Peers:
        return eager_and_compiled(function, *arguments)() | others(*arguments, *outputs)

    outputs = [x.new_empty(x.shape) for x in several(function(*arguments))[len(changes) :]]
    return Case(arguments, (*changes, *outputs), expected, peers, tolerance)


def stepwise(function: Callable[..., Tensor], *arguments: Any, peers: Callable[..., Peers]) -> Case:
    """A workload that PyTorch can only write as a loop of launches, so that it is no peer."""
    y = torch.empty_like(arguments[0])
    return Case(arguments, y, partial(function, *arguments), partial(peers, *arguments, y), 1e-5)


def plain(make: Callable[..., Case], shape: Shape, small: Shape, suffix: str = "", group: str = "plain", **options: Any) -> Row:
    """A row of plainly written kernels, whose kernel and file have the name of `make`."""
    name = make.__name__
    return Row(name + suffix, group, f"bench/kernels/{group}/{name}.kern", name, make, shape, small, **options)
