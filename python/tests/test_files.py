"""Ferry's readers and writers against NumPy's and safetensors' own."""

import errno
import json
import os
import pickle
import subprocess
import sys

import ferry
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

TYPES = "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8".split()
SHAPES = [(), (0,), (3, 0, 2), (5,), (2, 3, 4)]


def sample(dtype, shape):
    numbers = np.random.default_rng(1).uniform(0, 100, shape)
    return np.asarray(numbers + 2j * numbers if np.dtype(dtype).kind == "c" else numbers, dtype)


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype.name) == (expected.shape, expected.dtype.name)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("code", [*TYPES, "c16", "f16", "c32"])
def test_npy_in_every_form(tmp_path, code):
    for shape in SHAPES:
        for byte_order, order, version in [
            ("<", "C", 1),
            (">", "F", 2),
            ("<", "F", 3),
            (">", "C", 1),
        ]:
            array = np.asarray(sample(byte_order + code, shape), order=order)
            with open(tmp_path / "in.npy", "wb") as file:
                np.lib.format.write_array(file, array, (version, 0))
            x = ferry.load_npy(tmp_path / "in.npy")
            if code not in ("f16", "c32"):  # DLPack has no long double.
                assert_same(np.from_dlpack(x), array)
            ferry.save_npy(tmp_path / "out.npy", x)
            assert_same(np.load(tmp_path / "out.npy"), array)


@pytest.mark.parametrize(
    ("array", "cause"), [(np.array([{}]), "pickled"), (np.zeros(1, "i4,f4"), "records")]
)
def test_npy_of_other_things_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(OSError, match=f"x.npy.*{cause}"):
        ferry.load_npy(tmp_path / "x.npy")


@pytest.mark.parametrize("padding", [0, 3])
def test_safetensors_both_ways(tmp_path, padding):
    arrays = {f"{code} {shape} é": sample(code, shape) for code in TYPES for shape in SHAPES}
    raw = safetensors.numpy.save(arrays, {"key": "välue"})
    end = 8 + int.from_bytes(raw[:8], "little")
    length = (end - 8 + padding).to_bytes(8, "little")
    (tmp_path / "in").write_bytes(length + raw[8:end] + b" " * padding + raw[end:])

    tensors, metadata = ferry.load_safetensors(tmp_path / "in")
    ferry.save_safetensors(tmp_path / "out", tensors, metadata)
    with safetensors.safe_open(tmp_path / "out", "numpy") as saved:
        assert saved.metadata() == {"key": "välue"}
        assert sorted(saved.keys()) == sorted(arrays)
        for name, array in arrays.items():
            assert_same(np.from_dlpack(tensors[name]), array)
            assert_same(saved.get_tensor(name), array)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_safetensors_carries_small_floats(tmp_path, name):
    raw = safetensors.numpy.save({"x": sample(getattr(ml_dtypes, name), (2, 3))})
    (tmp_path / "in").write_bytes(raw)
    tensors, _ = ferry.load_safetensors(tmp_path / "in")
    assert tensors["x"].dtype == name
    ferry.save_safetensors(tmp_path / "out", tensors)
    assert safetensors.deserialize((tmp_path / "out").read_bytes()) == safetensors.deserialize(raw)


@pytest.mark.parametrize(("code", "values", "shape"), [("F4", 12, (2, 6)), ("F6_E2M3", 8, (2, 2))])
def test_safetensors_packs_sub_byte_floats(tmp_path, code, values, shape):
    header = json.dumps({"x": {"dtype": code, "shape": [2, values], "data_offsets": [0, 12]}})
    raw = len(header).to_bytes(8, "little") + header.encode() + bytes(range(12))
    (tmp_path / "in").write_bytes(raw)
    tensors, _ = ferry.load_safetensors(tmp_path / "in")
    assert tensors["x"].shape == shape
    ferry.save_safetensors(tmp_path / "out", tensors)
    assert safetensors.deserialize((tmp_path / "out").read_bytes()) == safetensors.deserialize(raw)


@pytest.mark.parametrize("compressed", [False, True])
def test_npz_both_ways(tmp_path, compressed):
    arrays = {f"{code} {shape} é": sample(code, shape) for code in TYPES for shape in SHAPES}
    (np.savez_compressed if compressed else np.savez)(tmp_path / "in.npz", **arrays)
    tensors = ferry.load_npz(tmp_path / "in.npz")
    more = {"view": ferry.arange(6, device="sim:0").reshape(2, 3).T * 2, "array": np.eye(2)[::-1]}
    ferry.save_npz(tmp_path / "out.npz", tensors | more, compressed=compressed)
    with np.load(tmp_path / "out.npz") as saved:
        for name, array in (arrays | more).items():
            assert_same(saved[name], np.asarray(array))


def test_npz_has_a_limit(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros(1 << 20, np.uint8))
    with pytest.raises(ferry.IoError, match="max_unpacked_bytes"):
        ferry.load_npz(tmp_path / "x.npz", max_unpacked_bytes="512K")
    assert ferry.load_npz(tmp_path / "x.npz", max_unpacked_bytes="2M")["x"].size == 1 << 20


def test_a_folder_of_shards(tmp_path):
    shards = {name: f"model-0000{i + 1}-of-00002.safetensors" for i, name in enumerate("ab")}
    for name, file in shards.items():
        safetensors.numpy.save_file({name: np.full(2, ord(name))}, tmp_path / file)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 32}, "weight_map": shards}))
    for path in (tmp_path, index):
        tensors, _ = ferry.load_safetensors(path)
        assert {name: x.tolist() for name, x in tensors.items()} == {"a": [97] * 2, "b": [98] * 2}


def test_a_copy_outlives_a_rewrite_in_place(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(1 << 20))
    x = ferry.load_npy(tmp_path / "x.npy", copy=True)
    np.save(tmp_path / "x.npy", np.zeros(1))
    assert x.sum().item() == 1 << 20


def test_the_systems_errors_are_pythons_too(tmp_path):
    for load in (ferry.load_npy, ferry.load_npz, ferry.load_safetensors):
        with pytest.raises(FileNotFoundError, match="cannot load .*absent") as caught:
            load(tmp_path / "absent")
        assert isinstance(caught.value, ferry.IoError)
        assert (caught.value.errno, caught.value.filename) == (
            errno.ENOENT,
            str(tmp_path / "absent"),
        )
    with pytest.raises(IsADirectoryError):
        ferry.load_npy(tmp_path)
    with pytest.raises(FileNotFoundError):
        ferry.save_npy(tmp_path / "absent" / "x.npy", ferry.ones(1))


def test_a_latin_1_file_name(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.npy")
    np.save(path, np.ones(1))
    x = ferry.load_npy(path)
    assert x.name.endswith(path.name) and "caf" in repr(x)
    assert pickle.loads(pickle.dumps(x)).name == x.name


def test_names_are_utf_8_in_every_locale(tmp_path):
    safetensors.numpy.save_file({"é": np.ones(1)}, tmp_path / "x")
    code = "import ferry; print(ascii(list(ferry.load_safetensors('x')[0])))"
    in_ascii = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=in_ascii)
    assert printed.strip().decode() == ascii(["é"])
