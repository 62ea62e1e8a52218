"""A run on disk. docs/runs.md gives the format."""

import csv
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from google.protobuf import json_format

from agent_service.config.registry import find_algorithm, module_of
from agent_service.config.settings import ResolvedSettings
from agent_service.core.policy import Policy
from agent_service.core.problem import Problem
from agent_service.runs import checkpoints, trust
from agent_service.runs.learning_curve import Point
from agent_service.runs.metrics import Metrics, Series
from agent_service.runs.policy_kinds import BUILT_IN
from agent_service.runs.record import FORMAT, check_record, upgrade
from agent_service.runs.storage import FolderTakenError, creating, reading, replacing
from stepwire.core import own
from stepwire.core.csv_files import write_csv
from stepwire.core.description import Description
from stepwire.core.files import File
from stepwire.errors import InvalidInputError, NotFoundError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.descriptions import decode_description, encode_description

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLAIN = (
    "environment", "created", "status", "error", "steps", "episodes", "seconds",
    "scoring_episodes", "score", "policy_kind",
)  # fmt: skip


@dataclass
class Run:
    path: Path
    environment: str
    options: dict[str, Any]
    settings: ResolvedSettings
    description: Description
    policy_kind: str = "linear"
    """A built-in kind of policy, or "own" for one that needs its algorithm's code."""
    endpoint: dict[str, Any] = field(default_factory=dict)
    """Where the environment was: the fields of `Endpoint` that were given."""
    files: dict[str, File] = field(default_factory=dict)
    """The files that settings name, by setting."""
    scoring_episodes: int | None = None
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat("T", "milliseconds"))
    status: str = "queued"
    """queued, running, finished, interrupted or failed."""
    error: str = ""
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    score: dict[str, Any] = field(default_factory=dict)
    trust: Sequence[str] = ()
    """The modules that the user lets it import. This is never stored in the run."""
    given: own.OwnEnvironment | None = None
    """The environment that this process gave it to learn on. This is never stored either."""

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.seconds if self.seconds else 0.0

    @property
    def is_complete(self) -> bool:
        """It has spent its budget and been scored, so resuming it would do nothing."""
        return self.status == "finished" and not self.error and self.steps >= self.settings.steps

    @cached_property
    def problem(self) -> Problem:
        return self.settings.problem(self.description)

    @cached_property
    def policy(self) -> Policy:
        kind: type[Policy] | None = BUILT_IN.get(self.policy_kind)
        if not kind:
            self.check_trust()
            kind = find_algorithm(self.settings.algorithm).policy_class
        with checkpoints.opened(self.path) as arrays:
            return kind(self.problem, self.settings, arrays)

    @property
    def curve(self) -> Point:
        """The learning curve, with an array in each field."""
        return Point(*np.array(read_curve(self.path), float).reshape(-1, len(Point._fields)).T)

    @property
    def metrics(self) -> dict[str, Series]:
        """Such as a network's `loss` and `value`, and the `score` of its policy at the time."""
        return Metrics.read(self.path).series()

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the learning curve on these Matplotlib axes, or on a new pyplot figure."""
        return resolve_name("agent_service.viz.charts:plot_curve")(self, axes)

    def check_trust(self) -> None:
        """Raise unless its algorithm may be imported."""
        module = module_of(self.settings.algorithm)
        if module and module not in self.trust and not self._is_own(self.settings.algorithm):
            raise trust.UntrustedError(
                f"{self.path} needs the module {module}, and there is no record that you made this "
                f"run. If you trust that code, add --trust {module}"
            )

    def trusts_environment(self) -> bool:
        """Whether its environment may be imported, and given the run's options."""
        needed = own.to_trust(self.environment)
        return needed in self.trust or self._is_own([self.environment, self.options])

    def own_endpoint(self) -> dict[str, Any]:
        """Where it ran before. Another's run cannot choose an address or an image for this user."""
        for name in self.endpoint.keys() - {"in_process"}:
            if not self._is_own(self.endpoint):
                value = self.endpoint[name][0] if name == "at" else self.endpoint[name]
                raise trust.UntrustedError(
                    f"there is no record that you made {self.path}, so say where it is to go on. "
                    f"It ran with --{name.replace('_', '-')} {value}"
                )
        return self.endpoint

    def remember_as_own(self) -> None:
        """Call this only where the user has just named its algorithm, environment and endpoint."""
        if module_of(self.settings.algorithm):
            trust.remember(self.path, self.created, self.settings.algorithm)
        if self.endpoint.keys() - {"in_process"}:
            trust.remember(self.path, self.created, self.endpoint)
        elif own.module_of(self.environment) or own.is_local(self.environment):
            trust.remember(self.path, self.created, [self.environment, self.options])

    def _is_own(self, named: object) -> bool:
        return trust.is_remembered(self.path, self.created, named)

    @classmethod
    def open(cls, path: str | Path, trust: str | Sequence[str] = ()) -> Self:
        record = read_record(path := Path(path))
        with reading(path / "description.json", also=json_format.Error):
            message = json_format.Parse((path / "description.json").read_bytes(), pb.Description())
            description = decode_description(message)
        with reading(path / "run.json"):
            options, files = (_read_inputs(path, record, kind) for kind in ("option", "setting"))
            return cls(
                path,
                options=record["options"] | options,
                settings=ResolvedSettings.parse(record["settings"], "setting"),
                description=description,
                endpoint=record["place"],
                files=files,
                trust=[trust] if isinstance(trust, str) else trust,
                **{key: record[key] for key in _PLAIN},
            )

    def set_budget(self, steps: int) -> None:
        values = self.settings.model_dump() | {"steps": steps}
        self.settings = ResolvedSettings.parse(values, "setting")

    def create(self) -> None:
        """Write the parts that never change, and then the record."""
        for kind, files in self._inputs().items():
            for key, file in files.items():
                (self.path / "inputs").mkdir(exist_ok=True)
                with replacing(_input(self.path, kind, key)) as partial:
                    partial.write_bytes(file.content)
        with replacing(self.path / "description.json") as partial:
            message = encode_description(self.description)
            partial.write_text(json_format.MessageToJson(message, preserving_proto_field_name=True))
        self.save_record()

    def save_record(self) -> None:
        inputs = self._inputs()
        record = {
            "format": FORMAT,
            "place": self.endpoint,
            **{key: getattr(self, key) for key in _PLAIN},
            "options": {k: value for k, value in self.options.items() if k not in inputs["option"]},
            "settings": self.settings.model_dump(),
        }
        for kind, files in inputs.items():
            record[f"{kind}_files"] = {key: file.name for key, file in files.items()}
        with replacing(self.path / "run.json") as partial:
            partial.write_text(json.dumps(record, indent=2, default=lambda x: x.tolist()) + "\n")

    def save_curve(self, points: list[Point]) -> None:
        with replacing(self.path / "curve.csv") as partial:
            rows = ([number if number == number else "" for number in point] for point in points)
            write_csv(partial, Point._fields, rows)

    def discard(self) -> None:
        """Remove a run that never took a step."""
        shutil.rmtree(self.path, ignore_errors=True)

    def _inputs(self) -> dict[str, dict[str, File]]:
        options = {key: value for key, value in self.options.items() if isinstance(value, File)}
        return {"option": options, "setting": self.files}


