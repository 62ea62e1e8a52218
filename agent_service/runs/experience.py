"""A learner's stored steps on disk. Each checkpoint adds the rows that are new, as a segment.

A segment is named RING-END.npz, where END is the serial number after its last row.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from agent_service.core.ring import Ring
from agent_service.runs.checkpoints import read_arrays
from agent_service.runs.storage import reading, replacing

FOLDER = "replay"
_ADVICE = "; remove the whole folder to go on without the stored steps"


def save(run: Path, rings: Mapping[str, Ring], ends: Sequence[int]) -> None:
    """Store each ring up to its end, and remove what it no longer holds. Learning may go on."""
    for (name, ring), end in zip(rings.items(), ends, strict=True):
        (run / FOLDER).mkdir(exist_ok=True)
        segments = _segments(run, name)
        first = max([ring.oldest, *segments])
        rows = ring[np.arange(first, end)]
        if len(rows := rows[max(ring.oldest - first, 0) :]):
            path = run / FOLDER / f"{name}-{end}.npz"
            with replacing(path) as partial, partial.open("wb") as file:
                np.savez(file, rows=rows)
        for stale in (path for last, path in segments.items() if last <= ring.oldest):
            stale.unlink()


def load(run: Path, rings: Mapping[str, Ring], ends: Sequence[int]) -> None:
    """Fill empty rings up to their ends. Later segments, which no checkpoint knows, are removed."""
    for (name, ring), end in zip(rings.items(), ends, strict=True):
        for last, path in _segments(run, name).items():
            if last > end:
                path.unlink()
                continue
            with reading(path, _ADVICE), read_arrays(path) as arrays:
                rows = arrays["rows"]
                if (rows.dtype, rows.shape[1:]) != (ring.rows.dtype, ring.rows.shape[1:]):
                    raise ValueError("its rows are of another kind")
            if last - len(rows) != ring.written:
                ring.oldest = ring.written = last - len(rows)
            ring.append(rows)
        with reading(run / FOLDER, _ADVICE):
            if ring.written != end and (run / FOLDER).exists():
                raise ValueError(f"it has no {name}-{end}.npz")


def _segments(run: Path, name: str) -> dict[int, Path]:
    """In order, by their ends."""
    found = ((path.stem.rpartition("-")[2], path) for path in (run / FOLDER).glob(f"{name}-*.npz"))
    return dict(sorted((int(end), path) for end, path in found if end.isdecimal()))
