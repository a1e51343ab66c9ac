"""Time amg.io.read against scipy.io.mmread on Matrix Market files.

python benchmarks/reading.py [--entries N] [--repeats N] [CASE ...]
"""

import argparse
import gzip
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse

from amg.io import read

LINES = {
    "plus": "%d %d %+.16e\n",
    "tabs": "%d\t%d\t%.17g\n",
    "padded": "%10d%10d%26.16E\n",
    "savetxt": "%.18e %.18e %.18e\n",
    "short": "%d %d %+.0f.\r\n",
}
CASES = ("general", "by-column", "symmetric", "integer", "shuffled", "crlf", "fortran", "gzip")
CASES += tuple(LINES)


def write_case(folder: Path, case: str, entries: int) -> Path:
    """A banded matrix with about `entries` stored entries."""
    rng = np.random.default_rng(0)
    offsets = [-1000, -100, -1, 0] + ([] if case == "symmetric" else [1, 100, 1000])
    n = entries // len(offsets)
    bands = rng.standard_normal((len(offsets), n))
    if case == "integer":
        bands = rng.integers(1, 10, bands.shape)
    A = sparse.dia_array((bands, offsets), shape=(n, n)).tocsr().tocoo()
    if case in ("by-column", "symmetric"):  # as SuiteSparse stores them
        A = A.tocsc().tocoo()
    if case == "shuffled":
        order = rng.permutation(A.nnz)
        A = sparse.coo_array((A.data[order], (A.row[order], A.col[order])), shape=A.shape)
    path = folder / "A.mtx"
    if case in LINES:
        with path.open("w", newline="") as file:
            file.write(f"%%MatrixMarket matrix coordinate real general\n{n} {n} {A.nnz}\n")
            triples = zip((A.row + 1).tolist(), (A.col + 1).tolist(), A.data.tolist(), strict=True)
            file.writelines(LINES[case] % entry for entry in triples)
        return path
    symmetry = "symmetric" if case == "symmetric" else "general"
    scipy.io.mmwrite(path, A, symmetry=symmetry)
    if case == "crlf":
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    if case == "fortran":
        path.write_bytes(path.read_bytes().replace(b"E", b"D"))
    if case == "gzip":
        packed = folder / "A.mtx.gz"
        packed.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1))
        return packed
    return path


def for_scipy(path: Path, case: str) -> Path:
    """SciPy refuses some of the files, so it gets as many bytes in a form that it reads."""
    if case not in ("plus", "short", "savetxt"):
        return path
    (banner, sizes, body), other = path.read_bytes().split(b"\n", 2), path.with_name("scipy.mtx")
    if case == "savetxt":
        banner, body = banner.replace(b"coordinate", b"array"), body.replace(b" ", b"\n")
        sizes = b"3 " + sizes.split()[2]
    other.write_bytes(b"\n".join([banner, sizes, body.replace(b"+", b"0")]))
    return other


def seconds(reader: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    reader(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--entries", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}")
    warnings.simplefilter("ignore", DeprecationWarning)
    print(f"{'file':10} {'MB':>5} {'mmread s':>9} {'read s':>7} {'ratio':>6}")
    for case in args.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            path = write_case(Path(folder), case, args.entries)
            other = for_scipy(path, case)
            pairs = [
                (seconds(scipy.io.mmread, other), seconds(read, path)) for _ in range(args.repeats)
            ]
            theirs, ours = np.min(pairs, axis=0)
            size = path.stat().st_size / 1e6
            print(f"{case:10} {size:5.0f} {theirs:9.2f} {ours:7.2f} {ours / theirs:6.2f}")


if __name__ == "__main__":
    main()
