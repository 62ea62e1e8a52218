"""The agent's data folder: a folder for each run, by name."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from agent_service import checkpoints
from agent_service.runs import Run, read_record
from agent_service.sources import LIVE
from agent_service.storage import holding
from stepwire.errors import InvalidInputError, NotFoundError, NotReadyError, StepwireError

Record = dict[str, Any]

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_BLANK: Record = {
    "environment": "", "status": "failed", "error": "", "created": "",
    "steps": 0, "episodes": 0, "seconds": 0.0, "settings": {}, "score": {},
}  # fmt: skip


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._records: dict[str, tuple[tuple[int, int], Record]] = {}

    def place_for(self, name: str) -> Path:
        """No name, and no link, leads outside the folder."""
        if not _NAME.fullmatch(name) or (self.folder / name).is_symlink():
            raise InvalidInputError(
                f"{name[:120]!r} cannot name a run: use up to 100 letters, digits, _, - and ."
            )
        return self.folder / name

    def path(self, name: str) -> Path:
        if not ((path := self.place_for(name)) / "run.json").is_file():
            raise NotFoundError(f"there is no run {name!r}")
        return path

    def open(self, name: str) -> Run:
        return Run.open(self.path(name))

    def open_with_policy(self, name: str) -> Run:
        if not checkpoints.version(self.path(name)):
            raise NotReadyError(f"{name} has no policy yet")
        return self.open(name)

    def names(self) -> list[str]:
        return [path.name for path in self.folder.iterdir() if _NAME.fullmatch(path.name)]

    def record(self, name: str) -> Record:
        """What a list shows of a run. One that cannot be read shows as failed, with the cause."""
        try:
            facts = (self.path(name) / "run.json").stat()
        except FileNotFoundError:
            raise NotFoundError(f"there is no run {name!r}") from None
        version, known = (facts.st_ino, facts.st_mtime_ns), self._records.get(name)
        if not known or known[0] != version:
            try:
                stored = read_record(self.folder / name)
                shown = {key: type(blank)(stored[key]) for key, blank in _BLANK.items()}
            except (StepwireError, KeyError, TypeError, ValueError) as error:
                shown = _BLANK | {"error": f"its record cannot be read: {error}"}
            known = self._records[name] = version, shown | {"name": name}
        return known[1]

    def records(self) -> Iterator[Record]:
        for name in self.names():
            with suppress(StepwireError):
                yield self.record(name)

    def delete(self, name: str) -> None:
        with holding(path := self.path(name)):
            (path / "run.json").unlink()  # first, so that half a run is never listed
            shutil.rmtree(path)
        self._records.pop(name, None)

    @contextmanager
    def packed(self, name: str) -> Iterator[Path]:
        """A zip file of a run folder that holds the policy, and not the learner's state."""
        run = self.open_with_policy(name)
        with tempfile.TemporaryDirectory() as scratch:
            archive, decisions = Path(scratch, "policy.zip"), Path(scratch, "decisions.csv")
            with zipfile.ZipFile(archive, "w") as packing:
                for pattern in "run.json", "description.json", "curve.csv", "inputs/[!.]*":
                    for path in run.path.glob(pattern):
                        packing.writestr(str(path.relative_to(run.path)), path.read_bytes())
                with packing.open(checkpoints.NEWEST, "w", force_zip64=True) as file:
                    np.savez(file, allow_pickle=False, **run.policy.arrays())
                if run.environment == LIVE:
                    from agent_service.live.source import (
                        export_decisions,  # Polars is slow to import
                    )

                    export_decisions(run, decisions)
                    packing.write(decisions, decisions.name)
            yield archive
