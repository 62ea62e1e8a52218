"""A sweep's trials, and how one is run on whichever machine Ray picks."""

import json
import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from agent_service.config.settings import Settings, read_files
from agent_service.runs import checkpoints
from agent_service.sources.registry import open_source
from agent_service.training import launch
from stepwire.client.replicas import Endpoint
from stepwire.client.service import Options
from stepwire.core.options import parse_value
from stepwire.errors import InvalidInputError, LimitError, StepwireError, UnreachableError

MAX_TRIALS = 10_000
OPTION = "set."
"""Marks a varied key as the environment's, not the learner's."""
HYPER = "hyper."


@dataclass(frozen=True)
class Variant:
    choices: dict[str, Any]
    options: dict[str, Any]
    settings: dict[str, Any]

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.choices.items()) or "as given"

    def request(self, seed: int, episodes: int | None) -> launch.TrainingRequest:
        settings = Settings.parse(self.settings | {"seed": seed}, "setting")
        return launch.TrainingRequest(self.options, settings, read_files(settings), episodes)


def parse_variations(assignments: Sequence[str]) -> dict[str, list[Any]]:
    """KEY=A,B,C; or KEY=["A,B", "C"] where a value holds a comma."""
    variations = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        key = {"lambda": "lambda_"}.get(key := key.strip().replace("-", "_"), key)
        if not text or key in variations or key == "seed":
            raise InvalidInputError(
                f"--vary takes KEY=A,B,C, once for each key but seed, not {assignment!r}"
            )
        if not isinstance(values := parse_value(text), list):
            values = [parse_value(each.strip()) for each in text.split(",")]
        variations[key] = [*map(json.loads, dict.fromkeys(map(json.dumps, values)))]
    return variations


def variants(
    variations: Mapping[str, list[Any]], options: Options, settings: Mapping[str, Any], seeds: int
) -> list[Variant]:
    if not 1 <= (total := seeds * math.prod(map(len, variations.values()))) <= MAX_TRIALS:
        raise LimitError(
            f"this sweep has {total:,} trials, and the limit is from 1 to {MAX_TRIALS:,}"
        )
    found = []
    for values in product(*variations.values()):
        choices = dict(zip(variations, values, strict=True))
        new_settings = {k: x for k, x in choices.items() if not k.startswith((OPTION, HYPER))}
        if hyper := _with_prefix(choices, HYPER):
            new_settings["hyper"] = {**settings.get("hyper", {}), **hyper}
        new_options = _with_prefix(choices, OPTION)
        found.append(Variant(choices, {**options, **new_options}, {**settings, **new_settings}))
    return found


def _with_prefix(choices: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): x for key, x in choices.items() if key.startswith(prefix)}


def run_trial(env: str, request: launch.TrainingRequest, endpoint: Endpoint) -> dict[str, bytes]:
    """The run's files, since this machine may share no disk with the sweep's.

    A run that fails by itself, as by diverging, is a result. One that loses its service is not.
    """
    with tempfile.TemporaryDirectory() as folder, open_source(env, endpoint) as source:
        run = launch.prepare(request, source, folder)
        try:
            launch.carry_out(run, source)
        except StepwireError as error:
            if isinstance(error, UnreachableError) or not run.steps:
                raise
        (run.path / checkpoints.PREVIOUS).unlink(missing_ok=True)
        files = (path for path in run.path.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}
