"""The value of each action, for each copy in a batch."""

from typing import NamedTuple

import numpy as np

from stepwire.arrays import Floats, Integers, index_type
from stepwire.compiled import gather, inlined, kernel
from stepwire.lookup import Lookup, row_of


class ActionValues(NamedTuple):
    """A forbidden action's value is -inf, so masks bind every choice and every target.

    Where copies outnumber states, `table` has a row for each state and `rows` says which is each
    copy's, so that work on a state is done once. Otherwise it has a row for each copy.
    """

    table: Floats
    rows: Integers | None = None

    @property
    def copies(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    def by_copy(self, by_row: Floats) -> Lookup:
        """One number for each row of `table`, as one for each copy."""
        return Lookup(by_row, self.rows)

    def full(self) -> Floats:
        """A row for each copy."""
        return self.table if self.rows is None else self.table[self.rows]

    def best(self) -> Lookup:
        """max Q(s, .)"""
        return self.by_copy(_largest(self.table))

    def greedy(self) -> Integers:
        """argmax Q(s, .); the first, if several tie."""
        actions = self.table.argmax(axis=1).astype(index_type(self.table.shape[1]))
        return actions if self.rows is None else gather(actions, self.rows)

    def at(self, actions: Integers) -> Floats:
        """Q(s, a)"""
        return _pick(self.table, self.rows, actions)

    def mean(self, chances: Floats) -> Lookup:
        """The expected value, given each action's chance in each row of `table`."""
        return self.by_copy(_expected(self.table, chances))


@inlined
def largest(table: Floats, row: int) -> float:
    best = table[row, 0]
    for action in range(1, table.shape[1]):
        best = max(best, table[row, action])
    return best


@kernel
def _largest(table: Floats) -> Floats:
    best = np.empty(len(table))
    for row in range(len(table)):
        best[row] = largest(table, row)
    return best


@kernel
def _pick(table: Floats, rows: Integers | None, actions: Integers) -> Floats:
    values = np.empty(len(actions))
    for copy in range(len(actions)):
        values[copy] = table[row_of(rows, copy), actions[copy]]
    return values


@kernel
def _expected(table: Floats, chances: Floats) -> Floats:
    means = np.zeros(len(table))
    for row in range(len(table)):
        for action in range(table.shape[1]):
            means[row] += chances[row, action] * table[row, action] if chances[row, action] else 0.0
    return means
