"""Policy iteration, with Gauss-Seidel sweeps between its exact evaluations."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from agent_service.core.problem import Problem
from agent_service.evaluation.exact.process import Process
from stepwire.core.arrays import Flags, Floats, Integers
from stepwire.errors import InvalidInputError
from stepwire.numerics.compiled import kernel

FAR_SIGHTED = 1 - 1e-6
"""A policy that is best at a discount this near 1 has the best gain."""
_TOLERANCE = 1e-12  # of a state's value
_SWEEPS = 300


class UnboundedTotalError(InvalidInputError):
    """The total reward has no finite optimum."""


def policy_iteration(process: Process, problem: Problem) -> tuple[Floats, Floats, Integers]:
    """The optimal values, action values and actions.

    It starts from a policy whose values are finite and changes an action only for a strictly
    better one, so values only rise, and an infinite one proves the problem unbounded.
    """
    discount = FAR_SIGHTED if problem.objective == "average" else problem.discount
    actions, order = _first_policy(process, discount)
    moves = process.moves
    rewards = np.where(process.allowed.ravel(), process.rewards, -np.inf)
    floor = _TOLERANCE * np.abs(process.rewards).max() if discount == 1 else 0.0
    table = moves.indptr, moves.indices, discount * moves.data, rewards

    def sweep(values: Floats) -> bool:
        process.budget.spend(moves.nnz + len(rewards))
        return _sweep(*table, order, floor, values, actions)

    values = None
    while True:
        values = process.values(process.certain(actions), discount, guess=values)
        if not np.isfinite(values).all():
            state = int(np.isfinite(values).argmin())
            name = problem.state_names()[int(process.states[state])]
            cause = "collect rewards" if values[state] > 0 else "only pay costs"
            raise UnboundedTotalError(
                f"the total reward is unbounded: from state {name} a policy can {cause} for ever. "
                "Use a gamma below 1, or the objective average or finite-horizon"
            )
        before = actions.copy()
        improved = sweep(values) and (actions != before).any()
        if not (improved and all(sweep(values) for _ in range(_SWEEPS))):
            return values, process.action_values(values, discount), actions


def _first_policy(process: Process, discount: float) -> tuple[Integers, Integers]:
    """Head for the cheapest way to end, or to stay for ever at no cost. Also gives the states by
    their distance from there, which is the order in which a sweep carries values furthest.
    """
    states, choices = process.allowed.shape
    resting = _resting_pairs(process) if discount == 1 else np.zeros(states * choices, bool)
    costs = process.rewards.max() - process.rewards
    costs += 1e-3 * (costs.mean() or 1)
    # Search backwards through three kinds of node: the end, then pairs, then their states.
    moves, end = process.moves.tocoo(), states + states * choices
    exits = np.flatnonzero((process.ends > 0) | resting)
    pairs = np.flatnonzero(process.allowed)
    exit_costs = costs[exits] / np.where(resting[exits], 1e-3, process.ends[exits])
    tails = np.concatenate([np.full(len(exits), end), moves.col, states + pairs], dtype=np.int32)
    heads = np.concatenate([states + exits, states + moves.row, pairs // choices], dtype=np.int32)
    move_costs = costs[moves.row] / moves.data
    lengths = np.concatenate([exit_costs, move_costs, np.full(len(pairs), 1e-300)])
    graph = sparse.csr_array((lengths, (tails, heads)), shape=(end + 1, end + 1))
    distances, through = csgraph.dijkstra(graph, indices=end, return_predecessors=True)
    found = through[:states] >= 0
    actions = np.where(found, (through[:states] - states) % choices, process.allowed.argmax(axis=1))
    rests = resting.reshape(states, choices)
    actions = np.where(rests.any(axis=1), rests.argmax(axis=1), actions)
    return actions.astype(np.int64), distances[:states].argsort(kind="stable")


def _resting_pairs(process: Process) -> Flags:
    """The pairs that pay nothing, and lead only to states that have such a pair."""
    resting = process.allowed.ravel() & (process.rewards == 0)
    while resting.any():
        process.budget.spend(process.moves.nnz + 10 * len(resting))
        restless = ~resting.reshape(process.allowed.shape).any(axis=1)
        failing = resting & (process.moves @ restless > 0)
        if not failing.any():
            break
        resting &= ~failing
    return resting


@kernel
def _sweep(
    bounds: Integers, successors: Integers, probs: Floats, rewards: Floats,
    order: Integers, floor: float, values: Floats, actions: Integers,
) -> bool:  # fmt: skip
    """Back up each state in place, and say whether any value rose."""
    choices, rose = len(rewards) // len(values), False
    for state in order:
        margin = floor + _TOLERANCE * abs(values[state])
        for pair in range(state * choices, (state + 1) * choices):
            value = rewards[pair]
            for k in range(np.uint64(bounds[pair]), np.uint64(bounds[pair + 1])):
                value += probs[k] * values[np.uint64(successors[k])]
            if value > values[state] + margin:
                values[state], actions[state], rose = value, pair - state * choices, True
    return rose
