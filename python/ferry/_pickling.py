"""Pickling. Pickles name `tensor_v1` and `device_v1`, so those keep their place and parameters."""

from typing import Any

from . import _ferry
from ._errors import Error
from ._ferry import Device, Tensor


def _opened(name: str) -> Device | None:
    try:
        return _ferry.open(name)
    except Error:
        return None


def _is_named(device: Device) -> bool:
    """A device from `sim.new_device` is not the one that its name opens."""
    return _opened(device.name) == device


def reduce_device(device: Device) -> tuple[Any, ...]:
    if not _is_named(device):
        raise TypeError(f"{device.name} cannot be pickled, since it was not opened by its name")
    return device_v1, (device.name,)


def device_v1(name: str) -> Device:
    return _ferry.open(name)


def reduce_tensor(x: Tensor) -> tuple[Any, ...]:
    import numpy as np

    from ._numpy import wrap

    data = bytearray(x.nbytes)
    _ferry._copy_to_array(wrap(np.frombuffer(data, np.uint8), x.dtype, x.shape), x)
    device = x.device.name if _is_named(x.device) else "cpu"
    return tensor_v1, (data, x.dtype.name, x.shape, x.name, device)


def tensor_v1(data: bytes, dtype: str, shape: tuple[int, ...], name: str, device: str) -> Tensor:
    """The data is row-major and little-endian. It stays on the host until it is used."""
    import numpy as np

    from ._numpy import wrap

    wrapped = wrap(np.frombuffer(data, np.uint8), dtype, shape)
    if wrapped.nbytes != len(data):
        raise ValueError(f"a pickled {dtype} tensor of {shape} has {len(data)} bytes")
    tensor = _ferry._snapshot(wrapped, "cpu", name)
    _ferry._set_device(tensor, _opened(device) or "cpu")
    return tensor
