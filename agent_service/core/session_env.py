"""A session as the loop's environment: numbered actions go in, and states come out."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from agent_service.core.problem import Problem
from agent_service.core.step import States
from stepwire.core.arrays import Batch, Flags, Integers
from stepwire.core.description import Description
from stepwire.core.outcome import INTERRUPTED, TERMINATED, Outcome
from stepwire.errors import StepwireError
from stepwire.numerics.lookup import Lookup


class SessionLike(Protocol):
    copies: int
    description: Description
    sequence: int

    def reset(self, seed: int | None) -> Outcome: ...
    def send(self, actions: Batch) -> None: ...
    def get(self) -> Outcome: ...
    def rget(self) -> Lookup: ...


class SessionEnv:
    def __init__(self, session: SessionLike, problem: Problem, seed: int, number: int = 0) -> None:
        self._session, self.problem = session, problem
        self._seed: int | None = seed
        self._number = number
        self._left = np.empty(session.copies, np.int64)
        self._masks: Flags | None = None
        self._restarted: States | None = None

    def reset(self) -> States:
        """The first reset is seeded, and later ones carry on from it.

        A device that has just restarted by itself is not moved a second time.
        """
        if self._restarted is not None:
            return self._restarted
        outcome = self._session.reset(self._seed)
        self._seed = self._seed if outcome.endings else None
        self._left[:] = (self.problem.horizon or 0) + 1
        return self._states(outcome)

    def send(self, actions: Integers) -> None:
        if self._masks is not None and not self._masks[np.arange(len(actions)), actions].all():
            raise StepwireError("the learner chose an action that is masked, so it was not sent")
        self._session.send(self.problem.actions.batch(actions))

    def get(self) -> States:
        states = self._states(self._session.get())
        restarted = self._session.description.device and states.endings and not states.halted
        self._restarted = states if restarted else None
        return states

    def rget(self) -> Lookup:
        return self._session.rget()

    def _states(self, outcome: Outcome) -> States:
        allowed, endings = self.problem.actions.allowed, outcome.endings
        self._masks = None if outcome.masks is None else allowed(outcome.masks)
        if endings and endings.masks is not None:
            endings = replace(endings, masks=allowed(endings.masks))
        states = States(outcome.observations, self._masks, self._number, endings)
        states.halted = self._session.description.halts(outcome.endings)
        states.sequence, states.late_rewards = self._session.sequence, outcome.late_rewards
        if overrides := outcome.overrides:
            states.applied = overrides.copies, self.problem.actions.nearest(overrides.actions)
        if self.problem.horizon:
            self._count_down(states, self.problem.horizon)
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
