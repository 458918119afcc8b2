import ferry
import pytest


@pytest.fixture(params=["cpu", "sim", "cuda"])
def device(request):
    if request.param == "sim":
        return ferry.sim.new_device(max_delay=20e-6)
    try:
        return ferry.open(request.param)
    except ferry.NoDeviceError as error:
        pytest.skip(str(error))


@pytest.fixture
def own_sim():
    return ferry.sim.new_device()
