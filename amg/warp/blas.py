"""BLAS on one thread, where its idle threads would spin against ours.

They spin for a tenth of a second after each dot product. A cycle between two of those, as in
SciPy's Krylov solvers, then has only half of the cores.
"""

import functools
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import threadpoolctl

_SOLVERS = ("scipy.sparse.linalg._isolve", "scipy.sparse.linalg._eigen")
_DEPTH = 14  # calls between a solver and the cycle, where a user has wrapped it
_limited = threading.Lock()


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the process's, so a second caller leaves it to the first."""
    if not _limited.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limited.release()


def _calls(frame: FrameType | None, depth: int = sys.maxsize) -> Iterator[FrameType]:
    while frame and depth:
        yield frame
        frame, depth = frame.f_back, depth - 1


def _keep_limit(begun: threading.Event, ended: threading.Event, caller: int, solver: int) -> None:
    with one_thread():
        begun.set()
        # A traceback can keep a solver's variables for good, so its call is looked for too.
        while not ended.wait(0.2) and solver in map(id, _calls(sys._current_frames().get(caller))):
            pass


def _end(ended: threading.Event, keeper: threading.Thread) -> None:
    ended.set()
    if keeper is not threading.current_thread():
        keeper.join()


class _Hold:
    """A limit that ends with this object, or with the call that has the frame `solver`."""

    def __init__(self, solver: int) -> None:
        begun, ended = threading.Event(), threading.Event()
        arguments = begun, ended, threading.get_ident(), solver
        (keeper := threading.Thread(target=_keep_limit, args=arguments, daemon=True)).start()
        weakref.finalize(self, _end, ended, keeper)
        begun.wait(1)


def spare_the_cores() -> None:
    """If one of SciPy's solvers is calling, hold BLAS to one thread until that ends."""
    calls = _calls(sys._getframe(1), _DEPTH)
    theirs = [frame for frame in calls if frame.f_globals.get("__name__", "").startswith(_SOLVERS)]
    # The hold lies among the solver's own variables, not its helpers', and so goes when they do.
    if theirs and __name__ not in (variables := theirs[-1].f_locals):
        variables[__name__] = _Hold(id(theirs[-1]))
