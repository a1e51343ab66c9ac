import numpy as np
import pytest
import scipy.sparse as sp
from support import scattered

from amg.equilibration import balance_of
from amg.grading import grading_of
from amg.sparse.matrix import Matrix
from amg.sparse.survey import row_norms


def band(*values):
    reach = len(values) // 2
    return sp.diags_array(values, offsets=range(-reach, reach + 1), shape=(20, 20)).toarray()


def similar(A, units):
    return A * units / units[:, None]


RAMP, STEP = 1.5 ** np.arange(20), np.where(np.arange(20) < 10, 1.0, 5)
SECOND, FOURTH = band(-1.0, 2, -1), band(1.0, -16, 30, -16, 1)
CASES = {
    "a ramp": (similar(SECOND, RAMP), "hidden"),
    "a step": (similar(SECOND, STEP), "hidden"),
    "a ramp over both signs": (similar(FOURTH, RAMP), "hidden"),
    "a complex ramp": (similar(SECOND, RAMP) * (1 + 2j), "hidden"),
    "no scaling": (FOURTH, "none"),
    "upwind": (band(-3.0, 4, -1), "none"),
    "central differences": (band(-4.0, 2, 2), "none"),
    "balance equations": (SECOND * STEP, "none"),
    "uneven columns": (SECOND * RAMP, "shown"),
}


@pytest.mark.parametrize("name", CASES)
def test_what_counts_as_graded(lanes, name):
    dense, expected = CASES[name]
    A = Matrix.serial(scattered(dense))
    norms = row_norms(A.local)
    assert grading_of(A, norms, balance_of(A, norms)) == expected
