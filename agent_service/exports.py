"""Tables of values and policies as CSV files, in the forms that `--initial` and `--policy` read."""

from pathlib import Path

import numpy as np

from agent_service.exact.solution import Solution
from agent_service.features import Table
from agent_service.policy import Policy
from agent_service.runs import Run
from agent_service.state_tables import Names, write_numbers, write_policy
from stepwire.errors import InvalidInputError
from stepwire.unserved import LIVE


def export_run(run: Run, folder: Path) -> list[Path]:
    if run.environment != LIVE:
        return _export_policy(run.policy, folder)
    from agent_service.live.source import export_decisions  # Polars is slow to import

    export_decisions(run, *(paths := _fresh(folder, "decisions.csv")))
    return paths


def _export_policy(policy: Policy, folder: Path) -> list[Path]:
    table, names = policy.features, policy.problem.names(policy.features.size)
    if not isinstance(table, Table):
        raise InvalidInputError("only a table can be exported; other weights are in checkpoint.npz")
    if policy.chances is not None:
        values, chances = _fresh(folder, "values.csv", "policy.csv")
        write_numbers(values, names.states, ["value"], policy.weights)
        known = np.flatnonzero(policy.chances.any(axis=1)).tolist()
        states = [str(names.states[row]) for row in known]
        write_numbers(chances, states, names.actions, policy.chances[known])
        return [values, chances]
    q, actions = _fresh(folder, "q.csv", "policy.csv")
    allowed = np.where(table.known_masks(np.arange(table.size)), policy.weights, -np.inf)
    write_numbers(q, names.states, names.actions, allowed)
    write_policy(actions, names, allowed.argmax(axis=1))
    return [q, actions]


def export_solution(solution: Solution, folder: Path) -> list[Path]:
    values, actions = _fresh(folder, "values.csv", "policy.csv")
    states = solution.problem.description.state_names or range(len(solution.values))
    write_numbers(values, states, ["value"], solution.values[:, None])
    names: Names = solution.problem.names(solution.policy.size)
    write_policy(actions, names, solution.policy.ravel())
    return [values, actions]


def _fresh(folder: Path, *names: str) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name for name in names]
    for path in paths:
        if path.exists():
            raise InvalidInputError(
                f"{path} exists; remove it, or choose another folder with --out"
            )
    return paths
