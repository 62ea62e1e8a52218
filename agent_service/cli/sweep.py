"""`stepwire sweep`."""

import hashlib
import json
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from agent_service.cli.flags import Address, Env, OutDir, Repeatable, given
from agent_service.config import defaults
from agent_service.config.settings import Settings
from agent_service.runs.run import Run
from agent_service.runs.storage import LOCK, holding, replacing
from agent_service.sources.own import named_by_user
from agent_service.sources.registry import open_source
from agent_service.sweep import cluster, results
from agent_service.sweep.trials import parse_variations, run_trial, variants
from agent_service.training.launch import TrainingRequest
from stepwire.cli.flags import AtFlag, JsonFlag, SetFlag
from stepwire.client.replicas import Endpoint
from stepwire.core.files import File
from stepwire.core.options import parse_options
from stepwire.core.own import SERVED_MODULES, module_of
from stepwire.errors import InvalidInputError, StepwireError

Trials = dict[Path, TrainingRequest]
AtLeastOne = Parameter(validator=validators.Number(gte=1))


def sweep(
    env: Env,
    /,
    *,
    vary: Annotated[Repeatable, Parameter(metavar="KEY=A,B")] = (),
    seeds: Annotated[int, AtLeastOne] = 5,
    options: SetFlag = (),
    episodes: Annotated[int | None, AtLeastOne] = None,
    out: OutDir = None,
    ray: Address = None,
    at: AtFlag = None,
    as_json: JsonFlag = False,
    settings: Annotated[Settings | None, Parameter(name="*", group="Learner")] = None,
) -> None:
    """Train every combination of some settings on several seeds, and rank them.

    The same command goes on from where an interrupted sweep left off.

    Args:
        vary: A learner's setting, hyper.NAME or set.OPTION, with its values. Repeatable.
        seeds: Runs of each combination, with seeds that count up from --seed.
        episodes: Fresh episodes to score each run on.
        out: The sweep's folder. Default: one under runs/ that is named after the command.
        ray: A Ray cluster with Stepwire on every node. Default: this machine.
    """
    is_ours = not at and module_of(env) in SERVED_MODULES  # a user's own may crash its process
    endpoint = named_by_user(env, {}, Endpoint(at or (), in_process=is_ours)).endpoint
    usual = given(settings)
    first_seed = usual.pop("seed", 0)
    found = variants(parse_variations(vary), parse_options(options), usual, seeds)
    requests = _check(env, [variant.request(first_seed, episodes) for variant in found], endpoint)
    spec = json.dumps([env, episodes, [*map(_fingerprint, requests)]], indent=2, sort_keys=True)
    folder = out or Path("runs", f"sweep-{_digest(spec.encode())[:10]}")
    folder.mkdir(parents=True, exist_ok=True)
    with holding(folder):
        _claim(folder, spec)
        paths, left = [], Trials()
        for number, request in enumerate(requests, 1):
            trials = _trials(folder, number, request, range(first_seed, first_seed + seeds))
            paths.append(list(trials))
            left |= {path: trial for path, trial in trials.items() if not path.exists()}
        if left:
            _run(env, left, endpoint, ray)
        measure, rows = results.rank(found, paths)
        results.save(folder, env, measure, rows)
    if as_json:
        print(json.dumps({"sweep": str(folder), "measure": measure, "ranking": rows}))
    else:
        print(*results.lines(measure, rows), f"saved {folder}", sep="\n")


def _trials(folder: Path, number: int, request: TrainingRequest, seeds: range) -> Trials:
    seeded = (request.settings.model_copy(update={"seed": seed}) for seed in seeds)
    return {folder / f"{number:03}-seed-{it.seed}": replace(request, settings=it) for it in seeded}


def _check(env: str, requests: list[TrainingRequest], endpoint: Endpoint) -> list[TrainingRequest]:
    """Refuse a mistake before any trial starts. The requests come back with their files read."""
    checked = []
    with open_source(env, endpoint) as source:
        for request in requests:
            options, problem = source.describe(request.options, request.settings)
            if problem.description.exclusive or source.is_endless:
                raise InvalidInputError(f"a sweep runs many copies at once, and there is one {env}")
            settings, _ = source.adjust_settings(options, problem, request.settings)
            defaults.complete(settings, problem)
            source.check_bounded(options, problem)
            checked.append(replace(request, options=options))
    return checked


def _fingerprint(request: TrainingRequest) -> dict[str, Any]:
    values = {**request.options, **request.settings.model_dump(exclude_unset=True), **request.files}
    return {key: _digest(x.content) if isinstance(x, File) else x for key, x in values.items()}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _claim(folder: Path, spec: str) -> None:
    if all(path.match(".*.partial") or path.name == LOCK for path in folder.iterdir()):
        with replacing(folder / "sweep.json") as partial:
            partial.write_text(spec)
    elif not (folder / "sweep.json").exists() or (folder / "sweep.json").read_text() != spec:
        raise InvalidInputError(f"{folder} holds something other than this sweep")


def _run(env: str, trials: Trials, endpoint: Endpoint, address: str | None) -> None:
    with cluster.connected(address) as ray:
        remote = ray.remote(run_trial)
        waiting = {remote.remote(env, request, endpoint): path for path, request in trials.items()}
        try:
            while waiting:
                (ready,), _ = ray.wait(list(waiting))
                _save_trial(ray.get(ready), path := waiting.pop(ready))
                done = len(trials) - len(waiting)
                print(f"{done} of {len(trials)}: {path.name}", file=sys.stderr)
        except ray.exceptions.RayError as error:
            failure = StepwireError(f"a trial could not run: {getattr(error, 'cause', error)}")
            failure.add_note("the same command goes on from here")
            raise failure from None


def _save_trial(files: Mapping[str, bytes], path: Path) -> None:
    """A trial's folder appears whole, or not at all."""
    shutil.rmtree(draft := path.with_name(f".{path.name}"), ignore_errors=True)
    for name, content in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(draft / name) as partial:
            partial.write_bytes(content)
    Run.open(draft.rename(path)).remember_as_own()
