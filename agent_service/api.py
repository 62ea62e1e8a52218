"""What the command line does, as Python functions.

Each takes the fields of `Endpoint` as keywords: `at` (one HOST:PORT or several), `in_process`,
`image`, `await_device`, `timeout`, `patience` and `security`. Those that open a run take `trust`:
the modules that it may import, though there is no record that this user made it.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import Any

from agent_service.config.settings import Goal, Settings, check_scoring, read_files
from agent_service.core.policy import Policy
from agent_service.core.problem import check_same_spaces
from agent_service.evaluation.exact.given_policy import evaluate_policy
from agent_service.evaluation.exact.solution import Solution, solve_model
from agent_service.runs.run import Run, find_run
from agent_service.runs.storage import holding
from agent_service.sources import recording
from agent_service.sources.registry import open_source
from agent_service.sources.remote import RemoteSource
from agent_service.training import launch
from agent_service.training.trainer import Callback
from stepwire.client.replicas import Endpoint
from stepwire.client.service import Options
from stepwire.core.files import File
from stepwire.errors import NotFoundError

RunLike = Run | str | Path
Trust = str | Sequence[str]


def train(
    env: str,
    /,
    options: Options | None = None,
    *,
    out: str | Path | None = None,
    episodes: int | None = None,
    start_from: RunLike | None = None,
    recorded: Sequence[RunLike] = (),
    callbacks: Sequence[Callback] = (),
    trust: Trust = (),
    **keywords: Any,
) -> Run:
    """Learn a policy for `env`, save it as a run, and score it on `episodes` fresh episodes.

    `options` are the environment's. Keywords are the learner's `Settings`, and the `Endpoint`.
    The run can `start_from` another's policy, and first learn from steps that others `recorded`.
    """
    endpoint, settings = _split(keywords)
    given = Settings.parse(settings, "setting")
    origin = load_run(start_from, trust) if start_from else None
    request = launch.TrainingRequest(
        options or {}, given, read_files(given), episodes, origin, [*map(load_run, recorded)]
    )
    with open_source(env, Endpoint(**endpoint)) as source:
        run = launch.prepare(request, source, out)
        run.remember_as_own()
        with holding(run.path):
            try:
                launch.carry_out(run, source, callbacks)
            except BaseException:
                # If saving failed, steps may have been taken and recorded without being counted.
                recorded_steps = (each.HasField("rewards") for each in recording.read(run.path))
                if not run.steps and not any(recorded_steps):
                    run.discard()
                raise
    return run


def resume(
    run: RunLike,
    /,
    *,
    steps: int | None = None,
    callbacks: Sequence[Callback] = (),
    trust: Trust = (),
    **endpoint: Any,
) -> Run:
    """Go on from a run's last checkpoint, where it ran before unless another place is given.

    `steps` gives it a new budget, which counts the steps that it has taken.
    """
    with holding(path := find_run(run.path if isinstance(run, Run) else Path(run))):
        run = Run.open(path, trust or (run.trust if isinstance(run, Run) else ()))
        if steps:
            run.set_budget(steps)
        if run.is_complete:
            return run
        run.check_trust()
        usual = {} if Endpoint(**endpoint).chosen() else run.own_endpoint()
        with open_source(run.environment, Endpoint(**endpoint | usual)) as source:
            _, problem = source.describe(run.options, run.settings)
            check_same_spaces(run.description, problem.description)
            launch.carry_out(run, source, callbacks)
    return run


def evaluate(
    run: RunLike,
    /,
    options: Options | None = None,
    *,
    env: str | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    trust: Trust = (),
    **endpoint: Any,
) -> dict[str, Any]:
    """Score a run's policy. `options` change the run's own, unless `env` names another."""
    run = load_run(run, trust)
    check_scoring(episodes, seed, fewest=1)
    name = env or run.environment
    inherited = run.options if name == run.environment else {}
    with open_source(name, Endpoint(**endpoint)) as source:
        try:
            chosen, problem = source.describe({**inherited, **(options or {})}, run.settings)
        except NotFoundError as error:
            if (at := run.endpoint.get("at")) and not source.endpoint.at:
                error.add_note(f"this run was trained at {at[0]}: try --at {at[0]}")
            raise
        check_same_spaces(run.description, problem.description)
        return source.score(run, chosen, episodes, seed)


def solve(
    env: str,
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
    with closing(RemoteSource(env, Endpoint(**endpoint | usual))) as source:
        options, problem = source.describe(options or {}, given)
        model = source.replicas.first().model(env, options)
    return evaluate_policy(model, problem, file) if file else solve_model(model, problem)


def load_run(run: RunLike, trust: Trust = ()) -> Run:
    if isinstance(run, Run):
        return Run.open(run.path, trust) if trust else run
    return Run.open(run, trust)


def load_policy(run: RunLike, trust: Trust = ()) -> Policy:
    """A run's policy, as `policy(observation, mask=None) -> action`."""
    return load_run(run, trust).policy


def _split(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the endpoint, and the rest."""
    rest = dict(keywords)
    return {each.name: rest.pop(each.name) for each in fields(Endpoint) if each.name in rest}, rest
