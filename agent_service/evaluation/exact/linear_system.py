"""Solves the Bellman equation of a policy, V = r + P V."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from agent_service.evaluation.exact.budget import WorkBudget
from stepwire.core.arrays import Floats

_WIDEST_FRONT = 1500  # states; a dense block of this size is factored in a moment
_TOLERANCE = 1e-14  # of the residual, as a share of the largest number in the equation
_RESTARTS, _ITERATIONS = 30, 100


def solve_bellman(
    chain: sparse.csr_array, rewards: Floats, budget: WorkBudget, guess: Floats | None = None
) -> Floats:
    """Maps and queues have sparse LU factors, and mix too slowly for an iterative method. Random
    tables are the other way round.
    """
    budget.spend(300 * (chain.nnz + len(rewards)))
    matrix, front = sparse.eye_array(len(rewards), format="csr") - chain, _front(chain)
    fills_in = front > max(_WIDEST_FRONT, 4 * math.sqrt(len(rewards)))  # which no flat map does
    if fills_in and (values := _iterate(matrix, rewards, budget, guess)) is not None:
        return values
    budget.spend(front**3 / 3)
    # The matrix is diagonally dominant, so it needs no pivoting.
    factors = linalg.splu(
        matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    return factors.solve(rewards)


def _front(chain: sparse.csr_array) -> int:
    """About how many states the LU factors join in one dense block.

    That is at most the number of branches, and at most the bandwidth. Hubs, such as a start that
    every fall leads back to, are eliminated last and so do not count towards it.
    """
    branches = int(np.maximum(np.diff(chain.indptr) - 1, 0).sum())
    if (most := min(2 * branches, chain.shape[0])) <= _WIDEST_FRONT / 3:
        return most
    links = sparse.csr_array(chain + chain.T)
    ordinary = np.diff(links.indptr) <= 10 * math.sqrt(chain.shape[0])
    links = links[ordinary][:, ordinary]
    if not links.nnz:
        return int((~ordinary).sum())
    positions = csgraph.reverse_cuthill_mckee(links, symmetric_mode=True).argsort()
    tails, heads = links.nonzero()
    return min(most, int(np.abs(positions[tails] - positions[heads]).max() + (~ordinary).sum()))


def _iterate(
    matrix: sparse.csr_array, rewards: Floats, budget: WorkBudget, guess: Floats | None
) -> Floats | None:
    """BiCGSTAB (van der Vorst, 1992), restarted when it breaks down. None if it stalls."""
    values = np.zeros(len(rewards)) if guess is None else guess.copy()

    def spend(_: Floats) -> None:
        budget.spend(2 * matrix.nnz + 10 * len(rewards))

    for _ in range(_RESTARTS):
        residual = rewards - matrix @ values
        size = np.abs(residual).max()
        if size <= _TOLERANCE * (np.abs(rewards).max() + np.abs(values).max()):
            return values
        # Its tests for a breakdown expect numbers near 1.
        change, _ = linalg.bicgstab(matrix, residual / size, maxiter=_ITERATIONS, callback=spend)
        if not np.isfinite(change).all():
            break
        values += size * change
    return None
