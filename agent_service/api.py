"""What the command line does, as Python functions.

Each takes the fields of `Place` as keywords: `at` (one HOST:PORT or several), `in_process`,
`image`, `await_device`, `timeout`, `patience` and `security`.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import Any

from agent_service import launch
from agent_service.exact.solution import Solution, solve_model
from agent_service.learner import read_files
from agent_service.policy import Policy
from agent_service.problem import check_same_spaces
from agent_service.runs import Run
from agent_service.settings import Goal, Plan, Settings
from agent_service.sources import ServedSource, open_source
from agent_service.storage import StorageError, holding
from agent_service.training import Watcher
from stepwire.client.replicas import Place
from stepwire.client.service import Options
from stepwire.errors import InvalidInputError, NotFoundError

RunLike = Run | str | Path


def train(
    env: str,
    /,
    options: Options | None = None,
    *,
    out: str | Path | None = None,
    episodes: int | None = None,
    start_from: RunLike | None = None,
    recorded: Sequence[RunLike] = (),
    watchers: Sequence[Watcher] = (),
    **keywords: Any,
) -> Run:
    """Learn a policy for `env`, save it as a run, and score it on `episodes` fresh episodes.

    `options` are the environment's. Keywords are the learner's `Settings`, and the `Place`. The run
    can `start_from` another's policy, and first learn from the steps that others `recorded`.
    """
    place, settings = _split(keywords)
    given = Settings.parse(settings, "setting")
    origin = load_run(start_from) if start_from else None
    order = launch.Order(
        options or {}, given, read_files(given), episodes, origin, [*map(load_run, recorded)]
    )
    with open_source(env, Place(**place)) as source:
        run = launch.prepare(order, source, out)
        with holding(run.path):
            try:
                launch.carry_out(run, source, watchers)
            except Exception as error:
                # If saving failed, steps may have been taken and recorded without being counted.
                if not run.steps and not isinstance(error, StorageError):
                    run.discard()
                raise
    return run


def resume(
    run: RunLike, /, *, steps: int | None = None, watchers: Sequence[Watcher] = (), **place: Any
) -> Run:
    """Go on from a run's last checkpoint, where it ran before unless another place is given.

    `steps` gives it a new budget, which counts the steps that it has taken.
    """
    with holding(path := load_run(run).path):
        run = Run.open(path)
        if steps:
            run.settings = Plan.parse(run.settings.model_dump() | {"steps": steps}, "setting")
        if run.status == "finished" and not run.error and run.steps >= run.settings.steps:
            return run
        moved = any(place.get(key) for key in launch.PLACE_FIELDS)
        with open_source(run.environment, Place(**place | ({} if moved else run.place))) as source:
            check_same_spaces(
                run.description, source.pose(run.options, run.settings)[1].description
            )
            launch.carry_out(run, source, watchers)
    return run


def evaluate(
    run: RunLike,
    /,
    options: Options | None = None,
    *,
    env: str | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    **place: Any,
) -> dict[str, Any]:
    """Score a run's policy. `options` change the run's own, unless `env` names another."""
    run = load_run(run)
    if episodes is not None and episodes < 1:
        raise InvalidInputError("episodes must be at least 1")
    name = env or run.environment
    inherited = run.options if name == run.environment else {}
    with open_source(name, Place(**place)) as source:
        try:
            chosen, problem = source.pose({**inherited, **(options or {})}, run.settings)
        except NotFoundError as error:
            if (at := run.place.get("at")) and not source.place.at:
                error.add_note(f"this run was trained at {at[0]}: try --at {at[0]}")
            raise
        check_same_spaces(run.description, problem.description)
        return source.score(run, chosen, episodes, seed)


def solve(env: str, /, options: Options | None = None, **keywords: Any) -> Solution:
    """The exact optimum of an environment that offers its model. Keywords give the `Goal`."""
    place, goal = _split(keywords)
    given = Goal.parse(goal, "setting")
    here = not any(place.get(key) for key in launch.PLACE_FIELDS)
    with closing(ServedSource(env, Place(**place | {"in_process": True} if here else place))) as it:
        options, problem = it.pose(options or {}, given)
        return solve_model(it.replicas.first().model(env, options), problem)


def load_run(run: RunLike) -> Run:
    return run if isinstance(run, Run) else Run.open(run)


def load_policy(run: RunLike) -> Policy:
    """A run's policy, as `policy(observation, mask=None) -> action`."""
    return load_run(run).policy


def _split(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the place, and the rest."""
    rest = dict(keywords)
    return {each.name: rest.pop(each.name) for each in fields(Place) if each.name in rest}, rest
