"""What a learner sees: the states of a batch of copies, and one step of them all."""

from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np

from stepwire.core import outcome
from stepwire.core.arrays import Batch, Flags, Floats, Integers
from stepwire.core.outcome import INTERRUPTED, TERMINATED, TRUNCATED, Endings, patched
from stepwire.numerics.compiled import kernel
from stepwire.numerics.lookup import Lookup

RECORDED = -1
"""The number of the session that plays recordings back."""
_NO_COPIES: Integers = np.empty(0, np.uint32)

Actions = TypeVar("Actions")


@dataclass(frozen=True, slots=True)
class States:
    """What each copy of a session observes, and which actions it is allowed."""

    observations: Batch
    masks: Flags | None = None
    session: int = 0
    endings: Endings | None = None
    """The episodes that ended on the way here."""
    overrides: outcome.Overrides | None = None
    """The copies that came here by another action than the one sent, and those actions."""
    needs_reset: bool = False
    """These are not to be acted on, as when a device has been interrupted."""
    sequence: int = 0
    """The sequence number of the step that came here, which late rewards refer to."""
    late_rewards: outcome.LateRewards | None = None
    cache: dict[str, Any] = field(default_factory=dict, repr=False)
    """What a learner has worked out from these states, such as their features."""

    def __len__(self) -> int:
        return len(self.observations[0])


@dataclass(frozen=True)
class Step(Generic[Actions]):
    """A batch of transitions: each copy was in `states`, ran `actions`, and came to `after`."""

    states: States
    actions: Actions
    earned: Lookup
    """The rewards, in the form that kernels take."""
    following: States
    """Where the next actions are taken: `after` (s'), or the start state if there was a reset."""
    after: States
    reasons: Integers
    """For each copy: why its episode ended, or 0."""
    ended: Integers
    interrupted: Integers
    """The ended copies that may not have stepped at all. Nothing may be learned from them."""

    @classmethod
    def of(cls, states: States, sent: Any, earned: Lookup, following: States, *more: Any) -> Self:
        """From the actions that were `sent`. Where another ran, the step holds that one."""
        if ran := following.overrides:
            sent = [patched(x, ran.copies, rows) for x, rows in zip(sent, ran.actions, strict=True)]
        after, reasons = following, np.zeros(len(states), np.uint8)
        ended = interrupted = _NO_COPIES
        if endings := following.endings:
            ended, seen = endings.copies, _scatter(endings.copies, endings.reasons, reasons)
            if seen & INTERRUPTED:
                interrupted = endings.by(INTERRUPTED)
            if seen & TRUNCATED:
                after = _before_restarts(following, endings)
        return cls(states, sent, earned, following, after, reasons, ended, interrupted, *more)

    @property
    def copies(self) -> int:
        return len(self.reasons)

    @property
    def rewards(self) -> Floats:
        return self.earned.array()

    @property
    def terminated(self) -> Integers:
        """The copies that reached a terminal state. Its value is 0, so `after` may omit it."""
        return endings.by(TERMINATED) if (endings := self.following.endings) else _NO_COPIES

    @property
    def finals(self) -> States | None:
        """The states at which the `ended` copies ended, if the environment gave them."""
        endings = self.following.endings
        return (
            States(endings.observations, endings.masks)
            if endings and endings.observations
            else None
        )


@kernel
def _scatter(copies: Integers, reasons: Integers, by_copy: Integers) -> int:
    """Write each reason to its copy's place, and give the union of them all."""
    seen = 0
    for k, copy in enumerate(copies):
        by_copy[copy] = reasons[k]
        seen |= reasons[k]
    return seen


def _before_restarts(following: States, endings: Endings) -> States:
    parts = zip(following.observations, endings.observations, strict=True)
    observations = [patched(array, endings.copies, finals) for array, finals in parts]
    masks = following.masks
    if endings.masks is not None:
        others = np.ones((len(following), endings.masks.shape[1]), bool) if masks is None else masks
        masks = patched(others, endings.copies, endings.masks)
    return States(observations, masks, following.session)
