"""The value of each action, for each copy in a batch."""

from functools import partial

import numpy as np

from agent_service.core.parallel import map_halves, misses_cache
from stepwire.core.arrays import Floats, Integers, index_type
from stepwire.numerics.compiled import AHEAD, gather, inlined, kernel, prefetch
from stepwire.numerics.lookup import Lookup, row_of


class ActionValues:
    """Q(s, a) for a batch. A masked action's value is -inf, so masks bind every choice and target.

    Where copies outnumber states, `table` has a row for each state and `rows` says which is each
    copy's, so that work on a state is done once. Otherwise it has a row for each copy.
    """

    __slots__ = "picks", "source"

    def __init__(self, source: Floats, picks: Integers | None = None) -> None:
        """Each copy's values are `source[picks]`. Kernels read those two, and nothing is copied."""
        self.source, self.picks = source, picks

    @property
    def copies(self) -> int:
        return len(self.source if self.picks is None else self.picks)

    @property
    def rows(self) -> Integers | None:
        return self.picks if len(self.source) <= self.copies else None

    @property
    def table(self) -> Floats:
        return self.source if self.rows is self.picks else self.full()

    def like(self, table: Floats) -> "ActionValues":
        """Other numbers, in the same rows as `table`."""
        return ActionValues(table, self.rows)

    def by_copy(self, by_row: Floats) -> Lookup:
        """One number for each row of `table`, as one for each copy."""
        return Lookup(by_row, self.rows)

    def full(self) -> Floats:
        """A row for each copy."""
        return self.source if self.picks is None else self.source.take(self.picks, axis=0)

    def best(self) -> Lookup:
        """max Q(s, .)"""
        source, picks, rows = self.source, self.picks, self.rows
        best = np.empty(self.copies if rows is None else len(source))
        if picks is not None and misses_cache(source, len(picks)):
            map_halves(partial(_largest, source), picks, best)
        else:
            _largest(source, picks if rows is None else None, best)
        return Lookup(best, rows)

    def greedy(self) -> Integers:
        """argmax Q(s, .); the first, if several tie."""
        actions = self.table.argmax(axis=1).astype(index_type(self.source.shape[1]))
        return actions if (rows := self.rows) is None else gather(actions, rows)

    def at(self, actions: Integers) -> Floats:
        """Q(s, a)"""
        return _pick(self.source, self.picks, actions)

    def mean(self, probs: Floats) -> Lookup:
        """The expected value, given each action's chance in each row of `table`."""
        return self.by_copy(_expected(self.table, probs))


@inlined
def largest(table: Floats, row: int | np.uint64) -> float:
    best = table[row, 0]
    for action in range(1, table.shape[1]):
        best = max(best, table[row, action])
    return best


@inlined
def picked_row(table: Floats, picks: Integers | None, copy: int) -> np.uint64:
    """`row_of`, for a walk over the copies of a table that may be larger than the cache."""
    if picks is not None:
        later = np.uint64(picks[min(copy + AHEAD, len(picks) - 1)])
        prefetch(table, later * np.uint64(table.shape[1]))
    return row_of(picks, copy)


@kernel
def _largest(table: Floats, picks: Integers | None, best: Floats) -> None:
    for copy in range(len(best)):
        best[copy] = largest(table, picked_row(table, picks, copy))


@kernel
def _pick(table: Floats, rows: Integers | None, actions: Integers) -> Floats:
    values = np.empty(len(actions))
    for copy in range(len(actions)):
        values[copy] = table[picked_row(table, rows, copy), actions[copy]]
    return values


@kernel
def _expected(table: Floats, probs: Floats) -> Floats:
    means = np.zeros(len(table))
    for row in range(len(table)):
        for action in range(table.shape[1]):
            means[row] += probs[row, action] * table[row, action] if probs[row, action] else 0.0
    return means
