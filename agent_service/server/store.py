"""The agent's data folder: a folder for each run, by name."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from agent_service.client import Record
from agent_service.config.registry import module_of
from agent_service.runs import checkpoints
from agent_service.runs.export import write_all
from agent_service.runs.run import Run, read_record
from agent_service.runs.storage import holding, stamp
from agent_service.sources.registry import source_class
from stepwire.errors import InvalidInputError, NotFoundError, NotReadyError, StepwireError

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_ZIPPED = "run.json", "description.json", "curve.csv", "metrics.csv", "inputs/[!.]*"
_PIECE_BYTES = 1 << 20
_BLANK: Record = {
    "environment": "", "status": "failed", "error": "", "created": "",
    "steps": 0, "episodes": 0, "seconds": 0.0, "settings": {}, "score": {},
}  # fmt: skip


class Store:
    def __init__(self, folder: Path, algorithms: dict[str, str]) -> None:
        """Its runs may import the `algorithms` that the agent's owner registered, and no other."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.algorithms = folder, algorithms
        self.trust = [module_of(target) for target in algorithms.values()]
        self._records: dict[str, tuple[object, Record]] = {}

    def path_for(self, name: str) -> Path:
        """No name, and no link, leads outside the folder."""
        if not _NAME.fullmatch(name) or (self.folder / name).is_symlink():
            raise InvalidInputError(
                f"{name[:120]!r} cannot name a run: use up to 100 letters, digits, _, - and ."
            )
        return self.folder / name

    def path(self, name: str) -> Path:
        if not ((path := self.path_for(name)) / "run.json").is_file():
            raise NotFoundError(f"there is no run {name!r}")
        return path

    def open(self, name: str) -> Run:
        return Run.open(self.path(name), self.trust)

    def open_with_policy(self, name: str) -> Run:
        if not checkpoints.exist(self.path(name)):
            raise NotReadyError(f"{name} has no policy yet")
        return self.open(name)

    def names(self) -> list[str]:
        return [path.name for path in self.folder.iterdir() if _NAME.fullmatch(path.name)]

    def record(self, name: str) -> Record:
        """What a list shows of a run. One that cannot be read shows as failed, with the cause."""
        version, known = stamp(self.path(name) / "run.json"), self._records.get(name)
        if not known or known[0] != version:
            try:
                stored = read_record(self.folder / name)
                shown = {key: stored[key] for key in _BLANK}
            except StepwireError as error:
                shown = _BLANK | {"error": f"its record cannot be read: {error}"}
            known = self._records[name] = version, shown | {"name": name}
        return known[1]

    def delete(self, name: str) -> None:
        with holding(path := self.path(name)):
            (path / "run.json").unlink()  # first, so that half a run is never listed
        shutil.rmtree(path)
        self._records.pop(name, None)


def zipped(run: Run) -> Iterator[bytes]:
    """A run with its policy, and without the learner's state, as a zip file in pieces.

    Any failure is raised at once, before the first piece is asked for.
    """
    file = tempfile.TemporaryFile()  # noqa: SIM115 - `pieces` closes it
    with zipfile.ZipFile(file, "w") as archive, tempfile.TemporaryDirectory() as scratch:
        for path in [found for pattern in _ZIPPED for found in run.path.glob(pattern)]:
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
