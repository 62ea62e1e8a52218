"""Stored transitions, sampled with n-step returns (Lin, 1992; Hessel and others, 2018)."""

import math
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agent_service.core.memory import check_bytes
from agent_service.core.ring import Ring
from agent_service.core.step import States, Step
from agent_service.neural.normalisation import Encoder
from stepwire.core.arrays import Array, Batch, Integers
from stepwire.core.outcome import INTERRUPTED, TERMINATED
from stepwire.errors import InvalidInputError

_RECENT_PLANES = 2048
_FEWEST_STEPS = 1000


class Sample(NamedTuple):
    """Each is indexed by sample. `returns` + `discounts` * V(`after`) is the n-step target."""

    before: Array
    """Rows of `ReplayBuffer.observations`, as is `after`."""
    actions: Array
    returns: Array
    discounts: Array
    after: Array


class ReplayBuffer:
    """Rings of transitions, of the observations that they join, and of those ones' image planes.

    Each observation is held once, and so is each frame of a stack.
    """

    def __init__(
        self, encoder: Encoder, action: np.dtype[Any], mask_width: int, steps: int, megabytes: float
    ) -> None:
        """It keeps the latest `steps`, or as many as fit in `megabytes`."""
        self._encoder, shapes = encoder, encoder.image_shapes
        observation = np.dtype([
            ("numbers", np.float32, (encoder.numbers,)),
            ("mask", bool, (mask_width,)),
            *((f"image{at}", np.int64, shape[:1]) for at, shape in enumerate(shapes)),
        ])  # fmt: skip
        transition = np.dtype([
            ("before", np.int64), ("after", np.int64), ("action", action),
            ("reward", np.float32), ("terminated", bool),
        ])  # fmt: skip
        row_bytes = observation.itemsize + transition.itemsize + 8
        image_bytes, budget = sum(map(math.prod, shapes)), int(megabytes * 1e6)
        if budget < (least := _FEWEST_STEPS * (row_bytes + image_bytes)):
            raise InvalidInputError(
                f"{_FEWEST_STEPS:,} steps need a buffer_megabytes of {math.ceil(least / 1e6):,}"
            )
        newest_bytes = sum(math.prod(shape[1:]) for shape in shapes)
        steps = min(steps, budget // (row_bytes + newest_bytes))
        with_images = min(steps, (budget - steps * row_bytes) / max(image_bytes, 1))
        needed = int(steps * row_bytes + with_images * image_bytes)
        check_bytes(needed, "the replay buffer", "lower --hyper.buffer-megabytes")
        self.observations, self.transitions = Ring(steps, observation), Ring(steps, transition)
        self._planes = [_Planes(int(with_images * shape[0]), shape[1:]) for shape in shapes]
        self._leaving = np.full(steps, -1)
        """For each observation, the serial number of the transition that starts there, or -1."""

    def rings(self) -> dict[str, Ring]:
        planes = {f"image{at}": each.ring for at, each in enumerate(self._planes)}
        return {"observations": self.observations, "transitions": self.transitions} | planes

    def relink(self) -> None:
        """Call this once the rings have been filled from a stored run."""
        serials = np.arange(self.transitions.oldest, self.transitions.written)
        before = self.transitions[serials]["before"]
        kept = before >= self.observations.oldest
        self._leaving[before[kept] % len(self._leaving)] = serials[kept]

    def add(self, step: Step[Batch], actions: Array) -> None:
        rows: Array = np.empty(step.copies, self.transitions.rows.dtype)
        rows["before"], rows["after"] = self._serials(step.states), self._serials(step.following)
        rows["action"], rows["reward"] = actions, step.rewards
        rows["terminated"] = step.reasons & TERMINATED
        if len(step.ended):
            if finals := step.finals:
                rows["after"][step.ended] = self._append(finals)
            rows = rows[step.reasons != INTERRUPTED]
        self._leaving[rows["before"] % len(self._leaving)] = self.transitions.append(rows)

    def draw(self, count: int, random: np.random.Generator) -> Integers:
        """The serial numbers of transitions, drawn uniformly from those that are still whole."""
        serials = range(self.transitions.oldest, self.transitions.written)
        first = serials.start
        if not self._is_whole(first):
            first += bisect_left(serials, True, key=self._is_whole)
        drawn = random.integers(min(first, serials.stop - 1), serials.stop, count)
        drawn[~self._is_whole(drawn)] = serials.stop - 1
        return drawn

    def sample(self, serials: Integers, n_step: int, discount: float) -> Sample:
        """A return stops early at the end of an episode, or at the newest step."""
        first = last = self.transitions[serials]
        returns, discounts = first["reward"].copy(), np.full(len(serials), discount, np.float32)
        for _ in range(1, n_step):
            following = self.following(last)
            going = following >= 0
            serials = np.where(going, following, serials)
            last = self.transitions[serials]
            returns += going * discounts * last["reward"]
            discounts[going] *= discount
        discounts[last["terminated"]] = 0
        before, after = self.observations[first["before"]], self.observations[last["after"]]
        return Sample(before, first["action"], returns, discounts, after)

    def following(self, transitions: Array) -> Integers:
        """The serial number of each one's successor in its episode, or -1."""
        serials = self._leaving[transitions["after"] % len(self._leaving)]
        return np.where(transitions["terminated"], -1, serials)

    def contents(self, observations: Array) -> tuple[Array, list[Array]]:
        """The numbers and the images of rows of `observations`."""
        images = [each.ring[observations[f"image{at}"]] for at, each in enumerate(self._planes)]
        return observations["numbers"], images

    def _serials(self, states: States) -> Integers:
        """States are stored when first seen, and again only if a long stall has outlasted them."""
        serials = states.cache.get("serials")
        if serials is None or serials[0] < self.observations.written - len(self._leaving) // 2:
            serials = states.cache["serials"] = self._append(states)
        return serials

    def _append(self, states: States) -> Integers:
        rows: Array = np.empty(len(states), self.observations.rows.dtype)
        rows["numbers"], images = self._encoder.split(states.observations)
        rows["mask"] = True if states.masks is None or not rows["mask"].size else states.masks
        for at, (planes, image) in enumerate(zip(self._planes, images, strict=True)):
            rows[f"image{at}"] = planes.append(image)
        serials = self.observations.append(rows)
        self._leaving[serials % len(self._leaving)] = -1
        return serials

    def _is_whole(self, serials: Any) -> Any:
        """Whether nothing that these transitions or their successors refer to was overwritten."""
        before = self.transitions.rows["before"][serials % self.transitions.capacity]
        whole = before >= self.observations.oldest
        for at, planes in enumerate(self._planes):
            if planes.ring.oldest:
                used = self.observations[before][f"image{at}"]
                whole &= used.min(axis=-1) >= planes.ring.oldest + planes.window
        return whole


class _Planes:
    """A ring of image planes. One that equals any of the latest `window` is not stored again."""

    def __init__(self, capacity: int, shape: Sequence[int]) -> None:
        self.ring = Ring(capacity, np.dtype((np.uint8, shape)))
        self.window = min(_RECENT_PLANES, capacity // 8)
        self._recent = OrderedDict[bytes, int]()

    def append(self, images: Array) -> Integers:
        """The serial number of each plane, as [row, plane]."""
        planes, recent = images.reshape(-1, *images.shape[2:]), self._recent
        serials, new = [], list[int]()
        for at, key in enumerate(map(np.ndarray.tobytes, planes)):
            if key not in recent:
                recent[key] = self.ring.written + len(new)
                new.append(at)
                if len(recent) > self.window:
                    recent.popitem(last=False)
            serials.append(recent[key])
        self.ring.append(planes[new])
        return np.reshape(serials, images.shape[:2])
