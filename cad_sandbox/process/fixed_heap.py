"""Giving each job the same memory addresses every time, so that a program always gives the same mesh.

OpenCASCADE and CadQuery keep shapes in sets that are ordered by address. That order decides roundings and the order of
faces, so it decides the order of triangles, on which the Chamfer distance depends. Sorting the triangles would move
published scores, and containers forbid turning address randomisation off. So the server has glibc make a spare heap at
a fixed address, and each job moves into its own, untouched copy. With another C library, none of this has any effect.
"""

import contextlib
import ctypes
import gc
import itertools
import mmap
import platform
from pathlib import Path

from cad_sandbox.isolation.libc import library

# A thread's cache would hand a job the memory that its parent freed.
ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}

_CEILING = 1 << 38  # Nothing else lies just below this.
_ROOM = 32 << 20  # Left free on both sides of what is mapped: enough to grow, but not for a new heap.
_NO_ACCESS = 0
_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_Word = ctypes.c_size_t


def create() -> None:
    """Have glibc make the spare heap.

    A new thread gets a new heap, at the highest free address, and leaves it as a spare when it ends.
    """
    if not _IS_GLIBC:
        return
    libc, thread = library(), _Word()
    reserve = ctypes.CFUNCTYPE(_Word, *[_Word] * 6)(("mmap", libc))
    with contextlib.ExitStack() as reservations:
        for start, size in _gaps_above_ceiling():
            address = reserve(start, size, _NO_ACCESS, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
            reservations.callback(libc.munmap, _Word(address), _Word(size))
        if libc.pthread_create(ctypes.byref(thread), None, libc.malloc, _Word(1)) == 0:
            libc.pthread_join(thread, None)


def enter() -> None:
    """Allocate from the spare heap from now on. glibc turns to it when an allocation fails."""
    gc.freeze()  # With the next line, this restarts the collector's counts, which decide when memory is freed.
    gc.collect()
    if _IS_GLIBC:
        library().malloc(_Word(1 << 62))


def _gaps_above_ceiling() -> list[tuple[int, int]]:
    """The start and size of each unmapped range above `_CEILING`, up to where the system begins to look for room."""
    lines = itertools.takewhile(lambda line: b"[stack]" not in line, Path("/proc/self/maps").read_bytes().splitlines())
    mapped = [[int(address, 16) for address in line.split()[0].split(b"-")] for line in lines]
    neighbours = itertools.pairwise([[0, 0], *mapped])
    gaps = [(max(end + _ROOM, _CEILING), start - _ROOM) for (_, end), (start, _) in neighbours]
    return [(start, end - start) for start, end in gaps if end > start]
