"""The extension and Python share one storage, and one record of where it is current."""

import gc
import subprocess
import sys
from pathlib import Path

import ferry
import numpy as np
import pytest
import smoothing
from numpy.typing import NDArray

SIGNAL = np.array([4, 0, 8, 0, 0, 4], np.float32)
SMOOTHED = [3, 3, 4, 2, 1, 3]
on_each_device = pytest.mark.parametrize("name", ["native", "sim"])


def contents(tensor: ferry.Tensor) -> NDArray[np.float32]:
    with tensor.read(ferry.host()) as access:
        return np.array(access.numpy())


@on_each_device
def test_the_result_is_a_tensor_that_outlives_its_input(name: str) -> None:
    y = smoothing.smooth(ferry.from_dlpack(SIGNAL.copy()), ferry.open(name))
    gc.collect()
    assert isinstance(y, ferry.Tensor)
    assert contents(y).tolist() == SMOOTHED


@on_each_device
def test_a_view_is_written_in_pythons_storage(name: str) -> None:
    out = ferry.from_dlpack(np.full(8, -1, np.float32))
    smoothing.smooth_into(ferry.from_dlpack(SIGNAL.copy()), out[1:7], ferry.open(name).new_stream())
    assert contents(out).tolist() == [-1, *SMOOTHED, -1]


def test_the_host_works_in_numpys_own_memory() -> None:
    out = np.zeros_like(SIGNAL)
    smoothing.smooth_into(ferry.from_dlpack(SIGNAL.copy()), ferry.from_dlpack(out))
    assert out.tolist() == SMOOTHED


def test_bytes_move_only_when_they_are_stale() -> None:
    device = ferry.open("sim:5")

    def moved() -> tuple[int, int]:
        device.synchronize()
        return device.stats().bytes_in, device.stats().bytes_out

    x = ferry.from_dlpack(SIGNAL.copy())
    x.prefetch(device)
    assert moved() == (24, 0)
    y = smoothing.smooth(x, device)
    smoothing.smooth(y, device)
    assert moved() == (24, 0)

    with x[:1].write_only(ferry.host()) as access:
        access.numpy()[:] = 0
    smoothing.smooth_into(x, y, "sim:5")
    assert moved() == (28, 0)
    assert contents(y).tolist() == [0, 2, 4, 2, 1, 3]
    assert moved() == (28, 24)


def test_an_access_that_python_has_open_is_seen() -> None:
    x = ferry.from_dlpack(SIGNAL.copy())
    with x.read_write(ferry.host()), pytest.raises(ferry.AccessConflictError):
        smoothing.smooth(x, "sim")


def test_errors_are_ferrys_own() -> None:
    x = ferry.from_dlpack(SIGNAL.copy())
    with pytest.raises(TypeError):
        smoothing.smooth(SIGNAL)
    with pytest.raises(ferry.NoDeviceError):
        smoothing.smooth(x, "nothing")
    with pytest.raises(ferry.InvalidArgumentError, match="float64"):
        smoothing.smooth(ferry.from_dlpack(np.zeros(3)))
    with pytest.raises(ferry.InvalidArgumentError, match="in place"):
        smoothing.smooth_into(x, x)
    with pytest.raises(ferry.InvalidShapeError):
        smoothing.smooth_into(x[:2], x[3:])
    with pytest.raises(ferry.UninitializedError):
        smoothing.smooth(ferry.Tensor((3,), dtype="float32"))


def test_its_translator_leaves_ferrys_own_errors_alone(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError):
        ferry.load_npy(tmp_path / "absent.npy")


def test_it_can_be_imported_before_ferry() -> None:
    subprocess.run([sys.executable, "-c", "import smoothing"], check=True)
