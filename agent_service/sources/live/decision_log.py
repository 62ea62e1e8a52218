"""A live run's decisions and rewards, in SQLite. Each row is one Act's batch.

The agent writes decisions and rewards. The learner, in another process, seals those whose window
has closed and learns from them in order, so its step count is also its position in the log.
"""

import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np

from agent_service.runs.run import Run
from agent_service.runs.storage import StorageError
from agent_service.sources.live.options import Options
from agent_service.sources.offline.logged_env import Decisions
from stepwire.core.arrays import Array, Flags, Floats, Integers
from stepwire.wire.arrays import from_bytes

FILE = "decisions.sqlite"

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS decisions (
    first INTEGER PRIMARY KEY,     -- the first row's id
    place INTEGER NOT NULL UNIQUE, -- how many decisions came before
    rows INTEGER NOT NULL,
    made REAL NOT NULL,            -- seconds since 1970
    observations BLOB, actions BLOB, probabilities BLOB, baseline BLOB, masks BLOB
);
CREATE TABLE IF NOT EXISTS rewards (first INTEGER PRIMARY KEY, amounts BLOB);  -- NaN: none came
CREATE TABLE IF NOT EXISTS sealed (only INTEGER PRIMARY KEY, place INTEGER NOT NULL);
INSERT OR IGNORE INTO sealed VALUES (1, 0);
"""
_ROWS_AT_ONCE = 20_000


class Entries(NamedTuple):
    decisions: Decisions
    ids: Integers
    times: Floats
    baseline: Flags


class DecisionLog:
    def __init__(self, run: Run) -> None:
        self._path, self._lock = run.path / FILE, threading.Lock()
        self._window = Options.parse(run.options, "live option").window
        self._leaf = run.description.observations.leaves[0]
        self._actions = run.description.actions.leaves[0]
        with self._guarded():
            self._db = sqlite3.connect(
                self._path, 30, isolation_level=None, check_same_thread=False
            )
            self._db.executescript(_SCHEMA)

    def record(
        self, seen: Array, actions: Array, probs: Floats, baseline: Flags, masks: Flags | None
    ) -> int:
        """Gives the first id. Ids follow the clock, so not even a power cut reuses one."""
        columns = seen, actions, probs, baseline, masks
        blobs = [None if column is None else column.tobytes() for column in columns]
        with self._writing("NORMAL") as db:
            newest = "SELECT first + rows, place + rows FROM decisions ORDER BY first DESC LIMIT 1"
            first, position = db.execute(newest).fetchone() or (0, 0)
            first = max(first, time.time_ns())
            row = first, position, len(actions), time.time(), *blobs
            db.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        return first

    def reward(self, ids: Integers, amounts: Floats) -> Counter[str]:
        """Counts the rewards by their outcome. Those that count are synced to disk."""
        counts = Counter(repeated=len(ids))
        ids, firsts = np.unique(ids, return_index=True)
        counts["repeated"] -= len(ids)
        amounts, end = amounts[firsts], len(ids)
        with self._writing("FULL") as db:
            (sealed,) = db.execute("SELECT place FROM sealed").fetchone()
            while end:
                first, position, rows, made, blob = db.execute(
                    "SELECT first, place, rows, made, amounts FROM decisions LEFT JOIN rewards "
                    "USING (first) WHERE first <= ? ORDER BY first DESC LIMIT 1",
                    [min(int(ids[end - 1]), 2**63 - 1)],
                ).fetchone() or (0, 0, 0, 0, None)
                start, stop = ids[:end].searchsorted(np.array([first, first + rows], np.uint64))
                counts["unknown"] += int(end - stop)
                stored = np.full(rows, np.nan) if blob is None else np.frombuffer(blob).copy()
                at = ids[start:stop] - np.uint64(first)
                fresh = np.isnan(stored[at])
                is_open = position >= sealed and time.time() < made + self._window
                counts["repeated"] += int((~fresh).sum())
                counts["counted" if is_open else "late"] += int(fresh.sum())
                if is_open and fresh.any():
                    stored[at[fresh]] = amounts[start:stop][fresh]
                    db.execute("REPLACE INTO rewards VALUES (?, ?)", [first, stored.tobytes()])
                end = int(start)
        return counts

    def seal(self) -> int:
        """Close the windows that have run out, and give how many decisions are now final."""
        with self._writing("NORMAL") as db:
            (sealed,) = db.execute("SELECT place FROM sealed").fetchone()
            query = "SELECT place + rows, made FROM decisions WHERE place >= ? ORDER BY place"
            due, before = time.time() - self._window, sealed
            with closing(db.execute(query, [sealed])) as unsealed:
                for end, made in unsealed:
                    if made > due:
                        break
                    sealed = end
            if sealed > before:
                db.execute("UPDATE sealed SET place = ?", [sealed])
        return sealed

    def read(self, start: int, stop: int) -> Iterator[Entries]:
        """The decisions from position `start` up to the batch that ends at `stop`."""
        while start < stop:
            with self._guarded(), self._lock:
                rows = self._db.execute(
                    "SELECT place, first, rows, made, observations, actions, probabilities, "
                    "baseline, masks, amounts FROM decisions LEFT JOIN rewards USING (first) "
                    "WHERE place < ? AND place >= "
                    "(SELECT max(place) FROM decisions WHERE place <= ?) ORDER BY place",
                    [min(stop, start + _ROWS_AT_ONCE), start],
                ).fetchall()
            entries = self._decode(rows, start - rows[0][0])
            yield entries
            start += len(entries.ids)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _decode(self, rows: list[tuple[Any, ...]], skip: int) -> Entries:
        columns = zip(*rows, strict=True)
        _, firsts, counts, times, observations, actions, probs, baseline, masks, amounts = columns
        total, width = sum(counts), int(self._actions.counts)

        def column(blobs: Iterable[bytes], dtype: Any, *shape: int) -> Array:
            return from_bytes(b"".join(blobs), dtype, (total, *shape), FILE)[skip:]

        def filled(blobs: Iterable[bytes | None], row: bytes) -> Iterator[bytes]:
            return (blob or row * count for blob, count in zip(blobs, counts, strict=True))

        seen = column(observations, self._leaf.dtype, *self._leaf.shape)
        taken = column(actions, self._actions.dtype)
        self._leaf.check(seen, bounded=False)
        self._actions.check(taken, bounded=True)
        rewards = np.nan_to_num(column(filled(amounts, bytes(8)), float))
        allowed = column(filled(masks, b"\1" * width), bool, width) if any(masks) else None
        decisions = Decisions([seen], taken, rewards, column(probs, float), allowed)
        ids = np.arange(total) + np.repeat(np.array(firsts) - np.cumsum(counts) + counts, counts)
        made = np.repeat(times, counts)
        return Entries(decisions, ids[skip:], made[skip:], column(baseline, bool))

    @contextmanager
    def _writing(self, syncing: str) -> Iterator[sqlite3.Connection]:
        with self._guarded(), self._lock:
            self._db.execute(f"PRAGMA synchronous = {syncing}")
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(f"cannot use {self._path}: {error}") from None
