"""What the command line does, as Python functions."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from agent_service import defaults, scoring
from agent_service.exact.comparison import compare, optimum_if_small
from agent_service.exact.solution import Solution, solve_model
from agent_service.policy import Policy
from agent_service.problem import Problem
from agent_service.runs import Run, claim_folder
from agent_service.settings import Goal, Settings
from agent_service.training import Training, Watcher
from stepwire.client.service import PATIENCE_SECONDS, Options, Service
from stepwire.client.session import TIMEOUT_SECONDS
from stepwire.description import Description
from stepwire.errors import InvalidInputError, NotFoundError


def train(
    env: str,
    /,
    options: Options | None = None,
    *,
    at: str | Sequence[str] = (),
    in_process: bool = False,
    out: str | Path | None = None,
    episodes: int | None = None,
    timeout: float = TIMEOUT_SECONDS,
    patience: float = PATIENCE_SECONDS,
    watchers: Sequence[Watcher] = (),
    **settings: Any,
) -> Run:
    """Learn a policy for `env`, save it as a run, and score it on `episodes` fresh episodes.

    `options` are the environment's and `settings` the learner's (see `Settings`). `at` is one
    HOST:PORT or several; without any, a private service is started.
    """
    given = Settings.parse(settings, "setting")
    addresses = [at] if isinstance(at, str) else list(at or ())
    with ExitStack() as stack:
        services = [
            stack.enter_context(Service.connect(address, in_process=in_process, patience=patience))
            for address in addresses or [""]
        ]
        options, problem = _pose(services[0], env, options, given, given.action_levels)
        for other in services[1:]:
            check_same_spaces(problem.description, other.describe(env, options))
        training = Training(problem, defaults.complete(given, problem, len(services)), watchers)
        optimum = optimum_if_small(services[0], env, options, problem)
        with ExitStack() as sessions:
            feeds = training.open_feeds(services, env, options, sessions, timeout=timeout)
            path = claim_folder(out, env)
            run = Run(path, env, options, addresses, training.settings, problem.description)
            run.save_record()
            training.run(feeds, run)
        try:
            if episodes != 0:
                run.score = _score(run, services[0], env, options, episodes, None, timeout)
            run.score |= compare(run.policy, optimum)
        except BaseException as error:
            error.add_note(f"training had finished, and is saved in {run.path}")
            raise
        run.save_record()
    return run


def evaluate(
    run: Run | str | Path,
    /,
    options: Options | None = None,
    *,
    env: str | None = None,
    at: str | None = None,
    in_process: bool = False,
    episodes: int | None = None,
    seed: int | None = None,
    timeout: float = TIMEOUT_SECONDS,
) -> dict[str, Any]:
    """Score a run's policy. `options` change the run's own, unless `env` names another."""
    run = run if isinstance(run, Run) else Run.open(run)
    name = env or run.environment
    with Service.connect(at, in_process=in_process) as service:
        try:
            changes = service.read_files(name, options or {})
        except NotFoundError as error:
            if run.at and not at:
                error.add_note(f"this run was trained at {run.at[0]}: try --at {run.at[0]}")
            raise
        inherited = run.options if name == run.environment else {}
        chosen, problem = _pose(service, name, inherited | changes, run.settings)
        check_same_spaces(run.description, problem.description)
        score = _score(run, service, name, chosen, episodes, seed, timeout)
        return score | compare(run.policy, optimum_if_small(service, name, chosen, problem))


def solve(
    env: str, /, options: Options | None = None, *, at: str | None = None, **goal: Any
) -> Solution:
    """The exact optimum of an environment that offers its model. See `Goal` for the keywords."""
    given = Goal.parse(goal, "setting")
    with Service.connect(at, in_process=not at) as service:
        options, problem = _pose(service, env, options, given)
        return solve_model(service.model(env, options), problem)


def load_run(path: str | Path) -> Run:
    return Run.open(path)


def load_policy(path: str | Path) -> Policy:
    """A run's policy, as `policy(observation, mask=None) -> action`."""
    return Run.open(path).policy


def check_same_spaces(expected: Description, found: Description) -> None:
    for kind in ("observation", "action"):
        ours, theirs = (getattr(each, f"{kind}_space") for each in (expected, found))
        if ours != theirs or _order(expected, kind) != _order(found, kind):
            raise InvalidInputError(
                f"the {kind} spaces differ: the policy's is {ours}, this environment's is {theirs}"
            )


def _order(description: Description, kind: str) -> list[str]:
    return [leaf.name for leaf in getattr(description, f"{kind}s").leaves]


def _pose(
    service: Service, name: str, options: Options | None, goal: Goal, levels: int | None = None
) -> tuple[dict[str, Any], Problem]:
    """Read the user's files and describe the environment. A horizon becomes its time limit."""
    options = service.read_files(name, options or {})
    problem = Problem.of(service.describe(name, options), goal, levels)
    if problem.horizon and problem.horizon != problem.description.time_limit:
        options["time_limit"] = problem.horizon
        problem = Problem.of(service.describe(name, options), goal, levels)
    return options, problem


def _score(
    run: Run,
    service: Service,
    name: str,
    options: Options,
    episodes: int | None,
    seed: int | None,
    timeout: float,
) -> dict[str, Any]:
    description = service.describe(name, options)
    episodes = scoring.usual_episodes(description) if episodes is None else episodes
    if episodes < 1 or (seed or 0) < 0:
        raise InvalidInputError("episodes must be at least 1, and a seed at least 0")
    entropy = np.random.SeedSequence(run.settings.seed if seed is None else seed, spawn_key=[3])
    longest = max(10_000, run.steps // run.settings.copies)
    copies = scoring.copies_for(description, episodes)
    with service.open(name, options, copies, timeout=timeout) as session:
        first_seed = int(entropy.generate_state(1)[0] >> 1)
        return scoring.score(run.policy, session, episodes, first_seed, longest)
