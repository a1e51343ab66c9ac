import io

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

from amg.gallery import elasticity
from amg.io import read, read_matrix, read_vector

M = np.array([[4.0, -1, 0], [-2, 5, 0], [0, 1, 3]])
A = sparse.csr_array(M)
b, x0 = np.array([1.0, 2, 3]), np.array([7.0, 8, 9])


def assert_system(path, scale=1):
    system = read(path)
    for found, expected in zip((system.A.toarray(), system.b, system.x0), (M, b, x0), strict=True):
        assert_array_equal(found, expected * scale, strict=True)
    assert_array_equal(read_vector(path), b * scale)


def petsc(index=">i4", scale=1, indices=A.indices):
    def pack(integers, values):
        values = values * scale
        values = values.astype(values.dtype.newbyteorder(">"))
        return np.array(integers, index).tobytes() + values.tobytes()

    matrix = pack([1211216, 3, 3, A.nnz, *np.diff(A.indptr), *indices], A.data)
    return matrix + pack([1211214, 3], b) + pack([1211214, 3], x0)


@pytest.mark.parametrize("index", [">i4", ">i8"])
@pytest.mark.parametrize("scale", [1, 1 + 2j])
def test_petsc(save, index, scale):
    assert_system(save(petsc(index, scale), "system"), scale)


def test_petsc_dense_matrix_and_lone_vector(save):
    dense = np.array([1211216, 3, 3, -1], ">i4").tobytes() + M.astype(">f8").tobytes()
    assert_array_equal(read_matrix(save(dense)).toarray(), M)
    assert_array_equal(read_vector(save(petsc()[-32:])), x0)


def test_petsc_faults(save, refused):
    whole = petsc()
    for size in set(range(4, len(whole))) - {len(whole) - 32, len(whole) - 64}:
        refused(save(whole[:size]), "cut short")
    refused(save(petsc(scale=1j)[:-3]), "cut short")
    refused(save(petsc(indices=A.indices + 1)), "column index 3 is out of range")
    refused(save(whole[:19] + b"\x03" + whole[20:]), "row lengths")
    refused(save(whole[:12] + b"\x7f" + whole[13:]), "headers promise")


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_sparse_npz(tmp_path, layout):
    sparse.save_npz(tmp_path / "A.npz", A.astype(int).asformat(layout))
    assert_array_equal(read(tmp_path / "A.npz").A.toarray(), M, strict=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"indices": A.indices + 1}, "column index 3 is out of range"),
        ({"indices": A.indices - 1}, "column index -1 is out of range"),
        ({"indices": A.indices + 0.5}, "integers named 'indices'"),
        ({"indptr": [0, 50, 0, 0]}, "decrease"),
        ({"shape": [3, 10**14]}, "GiB of memory"),
        ({"data": A.data.astype(object)}, "pickled"),
    ],
)
def test_sparse_npz_faults(tmp_path, refused, change, cause):
    parts = dict(format="csr", shape=A.shape, data=A.data, indices=A.indices, indptr=A.indptr)
    np.savez(tmp_path / "A.npz", **parts | change)
    refused(tmp_path / "A.npz", cause)


def test_named_npz(tmp_path, refused):
    path = tmp_path / "system.npz"
    np.savez(path, A=M, b=b, x0=x0, note="text")
    assert_system(path)
    np.savez(path, b)
    assert_array_equal(read(path).b, b)
    refused(path, "not a matrix", read_matrix)
    np.savez(path, u=b, v=b)
    refused(path, "'u', 'v'; name the ones")
    np.savez(path, A=M, b=b[:2])
    refused(path, "A is 3 x 3 but b has 2 rows")
    path.write_bytes(path.read_bytes()[:-30])
    refused(path, "cut short")


def test_npy(tmp_path, save, refused):
    path = tmp_path / "A.npy"
    np.save(path, M.astype(">f4"))
    assert_array_equal(read(path).A.toarray(), M.astype("f4"), strict=True)
    np.save(path, A)
    refused(path, "pickled")
    np.save(path, ["a"])
    refused(path, "not numbers")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, dict(descr="<f8", fortran_order=False, shape=(10**14,))
    )
    refused(save(header.getvalue()), "cut short")


@pytest.mark.parametrize("packed", [False, True])
def test_matlab(tmp_path, save, refused, packed):
    path = tmp_path / "system.mat"
    for content in {"K": A, "rhs": b, "x0": x0}, {"Problem": {"A": A, "Z": A, "b": b, "x0": x0}}:
        scipy.io.savemat(path, content, do_compression=packed)
        assert_system(path)
    refused(save(path.read_bytes()[:-9]), "cut short")
    scipy.io.savemat(path, {"K": A, "M": A})
    refused(path, "'K', 'M'; name the ones")


@pytest.mark.parametrize(("at", "byte"), [(176, 255), (180, 0), (145, 8)])
def test_matlab_damage_that_would_crash_loadmat(tmp_path, save, refused, at, byte):
    scipy.io.savemat(tmp_path / "A.mat", {"A": A, "b": b})
    data = bytearray((tmp_path / "A.mat").read_bytes())
    data[at] = byte
    refused(save(data), "damaged")


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        read(tmp_path / "absent")


def test_a_block_triangle_is_remarked_on(tmp_path):
    A = elasticity(3).tocoo()
    kept = A.row // 3 <= A.col // 3
    half = sparse.csr_array((A.data[kept], (A.row[kept], A.col[kept])), A.shape)
    sparse.save_npz(path := tmp_path / "A.npz", half)
    with pytest.warns(UserWarning, match="block upper triangular") as caught:
        found = read(path).A
    advice = str(caught[0].message).rpartition("or use ")[2]
    assert abs(eval(advice, {"A": found, "scipy": scipy}) - A).max() < 1e-14


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("band", [[-1.0, 2, -1], [-1.5, 2, -0.5]])
@pytest.mark.parametrize("n", [2, 4, 16, 60])
def test_a_narrow_band_is_no_block_triangle(tmp_path, band, n):
    A = sparse.diags_array(band, offsets=[-1, 0, 1], shape=(n, n), format="csr")
    sparse.save_npz(path := tmp_path / "A.npz", A)
    assert (read(path).A != A).nnz == 0
