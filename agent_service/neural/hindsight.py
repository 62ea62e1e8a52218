"""Hindsight experience replay (Andrychowicz and others, 2017).

A step is replayed as if its goal had been one that the episode went on to reach. The reward for
that is read off the real steps, as a function of the distance to the goal, so it needs no call
across the wire. Where rewards are no such function, nothing is relabelled.
"""

from typing import Self

import numpy as np

from agent_service.neural.replay_buffer import ReplayBuffer, Sample
from stepwire.core.arrays import Array, Integers
from stepwire.core.spaces import Layout

_RELABELLED = 0.8
_FURTHEST = 32  # steps ahead
_FITTED, _REFIT_AFTER = 4096, 1.1  # steps; the growth in their number
_MOST_UNEXPLAINED = 0.2  # of the variance of the rewards


class Hindsight:
    def __init__(self, achieved: slice, desired: slice) -> None:
        """The slices say where the two goals are among an observation's numbers."""
        self._achieved, self._desired = achieved, desired
        self._fitted_at = 0
        self._table: Array | None = None
        """Distances in order, with the reward at each and whether it ended the episode."""

    @classmethod
    def of(cls, observations: Layout) -> Self | None:
        """For observations with Gymnasium-Robotics' `achieved_goal` and `desired_goal`."""
        ends = np.cumsum([leaf.size for leaf in observations.leaves]).tolist()
        goals = {
            leaf.keys: slice(end - leaf.size, end)
            for leaf, end in zip(observations.leaves, ends, strict=True)
            if len(leaf.shape) == 1 and not leaf.counted
        }
        achieved, desired = goals.get(("achieved_goal",)), goals.get(("desired_goal",))
        if len(goals) < len(ends) or not (achieved and desired):
            return None
        same_size = achieved.stop - achieved.start == desired.stop - desired.start
        return cls(achieved, desired) if same_size else None

    def relabel(
        self, sample: Sample, serials: Integers, buffer: ReplayBuffer, discount: float,
        random: np.random.Generator,
    ) -> None:  # fmt: skip
        """Change most of a sample of one-step transitions in place."""
        if buffer.transitions.written > _REFIT_AFTER * self._fitted_at:
            self._fit(buffer, random)
        if self._table is None:
            return
        chosen = np.flatnonzero(random.random(len(serials)) < _RELABELLED)
        serials, ahead = serials[chosen], random.integers(_FURTHEST, size=len(chosen))
        for step in range(_FURTHEST - 1):
            going = np.flatnonzero(ahead > step)
            following = buffer.following(buffer.transitions[serials[going]])
            serials[going] = np.where(following >= 0, following, serials[going])
        reached = buffer.observations[buffer.transitions[serials]["after"]]
        for rows in sample.before, sample.after:
            rows["numbers"][chosen, self._desired] = reached["numbers"][:, self._achieved]
        distances, rewards, terminated = self._table
        nearest = np.searchsorted(distances, self._distances(sample.after[chosen]))
        nearest = nearest.clip(max=len(distances) - 1)
        sample.returns[chosen] = rewards[nearest]
        sample.discounts[chosen] = discount * (1 - terminated[nearest])

    def _fit(self, buffer: ReplayBuffer, random: np.random.Generator) -> None:
        self._fitted_at = buffer.transitions.written
        steps = buffer.transitions[np.unique(buffer.draw(_FITTED, random))]
        distances = self._distances(buffer.observations[steps["after"]])
        table = np.array([distances, steps["reward"], steps["terminated"]])[:, distances.argsort()]
        if not (variance := table[1].var()):
            table[:, 0] = 0, table[1, 0] + 1, table[2, 0]  # no goal met yet: one would earn more
            table[0, 0] = table[0, 1:2].sum() / 2
        # Neighbours' rewards differ by twice whatever variance the distance does not explain.
        unexplained = np.mean(np.diff(table[1]) ** 2) / 2 if variance else 0.0
        steps_at_once = np.count_nonzero(np.diff(table[1])) <= 2
        self._table = (
            table if steps_at_once or unexplained <= _MOST_UNEXPLAINED * variance else None
        )

    def _distances(self, observations: Array) -> Array:
        numbers = observations["numbers"]
        return np.linalg.norm(numbers[:, self._achieved] - numbers[:, self._desired], axis=1)
