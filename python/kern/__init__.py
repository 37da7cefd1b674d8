"""Kern: a small, statically typed language for GPU kernels that also run on any CPU.

>>> import numpy as np, kern
>>> m = kern.compile("kernel twice(x: f32[n], y: out f32[n]) threads(n) { y[tid()] = 2.0 * x[tid()]; }")
>>> m.twice(np.arange(3, dtype=np.float32))
array([0., 2., 4.], dtype=float32)
"""

import os
import sys
import threading

from . import _native
from ._errors import CompileError, CompileWarning, Fault, KernError, LaunchError, Unavailable
from ._expressions import Expression
from ._kernel import Factory, Kernel
from ._module import Backend, Module, Type, backends, build, compile, load
from ._native import synchronize
from ._tune import Tuned, tune

__all__ = [
    "Backend",
    "CompileError",
    "CompileWarning",
    "Expression",
    "Factory",
    "Fault",
    "KernError",
    "Kernel",
    "LaunchError",
    "Module",
    "Tuned",
    "Type",
    "Unavailable",
    "backends",
    "build",
    "compile",
    "load",
    "synchronize",
    "tune",
]
__version__: str = _native.VERSION

_native.start([folder for folder in sys.path if isinstance(folder, str)], threading.main_thread().ident or 0)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork,
        after_in_child=lambda: _native.after_fork(threading.get_ident()),
    )
