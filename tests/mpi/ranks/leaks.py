"""A long life of setups."""

from harness import main

import amg
from amg.sparse import mpi

OPTIONS = {"coarsen": "pmis", "smoother": "chebyshev", "max_coarse": 20}


def check_no_communicator_leaks(comm):
    """MPICH runs out of them after about 2000."""
    other = comm.Dup()
    rows = amg.ParCSR.scatter(amg.gallery.poisson5(2), other).local_rows()
    ours = mpi.attached(other)
    for turn in range(3000):
        if turn % 100 == 0:
            A = amg.ParCSR(rows, other)
        assert amg.setup(A, **OPTIONS)._comm is ours
    other.Free()
    assert not ours.mpi and not ours._side


main(globals())
