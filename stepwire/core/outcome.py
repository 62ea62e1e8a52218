"""What a reset or a step led to. environment.proto documents each field."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stepwire.core.arrays import Array, Batch, Flags, Floats, Integers

TERMINATED, TRUNCATED, INTERRUPTED = 1, 2, 4
"""The reasons why an episode ends. The first two can be combined."""

ONLY_COPY = np.zeros(1, np.uint32)

Info = dict[str, Any]
MASK_KEY = "action_mask"
"""Where Gymnasium's environments keep a mask in their info."""


@dataclass(slots=True)
class Endings:
    """The copies whose episodes ended, with the reasons and the final observations."""

    copies: Integers
    reasons: Integers
    observations: Batch = ()
    masks: Flags | None = None
    infos: dict[int, Info] = field(default_factory=dict)

    def by(self, reason: int) -> Integers:
        """The copies that ended for this reason."""
        return self.copies[self.reasons & np.uint8(reason) != 0]

    def only(self, kept: Flags) -> "Endings | None":
        """The endings that `kept` marks, without their info; None if there are none."""
        if not kept.any():
            return None
        masks = None if self.masks is None else self.masks[kept]
        observations = [array[kept] for array in self.observations]
        return Endings(self.copies[kept], self.reasons[kept], observations, masks)


class Overrides(NamedTuple):
    """The copies that ran another action than the one sent, and the actions that ran."""

    copies: Integers
    actions: Batch


class LateRewards(NamedTuple):
    """Rewards for earlier steps, each named by its sequence number and copy."""

    sequences: Integers
    copies: Integers
    rewards: Floats


@dataclass(slots=True)
class Outcome:
    """The result of one reset or step, for every copy."""

    observations: Batch
    rewards: Array | None = None
    masks: Flags | None = None
    endings: Endings | None = None
    infos: dict[int, Info] = field(default_factory=dict)
    overrides: Overrides | None = None
    late_rewards: LateRewards | None = None


def ending_reasons(terminated: Any, truncated: Any) -> Any:
    """Gymnasium's two flags, or two arrays of them, as reasons: 0 where an episode goes on."""
    return TERMINATED * terminated | TRUNCATED * truncated


def patched(array: Array, copies: Integers, rows: Array) -> Array:
    """A copy of `array` in which `copies` have these rows."""
    result = array.copy()
    result[copies] = rows
    return result
