"""Sharing with PyTorch, CuPy and JAX. It needs a GPU."""

import os

import ferry
import numpy as np
import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
SOURCE = "__global__ void add(int* x, int n) { x[blockIdx.x * blockDim.x + threadIdx.x] += n; }"


@pytest.fixture
def gpu():
    try:
        device = ferry.open("cuda:0")
    except ferry.NoDeviceError as error:
        pytest.skip(str(error))
    yield device
    device.set_memory_budget(None)


def test_each_library_takes_its_turn(gpu):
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


def test_arrays_of_four_times_the_budget_reach_pytorch(gpu):
    torch = pytest.importorskip("torch")
    a, b = np.random.default_rng(1).standard_normal((2, 16384, 4096), np.float32)
    gpu.set_memory_budget("64M")
    before = gpu.stats()

    x, y = (ferry.asarray(array, device="cuda:0", copy=False) for array in (a, b))
    z = ferry.tanh(x * y + 1) * 2
    z -= z.mean(axis=0)
    scores = z @ y[:256].T
    large, small = torch.from_dlpack(z), torch.from_dlpack(scores.max(axis=1))

    assert x.nbytes == 4 * gpu.memory_budget and small.is_cuda
    assert gpu.stats().bytes_in - before.bytes_in >= 2 * x.nbytes
    assert gpu.stats().peak_bytes <= max(before.peak_bytes, gpu.memory_budget)
    p, q = torch.from_numpy(a).cuda().double(), torch.from_numpy(b).cuda().double()
    expected = torch.tanh(p * q + 1) * 2
    expected -= expected.mean(0)
    torch.testing.assert_close(large.cuda().double(), expected, rtol=0, atol=1e-5)
    torch.testing.assert_close(small.double(), (expected @ q[:256].T).amax(1), rtol=1e-4, atol=0)


def test_pytorchs_views_and_small_types(gpu):
    torch = pytest.importorskip("torch")
    made = torch.arange(12, device="cuda", dtype=torch.bfloat16).reshape(3, 4)
    copied, shared = ferry.asarray(made.T), ferry.asarray(made[:, ::2], copy=False)
    shared += 1
    shared.write_back()
    assert copied.device == shared.device == gpu and made[0].tolist() == [1, 1, 3, 3]
    assert torch.from_dlpack((copied * 2).T[1]).tolist() == [8, 10, 12, 14]
    packed = torch.arange(4, dtype=torch.uint8, device="cuda").view(torch.float4_e2m1fn_x2)
    again = torch.from_dlpack(ferry.asarray(packed))
    assert again.dtype == packed.dtype and again.view(torch.uint8).tolist() == [0, 1, 2, 3]
