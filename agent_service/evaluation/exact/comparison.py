"""A learned policy's exact value, beside the optimum, where those are cheap to find."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from agent_service.core.policy import Policy
from agent_service.core.problem import Problem
from agent_service.evaluation.exact.budget import OverBudgetError, WorkBudget
from agent_service.evaluation.exact.iteration import UnboundedTotalError
from agent_service.evaluation.exact.process import Process
from agent_service.evaluation.exact.solution import Solution, gain, solve_model
from stepwire.client.service import Options, Service
from stepwire.core.arrays import Floats
from stepwire.errors import LimitError

_MOST_STATES = 300_000  # beyond this, even fetching the model is a wait that nobody asked for
_MOST_BACKUPS = 30_000_000
_WORK = 2e9  # a few seconds
_MATERIAL = 0.02  # the share by which a time limit must change a value to be obeyed


class _UnknownProbabilitiesError(Exception):
    """The policy is stochastic and gives no probabilities, so it has no exact value."""


def optimum_if_small(
    service: Service, name: str, options: Options, problem: Problem
) -> Solution | None:
    """None if there is no model, or no finite optimum, or finding it would pass the budget."""
    with suppress(UnboundedTotalError):
        return _try_solve(service, name, options, problem)
    return None


def refuse_unbounded(service: Service, name: str, options: Options, problem: Problem) -> None:
    """Raise if a solve within the budget shows that the total reward has no finite optimum."""
    if problem.objective == "total":
        _try_solve(service, name, options, problem)


def _try_solve(service: Service, name: str, options: Options, problem: Problem) -> Solution | None:
    if not problem.description.has_model:
        return None
    states = int(problem.description.observations.leaves[0].counts)
    if states <= _MOST_STATES and states * (problem.horizon or 1) <= _MOST_BACKUPS:
        with suppress(OverBudgetError, LimitError):
            return solve_model(service.model(name, options), problem, WorkBudget(_WORK))
    return None


def compare(policy: Policy, optimum: Solution | None) -> dict[str, Any]:
    """The exact figures of a score. docs/runs.md describes each key."""
    if optimum is None:
        return {}
    problem, process = optimum.problem, replace(optimum.process, budget=WorkBudget(_WORK))
    try:
        value, best = _exact_value(policy, process), optimum.start_value
    except (OverBudgetError, _UnknownProbabilitiesError):
        return {}
    limit, obeyed, within = problem.description.time_limit, problem.horizon, None
    if problem.horizon:
        within = value
    elif limit and not process.restarts:
        process = replace(process, budget=WorkBudget(_WORK / 5))
        with suppress(OverBudgetError):
            within = _within_limit(process, problem, _probs(policy, process))
            best_within = _within_limit(process, problem)
            close = partial(math.isclose, rel_tol=_MATERIAL, abs_tol=_MATERIAL * abs(best) + 1e-12)
            if not (close(value, within) and close(best, best_within)):
                value, best, obeyed = within, best_within, limit
    finite = math.isfinite(value)
    return {
        "exact_value": value if finite else None,
        "optimal_value": best,
        "gap": max(best - value, 0.0) if finite else None,
        "exact_time_limit": obeyed,
        "value_within_limit": within,
    }


def _exact_value(policy: Policy, process: Process) -> float:
    problem = policy.problem
    if problem.objective == "average":
        return gain(process, _probs(policy, process))
    if problem.horizon:
        values = np.zeros(len(process.states))
        for left in range(1, problem.horizon + 1):
            table = process.action_values(values, problem.discount)
            values = process.expected(table, _probs(policy, process, left))
    else:
        values = process.values(_probs(policy, process), problem.discount)
    return process.at_start(values)


def _within_limit(process: Process, problem: Problem, probs: Floats | None = None) -> float:
    """A policy's value over one time limit, or else the best one's that knows the steps left."""
    limit, values = problem.description.time_limit, np.zeros(len(process.states))
    if probs is not None:
        process = process.following(probs)
    for _ in range(limit):
        values, before = process.action_values(values, problem.discount).max(axis=1), values
        if np.abs(values - before).max() <= 1e-13 * np.abs(values).max():
            break
    return process.at_start(values) / (limit if problem.objective == "average" else 1)


def _probs(policy: Policy, process: Process, steps_left: int | None = None) -> Floats:
    observations = [process.states.astype(policy.problem.observations.leaves[0].dtype)]
    masks = None if process.allowed.all() else process.allowed
    found = policy.probs(policy.problem.with_steps_left(observations, steps_left), masks)
    if not found:
        raise _UnknownProbabilitiesError
    probs = found.full() * process.allowed
    # As in the environment, a forbidden action stands for the first allowed one.
    probs[np.arange(len(probs)), process.allowed.argmax(axis=1)] += 1 - probs.sum(axis=1)
    return np.where(probs > 1e-12, probs, 0)
