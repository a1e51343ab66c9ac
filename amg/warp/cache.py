"""Compiled kernels on disk, each under the hash of everything that went into it."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

on_compile: list[Callable[[str], None]] = []
"""Called with a kernel's name before it is compiled, so that a front end can show progress."""

_lock = threading.RLock()
# A fork waits for the compiler, or the child would inherit its lock with no thread to free it.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@functools.cache
def directory() -> Path:
    """`AMG_CACHE_DIR`, else the user's cache; a temporary folder where that cannot be written."""
    path = Path(os.environ.get("AMG_CACHE_DIR") or platformdirs.user_cache_dir("boomerang-amg"))
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError:
        path, owner = Path(tempfile.mkdtemp(prefix="boomerang-amg-")), os.getpid()
        atexit.register(_remove, path, owner)
    return path


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(path, ignore_errors=True)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:24]


@contextmanager
def entry(name: str, filename: str, make: Callable[[], bytes]) -> Iterator[Path]:
    """The cached file, made first if it is missing. The compilers' lock is held meanwhile."""
    path = directory() / filename
    with _lock:
        if not path.exists():
            for listener in on_compile:
                listener(name)
            draft = path.with_name(f"{filename}.{os.urandom(6).hex()}")
            draft.write_bytes(make())
            # A fixed time stamp: Numba's cache takes a new one for an edit.
            os.utime(draft, (1e9, 1e9))
            draft.replace(path)
        yield path
