"""Compiling modules, and exporting their kernels."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._errors import CompileWarning, KernError, LaunchError
from ._expressions import instance_text
from ._kernel import Factory, Kernel, describe, kern_name
from ._structs import numpy_dtype

if TYPE_CHECKING:
    from pathlib import Path  # It would be a third of the time that `import kern` takes.

StrPath = str | os.PathLike[str]
#: The root file's path and text, the import paths, and the path and text of each imported file.
Sources = tuple[str, str, tuple[str, ...], tuple[tuple[str, str], ...]]


class Module:
    """A compiled file with its imports. Its kernels, factories, constants and types are attributes.

    `m["k::<f16>"]` is any expression for a kernel.
    """

    __module__ = "kern"
    __iter__ = None

    def __init__(self, native: _native.Module) -> None:
        # Its own names start with `_`, to leave all others to its kernels.
        self._native, self._listings = native, native.listings()
        self._found: dict[str, Kernel] = {}
        self.__doc__ = describe([(signature, doc) for _, signature, doc, _ in self._listings])

    def __getitem__(self, expression: str) -> Kernel:
        if not isinstance(expression, str):
            raise LaunchError(f"a kernel is found by a `str`, but got a `{type(expression).__name__}`")
        if expression not in self._found:
            self._found.setdefault(expression, Kernel(self, expression))
        return self._found[expression]

    def __getattr__(self, attribute: str) -> Any:
        name = kern_name(attribute)
        if name in ("_native", "_listings", "_found") or not name.isidentifier() or name.endswith("__"):
            raise AttributeError(attribute)
        is_factory = [is_factory for listed, _, _, is_factory in self._listings if listed == name]
        found: Factory | Kernel
        try:
            found = Factory(self, name) if is_factory and all(is_factory) else self[name]
        except KernError as error:
            if is_factory:
                raise
            if (constant := self._native.constant(name)) is not None:
                return constant
            if name in self._native.names()[1]:
                return Type(self, name)
            raise AttributeError(str(error), name=attribute, obj=self) from None
        setattr(self, attribute, found)
        return found

    def __dir__(self) -> list[str]:
        return sorted({name for name, *_ in self._listings}.union(*self._native.names()))

    def _describe(self, name: str) -> str:
        return describe([(signature, doc) for listed, signature, doc, _ in self._listings if listed == name])

    def _sources(self) -> Sources:
        path, text, include, imports = self._native.sources()
        return str(path), text, tuple(map(str, include)), tuple((str(at), text) for at, text in imports.items())

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (self._sources(),)

    def __repr__(self) -> str:
        return f"<kern.Module {self._sources()[0]}: {', '.join(sorted({name for name, *_ in self._listings}))}>"


class Type:
    """A struct or an alias of a module. A generic one takes its arguments in brackets: `m.Pair["f32"]`."""

    __module__ = "kern"
    __iter__ = None

    def __init__(self, module: Module, text: str) -> None:
        self._module, self._text = module, text

    @property
    def dtype(self) -> Any:
        """NumPy's data type for arrays of it, which a kernel uses in place."""
        layout = self._module._native.layout(self._text)
        if layout is None:
            raise LaunchError(f"`{self._text}` holds memory arrays, so there are no arrays of it")
        return numpy_dtype(layout)

    def __getitem__(self, arguments: object) -> Type:
        return Type(self._module, instance_text(self._text, arguments).replace("::<", "<", 1))

    def __repr__(self) -> str:
        return f"<kern.Type {self._text}>"


@lru_cache(maxsize=128)
def rebuild(sources: Sources) -> Module:
    """A worker that is sent one kernel with every task compiles it once."""
    path, text, include, imports = sources
    return Module(_native.Module.rebuild((path, text, include, dict(imports))))


def several(items: Any) -> list[Any]:
    """A list of paths or names, where one alone may stand for it."""
    return [items] if isinstance(items, (str, os.PathLike)) else list(items)


def warn(text: str) -> None:
    if text:
        warnings.warn(f"\n{text}", CompileWarning, stacklevel=3)


def load(path: StrPath, include: StrPath | Iterable[StrPath] = ()) -> Module:
    """Compiles a `.kern` file. Imports are sought beside it, and then in `include`."""
    native = _native.Module.load(path, several(include))
    warn(native.warnings())
    return Module(native)


def compile(source: str, include: StrPath | Iterable[StrPath] = (), *, name: str = "source.kern") -> Module:
    """Compiles text as if it were the file `name`. Imports are sought beside that, and then in `include`."""
    native = _native.Module(name, source, several(include))
    warn(native.warnings())
    return Module(native)


def build(
    kernels: Module | Kernel | Iterable[Kernel],
    path: StrPath,
    *,
    strip_hash: bool = False,
    backends: str | Iterable[str] = (),
    emit: str | Iterable[str] = (),
    arch: str | Iterable[str] = (),
    cpu: str | None = None,
) -> list[Path]:
    """Exports kernels as plain C and CUDA, as `kern build` does, and returns the files.

    `path` is their folder and then their prefix: "dist/scale" gives `dist/scale.h`, `dist/scale.cu` and the rest.
    """
    if isinstance(kernels, Module):
        module, chosen = kernels, []
    else:
        chosen = [kernels] if isinstance(kernels, Kernel) else list(kernels)
        if not chosen or not all(isinstance(kernel, Kernel) for kernel in chosen):
            raise LaunchError(f"`kernels` must be a module or at least one kernel, but got {chosen!r}")
        module = chosen[0]._module
    folder, prefix = os.path.split(path)
    options = {"backends": several(backends), "emit": several(emit), "archs": several(arch), "cpu": cpu}
    prefix = prefix or os.path.splitext(os.path.basename(module._sources()[0]))[0]
    files, text = _native.build(module._native, chosen, folder or ".", prefix, {**options, "strip_hash": strip_hash})
    warn(text)
    return files


class Backend(NamedTuple):
    name: str
    available: bool
    #: What it runs on, or else what is missing.
    detail: str


def backends() -> list[Backend]:
    """The back ends, and whether each can run here."""
    return [Backend(*fields) for fields in _native.backends()]
