"""Refuses a learner that would not fit in memory, before any of it is allocated."""

import os
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from pathlib import Path

import psutil

from stepwire.errors import LimitError

_BYTES_PER_WEIGHT = 40  # the weight, its pending update, its step size, and a saved copy
_MOST_WEIGHTS = 1 << 32
_CGROUPS = Path("/sys/fs/cgroup")


def check_bytes(needed: int, what: str, advice: str) -> None:
    room, holder = min(_limits())
    if needed > min(room, _MOST_WEIGHTS * _BYTES_PER_WEIGHT):
        raise LimitError(
            f"{what} needs {Decimal(needed) / 10**9:.3g} GB of memory, "
            f"and {holder} {room / 1e9:.3g} GB; {advice}"
        )


def _limits() -> Iterator[tuple[int, str]]:
    yield psutil.virtual_memory().total, "this machine has"
    if not psutil.LINUX:
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
        if (cap := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield max(cap - taken, 0), "this process's ulimit leaves"
    for path in _cgroup_files():
        if (text := path.read_text().strip()).isdecimal():
            yield int(text), "this container or cgroup allows"


@cache
def _cgroup_files() -> list[Path]:
    """The limits of this process's cgroup and of those above it, in versions 2 and 1."""
    listing, paths = Path("/proc/self/cgroup"), []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            own = Path(group.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            paths += [_CGROUPS / controllers / each / name for each in (own, *own.parents)]
    return [path for path in paths if os.access(path, os.R_OK)]


def check_fits(features: int, actions: int) -> None:
    table = f"a table of {Decimal(features):.3g} rows by {actions} actions"
    advice = "use fewer bins, or the features tiles"
    check_bytes(features * actions * _BYTES_PER_WEIGHT, table, advice)
