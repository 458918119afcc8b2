"""Operations that are made of others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _creation, _ferry
from ._arranging import delivered, ravel
from ._creation import asarray
from ._errors import InvalidShapeError
from ._ferry import Device, Stream, Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _working_type(dtype: str) -> str:
    """The 16-bit types would lose too many digits between the steps of a reduction."""
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def square(
    x: Tensor | ArrayLike, *, out: Tensor | None = None, stream: Stream | Device | str | None = None
) -> Tensor:
    """`x * x`, element by element."""
    return _ferry.multiply(x, x, out=out, stream=stream)


def clip(
    x: Tensor | ArrayLike,
    min: Tensor | ArrayLike | None = None,
    max: Tensor | ArrayLike | None = None,
    *,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """`x` with each element limited to the range from `min` to `max`. Either may be left out."""
    if max is None:
        return _ferry.maximum(x, x if min is None else min, out=out, stream=stream)
    return _ferry.minimum(x if min is None else _ferry.maximum(x, min), max, out=out, stream=stream)


def vecdot(
    x1: Tensor | ArrayLike,
    x2: Tensor | ArrayLike,
    *,
    axis: int = -1,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """The sum of `x1 * x2` along an axis, which must have the same extent in both."""
    x1, x2 = asarray(x1), asarray(x2)
    n1, n2 = (x.shape[_ferry._axis("vecdot", axis, x.shape)] for x in (x1, x2))
    if n1 != n2:
        raise InvalidShapeError(f"vecdot: {x1.shape} and {x2.shape} differ along axis {axis}")
    dtype = (x1 * x2).dtype
    if dtype not in ("float16", "bfloat16"):
        return _ferry.sum(x1 * x2, axis, dtype=dtype, out=out, stream=stream)
    total = _ferry.sum(x1.astype("float32") * x2, axis, stream=stream)
    return total.astype(dtype, out=out, stream=stream)


def _variance(
    x: Tensor | ArrayLike,
    axis: int | Sequence[int] | None,
    correction: float,
    keepdims: bool,
    dtype: object,
    stream: Stream | Device | str | None,
) -> tuple[Tensor, str]:
    """The variance in its working type, and the type that the result should have."""
    x = asarray(x)
    _ferry._require_number("var", x)
    if dtype is None:
        dtype = x.dtype if "float" in x.dtype else "float64"
    own = _ferry._dtype(dtype)
    wide = _working_type(own)
    count = math.prod(x.shape[i] for i in _ferry._axes("var", axis, x.shape))
    # Two passes, since the mean of the squares less the squared mean loses digits. Each pass
    # converts x itself: a formula that both used would be stored in full between them.
    mean = x.astype(wide, copy=False).mean(axis, keepdims=True, stream=stream)
    centred = x.astype(wide, copy=False) - mean
    total = _ferry.sum(centred * centred, axis, keepdims=keepdims, stream=stream)
    return total / float(max(count - correction, 0)), own


def var(
    x: Tensor | ArrayLike,
    axis: int | Sequence[int] | None = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
    dtype: object = None,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """The variance along `axis`, by default of all elements. Integers give float64.

    The divisor is the number of values less `correction`. `ddof` is NumPy's older name for
    `correction`, and counts only if that is 0.
    """
    variance, own = _variance(x, axis, correction or ddof, keepdims, dtype, stream)
    return variance.astype(own, out=out, stream=stream)


def std(
    x: Tensor | ArrayLike,
    axis: int | Sequence[int] | None = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
    dtype: object = None,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`, with the same parameters."""
    variance, own = _variance(x, axis, correction or ddof, keepdims, dtype, stream)
    return _ferry.sqrt(variance).astype(own, out=out, stream=stream)


def prod(
    x: Tensor | ArrayLike,
    axis: int | Sequence[int] | None = None,
    *,
    dtype: object = None,
    keepdims: bool = False,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """The product along `axis`, by default of all elements.

    Bools and integers are multiplied in 64 bits. It multiplies the two halves of an axis
    repeatedly, so it needs temporary memory for at least half as many elements as `x` has.
    """
    x = asarray(x)
    _ferry._require_number("prod", x)
    axes = _ferry._axes("prod", axis, x.shape)
    kept = [1 if i in axes else n for i, n in enumerate(x.shape)]
    shape = kept if keepdims else [n for i, n in enumerate(x.shape) if i not in axes]
    own = _ferry._dtype(_ferry._sum_type(x) if dtype is None else dtype)
    if x.size == 0:
        return delivered(_creation.ones(shape, own, device=x.device), out, stream)
    wide = _working_type(own)
    for i in axes:
        whole: tuple[Any, ...] = (slice(None),) * i
        while (extent := x.shape[i]) > 1:
            half = extent // 2
            low, high = x[(*whole, slice(half))], x[(*whole, slice(half, 2 * half))]
            product = _ferry.multiply(low.astype(wide), high.astype(wide), stream=stream)
            if extent % 2:
                first, odd = product[(*whole, slice(1))], x[(*whole, slice(-1, None))]
                _ferry.multiply(first, odd.astype(wide), out=first, stream=stream)
            x = product
    return x.reshape(shape).astype(own, out=out, stream=stream)


def cumulative_sum(
    x: Tensor | ArrayLike,
    axis: int | None = None,
    *,
    dtype: object = None,
    include_initial: bool = False,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """The running sums along an axis. With `include_initial`, they start with a 0.

    Bools and integers are summed in 64 bits. Raises `InvalidShapeError` if `x` has several axes and
    `axis` is not given.
    """
    x = asarray(x)
    if axis is None and x.ndim > 1:
        raise InvalidShapeError(f"cumulative_sum needs an axis for the shape {x.shape}")
    if x.ndim == 0:
        x = ravel(x)
    axis = _ferry._axis("cumulative_sum", axis or 0, x.shape)
    if include_initial:
        before = [int(i == axis) for i in range(x.ndim)]
        shape = [n + more for n, more in zip(x.shape, before, strict=True)]
        x = _ferry._pad(x, before, shape, 0, None, stream)
    own = _ferry._sum_type(x) if dtype is None else dtype
    return _ferry._running_sum(x, axis, own, out, stream)


def cumsum(x: Tensor, axis: int | None = None, **options: Any) -> Tensor:
    return cumulative_sum(ravel(x) if axis is None else x, axis, **options)
