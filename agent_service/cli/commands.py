"""The learner's commands."""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter, validators

from agent_service import api
from agent_service.cli.flags import AgentFlag, Env, OutDir, RunDir, TrustFlag, WhereFlags, given
from agent_service.cli.remote import Remote
from agent_service.config.settings import COMMON, Goal, Settings
from agent_service.evaluation.exact.solution import solution_files
from agent_service.runs.export import policy_files, write_all
from agent_service.runs.run import Run
from agent_service.runs.score_report import score_lines
from agent_service.sources.registry import source_class
from agent_service.viz import report
from agent_service.viz.tensorboard import TensorBoard
from stepwire.cli.flags import AtFlag, JsonFlag, SetFlag
from stepwire.core.options import parse_options
from stepwire.errors import InvalidInputError

TensorBoardFlag = Annotated[
    Path | None, Parameter(metavar="DIR", help="Write the curve and the metrics here, as scalars.")
]


def train(
    env: Env,
    /,
    *,
    options: Annotated[SetFlag, Parameter(group=COMMON)] = (),
    out: Annotated[Path | None, Parameter(metavar="RUN_DIR", group=COMMON)] = None,
    episodes: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None,
    start_from: Annotated[Path | None, Parameter(name="--from", metavar="RUN_DIR")] = None,
    recorded: Annotated[tuple[Path, ...], Parameter(metavar="RUN_DIR", show_default=False)] = (),
    tensorboard: TensorBoardFlag = None,
    trust: TrustFlag = (),
    agent: AgentFlag = None,
    as_json: JsonFlag = False,
    where: WhereFlags = None,
    settings: Annotated[Settings | None, Parameter(name="*", group="Learner")] = None,
) -> None:
    """Learn a policy, save it as a run, and score it. Ctrl-C saves what has been learned.

    Args:
        out: A new or empty folder. Default: a new one under runs/.
        episodes: Fresh episodes to score the policy on; 0 for none.
        start_from: Start from this run's policy, such as one learned in simulation.
        recorded: First learn from the real steps that this run recorded. Repeatable.
    """
    if source_class(env).is_endless and not agent:
        raise InvalidInputError(
            "live traffic comes through `stepwire agent`: add --agent HOST:PORT"
        )
    named = {"out": out, "episodes": episodes, "start_from": start_from, "recorded": recorded}
    keywords = named | given(where) | given(settings)
    work = partial(_backend(agent).train, env, parse_options(options), trust=trust, **keywords)
    _learn(work, as_json, tensorboard)


def resume(
    run_dir: RunDir,
    /,
    *,
    steps: int | None = None,
    tensorboard: TensorBoardFlag = None,
    trust: TrustFlag = (),
    agent: AgentFlag = None,
    as_json: JsonFlag = False,
    where: WhereFlags = None,
) -> None:
    """Go on with a run from its last checkpoint, where it ran before unless told otherwise.

    Args:
        steps: A new budget, which counts the steps already taken.
    """
    work = partial(_backend(agent).resume, run_dir, steps=steps, trust=trust, **given(where))
    _learn(work, as_json, tensorboard)


def evaluate(
    run_dir: RunDir,
    /,
    *,
    options: SetFlag = (),
    episodes: int | None = None,
    env: str | None = None,
    seed: int | None = None,
    trust: TrustFlag = (),
    agent: AgentFlag = None,
    as_json: JsonFlag = False,
    where: WhereFlags = None,
) -> None:
    """Score a run's policy on fresh episodes, with no exploration and no learning.

    Args:
        episodes: How many. Default: from 5 to 100,000, by how cheap they are.
        env: Another environment with the same spaces. The run's options are then left out.
        seed: Picks the episodes. Default: the run's seed.
    """
    keywords: dict[str, Any] = {"env": env, "episodes": episodes, "seed": seed} | given(where)
    score = _backend(agent).evaluate(run_dir, parse_options(options), trust=trust, **keywords)
    _print(score if as_json else score_lines(score))


def solve(
    env: Env,
    /,
    *,
    options: SetFlag = (),
    at: AtFlag = None,
    policy: Annotated[Path | None, Parameter(metavar="CSV")] = None,
    out: OutDir = None,
    as_json: JsonFlag = False,
    goal: Annotated[Goal | None, Parameter(name="*")] = None,
) -> None:
    """Find the exact optimal values and policy of an environment that offers its model.

    Args:
        policy: Value this policy instead: each state's action, or its probability for each action.
        out: Also write values.csv, q.csv and the optimal policy.csv to this folder.
    """
    solution = api.solve(env, parse_options(options), policy=policy, at=at, **given(goal))
    if out:
        write_all(out, solution_files(solution))
    if not as_json:
        return _print(report.solution_lines(solution))
    problem = solution.problem
    first = int(problem.description.actions.leaves[0].low)
    actions = solution.policy.reshape(len(solution.values), -1).T
    by_steps_left = np.where(actions < 0, np.array(None), actions + first).tolist()
    states = problem.state_names()
    facts: dict[str, Any] = {
        "objective": problem.objective,
        "start_value": report.json_numbers(solution.start_value),
        "values": report.json_numbers(solution.values),
        "action_values": report.json_numbers(solution.action_values),
        "policy": by_steps_left[-1],
        "states": list(states),
        "actions": list(problem.action_names()),
        "final_states": [states[state] for state in solution.final_states],
    }
    if problem.horizon:
        facts["policy_by_steps_left"] = dict(enumerate(by_steps_left, start=1))
    return _print(facts)


def export(run_dir: RunDir, /, *, out: OutDir = None, trust: TrustFlag = ()) -> None:
    """Write a run's table of values and its policy as CSV files; of a live run, its decisions.

    Args:
        out: Where to write them. Default: the run's folder.
    """
    run = api.load_run(run_dir, trust)
    files = source_class(run.environment).own_files(run) or policy_files(run.policy)
    _print(map(str, write_all(out or run_dir, files)))


def _backend(agent: str | None) -> Any:
    return Remote(agent) if agent else api


def _learn(work: Callable[..., Run], as_json: bool, tensorboard: Path | None) -> None:
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        run = work(callbacks=[TensorBoard(tensorboard)] if tensorboard else [])
    counters = "steps", "episodes", "seconds", "steps_per_second"
    facts = {"run": str(run.path), **{name: getattr(run, name) for name in counters}}
    facts |= {"settings": run.settings.model_dump(exclude_none=True), "score": run.score}
    _print(facts if as_json else report.run_lines(run))


def _print(result: dict[str, Any] | Iterable[str]) -> None:
    print(json.dumps(result, allow_nan=False) if isinstance(result, dict) else "\n".join(result))
