"""Time by phase, for benchmarks. Without a listener a phase costs no synchronisation."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from amg.warp.device import current

_UNTIMED = nullcontext()
_seconds: ContextVar[dict[str, float] | None] = ContextVar("seconds", default=None)


@contextmanager
def timed_phases() -> Iterator[dict[str, float]]:
    """Collect the seconds that each phase takes inside the block."""
    seconds: dict[str, float] = defaultdict(float)
    token = _seconds.set(seconds)
    try:
        yield seconds
    finally:
        _seconds.reset(token)


@contextmanager
def _timed(name: str, seconds: dict[str, float]) -> Iterator[None]:
    current().synchronize()
    start = time.perf_counter()
    yield
    current().synchronize()
    seconds[name] += time.perf_counter() - start


def phase(name: str) -> AbstractContextManager[None]:
    seconds = _seconds.get()
    return _UNTIMED if seconds is None else _timed(name, seconds)
