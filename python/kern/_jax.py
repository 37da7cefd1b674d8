"""Kernels as JAX functions: a call through XLA's foreign function interface, with a rule for its gradient."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from . import _native
from ._errors import LaunchError
from ._gradients import check_backward, check_outputs, fields_in, fields_of, gradient_name, owners
from ._kernel import Kernel
from ._types import DTYPES, scalar_name

jax.ffi.register_ffi_target("kern", _native.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target("kern", _native.xla_handler(True), platform="CUDA")

#: Arrays and numbers by the names of their fields, such as `x` and `p.dt`.
Named = dict[str, Any]


def launch(kernel: Kernel, arguments: Named) -> Named:
    """Gives each array that the kernel writes. Those that were passed stay as they were."""
    fields = fields_of(kernel)
    operands = {name: jnp.asarray(x) for name, x in arguments.items() if fields[name].is_array or is_traced(x)}
    described = [
        (name, operands[name].shape, scalar_name(operands[name].dtype) or str(operands[name].dtype))
        if name in operands
        else (name, value)
        for name, value in arguments.items()
    ]
    staged, results = _native.stage(kernel, described)
    for name, scalar, *_ in results:
        if jax.dtypes.canonicalize_dtype(DTYPES[scalar]) != DTYPES[scalar]:
            raise LaunchError(f"`{name}` is of `{scalar}`, which JAX has only with its option `jax_enable_x64`")
    call = jax.ffi.ffi_call(
        "kern",
        [jax.ShapeDtypeStruct(tuple(shape), DTYPES[scalar]) for _, scalar, shape, _ in results],  # type: ignore[no-untyped-call, unused-ignore]
        has_side_effect=not results,
        vmap_method="sequential",
        input_output_aliases={operand: place for place, (*_, operand) in enumerate(results) if operand is not None},
    )
    return {name: result for (name, *_), result in zip(results, call(*operands.values(), call=staged))}


def is_traced(value: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


class Function:
    """What `Kernel.jax_op` gives."""

    def __init__(self, kernel: Kernel, backward: Kernel | None = None, no_grad: Sequence[str] = ()) -> None:
        self.kernel, self.backward, self.fields = kernel, backward, fields_of(kernel)
        self.no_grad = check_outputs(kernel, no_grad)
        self.__name__, self.__doc__ = kernel.__name__, kernel.__doc__
        if backward is not None:
            check_backward(kernel, backward)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.kernel, self.backward, self.no_grad)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        constants = [(name, kwargs.pop(name)) for name in self.kernel._constant_names() if name in kwargs]
        if constants:
            return Function(self.kernel._with_constants(constants), self.backward, self.no_grad)(*args, **kwargs)
        arguments = self.bind(args, kwargs)
        arrays = {name: jnp.asarray(x) for name, x in arguments.items() if self.fields[name].is_array or is_traced(x)}
        known = {name: value for name, value in arguments.items() if name not in arrays}
        written = self.launch(known, arrays)
        results = [
            jax.lax.stop_gradient(written[it]) if it in self.no_grad else written[it]
            for it in self.fields
            if it in written
        ]
        return results[0] if len(results) == 1 else tuple(results) or None

    def bind(self, args: Sequence[Any], kwargs: Named) -> Named:
        """Each field's argument. Overloads are told apart by the names that they take."""
        problems = []
        for overload in self.kernel._overloads:
            inputs = {param.keyword: param.name for param in overload if not param.is_out}
            extra = [name for name in kwargs if name not in list(inputs)[len(args) :]]
            given = dict(zip(inputs.values(), args)) | {inputs[it]: kwargs[it] for it in kwargs if it not in extra}
            missing = [it.name for it in overload if not (it.is_out or it.has_default or it.name in given)]
            if len(args) > len(inputs):
                problems.append(f"takes at most {len(inputs)} arguments by position")
            elif extra:
                problems.append(
                    f"has no further input `{extra[0]}`; under JAX, outputs are returned and XLA picks the device"
                )
            elif missing:
                problems.append(f"needs an argument for `{missing[0]}`")
            else:
                own = [(name, value) for name, value in given.items() if value is not None]
                return {field: part for name, value in own for field, part in fields_in(self.fields, name, value)}
        raise LaunchError(f"`{self.__name__}` {problems[0]}")

    def launch(self, known: Named, arrays: Named) -> Named:
        call = jax.custom_vjp(lambda arrays: launch(self.kernel, known | arrays))
        call.defvjp(partial(self.forward, known), partial(self.reverse, known), symbolic_zeros=True)
        return dict(call(arrays))

    def forward(self, known: Named, arrays: Named) -> tuple[Named, Any]:
        values = {name: array.value for name, array in arrays.items()}
        written = self.launch(known, values)
        taken = fields_of(self.backward) if self.backward else {}
        kept = {name: array for name, array in written.items() if name in taken and name not in values}
        varied = [name for name, it in arrays.items() if it.perturbed and jnp.issubdtype(it.value.dtype, jnp.inexact)]
        # Names are static, so they travel as the keys of an empty tree.
        kinds = {name: jnp.zeros(0, array.dtype) for name, array in written.items()}
        return written, (values, kept, kinds, dict.fromkeys(varied))

    def reverse(self, known: Named, saved: Any, flowing: Named) -> tuple[Named]:
        values, kept, kinds, varied = saved
        homes = owners(self.kernel, varied)
        backward = self.backward or self.kernel.grad(*dict.fromkeys(home for home, _ in homes.values()))
        taken, arguments = fields_of(backward), known | values | kept
        for name, gradient in flowing.items():
            is_zero = isinstance(gradient, SymbolicZero) or gradient.dtype == jax.dtypes.float0
            if gradient_name(name) in taken:
                # JAX's gradient of a complex number is the conjugate of Kern's.
                arguments[gradient_name(name)] = (
                    jnp.zeros(gradient.shape, kinds[name].dtype) if is_zero else jnp.conj(gradient)
                )
            elif not is_zero:
                raise LaunchError(
                    f"`{name}` has a gradient, but `{backward.__name__}` takes no `{gradient_name(name)}`"
                )
        found = Function(backward).once({name: value for name, value in arguments.items() if name in taken})
        gradients = dict.fromkeys(values)
        for name, (home, part) in homes.items():
            if gradient_name(home) not in found:
                raise LaunchError(
                    f"`{name}` needs a gradient, but `{backward.__name__}` gives no `{gradient_name(home)}`"
                )
            gradient, like = found[gradient_name(home)], values[name]
            if part is not None:
                start = sum(int(np.size(arguments[other])) for other in part)
                gradient = gradient.reshape(-1)[start : start + like.size]
            gradients[name] = jnp.conj(gradient).reshape(like.shape).astype(like.dtype)
        return (gradients,)

    def once(self, arguments: Named) -> Named:
        """Launches a backward kernel. JAX cannot see through that, so a second derivative is refused here."""
        arrays = {name: x for name, x in arguments.items() if self.fields[name].is_array or is_traced(x)}
        call = jax.custom_jvp(lambda arrays: launch(self.kernel, arguments | arrays))

        def refuse(*_: object) -> Any:
            raise LaunchError(f"`{self.__name__}` is a gradient, and there is no gradient of a gradient")

        call.defjvp(refuse)
        return dict(call(arrays))


def call_traced(kernel: Kernel, args: Sequence[Any], kwargs: Named | None) -> Any:
    """A plain call that has met a tracer."""
    for field in fields_of(kernel).values():
        if field.is_mut:
            raise LaunchError(f"`{field.name}` is `mut`, and JAX's arrays are read-only; `jax_op()` returns it instead")
    return Function(kernel)(*args, **kwargs or {})
