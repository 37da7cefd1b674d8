"""Kernels and factories."""

from __future__ import annotations

import keyword
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._errors import CompileError, LaunchError
from ._expressions import Expression, argument_texts, instance_text

if TYPE_CHECKING:
    import inspect
    from collections.abc import Callable, Sequence

    from typing_extensions import Self

    from ._module import Module

#: The const generics that are set by name, each with its value as source.
Constants = tuple[tuple[str, str], ...]
#: For the gradient of an expression, the inputs that it names.
Inputs = tuple[str, ...] | None


class Parameter(NamedTuple):
    """What is known of a parameter before the arguments are."""

    name: str
    #: Its name in Python.
    keyword: str
    is_array: bool
    is_mut: bool
    is_out: bool
    #: `None` while it is generic.
    scalar: str | None
    #: 0 for a scalar, and 1 for a `vec3`.
    element_rank: int
    #: Whether it may be left out.
    has_default: bool


def leading_name(expression: str) -> str:
    return re.split(r"\W", expression.strip(), maxsplit=1)[0]


class Kernel(_native.Kernel):
    """A kernel, a generic one, or several overloads. Call it to launch it.

    Positional arguments skip the `out` parameters, which are returned: alone, or several as a tuple. The arrays'
    device picks the back end, and `backend`, `device`, `stream`, `workers` and `schedule` are launch options. A const
    generic may be named as an argument is.
    """

    __module__ = "kern"
    #: Indexing gives an instance, so Python must not take a kernel for a sequence.
    __iter__ = None

    def __new__(
        cls, module: Module, expression: str, key: str | None = None, constants: Constants = (), inputs: Inputs = None
    ) -> Self:
        return super().__new__(cls, module._native, expression, key, constants, inputs)

    def __init__(
        self, module: Module, expression: str, key: str | None = None, constants: Constants = (), inputs: Inputs = None
    ) -> None:
        self._module, self._expression, self._key, self._constants = module, expression, key, constants
        self._inputs = inputs
        self.__name__ = (key or leading_name(expression)) + ("" if inputs is None else "_grad")
        self._concrete = self._instances()
        self._indexed: dict[object, Kernel] = {}
        described = [(f"{keyword} {signature}", doc) for _, _, signature, doc, keyword in self._concrete]
        self.__doc__ = describe(described) if described else module._describe(leading_name(expression))

    # Not a `cached_property`: before Python 3.12 that holds a lock, which a forked child may inherit held.
    @property
    def _overloads(self) -> list[list[Parameter]]:
        return [[Parameter(*fields) for fields in overload] for overload in self._parameters()]

    @property
    def key(self) -> str | None:
        """The name under which it is exported, if it is one concrete kernel."""
        return self._concrete[0][0] if len(self._concrete) == 1 else None

    @property
    def hash(self) -> str | None:
        """The 8 digits after its key in exported symbols, if it is one concrete kernel."""
        return self._concrete[0][1] if len(self._concrete) == 1 else None

    def named(self, key: str) -> Kernel:
        """The same kernel under another key, as `#[name]` would give it."""
        return Kernel(self._module, self._source(), key, self._constants)

    def _source(self) -> str:
        """The kernel as an expression."""
        if self._inputs is None:
            return self._expression
        return f"grad({', '.join([self._expression, *argument_texts('grad', self._inputs, {}, typed=False)])})"

    def grad(self, *inputs: str) -> Kernel:
        """Its gradient, for the inputs that are named, or else for every array of floats.

        That takes this kernel's inputs and then `grad_NAME` for each array of floats that it writes, and returns each
        input's gradient. If there is none, this raises `CompileError`; for a generic kernel the call does.
        """
        if self._inputs is not None:
            raise CompileError(f"`{self.__name__}` is a gradient, and there is no gradient of a gradient")
        if not all(isinstance(name, str) for name in inputs):
            raise LaunchError(f"`grad` takes the names of inputs, but got {inputs!r}")
        if (grad_key := ("grad", *inputs)) not in self._indexed:
            gradient = Kernel(self._module, self._expression, self._key, self._constants, inputs)
            gradient._require_instances()
            self._indexed.setdefault(grad_key, gradient)
        return self._indexed[grad_key]

    def _with_constants(self, named: list[tuple[str, object]]) -> Kernel:
        """The kernel for a call that names these const generics. `None` leaves one as it is."""
        # Only these go by their values, since `1`, `1.0` and `True` are one key to Python, as are `0.0` and `-0.0`.
        key = tuple((name, type(it), it if type(it) in (bool, int) else self._text(name, it)) for name, it in named)
        if key not in self._indexed:
            constants = self._constants + tuple((name, self._text(name, it)) for name, it in named if it is not None)
            self._indexed.setdefault(key, Kernel(self._module, self._expression, self._key, constants, self._inputs))
        return self._indexed[key]

    def _text(self, name: str, value: object) -> str:
        if value is None:
            return ""
        return argument_texts(self._expression, (), {name: value}, typed=False)[0].removeprefix(f"{name} = ")

    def torch_op(self, backward: Kernel | None = None, no_grad: Sequence[str] = ()) -> Callable[..., Any]:
        """This kernel as a `torch.library` operator, which works under `torch.compile` and `torch.func`.

        Its gradient is `grad`'s, unless `backward` is given. That kernel's parameters are matched by name: any of this
        kernel's, a read-only `grad_NAME` for an output, and an `out grad_NAME` for each input that has a gradient.
        The outputs that `no_grad` names have none.
        """
        from ._torch import callable_for

        return callable_for(self, backward, no_grad)

    def jax_op(self, backward: Kernel | None = None, no_grad: Sequence[str] = ()) -> Callable[..., Any]:
        """This kernel as a JAX function, which works under `jit`, `vmap` and `grad`. The options are `torch_op`'s.

        It returns each array that the kernel writes, the `mut` ones too, and leaves its arguments as they were.
        """
        from ._jax import Function

        return Function(self, backward, no_grad)

    def __getitem__(self, arguments: object) -> Kernel:
        """An instance of a generic kernel: `softmax["f16"]`, `tiled[np.float32, 16]`."""
        # A type stands for itself. Constants go by their text, since `1`, `1.0` and `True` are one key to Python.
        is_type = type(arguments).__name__ in ("str", "type", "dtype")
        key = arguments if is_type else (instance_text(self._expression, arguments),)
        if key not in self._indexed:
            instance = instance_text(self._expression, arguments)
            self._indexed.setdefault(key, Kernel(self._module, instance, self._key, (), self._inputs))
        return self._indexed[key]

    @property
    def __signature__(self) -> inspect.Signature:
        from inspect import Parameter as Python
        from inspect import Signature

        options = Python("launch_options", Python.VAR_KEYWORD)
        if len(self._overloads) != 1:
            return Signature([Python("args", Python.VAR_POSITIONAL), options])
        listed: list[Python] = []
        for param in sorted(self._overloads[0], key=lambda param: param.is_out):
            kind = Python.KEYWORD_ONLY if param.is_out else Python.POSITIONAL_OR_KEYWORD
            # Python lets no parameter without a default follow one that has it.
            optional = param.is_out or param.has_default or any(earlier.default is None for earlier in listed)
            listed.append(Python(param.keyword, kind, default=None if optional else Python.empty))
        listed += [
            Python(name, Python.KEYWORD_ONLY, default=None)
            for name in self._constant_names()
            if not keyword.iskeyword(name)
        ]
        return Signature([*listed, options])

    def __reduce__(self) -> tuple[Any, ...]:
        rest = (
            [self._constants, self._inputs] if self._inputs is not None else [self._constants] * bool(self._constants)
        )
        return Kernel, (self._module, self._expression, self._key, *rest)

    def __repr__(self) -> str:
        return f"<kern.Kernel {self._concrete[0][2] if len(self._concrete) == 1 else self._source()}>"


