from pathlib import Path

import pytest

from amg.io import read


@pytest.fixture
def save(tmp_path):
    def save(content, name="A.mtx"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def refused():
    def refused(path, cause, reader=read):
        with pytest.raises(ValueError, match=cause) as caught:
            reader(path)
        assert str(caught.value).startswith(f"{path}: ")
        assert "\n" not in str(caught.value)

    return refused


@pytest.fixture
def formats():
    folder = Path(__file__).parents[3] / "shared" / "formats"
    if not folder.is_dir():
        pytest.skip("../shared/formats is absent")
    return folder
