import gzip
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

from amg.io import read, read_matrix, read_vector

BANNER = "%%MatrixMarket matrix coordinate real general\n"
CLEAN = BANNER + "% a note\n3 3 4\n1 1 1.5e+03\n1 3 -2\n2 1 .25\n3 3 4.5\n"
DENSE = [[1500, 0, -2], [0.25, 0, 0], [0, 0, 4.5]]
SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(" ", "\t"),
    "upper case": CLEAN.upper(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\n"),
    "no last newline": CLEAN[:-1],
    "ends in a space": CLEAN[:-1] + " ",
    "ends in a cr": CLEAN[:-1] + "\r",
    "fortran": CLEAN.replace("e+03", "D+03"),
    "plus": CLEAN.replace("4.5", "+4.5").replace("2 1 .", "+2 +1 +."),
    "early comment": "% from the solver\n\n%% run 3\n" + CLEAN,
    "late comment": CLEAN + "% the end\n",
    "decimal indices": CLEAN.replace("2 1 ", "2.0e0 1.0 "),
    "repeated entry": CLEAN.replace("3 3 4\n", "3 3 5\n").replace("4.5", "4\n3 3 .5"),
    "latin-1 comment": CLEAN.replace("note", "né").encode("latin-1"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture(params=[7, 1 << 24], ids=["many blocks", "one block"])
def blocks(request, monkeypatch):
    monkeypatch.setattr("amg.io.text._BLOCK", request.param)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_one_matrix(save, blocks, spelling, monkeypatch):
    monkeypatch.delattr("numpy.loadtxt")  # several times slower
    A, b, x0 = read(save(SPELLINGS[spelling]))
    assert isinstance(A, sparse.csr_array) and b is None and x0 is None
    assert A.nnz == 4 and A.indices.dtype == np.int32
    assert_array_equal(A.toarray(), DENSE)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("3 3 4.5\n", "", "cut short.* 4 entries and it holds 3"),
        (" 4.5\n", "", "line 7: expected 3 numbers, found 2.*cut short"),
        ("4.5\n", "4.5e", "line 7: '4.5e' is not a number.*cut short"),
        ("4.5", "4.5\n\n2 2 1", "line 9: more entries than the 4"),
        ("2 1 ", "4 1 ", r"line 6: row index 4 is out of range \(1 to 3\)"),
        ("2 1 ", "2 0 ", "line 6: column index 0 is out of range"),
        ("2 1 ", "4294967298 1 ", "line 6: row index 4294967298 is out of range"),
        ("2 1 ", "2.5 1 ", "line 6: row index 2.5 is not an integer"),
        (".25", "0,25", "line 6: '0,25' has a comma"),
        (".25", "1.2.5", "line 6: '1.2.5' is not a number"),
        (".25", "1-5", "line 6: '1-5' is not a number"),
        (".25", "1+5", r"line 6: '1\+5' is not a number"),
        (".25", "1 5", "line 6: expected 3 numbers, found 4"),
        ("real", "integer", "line 6: the value 0.25 is no integer"),
        ("real", "complex", "line 4: expected 4 numbers"),
        ("general", "symmetric", "line 6: .*both triangles"),
        ("general", "symetric", "line 1: .*'symetric'"),
        (" general", "", "no symmetry"),
        (BANNER, "", "no Matrix Market banner, so the symmetry is unknown"),
        ("3 3 4\n", "3 3\n", "line 3: expected the integers 'rows columns entries'"),
        ("3 3 4\n", "3 -3 4\n", "line 3: a size is negative"),
        ("3 3 4\n", "3 3 4000000000000\n", "line 3: the header promises"),
        ("3 3 4\n", "4000000000000 3 4\n", "GiB of memory"),
        ("\n", "\r", "bare CR"),
        (CLEAN, "", "empty"),
    ],
)
def test_faults_are_named(save, refused, blocks, old, new, cause):
    refused(save(CLEAN.replace(old, new)), cause)


def test_gzip_faults(save, refused):
    refused(save(SPELLINGS["gzip"][:-12]), "cut short")
    refused(save(SPELLINGS["gzip"][:-8] + bytes(8)), "damaged gzip")
    refused(save(gzip.compress(CLEAN.replace(".25", "x").encode())), "line 6: 'x'")


def test_limits(save, refused, monkeypatch):
    refused(save(BANNER + "%" * 2**21), "a line is longer")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100))
    refused(save(CLEAN), "3 x 3 matrix with 4 entries needs")


@pytest.mark.parametrize("layout", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_symmetries(tmp_path, layout, symmetry):
    M = np.random.default_rng(0).standard_normal((5, 10)).view(complex)
    M = (
        M
        + {"general": 0, "symmetric": M.T, "skew-symmetric": -M.T, "hermitian": M.T.conj()}[
            symmetry
        ]
    )
    scipy.io.mmwrite(tmp_path / "A.mtx", layout(M), symmetry=symmetry)
    assert_array_equal(read(tmp_path / "A.mtx").A.toarray(), M)


@pytest.mark.parametrize("value", [0, 7])
@pytest.mark.parametrize("entry", ["2 1", "1 2"])
def test_either_triangle_is_mirrored_with_its_stored_zeros(save, entry, value):
    text = BANNER.replace("general", "symmetric") + f"2 2 4\n1 1 1\n1 1 2\n{entry} {value}\n2 2 4"
    A = read_matrix(save(text))
    assert A.nnz == 4
    assert_array_equal(A.toarray(), [[3, value], [value, 4]])


def test_empty_rows_and_no_entries(save):
    A = read_matrix(save(BANNER + "6 2 3\n2 2 1\n2 1 2\n4 1 3\n"))
    assert_array_equal(A.toarray(), [[0, 0], [2, 1], [0, 0], [3, 0], [0, 0], [0, 0]])
    assert A.has_sorted_indices
    assert_array_equal(read_matrix(save(BANNER + "2 2 0\n")).toarray(), np.zeros((2, 2)))


@pytest.mark.parametrize(
    "text",
    [
        "matrix array real general\n3 1\n1\n0\n2",
        "matrix array integer general\n1 3\n1\n0\n2",
        "matrix coordinate real general\n3 1 2\n1 1 1\n3 1 2",
        "vector array real general\n3\n1\n0\n2",
        "vector coordinate real general\n3 2\n1 1\n3 2",
    ],
)
def test_vectors(save, text):
    path = save("%%MatrixMarket " + text)
    assert read(path).A is None
    assert read(path).b.tolist() == read_vector(path).tolist() == [1, 0, 2]


def test_a_matrix_is_no_vector(save, refused):
    refused(save(CLEAN), "not a vector", read_vector)


@pytest.mark.parametrize(("half", "entry"), [("lower", "2 1"), ("upper", "1 2")])
def test_half_of_a_symmetric_matrix_is_pointed_out(save, half, entry):
    with pytest.warns(UserWarning, match=f"A.mtx: the matrix is {half} triangular"):
        read(save(BANNER + f"2 2 3\n1 1 2\n{entry} -1\n2 2 2\n"))


@pytest.mark.parametrize(
    "body", ["2 2 2\n1 1 1\n2 2 1", "3 3 5\n1 1 1\n2 1 -1\n2 2 1\n3 2 -1\n3 3 1"]
)
def test_diagonal_and_upwind_matrices_get_no_remark(save, recwarn, body):
    read(save(BANNER + body))
    assert not recwarn.list
