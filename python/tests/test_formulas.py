"""Operators fuse, and yet each result has the value that it would have had at once."""

import operator
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ferry
import numpy as np
import pytest
from drawing import assert_agrees, cases, pick


def kernels(device, work):
    before = ferry.sim.calls(device, "enqueue")
    kept = work()
    device.synchronize()
    del kept
    return ferry.sim.calls(device, "enqueue") - before


def test_a_formula_is_one_kernel_and_has_no_temporaries(own_sim):
    a, b, c = (ferry.full(1024, i, "float32", device=own_sim) for i in (1, 2, 3))
    one = kernels(own_sim, lambda: -a)
    assert one > 0
    assert kernels(own_sim, lambda: ferry.tanh(a * b + c) * 2) == one
    assert own_sim.stats().peak_bytes == 4 * a.nbytes
    assert kernels(own_sim, lambda: ferry.add(a * b, c, out=c)) == one
    assert kernels(own_sim, lambda: ((a - b) ** 2).sum()) == kernels(own_sim, a.sum)
    assert kernels(own_sim, lambda: (a * b) is None) == 0

    def decay():
        nonlocal a
        a -= 0.5 * (b + 0.5 * a)
        a[...] = a * a

    # From 3.14 on, a temporary cannot be told from a variable, and so is computed first.
    assert kernels(own_sim, decay) == (2 if sys.version_info < (3, 14) else 4) * one
    assert a[0].item() == 0.0625


def test_a_result_that_is_used_again_is_kept(own_sim):
    x = ferry.ones(1024, device=own_sim)
    y = ferry.exp(x)
    sums = [y.sum() for _ in range(3)]
    assert kernels(own_sim, y.compute) == 0
    assert [round(total.item()) for total in sums] == [2784] * 3


def test_a_long_loop_keeps_few_tensors_alive(own_sim):
    total = ferry.zeros(1024, device=own_sim)
    for i in range(2000):
        total = total * 1 + ferry.full(1024, i, "float64", device=own_sim)
    assert total[7].item() == 1999000
    assert own_sim.stats().peak_bytes <= 16 * total.nbytes


def with_access(x):
    with x.read_write() as access:
        access.numpy()[:] = 9


def with_acquire(x):
    with ferry.acquire("cpu", ferry.write_only(x[1:])) as [access]:
        access.numpy()[:] = 9


@pytest.mark.parametrize(
    "write",
    [
        with_access,
        with_acquire,
        lambda x: x.__setitem__(1, 9),
        lambda x: operator.imul(x.T[1:], 9),
        lambda x: ferry.exp(x, out=x),
        lambda x: ferry.ops.softmax(x, out=x),
        lambda x: ferry.ops.scal(9, x),
        lambda x: ferry.ops.sgd(x.copy(), x, x.copy(), 1),
        lambda x: x.discard(),
    ],
)
def test_no_later_write_changes_a_result(device, write):
    x = ferry.arange(3.0, device=device)
    y, element = x * 2, x[1]
    z = y + x
    write(x)
    assert (y.tolist(), z.tolist(), element.item()) == ([0, 2, 4], [0, 3, 6], 1)


def test_nor_does_a_write_to_a_numpy_array(device):
    array = np.arange(3.0)
    x = ferry.asarray(array, device=device)
    results = [x * 2, x + array, ferry.from_dlpack(array) * 2]
    first, second = ferry.from_dlpack(array), ferry.from_dlpack(array[1:])
    results.append(first * 2)
    second[...] = 9
    del first, second
    array[:] = 9
    assert [result.tolist() for result in results] == [[0, 2, 4]] * 4


def test_a_formula_does_not_slip_under_an_open_write():
    x = ferry.zeros(3)
    with x.read_write(), pytest.raises(ferry.AccessConflictError):
        x + 1
    assert (x + 1).tolist() == [1, 1, 1]


def test_a_formula_of_unwritten_elements_stays_an_error():
    x = ferry.empty(3)
    y = x + 1
    x[...] = 1
    with pytest.raises(ferry.UninitializedError):
        y.numpy()
    assert "uninitialised" in repr(y)


def test_a_fault_while_saving_a_result_loses_nothing(own_sim):
    x = ferry.arange(3, device=own_sim)
    y = x + 1
    ferry.sim.fail_nth(own_sim, 1, "enqueue")
    with pytest.raises(ferry.DeviceError):
        x[...] = 7
    x[0] = 7
    assert (x.tolist(), y.tolist()) == ([7, 1, 2], [1, 2, 3])


