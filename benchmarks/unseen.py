"""Systems of about so many rows that are not the gallery's, so no default was tuned to them."""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp


def _edges(shape: tuple[int, ...], steps: Any) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of each link of a grid, for steps of 0 or 1 along each axis."""
    number = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    tails = [number[tuple(slice(None, -s or None) for s in step)].ravel() for step in steps]
    heads = [number[tuple(slice(s, None) for s in step)].ravel() for step in steps]
    return np.concatenate(tails), np.concatenate(heads)


def _outflow(tails: np.ndarray, heads: np.ndarray, rates: np.ndarray, n: int) -> Any:
    W = sp.csr_array((rates, (tails, heads)), shape=(n, n))
    return sp.csr_array(sp.diags_array(W.sum(1)) - W)


@functools.lru_cache(3)
def network(rows: int, held: bool = True, drift: float = 0.0) -> Any:
    """Log-normal conductances in an oblong box, of which one face may be held."""
    shape = tuple(round(side * rows ** (1 / 3)) for side in (1.5, 1, 2 / 3))
    tails, heads = _edges(shape, np.eye(3, dtype=int))
    rates, n = np.random.default_rng(0).lognormal(0, 0.7, tails.size), int(np.prod(shape))
    A = _outflow(np.r_[tails, heads], np.r_[heads, tails], np.r_[rates, rates + drift], n)
    return A + sp.diags_array(1.0 * held * (np.arange(n) < n // shape[0]))


def transport(rows: int) -> Any:
    """Upwind flow across a plane, at a speed that varies from link to link."""
    shape = round(1.25 * rows**0.5), round(0.8 * rows**0.5)
    tails, heads = _edges(shape, [(1, 0), (0, 1)])
    rates, n = np.random.default_rng(0).uniform(0.2, 1, tails.size), shape[0] * shape[1]
    return _outflow(heads, tails, rates, n) + sp.diags_array(1e-3 + (np.arange(n) < shape[1]))


def truss(rows: int) -> tuple[Any, np.ndarray]:
    """Triangles of bars between jittered nodes in a plane, held at one edge; and the nodes."""
    shape = round(0.9 * rows**0.5), round(0.55 * rows**0.5)
    tails, heads = _edges(shape, [(1, 0), (0, 1), (1, 1)])
    nodes = np.indices(shape).reshape(2, -1).T
    nodes = nodes + np.random.default_rng(0).uniform(-0.2, 0.2, nodes.shape)
    along = nodes[heads] - nodes[tails]
    along /= np.linalg.norm(along, axis=1)[:, None]
    columns = np.c_[2 * tails, 2 * tails + 1, 2 * heads, 2 * heads + 1].ravel()
    indptr = np.arange(0, columns.size + 1, 4, dtype=np.int32)
    strain = sp.csr_array((np.c_[-along, along].ravel(), columns, indptr))
    A = strain.T @ strain + sp.diags_array(1.0 * (np.arange(nodes.size) < 2 * shape[1]))
    return sp.csr_array(A).sorted_indices(), nodes
