"""What the options say of each row, as arrays on the device."""

import numpy as np

from amg.columns import as_array
from amg.options import Options
from amg.sparse.matrix import Matrix
from amg.warp import Array, empty, kernel, put, teams


@kernel
def _interleaved(n: int, phase: int, block_size: int, funcs: Array) -> None:
    for i in teams(n):
        funcs[i] = (phase + i) % block_size


def take_traits(A: Matrix, options: Options) -> dict[str, Array]:
    """What the options say of each row."""
    n, block_size = A.rows.owned, options.block_size or 1
    traits = {}
    with A.comm.agreeing():
        if A.rows.total % block_size:
            raise ValueError(
                f"block_size {block_size} does not divide the {A.rows.total} rows of A"
            )
        if options.dof_func is not None:
            funcs = as_array(options.dof_func)
            if funcs.dtype.kind not in "biu" and funcs.size:
                raise TypeError(f"dof_func must hold whole numbers, not {funcs.dtype}")
            if funcs.shape != (n,):
                raise ValueError(f"dof_func must have the shape ({n},), not {funcs.shape}")
            traits["funcs"] = put(funcs.astype(np.int32))
        elif block_size > 1:
            traits["funcs"] = empty(n, np.int32)
            _interleaved(n, A.rows.first % block_size, block_size, traits["funcs"])
    return traits
