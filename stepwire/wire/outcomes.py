"""Outcomes as messages."""

import numpy as np
from google.protobuf.internal.containers import MessageMap

from stepwire.core.arrays import Array, Flags, Integers, highest, lowest
from stepwire.core.description import Description
from stepwire.core.outcome import (
    INTERRUPTED,
    TERMINATED,
    Endings,
    Info,
    LateRewards,
    Outcome,
    Overrides,
)
from stepwire.errors import InvalidInputError
from stepwire.numerics.lookup import Lookup
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import (
    CODES,
    DTYPES,
    from_bytes,
    read_batch,
    to_bytes,
    type_name,
    write_batch,
)
from stepwire.wire.values import decode_map, encode_map

_LATE_TYPES = {"sequences": "<u8", "copies": "<u4", "rewards": "<f8"}


def write_outcome(message: pb.Outcome, outcome: Outcome) -> None:
    _write_view(message, outcome)
    if outcome.rewards is not None:
        message.rewards.type = CODES[outcome.rewards.dtype]
        message.rewards.data = outcome.rewards.tobytes()
    if endings := outcome.endings:
        message.endings.copies = to_bytes(endings.copies, "<u4")
        message.endings.reasons = to_bytes(endings.reasons, "u1")
        _write_view(message.endings, endings)
    if overrides := outcome.overrides:
        message.overrides.copies = to_bytes(overrides.copies, "<u4")
        write_batch(message.overrides.actions, overrides.actions)
    if late := outcome.late_rewards:
        for name, dtype in _LATE_TYPES.items():
            setattr(message.late_rewards, name, to_bytes(getattr(late, name), dtype))


def _write_view(message: pb.Outcome | pb.Endings, view: Outcome | Endings) -> None:
    write_batch(message.observations, view.observations)
    if view.masks is not None:
        message.masks = view.masks.tobytes()
    for copy, info in view.infos.items():
        message.infos[copy].CopyFrom(encode_map(info))


class OutcomeReader:
    """Reads one session's outcomes, and refuses whatever breaks the contract."""

    def __init__(self, description: Description, copies: int) -> None:
        self._description, self._copies = description, copies
        self._levels = np.array(description.reward_levels, float)

    def amounts(self, rewards: Array) -> Lookup:
        """An outcome's rewards as numbers, whether or not they travelled as levels."""
        return Lookup(self._levels, rewards) if len(self._levels) else Lookup(rewards.astype(float))

    def read(self, message: pb.Outcome, *, stepped: bool) -> Outcome:
        outcome = Outcome(
            read_batch(message.observations, self._description.observations, self._copies)
        )
        if stepped:
            outcome.rewards = self._rewards(message.rewards)
        if self._description.has_masks or message.masks:
            outcome.masks = self._masks(message.masks, self._copies)
            if not self._description.masking.allows_any(outcome.masks).all():
                raise InvalidInputError("a mask allows no action")
        if message.HasField("endings"):
            outcome.endings = self._endings(message.endings)
        if message.infos:
            outcome.infos = self._infos(message.infos)
        if message.HasField("overrides"):
            copies = self._indices(message.overrides.copies, "overrides.copies")
            layout = self._description.actions
            actions = read_batch(message.overrides.actions, layout, len(copies), bounded=True)
            outcome.overrides = Overrides(copies, actions)
        if message.HasField("late_rewards"):
            outcome.late_rewards = self._late_rewards(message.late_rewards)
        return outcome

    def _rewards(self, message: pb.Array) -> Array:
        levels = len(self._description.reward_levels)
        allowed = (pb.DATA_TYPE_UINT8,) if levels else (pb.DATA_TYPE_FLOAT32, pb.DATA_TYPE_FLOAT64)
        if message.type not in allowed:
            wanted = " or ".join(map(type_name, allowed))
            raise InvalidInputError(f"rewards are {type_name(message.type)}, not {wanted}")
        rewards = from_bytes(message.data, DTYPES[message.type], (self._copies,), "rewards")
        if levels and highest(rewards) >= levels:
            raise InvalidInputError(f"a reward is level {rewards.max()} of only {levels}")
        if not levels and not lowest(np.isfinite(rewards)):
            raise InvalidInputError("a reward is NaN or infinite")
        return rewards

    def _endings(self, message: pb.Endings) -> Endings:
        copies = self._indices(message.copies, "endings.copies")
        reasons = from_bytes(message.reasons, "u1", copies.shape, "endings.reasons")
        if lowest(reasons) < TERMINATED or highest(reasons) > INTERRUPTED:
            raise InvalidInputError("endings.reasons must each be from 1 to 4")
        endings = Endings(copies, reasons)
        if message.observations or self._description.time_limit != 1:
            layout = self._description.observations
            endings.observations = read_batch(message.observations, layout, len(copies))
        if self._description.has_masks or message.masks:
            endings.masks = masks = self._masks(message.masks, len(copies))
            masks[~self._description.masking.allows_any(masks)] = True  # keeps every value finite
        if message.infos:
            endings.infos = self._infos(message.infos)
        return endings

    def _late_rewards(self, message: pb.LateRewards) -> LateRewards:
        shape = (len(message.copies) // 4,)
        late = LateRewards(
            *(
                from_bytes(getattr(message, name), dtype, shape, f"late_rewards.{name}")
                for name, dtype in _LATE_TYPES.items()
            )
        )
        if (late.copies >= self._copies).any() or not np.isfinite(late.rewards).all():
            raise InvalidInputError("a late reward is not finite, or is for no copy")
        return late

    def _indices(self, data: bytes, name: str) -> Integers:
        copies = from_bytes(data, "<u4", None, name)
        disordered = np.count_nonzero(copies[1:] <= copies[:-1])
        if disordered or not len(copies) or copies[-1] >= self._copies:
            raise InvalidInputError(f"{name} must be ascending indices below {self._copies}")
        return copies

    def _masks(self, data: bytes, rows: int) -> Flags:
        return from_bytes(data, bool, (rows, self._description.mask_width), "masks")

    def _infos(self, messages: MessageMap[int, pb.Map]) -> dict[int, Info]:
        if max(messages) >= self._copies:
            raise InvalidInputError(f"there is info for copy {max(messages)}, which does not exist")
        return {copy: decode_map(messages[copy]) for copy in messages}
