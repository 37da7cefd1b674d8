"""What PyTorch's and JAX's operators share: a kernel's fields, and the names by which a backward kernel is matched."""

from collections.abc import Iterable, Sequence
from typing import Any

from ._errors import LaunchError
from ._kernel import Kernel, Parameter
from ._structs import spread


def fields_of(kernel: Kernel) -> dict[str, Parameter]:
    """Its parameters, with each struct taken apart into fields such as `p.dt`."""
    return {field[0]: Parameter(*field) for overload in kernel._parameters(True) for field in overload}


def fields_in(fields: Iterable[str], name: str, value: Any) -> list[tuple[str, Any]]:
    """A parameter's argument, field by field."""
    own = tuple(field for field in fields if field.startswith(f"{name}."))
    parts = spread(name, value, own) if own else [value]
    if isinstance(parts, str):
        raise LaunchError(f"this call {parts}")
    return list(zip(own or [name], parts))


def gradient_name(path: str) -> str:
    return "grad_" + path.replace(".", "_")


def check_outputs(kernel: Kernel, no_grad: Sequence[str]) -> tuple[str, ...]:
    """The outputs that are marked as having no gradient."""
    names = (no_grad,) if isinstance(no_grad, str) else tuple(no_grad)
    outputs = dict.fromkeys(param.name for overload in kernel._overloads for param in overload if param.is_out)
    for name in names:
        if name not in outputs:
            choices = ", ".join(f"`{output}`" for output in outputs) or "none"
            raise LaunchError(f"`no_grad` names outputs, and `{name}` is not one: `{kernel.__name__}` has {choices}")
    return names


def check_backward(forward: Kernel, backward: object) -> None:
    """Refuses a backward kernel with a parameter that nothing would be passed for."""
    if not isinstance(backward, Kernel):
        raise LaunchError(f"`backward` must be a kernel, but got a `{type(backward).__name__}`")
    fields, own = fields_of(forward), [param.name for overload in forward._overloads for param in overload]
    written = [field.name for field in fields.values() if field.is_mut or field.is_out]
    known = dict.fromkeys([*own, *map(gradient_name, written)])
    gradients = dict.fromkeys(gradient_name(name) for name in [*fields, *own] if name not in written)
    for param in (param for overload in backward._overloads for param in overload if not param.has_default):
        allowed = gradients if param.is_out else known
        if param.name not in allowed:
            choices = ", ".join(f"`{name}`" for name in allowed)
            raise LaunchError(f"`{param.name}` of the backward kernel must be named as one of {choices}")


def owners(kernel: Kernel, fields: Iterable[str]) -> dict[str, tuple[str, list[str] | None]]:
    """For each field, what has its gradient. In a struct without arrays that is the struct, and the fields before it there."""
    every = {name: field.is_array for name, field in fields_of(kernel).items()}

    def owner(name: str) -> tuple[str, list[str] | None]:
        parts = name.split(".")
        for whole in (".".join(parts[:count]) for count in range(1, len(parts))):
            members = [other for other in every if other.startswith(f"{whole}.")]
            if not any(every[member] for member in members):
                return whole, members[: members.index(name)]
        return name, None

    return {name: owner(name) for name in fields}
