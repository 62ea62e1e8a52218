"""What the command line does, as Python functions.

Each takes the fields of `Endpoint` as keywords: `at` (one HOST:PORT or several), `in_process`,
`image`, `await_device`, `timeout`, `patience` and `security`. Those that open a run take `trust`:
the modules that it may import, though there is no record that this user made it.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from agent_service.config.settings import Goal, Settings, check_scoring, read_files
from agent_service.core.policy import Policy
from agent_service.core.problem import check_same_spaces
from agent_service.evaluation.exact.given_policy import evaluate_policy
from agent_service.evaluation.exact.solution import Solution, solve_model
from agent_service.runs.run import Run, find_run
from agent_service.runs.storage import holding
from agent_service.sources import recording
from agent_service.sources.base import Source
from agent_service.sources.own import named_by_run, named_by_user
from agent_service.sources.registry import open_source
from agent_service.sources.remote import RemoteSource
from agent_service.training import launch
from agent_service.training.trainer import Callback
from agent_service.viz.progress import Display
from stepwire.client.replicas import Endpoint
from stepwire.client.service import Options
from stepwire.core.files import File
from stepwire.core.own import is_local
from stepwire.core.tracebacks import hiding_our_frames
from stepwire.errors import InvalidInputError, NotFoundError

EnvLike = str | Callable[..., Any] | gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]
"""A name, `module:factory` or `gym:module:ID`; or a class, a factory or an instance."""
RunLike = Run | str | Path
Trust = str | Sequence[str]


@hiding_our_frames
def train(
    env: EnvLike,
    /,
    options: Options | None = None,
    *,
    out: str | Path | None = None,
    episodes: int | None = None,
    start_from: RunLike | None = None,
    recorded: Sequence[RunLike] = (),
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
    trust: Trust = (),
    **keywords: Any,
) -> Run:
    """Learn a policy for `env`, save it as a run, and score it on `episodes` fresh episodes.

    `options` are the environment's. Keywords are the learner's `Settings`, and the `Endpoint`.
    The run can `start_from` another's policy, and first learn from steps that others `recorded`.
    `callbacks` are called after each step, and `progress` goes to standard error.
    """
    endpoint, settings = _split(keywords)
    given = Settings.parse(settings, "setting")
    origin = load_run(start_from, trust) if start_from else None
    name, options, where = named_by_user(env, options or {}, Endpoint(**endpoint))
    request = launch.TrainingRequest(
        options, given, read_files(given), episodes, origin, [*map(load_run, recorded)]
    )
    with open_source(name, where) as source:
        run = launch.prepare(request, source, out)
        run.given = where.own
        run.remember_as_own()
        with holding(run.path):
            try:
                _carry_out(run, source, callbacks, progress)
            except BaseException:
                # If saving failed, steps may have been taken and recorded without being counted.
                recorded_steps = (each.HasField("rewards") for each in recording.read(run.path))
                if not run.steps and not any(recorded_steps):
                    run.discard()
                raise
    return run


@hiding_our_frames
def resume(
    run: RunLike,
    /,
    *,
    steps: int | None = None,
    env: EnvLike | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
    trust: Trust = (),
    **endpoint: Any,
) -> Run:
    """Go on from a run's last checkpoint, where it ran before unless another place is given.

    `steps` gives it a new budget, which counts the steps that it has taken. A run that learned on
    an object of another program, such as a notebook's class, needs that again as `env`.
    """
    with holding(path := find_run(run.path if isinstance(run, Run) else Path(run))):
        run = _reopened(run, trust) if isinstance(run, Run) else Run.open(path, trust)
        if steps:
            run.set_budget(steps)
        if run.is_complete:
            return run
        run.check_trust()
        usual = {} if Endpoint(**endpoint).chosen() else run.own_endpoint()
        name, _, where = named_by_run(run, Endpoint(**endpoint | usual), env)
        if name != run.environment and not is_local(run.environment):
            raise InvalidInputError(f"{run.path} learned on {run.environment}, so leave out env")
        run.given = where.own
        with open_source(name, where) as source:
            _, problem = source.describe(run.options, run.settings)
            check_same_spaces(run.description, problem.description)
            _carry_out(run, source, callbacks, progress)
    return run


@hiding_our_frames
def evaluate(
    run: RunLike,
    /,
    options: Options | None = None,
    *,
    env: EnvLike | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    trust: Trust = (),
    **endpoint: Any,
) -> dict[str, Any]:
    """Score a run's policy. `options` change the run's own, unless `env` names another."""
    run = load_run(run, trust)
    check_scoring(episodes, seed, fewest=1)
    where, options = Endpoint(**endpoint), options or {}
    env = None if env == "" else env
    choice = None if env is None else named_by_user(env, options, where)
    if not choice or choice.name == run.environment:
        choice = named_by_run(run, where, env, options)
    with open_source(choice.name, choice.endpoint) as source:
        try:
            chosen, problem = source.describe(choice.options, run.settings)
        except NotFoundError as error:
            if (at := run.endpoint.get("at")) and not source.endpoint.at:
                error.add_note(f"this run was trained at {at[0]}: try --at {at[0]}")
            raise
        check_same_spaces(run.description, problem.description)
        return source.score(run, chosen, episodes, seed)


def solve(
    env: EnvLike,
    /,
    options: Options | None = None,
    *,
    policy: str | Path | None = None,
    **keywords: Any,
) -> Solution:
    """The exact optimum of an environment that offers its model, or the exact values of the
    `policy` in a CSV file. Keywords give the `Goal`.
    """
    file = File.read(policy) if policy else None
    endpoint, goal = _split(keywords)
    given = Goal.parse(goal, "setting")
    usual: dict[str, Any] = {} if Endpoint(**endpoint).chosen() else {"in_process": True}
    name, options, where = named_by_user(env, options or {}, Endpoint(**endpoint | usual))
    with closing(RemoteSource(name, where)) as source:
        options, problem = source.describe(options, given)
        model = source.replicas.first().model(name, options)
    return evaluate_policy(model, problem, file) if file else solve_model(model, problem)


def load_run(run: RunLike, trust: Trust = ()) -> Run:
    if isinstance(run, Run):
        return _reopened(run, trust) if trust else run
    return Run.open(run, trust)


def load_policy(run: RunLike, trust: Trust = ()) -> Policy:
    """A run's policy, as `policy(observation, mask=None) -> action`."""
    return load_run(run, trust).policy


def _carry_out(run: Run, source: Source, callbacks: Sequence[Callback], progress: bool) -> None:
    with closing(Display(bar=not run.settings.trace)) as display:
        launch.carry_out(run, source, [display, *callbacks] if progress else callbacks)


def _reopened(run: Run, trust: Trust) -> Run:
    return replace(Run.open(run.path, trust or run.trust), given=run.given)


def _split(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the endpoint, and the rest."""
    rest = dict(keywords)
    return {each.name: rest.pop(each.name) for each in fields(Endpoint) if each.name in rest}, rest