def test_any_order_of_formulas_and_writes(device):
    for rng in cases(device, 100):
        arrays = [rng.integers(0, 9, 6) for _ in range(3)]
        tensors = [ferry.asarray(x, device=pick(rng, [device, "cpu"])) for x in arrays]
        for _ in range(40):
            i, j, k = rng.integers(len(arrays), size=3)
            step = rng.integers(6)
            for xs in (arrays, tensors):
                if step < 2:
                    xs.append(xs[i] * xs[j] + xs[k])
                elif step == 2:
                    xs[i] += xs[j] - xs[i] * 3
                elif step == 3:
                    xs[i][1:] = xs[j][:-1] ^ xs[k][2]
                elif step == 4:
                    xs[i] = xs[j][...]
                else:
                    xs[i] = xs[j] - xs[k].sum()
        for tensor, array in zip(tensors, arrays, strict=True):
            assert_agrees(tensor, array)


def test_another_threads_write_does_not_change_a_result(device):
    x = ferry.zeros(1 << 12, "int64", device=device)
    is_done = threading.Event()

    def write():
        while not is_done.is_set():
            ferry.add(x, 1, out=x)
            device.synchronize()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(300):
            y = x * 2
            assert y.max().item() == y[0].item()
    finally:
        is_done.set()
        writer.join()


def test_a_result_is_made_where_its_inputs_are(own_sim):
    x, on_host = ferry.from_dlpack(np.ones(1024)), ferry.ones(1024)
    assert (x + 1).device == ferry.host()
    x.prefetch(own_sim)
    assert (on_host + x).is_current(own_sim) and x.sum().device == own_sim
    assert ferry.add(x, 1, stream="cpu").device == ferry.host()
    assert ferry.exp(on_host, stream=own_sim.new_stream()).device == own_sim
    own_sim.set_memory_budget(0)
    assert x.device == own_sim and not x.is_current(own_sim)
    x.drop(own_sim)
    assert x.device == ferry.host() and x.to_device("cpu") is x


def test_arrays_of_four_times_the_budget(own_sim):
    own_sim.set_memory_budget("1M")
    a, b = np.random.default_rng(1).random((2, 1024, 1024), np.float32)
    x, y = ferry.asarray(a, device=own_sim), ferry.asarray(b, device=own_sim, copy=False)
    z = ferry.tanh(x * y + 1) * 2
    result = ferry.ops.softmax((z - z.mean(0)).T.copy() @ y[:, :64])
    c = np.tanh(a * b + 1) * 2
    scores = np.exp((c - c.mean(0, dtype=float)).T @ b[:, :64])
    np.testing.assert_allclose(result, scores / scores.sum(1, keepdims=True), rtol=2e-3)
    assert (
        result.device == own_sim and own_sim.stats().peak_bytes <= own_sim.memory_budget == 1 << 20
    )


def test_an_array_is_free_once_its_tensor_has_gone():
    slow = ferry.ones(3, device=ferry.sim.new_device(max_delay=0.02))
    array = np.zeros(3)
    x = ferry.from_dlpack(array)
    with x.read() as ended:
        y = x + slow
    del x
    array[:] = 99
    assert y.tolist() == [1, 1, 1] and "ended" in repr(ended)


def test_two_threads_may_compute_one_result():
    with ThreadPoolExecutor(1) as pool:
        for _ in range(1000):
            x = ferry.ones(8)
            y = x + 1
            computed = pool.submit(y.compute)
            time.sleep(0)
            x.discard()
            assert computed.result()[0].item() == 2


def test_a_new_result_takes_no_storage_that_is_still_in_use(own_sim):
    x = ferry.ones(4, device=own_sim)
    view, exported, formula = (x + 1)[:], np.from_dlpack(x + 2), (x + 3).compute() * 1
    with (x + 4).read() as access:
        retained = access.numpy()
    del access
    for _ in range(20):
        assert (x * 9).sum().item() == (x * 9).compute()[0].item() * 4 == 36
    assert [y[0].item() for y in (view, exported, formula, retained)] == [2, 3, 4, 5]
    del x, view, exported, formula, retained
    assert own_sim.stats().allocated_bytes == 0


def test_nothing_is_deferred_while_cpp_has_a_handle(own_sim):
    x = ferry.ones(4, device=own_sim)
    before = x + 1
    handle = ferry._ferry._lend(x)  # As ferry/python/tensor.h does.
    assert kernels(own_sim, before.compute) == 0
    assert kernels(own_sim, lambda: (x + 1) is None) > 0
    same = ferry._ferry._adopt(handle)
    del handle
    assert kernels(own_sim, lambda: (x + 1) is None) == 0
    after = x + 1
    same[...] = 5
    assert (after.tolist(), x.tolist(), same.device) == ([2] * 4, [5] * 4, own_sim)
