"""An operator's gradient. One that no kernel computes is an error when `backward` needs it, and never a zero."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from ._errors import CompileError, LaunchError
from ._gradients import fields_of, gradient_name, owners
from ._kernel import Kernel, Parameter
from ._torch_transforms import mapped

#: The inputs and the outputs.
Parameters = tuple[list[Parameter], list[Parameter]]


class NoGradient(CompileError, RuntimeError):
    """A refusal, which is also what PyTorch raises where it has no gradient."""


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
require_zeros.register_vmap(lambda info, axes, gradient, why: (require_zeros(gradient, why), None))


class Read(torch.autograd.Function):  # type: ignore[misc]
    """An input that gets no gradient."""

    generate_vmap_rule = True

    @staticmethod
    def forward(why: str, tensor: Any) -> Any:
        return tensor.view_as(tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.why = inputs[0]

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        return None, gradient + require_zeros(gradient.detach() + 1, ctx.why)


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
        if isinstance(value, torch.Tensor) and unpack_dual(value).tangent is not None:
            raise NotImplementedError(f"`{kernel}` has no forward-mode derivative, but `{param.name}` has a tangent")


def mark_written(kernel: str, inputs: Sequence[Parameter], arguments: Sequence[Any]) -> None:
    """Puts the writes of a launch in the graph. A leaf's are not, since its new value is a new start."""
    written = [(param, tensor) for param, tensor in zip(inputs, arguments) if param.is_mut and tensor is not None]
    for param, tensor in written:
        if tensor.is_floating_point():
            base = tensor if tensor._base is None else tensor._base
            sources = [value for value in arguments if is_tracked(value) and value is not tensor]
            if not (base.is_leaf and base.requires_grad) and (sources or is_tracked(tensor)):
                why = f"`{kernel}` wrote its `mut` array `{param.name}`, and a gradient cannot pass through that"
                Written.apply(why, tensor, *sources)


class Gradient:
    """What autograd calls around a launch."""

    def __init__(self, forward: Parameters, takes: Sequence[str]) -> None:
        self.inputs, self.outputs = ([param.name for param in params] for params in forward)
        self.takes, self.numbers = takes, [param.name for param in forward[0] if not param.is_array]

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
            if gradient_name(name) in self.takes:
                known[gradient_name(name)] = (
                    torch.zeros(shape, dtype=dtype, device=device) if gradient is None else gradient
                )
        found = self.find(known, [name for name, needs in zip(self.inputs, ctx.needs_input_grad) if needs], gradients)
        return tuple(
            found.get(gradient_name(name)) if needs else None for name, needs in zip(self.inputs, ctx.needs_input_grad)
        )

    def find(self, known: dict[str, Any], needed: list[str], gradients: Sequence[Any]) -> dict[str, Any]:
        """The gradients of the inputs, those `needed` among them."""
        raise NotImplementedError


class Supplied(Gradient):
    """Feeds a backward kernel by the names of its parameters."""

    def __init__(self, forward: Parameters, backward: Parameters, name: str, launch: Callable[..., Any]) -> None:
        takes, gives = backward
        super().__init__(forward, [param.name for param in takes])
        self.gives, self.name, self.launch = [param.name for param in gives], name, launch
        for param in (*forward[0], *takes):
            if param.is_mut:
                raise LaunchError(f"an operator with a gradient may not write to an input, and `{param.name}` is `mut`")

    def guard(self, param: Parameter, value: Any) -> Any:
        if not is_tracked(value) or gradient_name(param.name) in self.gives:
            return value
        why = f"`{param.name}` needs a gradient, but `{self.name}` has no `{gradient_name(param.name)}: out`"
        return Read.apply(f"{why}; add that, or detach the argument", value)

    def find(self, known: dict[str, Any], needed: list[str], gradients: Sequence[Any]) -> dict[str, Any]:
        is_transformed = torch._C._are_functorch_transforms_active()
        results = self.launch(*(known.get(name) for name in self.takes), is_transformed=is_transformed)
        found = dict(zip(self.gives, results if isinstance(results, tuple) else (results,)))
        for name, gradient in zip(self.outputs, gradients):
            if gradient_name(name) not in self.takes and gradient is not None:
                why = f"the output `{name}` has a gradient, but `{self.name}` takes no `{gradient_name(name)}`"
                zero = require_zeros(gradient.detach(), f"{why}; add that, or detach the output")
                found = {given: value + zero.to(value.dtype) for given, value in found.items()}
        # A number's gradient goes to the tensor that held it, on the host.
        held = {gradient_name(name) for name in needed if name in self.numbers}
        return {name: value.to("cpu", torch.float64) if name in held else value for name, value in found.items()}


