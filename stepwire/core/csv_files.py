"""CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import Path

from stepwire.core.files import File
from stepwire.errors import InvalidInputError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # rows
_FORMULA = re.compile(r"[=+\-@\t\r]")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([,.])\d{3}")


def column_key(heading: str) -> str:
    """A heading in lower case, with underscores between its words."""
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


@dataclass(frozen=True)
class Row:
    """One row of a `Sheet`, read by column name."""

    sheet: "Sheet"
    line: int
    cells: list[str]

    def text(self, column: str) -> str:
        """A cell that must not be empty."""
        if not (cell := self.get(column)):
            raise self.error(f"{column} is empty")
        return cell

    def get(self, column: str) -> str:
        at = self.sheet.columns.get(column, len(self.cells))
        return self.cells[at] if at < len(self.cells) else ""

    def number(self, column: str) -> float:
        """A decimal, with a point or a comma; a percentage; or a fraction such as 1/3."""
        cell = self.text(column)
        text = cell.replace("\N{MINUS SIGN}", "-").removesuffix("%").strip()
        if (grouped := _THOUSANDS.fullmatch(text)) and grouped[1] != self.sheet.decimal_mark:
            raise self.error(
                f"{column} {cell!r} could be thousands or a decimal; drop the {grouped[1]!r}"
            )
        text = text.replace(",", ".")
        try:
            value = float(Fraction(text) if "/" in text else text)
        except (ValueError, ArithmeticError):
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} {cell!r} is not a number")
        return value / 100 if cell.endswith("%") else value

    def error(self, cause: str) -> InvalidInputError:
        return self.sheet.file.error(cause, self.line)


class Sheet:
    """A CSV file, whose header is the first row that holds every required column.

    Rows above it are skipped. Empty rows, and spaces round a cell, mean nothing.
    """

    def __init__(
        self, file: File, required: Sequence[str], spellings: Mapping[str, str] = {}
    ) -> None:
        """`spellings` maps other names for a column to the one that it is known by."""
        self.file, self._text = file, unicodedata.normalize("NFKC", file.text())
        nearest: list[str] = []
        for separator in _SEPARATORS:
            self.separator = separator
            for line, cells in islice(self._records(), _HEADER_WITHIN):
                keys = [column_key(cell.removeprefix("#")) for cell in cells]
                keys = [spellings.get(key, key) for key in keys]
                if set(required) <= set(keys) and sum(map(bool, keys)) > 1:
                    self.header_line = line
                    self.columns = {key: at for at, key in enumerate(keys) if key}
                    if len(self.columns) < sum(map(bool, keys)):
                        raise file.error("two columns have the same name", line)
                    return
                nearest = max(nearest, [key for key in required if key in keys], key=len)
        missing = ", ".join(key for key in required if key not in nearest) or "a second one"
        raise file.error(f"the header needs the columns {', '.join(required)}; it lacks {missing}")

    def __iter__(self) -> Iterator[Row]:
        width = max(self.columns.values()) + 1
        for line, cells in self._records():
            if line > self.header_line and any(cells):
                if any(cells[width:]):
                    raise self.file.error("this row has more cells than the header", line)
                yield Row(self, line, cells)

    @cached_property
    def decimal_mark(self) -> str:
        return "," if self.separator == ";" and re.search(r"\d,\d", self._text) else "."

    def refuse_near_misses(self, optional: Sequence[str]) -> None:
        """Raise on a misspelt optional column, which would otherwise be silently ignored."""
        for name in set(optional) - set(self.columns):
            near = [key for key in self.columns if len(key) > 2 and name.startswith(key)]
            for key in near or get_close_matches(name, self.columns, cutoff=0.7):
                raise self.file.error(f"should the column {key!r} be {name!r}?", self.header_line)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        text = io.StringIO(self._text, newline="")
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in reader:
                yield reader.line_num, [cell.strip().removeprefix("'") for cell in cells]
        except csv.Error as error:
            raise self.file.error(str(error), reader.line_num) from None


def write_csv(path: Path, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Write rows. Text that looks like a formula gets a leading quote, which `Sheet` drops."""

    def safe(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(safe, header))
        writer.writerows(map(safe, row) for row in rows)
