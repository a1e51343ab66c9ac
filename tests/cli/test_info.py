import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from support import has_gpu


def test_a_matrix(command):
    A = np.array([[2, -1, 0, 0], [-1, -0.5, 0, 0], [0, 0, 0, 0], [0, 0, 0, 7]])
    scipy.io.savemat("A.mat", {"A": sp.csr_array(A), "b": np.ones(4)})
    facts = command("info", "A.mat", "--json").json
    assert (facts["shape"], facts["nonzeros"], facts["b"]) == ([4, 4], 5, [4])
    assert (facts["row_lengths"], facts["empty_rows"]) == ({"min": 0, "mean": 1.25, "max": 2}, 1)
    assert list(facts["diagonal"].values()) == [2, 1, 1, 0, 7, 2]
    assert (facts["components"], facts["largest_component"]) == (3, 2)
    assert "2 positive, 1 negative, 1 zero" in command("info", "A.mat").out


@pytest.mark.parametrize(
    ("A", "words"),
    [
        ([[2, 1], [1, 2]], "symmetric"),
        ([[2, 1], [1 + 1e-15, 2]], "symmetric to rounding"),
        ([[2, 1j], [-1j, 2]], "hermitian"),
        ([[2, 1j], [1j, 2]], "symmetric"),
        ([[1e30, 0, 0], [0, 2, 1], [0, 1.5, 2]], "nonsymmetric, with a symmetric pattern"),
        ([[2, 1, 0], [0, 2, 1], [1, 0, 2]], "nonsymmetric"),
    ],
)
def test_symmetry(command, A, words):
    np.save("A.npy", A)
    assert command("info", "A.npy", "--json").json["symmetry"] == words


def test_what_cannot_be_solved_is_still_described(command):
    sp.save_npz("wide.npz", sp.csr_array(np.ones((2, 3))))
    np.save("nan.npy", [[1, np.nan], [1, 1]])
    np.save("b.npy", np.ones(5))
    assert "2 x 3" in command("info", "wide.npz").out
    assert "1 NaN or infinite" in command("info", "nan.npy").out
    assert "shape (5,)" in command("info", "b.npy").out


def test_the_machine(launch):
    out = launch(0, "info").stdout
    assert ("\ncuda:0 " if has_gpu() else "\ngpu         none") in out
    assert "\nmpi " in out
    assert "thread" in out
