"""A session as the loop's environment: numbered actions go in, and states come out."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from agent_service.problem import Problem
from agent_service.step import States
from stepwire.arrays import Batch, Integers
from stepwire.description import Description
from stepwire.lookup import Lookup
from stepwire.outcome import INTERRUPTED, TERMINATED, Outcome


class SessionLike(Protocol):
    copies: int
    description: Description
    sequence: int

    def reset(self, seed: int | None) -> Outcome: ...
    def send(self, actions: Batch) -> None: ...
    def get(self) -> Outcome: ...
    def rget(self) -> Lookup: ...


class Feed:
    def __init__(self, session: SessionLike, problem: Problem, seed: int, number: int = 0) -> None:
        self._session, self._problem = session, problem
        self._seed: int | None = seed
        self._number = number
        self._left = np.empty(session.copies, np.int64)

    def reset(self) -> States:
        """The first reset is seeded, and later ones carry on from it."""
        outcome = self._session.reset(self._seed)
        self._seed = self._seed if outcome.endings else None
        self._left[:] = (self._problem.horizon or 0) + 1
        return self._states(outcome)

    def send(self, actions: Integers) -> None:
        self._session.send(self._problem.actions.batch(actions))

    def get(self) -> States:
        return self._states(self._session.get())

    def rget(self) -> Lookup:
        return self._session.rget()

    def _states(self, outcome: Outcome) -> States:
        states = States(outcome.observations, outcome.masks, self._number, outcome.endings)
        states.halted = self._session.description.halts(outcome.endings)
        states.sequence, states.late_rewards = self._session.sequence, outcome.late_rewards
        if overrides := outcome.overrides:
            states.applied = overrides.copies, self._problem.actions.nearest(overrides.actions)
        if self._problem.horizon:
            self._count_down(states, self._problem.horizon)
        return states

    def _count_down(self, states: States, horizon: int) -> None:
        """Add the steps left to each observation. With none left, an episode has terminated."""
        self._left -= 1
        if endings := states.endings:
            left = self._left[endings.copies]
            over = (left <= 0) & (endings.reasons != INTERRUPTED)
            states.endings = replace(
                endings,
                reasons=np.where(over, np.uint8(TERMINATED), endings.reasons),
                observations=[*endings.observations, left],
            )
            self._left[endings.copies] = horizon
        states.observations = [*states.observations, self._left.copy()]
