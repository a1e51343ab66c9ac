import numpy as np
import pytest

from amg.io import atomic_output, read_vector, write_vector


@pytest.mark.parametrize("suffix", [".npy", ".mtx"])
@pytest.mark.parametrize("shape", [(36,), (12, 3), (6, 6)])
@pytest.mark.parametrize("dtype", ["f8", "c16", "f4"])
def test_round_trip_is_exact(tmp_path, suffix, shape, dtype):
    x = np.frombuffer(np.random.default_rng(0).bytes(36 * np.dtype(dtype).itemsize), dtype)
    x = np.asfortranarray(np.nan_to_num(x).reshape(shape))
    x.flat[:2] = -0.0, np.finfo(dtype).smallest_subnormal
    for last in 1, np.inf:  # the second takes the general parser
        x.flat[-1] = last
        write_vector(tmp_path / f"x{suffix}", x)
        found = read_vector(tmp_path / f"x{suffix}")
        assert found.shape == shape
        assert found.tobytes() == x.astype(found.dtype).tobytes()


def test_bad_requests(tmp_path):
    with pytest.raises(ValueError, match=r"x\.csv: .*\.npy or \.mtx"):
        write_vector(tmp_path / "x.csv", [1])
    with pytest.raises(ValueError, match="shape"):
        write_vector(tmp_path / "x.npy", 1)
    with pytest.raises(FileNotFoundError, match=r"x\.npy"):
        write_vector(tmp_path / "absent" / "x.npy", [1])
    assert not list(tmp_path.iterdir())


def test_interrupted_output_leaves_the_old_file(save):
    path = save("old")
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_links_and_permissions_survive_and_inputs_are_safe(save):
    path = save("old")
    path.chmod(0o600)
    link = path.with_name("link.mtx")
    link.symlink_to(path)
    with pytest.raises(ValueError, match="would overwrite the input"):
        write_vector(link, [1], inputs=[path])
    with atomic_output(link) as stream:
        stream.write(b"new")
    assert link.is_symlink() and path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o600
