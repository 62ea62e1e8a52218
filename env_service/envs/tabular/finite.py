"""Steps any finite Markov decision process from its table: every gridworld, and every `mdp`."""

from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from env_service.base import BatchedEnv, EnvFactory, RestartingCopies
from env_service.envs.tabular.alias import build_slots, draw
from stepwire.core import limits
from stepwire.core.arrays import Array, Batch, Flags, Integers, index_type
from stepwire.core.description import Description
from stepwire.core.model import Model
from stepwire.core.outcome import TERMINATED, TRUNCATED, Endings, Info, Outcome
from stepwire.errors import LimitError
from stepwire.numerics.compiled import AHEAD, BLOCK, gather, kernel, prefetch, where
from stepwire.numerics.randomness import RngState, new_rng, random_bits

_CACHED = 1 << 18  # words of a table
_LONGEST_PATH = 20_000  # steps


def check_size(transitions: int) -> None:
    if transitions > limits.TRANSITIONS:
        raise LimitError(
            f"this world needs {transitions:,} table entries (states x actions x outcomes), "
            f"and the limit is {limits.TRANSITIONS:,}"
        )


class TabularFactory(EnvFactory):
    """An action that a state does not allow does what the state's first allowed action does."""

    def __init__(self, model: Model, random_starts: bool, **declared: Any) -> None:
        self._model = model
        self.width = int(np.diff(model.bounds).max())
        check_size(model.states * model.actions * self.width)

        # An outcome is one word: from the top, its reward's level, its state, and a terminal bit.
        self.levels = np.unique(model.rewards)
        self.state_bits = max(model.states - 1, 1).bit_length()
        word: Any = np.uint32 if len(self.levels) << self.state_bits + 1 <= 1 << 32 else np.uint64
        outcomes = self.levels.searchsorted(model.rewards).astype(word) << word(self.state_bits)
        outcomes = (outcomes | model.successors) << word(1) | model.terminal
        slots = build_slots(model.bounds, model.probabilities, outcomes, self.width)
        self.masks: Flags | None = None
        if not model.allowed.all():
            self.masks = model.allowed
            states, actions = np.nonzero(~model.allowed)
            stand_ins = model.allowed.argmax(axis=1)[states]
            slots[states * model.actions + actions] = slots[states * model.actions + stand_ins]
        # Sure outcomes need no thresholds. Flattening copies, and NumPy, unlike Numba, puts a large
        # array on huge pages.
        self.slots = (slots[:, 0, 1] if self.width == 1 else slots).flatten()

        chances = model.reachable / model.reachable.sum() if random_starts else model.starts
        starts = np.flatnonzero(chances).astype(np.uint32)
        bounds = np.array([0, len(starts)])
        self.start_slots = build_slots(bounds, chances[starts], starts, len(starts)).ravel()
        self.description = Description(
            spaces.Discrete(model.states),
            spaces.Discrete(model.actions),
            step_seconds=1e-8,
            has_masks=self.masks is not None,
            has_model=True,
            render_modes=["rgb_array", "ansi"],
            independent_copies=True,
            **declared,
        )
        if len(self.levels) <= 256:
            self.description = replace(self.description, reward_levels=self.levels.tolist())

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        return TabularBatch(self, copies, render_mode)

    @abstractmethod
    def picture(self, path: Sequence[int], mode: str) -> Array | str:
        """From the states of an episode so far, which end with the present one."""

    def model(self) -> Model:
        return self._model


