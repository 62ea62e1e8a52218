"""The learner's commands."""

import json
import math
import sys
from collections.abc import Iterable
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from agent_service import api, exports, report
from agent_service.progress import Display
from agent_service.settings import Goal, Settings
from stepwire.client.service import PATIENCE_SECONDS
from stepwire.client.session import TIMEOUT_SECONDS
from stepwire.flags import AtFlag, JsonFlag, SetFlag, parse_options

RunDir = Annotated[Path, Parameter(help="The folder that `train` saved.")]
Env = Annotated[str, Parameter(help="The environment's name; `stepwire list` shows them.")]
Timeout = Annotated[
    float, Parameter(validator=validators.Number(gt=0), help="Seconds to wait for any one step.")
]
InProcess = Annotated[
    bool, Parameter(show_default=False, help="Run the environment here, with no wire.")
]


def train(
    env: Env,
    /,
    *,
    options: SetFlag = (),
    at: Annotated[tuple[str, ...], Parameter(metavar="HOST:PORT", show_default=False)] = (),
    in_process: InProcess = False,
    out: Annotated[Path | None, Parameter(metavar="RUN_DIR")] = None,
    episodes: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    patience: Annotated[float, Parameter(validator=validators.Number(gte=0))] = PATIENCE_SECONDS,
    as_json: JsonFlag = False,
    settings: Annotated[Settings | None, Parameter(name="*", group="Learner")] = None,
) -> None:
    """Learn a policy, save it as a run, and score it. Ctrl-C saves what has been learned.

    Args:
        at: The environment service; repeat it to use several. Default: a private one.
        out: A new or empty folder for the run. Default: a new one under runs/.
        episodes: Fresh episodes to score the policy on; 0 for none.
        patience: Seconds to spend mending a cut connection.
    """
    given = _given(settings)
    aside = redirect_stdout(sys.stderr) if as_json else nullcontext()
    with aside, Display(bar=not given.get("trace")) as display:
        run = api.train(
            env,
            parse_options(options),
            at=at,
            in_process=in_process,
            out=out,
            episodes=episodes,
            timeout=timeout,
            patience=patience,
            watchers=[display],
            **given,
        )
    facts = {
        "run": str(run.path),
        "steps": run.steps,
        "episodes": run.episodes,
        "seconds": run.seconds,
        "steps_per_second": run.steps_per_second,
        "settings": run.settings.model_dump(exclude_none=True),
        "score": run.score,
    }
    _print(facts if as_json else report.run_lines(run))


def evaluate(
    run_dir: RunDir,
    /,
    *,
    options: SetFlag = (),
    episodes: int | None = None,
    at: AtFlag = None,
    env: str | None = None,
    in_process: InProcess = False,
    seed: int | None = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    as_json: JsonFlag = False,
) -> None:
    """Score a run's policy on fresh episodes, with no exploration and no learning.

    Args:
        episodes: How many. Default: from 5 to 100,000, by how cheap they are.
        env: Another environment with the same spaces. The run's options are then left out.
        seed: Picks the episodes. Default: the run's seed.
    """
    score = api.evaluate(
        run_dir,
        parse_options(options),
        env=env,
        at=at,
        in_process=in_process,
        episodes=episodes,
        seed=seed,
        timeout=timeout,
    )
    _print(score if as_json else report.score_lines(score))


def solve(
    env: Env,
    /,
    *,
    options: SetFlag = (),
    at: AtFlag = None,
    out: Annotated[Path | None, Parameter(metavar="DIR")] = None,
    as_json: JsonFlag = False,
    goal: Annotated[Goal | None, Parameter(name="*")] = None,
) -> None:
    """Find the exact optimal values and policy of an environment that offers its model.

    Args:
        out: Also write values.csv and policy.csv to this folder.
    """
    solution = api.solve(env, parse_options(options), at=at, **_given(goal))
    if out:
        exports.export_solution(solution, out)
    if not as_json:
        return _print(report.solution_lines(solution))
    policy = solution.policy.reshape(len(solution.values), -1).T.tolist()
    by_steps_left = [[None if action < 0 else action for action in row] for row in policy]
    facts: dict[str, Any] = {
        "objective": solution.problem.objective,
        "start_value": solution.start_value,
        "values": [None if math.isnan(value) else value for value in solution.values.tolist()],
        "policy": by_steps_left[-1],
    }
    if solution.problem.horizon:
        facts["policy_by_steps_left"] = dict(enumerate(by_steps_left, start=1))
    return _print(facts)


def export(
    run_dir: RunDir, /, *, out: Annotated[Path | None, Parameter(metavar="DIR")] = None
) -> None:
    """Write a run's table of values and its policy as CSV files.

    Args:
        out: Where to write them. Default: the run's folder.
    """
    _print(map(str, exports.export_policy(api.load_policy(run_dir), out or run_dir)))


def _given(fields: Goal | None) -> dict[str, Any]:
    return fields.model_dump(exclude_unset=True) if fields else {}


def _print(result: dict[str, Any] | Iterable[str]) -> None:
    print(json.dumps(result, allow_nan=False) if isinstance(result, dict) else "\n".join(result))
