import pytest
from support import has_gpu

from amg.warp import select
from amg.warp.emulator import Emulator

_GPU = [pytest.mark.gpu, pytest.mark.skipif(not has_gpu(), reason="needs a GPU")]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=_GPU)])
def device(request):
    """The name of a real device, for tests of the public interface."""
    return request.param


@pytest.fixture(
    params=[
        "cpu",
        *(f"emulator-{width}" for width in (1, 4, 32)),
        *(pytest.param(f"cuda-{width}", marks=_GPU) for width in (1, 4, 32)),
    ]
)
def lanes(request):
    """The current device, at each team width, for tests of kernels on a few dozen rows."""
    name, _, width = request.param.partition("-")
    device = Emulator() if name == "emulator" else select(name)
    device.forced_width = int(width or 0)
    with device.active():
        yield device
