"""The exact values of a policy that a user wrote down."""

import re

import numpy as np

from agent_service.core.memory import check_bytes
from agent_service.core.problem import Problem
from agent_service.core.state_tables import Names, read_policy
from agent_service.evaluation.exact.iteration import FAR_SIGHTED
from agent_service.evaluation.exact.process import Process
from agent_service.evaluation.exact.solution import Solution
from stepwire.core.arrays import Flags, Floats
from stepwire.core.files import File
from stepwire.core.model import Model, spread


def evaluate_policy(model: Model, problem: Problem, file: File) -> Solution:
    """The file may leave out states that the policy never comes to. Their values are NaN.

    With a horizon, it has a row for each state, or for each state and number of steps left.
    """
    process = Process.of(model, endless=problem.objective == "average")
    names, horizon = Names(problem.state_names(), problem.action_names()), problem.horizon or 1
    check_bytes(32 * model.allowed.size * horizon, "the policy", "use a shorter horizon")
    timed = problem.horizon and re.search(r" with \d+ left", file.text())
    probs = read_policy(file, problem.names(model.states * horizon) if timed else names)
    probs = probs.reshape(model.states, -1, model.actions)[process.states].swapaxes(0, 1)
    forbidden = (probs > 0) & ~process.allowed
    probs[forbidden.any(axis=2)] = 0
    probs = np.broadcast_to(probs, (horizon, *process.allowed.shape))
    unknown = probs.sum(axis=2) == 0

    if (reached := _first_gap(process, probs, unknown, problem)) is not None:
        state, wrong = names.states[process.states[reached]], forbidden[:, reached].any(axis=0)
        for action in np.flatnonzero(wrong).tolist():
            raise file.error(f"state {state} does not allow action {names.actions[action]}")
        raise file.error(f"the policy comes to state {state}, and has no action for it")

    discount = FAR_SIGHTED if problem.objective == "average" else problem.discount
    if problem.horizon:
        values = np.zeros(len(process.states))
        for each, gaps in zip(probs, unknown, strict=True):
            table = process.action_values(values, discount)
            values = np.where(gaps, np.nan, process.expected(table, each))
    else:
        values = process.values(probs[0], discount)
        tails, heads = process.following(probs[0]).moves.nonzero()
        values[spread(unknown[0], heads, tails) >= 0] = np.nan
        table = process.action_values(values, discount)
    actions = np.where(unknown, -1, probs.argmax(axis=2)).T
    actions = actions if problem.horizon else actions[:, 0]
    return Solution.of(model, problem, process, values, table, actions, probs[-1])


def _first_gap(process: Process, probs: Floats, unknown: Flags, problem: Problem) -> int | None:
    """A state that the policy comes to from the start, and in which it cannot act."""
    here = process.starts > 0
    if not problem.horizon:
        here = spread(here, *process.following(probs[0]).moves.nonzero()) >= 0
    for each, gaps in zip(probs[::-1], unknown[::-1], strict=True):
        if (here & gaps).any():
            return int((here & gaps).argmax())
        here = (here[:, None] * each).ravel() @ process.moves > 0
    return None
