"""Tile coding with hashing (Sutton and Barto, section 9.5.4).

Each tiling covers a few of the numbers, at a coarseness of its own, so the same recipe serves two
numbers or fifty. Tiles are hashed, so they go on past any bounds: a range only sets their size.
An infinite reading falls in a tile of its own.
"""

import numpy as np

from agent_service.core.inputs import Inputs
from agent_service.core.memory import check_fits
from agent_service.core.outliers import Fences
from agent_service.core.policy import Arrays
from agent_service.core.step import States
from agent_service.linear.features.base import Features
from stepwire.core.arrays import Array, Batch, Floats, Integers
from stepwire.numerics.compiled import kernel

_NUMBERS_EACH = 4
_COARSEST, _FINEST = 2, 12  # tiles across a range
_SLOT_BITS, _FEWEST_BITS = 12, 6
_ROOMY = 1 << 23  # weights; with very many actions, tilings get fewer slots to stay near this
_OUTGROWN = 1.5  # tiles are cut again when the range seen is this many times theirs
_WIDEST_TRUSTED = 1e6  # wider bounds are often a guess, and what is seen is a safer range
_MIXERS = np.array([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F], np.uint32)


class Tiles(Features):
    """A number's range is what has been seen, outliers aside. Tiles are cut again as it grows.

    Cutting again loses the weights. With `trust_bounds`, for learners that cannot win them back
    from stored experience, a number that has sensible bounds takes those as its range.
    """

    step_share = 0.2  # larger steps are noisy, and max Q(s', .) turns noise into ever higher values

    def __init__(
        self, inputs: Inputs, actions: int, tilings: int, seed: int, trust_bounds: bool
    ) -> None:
        self._inputs = inputs
        affordable = (_ROOMY // (tilings * actions)).bit_length() - 1
        self._bits = max(min(affordable, _SLOT_BITS), _FEWEST_BITS)
        self.size = tilings << self._bits
        check_fits(self.size, actions)
        random, each = np.random.default_rng(seed), min(inputs.size, _NUMBERS_EACH)
        # By place and then tiling: which number it reads, its tiles across the range, its shift.
        picks = [random.choice(inputs.size, each, replace=False) for _ in range(tilings)]
        self._picks = np.array(picks, np.uint32).T.copy()
        self._across = _COARSEST * (_FINEST / _COARSEST) ** random.random((each, tilings))
        self._shifts = random.random((each, tilings))
        sensible = inputs.high / 2 - inputs.low / 2 < _WIDEST_TRUSTED / 2
        known = inputs.categorical | (sensible & trust_bounds)
        self._seen = np.where(known, [inputs.low, inputs.high], [[np.inf], [-np.inf]])
        self._range = np.where(known, self._seen, 0.0)
        self._watched, self._watching, self._fences = ~known, not known.all(), Fences(inputs.whole)
        self._cut()

    def encode(self, observations: Batch) -> Array:
        numbers = self._inputs.numbers(observations)
        return _hash(numbers, self._picks, self._scales, self._offsets, self._bits)

    def observe(self, states: States, may_change: bool) -> None:
        if not self._watching:
            return
        numbers, fences = self._inputs.numbers(states.observations), self._fences
        spoiled = fences.add(numbers) and self._drop_outliers()
        outgrown = _widen(self._seen, self._range, fences.limits, numbers) or spoiled
        if outgrown and may_change:
            self._range[:] = np.where(np.isfinite(self._seen), self._seen, 0)
            self._cut()
            self.version += 1

    def arrays(self) -> dict[str, Array]:
        names = "picks", "across", "shifts", "seen", "range"
        return {name: getattr(self, f"_{name}") for name in names}

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        if self._picks.max() >= self._inputs.size:
            raise ValueError("a tiling reads a number that the observation does not have")
        self._cut()

    def _drop_outliers(self) -> bool:
        """Forget those that came before there were fences, and say if tiles were cut for any."""
        low, high = self._fences.limits
        outlying = ((self._seen < low) | (self._seen > high)) & self._watched
        self._seen[outlying] = self._fences.usual[outlying]
        return bool((outlying & ((self._range < low) | (self._range > high))).any())

    def _cut(self) -> None:
        low, high = self._range[:, self._picks]
        categorical = self._inputs.categorical[self._picks]
        self._scales = np.where(categorical, 1, self._across / np.where(high > low, high - low, 1))
        self._offsets = self._shifts - low * self._scales


@kernel
def _hash(numbers: Array, picks: Integers, scales: Floats, offsets: Floats, bits: int) -> Array:
    """Each tiling has slots of its own, so no two features of one state share a weight."""
    places, tilings = picks.shape
    encoded = np.zeros((len(numbers), tilings), np.uint32)
    for i in range(len(numbers)):
        row, keys = numbers[i], encoded[i]
        for place in range(places):
            for t in range(tilings):
                tile = np.floor(row[picks[place, t]] * scales[place, t] + offsets[place, t])
                key = np.uint32((keys[t] + np.int32(min(max(tile, -2e9), 2e9))) * _MIXERS[place])
                keys[t] = key ^ (key >> np.uint32(15))
        for t in range(tilings):
            keys[t] = t << bits | np.uint32(keys[t] * _MIXERS[0]) >> (32 - bits)
    return encoded


@kernel
def _widen(seen: Floats, cut_for: Floats, fences: Floats, numbers: Array) -> bool:
    outgrown = False
    for d in range(numbers.shape[1]):
        for i in range(len(numbers)):
            x = numbers[i, d]
            if x >= fences[0, d] and x <= fences[1, d] and np.isfinite(x):
                seen[0, d], seen[1, d] = min(seen[0, d], x), max(seen[1, d], x)
        outgrown |= not seen[1, d] - seen[0, d] <= _OUTGROWN * (cut_for[1, d] - cut_for[0, d])
    return outgrown
