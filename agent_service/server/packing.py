"""A run as a zip file, to be fetched. It holds the policy, and not the learner's state."""

import tempfile
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from agent_service.runs import checkpoints
from agent_service.runs.export import write_all
from agent_service.runs.run import Run
from agent_service.sources.registry import source_class

_COPIED = "run.json", "description.json", "curve.csv", "inputs/[!.]*"
_PIECE_BYTES = 1 << 20


def packed(run: Run) -> Iterator[bytes]:
    """The file in pieces. Any failure is raised at once, before the first piece is asked for."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 - `pieces` closes it
    with zipfile.ZipFile(file, "w") as archive, tempfile.TemporaryDirectory() as scratch:
        for pattern in _COPIED:
            for path in run.path.glob(pattern):
                archive.writestr(str(path.relative_to(run.path)), path.read_bytes())
        with archive.open(checkpoints.NEWEST, "w", force_zip64=True) as entry:
            np.savez(entry, allow_pickle=False, **run.policy.arrays)
        for path in write_all(Path(scratch), source_class(run.environment).own_files(run)):
            archive.write(path, path.name)

    def pieces() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, _PIECE_BYTES), b"")

    return pieces()