class Factory:
    """A function that makes a kernel at compile time. Call it with Python values.

    Numbers, `bool` and `str` are literals, a list is a value array, a tuple is a tuple, a dataclass or named tuple is
    the struct of its name, and a `kern.Expression` is any Kern source, such as a function.
    """

    __module__ = "kern"
    __iter__ = None

    def __init__(self, module: Module, expression: str) -> None:
        self._module, self._expression = module, expression
        self.__name__ = leading_name(expression)
        self.__doc__ = module._describe(self.__name__)
        heads = [signature.partition("(")[0] for name, signature, *_ in module._listings if name == self.__name__]
        #: Whether the arguments' types choose among generics or overloads.
        self._has_choice = len(heads) > 1 or any("<" in head for head in heads)
        self._chosen: dict[tuple[str, ...], Kernel] = {}

    def __call__(self, /, *args: object, **kwargs: object) -> Kernel:
        named = {kern_name(name): self._source(value) for name, value in kwargs.items()}
        listed = [self._source(value) for value in args]
        literals = argument_texts(self._expression, listed, named, typed=False)
        if not self._has_choice:
            return self._call(literals)
        typed = tuple(argument_texts(self._expression, listed, named, typed=True))
        if typed not in self._chosen:
            self._chosen.setdefault(typed, self._choose(literals, typed))
        return self._chosen[typed]

    def _call(self, arguments: Sequence[str]) -> Kernel:
        return self._module[f"{self._expression}({', '.join(arguments)})"]

    def _choose(self, literals: list[str], typed: Sequence[str]) -> Kernel:
        """Each argument keeps its own type if its parameter can take that, and is otherwise a literal."""
        with suppress(CompileError):
            return self._call(typed)
        kept = list(literals)
        for place in (place for place, text in enumerate(typed) if text != literals[place]):
            with suppress(CompileError):
                self._call([*kept[:place], typed[place], *kept[place + 1 :]])
                kept[place] = typed[place]
        return self._call(kept)

    def _source(self, value: object) -> object:
        if not isinstance(value, Kernel):
            return value
        if value._module is not self._module:
            raise LaunchError(f"`{self.__name__}` can only take kernels of its own module, and got {value!r}")
        return Expression(value._source())

    def __getitem__(self, arguments: object) -> Factory:
        """The factory with its generic arguments spelt out: `make_sum["f64"](256)`."""
        return Factory(self._module, instance_text(self._expression, arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return Factory, (self._module, self._expression)

    def __repr__(self) -> str:
        return f"<kern.Factory {self._expression}>"


def kern_name(name: str) -> str:
    """A name without the `_` that makes one of Python's keywords usable."""
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def describe(declarations: list[tuple[str, str]]) -> str:
    """Signatures, each with its doc comment indented below it."""
    return "\n\n".join("\n    ".join([signature, *doc.splitlines()]) for signature, doc in declarations)
