"""Tensors that move to whichever device uses them.

The operations that the Array API names, such as `add`, `sum` and `reshape`, are both here and in
`ferry.ops`, whose description says when they block and what they raise. Those rules also cover the
functions that make a filled tensor: `zeros`, `ones`, `full`, their `_like` forms, `arange`,
`linspace` and `eye`.

These rules hold for every function and method:

- A `device` is a `Device` or its name, and is by default the host. A `stream` or a `where` may also
  be a `Stream`. A name is opened as `open` does it, which may block and raise `NoDeviceError`.
- A `dtype` is a name such as `"float32"`, a constant such as `ferry.float32`, or a type of NumPy,
  PyTorch or Python. An unknown one raises `InvalidArgumentError`.
- A negative extent or a missing axis raises `InvalidShapeError`, and an argument of the wrong
  Python type raises `TypeError`.
- Ferry's own exceptions derive from `Error`.
- A call that blocks releases the GIL. Ctrl-C ends a wait for a device or for another thread's
  access.

The constants `e`, `inf`, `nan`, `pi` and `newaxis` are NumPy's. `from ferry import *` gives only
the names of version 0.1, so that it does not hide `sum`, `max` or NumPy's functions.
"""

import typing as _typing
from math import e as e, inf as inf, nan as nan, pi as pi

# The C++ module calls the first three, so they are imported now. It also calls `_numpy`, which is
# left until its first use because importing NumPy is slow.
from . import _indexing, _protocols, _together, ops as ops, sim as sim  # noqa: F401
from ._creation import (
    arange as arange,
    asarray as asarray,
    empty as empty,
    empty_like as empty_like,
    eye as eye,
    full as full,
    full_like as full_like,
    linspace as linspace,
    ones as ones,
    ones_like as ones_like,
    zeros as zeros,
    zeros_like as zeros_like,
)
from ._dtypes import (
    DType as DType,
    bfloat16 as bfloat16,
    bool as bool,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from ._errors import (
    AccessConflictError as AccessConflictError,
    CompileError as CompileError,
    DeviceError as DeviceError,
    Error as Error,
    InvalidArgumentError as InvalidArgumentError,
    InvalidShapeError as InvalidShapeError,
    IoError as IoError,
    NoDeviceError as NoDeviceError,
    NoMemorySyncRouteError as NoMemorySyncRouteError,
    OutOfMemoryError as OutOfMemoryError,
    UninitializedError as UninitializedError,
    UnsupportedError as UnsupportedError,
)
from ._ferry import (
    Access as Access,
    BackendInfo as BackendInfo,
    Device as Device,
    Event as Event,
    Graph as Graph,
    Hardware as Hardware,
    Kernel as Kernel,
    Module as Module,
    Request as Request,
    Stats as Stats,
    Stream as Stream,
    Tensor as Tensor,
    __version__ as __version__,
    acquire as acquire,
    backends as backends,
    from_dlpack as from_dlpack,
    host as host,
    launch as launch,
    load_npy as load_npy,
    load_npz as load_npz,
    load_plugin as load_plugin,
    load_safetensors as load_safetensors,
    open as open,
    read as read,
    read_write as read_write,
    save_npy as save_npy,
    save_npz as save_npz,
    save_safetensors as save_safetensors,
    write_only as write_only,
)
from ._installation import get_cmake_dir as get_cmake_dir, get_include as get_include
from ._standard import *  # noqa: F403

newaxis = None

# `from ferry import *` must not hide `sum`, `max` or NumPy's names from a program that uses them.
# A type checker is not shown the list, since it would take the other names for private.
if not _typing.TYPE_CHECKING:
    __all__ = [
        "Access",
        "AccessConflictError",
        "BackendInfo",
        "CompileError",
        "Device",
        "DeviceError",
        "Error",
        "Event",
        "Hardware",
        "InvalidArgumentError",
        "InvalidShapeError",
        "IoError",
        "Kernel",
        "Module",
        "NoDeviceError",
        "NoMemorySyncRouteError",
        "OutOfMemoryError",
        "Request",
        "Stats",
        "Stream",
        "Tensor",
        "UninitializedError",
        "UnsupportedError",
        "acquire",
        "backends",
        "from_dlpack",
        "host",
        "launch",
        "load_npy",
        "load_plugin",
        "load_safetensors",
        "open",
        "read",
        "read_write",
        "save_npy",
        "save_safetensors",
        "write_only",
    ]
