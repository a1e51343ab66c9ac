import pytest

from amg.io import read

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("name", "rows", "entries", "vectors"),
    [
        ("LFAT5.mtx", 14, 46, 0),
        ("array_symmetric.mtx", 3, 9, 0),
        ("matrix_coordinate_integer_general.mtx", 3, 3, 0),
        ("matrix_coordinate_pattern_symmetric.mtx", 3, 5, 0),
        ("windows_lineendings_nist_ex1_more_freeformat.mtx", 5, 8, 0),
        ("airfoil.mat", 260, 1682, 0),
        ("ex15.mat", 6867, 98671, 0),
        ("petsc/spd-real-int32-float64", 12, 46, 1),
        ("petsc/spd-real-int64-float64", 12, 46, 1),
        ("petsc/hpd-complex-int32-float64", 12, 46, 1),
        ("petsc/tiny_system_with_x0", 4, 10, 2),
        ("hypre_ij_text", 459, 21607, 1),
    ],
)
def test_read(formats, name, rows, entries, vectors):
    A, b, x0 = read(formats / name)
    assert (A.shape, A.nnz) == ((rows, rows), entries)
    assert [v.shape for v in (b, x0) if v is not None] == [(rows,)] * vectors
    assert (A.dtype == complex) == ("complex" in name)
    if name.startswith(("LFAT5", "petsc", "array")):
        assert abs(A - A.conj().T).max() < 1e-12


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gre__115.mtx", "symmetry is unknown"),
        ("bcsstk01.rb", "Rutherford-Boeing.*convert"),
        ("petsc/tiny_system_with_x0.mat", r"v7\.3.*-v7"),
    ],
)
def test_refused(formats, refused, name, cause):
    refused(formats / name, cause)
