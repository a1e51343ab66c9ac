"""Time by phase, for benchmarks. Without a listener a phase costs no synchronisation."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from amg.warp.device import current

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
def phase(name: str) -> Iterator[None]:
    if (seconds := _seconds.get()) is None:
        yield
        return
    current().synchronize()
    start = time.perf_counter()
    yield
    current().synchronize()
    seconds[name] += time.perf_counter() - start
