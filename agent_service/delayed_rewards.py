"""Holds each step back until no more reward can come for it."""

import math
from collections import defaultdict, deque
from dataclasses import replace

import numpy as np

from agent_service.core.step import Step
from agent_service.loop import Agent
from stepwire.core.arrays import Batch
from stepwire.numerics.lookup import Lookup


def awaiting_rewards(agent: Agent, window: int) -> Agent:
    """The same agent, which hears of a step only once `window` more decisions have been made."""
    return DelayedRewards(agent, window) if window else agent


class DelayedRewards:
    """A click is known sooner than its absence, so learning at once would bias the estimates.
    A step is passed on only when its reward window has closed.
    """

    def __init__(self, agent: Agent, window: int) -> None:
        self._agent, self._window = agent, window
        self.select = agent.select
        self._held = defaultdict[int, deque[Step[Batch]]](deque)
        self._rewards: dict[int, np.ndarray] = {}
        """By session: a ring of the held steps' rewards, as [sequence % its length, copy]."""

    def update(self, step: Step[Batch]) -> None:
        session, now = step.states.session, step.following.sequence
        wait = math.ceil(self._window / step.copies)
        if session not in self._rewards:
            self._rewards[session] = np.zeros((wait + 1, step.copies))
        ring, held = self._rewards[session], self._held[session]
        self._release(held, ring, now - wait - 1)
        ring[now % len(ring)] = step.rewards
        held.append(step)
        if late := step.following.late_rewards:
            kept = (late.sequences >= held[0].following.sequence) & (late.sequences <= now)
            places = late.sequences[kept] % len(ring), late.copies[kept]
            np.add.at(ring, places, late.rewards[kept])
        self._release(held, ring, now - wait)

    def _release(self, held: deque[Step[Batch]], ring: np.ndarray, latest: int) -> None:
        while held and held[0].following.sequence <= latest:
            step = held.popleft()
            earned = Lookup(ring[step.following.sequence % len(ring)].copy())
            self._agent.update(replace(step, earned=earned))
