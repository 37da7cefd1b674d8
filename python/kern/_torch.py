"""Kernels as `torch.library` operators.

The operator that a user calls is a composite: it sees the arguments while autograd and the compiler still do, and then
calls an opaque one, which launches.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from keyword import iskeyword
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ._errors import LaunchError
from ._gradients import check_backward, check_outputs
from ._kernel import Kernel, Parameter
from ._structs import spread
from ._torch_gradients import Derived, Gradient, Supplied, is_tracked, mark_written, refuse_tangents
from ._torch_shapes import fake_outputs
from ._torch_transforms import autocast, mapped, transformable
from ._tune import Tuned


class Operator(torch._ops.OpOverload):  # type: ignore[misc]
    """PyTorch's own, but it pickles, and takes a framework's scalars for numbers as a kernel does."""

    _recipe: tuple[Any, ...]
    _launcher: "Launcher"
    #: The place and the keyword of each parameter that is not an array.
    _numbers: set[int | str]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._numbers:
            given = [*enumerate(args), *kwargs.items()]
            # The schema would make a plain number of it, and lose its gradient.
            if any(key in self._numbers and any(map(is_tracked, leaves(value))) for key, value in given):
                constants = {name: kwargs.pop(name) for name in self._launcher.constants if name in kwargs}
                return self._launcher(*self._launcher.bind(args, kwargs), **constants)
            args = tuple(plain(value) if place in self._numbers else value for place, value in enumerate(args))
            kwargs = {name: plain(value) if name in self._numbers else value for name, value in kwargs.items()}
        return super().__call__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator_for, self._recipe


class StructOperator:
    """Takes structs apart, for an operator whose arguments are their fields. `torch.compile` traces through it."""

    def __init__(self, kernel: Kernel, operator: Operator) -> None:
        self.name, self.operator, fields = kernel.__name__, operator, operator._launcher.inputs
        #: By each parameter's keyword: its name, and the names and keywords of its fields.
        self.parameters: dict[str, tuple[str, tuple[str, ...], list[str]]] = {}
        for param in (param for param in kernel._overloads[0] if not param.is_out):
            own = [field for field in fields if field.name.partition(".")[0] == param.name]
            self.parameters[param.keyword] = param.name, tuple(it.name for it in own), [it.keyword for it in own]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(self.parameters, args))
        if len(named) < len(args) or any(keyword in named for keyword in kwargs):
            raise LaunchError(f"`{self.name}` takes `{'`, `'.join(self.parameters)}`, each once")
        named.update(kwargs)
        for keyword, (name, leaves, keywords) in self.parameters.items():
            value = named.pop(keyword, None)
            values = [None] * len(leaves) if value is None else spread(name, value, leaves)
            if isinstance(values, str):
                raise LaunchError(f"`{self.name}` {values}")
            named.update(zip(keywords, values))
        return self.operator(**named)


def callable_for(kernel: Kernel, backward: Kernel | None, no_grad: Sequence[str]) -> Operator | StructOperator:
    operator = operator_for(kernel, backward, no_grad)
    return StructOperator(kernel, operator) if operator._launcher.has_structs else operator


def plain(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    # A tracer's stand-in for a number claims to have every method.
    return value.tolist() if hasattr(type(value), "tolist") else value


_operators: dict[str, Operator] = {}
_registering = threading.RLock()


def _renew_lock() -> None:
    """The thread that held it when the process forked is not in the child."""
    global _registering
    _registering = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def operator_for(kernel: Kernel, backward: Kernel | None, no_grad: Sequence[str] = ()) -> Operator:
    """The name holds a digest of the source, so that PyTorch's caches never confuse two kernels."""
    if backward is not None:
        check_backward(kernel, backward)
    no_grad = check_outputs(kernel, no_grad)
    parts = [part for part in (kernel, backward) if part]
    identity: list[object] = [(part._module._sources(), part._source(), part._key, *part._constants) for part in parts]
    identity += [part._choices for part in parts if isinstance(part, Tuned)]
    name = f"{kernel.__name__}_{hashlib.sha256(ascii([*identity, *no_grad]).encode()).hexdigest()[:12]}"
    with _registering:
        if name not in _operators:
            _operators[name] = register(name, kernel, backward, no_grad)
        return _operators[name]


