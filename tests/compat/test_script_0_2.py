"""A user's script, as release 0.2 describes it."""

import copy
import pickle

import ferry
import numpy as np
import pytest

ROWS = [[0, 1, 2], [3, 4, 5]]


@pytest.fixture(params=["cpu", "sim"])
def device(request):
    return ferry.open("cpu") if request.param == "cpu" else ferry.sim.new_device()


def test_making_and_reading(device):
    array = np.array(ROWS, np.float32)
    x = ferry.asarray(array, device=device)
    array[:] = -1  # The tensor is a copy.
    assert (x.shape, x.ndim, x.size, len(x), x.device) == ((2, 3), 2, 6, 2, device)
    assert x.dtype == "float32" and x.dtype == ferry.float32 and x.dtype == np.float32
    assert x.tolist() == x.numpy().tolist() == np.asarray(x).tolist() == ROWS
    assert (x[1, 2].item(), float(x[0, 1])) == (5, 1)
    assert x.to_device("cpu").device == ferry.host()

    assert ferry.zeros(2, device=device).dtype == "float64"
    assert ferry.ones_like(x).tolist() == [[1, 1, 1], [1, 1, 1]]
    assert ferry.full((1, 2), 7, "int16", device=device).tolist() == [[7, 7]]
    assert ferry.arange(1, 8, 3, device=device).tolist() == [1, 4, 7]
    assert ferry.linspace(0, 1, 3, device=device).tolist() == [0, 0.5, 1]
    assert ferry.eye(2, device=device).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ferry.UninitializedError):
        ferry.empty(2, device=device).numpy()


