"""One tensor among four libraries. It needs a GPU."""

import os

import ferry
import numpy as np
import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
SOURCE = "__global__ void add(int* x, int n) { x[blockIdx.x * blockDim.x + threadIdx.x] += n; }"


def test_each_library_takes_its_turn():
    try:
        gpu = ferry.open("cuda:0")
    except ferry.NoDeviceError as error:
        pytest.skip(str(error))
    torch, cupy, jnp = (pytest.importorskip(name) for name in ("torch", "cupy", "jax.numpy"))
    add = gpu.compile(SOURCE).kernel("add")
    torch_stream, cupy_stream = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    ours = gpu.new_stream()
    x = ferry.from_dlpack(np.zeros(1 << 22, np.int32))
    before = gpu.stats()

    for turn in (1, 2):  # The first turn's compilations would hide a missing wait.
        with x.read_write() as access:
            access.numpy()[:] += 1
        ferry.launch(ours, add, x.size // 256, 256, ferry.read_write(x), 10)
        with (
            torch.cuda.stream(torch_stream),
            x.read_write(gpu.borrow_stream(torch_stream)) as access,
        ):
            torch.cuda._sleep(100_000_000)
            torch.from_dlpack(access).add_(100)
        with cupy_stream, x.read_write(gpu.borrow_stream(cupy_stream)) as access:
            cupy.from_dlpack(access)[:] += 1000
        # On a stream that Ferry is told of only through DLPack.
        with torch.cuda.stream(torch_stream), x.read_write(gpu) as access:
            shared = torch.from_dlpack(access)
            torch.cuda._sleep(100_000_000)
            shared.add_(10000)
        ferry.launch(ours, add, x.size // 256, 256, ferry.read_write(x), 100000)
        with x.read(gpu) as access:
            assert bool((jnp.from_dlpack(access) == 111111 * turn).all())

    assert gpu.stats().bytes_in - before.bytes_in == 2 * x.nbytes
    assert gpu.stats().bytes_out - before.bytes_out == x.nbytes
    assert int(cupy.from_dlpack(x).min()) == 222222

    with torch.cuda.stream(torch_stream):
        made = torch.zeros(256, dtype=torch.int32, device="cuda")
        torch.cuda._sleep(100_000_000)
        y = ferry.from_dlpack(made.add_(1))
    ferry.launch(ours, add, 1, 256, ferry.read_write(y), 1)
    y.write_back()
    assert made.tolist() == [2] * 256
