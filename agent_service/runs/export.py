"""Tables of values and policies as CSV files, in the forms that `--initial` and `--policy` read."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from agent_service.core.state_tables import write_numbers, write_policy
from agent_service.evaluation.exact.solution import Solution
from agent_service.linear.features import Table
from agent_service.linear.policy import Policy
from agent_service.runs.run import Run
from agent_service.runs.storage import replacing
from stepwire.core.unserved import LIVE
from stepwire.errors import InvalidInputError

Writers = dict[str, Callable[[Path], None]]
"""What writes each file, by its name."""


def export_run(run: Run, folder: Path) -> list[Path]:
    if run.environment != LIVE:
        return _write_all(folder, _policy_files(run.policy))
    from agent_service.sources.live.source import export_decisions  # Polars is slow to import

    return _write_all(folder, {"decisions.csv": lambda path: export_decisions(run, path)})


def export_solution(solution: Solution, folder: Path) -> list[Path]:
    problem, values, q = solution.problem, solution.values[:, None], solution.action_values
    names, horizon = problem.names(solution.policy.size), problem.horizon or 1
    first_step = names.states[horizon - 1 :: horizon]
    files: Writers = {
        "values.csv": lambda path: write_numbers(path, problem.state_names(), ["value"], values),
        "q.csv": lambda path: write_numbers(path, first_step, names.actions, q),
    }
    if solution.is_optimal:
        files["policy.csv"] = lambda path: write_policy(path, names, solution.policy.ravel())
    return _write_all(folder, files)


def _policy_files(policy: Policy) -> Writers:
    table, weights, chances = policy.features, policy.weights, policy.chances
    if not isinstance(table, Table):
        raise InvalidInputError("only a table can be exported; other weights are in checkpoint.npz")
    names = policy.problem.names(table.size)
    if chances is not None:
        known = np.flatnonzero(chances.any(axis=1)).tolist()
        states = [names.states[row] for row in known]
        return {
            "values.csv": lambda path: write_numbers(path, names.states, ["value"], weights),
            "policy.csv": lambda path: write_numbers(path, states, names.actions, chances[known]),
        }
    allowed = np.where(table.known_masks(np.arange(table.size)), weights, -np.inf)
    return {
        "q.csv": lambda path: write_numbers(path, names.states, names.actions, allowed),
        "policy.csv": lambda path: write_policy(path, names, allowed.argmax(axis=1)),
    }


def _write_all(folder: Path, files: Writers) -> list[Path]:
    """Write every file or none, since one that is left would be in the way of the next try."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name for name in files]
    for path in filter(Path.exists, paths):
        raise InvalidInputError(f"{path} exists; remove it, or choose another folder with --out")
    try:
        with ExitStack() as stack:
            for path, write in zip(paths, files.values(), strict=True):
                write(stack.enter_context(replacing(path)))
    except BaseException:
        for path in paths:
            path.unlink(missing_ok=True)
        raise
    return paths