def parameters_of(kernel: Kernel) -> tuple[list[Parameter], list[Parameter]]:
    """The inputs and the outputs, with structs taken apart. Overloads may differ in their types alone."""
    overloads = [[Parameter(*field) for field in overload] for overload in kernel._parameters(True)]
    first, *others = [[p._replace(keyword=p.keyword.replace(".", "__")) for p in fields] for fields in overloads]
    if any([p._replace(scalar=None) for p in other] != [p._replace(scalar=None) for p in first] for other in others):
        raise LaunchError(f"the overloads of `{kernel.__name__}` differ in more than types, so they have no one schema")
    merged = [p if all(other[i] == p for other in others) else p._replace(scalar=None) for i, p in enumerate(first)]
    return [param for param in merged if not param.is_out], [param for param in merged if param.is_out]


def may_be_float(param: Parameter) -> bool:
    return not param.is_array and "f" in (param.scalar or "f")


def schema(
    inputs: list[Parameter], outputs: list[Parameter], holds_floats: bool = False, constants: Sequence[str] = ()
) -> str:
    def declare(place: int, param: Parameter) -> str:
        # A `float` is never symbolic, and a `SymInt` ends at 2**63.
        is_scalar = may_be_float(param) or param.scalar == "u64"
        kind = ("Scalar" if is_scalar else "bool" if param.scalar == "bool" else "SymInt") + "[]" * param.element_rank
        if param.is_array or holds_floats and may_be_float(param):
            kind = f"Tensor(a{place}!)" if param.is_mut else "Tensor"
        if not param.has_default:
            return f"{kind} {param.keyword}"
        return f"{kind}? {param.keyword}" + ("=None" if all(later.has_default for later in inputs[place:]) else "")

    results = "Tensor" if len(outputs) == 1 else f"({', '.join(['Tensor'] * len(outputs))})"
    named = ["*", *(f"Scalar? {name}=None" for name in constants)] if constants else []
    return f"({', '.join([*(declare(place, param) for place, param in enumerate(inputs)), *named])}) -> {results}"


def register(name: str, kernel: Kernel, backward: Kernel | None, no_grad: tuple[str, ...]) -> Operator:
    launcher = Launcher(name, kernel, backward, no_grad)
    torch.library.define(
        f"kern::{name}",
        schema(launcher.inputs, launcher.outputs, constants=launcher.constants),
        tags=torch.Tag.pt2_compliant_tag,
    )
    torch.library.impl(f"kern::{name}", "CompositeImplicitAutograd", launcher.__call__)
    # `torch.func` can only transform an `autograd.Function` that it meets before any operator.
    torch.library.impl(f"kern::{name}", "FuncTorchDynamicLayerFrontMode", partial(launcher, is_transformed=True))
    result: Operator = getattr(torch.ops.kern, name).default
    result.__class__, result._recipe, result._launcher = Operator, (kernel, backward, no_grad), launcher
    numbers = [(place, param.keyword) for place, param in enumerate(launcher.inputs) if not param.is_array]
    result._numbers = {key for keys in numbers for key in keys}
    return result


class Opaque(NamedTuple):
    """An operator that launches, and the same as `torch.func` needs it."""

    operator: Callable[..., Any]
    transformable: Callable[..., Any]