def find_run(path: Path) -> Path:
    if not (path / "run.json").is_file():
        raise NotFoundError(f"{path} is not a run: it has no run.json")
    return path


def read_record(path: Path) -> dict[str, Any]:
    with reading(find_run(path) / "run.json"):
        record = json.loads((path / "run.json").read_bytes())
        if not isinstance(record, dict) or type(version := record.get("format")) is not int:
            raise ValueError("field format: should be a whole number")
        if 1 <= version <= FORMAT:
            check_record(upgrade(record))
    if not 1 <= version <= FORMAT:
        raise InvalidInputError(
            f"{path} has format {version}, and this Stepwire reads {FORMAT}: upgrade Stepwire"
        )
    return record


def read_curve(path: Path) -> list[Point]:
    if not (path / "curve.csv").exists():
        return []
    with reading(path / "curve.csv"):
        rows = list(csv.reader((path / "curve.csv").read_text().splitlines()))[1:]
        return [Point(int(a), int(b), float(c or "nan"), float(d or "nan")) for a, b, c, d in rows]


@contextmanager
def new_folder(out: str | Path | None, environment: str, parent: Path) -> Iterator[Path]:
    """A folder to create a run in: `out` if it is new or empty, or a fresh one under `parent`."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", environment)[:60].strip("-") or "run"
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    with ExitStack() as stack:
        if out is not None:
            stack.enter_context(creating(path := Path(out)))
        for attempt in count(1) if out is None else ():
            path = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
            with suppress(FolderTakenError):
                if not path.exists():
                    stack.enter_context(creating(path))
                    break
        yield path


def _read_inputs(run: Path, record: dict[str, Any], kind: str) -> dict[str, File]:
    names = record[f"{kind}_files"]
    return {key: File(name, _input(run, kind, key).read_bytes()) for key, name in names.items()}


def _input(run: Path, kind: str, key: str) -> Path:
    return run / "inputs" / re.sub(r"\W", "-", f"{kind}-{key}")