def test_operators(device):
    x = ferry.asarray(ROWS, "float32", device=device)
    y = (x * 2 + 1) / ferry.asarray([1, 2, 4], "float32")
    x += 10  # This does not reach the earlier result.
    assert (y.dtype, y.device) == ("float32", device)
    assert y.tolist() == [[1, 1.5, 1.25], [7, 4.5, 2.75]]
    assert ((x - 10) @ (x - 10).T).tolist() == [[5, 14], [14, 50]]
    assert ((x > 10) & (x != 14)).tolist() == [[False, True, True], [True, False, True]]

    n = ferry.asarray([-7, 7, 100], "int8", device=device)
    assert ((n // 2).tolist(), (n % 3).tolist()) == ([-4, 3, 50], [2, 1, 1])
    assert ((n + n).tolist(), (n + n).dtype, (n / 2).dtype) == ([-14, 14, -56], "int8", "float64")
    assert ferry.asarray([-1.9, 1e9], device=device).astype("int8").tolist() == [-1, 127]
    with pytest.raises(ferry.InvalidShapeError):
        (x + x.T).numpy()


def test_operations(device):
    x = ferry.asarray(ROWS, "float32", device=device)
    assert (x.sum().item(), x.mean(axis=0).tolist()) == (15, [1.5, 2.5, 3.5])
    assert ferry.max(x, axis=1, keepdims=True).tolist() == [[2], [5]]
    assert ferry.argmin(-x, axis=1).tolist() == [2, 2]
    assert ferry.var(x, axis=1, correction=1).tolist() == pytest.approx([1, 1])
    assert ferry.prod(x + 1).item() == 720
    assert ferry.cumulative_sum(x, axis=1).tolist() == [[0, 1, 3], [3, 7, 12]]
    assert ferry.where(x < 3, x, -1).tolist() == [[0, 1, 2], [-1, -1, -1]]
    assert ferry.concat([x[1], x[0, :1]]).tolist() == [3, 4, 5, 0]
    assert ferry.take(x, [2, 0], axis=1).tolist() == [[2, 0], [5, 3]]

    out = ferry.empty_like(x)
    assert ferry.multiply(x, x, out=out, stream=device.new_stream()) is out
    assert out.tolist() == [[0, 1, 4], [9, 16, 25]]

    ops = ferry.ops
    weights = ferry.asarray([[1, -1], [1, -1], [1, 1]], "float32")
    assert ops.linear(x, weights, activation="relu").tolist() == [[3, 1], [12, 0]]
    assert ops.gemm(x, x, transpose_b=True, alpha=2).tolist() == [[10, 28], [28, 100]]
    assert ops.softmax(x)[1].tolist() == pytest.approx([0.09003, 0.24473, 0.66524], abs=1e-4)
    image, window = x.reshape(1, 1, 2, 3), ferry.ones((1, 1, 2, 2), "float32")
    assert ops.convolution(image, window).tolist() == [[[[8, 12]]]]
    assert ops.max_pool(image, 2, stride=1).tolist() == [[[[4, 5]]]]
    assert ops.uniform(4, 1, device=device).tolist() == ops.uniform(4, 1).tolist()
    ops.sgd(ferry.ones_like(x), x, ferry.zeros_like(x), 0.5)
    assert x[0].tolist() == [-0.5, 0.5, 1.5]


def test_views(device):
    x = ferry.arange(12, dtype="int32", device=device).reshape(-1, 4)
    before = x.copy()
    x[1:, ::2] = -1
    x.T[3] += 100
    assert x.tolist() == [[0, 1, 2, 103], [-1, 5, -1, 107], [-1, 9, -1, 111]]
    assert before[..., None, 1].tolist() == [[1], [5], [9]]
    assert before[::-1, 0].tolist() == before[[2, 1, 0], 0].tolist() == [8, 4, 0]
    assert before[before > 9].tolist() == [10, 11]
    with before[:, 1].read_write() as access:
        access.numpy()[:] = 0
    assert before.sum(axis=0).tolist() == [12, 0, 18, 21]
    with pytest.raises(IndexError):
        x[3]


def test_a_graph(device):
    x, rate = ferry.zeros(2, device=device), ferry.full((), 0.5)
    goal, calls = ferry.asarray([8.0, 16.0]), []

    def step():
        calls.append(None)
        x[...] += (goal - x) * rate

    graph = ferry.Graph.capture(device.new_stream(), step)
    assert x.tolist() == [0, 0]
    graph.launch()
    rate[...] = 0.25
    graph.launch()
    assert (x.tolist(), len(calls)) == ([5, 10], 1)
    with pytest.raises(ferry.InvalidArgumentError):
        ferry.Graph.capture(device, lambda: (x + 1).numpy())


def test_a_budget():
    device = ferry.sim.new_device()
    device.set_memory_budget("1M")
    assert device.memory_budget == 1 << 20
    array = np.arange(1 << 20, dtype=np.float32).reshape(1024, 1024)  # Four times the budget.
    y = ferry.asarray(array, device=device) * 2 + 1
    assert y.device == device and np.array_equal(y.numpy(), array * 2 + 1)
    assert 0 < device.stats().peak_bytes <= 1 << 20
    with pytest.raises(ferry.OutOfMemoryError):
        y.read(device)
    device.set_memory_budget(None)
    assert device.memory_budget is None


def test_a_fault():
    device = ferry.sim.new_device()
    ferry.sim.fail_nth(device, 1, "enqueue")
    with pytest.raises(ferry.DeviceError):
        ferry.ones(2, device=device).numpy()
    assert ferry.ones(2, device=device).tolist() == [1, 1]
    assert ferry.sim.calls(device, "enqueue") > 0


def test_files(device, tmp_path):
    x = ferry.asarray(ROWS, "float32", device=device)
    ferry.save_npz(tmp_path / "ours.npz", {"turned": x.T}, compressed=True)
    with np.load(tmp_path / "ours.npz") as arrays:
        assert arrays["turned"].tolist() == [[0, 3], [1, 4], [2, 5]]
    np.savez(tmp_path / "theirs.npz", rows=np.array(ROWS))
    assert ferry.load_npz(tmp_path / "theirs.npz")["rows"].tolist() == ROWS

    ferry.save_safetensors(tmp_path / "model.safetensors", {"last": x[:, 2]}, {"step": "1"})
    tensors, metadata = ferry.load_safetensors(tmp_path, copy=True)
    (tmp_path / "model.safetensors").write_bytes(b"")
    assert (tensors["last"].tolist(), metadata) == ([2, 5], {"step": "1"})
    with pytest.raises(FileNotFoundError):
        ferry.load_npy(tmp_path / "missing.npy")


# `pickle.dumps([x, x.device], 4)` in release 0.2, for an int16 tensor named "x" on "sim:3".
PICKLE = (
    b"\x80\x04\x95\x8c\x00\x00\x00\x00\x00\x00\x00]\x94(\x8c\x0fferry._pickl"
    b"ing\x94\x8c\ttensor_v1\x94\x93\x94(\x8c\x08builtin"
    b"s\x94\x8c\tbytearray\x94\x93\x94C\x0c\x01\x00\xfe\xff\x03\x00\x04\x00\x05\x00"
    b"X\x02\x94\x85\x94R\x94\x8c\x05int16\x94K\x02K\x03\x86\x94\x8c\x01x\x94\x8c\x05s"
    b"im:3\x94t\x94R\x94h\x01\x8c\tdevice_v1\x94\x93\x94\x8c\x05s"
    b"im:3\x94\x85\x94R\x94e."
)


def test_pickles():
    x, device = pickle.loads(PICKLE)
    assert (x.tolist(), x.dtype, x.name) == ([[1, -2, 3], [4, 5, 600]], "int16", "x")
    assert x.device == device == ferry.open("sim:3")
    for other in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        other[0] = 0
        assert (other.sum().item(), x.sum().item()) == (609, 611)
