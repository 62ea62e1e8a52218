"""Random actions that last, and so travel further than ones drawn afresh at each step."""

import numpy as np

from agent_service.core.step import States
from stepwire.core.arrays import Array, Flags

_DURATIONS = np.arange(1, 101)
_CHANCES = _DURATIONS**-2.0 / (_DURATIONS**-2.0).sum()
_CUMULATIVE, _MEAN_DURATION = _CHANCES.cumsum(), _CHANCES @ _DURATIONS


class PersistentNoise:
    """Uniform numbers, each held for n steps with a chance in proportion to 1 / n^2 (Dabney,
    Ostrovski and Barreto, 2021).
    """

    def __init__(self, shape: tuple[int, ...], random: np.random.Generator) -> None:
        self._shape, self._random = shape, random
        self._sessions: dict[int, tuple[Array, Array]] = {}

    def draw(self, states: States, epsilon: float) -> tuple[Flags, Array]:
        """Which copies explore, as a share `epsilon` of steps do, and numbers from -1 to 1."""
        if states.session not in self._sessions:
            blank = np.zeros(len(states), int), np.zeros((len(states), *self._shape))
            self._sessions[states.session] = blank
        steps_left, noise = self._sessions[states.session]
        chance = epsilon / (epsilon + _MEAN_DURATION * (1 - epsilon))
        starting = (steps_left <= 0) & (self._random.random(len(states)) < chance)
        if count := np.count_nonzero(starting):
            steps_left[starting] = 1 + _CUMULATIVE.searchsorted(self._random.random(count))
            noise[starting] = self._random.uniform(-1, 1, (count, *self._shape))
        steps_left -= 1
        return steps_left >= 0, noise
