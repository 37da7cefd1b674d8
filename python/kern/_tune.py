"""Choosing a kernel's const generics by timing them, at its first call."""

from __future__ import annotations

import copy
import itertools
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import CompileError, Fault, LaunchError
from ._kernel import Kernel

if TYPE_CHECKING:
    from collections.abc import Iterable

    from typing_extensions import Self

#: Each const generic's name, with its values as source.
Choices = tuple[tuple[str, tuple[str, ...]], ...]

#: A variant is timed this often, for about as many seconds each time.
ROUNDS, ROUND_SECONDS = 3, 0.01
#: The exact shapes whose winner is known without working out their class.
MOST_RECENT = 1024


def tune(kernel: Kernel, /, **choices: Iterable[object]) -> Tuned:
    """The kernel with the fastest combination of these const generics: `tune(m.matmul, BM=[64, 128])`.

    The first call for each class of shapes times every variant on copies of the arrays that it writes, and checks that
    they agree. The winner is remembered on disk, for this source and this device.
    """
    if not isinstance(kernel, Kernel):
        raise LaunchError(f"only a kernel can be tuned, and this is a `{type(kernel).__name__}`")
    listed = {}
    for name, values in choices.items():
        if name not in kernel._constant_names():
            raise LaunchError(f"`{kernel.__name__}` has no const generic `{name}`")
        if isinstance(values, str) or not hasattr(values, "__iter__"):
            raise LaunchError(f"`{name}` takes a list of values to choose from, such as `[{values!r}]`")
        listed[name] = tuple(kernel._text(name, value) for value in values)
        if not listed[name]:
            raise LaunchError(f"`{name}` has no value to choose from")
    return Tuned(
        Kernel(kernel._module, kernel._expression, kernel._key, kernel._constants, kernel._inputs),
        tuple(listed.items()),
    )


def variants(kernel: Kernel, choices: Choices) -> list[Kernel]:
    settings = itertools.product(*([(name, text) for text in texts] for name, texts in choices))
    return [
        Kernel(kernel._module, kernel._expression, kernel._key, kernel._constants + each, kernel._inputs)
        for each in settings
    ]


