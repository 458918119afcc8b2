import gc
import threading

import ferry
import numpy as np
import pytest


@pytest.fixture
def sim():
    device = ferry.open("sim:1")
    yield device
    device.set_memory_budget(2**64 - 1)


def values(tensor):
    with tensor.read() as access:
        return access.numpy().copy()


def test_only_stale_rows_move(sim):
    x = ferry.from_dlpack(np.arange(12, dtype=np.int32).reshape(4, 3))
    before = sim.stats()
    x[1:3].read_write(sim).release()
    assert (x[-2:].shape, x.dtype, x.nbytes) == ((2, 3), "int32", 48)
    assert values(x.reshape(12)).tolist() == list(range(12))
    assert sim.stats().bytes_in - before.bytes_in == sim.stats().bytes_out - before.bytes_out == 24


def test_an_import_shares_memory_and_keeps_the_array_alive():
    array = np.zeros(3)
    x = ferry.from_dlpack(array)
    with x.read_write() as access:
        access.numpy()[:] = 7
    assert array.tolist() == [7, 7, 7]
    del array
    gc.collect()
    assert values(x).tolist() == [7, 7, 7]


def test_the_read_only_flag_is_kept_both_ways():
    array = np.ones(3)
    array.flags.writeable = False
    x = ferry.from_dlpack(array)
    with pytest.raises(ferry.InvalidArgumentError, match="read-only"):
        x.write_only()
    with x.clone().read() as access:
        assert not access.numpy().flags.writeable


def test_other_strides_are_refused_or_copied():
    array = np.arange(12.0).reshape(3, 4)[::-1, 1::2]
    with pytest.raises(BufferError, match="stride"):
        ferry.from_dlpack(array)
    assert np.array_equal(values(ferry.from_dlpack(array, allow_copy=True)), array)


def test_nobody_writes_while_an_export_lives():
    x = ferry.from_dlpack(np.ones(3))

    class Copier:  # NumPy 1 cannot ask for a copy itself.
        def __dlpack__(self, **_):
            return x.__dlpack__(copy=True)

    view, copy = np.from_dlpack(x), np.from_dlpack(Copier())
    with pytest.raises(ferry.AccessConflictError, match="export"):
        x.read_write()
    del view
    x.__dlpack__()  # A capsule that nobody takes ends with its last reference.
    with x.read_write() as access:
        access.numpy()[:] = 2
    assert copy.tolist() == [1, 1, 1]


def test_an_array_that_outlives_its_block_keeps_its_memory():
    with ferry.Tensor(1 << 20, np.int32).write_only() as access:
        array = access.numpy()
        array[:] = 5
    with pytest.raises(ferry.InvalidArgumentError, match="ended"):
        access.numpy()
    del access
    with ferry.Tensor(1 << 20, "int32").write_only() as other:
        other.numpy()[:] = 6
    ferry.host().release_cached_memory()
    assert (array == 5).all()


def test_an_exception_abandons_a_write():
    x = ferry.Tensor(4)
    with pytest.raises(KeyError), ferry.acquire(None, ferry.write_only(x)) as [out]:
        out.numpy()[0] = 1
        raise KeyError
    with pytest.raises(ferry.UninitializedError):
        x.read()


def test_waiting_releases_the_gil():
    x = ferry.from_dlpack(np.zeros(1))
    seen = []
    with x.read_write() as access:
        reader = threading.Thread(target=lambda: seen.extend(values(x)))
        reader.start()
        reader.join(0.05)
        access.numpy()[0] = 3
    reader.join()
    assert seen == [3]


def test_errors_name_their_cause(sim):
    sim.set_memory_budget(256)
    for action, error, text in [
        (lambda: ferry.open("tpu"), ferry.NoDeviceError, "tpu"),
        (lambda: ferry.Tensor((2, -1)), ValueError, "negative"),
        (lambda: ferry.Tensor(2, "text"), ferry.InvalidArgumentError, "text"),
        (lambda: ferry.acquire(3), TypeError, "Device"),
        (lambda: sim.set_memory_budget("much"), ValueError, "much"),
        (lambda: ferry.Tensor(999, name="big").write_only(sim), MemoryError, "big"),
        (lambda: ferry.Tensor(1).write_only(sim).numpy(), ferry.UnsupportedError, "sim:1"),
        (lambda: ferry.from_dlpack([1]), TypeError, "__dlpack__"),
        (lambda: sim.borrow_stream(0), ferry.InvalidArgumentError, "not a CUDA device"),
    ]:
        with pytest.raises(error, match=text):
            action()


def test_a_kernel_takes_slices_and_scalars():
    try:
        device = ferry.open("opencl")
    except ferry.NoDeviceError as error:
        pytest.skip(str(error))
    source = """__kernel void line(__global float* x, float a, long b) {
        x[get_global_id(0)] = a * x[get_global_id(0)] + b;
    }"""
    line = device.compile(source).kernel("line")
    array = np.arange(4, dtype=np.float32)
    x = ferry.from_dlpack(array)
    ferry.launch(device, line, 1, (3,), ferry.read_write(x[1:]), 2.0, np.int64(10))
    x.write_back()
    assert array.tolist() == [0, 12, 14, 16]
    with pytest.raises(TypeError, match="ferry.read"):
        ferry.launch(device, line, 1, 3, x, 2.0, 1)
    for integer in (2, np.int32(2)):
        with pytest.raises(ferry.InvalidArgumentError, match="argument 2 is an integer"):
            ferry.launch(device, line, 1, 3, ferry.read_write(x), integer, np.int64(1))
    with pytest.raises(ferry.InvalidArgumentError, match="argument 3 is a floating-point number"):
        ferry.launch(device, line, 1, 3, ferry.read_write(x), 2.0, np.float64(1))
    ferry.launch(device, line, 1, 4, ferry.read_write(x), np.float32(1).tobytes(), np.uint64(1))
    x.write_back()
    assert array.tolist() == [1, 13, 15, 17]


def test_read_only_memory_is_not_given_to_a_legacy_consumer():
    array = np.arange(3)
    array.flags.writeable = False
    x = ferry.from_dlpack(array)
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__()
    with x.read() as access, pytest.raises(BufferError, match="read-only"):
        access.__dlpack__()
    assert "dltensor" in repr(x.__dlpack__(copy=True))


def test_the_last_handle_waits_without_the_gil():
    try:
        device = ferry.open("opencl")
    except ferry.NoDeviceError as error:
        pytest.skip(str(error))
    if not device.hardware.name.startswith(("pthread", "cpu")):
        pytest.skip("needs PoCL, whose kernels can watch the host's memory")
    source = """__kernel void watch(__global long* seen, long address) {
        volatile __global long* flag = (__global long*)address;
        for (long i = 0; i < 20000000000 && *flag == 0; ++i) {}
        *seen = *flag;
    }"""
    flag, seen = np.zeros(1, np.int64), np.zeros(1, np.int64)
    x = ferry.from_dlpack(seen)
    watch = device.compile(source).kernel("watch")
    ferry.launch(device, watch, 1, 1, ferry.write_only(x), np.int64(flag.ctypes.data))
    x.prefetch()
    threading.Timer(0.1, flag.fill, [1]).start()
    del x
    assert seen[0] == 1
