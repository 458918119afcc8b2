"""Functions that only rearrange elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from . import _creation, _ferry
from ._creation import asarray
from ._errors import InvalidShapeError
from ._ferry import Device, Stream, Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def delivered(x: Tensor, out: Tensor | None, stream: Stream | Device | str | None) -> Tensor:
    """Copies `x` to `out`, if given, for an operation that could not write there directly."""
    if out is None:
        return x
    if out.shape != x.shape:
        raise InvalidShapeError(f"the result has the shape {x.shape}, and out has {out.shape}")
    _ferry.assign(out, x, stream=stream)
    return out


def _read_only(copy: Tensor) -> Tensor:
    """Marks a copy for which NumPy would give a view, so that a write is not silently lost."""
    _ferry._refuse_writes(copy)
    return copy


def reshape(x: Tensor | ArrayLike, shape: int | Sequence[int]) -> Tensor:
    """The same elements in another shape, as `Tensor.reshape` gives them."""
    return asarray(x).reshape(shape)


def ravel(x: Tensor) -> Tensor:
    return (x if x.is_dense else x.copy()).reshape(x.size)


def flatten(x: Tensor) -> Tensor:
    return ravel(x.copy())


def permute_dims(x: Tensor | ArrayLike, axes: Sequence[int]) -> Tensor:
    """A view whose axis `i` is axis `axes[i]` of `x`.

    Raises `InvalidShapeError` unless each axis is named once.
    """
    return asarray(x).transpose(axes)


def matrix_transpose(x: Tensor | ArrayLike) -> Tensor:
    """A view with the last two axes swapped."""
    return asarray(x).mT


def expand_dims(x: Tensor | ArrayLike, axis: int = 0) -> Tensor:
    """A view with a new axis of extent 1 at the position `axis`."""
    x = asarray(x)
    return x[(slice(None),) * _ferry._axis("expand_dims", axis, (*x.shape, 1)) + (None,)]


def squeeze(x: Tensor | ArrayLike, axis: int | Sequence[int] | None = None) -> Tensor:
    """A view without these axes, by default without all that have the extent 1.

    Raises `InvalidShapeError` if a named axis has another extent.
    """
    x = asarray(x)
    axes = _ferry._axes("squeeze", axis, x.shape)
    if axis is not None and any(x.shape[i] != 1 for i in axes):
        raise InvalidShapeError(f"squeeze: axis {axis} of {x.shape} does not have the extent 1")
    return x.reshape([n for i, n in enumerate(x.shape) if n != 1 or i not in axes])


def broadcast_to(x: Tensor | ArrayLike, shape: int | Sequence[int]) -> Tensor:
    """A read-only copy of `x`, broadcast to `shape`.

    Operations broadcast their inputs by themselves, without such a copy.
    """
    x = asarray(x)
    return _read_only(_creation.full(shape, x, device=x.device))


def stack(
    arrays: Iterable[Tensor | ArrayLike],
    axis: int = 0,
    *,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    return _ferry.concat([expand_dims(x, axis) for x in arrays], axis, out=out, stream=stream)


def _indices_for(
    indices: Tensor | ArrayLike, x: Tensor, axis: int, stream: Stream | Device | str | None
) -> Tensor:
    """The indices as int64, with negative ones counted from the end.

    Those in a tensor are not checked, since that would have to wait for the device.
    """
    extent = x.shape[axis]
    if not isinstance(indices, Tensor):
        import numpy as np

        given = np.asarray(indices)
        if given.size == 0:
            given = given.astype("int64")
        elif (
            given.dtype.kind in "iu"
            and not -extent <= int(given.min()) <= int(given.max()) < extent
        ):
            raise IndexError(f"an index is out of bounds for axis {axis} of the shape {x.shape}")
        indices = _ferry._snapshot(_creation.shared(given), x.device)
    if not indices.dtype.startswith(("int", "uint")):
        raise IndexError(f"indices must be integers, and these are {indices.dtype}")
    wide = indices.astype("int64")
    return _ferry.where(wide < 0, wide + extent, wide, stream=stream)


def take(
    x: Tensor | ArrayLike,
    indices: Tensor | ArrayLike,
    axis: int | None = None,
    *,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """The elements at these indices along an axis, by default of the flattened tensor.

    A negative index counts from the end. One that is out of range raises `IndexError`, unless the
    indices are a `Tensor`: then it gives NaN, or 0 for integers. Indices that are not integers
    raise `IndexError`. If the axis does not fit the device, the host does the work, which blocks.
    """
    x = ravel(asarray(x)) if axis is None else asarray(x)
    axis = _ferry._axis("take", axis or 0, x.shape)
    chosen = _indices_for(indices, x, axis, stream)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if chosen.ndim == 1:
        return _ferry._gather(x, axis, chosen, before + chosen.shape + after, out, stream)
    flat = _ferry._gather(x, axis, ravel(chosen), (*before, chosen.size, *after), None, stream)
    return delivered(flat.reshape(before + chosen.shape + after), out, stream)


def take_along_axis(
    x: Tensor | ArrayLike,
    indices: Tensor | ArrayLike,
    axis: int = -1,
    *,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """As `take`, with separate indices for each line of `x` along the axis.

    `indices` has the rank of `x`, and broadcasts with its other axes.
    """
    x = asarray(x)
    axis = _ferry._axis("take_along_axis", axis, x.shape)
    chosen = _indices_for(indices, x, axis, stream)
    if chosen.ndim != x.ndim:
        raise InvalidShapeError(f"take_along_axis: indices of {chosen.shape} for x of {x.shape}")
    shape = [x.shape[i] if n == 1 and i != axis else n for i, n in enumerate(chosen.shape)]
    return _ferry._gather(x, axis, chosen, shape, out, stream)


def flip(x: Tensor | ArrayLike, axis: int | Sequence[int] | None = None) -> Tensor:
    """A read-only copy with these axes in reverse, by default all."""
    given = x = asarray(x)
    axes = _ferry._axes("flip", axis, x.shape)
    if x.dtype not in _creation.NUMBERS:
        import numpy as np

        return _read_only(asarray(np.flip(x.numpy(), tuple(axes)), device=x.device))
    for i in axes:
        backwards = _creation.arange(x.shape[i] - 1, -1, -1, device=x.device)
        x = _ferry._gather(x, i, backwards, x.shape)
    return _read_only(x.copy() if x is given else x)


def pad(
    x: Tensor | ArrayLike,
    pad_width: ArrayLike,
    *,
    constant_values: float = 0,
    out: Tensor | None = None,
    stream: Stream | Device | str | None = None,
) -> Tensor:
    """`x` with a border of `constant_values` around it.

    `pad_width` is one width, one `(before, after)`, or such a pair for each axis, as in NumPy.
    Raises `InvalidShapeError` for a negative width.
    """
    import numpy as np

    x = asarray(x)
    before, after = np.broadcast_to(pad_width, (x.ndim, 2)).T.tolist()
    if min(before + after, default=0) < 0:
        raise InvalidShapeError(f"pad: a width is negative in {pad_width!r}")
    shape = [sum(parts) for parts in zip(before, x.shape, after, strict=True)]
    return _ferry._pad(x, before, shape, constant_values, out, stream)
