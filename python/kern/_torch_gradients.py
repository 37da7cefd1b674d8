"""An operator's gradient. One that no kernel computes is an error when `backward` needs it, and never a zero."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from ._errors import LaunchError
from ._kernel import Parameter


def _require_zeros(gradient: Any, why: str) -> Any:
    if gradient.any():
        raise RuntimeError(why)
    return gradient.new_zeros(())


# `torch.compile` traces a backward pass that may never run, so the refusal is an operator. Its result, a zero, must be
# used, or the compiler would drop it.
require_zeros = torch.library.custom_op(
    "kern::require_zeros", _require_zeros, mutates_args=(), schema="(Tensor gradient, str why) -> Tensor"
)
require_zeros.register_fake(lambda gradient, why: gradient.new_empty(()))


class Read(torch.autograd.Function):  # type: ignore[misc]
    """An input that gets no gradient."""

    @staticmethod
    def forward(ctx: Any, why: str, tensor: Any) -> Any:
        ctx.why = why
        return tensor.view_as(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        return None, gradient + require_zeros(gradient + 1, ctx.why)


class Written(torch.autograd.Function):  # type: ignore[misc]
    """The first of the tensors, now that a kernel has computed it from all of them."""

    @staticmethod
    def forward(ctx: Any, why: str, *tensors: Any) -> Any:
        ctx.why, ctx.kinds = why, [(tensor.shape, tensor.dtype) for tensor in tensors]
        ctx.mark_dirty(tensors[0])
        return tensors[0]

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        zero = require_zeros(gradient, ctx.why)
        return None, *(zero.to(dtype).expand(shape) for shape, dtype in ctx.kinds)


def is_tracked(value: object) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.requires_grad and torch.is_grad_enabled())


def refuse_tangents(kernel: str, inputs: Sequence[Parameter], arguments: Sequence[Any]) -> None:
    for param, value in zip(inputs, arguments):
        if param.is_array and value is not None and unpack_dual(value).tangent is not None:
            raise NotImplementedError(f"`{kernel}` has no forward-mode derivative, but `{param.name}` has a tangent")


def mark_written(kernel: str, inputs: Sequence[Parameter], arguments: Sequence[Any]) -> None:
    """Puts the writes of a launch in the graph. A leaf's are not, since its new value is a new start."""
    for param, tensor in zip(inputs, arguments):
        if param.is_mut and param.is_array and tensor is not None and tensor.is_floating_point():
            base = tensor if tensor._base is None else tensor._base
            sources = [value for value in arguments if is_tracked(value) and value is not tensor]
            if not (base.is_leaf and base.requires_grad) and (sources or is_tracked(tensor)):
                why = f"`{kernel}` wrote its `mut` array `{param.name}`, and a gradient cannot pass through that"
                Written.apply(why, tensor, *sources)


class Gradient:
    """Feeds a backward kernel by the names of its parameters."""

    def __init__(
        self,
        forward: tuple[list[Parameter], list[Parameter]],
        backward: tuple[list[Parameter], list[Parameter]],
        name: str,
        launch: Callable[..., Any],
    ) -> None:
        (inputs, outputs), (takes, gives) = forward, backward
        self.inputs, self.outputs = [param.name for param in inputs], [param.name for param in outputs]
        self.takes, self.gives = [param.name for param in takes], [param.name for param in gives]
        self.name, self.launch = name, launch
        known = [*self.inputs, *self.outputs, *(f"grad_{name}" for name in self.outputs)]
        gradients = [f"grad_{param.name}" for param in inputs if param.is_array]
        for param in (*inputs, *takes):
            if param.is_mut:
                raise LaunchError(f"an operator with a gradient may not write to an input, and `{param.name}` is `mut`")
        for param, allowed in [*((p, known) for p in takes if not p.has_default), *((p, gradients) for p in gives)]:
            if param.name not in allowed:
                choices = ", ".join(f"`{name}`" for name in allowed)
                raise LaunchError(f"`{param.name}` of the backward kernel must be named as one of {choices}")

    def guard(self, param: Parameter, value: Any) -> Any:
        if not (param.is_array and is_tracked(value)) or f"grad_{param.name}" in self.gives:
            return value
        why = f"`{param.name}` needs a gradient, but `{self.name}` has no `grad_{param.name}: out`"
        return Read.apply(f"{why}; add that, or detach the argument", value)

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        results = output if isinstance(output, tuple) else (output,)
        named = [*zip(self.inputs, inputs), *zip(self.outputs, results)]
        needed = {name: value for name, value in named if name in self.takes}
        ctx.tensor_names = [name for name, value in needed.items() if isinstance(value, torch.Tensor)]
        ctx.save_for_backward(*(needed.pop(name) for name in ctx.tensor_names))
        ctx.values = needed
        # An output that is not used then costs nothing, and the GPU is not waited for to see that its gradient is 0.
        ctx.set_materialize_grads(False)
        ctx.kinds = [(result.shape, result.dtype, result.device) for result in results]

    def backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        known = {**ctx.values, **dict(zip(ctx.tensor_names, ctx.saved_tensors))}
        for name, gradient, (shape, dtype, device) in zip(self.outputs, gradients, ctx.kinds):
            if f"grad_{name}" in self.takes:
                known[f"grad_{name}"] = torch.zeros(shape, dtype=dtype, device=device) if gradient is None else gradient
        results = self.launch(*(known.get(name) for name in self.takes))
        found = dict(zip(self.gives, results if isinstance(results, tuple) else (results,)))
        for name, gradient in zip(self.outputs, gradients):
            if f"grad_{name}" not in self.takes and gradient is not None:
                why = f"the output `{name}` has a gradient, but `{self.name}` takes no `grad_{name}`"
                zero = require_zeros(gradient, f"{why}; add that, or detach the output")
                found = {given: value + zero.to(value.dtype) for given, value in found.items()}
        return tuple(
            found.get(f"grad_{name}") if need else None for name, need in zip(self.inputs, ctx.needs_input_grad)
        )
