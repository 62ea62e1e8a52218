"""CSV files with a row for each state: policies, action values and state values."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agent_service.core.labels import Labels
from stepwire.core.arrays import Floats, Integers
from stepwire.core.csv_files import Row, Sheet, column_key, write_csv
from stepwire.core.files import File
from stepwire.errors import unknown


class Names(NamedTuple):
    states: Labels
    actions: Labels


def read_policy(file: File, names: Names) -> Floats:
    """Each action's chance in each state; zeros for a state that the file leaves out.

    The columns are `state` and either `action` or one for each action.
    """
    sheet, actions = Sheet(file, ["state"]), _Finder("action", names.actions)
    probs = np.zeros((len(names.states), len(names.actions)))
    for state, row in _rows(sheet, names):
        if "action" in sheet.columns:
            if row.get("action"):
                probs[state, actions.find(row.text("action"), row)] = 1
            continue
        for action, chance in _numbers(row, actions):
            probs[state, action] = chance
        total = probs[state].sum()
        if probs[state].min() < 0 or not math.isclose(total, 1, abs_tol=1e-4):
            raise row.error(f"probabilities must be from 0 to 1 and sum to 1, not {total:g}")
        probs[state] /= total
    return probs


def read_action_values(file: File, names: Names) -> Floats:
    """The columns are `state` and one for each action. Whatever is left out is 0."""
    values = np.zeros((len(names.states), len(names.actions)))
    actions = _Finder("action", names.actions)
    for state, row in _rows(Sheet(file, ["state"]), names):
        for action, value in _numbers(row, actions):
            values[state, action] = value
    return values


def write_numbers(path: Path, states: Iterable[object], columns: Labels, table: Floats) -> None:
    """A number that is not finite, such as a forbidden action's value, is left empty."""
    rows = (
        [state, *(number if math.isfinite(number) else "" for number in numbers.tolist())]
        for state, numbers in zip(states, table, strict=True)
    )
    write_csv(path, ["state", *columns], rows)


def write_policy(path: Path, names: Names, actions: Integers) -> None:
    """A state whose action is negative has none."""
    chosen = (names.actions[action] if action >= 0 else "" for action in actions)
    write_csv(path, ["state", "action"], zip(names.states, chosen, strict=True))


class _Finder:
    """Finds a state or an action by its name, in any letter case, or else by its number."""

    def __init__(self, kind: str, labels: Labels) -> None:
        self._kind = kind
        self._numbers = labels if isinstance(labels, range) else range(len(labels))
        self._names = [] if isinstance(labels, range) else labels
        self._exact = {name: at for at, name in enumerate(self._names)}
        self._loose = {_loosely(name): at for at, name in enumerate(self._names)}

    def find(self, text: str, row: Row) -> int:
        found = self._exact.get(text, self._loose.get(_loosely(text)))
        if found is not None:
            return found
        digits = re.sub("^_", "-", text).removesuffix(".0")  # a heading's minus is read as _
        if re.fullmatch(r"-?\d{1,19}", digits) and int(digits) in self._numbers:
            return self._numbers.index(int(digits))
        if self._names:
            raise row.error(unknown(self._kind, text, self._names))
        first, last = self._numbers[0], self._numbers[-1]
        raise row.error(f"{self._kind} {digits!r} is not a number from {first} to {last}")


def _loosely(name: str) -> str:
    return column_key(name.replace(", ", ","))


def _rows(sheet: Sheet, names: Names) -> Iterator[tuple[int, Row]]:
    states, lines = _Finder("state", names.states), dict[int, int]()
    for row in sheet:
        state = states.find(row.text("state"), row)
        if lines.setdefault(state, row.line) != row.line:
            raise row.error(f"state {row.text('state')} is also on line {lines[state]}")
        yield state, row
    if not lines:
        raise sheet.file.error("there are no rows below the header")


def _numbers(row: Row, actions: _Finder) -> Iterator[tuple[int, float]]:
    for column in row.sheet.columns:
        if column != "state" and row.get(column):
            yield actions.find(column, row), row.number(column)
