"""Refuses a learner that would not fit in memory, before any of it is allocated."""

import os
from decimal import Decimal

from stepwire.errors import LimitError

_BYTES_PER_WEIGHT = 40  # the weight, its pending update, its step size, and a saved copy
_MOST_WEIGHTS = 1 << 32


def check_bytes(needed: int, what: str, advice: str) -> None:
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > min(machine, _MOST_WEIGHTS * _BYTES_PER_WEIGHT):
        raise LimitError(
            f"{what} needs {Decimal(needed) / 10**9:.3g} GB of memory, "
            f"and this machine has {machine / 1e9:.3g} GB; {advice}"
        )


def check_fits(features: int, actions: int) -> None:
    check_bytes(
        features * actions * _BYTES_PER_WEIGHT,
        f"a table of {Decimal(features):.3g} rows by {actions} actions",
        "use fewer bins, or the features tiles",
    )
