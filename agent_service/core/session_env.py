"""A session on an environment service, as the loop's environment."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from agent_service.core.images import FrameStack
from agent_service.core.problem import Problem
from agent_service.core.step import States
from stepwire.core.arrays import Batch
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
    """Turns outcomes into `States`, and holds back any action that a mask forbids."""

    _latest: States

    def __init__(self, session: SessionLike, problem: Problem, seed: int, number: int = 0) -> None:
        self._session, self.problem, self._number = session, problem, number
        self.rget = session.rget
        self._seed: int | None = seed
        self._steps_left = np.empty(session.copies, np.int64)
        self._has_restarted = False
        self._frames = problem.frame_stack()

    def reset(self) -> States:
        """Only the first is seeded. A device that has just restarted is not moved a second time."""
        if self._has_restarted:
            return self._latest
        outcome = self._session.reset(self._seed)
        self._seed = self._seed if outcome.endings else None
        self._steps_left[:] = (self.problem.horizon or 0) + 1
        if self._frames:
            self._frames.clear()
        return self._states(outcome)

    def send(self, actions: Batch) -> None:
        actions = self.problem.check_actions(actions)
        masks, layout = self._latest.masks, self._session.description.masking
        if masks is not None and not layout.allows(masks, actions).all():
            raise StepwireError("the learner chose an action that is masked, so it was not sent")
        self._session.send(actions)

    def get(self) -> States:
        states, device = self._states(self._session.get()), self._session.description.device
        self._has_restarted = bool(device and states.endings and not states.needs_reset)
        return states

    def _states(self, outcome: Outcome) -> States:
        outcome = _stack_frames(outcome, self._frames) if self._frames else outcome
        it = self._count_down(outcome, horizon) if (horizon := self.problem.horizon) else outcome
        self._latest = States(
            it.observations, it.masks, self._number, it.endings, it.overrides,
            self._session.description.halts(it.endings), self._session.sequence, it.late_rewards,
        )  # fmt: skip
        return self._latest

    def _count_down(self, outcome: Outcome, horizon: int) -> Outcome:
        """Add the steps left to each observation. With none left, an episode has terminated."""
        self._steps_left -= 1
        if endings := outcome.endings:
            left = self._steps_left[endings.copies]
            over = (left <= 0) & (endings.reasons != INTERRUPTED)
            reasons = np.where(over, np.uint8(TERMINATED), endings.reasons)
            endings = replace(endings, reasons=reasons, observations=[*endings.observations, left])
            self._steps_left[endings.copies] = horizon
        observations = [*outcome.observations, self._steps_left.copy()]
        return replace(outcome, observations=observations, endings=endings)


def _stack_frames(outcome: Outcome, frames: FrameStack) -> Outcome:
    if (endings := outcome.endings) and endings.observations:
        endings = replace(endings, observations=frames.peek(endings.observations, endings.copies))
    observations = frames.push(outcome.observations, endings.copies if endings else None)
    return replace(outcome, observations=observations, endings=endings)
