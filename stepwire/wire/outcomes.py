"""Outcomes as messages."""

from collections.abc import Sequence

import numpy as np

from stepwire.core.arrays import Array, Batch, Floats, Integers, highest, lowest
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
from stepwire.core.resets import VERBATIM
from stepwire.errors import InvalidInputError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import CODES, from_bytes, read_batch, to_bytes, type_name, write_batch
from stepwire.wire.values import decode_map, decode_value, encode_value, write_map

_LEVEL_TYPES = {CODES[np.dtype("u1")]: np.dtype("u1")}
_AMOUNT_TYPES = {CODES[dtype]: dtype for dtype in (np.dtype("<f4"), np.dtype("<f8"))}


def write_outcome(message: pb.Outcome, outcome: Outcome) -> None:
    _write_observed(message, outcome)
    if outcome.rewards is not None:
        message.rewards.type = CODES[outcome.rewards.dtype]
        message.rewards.data = outcome.rewards.tobytes()
    if endings := outcome.endings:
        message.endings.copies = to_bytes(endings.copies, "<u4")
        message.endings.reasons = to_bytes(endings.reasons, "u1")
        _write_observed(message.endings, endings)
    if overrides := outcome.overrides:
        message.overrides.copies = to_bytes(overrides.copies, "<u4")
        write_batch(message.overrides.actions, overrides.actions)
    if late := outcome.late_rewards:
        message.late_rewards.sequences = to_bytes(late.sequences, "<u8")
        message.late_rewards.copies = to_bytes(late.copies, "<u4")
        message.late_rewards.rewards = to_bytes(late.rewards, "<f8")


def _write_observed(message: pb.Outcome | pb.Endings, observed: Outcome | Endings) -> None:
    for array in observed.observations:
        if array.dtype.hasobject:
            message.observations.add(values=map(encode_value, array))
        else:
            write_batch(message.observations, [array])
    if observed.masks is not None:
        message.masks = observed.masks.tobytes()
    for copy, info in observed.infos.items():
        write_map(message.infos[copy], info)


class OutcomeReader:
    """Reads one session's outcomes, and refuses whatever breaks the contract."""

    def __init__(self, description: Description, copies: int) -> None:
        self._description, self._masking, self._copies = description, description.masking, copies
        self._levels = np.array(description.reward_levels, float)
        self.expect({})

    def expect(self, options: Info) -> None:
        """Read what follows a reset with these options."""
        self._verbatim, it = VERBATIM in options, self._description
        self._layout = it.verbatim_observations if self._verbatim else it.observations

    def amounts(self, rewards: Array) -> tuple[Floats, Integers | None]:
        """The rewards as a `Lookup`'s table and rows. Making one here would import Numba."""
        return (self._levels, rewards) if len(self._levels) else (rewards.astype(float), None)

    def read(self, message: pb.Outcome, *, stepped: bool) -> Outcome:
        outcome = Outcome(self._observations(message.observations, self._copies))
        if stepped:
            outcome.rewards = self._rewards(message.rewards)
        self._read_masks_and_infos(message, outcome, self._copies)
        if outcome.masks is not None and not self._masking.allows_any(outcome.masks).all():
            raise InvalidInputError("a mask allows no action")
        if message.HasField("endings"):
            outcome.endings = self._endings(message.endings)
        if message.HasField("overrides"):
            copies = self._indices(message.overrides.copies, "overrides.copies")
            layout = self._description.actions
            actions = read_batch(message.overrides.actions, layout, len(copies), bounded=True)
            outcome.overrides = Overrides(copies, actions)
        if message.HasField("late_rewards"):
            outcome.late_rewards = self._late_rewards(message.late_rewards)
        return outcome

    def _observations(self, messages: Sequence[pb.Array], rows: int) -> Batch:
        layout, bounded = self._layout, None if self._verbatim else False
        if not layout.objects:
            return read_batch(messages, layout, rows, bounded=bounded)
        arrays, others = messages[: len(layout.leaves)], messages[len(layout.leaves) :]
        if [len(each.values) for each in others] != [rows] * len(layout.objects):
            raise InvalidInputError(f"each observation that is no array needs {rows} values")
        objects = [np.fromiter(map(decode_value, each.values), object, rows) for each in others]
        return [*read_batch(arrays, layout, rows, bounded=bounded), *objects]

    def _rewards(self, message: pb.Array) -> Array:
        levels = len(self._description.reward_levels)
        allowed = _LEVEL_TYPES if levels else _AMOUNT_TYPES
        if message.type not in allowed:
            wanted = " or ".join(map(type_name, allowed))
            raise InvalidInputError(f"rewards are {type_name(message.type)}, not {wanted}")
        rewards = from_bytes(message.data, allowed[message.type], (self._copies,), "rewards")
        if levels and highest(rewards) >= levels:
            raise InvalidInputError(f"a reward is level {rewards.max()} of only {levels}")
        if not (levels or self._verbatim or lowest(np.isfinite(rewards))):
            raise InvalidInputError("a reward is NaN or infinite")
        return rewards

    def _endings(self, message: pb.Endings) -> Endings:
        copies = self._indices(message.copies, "endings.copies")
        reasons = from_bytes(message.reasons, "u1", copies.shape, "endings.reasons")
        if lowest(reasons) < TERMINATED or highest(reasons) > INTERRUPTED:
            raise InvalidInputError("endings.reasons must each be from 1 to 4")
        endings = Endings(copies, reasons)
        if message.observations or self._description.time_limit != 1:
            endings.observations = self._observations(message.observations, len(copies))
        self._read_masks_and_infos(message, endings, len(copies))
        if endings.masks is not None:
            endings.masks[~self._masking.allows_any(endings.masks)] = True  # keeps max Q finite
        return endings

    def _late_rewards(self, message: pb.LateRewards) -> LateRewards:
        shape = (len(message.copies) // 4,)
        sequences = from_bytes(message.sequences, "<u8", shape, "late_rewards.sequences")
        copies = from_bytes(message.copies, "<u4", shape, "late_rewards.copies")
        rewards = from_bytes(message.rewards, "<f8", shape, "late_rewards.rewards")
        if (copies >= self._copies).any() or not np.isfinite(rewards).all():
            raise InvalidInputError("a late reward is not finite, or is for no copy")
        return LateRewards(sequences, copies, rewards)

    def _indices(self, data: bytes, name: str) -> Integers:
        copies = from_bytes(data, "<u4", None, name)
        disordered = np.count_nonzero(copies[1:] <= copies[:-1])
        if disordered or not len(copies) or copies[-1] >= self._copies:
            raise InvalidInputError(f"{name} must be ascending indices below {self._copies}")
        return copies

    def _read_masks_and_infos(
        self, message: pb.Outcome | pb.Endings, observed: Outcome | Endings, rows: int
    ) -> None:
        if self._description.has_masks or message.masks:
            observed.masks = from_bytes(message.masks, bool, (rows, self._masking.width), "masks")
        if infos := message.infos:
            if (last := max(infos)) >= self._copies:
                raise InvalidInputError(f"there is info for copy {last}, which does not exist")
            observed.infos = {copy: decode_map(infos[copy]) for copy in infos}
