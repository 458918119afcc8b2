"""Making tensors. Without a `device`, they are the host's."""

from __future__ import annotations

import importlib
import math
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _dtypes, _ferry
from ._errors import InvalidArgumentError
from ._ferry import Device, Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# The types that operations take.
NUMBERS = frozenset(x for x in vars(_dtypes).values() if isinstance(x, _dtypes.DType))


def _finish_importing() -> None:
    """Waits for another thread's import of `_numpy`, which a forked child could never finish."""
    if "ferry._numpy" in sys.modules:
        importlib.import_module("ferry._numpy")


os.register_at_fork(before=_finish_importing)


def shared(given: Any, dtype: object = None, allow_copy: bool = True) -> Tensor:
    """A tensor for anything that `asarray` takes, over the same memory if that can be."""
    if isinstance(given, Tensor):
        return given
    numpy = sys.modules.get("numpy")
    if hasattr(given, "__dlpack__") and not (numpy and isinstance(given, numpy.ndarray)):
        return _ferry._view_from_dlpack(given, allow_copy)
    from . import _numpy

    return _numpy.shared(given, dtype, allow_copy)


def taken(given: Any) -> Tensor:
    """A tensor for an operation's input. An array is copied, since its owner may change it."""
    return given if isinstance(given, Tensor) else _ferry._snapshot(shared(given), None)


def asarray(
    obj: Tensor | ArrayLike,
    dtype: object = None,
    *,
    device: Device | str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor with the values of an array of any library, a number, or nested lists.

    Anything but a tensor is copied, since Ferry could not see a later write to it. With
    `copy=False` the memory is shared instead, under the rules of `from_dlpack`, and may have
    strides. A tensor is returned itself, unless `copy` is true or it needs another type or device.

    It may block while it copies. Raises `TypeError` for values that are not numbers, and
    `InvalidArgumentError` if `copy=False` and a copy is needed, or `UnsupportedError` if that is
    because of the strides of an array that is not NumPy's.
    """
    x = shared(obj, dtype, copy is not False)
    home = (
        x.device if device is None else _ferry.open(device) if isinstance(device, str) else device
    )
    converts = dtype is not None and _ferry._dtype(dtype) != x.dtype
    if copy is False and (converts or (x is obj and home != x.device)):
        raise InvalidArgumentError("asarray: another type or device needs a copy")
    if x is not obj and copy is False:
        _ferry._set_device(x, home)
    elif x is not obj:
        x = _ferry._snapshot(x, home)
        if _ferry._is_capturing():  # Each launch must start from these values.
            x = x.copy()
    elif home != x.device:
        x = x.to_device(home)
    elif copy and not converts:
        x = x.copy()
    return x.astype(dtype) if converts else x


def empty(
    shape: int | Sequence[int], dtype: object = None, *, device: Device | str | None = None
) -> Tensor:
    """An uninitialised tensor, by default of float64.

    It has no memory until it is written, so the call does not block. Reading an element before it
    is written raises `UninitializedError`.
    """
    return _ferry._empty(shape, "float64" if dtype is None else dtype, device)


def full(
    shape: int | Sequence[int],
    fill_value: Tensor | ArrayLike,
    dtype: object = None,
    *,
    device: Device | str | None = None,
) -> Tensor:
    """A tensor filled with `fill_value`, by default of that value's type. An array is broadcast."""
    if dtype is None:
        plain = {bool: "bool", int: "int64", float: "float64"}
        dtype = plain.get(type(fill_value)) or shared(fill_value).dtype
    return _ferry._full(shape, fill_value, dtype, device)


def zeros(
    shape: int | Sequence[int], dtype: object = None, *, device: Device | str | None = None
) -> Tensor:
    """A tensor of zeros, by default of float64."""
    return _ferry._full(shape, 0, "float64" if dtype is None else dtype, device)


def ones(
    shape: int | Sequence[int], dtype: object = None, *, device: Device | str | None = None
) -> Tensor:
    """A tensor of ones, by default of float64."""
    return _ferry._full(shape, 1, "float64" if dtype is None else dtype, device)


def empty_like(
    x: Tensor | ArrayLike, dtype: object = None, *, device: Device | str | None = None
) -> Tensor:
    """As `empty`, with the shape of `x`, and by default its type and device."""
    x = shared(x)
    return empty(x.shape, x.dtype if dtype is None else dtype, device=device or x.device)


def full_like(
    x: Tensor | ArrayLike,
    fill_value: Tensor | ArrayLike,
    dtype: object = None,
    *,
    device: Device | str | None = None,
) -> Tensor:
    """As `full`, with the shape of `x`, and by default its type and device."""
    x = shared(x)
    return _ferry._full(
        x.shape, fill_value, x.dtype if dtype is None else dtype, device or x.device
    )


def zeros_like(
    x: Tensor | ArrayLike, dtype: object = None, *, device: Device | str | None = None
) -> Tensor:
    """As `zeros`, with the shape of `x`, and by default its type and device."""
    return full_like(x, 0, dtype, device=device)


def ones_like(
    x: Tensor | ArrayLike, dtype: object = None, *, device: Device | str | None = None
) -> Tensor:
    """As `ones`, with the shape of `x`, and by default its type and device."""
    return full_like(x, 1, dtype, device=device)


def _finished(x: Tensor, dtype: object) -> Tensor:
    return (x if dtype is None else x.astype(dtype, copy=False)).compute()


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: object = None,
    *,
    device: Device | str | None = None,
) -> Tensor:
    """`start`, `start + step` and so on, up to but not including `stop`.

    A single argument is the stop, and the start is then 0. The type is by default int64 if all
    three are integers, and otherwise float64. Raises `InvalidArgumentError` if `step` is 0.
    """
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise InvalidArgumentError("arange: the step is 0")
    is_whole = all(hasattr(x, "__index__") for x in (start, stop, step))
    count = (
        -((int(start) - int(stop)) // int(step)) if is_whole else math.ceil((stop - start) / step)
    )
    number = int if is_whole else float
    return _finished(_ferry._count_up(max(count, 0), device) * number(step) + number(start), dtype)


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    *,
    dtype: object = None,
    device: Device | str | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, by default of float64.

    `stop` is the last of them, unless `endpoint` is false.
    """
    index = _ferry._count_up(num, device)
    x = index * ((float(stop) - float(start)) / max(num - endpoint, 1)) + float(start)
    if endpoint and num > 1:
        x = _ferry.where(index == num - 1, float(stop), x)
    if dtype is not None and "int" in _ferry._dtype(dtype):
        x = _ferry.floor(x)
    return _finished(x, dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    k: int = 0,
    dtype: object = None,
    *,
    device: Device | str | None = None,
) -> Tensor:
    """A matrix with ones on one diagonal and zeros elsewhere, by default square and of float64.

    The diagonal is `k` places above the main one.
    """
    rows = _ferry._count_up(n_rows, device)[:, None]
    columns = _ferry._count_up(n_rows if n_cols is None else n_cols, device)
    return _finished(rows + k == columns, "float64" if dtype is None else dtype)
