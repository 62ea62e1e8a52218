"""Reads a user's grid map: Stepwire's text form, or a MovingAI `.map`."""

import re

import numpy as np

from stepwire.core.arrays import Array
from stepwire.core.files import File
from stepwire.errors import LimitError

START, GOAL, WALL, FREE, WATER, HOLE, CLIFF = "SG#.WHC"
MAX_CELLS = 2048 * 2048

_SYMBOLS = START + GOAL + WALL + FREE + WATER + HOLE
_LEGEND = "S start, G goal, # wall, . free, W water, H hole"
_NOT_A_SYMBOL = re.compile(f"[^{_SYMBOLS}]")
_SEPARATORS = str.maketrans("", "", ' \t,;"\xa0')

Line = tuple[int, str]


def read_map(file: File) -> Array:
    """The map's cells. Letter case, blank lines, a title and separators make no difference."""
    lines = [
        (number, row)
        for number, line in enumerate(file.text().upper().splitlines(), start=1)
        if (row := line.translate(_SEPARATORS))
    ]
    if sum(len(row) for _, row in lines) > MAX_CELLS + 1000:
        raise LimitError(f"{file.name} is too large: a map holds at most {MAX_CELLS:,} cells")
    marker = next((at for at, (_, row) in enumerate(lines[:20]) if row == "MAP"), 0)
    if any(row.startswith("TYPE") for _, row in lines[:marker]):
        return _read_movingai(file, lines[:marker], lines[marker + 1 :])
    return _read_text(file, lines)


def _read_text(file: File, lines: list[Line]) -> Array:
    width = len(lines[-1][1]) if lines else 0
    first = next((at for at, (_, row) in enumerate(lines) if not _is_title(row, width)), 0)
    for number, row in lines[first:]:
        if invalid := _NOT_A_SYMBOL.search(row):
            cause = f"{invalid[0]!r} in cell {invalid.start() + 1} is not a map symbol"
            raise file.error(f"{cause}; use {_LEGEND}", number)
    return _rectangle(file, lines[first:])


def _is_title(row: str, width: int) -> bool:
    """Whether this line is words, rather than a row of the map with a typo in it."""
    invalid = _NOT_A_SYMBOL.findall(row)
    return len(row) != width and 2 * len(invalid) > len(row) and len(set(invalid)) > 1


def _read_movingai(file: File, header: list[Line], lines: list[Line]) -> Array:
    cells = _rectangle(file, lines)
    for name, size in zip(("HEIGHT", "WIDTH"), cells.shape, strict=True):
        for number, row in header:
            if row.startswith(name) and row != f"{name}{size}":
                raise file.error(f"the map's {name.lower()} is really {size}", number)
    return np.where(np.isin(cells, list(".GS")), FREE, WALL)


def _rectangle(file: File, lines: list[Line]) -> Array:
    if not lines:
        raise file.error("the map is empty")
    first, width = lines[0][0], len(lines[0][1])
    for number, row in lines:
        if len(row) != width:
            cause = f"this row has {len(row)} cells, but line {first} has {width}"
            raise file.error(f"the map is ragged: {cause}", number)
    return np.array([row for _, row in lines]).view("U1").reshape(len(lines), width)
