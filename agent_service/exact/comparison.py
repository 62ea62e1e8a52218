"""A learned policy's exact value, beside the optimum."""

import math
from typing import Any

import numpy as np

from agent_service.exact.process import Process
from agent_service.exact.solution import Solution, gain, solve_model
from agent_service.policy import Policy
from agent_service.problem import Problem
from agent_service.step import States
from stepwire.arrays import Floats
from stepwire.client.service import Options, Service

_MOST_STATES = 300_000  # beyond this, solving would be a wait that nobody asked for
_MOST_BACKUPS = 30_000_000


def optimum_if_small(
    service: Service, name: str, options: Options, problem: Problem
) -> Solution | None:
    if not problem.description.has_model:
        return None
    states = int(problem.description.observations.leaves[0].counts)
    if states > _MOST_STATES or states * (problem.horizon or 1) > _MOST_BACKUPS:
        return None
    return solve_model(service.model(name, options), problem)


def compare(policy: Policy, optimum: Solution | None) -> dict[str, Any]:
    """A policy that never ends an undiscounted episode has no finite value, given as None."""
    if optimum is None:
        return {}
    value = exact_value(policy, optimum.process)
    finite = math.isfinite(value)
    return {
        "exact_value": value if finite else None,
        "optimal_value": optimum.start_value,
        "gap": max(optimum.start_value - value, 0.0) if finite else None,
    }


def exact_value(policy: Policy, process: Process) -> float:
    problem = policy.problem
    if problem.objective == "average":
        return gain(process, _chances(policy, process))
    if problem.horizon:
        values = np.zeros(len(process.states))
        for left in range(1, problem.horizon + 1):
            table = np.where(process.allowed, process.action_values(values, problem.discount), 0)
            values = (_chances(policy, process, left) * table).sum(axis=1)
    else:
        values = process.values(_chances(policy, process), problem.discount)
    starts = process.starts > 0
    return float(process.starts[starts] @ values[starts])


def _chances(policy: Policy, process: Process, steps_left: int | None = None) -> Floats:
    observations = [process.states.astype(policy.problem.observations.leaves[0].dtype)]
    masks = None if process.allowed.all() else process.allowed
    states = States(policy.problem.with_steps_left(observations, steps_left), masks)
    chances = policy.probabilities(states).full() * process.allowed
    # As in the environment, a forbidden action stands for the first allowed one.
    chances[np.arange(len(chances)), process.allowed.argmax(axis=1)] += 1 - chances.sum(axis=1)
    return np.where(chances > 1e-12, chances, 0)