class TabularBatch(RestartingCopies):
    def __init__(self, world: TabularFactory, count: int, render_mode: str) -> None:
        super().__init__(count, render_mode)
        self._world, self._actions = world, world.model().actions
        self._rng = new_rng(None)
        self._states = np.zeros(count, index_type(world.model().states))
        self._levels = np.zeros(count, index_type(len(world.levels)))
        self._ages = np.zeros(count, index_type(world.description.time_limit + 1))
        self._path = deque[int](maxlen=_LONGEST_PATH)
        """The first copy's, if it may be drawn."""

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._rng = new_rng(seed)
        self._restart(copies)
        return Outcome([self._states], masks=self._masks(self._states))

    def step(self, actions: Batch) -> Outcome:
        world, states = self._world, self._states
        table = world.slots, world.width, self._actions, world.state_bits
        copies = states, self._levels, self._ages
        reasons = _step(*table, world.description.time_limit, *copies, actions[0], self._rng)
        ended, endings = where(reasons), None
        if self.render_mode:
            self._path.append(int(states[0]))
            self.keep_final_frame(ended)
        if len(ended):
            finals = self._restart(ended)
            endings = Endings(ended, gather(reasons, ended), [finals], self._masks(finals))
        rewards = self._levels if world.description.reward_levels else world.levels[self._levels]
        return Outcome([states], rewards, self._masks(states), endings)

    def render(self) -> Array | str:
        return self._world.picture(self._path, self.render_mode)

    def _restart(self, copies: Integers) -> Integers:
        finals = _restart(self._world.start_slots, copies, self._states, self._ages, self._rng)
        if self.render_mode and 0 in copies[:1]:
            self._path.clear()
            self._path.append(int(self._states[0]))
        return finals

    def _masks(self, states: Integers) -> Flags | None:
        return None if self._world.masks is None else self._world.masks.take(states, axis=0)


@kernel
def _step(
    slots: Integers, width: int, choices: int, state_bits: int, limit: int,
    states: Integers, levels: Integers, ages: Integers, actions: Integers, rng: RngState,
) -> Integers:  # fmt: skip
    """Move each copy on, and give the reason why its episode ended, or 0."""
    reasons = np.empty(len(states), np.uint8)
    for first in range(0, len(states), BLOCK):
        at = slice(first, first + BLOCK)
        if width == 1:
            words = _look_up(slots, choices, states[at], actions[at])
        else:
            words = _transit(slots, width, choices, states[at], actions[at], rng)
        _unpack(words, state_bits, limit, states[at], levels[at], ages[at], reasons[at])
    return reasons


@kernel
def _look_up(outcomes: Integers, choices: int, states: Integers, actions: Integers) -> Integers:
    words = np.empty(len(states), outcomes.dtype)
    for i in range(len(states)):
        words[i] = outcomes[np.uint64(states[i]) * np.uint64(choices) + np.uint64(actions[i])]
    return words


@kernel
def _transit(
    slots: Integers, width: int, choices: int, states: Integers, actions: Integers, rng: RngState
) -> Integers:
    """Draw each copy's outcome. Look-ups have a pass to themselves, so their misses overlap."""
    bits = random_bits(rng, len(states))
    words = np.empty(len(states), slots.dtype)
    for i in range(len(states)):
        if len(slots) > _CACHED:
            later = min(i + AHEAD, len(states) - 1)
            first = np.uint64((np.int64(states[later]) * choices + actions[later]) * width * 3)
            prefetch(slots, first)
            prefetch(slots, first + np.uint64(3 * width - 1))
        pair = np.uint64(states[i]) * np.uint64(choices) + np.uint64(actions[i])
        words[i] = draw(slots, width, pair, bits[i])
    return words


@kernel
def _unpack(
    words: Integers, state_bits: int, limit: int,
    states: Integers, levels: Integers, ages: Integers, reasons: Integers,
) -> None:  # fmt: skip
    for i in range(len(words)):
        states[i] = (np.uint64(words[i]) >> np.uint64(1)) & np.uint64((1 << state_bits) - 1)
        levels[i] = np.uint64(words[i]) >> np.uint64(state_bits + 1)
    for i in range(len(words)):
        ages[i] += limit > 0
        late = np.uint32(ages[i]) >= np.uint32(max(limit, 1))
        reasons[i] = np.uint8(words[i] & np.uint8(TERMINATED)) | late * TRUNCATED


@kernel
def _restart(
    start_slots: Integers, copies: Integers, states: Integers, ages: Integers, rng: RngState
) -> Integers:
    """Start new episodes in these copies, and give the states that they were in."""
    bits = random_bits(rng, len(copies))
    finals = np.empty(len(copies), states.dtype)
    for k, i in enumerate(copies):
        finals[k], ages[i] = states[i], 0
        states[i] = draw(start_slots, len(start_slots) // 3, np.uint64(0), bits[k])
    return finals
