"""Operators under `torch.func` and `torch.autocast`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, Any

import torch

from ._errors import LaunchError
from ._kernel import Parameter
from ._types import DTYPES

if TYPE_CHECKING:
    from ._torch_gradients import Gradient


def mapped(operator: Any, fake: Callable[..., Any], info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
    """`vmap`'s rule: one launch for each item of the batch."""

    def item(value: Any, axis: Any, at: int | None) -> Any:
        if isinstance(value, list):
            return [item(part, own, at) for part, own in zip(value, axis or [None] * len(value))]
        return value if axis is None else value.sum(axis) if at is None else value.select(axis, at)

    for declared, value, axis in zip(operator._schema.arguments, arguments, axes):
        if declared.alias_info and value is not None and axis is None:
            raise LaunchError(f"each item of the batch would write `{declared.name}`, so `vmap` must map it too")
    places: Sequence[int | None] = range(info.batch_size) or [None]
    call = operator if info.batch_size else fake
    results = [call(*(item(value, axis, at) for value, axis in zip(arguments, axes))) for at in places]
    if results[0] is None:
        return None, None
    if isinstance(results[0], torch.Tensor):
        return torch.stack(results)[: info.batch_size], 0
    stacked = [torch.stack(parts)[: info.batch_size] for parts in zip(*results)]
    return type(results[0])(stacked), type(results[0])([0] * len(stacked))


def transformable(operator: Any, gradient: "Gradient") -> Callable[..., Any]:
    """An operator with its gradient, as `torch.func` can transform them. That takes lists for trees, so they are boxed."""

    class Function(torch.autograd.Function):  # type: ignore[misc]
        generate_vmap_rule = True

        @staticmethod
        def forward(*arguments: Any) -> Any:
            return operator(*map(unboxed, arguments))

        @staticmethod
        def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
            gradient.save(ctx, list(map(unboxed, inputs)), output)

        backward = staticmethod(gradient.backward)

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            raise NotImplementedError(f"`{operator.name()}` has no forward-mode derivative")

    return lambda *arguments: Function.apply(*(Box(it) if isinstance(it, list) else it for it in arguments))


class Box:
    def __init__(self, items: list[Any]) -> None:
        self.items = items


def unboxed(value: Any) -> Any:
    return value.items if isinstance(value, Box) else value


def autocast(inputs: Sequence[Parameter], arguments: list[Any], fake: Callable[..., Any]) -> list[Any]:
    """Under autocast, floats that the kernel would refuse get their declared types. Generic ones get the widest among
    them, or else autocast's own. As in PyTorch, `float64` is left alone, and so is an array that is written.
    """
    narrow = (torch.float16, torch.bfloat16, torch.float32)
    floats = {
        place: value
        for place, (param, value) in enumerate(zip(inputs, arguments))
        if param.is_array and not param.is_mut and isinstance(value, torch.Tensor) and value.dtype in narrow
        if value.device.type in ("cpu", "cuda") and torch.is_autocast_enabled(value.device.type)
    }

    def cast(place: int, generic: Any) -> Any:
        value, declared = arguments[place], inputs[place].scalar
        dtype = generic if declared is None else getattr(torch, DTYPES[declared], None)
        return value.to(dtype) if place in floats and dtype in narrow else value

    generic = [value for place, value in floats.items() if inputs[place].scalar is None]
    if generic:
        widest = reduce(torch.promote_types, [value.dtype for value in generic])
        for dtype in (None, widest, torch.get_autocast_dtype(generic[0].device.type), torch.float32):
            with suppress(LaunchError):
                fake(*(converted := [cast(place, dtype) for place in range(len(arguments))]))
                return converted
    return [cast(place, None) for place in range(len(arguments))] if floats else arguments
