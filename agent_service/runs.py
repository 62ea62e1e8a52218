"""A run on disk. docs/runs.md gives the format."""

import json
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
from google.protobuf import json_format

from agent_service.curve import Point
from agent_service.policy import Policy
from agent_service.problem import Problem
from agent_service.settings import Plan
from stepwire.arrays import Array
from stepwire.description import Description
from stepwire.errors import InvalidInputError, NotFoundError
from stepwire.files import File
from stepwire.tables import write_csv
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.descriptions import decode_description, encode_description

FORMAT = 1
_SUMMARY = "environment", "at", "status", "steps", "episodes", "seconds", "score"


@dataclass
class Run:
    path: Path
    environment: str
    options: dict[str, Any]
    at: list[str]
    settings: Plan
    description: Description
    status: str = "running"
    """running, finished, interrupted or failed."""
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    score: dict[str, Any] = field(default_factory=dict)

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.seconds if self.seconds else 0.0

    @cached_property
    def problem(self) -> Problem:
        return Problem.of(self.description, self.settings, self.settings.action_levels)

    @cached_property
    def policy(self) -> Policy:
        path = self.path / "weights.npz"
        with _reading(path), np.load(path, allow_pickle=False) as arrays:
            return Policy(self.problem, self.settings, arrays)

    @classmethod
    def open(cls, path: str | Path) -> Self:
        path = Path(path)
        if not (path / "run.json").is_file():
            raise NotFoundError(f"{path} is not a run: it has no run.json")
        with _reading(path / "run.json"):
            record = json.loads((path / "run.json").read_bytes())
            version = record["format"]
        if version != FORMAT:
            raise InvalidInputError(
                f"{path} has format {version}, and this Stepwire reads {FORMAT}: upgrade Stepwire"
            )
        with _reading(path / "run.json"):
            message = json_format.ParseDict(record["description"], pb.Description())
            files = {
                key: File(name, (path / "inputs" / Path(key).name).read_bytes())
                for key, name in record["files"].items()
            }
            return cls(
                path,
                options=record["options"] | files,
                settings=Plan.parse(record["settings"], "setting"),
                description=decode_description(message),
                **{key: record[key] for key in _SUMMARY},
            )

    def save(self, arrays: Mapping[str, Array], curve: list[Point]) -> None:
        with _replacing(self.path / "weights.npz") as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        with _replacing(self.path / "curve.csv") as partial:
            rows = ([number if number == number else "" for number in point] for point in curve)
            write_csv(partial, Point._fields, rows)
        self.save_record()

    def save_record(self) -> None:
        files = {key: value for key, value in self.options.items() if isinstance(value, File)}
        for key, file in files.items():
            if not (copy := self.path / "inputs" / key).exists():
                copy.parent.mkdir(exist_ok=True)
                with _replacing(copy) as partial:
                    partial.write_bytes(file.content)
        record = {
            "format": FORMAT,
            **{key: getattr(self, key) for key in _SUMMARY},
            "options": {key: value for key, value in self.options.items() if key not in files},
            "files": {key: file.name for key, file in files.items()},
            "settings": self.settings.model_dump(),
            "description": json_format.MessageToDict(
                encode_description(self.description), preserving_proto_field_name=True
            ),
        }
        with _replacing(self.path / "run.json") as partial:
            partial.write_text(json.dumps(record, indent=2, default=lambda x: x.tolist()) + "\n")


def claim_folder(out: str | Path | None, environment: str) -> Path:
    """A folder for a new run: `out` if it is new or empty, or else a fresh one under runs/."""
    if out is not None:
        path = Path(out)
        path.mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()) or not _claim(path):
            raise InvalidInputError(f"{path} is not empty, and a run is never overwritten")
        return path
    stem = f"{re.sub(r'[^A-Za-z0-9_-]+', '-', environment)[:80]}-{datetime.now():%Y%m%d-%H%M%S}"
    Path("runs").mkdir(exist_ok=True)
    for attempt in count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        path.mkdir(exist_ok=True)
        if _claim(path):
            return path
    raise AssertionError


def _claim(path: Path) -> bool:
    try:
        (path / "run.json").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Write beside `path`, then swap, so that a reader finds the old file or the new one, whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError, ValueError, LookupError, TypeError, AttributeError, EOFError,
        zipfile.BadZipFile, json_format.Error,
    ) as error:  # fmt: skip
        raise InvalidInputError(f"{path} is damaged or missing: {error}") from None
