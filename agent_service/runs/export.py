"""Tables of values and policies as CSV files, in the forms that `--initial` and `--policy` read."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from agent_service.core.policy import Policy
from agent_service.core.state_tables import write_numbers, write_policy
from agent_service.runs.storage import replacing
from stepwire.errors import InvalidInputError

Writers = dict[str, Callable[[Path], None]]
"""What writes each file, by its name."""


def policy_files(policy: Policy) -> Writers:
    if not (table := policy.table()):
        raise InvalidInputError("only a table can be exported; other weights are in checkpoint.npz")
    actions, values, q, probs = table
    files: Writers = {}
    if actions is not None:
        names = policy.problem.names(len(actions))
        if q is not None:
            files["q.csv"] = lambda path: write_numbers(path, names.states, names.actions, q)
        files["policy.csv"] = lambda path: write_policy(path, names, actions)
    elif values is not None and probs is not None:
        names, known = policy.problem.names(len(probs)), np.flatnonzero(probs.any(axis=1))
        states, column = [names.states[row] for row in known.tolist()], values[:, None]
        files["values.csv"] = lambda path: write_numbers(path, names.states, ["value"], column)
        files["policy.csv"] = lambda path: write_numbers(path, states, names.actions, probs[known])
    return files


def write_all(folder: Path, files: Writers) -> list[Path]:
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