class Derived(Gradient):
    """Launches `grad` of the kernel, in an operator of its own. So that is only derived, or refused, once it runs."""

    def __init__(
        self,
        name: str,
        schema: str,
        kernel: Kernel,
        forward: Parameters,
        named: Callable[..., dict[str, Any]],
        **options: object,
    ) -> None:
        self.flowing = [gradient_name(param.name) for param in forward[1]]
        super().__init__(forward, [*(param.name for param in forward[0]), *self.flowing])
        self.kernel, self.named = kernel, named
        declared = schema.partition(") ->")[0].removeprefix("(").replace("=None", "")
        schema = f"(str needed__, Tensor[] flowing__, {declared}) -> Tensor[]"
        custom = torch.library.custom_op(f"kern::{name}", self.launch, mutates_args=(), schema=schema, **options)
        custom.register_fake(self.fake)
        operator = getattr(torch.ops.kern, name).default
        custom.register_vmap(partial(mapped, operator, self.fake))
        self.operator = operator

    def fake(self, needed: str, flowing: Sequence[Any], *arguments: Any) -> list[Any]:
        given = dict(zip(self.inputs, arguments))
        return [given[name].new_empty(given[name].shape) for name in needed.split()]

    def launch(self, needed: str, flowing: Sequence[Any], *arguments: Any) -> list[Any]:
        given, homes = dict(zip(self.inputs, arguments)), owners(self.kernel, needed.split())
        try:
            backward = self.kernel.grad(*dict.fromkeys(home for home, _ in homes.values()))
            fields = fields_of(backward)
            results = backward(
                **self.named(arguments), **{name: it for name, it in zip(self.flowing, flowing) if name in fields}
            )
        except CompileError as refusal:
            raise NoGradient(str(refusal)) from None
        found = dict(
            zip((name for name in fields if fields[name].is_out), results if isinstance(results, tuple) else [results])
        )

        def gradient_of(name: str) -> Any:
            (home, before), like = homes[name], given[name]
            gradient = found[gradient_name(home)]
            if before is not None:
                start = sum(torch.as_tensor(given[other]).numel() for other in before)
                gradient = gradient.reshape(-1)[start : start + like.numel()].clone()
            is_split = like.is_complex() and not gradient.is_complex()
            gradient = (
                torch.view_as_complex(gradient)
                if is_split
                else torch.view_as_real(gradient)
                if gradient.is_complex() > like.is_complex()
                else gradient
            )
            return gradient.reshape(like.shape).to(like.device, like.dtype)

        return list(map(gradient_of, homes))

    def find(self, known: dict[str, Any], needed: list[str], gradients: Sequence[Any]) -> dict[str, Any]:
        def detached(value: Any) -> Any:
            return value.detach() if isinstance(value, torch.Tensor) else value

        flowing, arguments = ([detached(known.get(name)) for name in names] for names in (self.flowing, self.inputs))
        results = self.operator(" ".join(needed), flowing, *arguments)
        sources = [value for value in known.values() if is_tracked(value)]
        if sources:
            why = f"`{self.kernel.__name__}` has no second derivative, since there is no gradient of a gradient"
            results = [Final.apply(why, result, *sources) for result in results]
        return {gradient_name(name): result for name, result in zip(needed, results)}


class Final(torch.autograd.Function):  # type: ignore[misc]
    """A gradient, which depends on the other tensors in a way that has no derivative."""

    generate_vmap_rule = True

    @staticmethod
    def forward(why: str, gradient: Any, *sources: Any) -> Any:
        return gradient.view_as(gradient)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.why = inputs[0]

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        raise NoGradient(ctx.why)
