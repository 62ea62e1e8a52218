"""A log file, streamed in batches, so that its size does not matter."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from agent_service.sources.offline.options import SPELLINGS
from stepwire.core.csv_files import Sheet, column_key
from stepwire.core.files import File
from stepwire.errors import InvalidInputError

REQUIRED = "action", "reward", "propensity"
LINE, ROW = " line", " row"
"""Added columns: a row's line in the file, and its number among the rows that are not empty."""

_HEAD_LINES, _LONGEST_LINE = 60, 1 << 20
_BATCH_ROWS = 50_000


class LogTable:
    def __init__(self, path: str) -> None:
        self.path, self._separator = Path(path).expanduser(), ""
        with self._reading(), self.path.open("rb") as file:
            parquet = file.read(4) == b"PAR1"
            file.seek(0)
            lines = iter(partial(file.readline, _LONGEST_LINE), b"")
            head = b"" if parquet else b"".join(islice(lines, _HEAD_LINES))
            self._unit = "row" if parquet else "line"
            self._frame = self._scan_parquet() if parquet else self._scan_csv(head)
            self.columns = [name for name in self._frame.collect_schema() if name != LINE]

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        for name in set(columns) - set(self.columns):
            raise InvalidInputError(f"{self.path.name} has no column {name}")
        blanks = (pl.col(name).cast(pl.String).str.strip_chars().fill_null("") for name in REQUIRED)
        empty = pl.all_horizontal(cell == "" for cell in blanks)
        frame = self._frame.filter(~empty).select(LINE, *columns).with_row_index(ROW)
        with self._reading():
            yield from frame.collect_batches(chunk_size=_BATCH_ROWS)

    def text(self, column: str) -> pl.Expr:
        """A name, whatever its letter case. An empty one is null, and 3.0 is 3."""
        cells = pl.col(column).cast(pl.String)
        text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
        return pl.when(text != "").then(text.str.strip_suffix(".0")).alias(column)

    def numbers(self, batch: pl.DataFrame, column: str) -> pl.Series:
        """Null wherever a cell is not a number. Only cells that need it take the slow way."""
        cells = batch[column]
        found = cells.cast(pl.Float64, strict=False)
        if cells.dtype == pl.String and found.null_count() > cells.null_count():
            text = cells.str.strip_chars().str.to_lowercase().replace({"true": "1", "false": "0"})
            if self._separator != "," and text.str.contains(",").any():
                text = text.str.replace_many([",", "."], [".", "?"])  # a point would mean thousands
            found = text.cast(pl.Float64, strict=False)
        return found.fill_nan(None)

    def error(
        self, batch: pl.DataFrame, wrong: pl.Series, column: str, cause: str
    ) -> InvalidInputError:
        row = batch.filter(wrong).row(0, named=True)
        cell = "is empty" if row[column] in (None, "") else f"{str(row[column])[:60]!r} {cause}"
        return InvalidInputError(f"{self.path.name}, {self._unit} {row[LINE]}: {column} {cell}")

    def _scan_csv(self, head: bytes) -> pl.LazyFrame:
        sheet = Sheet(File(self.path.name, head), REQUIRED, SPELLINGS)
        self._separator, self._header_line = sheet.separator, sheet.header_line
        frame = pl.scan_csv(
            self.path,
            glob=False,
            separator=sheet.separator,
            eol_char="\n" if b"\n" in head else "\r",
            skip_lines=sheet.header_line - 1,
            infer_schema=False,
        )
        named = (pl.nth(at).alias(name) for name, at in sheet.columns.items())
        return frame.select(named).with_row_index(LINE, sheet.header_line + 1)

    def _scan_parquet(self) -> pl.LazyFrame:
        frame = pl.scan_parquet(self.path, glob=False)
        schema = frame.collect_schema()
        keys = {name: column_key(name) for name, kind in schema.items() if not kind.is_nested()}
        names = {SPELLINGS.get(key, key): name for name, key in keys.items() if key}
        if missing := [name for name in REQUIRED if name not in names]:
            raise InvalidInputError(f"{self.path.name} lacks the column {missing[0]}")
        named = (pl.col(name).alias(key) for key, name in names.items())
        return frame.select(named).with_row_index(LINE, 1)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InvalidInputError(f"cannot read {self.path}: {error.strerror or error}") from None
        except pl.exceptions.PolarsError as error:
            if self._separator:
                self._find_long_row()
            raise InvalidInputError(f"{self.path.name}: {str(error).splitlines()[0]}") from None

    def _find_long_row(self) -> None:
        """Polars does not say which line it stumbled on."""
        file = self.path.open(encoding="utf-8-sig", errors="replace", newline="")
        with file, suppress(csv.Error):
            reader, width = csv.reader(file, delimiter=self._separator), 0
            for cells in reader:
                width = len(cells) if reader.line_num == self._header_line else width
                if 0 < width < len(cells):
                    cause = "this row has more cells than the header"
                    raise File(self.path.name, b"").error(cause, reader.line_num)
