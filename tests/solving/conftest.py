import pytest

from amg import defaults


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
