"""What differs between array libraries. The native launcher calls these, and none is imported until it is met."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from ._errors import LaunchError
from ._structs import Layout, Record, assign_fields, numpy_dtype, record_of
from ._types import DTYPES, scalar_name

Array = Any
Shape = tuple[int, ...]

DLPACK_GPUS = (2, 13)
#: DLPack's name for the default stream, whose handle 0 it forbids.
DEFAULT_STREAM = 1


def dlpack(array: Array, **stream: int) -> object:
    try:
        return array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:
        return array.__dlpack__(**stream)


class Described(NamedTuple):
    """An array that DLPack cannot show."""

    address: int
    element: str | Record
    shape: Shape
    #: In bytes. There are none if it is in row order.
    strides: Shape
    writable: bool
    device: int | None = None
    #: Why its memory does not hold its values as they are. It is then copied in and back.
    foreign: str | None = None


class Adapter:
    """Any library with DLPack. With the array API's namespace it can also be given outputs."""

    #: Whether a kernel may write to its arrays.
    writable = True
    #: Whether its own work waits for a launch on its current stream. If not, a launch waits for the GPU.
    asynchronous = False
    #: Whether DLPack's C functions may stand in for `export` and `current_stream`, where its type has them.
    exchanges = False
    #: Is told of a tuple of arrays that a kernel is about to write.
    count_write: Callable[[Sequence[Array]], None] | None = None

    def request(self, array_type: type) -> dict[str, object] | None:
        """The keywords of a call of `__dlpack__` that stands in for `export` whenever it succeeds."""
        return None

    def export(self, array: Array, stream: int | None) -> object:
        """A DLPack capsule, ready for work on `stream` or else on the current stream."""
        kind, device = array.__dlpack_device__()
        if kind not in DLPACK_GPUS:
            return dlpack(array)
        return dlpack(array, stream=(self.current_stream(device) if stream is None else stream) or DEFAULT_STREAM)

    def current_stream(self, device: int) -> int:
        return 0

    def current_device(self) -> int | None:
        """`None` until it has begun to use a GPU."""
        return None

    def lend(self, array: Array, stream: object) -> bool:
        """Keeps an array's memory from reuse until `stream`, the launch option, has done its work, if it can."""
        return False

    def has_records(self, device: int | None) -> bool:
        """Whether `empty` also takes a struct's `Layout`."""
        return False

    def empty(self, shape: Shape, scalar: str, given: Sequence[Array], device: int | None) -> Array:
        """An output for a call that was `given` these arrays of its own."""
        like = given[0]
        if hasattr(like, "__array_namespace__"):
            space = like.__array_namespace__()
            return space.empty(shape, dtype=getattr(space, DTYPES[scalar]), device=like.device)
        if device is None:
            return NumPy().empty(shape, scalar, (), None)
        raise LaunchError(f"Kern cannot make an array like a `{type(like).__name__}`; pass each `out` array by name")

    def contiguous(self, array: Array) -> Array:
        space = array.__array_namespace__()
        return space.reshape(space.reshape(array, (-1,), copy=True), array.shape)

    def assign(self, array: Array, values: Array) -> None:
        array[...] = values


class NumPy(Adapter):
    def __init__(self) -> None:
        self.numpy = import_module("numpy")

    def request(self, array_type: type) -> dict[str, object] | None:
        return {"max_version": (1, 0)} if array_type is self.numpy.ndarray else None

    def export(self, array: Array, stream: int | None) -> object:
        if type(array) is not self.numpy.ndarray and self.numpy.ma.is_masked(array):
            raise TypeError("it has masked elements, which a kernel would take for data; pass its `filled(...)`")
        dtype = array.dtype
        if not dtype.names:
            with suppress(BufferError):
                return dlpack(array)
        # It is of `ml_dtypes`, of records, of a foreign byte order, a field of a record, or before NumPy 2.1 read-only.
        element = record_of(dtype) if dtype.names else scalar_name(dtype)
        if element is None:
            raise TypeError(f"Kern has no type for `{dtype}`")
        strides = () if array.flags.c_contiguous else array.strides
        is_native = element.is_native if isinstance(element, Record) else dtype.isnative
        foreign = None if is_native else "its byte order is not this machine's"
        return Described(array.ctypes.data, element, array.shape, strides, array.flags.writeable, None, foreign)

    def has_records(self, device: int | None) -> bool:
        return True

    def empty(self, shape: Shape, scalar: Layout, given: Sequence[Array], device: int | None) -> Array:
        # A kernel never writes a struct's padding.
        return (self.numpy.empty if isinstance(scalar, str) else self.numpy.zeros)(shape, numpy_dtype(scalar))

    def contiguous(self, array: Array) -> Array:
        return array.astype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")

    def relaid(self, array: Array, layout: Layout) -> Array:
        """A dense copy of an array of records, whose fields lie as a struct's."""
        copy = self.numpy.zeros(array.shape, numpy_dtype(layout))
        assign_fields(copy, array)
        return copy

    def assign(self, array: Array, values: Array) -> None:
        assign_fields(array, values)


