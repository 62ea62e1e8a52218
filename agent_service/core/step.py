"""What an algorithm sees: the states of a batch of copies, and one step of them all."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stepwire.core.arrays import Batch, Flags, Floats, Integers
from stepwire.core.outcome import INTERRUPTED, TERMINATED, TRUNCATED, Endings, LateRewards, patched
from stepwire.numerics.compiled import inlined, kernel
from stepwire.numerics.lookup import Deferred, Lookup, row_of

NOBODY: Integers = np.empty(0, np.uint32)
RECORDED = -1
"""The number of the session that plays recordings back."""
_GOING = 1.0 - (np.arange(INTERRUPTED + 1) & TERMINATED)  # by reason; quicker than a branch

Numbers = Floats | Deferred
"""One number for each copy."""


@dataclass(slots=True)
class States:
    """Where each copy of a session is, and which actions it is allowed."""

    observations: Batch
    masks: Flags | None = None
    session: int = 0
    endings: Endings | None = None
    """The episodes that ended on the way here."""
    applied: tuple[Integers, Integers] | None = None
    """The copies that came here by another action than the one sent, and those actions."""
    halted: bool = False
    """These are not to be acted on: the environment waits for a reset."""
    sequence: int = 0
    """The number by which late rewards name the step that came here."""
    late_rewards: LateRewards | None = None
    promised: Integers | None = None
    """Actions that an update has already chosen for these states."""
    encoded: Any = field(default=None, repr=False)
    """Kept by the features, so that they encode these states once."""

    def __len__(self) -> int:
        return len(self.observations[0])


class Step:
    """Each copy was in `states`, ran `actions`, earned `rewards`, and came to `after`.

    `following` is what the copies act on next: `after`, except where a new episode has begun.
    `ended` lists the copies whose episodes ended. Of those, the `terminated` came to a final
    state, which is worth nothing, and the `interrupted` may not have stepped at all.
    """

    def __init__(
        self, states: States, actions: Integers, earned: Lookup, following: States
    ) -> None:
        self.states, self.earned, self.following = states, earned, following
        self.actions = patched(actions, *following.applied) if following.applied else actions
        self.copies, self.discount = len(actions), 1.0
        self.after, self.endings = following, following.endings
        self.reasons = np.zeros(self.copies, np.uint8)
        self.ended = self.interrupted = NOBODY
        if endings := self.endings:
            self.ended = endings.copies
            seen = _scatter(endings.copies, endings.reasons, self.reasons)
            if seen & INTERRUPTED:
                self.interrupted = endings.by(INTERRUPTED)
            if seen & TRUNCATED:
                self.after = _before_restarts(following, endings)

    @property
    def rewards(self) -> Floats:
        return self.earned.array()

    @property
    def terminated(self) -> Integers:
        return self.endings.by(TERMINATED) if self.endings else NOBODY

    def backup(self, next_values: Numbers) -> "Backup":
        """reward + discount * next value, or the reward alone where the episode terminated."""
        return Backup(self.earned, self.discount, self._lookup(next_values), self.reasons)

    def as_backup(self, targets: Numbers) -> "Backup":
        """Any targets, in the form that kernels take."""
        if isinstance(targets, Backup):
            return targets
        given = self._lookup(targets)
        return Backup(given, 0.0, given, self.reasons)

    def _lookup(self, numbers: Numbers) -> Lookup:
        if not isinstance(numbers, Lookup):
            numbers = Lookup(np.ascontiguousarray(numbers, float))
        if numbers.table.ndim != 1 or len(numbers) != self.copies:
            raise ValueError(f"expected one number for each of {self.copies} copies")
        return numbers


class Backup(Deferred):
    """Targets, as the terms from which `target_of` works each one out."""

    __slots__ = ("terms",)

    def __init__(self, now: Lookup, discount: float, later: Lookup, reasons: Integers) -> None:
        self.terms = now.table, now.rows, discount, later.table, later.rows, reasons

    def array(self) -> Floats:
        return _targets(*self.terms)


@inlined
def target_of(
    now: Floats, now_rows: Integers | None, discount: float,
    later: Floats, later_rows: Integers | None, reasons: Integers, copy: int,
) -> float:  # fmt: skip
    weight = discount * _GOING[reasons[copy]]
    return now[row_of(now_rows, copy)] + weight * later[row_of(later_rows, copy)]


@kernel
def _targets(
    now: Floats, now_rows: Integers | None, discount: float,
    later: Floats, later_rows: Integers | None, reasons: Integers,
) -> Floats:  # fmt: skip
    targets = np.empty(len(reasons))
    for copy in range(len(reasons)):
        targets[copy] = target_of(now, now_rows, discount, later, later_rows, reasons, copy)
    return targets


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
