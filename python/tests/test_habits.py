"""What a user of NumPy tries without reading the manual."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import ferry
import ml_dtypes
import numpy as np
import pytest
from drawing import assert_agrees


def test_numpy_takes_tensors(device):
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    x = ferry.asarray(array, device=device)
    assert np.array_equal(x, array) and np.allclose(x.T, array.T)
    assert np.asarray(x, np.int8).dtype == np.int8 and x.dtype == np.float32 != x.astype(int).dtype
    assert isinstance(array + x, ferry.Tensor) and isinstance(np.tanh(x), ferry.Tensor)
    assert np.array_equal(np.arctan(x), np.arctan(array))
    own = x.numpy()
    own += x
    x[...] = 0
    assert type(own) is np.ndarray and np.array_equal(own, 2 * array)


def test_a_second_conversion_moves_nothing(own_sim):
    x = ferry.ones(100, device=own_sim)
    assert x.numpy().sum() == np.asarray(x).sum() == 100
    assert own_sim.stats().bytes_out == x.nbytes


def test_python_takes_tensors():
    x = ferry.asarray([[1, 2], [3, -4]], "int8")
    assert (len(x), x.ndim, [row.tolist() for row in x]) == (2, 2, [[1, 2], [3, -4]])
    assert (int(x[1, 1]), float(x.mean()), f"{x.mean():.2f}", "abc"[x[0, 1]]) == (
        -4,
        0.5,
        "0.50",
        "c",
    )
    assert round(x.mean() / 3, 2) == 0.17 and [y.item() for y in divmod(x[1, 1], 3)] == [-2, 2]
    assert ferry.linspace(-3, 3, 5, dtype="int32").tolist() == [-3, -2, 0, 1, 3]
    assert 3 in x and 5 not in x and x[0, 0] and not x[0, 0] > 1
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x == x)
    with pytest.raises(ValueError, match="one element"):
        x.item()
    with pytest.raises(TypeError, match="rank 0"):
        len(x[0, 0])


def test_tensors_of_the_first_release_keep_their_identity():
    a, b, c = ferry.Tensor(3), ferry.from_dlpack(np.zeros(3)), ferry.Tensor((1,))
    others = [None, ferry.Tensor(4), ferry.Tensor(3, "complex64"), c, b, a]
    assert a and b and c and a == a and a != b and others.index(a) == 5 and {a: 1, b: 2}[b] == 2
    assert isinstance(a.dtype, str) and {"float32": 1}[a.dtype] == 1
    names = {}
    exec("from ferry import *", names)
    assert "Tensor" in names and not {"sum", "bool", "zeros"} & set(names)


def test_creation(device):
    for name, arguments in [
        ("zeros", [(2, 3)]),
        ("ones", [3, np.bool_]),
        ("full", [(2, 2), 7]),
        ("full", [(2, 2), [0.5, 1], "f4"]),
        ("arange", [5]),
        ("arange", [7, -3, -3]),
        ("arange", [0, 1, 0.3]),
        ("linspace", [-1, 2, 7]),
        ("linspace", [-3, 3, 1]),
        ("eye", [3, 4, 1]),
        ("zeros_like", [np.ones((2, 0), "u2")]),
        ("full_like", [np.ones(2, "i2"), 3.7]),
        ("asarray", [np.arange(6, dtype=">i4")[::-2], "i4"]),
        ("asarray", [[[True], [False]]]),
    ]:
        made = getattr(ferry, name)(*arguments, device=device)
        assert_agrees(made, getattr(np, name)(*arguments), name, scale=1)
        assert made.device == device


def test_asarray_shares_only_if_asked():
    array = np.zeros((4, 4))
    copied, shared = ferry.asarray(array), ferry.asarray(array.T[::2], copy=False)
    copied[...], shared[...] = 1, 2
    assert array.sum(0).tolist() == [8, 0, 8, 0]
    assert ferry.asarray(copied) is copied and ferry.asarray(copied, copy=True) is not copied
    for given in ([1], array[::-1]):
        with pytest.raises(ValueError, match="copy"):
            ferry.asarray(given, copy=False)
    with pytest.raises(TypeError, match="numbers"):
        ferry.asarray(["text"])


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_small_floats_reach_numpy_and_back(device, name):
    array = np.array([[0.5, -3], [12, 1]], getattr(ml_dtypes, name))
    for x in (ferry.asarray(array, device=device), ferry.from_dlpack(array)):
        assert x.dtype == name == np.asarray(x.T).dtype.name
        assert x.astype("float32").astype(array.dtype).numpy().tobytes() == array.tobytes()
        with x.read() as access:
            assert access.numpy()[0, 1] == x[0, 1].item() == -3


def test_without_ml_dtypes_the_error_names_it(monkeypatch):
    x = ferry.ones(2, "bfloat16")
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ferry.UnsupportedError, match="ml_dtypes"):
        x.numpy()
    assert "ml_dtypes" in repr(x)
    assert pickle.loads(pickle.dumps(x)).astype(float).tolist() == [1, 1]


def test_copies_and_pickles(device):
    x = ferry.arange(6, device=device).reshape(2, 3).T
    copies = [copy.copy(x), copy.deepcopy([x])[0], pickle.loads(pickle.dumps(x + 0))]
    x[...] = 0
    assert [y.tolist() for y in copies] == [[[0, 3], [1, 4], [2, 5]]] * 3
    assert copies[1].device == device


def test_a_stored_pickle_opens_on_a_machine_without_its_device():
    stored = b"cferry._pickling\ntensor_v1\n(C\x04\x01\x00\xfe\xffVint16\n(I2\ntVx\nVtpu:0\ntR."
    x = pickle.loads(stored)
    assert (x.tolist(), x.name, x.device) == ([1, -2], "x", ferry.host())


def test_spawned_workers():
    x = ferry.arange(4, device="sim:2")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        y = pool.submit(np.square, x * 2).result()
        assert (y.tolist(), y.device) == ([0, 4, 16, 36], x.device)
        assert pool.submit(copy.copy, x.device).result() == x.device
        with pytest.raises(FileNotFoundError, match="absent"):
            pool.submit(eval, "__import__('ferry').load_npy('absent')").result()


def test_reprs(own_sim):
    assert repr(ferry.asarray([1, 2]) * 2) == "<ferry.Tensor int64 [2] on native:0: [2, 4]>"
    assert (
        repr(ferry.Tensor(2, name="w"))
        == "<ferry.Tensor 'w' float32 [2] on native:0, uninitialised>"
    )
    large = ferry.arange(1 << 20, device=own_sim).reshape(4, 512, 512)
    shown = repr(large)
    assert own_sim.stats().bytes_out < 2000
    assert np.array2string(large.numpy(), separator=", ") in shown
    for thing in (own_sim.stats(), own_sim.new_stream(), ferry.backends()[0], large.read()):
        assert " at 0x" not in repr(thing)


def test_names_stand_for_devices_and_sizes():
    x = ferry.ones(4)
    with ferry.acquire("sim:0", ferry.read_write(x)), pytest.raises(ferry.NoDeviceError):
        x.prefetch("tpu")
    assert x.is_current("sim:0") and not x.is_current("cpu") and ferry.open("cpu") == ferry.host()
    x.drop("sim:0")
    assert ferry.sim.new_device(memory_bytes="256M").hardware.memory_bytes == 256 << 20


def test_an_access_to_a_view_is_writable():
    x = ferry.Tensor((2, 3), np.bool_)
    x[...] = False
    with x.T[1:].read_write() as access:
        assert access.strides == (1, 3)
        np.asarray(access)[0] = True
    assert x.sum(0).tolist() == [0, 2, 0]


def test_importing_needs_no_numpy():
    code = "import ferry, sys; print(ferry.__version__[0].isdigit(), 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True False\n"


def test_strict_mypy_takes_a_script(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(
        "import ferry\nimport numpy as np\n"
        "x: ferry.Tensor = ferry.tanh(2 * ferry.zeros((2, 3), ferry.float32, device='cpu').T + 1)\n"
        "x[0] = ferry.ops.softmax(x @ x.T)[0, :2].sum(axis=0)\n"
        "print(np.from_dlpack(x), np.asarray(x), x.dtype.itemsize, ferry.__version__)\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", os.devnull, "script.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
