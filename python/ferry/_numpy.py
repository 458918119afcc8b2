"""Conversions to and from NumPy. NumPy is slow to import, so this waits for its first use."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _creation, _ferry, ops
from ._dtypes import DType
from ._errors import InvalidArgumentError, InvalidShapeError, UnsupportedError
from ._ferry import Stream, Tensor

Array = NDArray[Any]

_EXPORTS_READ_ONLY = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

# NumPy's names for those that the Array API calls otherwise.
_RENAMED_UFUNCS = {
    "absolute": "abs",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
}


def dtype_name(given: Any) -> str:
    """NumPy's name for a type, or "" if it is none."""
    try:
        return str(np.dtype(given).name)
    except (TypeError, ValueError, SyntaxError):
        return ""


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if not dtype.startswith(("bfloat", "float4_", "float6_", "float8_")):
        return np.dtype(dtype.name)
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError(f"NumPy needs the package ml_dtypes for {dtype}") from None
    if not hasattr(ml_dtypes, dtype):
        raise UnsupportedError(f"neither NumPy nor ml_dtypes has the type {dtype}")
    scalar: type[np.generic] = getattr(ml_dtypes, dtype)
    return np.dtype(scalar)


def array_at(
    address: int,
    dtype: DType,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    is_read_only: bool,
    owner: object,
) -> Array:
    """An array over host memory that `owner` keeps alive. The strides count elements."""
    own = numpy_dtype(dtype)
    if 0 in shape:
        return np.empty(shape, own)
    interface = {
        "version": 3,
        "data": (address, is_read_only),
        "typestr": f"|V{own.itemsize}",  # The interface has no code for ml_dtypes' types.
        "shape": shape,
        "strides": tuple(stride * own.itemsize for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(own)


def converted(array: Array, dtype: Any, copy: bool | None) -> Array:
    """What `__array__` must make of an array that shares memory."""
    if dtype is not None and np.dtype(dtype) != array.dtype:
        if copy is False:
            raise InvalidArgumentError(f"{array.dtype} cannot become {dtype} without a copy")
        return array.astype(dtype)
    return array.copy() if copy else array


def wrap(array: Array, dtype: object, shape: tuple[int, ...]) -> Tensor:
    """A tensor of any type and shape over the bytes of a dense array."""
    return _ferry._wrap_array(array.ctypes.data, dtype, shape, (), not array.flags.writeable, array)


def share(array: Array, allow_copy: bool) -> Tensor:
    """A tensor over the array's memory, or if that cannot be and it is allowed, over a copy."""
    if array.dtype.kind in "OSUMmT" or array.dtype.names is not None:
        raise TypeError(f"a tensor holds numbers, and this has the type {array.dtype}")
    dtype = _ferry._dtype(array.dtype.name)
    if array.dtype.isnative and array.flags.aligned:
        if array.flags.c_contiguous:
            return wrap(array, dtype, array.shape)
        if all(stride % array.itemsize == 0 for stride in array.strides):
            strides = [stride // array.itemsize for stride in array.strides]
            is_read_only = not array.flags.writeable
            try:
                return _ferry._wrap_array(
                    array.ctypes.data, dtype, array.shape, strides, is_read_only, array
                )
            except InvalidShapeError:
                pass
    if not allow_copy:
        raise InvalidArgumentError(
            f"an array of {array.dtype.str} with the strides {array.strides} needs a copy: Ferry "
            "takes aligned elements in the machine's byte order, and positive strides"
        )
    return wrap(np.array(array, array.dtype.newbyteorder("="), order="C"), dtype, array.shape)


def share_unexportable(array: object, allow_copy: bool) -> Tensor | None:
    """`from_dlpack` for an array that NumPy would not export, and None for anything else."""
    if not isinstance(array, np.ndarray):
        return None
    if array.dtype.isbuiltin != 2 and (array.flags.writeable or _EXPORTS_READ_ONLY):
        return None
    if not array.flags.c_contiguous and not allow_copy:
        raise UnsupportedError(f"an array with the strides {array.strides} needs allow_copy")
    return share(np.asarray(array, order="C"), allow_copy)


def shared(given: Any, dtype: object = None, allow_copy: bool = True) -> Tensor:
    """A tensor for an array, a number or a list, with as few copies as can be."""
    own = None if dtype is None else numpy_dtype(_ferry._dtype(dtype))
    array = np.asarray(given, own)
    if not allow_copy and array is not given and array.base is None:
        raise InvalidArgumentError(f"a tensor cannot be made of {type(given)} without a copy")
    return share(array, allow_copy)


def is_array_like(given: object) -> bool:
    is_foreign = hasattr(given, "__array__") or hasattr(given, "__dlpack__")
    return is_foreign or isinstance(given, (int, float, complex, list, tuple, range))


def operand(given: Any) -> Tensor | tuple[Any, str]:
    """A copy of an array, or the value and type of a scalar."""
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given[()]
    if isinstance(given, np.generic) and given.dtype.kind in "biuf" and given.itemsize <= 8:
        return given.item(), given.dtype.name
    return _creation.taken(given)


def like(value: Any, target: Tensor) -> Tensor:
    """`value` with the shape and type of `target`, for a type that Ferry does not compute with."""
    if isinstance(value, Tensor) and (value.dtype, value.shape) == (target.dtype, target.shape):
        return value
    array = np.empty(target.shape, numpy_dtype(target.dtype))
    array[...] = value
    return _creation.asarray(array)


def astype(x: Tensor, dtype: DType, out: Tensor | None, stream: Stream | None) -> Tensor:
    """`astype` to or from a type that Ferry does not compute with. NumPy converts on the host."""
    if dtype != x.dtype:
        x = _creation.asarray(numpy(x).astype(numpy_dtype(dtype)), device=x.device)
    elif out is None:
        return x.copy()
    if out is not None:
        ops.assign(out, x, stream=stream)
    return x if out is None else out


def numpy(x: Tensor) -> Array:
    array = np.empty(x.shape, numpy_dtype(x.dtype))
    _ferry._copy_to_array(wrap(array, x.dtype, x.shape), x)
    return array


def item(x: Tensor) -> Any:
    return numpy(x).item()


def tolist(x: Tensor) -> Any:
    return numpy(x).tolist()


class _OnHost:
    """Asks for a tensor's own memory on the host, as NumPy cannot before 2.1."""

    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __dlpack__(self, *, stream: None = None, **options: Any) -> Any:
        version = options.get("max_version")
        return self._x.__dlpack__(max_version=version, dl_device=(1, 0), copy=False)


def as_array(x: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    if copy is not False:
        return np.asarray(numpy(x), dtype)
    try:
        return converted(np.from_dlpack(_OnHost(x)), dtype, False)
    except (BufferError, RuntimeError) as error:
        raise InvalidArgumentError(f"NumPy cannot have it without a copy: {error}") from error


def _is_for_ferry(given: object) -> bool:
    name = str(getattr(given, "dtype", type(given).__name__))
    return name in ("int", "float", "list", "tuple") or name in _creation.NUMBERS


def as_array_ufunc(_: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """Ferry computes what it has an operation for, and NumPy the rest, on copies."""
    own = getattr(ops, _RENAMED_UFUNCS.get(ufunc.__name__, ufunc.__name__), None)
    outs = options.get("out", ())
    if own and method == "__call__" and all(map(_is_for_ferry, inputs)):
        if not options:
            return own(*inputs)
        if len(options) == 1 and outs and isinstance(outs[0], Tensor):
            return own(*inputs, out=outs[0])
    written = inputs[:1] if method == "at" else outs
    if any(isinstance(x, Tensor) for x in written):
        raise TypeError(f"numpy.{ufunc.__name__} cannot write to a tensor; assign its result")

    def plain(x: Any) -> Any:
        return numpy(x) if isinstance(x, Tensor) else x

    return getattr(ufunc, method)(*map(plain, inputs), **{k: plain(v) for k, v in options.items()})