class Launcher:
    """The body of the composite."""

    def __init__(self, name: str, kernel: Kernel, backward: Kernel | None, no_grad: tuple[str, ...]) -> None:
        self.kernel, self.backward, self.no_grad = kernel, backward, no_grad
        self.constants = [constant for constant in kernel._constant_names() if not iskeyword(constant)]
        self.inputs, self.outputs = parameters = parameters_of(kernel)
        self.has_structs = any("." in param.name for param in self.inputs)
        if not any(param.is_array for param in self.inputs):
            raise LaunchError(f"`{kernel.__name__}` takes no array, so PyTorch could not tell on which device it runs")
        self.supplied = None
        if backward:
            launch = operator_for(backward, None)._launcher
            self.supplied = Supplied(parameters, parameters_of(backward), backward.__name__, launch)
        self.launch = self.define(f"{name}_launch", holds_floats=False)
        # `torch.compile` fixes a float that reaches an opaque operator, unless it is in a tensor. A CUDA graph would
        # fix that too, so this needs the tag of PyTorch 2.8.
        self.launch_held = None
        if any(map(may_be_float, self.inputs)) and hasattr(torch.Tag, "cudagraph_unsafe"):
            self.launch_held = self.define(f"{name}_held", holds_floats=True, tags=[torch.Tag.cudagraph_unsafe])

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """An argument for each input."""
        names = [param.name for param in self.inputs]
        given = dict(zip(names, args)) | {p.name: kwargs[p.keyword] for p in self.inputs if p.keyword in kwargs}
        if len(args) + len(kwargs) != len(given):
            raise LaunchError(
                f"`{self.kernel.__name__}` takes {', '.join(f'`{p.keyword}`' for p in self.inputs)}, each once"
            )
        return [given.get(name) for name in names]

    def named(self, arguments: Sequence[Any], read: Callable[[Any], object] = torch.Tensor.tolist) -> dict[str, Any]:
        """The kernel's arguments, with the numbers that were held in tensors."""
        pairs = [(p, value) for p, value in zip(self.inputs, arguments) if value is not None]
        return {p.name: read(x) if isinstance(x, torch.Tensor) and not p.is_array else x for p, x in pairs}

    def fake(self, *arguments: Any) -> Any:
        given = self.named(arguments, lambda held: zeros(held.shape))
        return fake_outputs(self.kernel, self.inputs, [given.get(param.name) for param in self.inputs])

    def define(self, name: str, holds_floats: bool, **options: object) -> Opaque:
        custom = torch.library.custom_op(
            f"kern::{name}",
            lambda *arguments: self.kernel(**self.named(arguments)),
            mutates_args=[param.keyword for param in self.inputs if param.is_mut],
            schema=schema(self.inputs, self.outputs, holds_floats),
            **options,
        )
        custom.register_fake(self.fake)
        operator = getattr(torch.ops.kern, name).default
        custom.register_vmap(partial(mapped, operator, self.fake))
        gradient: Gradient | None = self.supplied
        if self.outputs and not self.supplied and not any(param.is_mut for param in self.inputs):
            takes = schema(self.inputs, [], holds_floats)
            gradient = Derived(f"{name}_grad", takes, self.kernel, (self.inputs, self.outputs), self.named, **options)
        if gradient:
            custom.register_autograd(gradient.backward, setup_context=gradient.save)
        return Opaque(operator, transformable(operator, gradient) if gradient else operator)

    def with_constants(self, constants: dict[str, Any]) -> "Launcher":
        """That of the operator for these values, which a compiled graph then depends on. They go to both kernels."""

        def of(kernel: Kernel) -> Kernel:
            named = [(name, guard_scalar(constants[name])) for name in kernel._constant_names() if name in constants]
            return kernel._with_constants(named) if named else kernel

        return operator_for(of(self.kernel), self.backward and of(self.backward), self.no_grad)._launcher

    def __call__(self, *given: Any, is_transformed: bool = False, **constants: Any) -> Any:
        if constants := {name: value for name, value in constants.items() if value is not None}:
            return self.with_constants(constants)(*given, is_transformed=is_transformed)
        arguments = [*given, *[None] * (len(self.inputs) - len(given))]
        refuse_tangents(self.kernel.__name__, self.inputs, arguments)
        arguments = autocast(self.inputs, arguments, self.fake)
        launch = self.launch
        if self.launch_held is not None and self.should_hold(arguments):
            launch, arguments = (
                self.launch_held,
                [hold(x) if may_be_float(p) else x for p, x in zip(self.inputs, arguments)],
            )
        arguments = [
            x if p.is_array or launch is self.launch_held and may_be_float(p) else plain(x)
            for p, x in zip(self.inputs, arguments)
        ]
        if self.supplied:
            arguments = list(map(self.supplied.guard, self.inputs, arguments))
        results = (launch.transformable if is_transformed else launch.operator)(*arguments)
        mark_written(self.kernel.__name__, self.inputs, arguments)
        if not self.no_grad:
            return results
        every = zip(self.outputs, results if isinstance(results, tuple) else [results])
        marked = tuple(result.detach() if param.name in self.no_grad else result for param, result in every)
        return marked if isinstance(results, tuple) else marked[0]

    def should_hold(self, arguments: Sequence[Any]) -> bool:
        """Whether some float varies, and no integer that chooses a generic would become a float with it."""
        floats = [(p, leaves(x)) for p, x in zip(self.inputs, arguments) if may_be_float(p) and x is not None]
        varying = (torch.SymFloat, torch.Tensor)
        return any(isinstance(x, varying) for _, items in floats for x in items) and all(
            param.scalar or any(isinstance(x, (float, *varying)) for x in items) for param, items in floats
        )


def leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, (list, tuple)) else [value]


def hold(value: Any) -> Any:
    """Numbers as a tensor on the host. The compiler follows a symbolic float into a product, but not into `tensor`."""
    if isinstance(value, (list, tuple)):
        return torch.stack([hold(item) for item in value])
    if value is None or isinstance(value, torch.Tensor):
        return value if value is None else value.to("cpu", torch.float64)
    return torch.ones((), dtype=torch.float64, device="cpu") * value


def zeros(shape: Sequence[int]) -> object:
    return [zeros(shape[1:])] * int(shape[0]) if shape else 0.0
