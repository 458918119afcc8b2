"""A user's script, as the first release describes it."""

import ferry
import numpy as np
import pytest


def test_the_script(tmp_path):
    device = ferry.open("sim:7")
    stream = device.new_stream()
    x = ferry.from_dlpack(np.arange(6, dtype=np.float32).reshape(3, 2))
    y = ferry.Tensor((3, 2), dtype="float32", name="y")
    with ferry.acquire(ferry.host(), ferry.read(x), ferry.write_only(y)) as (source, target):
        target.numpy()[:] = source.numpy() * 2

    y.prefetch(stream)
    with y[1:].read_write(stream) as access:
        assert access.address != 0
    stream.record().synchronize()
    y.drop(device)
    assert (device.stats().bytes_in, device.stats().bytes_out) == (24, 16)

    ferry.save_npy(tmp_path / "y.npy", y.clone().reshape(6))
    ferry.save_safetensors(tmp_path / "y", {"y": ferry.load_npy(tmp_path / "y.npy")})
    tensors, metadata = ferry.load_safetensors(tmp_path / "y")
    assert (np.from_dlpack(tensors["y"]).tolist(), metadata) == ([0, 2, 4, 6, 8, 10], {})

    y.discard()
    with pytest.raises(ferry.UninitializedError):
        y.read()
    assert "native" in [backend.name for backend in ferry.backends()]
