import ctypes

import ferry
import numpy as np
import pytest
from drawing import needs_numpy_2

pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
pointer_of.restype, pointer_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


class Header(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    ]


class StandIn:
    """A producer that describes an ordinary array as something else."""

    def __init__(self, array, **fields):
        self.array, self.fields = array, fields

    def __dlpack_device__(self):
        return self.fields.get("device_type", 1), 0

    def __dlpack__(self, stream=None):
        capsule = self.array.__dlpack__()
        header = Header.from_address(pointer_of(capsule, b"dltensor"))
        for name, value in self.fields.items():
            setattr(header, name, value)
        return capsule


def test_managed_memory_is_the_hosts():
    array = np.arange(3.0)
    x = ferry.from_dlpack(StandIn(array, device_type=13))
    x += 1
    x.write_back()
    assert x.device == ferry.host() and array.tolist() == [1, 2, 3]


def test_fp4_goes_both_ways():
    x = ferry.from_dlpack(StandIn(np.arange(4, dtype=np.uint8), code=17, bits=4, lanes=2))
    assert (x.dtype, x.shape) == ("float4_e2m1fn_x2", (4,))
    assert np.from_dlpack(StandIn(x, code=1, bits=8, lanes=1)).tolist() == [0, 1, 2, 3]
    assert ferry.from_dlpack(ferry.asarray(x, copy=True)).dtype == x.dtype


def test_copy_false_moves_nothing(own_sim):
    x = ferry.ones(4, device=own_sim) * 2
    with pytest.raises(BufferError, match="copy=False"):
        x.__dlpack__(copy=False)
    assert own_sim.stats().bytes_out == 0
    x.prefetch()
    assert "dltensor" in repr(x.__dlpack__(copy=False))


@needs_numpy_2
def test_numpy_shares_a_view_if_it_asks(own_sim):
    x = ferry.arange(6, device=own_sim).reshape(2, 3).T
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(x, copy=False)
    x.prefetch()
    assert np.shares_memory(np.asarray(x, copy=False), np.from_dlpack(x))
    assert np.from_dlpack(x[1:]).tolist() == [[1, 4], [2, 5]]


def test_memory_that_is_pinned_in_parts_is_exported_as_a_copy():
    device = ferry.sim.new_device(pins=True)
    device.set_memory_budget("8M")
    x = ferry.arange(1 << 22, device=device)
    with x.read() as access:
        array = np.from_dlpack(x)
        assert array.ctypes.data != access.address and np.array_equal(array, np.arange(1 << 22))
        assert np.from_dlpack(x[:100]).ctypes.data == access.address
