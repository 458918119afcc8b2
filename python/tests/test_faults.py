"""Ctrl-C, threads at exit, and sim's faults."""

import signal
import subprocess
import sys
import threading

import ferry
import numpy as np
import pytest

DAEMONS = """
import collections, threading, time, ferry, numpy as np
x = ferry.ones(1000, device="sim:0")
def repeat():
    while True:
        {work}
for _ in range(3):
    threading.Thread(target=repeat, daemon=True).start()
time.sleep(0.2)
"""


@pytest.mark.parametrize(
    "work",
    [
        "x.read().release()",
        "x.reshape(collections.UserList([10, 100]))",
        "x.read_write('sim:1')",
        "ferry.from_dlpack(np.ones(1000)).prefetch('sim:0')",
        "(x + np.ones(1000)).numpy()",
        "ferry.Graph.capture(x.device.new_stream(), lambda: time.sleep(0.001))",
    ],
)
def test_a_daemon_thread_does_not_abort_the_exit(work):
    command = [sys.executable, "-c", DAEMONS.format(work=work)]
    for _ in range(2):
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (result.returncode, result.stderr) == (0, "")


def press_ctrl_c_soon():
    main = threading.main_thread().ident
    threading.Timer(0.1, signal.pthread_kill, [main, signal.SIGINT]).start()


@pytest.fixture
def on_ctrl_c():
    """Sets the handler. A shell starts a background job with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("wait", [ferry.Tensor.read, ferry.Tensor.numpy, lambda x: x + 1, repr])
def test_ctrl_c_ends_a_wait_for_an_access(on_ctrl_c, wait):
    x = ferry.zeros(2)
    with x.read_write() as access:
        access.detach()
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            wait(x)
        access.numpy()[:] = 3
    assert x.tolist() == [3, 3]


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.item(),
        lambda x: x.device.synchronize(),
        lambda x: x.device.default_stream().synchronize(),
        lambda x: x.device.default_stream().record().synchronize(),
    ],
)
def test_ctrl_c_ends_a_wait_for_a_device(on_ctrl_c, wait):
    x = ferry.zeros(1, device=ferry.sim.new_device(max_delay=0.05))
    for _ in range(30):
        x += 1
    end = x.device.default_stream().record()
    press_ctrl_c_soon()
    with pytest.raises(KeyboardInterrupt):
        wait(x)
    assert not end.query()
    assert x.item() == 30


def test_a_handler_that_returns_lets_the_wait_go_on(on_ctrl_c):
    x = ferry.zeros(2)
    access = x.read_write()
    access.detach()

    def finish(*_):
        access.numpy()[:] = ferry.ones(2, device="sim:0") * 4
        access.release()

    on_ctrl_c(finish)
    press_ctrl_c_soon()
    assert x.tolist() == [4, 4]


def test_ctrl_c_waits_for_a_tensor_to_go(on_ctrl_c):
    slow = ferry.zeros(1, device=ferry.sim.new_device(max_delay=0.05))
    x = ferry.from_dlpack(np.ones(1))
    for _ in range(20):
        slow += 1
    y = ferry.add(x, slow, out=ferry.zeros(1), stream=slow.device) + x
    with pytest.raises(KeyboardInterrupt):
        press_ctrl_c_soon()
        del x
        threading.Event().wait(30)
    assert y.item() == 22


def test_a_handler_cannot_write_what_the_interrupted_call_reads(on_ctrl_c):
    x, out = ferry.ones(2), ferry.zeros(2)
    y = x * 2
    on_ctrl_c(lambda *_: ferry.add(x, 1, out=x))
    with out.read() as access, pytest.raises(ferry.AccessConflictError, match="handler"):
        access.detach()
        press_ctrl_c_soon()
        ferry.add(y, 0, out=out)
    assert (x.tolist(), y.tolist()) == ([1, 1], [2, 2])


@pytest.mark.parametrize("failure", ["at_once", "later"])
def test_a_fault_at_any_call_gives_an_error_or_the_right_value(failure):
    def work(device):
        x = ferry.asarray(np.arange(4.0), device=device)
        y = x * 2
        x += y
        return (x @ y).item()

    clean = ferry.sim.new_device()
    assert work(clean) == 84
    errors = 0
    for n in range(1, ferry.sim.calls(clean) + 1):
        device = ferry.sim.new_device()
        ferry.sim.fail_nth(device, n, failure=failure)
        try:
            assert work(device) == 84
        except (ferry.DeviceError, ferry.OutOfMemoryError):
            errors += 1
    assert errors > 0


def test_sim_names_what_it_does_not_know():
    for action, text in [
        (lambda: ferry.sim.calls("cpu"), "native"),
        (lambda: ferry.sim.calls("sim:0", "launch"), "enqueue"),
        (lambda: ferry.sim.fail_nth("sim:0", 1, failure="never"), "later"),
        (lambda: ferry.sim.new_device(max_delay=-1), "seconds"),
    ]:
        with pytest.raises(ferry.InvalidArgumentError, match=text):
            action()
