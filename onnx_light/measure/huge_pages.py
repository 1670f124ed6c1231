"""Making a process that forks for every task cheap to fork."""

import ctypes
import itertools
import re
from pathlib import Path

__all__ = ["prepare_to_fork"]

_MADV_COLLAPSE = 25
# Collapsing takes as long as it saves in about this many forks.
_FORKS_BEFORE_COLLAPSING = 50
_HEAP = re.compile(rb"^(\w+)-(\w+) rw-p \w+ 00:00 0 *(?:\[heap\])?$", re.MULTILINE)
_forks = itertools.count()


def prepare_to_fork() -> None:
    """Fork and exit spend most of their time on the heap's page tables, and huge pages need few.

    What a child writes or allocates still gets small pages. Linux before 6.1 declines.
    """
    if next(_forks) != _FORKS_BEFORE_COLLAPSING:
        return
    for first, last in _HEAP.findall(Path("/proc/self/maps").read_bytes()):
        start, end = int(first, 16), int(last, 16)
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE
        )