class Torch(Adapter):
    asynchronous = True
    exchanges = True

    def __init__(self) -> None:
        self.torch = import_module("torch")
        self.dtypes = {scalar: getattr(self.torch, dtype, None) for scalar, dtype in DTYPES.items()}
        self.count_write = self.torch.autograd.graph.increment_version

    def export(self, array: Array, stream: int | None) -> object:
        if array.device.type not in ("cpu", "cuda"):
            raise TypeError(f"it is on `{array.device}`, which is neither the CPU nor a CUDA device")
        if array.is_nested or array.layout != self.torch.strided:
            raise TypeError(f"it is {'nested' if array.is_nested else f'`{array.layout}`'}, and not a dense tensor")
        scalar = scalar_name(array.dtype)
        if scalar is None:
            raise TypeError(f"Kern has no type for `{array.dtype}`")
        if array.numel() and not self.has_memory(array):
            raise TypeError(f"this `{type(array).__name__}` has no memory of its own; pass the tensor with its values")
        is_lazy = array.is_neg() or array.is_conj()
        # Before 2.9, PyTorch has no DLPack type for its 8-bit floats.
        if not is_lazy and not scalar.startswith("f8"):
            return self.torch.to_dlpack(array)
        strides = tuple(stride * array.element_size() for stride in array.stride())
        strides, foreign = () if array.is_contiguous() else strides, "it is negated or conjugated lazily"
        address, device = array.data_ptr(), array.device.index
        return Described(address, scalar, tuple(array.shape), strides, True, device, foreign if is_lazy else None)

    def has_memory(self, array: Array) -> bool:
        """A wrapper such as a `DTensor` has none, nor has a tensor that is being traced or whose storage was freed."""
        try:
            return bool(array.untyped_storage().data_ptr())
        except RuntimeError:
            return False

    def current_stream(self, device: int) -> int:
        return int(self.torch.cuda.current_stream(device).cuda_stream)

    def current_device(self) -> int | None:
        return int(self.torch.cuda.current_device()) if self.torch.cuda.is_initialized() else None

    def lend(self, array: Array, stream: object) -> bool:
        # It would use the stream when the tensor is freed, and only its own streams surely live that long.
        if type(stream) is not self.torch.cuda.Stream:
            return False
        array.record_stream(stream)
        return True

    def empty(self, shape: Shape, scalar: str, given: Sequence[Array], device: int | None) -> Array:
        return self.torch.empty(shape, dtype=self.dtypes[scalar], device="cpu" if device is None else device)

    def maker(self, array: Array) -> Callable[[], Array]:
        """A quick way to more arrays like this one, for calls that repeat."""
        return partial(self.torch.empty, *array.shape or [()], dtype=array.dtype, device=array.device)

    def contiguous(self, array: Array) -> Array:
        return array.detach().clone(memory_format=self.torch.contiguous_format)

    def assign(self, array: Array, values: Array) -> None:
        array.detach().copy_(values)


