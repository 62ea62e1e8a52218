"""A ring buffer whose rows never change, so that a run can store each one once."""

from typing import Any

import numpy as np

from stepwire.core.arrays import Array, Integers


class Ring:
    """Keeps the newest `capacity` rows. Each is known by its serial number, which counts from 0."""

    def __init__(self, capacity: int, dtype: np.dtype[Any]) -> None:
        self.rows = np.zeros(capacity, dtype)
        self.oldest = self.written = 0
        """It holds the serial numbers from `oldest` up to, and not including, `written`."""

    @property
    def capacity(self) -> int:
        return len(self.rows)

    def append(self, rows: Array) -> Integers:
        """Gives their serial numbers."""
        serials = np.arange(self.written, self.written + len(rows))
        # First, so that a reader on another thread can tell which of the rows it read were whole.
        self.oldest = max(self.oldest, self.written + len(rows) - self.capacity)
        self.rows[serials % self.capacity] = rows
        self.written += len(rows)
        return serials

    def __getitem__(self, serials: Integers) -> Array:
        return self.rows.take(serials % self.capacity, axis=0)