class Tuned(Kernel):
    """What `tune` gives. To all but a call it is its first variant."""

    __module__ = "kern"

    def __new__(cls, kernel: Kernel, choices: Choices) -> Self:
        first = variants(kernel, choices)[0]
        return super().__new__(cls, first._module, first._expression, first._key, first._constants, first._inputs)

    def __init__(self, kernel: Kernel, choices: Choices) -> None:
        self._untuned, self._choices, self._variants = kernel, choices, variants(kernel, choices)
        super().__init__(kernel._module, kernel._expression, kernel._key, self._variants[0]._constants, kernel._inputs)
        self._recent: dict[object, Kernel] = {}
        self._by_class: dict[str, Kernel] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._winner(args, kwargs)(*args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """As a kernel's, for the variant that these arguments get. `chosen` has its generics."""
        winner = self._winner(args, kwargs)
        return {"chosen": self._settings(winner), **winner.explain(*args, **kwargs)}

    def _settings(self, variant: Kernel) -> str:
        return ", ".join(f"{name}={text}" for name, text in variant._constants[len(self._untuned._constants) :])

    def _winner(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Kernel:
        exact = (*map(outline, args), *((name, outline(value)) for name, value in kwargs.items() if name != "stream"))
        if exact not in self._recent:
            if len(self._recent) >= MOST_RECENT:
                self._recent.clear()
            shapes = repr(size_class(exact))
            if shapes not in self._by_class:
                self._by_class[shapes] = self._recall(shapes, args, kwargs)
            self._recent[exact] = self._by_class[shapes]
        return self._recent.get(exact) or self._winner(args, kwargs)

    def _recall(self, shapes: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Kernel:
        _, text, _, imports = self._module._sources()
        devices = [detail for _, is_there, detail in _native.backends() if is_there]
        names = [getattr(value, "device", None) for value in (*args, *kwargs.values())]
        gpu = any(device is not None and str(device) != "cpu" for device in names)
        device = self._device(args, kwargs) if gpu else None
        source = (text, [text for _, text in imports], self._source(), self._untuned._constants, self._choices)
        key = ascii((_native.VERSION, source, shapes, devices, device))
        return self._variants[int(_native.remembered(key, lambda: str(self._race(args, kwargs))))]

    def _device(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        """The name of the GPU, from the first variant that suits it."""
        for variant in self._variants:
            try:
                return variant.explain(*args, **kwargs).get("device")
            except (CompileError, LaunchError):
                continue
        return None

    def _race(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
        """The place of the fastest variant. One that does not compile, or does not fit the device, is left out."""
        ran: dict[int, tuple[float, list[Any]]] = {}
        refusals: list[Exception] = []
        for place, variant in enumerate(self._variants):
            try:
                ran[place] = self._attempt(variant, args, kwargs)
            except (CompileError, LaunchError) as refusal:
                refusals.append(refusal)
        if not ran:
            raise refusals[0]
        # No variant is trusted for coming first: the results that most of them give are taken as right.
        kin = {place: next(other for other in ran if agree(ran[other][1], ran[place][1])) for place in ran}
        [(right, _)] = Counter(kin.values()).most_common(1)
        if wrong := [place for place in ran if kin[place] != right]:
            named = " and with ".join(f"`{self._settings(self._variants[place])}`" for place in (wrong[0], right))
            raise LaunchError(
                f"`{self.__name__}` gives different results with {named}, so it cannot be tuned over them"
            )
        return min(ran, key=lambda place: ran[place][0])

    def _attempt(self, variant: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[float, list[Any]]:
        """The seconds of one launch, and what it wrote."""
        params = self._overloads[0]
        places = [place for place, param in enumerate(p for p in params if not p.is_out) if param.is_mut]
        names = [param.keyword for param in params if (param.is_mut or param.is_out) and param.keyword in kwargs]

        def fresh() -> tuple[list[Any], dict[str, Any]]:
            listed = [duplicate(value) if place in places else value for place, value in enumerate(args)]
            return listed, kwargs | {name: duplicate(kwargs[name]) for name in names}

        def seconds(count: int) -> float:
            listed, named = fresh()
            _native.synchronize()
            start = time.perf_counter()
            for _ in range(count):
                variant(*listed, **named)
            _native.synchronize()
            return (time.perf_counter() - start) / count

        listed, named = fresh()
        results = variant(*listed, **named)
        _native.synchronize()
        written = [results, [listed[place] for place in places if place < len(listed)], [named[name] for name in names]]
        once = seconds(1)
        try:
            return min(seconds(max(1, int(ROUND_SECONDS / once))) for _ in range(ROUNDS)), arrays(written)
        except Fault:
            # A kernel that is fed its own results may fault where one launch does not.
            return once, arrays(written)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tuned, (self._untuned, self._choices)

    def __repr__(self) -> str:
        return f"<kern.Tuned {self._expression} over {', '.join(name for name, _ in self._choices)}>"


def outline(value: Any) -> object:
    """What of an argument may change the winner."""
    if hasattr(value, "shape"):
        return tuple(value.shape), str(value.dtype), str(getattr(value, "device", ""))
    parts = fields(value)
    return tuple(map(outline, parts)) if parts else value if isinstance(value, (int, str)) else type(value).__name__


def fields(value: Any) -> list[Any]:
    """The parts of a struct, as Python may hold one."""
    if isinstance(value, tuple):
        return list(value)
    return list((value if isinstance(value, dict) else getattr(value, "__dict__", {})).values())


def size_class(outlined: object) -> object:
    """Each number as its power of two, and whether rows of that length stay aligned."""
    if isinstance(outlined, tuple):
        return tuple(map(size_class, outlined))
    return ((outlined - 1).bit_length(), outlined % 16 == 0) if type(outlined) is int else outlined


def duplicate(value: Any) -> Any:
    return value.detach().clone() if hasattr(value, "detach") else copy.deepcopy(value)


def arrays(value: Any) -> list[Any]:
    """Each array in a result, on the host, with the distance at which two of its numbers still agree."""
    import numpy as np

    if not hasattr(value, "shape"):
        return [array for part in (value if isinstance(value, list) else fields(value)) for array in arrays(part)]
    name = str(value.dtype)
    if hasattr(value, "detach"):
        value = (value.detach().double() if value.is_floating_point() else value).cpu()
    array = np.asarray(value.get() if hasattr(value, "get") else value).copy()
    if array.dtype.names:
        return [part for field in array.dtype.names for part in arrays(array[field])]
    tolerance = next((ratio for kind, ratio in TOLERANCES if kind in name), 0.0)
    return [(array.astype(np.complex128 if "complex" in name else np.float64) if tolerance else array, tolerance)]


#: What another order of a sum may explain, by a part of the type's name.
TOLERANCES = [
    ("float8", 0.25),
    ("bfloat16", 3e-2),
    ("float16", 5e-3),
    ("float64", 1e-10),
    ("float", 1e-4),
    ("complex", 1e-4),
]


def agree(first: list[Any], second: list[Any]) -> bool:
    import numpy as np

    def is_close(a: Any, b: Any, tolerance: float) -> bool:
        if a.shape != b.shape or not tolerance:
            return bool(np.array_equal(a, b))
        size = np.abs(b[np.isfinite(b)]).max(initial=0)
        return bool(np.allclose(a, b, rtol=0, atol=tolerance * size, equal_nan=True))

    return len(first) == len(second) and all(is_close(a, b, within) for (a, within), (b, _) in zip(first, second))
