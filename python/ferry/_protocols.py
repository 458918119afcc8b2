"""The tensor's special methods that need not be quick: `as_iter` is `__iter__`, and so on."""

import itertools
from collections.abc import Iterator
from typing import Any

from . import _ferry, _pickling
from ._errors import Error, UninitializedError
from ._ferry import Tensor

as_reduce = _pickling.reduce_tensor


def as_int(x: Tensor) -> int:
    return int(x.item())


def as_float(x: Tensor) -> float:
    return float(x.item())


def as_complex(x: Tensor) -> complex:
    return complex(x.item())


def as_round(x: Tensor, digits: int | None = None) -> Any:
    return round(x.item(), digits)


def as_divmod(x: Tensor, other: Tensor | float) -> tuple[Tensor, Tensor]:
    return x // other, x % other


def as_rdivmod(x: Tensor, other: float) -> tuple[Tensor, Tensor]:
    return other // x, other % x


def as_index(x: Tensor) -> int:
    if x.ndim != 0 or not x.dtype.startswith(("int", "uint")):
        raise TypeError(f"only an integer of rank 0 is an index, not {x.dtype} of {x.shape}")
    return int(x.item())


def as_iter(x: Tensor) -> Iterator[Tensor]:
    return map(x.__getitem__, range(len(x)))


def as_contains(x: Tensor, value: Any) -> bool:
    equal = x == value
    return bool(equal.any() if isinstance(equal, Tensor) else equal)


def as_format(x: Tensor, spec: str) -> str:
    return format(x.item(), spec) if spec else str(x)


def as_repr(x: Tensor) -> str:
    name = f" {x.name!r}" if x.name else ""
    head = f"<ferry.Tensor{name} {x.dtype} {list(x.shape)} on {x.device.name}"
    if _ferry._is_capturing():  # Its values may not exist yet, and to ask would spoil the capture.
        return head + ">"
    try:
        values = _values(x)
    except UninitializedError:
        return head + ", uninitialised>"
    except Error as error:
        return f"{head}, not shown: {error}>"
    return head + (":\n" if "\n" in values else ": ") + values + ">"


def _values(x: Tensor) -> str:
    """As NumPy prints them. Of a large tensor, only the corners that it shows are moved."""
    import numpy as np

    from ._numpy import numpy_dtype

    options = np.get_printoptions()
    if x.size <= options["threshold"]:
        return np.array2string(x.numpy(), separator=", ")
    edge = max(options["edgeitems"], 1)
    ends = [(slice(edge), slice(-edge, None)) if n > 2 * edge else (slice(n),) for n in x.shape]
    corners = np.zeros([min(n, 2 * edge + 1) for n in x.shape], numpy_dtype(x.dtype))
    for corner in itertools.product(*ends):
        corners[corner] = x[corner].numpy()
    return np.array2string(corners, separator=", ", threshold=0, edgeitems=edge)
