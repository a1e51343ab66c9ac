import gc

import pytest
from support import has_gpu

from amg import defaults
from amg.warp import select
from amg.warp.emulator import Emulator

_GPU = [pytest.mark.gpu, pytest.mark.skipif(not has_gpu(), reason="needs a GPU")]


def pytest_collection_modifyitems(items):
    # Ranks spin while one of them compiles, so they come last, when most kernels are cached.
    items.sort(key=lambda item: item.path.name == "test_ranks.py")
    # The compilers make much garbage, and each collection would walk all that is loaded.
    gc.freeze()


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


@pytest.fixture(params=["own", "gpu"])
def either_defaults(request, device, monkeypatch):
    """Run with the device's defaults, and on the CPU also with those of a GPU."""
    if request.param == "gpu":
        if device != "cpu":
            pytest.skip("a GPU has them anyway")
        real = defaults.current

        class LikeGpu:
            warp = 32

            def __getattr__(self, name):
                return getattr(real(), name)

        monkeypatch.setattr(defaults, "current", LikeGpu)
