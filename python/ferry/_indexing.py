"""The keys that give no plain view: negative steps, masks and arrays of indices."""

import operator
from typing import Any

from . import _arranging, _creation, _ferry
from ._errors import InvalidArgumentError
from ._ferry import Tensor

_KEYS = "integers, slices, None, ..., masks and arrays of indices"


def _plain(item: Any) -> Any:
    """An integer of any library becomes Python's, and a list becomes an array."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, (list, tuple, range)):
        import numpy as np

        array = np.asarray(item)
        return array if array.size else array.astype("int64")  # NumPy makes `[]` a float64.
    if getattr(item, "ndim", 0) > 0:
        return item
    if isinstance(item, Tensor) and _ferry._is_capturing():
        return item  # Each launch must look at it again.
    try:
        if not isinstance(item, bool):
            return operator.index(item)
    except TypeError:
        pass
    raise IndexError(f"a tensor takes {_KEYS}, and got {item!r}")


def _items_of(key: Any) -> list[Any]:
    return [_plain(item) for item in (key if isinstance(key, tuple) else (key,))]


def _is_array(item: Any) -> bool:
    return not (item is None or item is ... or isinstance(item, (int, slice)))


def _is_mask(item: Any) -> bool:
    return _creation.shared(item).dtype == "bool"


class _Key:
    """Splits a key with at most one array into a plain key, which gives a view, and the rest.

    The rest is the view's axes to reverse, and the array or mask to apply to the view.
    """

    def __init__(self, items: list[Any], shape: tuple[int, ...]) -> None:
        arrays = [item for item in items if _is_array(item)]
        self.array: Any = arrays[0] if arrays else None
        self.is_mask = bool(arrays) and _is_mask(self.array)
        # The axes that the array stands for, from `self.axis` in the view.
        self.span = arrays[0].ndim if self.is_mask else len(arrays)
        self.axis = 0
        self.plain: list[Any] = []
        self.reversed: list[int] = []

        named = sum(isinstance(item, (int, slice)) for item in items) + self.span
        _ferry._check_key(named, sum(item is ... for item in items), shape)
        source = result = 0
        for item in items:
            used, made = 1, 1
            if item is None:
                used = 0
            elif item is ...:
                used = made = len(shape) - named
            elif isinstance(item, int):
                made = 0
            elif isinstance(item, slice):
                item = self._forwards(item, shape[source], result)
            else:
                self.axis, used, made = result, self.span, self.span
            self.plain += [slice(None)] * self.span if _is_array(item) else [item]
            source, result = source + used, result + made

        # NumPy puts the array's axes first if anything stands between it and an integer.
        places = [i for i, item in enumerate(items) if isinstance(item, int) or _is_array(item)]
        self.comes_first = bool(arrays) and places[-1] - places[0] >= len(places)

    def _forwards(self, item: slice, extent: int, axis: int) -> slice:
        chosen = range(extent)[item]
        if chosen.step > 0:
            return item
        self.reversed.append(axis)
        return slice(chosen[-1], chosen[0] + 1, -chosen.step) if chosen else slice(0)

    def require_fitting_mask(self, view: Tensor) -> None:
        own = tuple(self.array.shape)
        covered = view.shape[self.axis : self.axis + self.span]
        if own != covered:
            raise IndexError(f"a mask of the shape {own} does not match the axes {covered}")


def _for_numpy(items: list[Any]) -> tuple[Any, ...]:
    """The key for NumPy, which indexes the host's copy where a device cannot do the work."""
    if _ferry._is_capturing():
        raise InvalidArgumentError(
            "a graph cannot take several arrays of indices, or assign through one; use take, "
            "take_along_axis, where or scatter_add"
        )
    return tuple(item.numpy() if isinstance(item, Tensor) else item for item in items)


def get_item(x: Tensor, given: Any) -> Tensor:
    items = _items_of(given)
    if sum(map(_is_array, items)) > 1:
        chosen = _for_numpy(items)
        with x.read() as access:
            return _creation.asarray(access.numpy()[chosen], device=x.device)
    key = _Key(items, x.shape)
    result = x[tuple(key.plain)]
    if key.reversed:
        result = _arranging.flip(result, key.reversed)
    if key.array is None:
        return result
    indices, axis = key.array, key.axis
    if key.is_mask:
        key.require_fitting_mask(result)
        # The shape depends on the mask's values, so this has to wait for them.
        import numpy as np

        mask = np.asarray(indices)
        result = result.reshape((*result.shape[:axis], mask.size, *result.shape[axis + key.span :]))
        indices = mask.ravel().nonzero()[0]
    taken = _arranging.take(result, indices, axis)
    if not key.comes_first:
        return taken
    own = range(axis, axis + taken.ndim - result.ndim + 1)
    return taken.transpose([*own, *(i for i in range(taken.ndim) if i not in own)])


def set_item(x: Tensor, given: Any, value: Any) -> None:
    items = _items_of(given)
    arrays = [item for item in items if _is_array(item)]
    is_number = isinstance(value, (int, float)) or getattr(value, "ndim", 1) == 0
    if arrays and not (len(arrays) == 1 and is_number and _is_mask(arrays[0])):
        chosen, values = _for_numpy(items), value.numpy() if isinstance(value, Tensor) else value
        with x.read_write() as access:
            access.numpy()[chosen] = values
        return
    key = _Key(items, x.shape)
    view = x[tuple(key.plain) if any(item is ... for item in items) else (*key.plain, ...)]
    if arrays:
        key.require_fitting_mask(view)
        mask = _creation.taken(key.array)
        mask = mask.reshape(mask.shape + (1,) * (view.ndim - key.axis - key.span))
        _ferry.where(mask, _creation.full((), value, x.dtype, device=x.device), view, out=view)
    elif is_number or not key.reversed:
        view[...] = value
    else:
        value = _creation.asarray(value, x.dtype if isinstance(value, (list, tuple)) else None)
        missing = view.ndim - value.ndim
        view[...] = _arranging.flip(value, [i - missing for i in key.reversed if i >= missing])