class CuPy(Adapter):
    asynchronous = True

    def __init__(self) -> None:
        self.cupy = import_module("cupy")

    def current_stream(self, device: int) -> int:
        return int(self.cupy.cuda.get_current_stream(device).ptr)

    def current_device(self) -> int | None:
        return int(self.cupy.cuda.Device().id)

    def empty(self, shape: Shape, scalar: str, given: Sequence[Array], device: int | None) -> Array:
        with self.cupy.cuda.Device(device):
            return self.cupy.empty(shape, numpy_dtype(scalar))

    def contiguous(self, array: Array) -> Array:
        with array.device:
            return array.copy(order="C")

    def assign(self, array: Array, values: Array) -> None:
        with array.device:
            array[...] = values


class Jax(Adapter):
    """Its arrays are immutable and its streams private, so only new outputs are written, and a launch waits."""

    writable = False

    def export(self, array: Array, stream: int | None) -> object:
        if not hasattr(array, "block_until_ready") or isinstance(array, import_module("jax.core").Tracer):
            raise TypeError("a kernel needs a JAX array that has its values, and cannot be traced")
        return super().export(array.block_until_ready(), stream)

    def empty(self, shape: Shape, scalar: str, given: Sequence[Array], device: int | None) -> Array:
        if scalar in ("i64", "u64", "f64", "c128") and not import_module("jax").config.jax_enable_x64:
            raise LaunchError(f"JAX makes arrays of `{scalar}` only with its option `jax_enable_x64`")
        # As with JAX's own results, it is committed to its device only if an argument is.
        (home,) = given[0].devices()
        committed = given[0].device if any(array.committed for array in given) else None
        with import_module("jax").default_device(home):
            return import_module("jax.numpy").zeros(shape, DTYPES[scalar], device=committed)


def is_traced(args: Sequence[object], kwargs: dict[str, object] | None) -> bool:
    """Whether JAX is tracing a call with these arguments, some of which are its arrays."""
    jax = sys.modules.get("jax")
    arrays = [leaf for leaf in jax.tree.leaves([args, kwargs]) if isinstance(leaf, jax.Array)] if jax else []
    return any(isinstance(it, jax.core.Tracer) for it in [*arrays, jax.numpy.zeros(())]) if jax and arrays else False


def adapter_for(kind: type) -> Adapter | None:
    """The adapter for a type that has `__dlpack__`, unless that is one of NumPy's scalars."""
    if "numpy" in sys.modules and issubclass(kind, sys.modules["numpy"].generic):
        return None
    adapters = {"numpy": NumPy, "torch": Torch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((adapters[package] for package in packages if package in adapters), Adapter)()


@cache
def made(adapter: type[Adapter]) -> Adapter:
    return adapter()


def gpu_adapters() -> list[Adapter]:
    """Those that a call without arrays may follow, best first."""
    return [made(adapter) for package, adapter in (("torch", Torch), ("cupy", CuPy)) if package in sys.modules]


def default_adapter(device: int | None) -> Adapter:
    """Who makes the outputs of a call that has no array to follow."""
    if device is None:
        return NumPy()
    for adapter in gpu_adapters():
        return adapter
    raise LaunchError("an output on a GPU needs PyTorch or CuPy to be imported; or pass each `out` array by name")


def current_place(device: int | None = None, stream: object = None) -> tuple[int, int]:
    """The GPU of a call without arrays, given its launch options, and the framework's current stream there."""
    if device is None:
        device = getattr(stream, "device_index", None)
    for adapter in gpu_adapters():
        current = adapter.current_device()
        if current is not None:
            device = current if device is None else device
            return device, adapter.current_stream(device)
    return device or 0, 0


def option_number(name: str, value: Any) -> object:
    """The number of a framework's stream or device object."""
    if name == "stream" and hasattr(value, "__cuda_stream__"):
        return value.__cuda_stream__()[1]
    if name == "device":
        kind = getattr(value, "type", None) or getattr(value, "platform", "cuda")
        if kind not in ("cuda", "gpu"):
            raise LaunchError(f"`device` must be a CUDA device, but got {value!r}")
        if getattr(value, "index", 0) is None:
            return current_place()[0]
    attributes = {"stream": ("cuda_stream", "ptr"), "device": ("index", "local_hardware_id", "id")}.get(name, ())
    return next((getattr(value, attribute) for attribute in attributes if hasattr(value, attribute)), None)
