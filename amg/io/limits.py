"""Refuse what cannot fit in memory, before allocating it."""

import psutil

# The peak while entries are gathered, mirrored and compressed; a solve needs more.
BYTES_PER_ITEM = 64


def require_memory(size: int, what: str) -> None:
    free = psutil.virtual_memory().available
    if size > free:
        raise ValueError(
            f"{what} needs about {size / 2**30:.3g} GiB of memory; {free / 2**30:.3g} GiB is free"
        )


def require_sparse(rows: int, columns: int, entries: int) -> None:
    require_memory(
        BYTES_PER_ITEM * (max(rows, columns) + entries),
        f"a {rows} x {columns} matrix with {entries} entries",
    )


def require_dense(size: int) -> None:
    """Leave room for `size` bytes as they are stored and for one converted copy."""
    require_memory(2 * size, "the data")
