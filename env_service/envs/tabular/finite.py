"""Steps any finite Markov decision process from its table: every gridworld, and every `mdp`."""

from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from env_service.base import AutoresetBatch, BatchedEnv, EnvFactory, describe_built_in
from env_service.envs.tabular.alias import alias_table, draw
from stepwire.core import limits
from stepwire.core.arrays import Array, Batch, Flags, Integers, index_type
from stepwire.core.model import Model
from stepwire.core.outcome import TERMINATED, TRUNCATED, Endings, Info, Outcome
from stepwire.errors import LimitError
from stepwire.numerics.compiled import AHEAD, BLOCK, gather, inlined, kernel, prefetch, where
from stepwire.numerics.randomness import RngState, new_rng, random_bits

_CACHED = 1 << 18  # words; a larger table misses the CPU's cache, so it is prefetched
_MAX_PATH = 20_000  # steps


def check_size(transitions: int) -> None:
    if transitions > limits.TRANSITIONS:
        raise LimitError(
            f"this environment needs {transitions:,} table entries (states x actions x outcomes), "
            f"and the limit is {limits.TRANSITIONS:,}"
        )


class TabularFactory(EnvFactory):
    """A finite MDP, as alias tables. A masked action does what the first allowed action does."""

    def __init__(self, model: Model, random_starts: bool, **described: Any) -> None:
        self._model = model
        self.width = int(np.diff(model.bounds).max())
        check_size(model.states * model.actions * self.width)

        # An outcome is one word: from the top, its reward's level, its state, and a terminal bit.
        self.levels = np.unique(model.rewards)
        self.state_bits = max(model.states - 1, 1).bit_length()
        word: Any = np.uint32 if len(self.levels) << self.state_bits + 1 <= 1 << 32 else np.uint64
        outcomes = self.levels.searchsorted(model.rewards).astype(word) << word(self.state_bits)
        outcomes = (outcomes | model.successors) << word(1) | model.terminal
        table = alias_table(model.bounds, model.probabilities, outcomes, self.width)
        self.masks: Flags | None = None
        if not model.allowed.all():
            self.masks = model.allowed
            states, actions = np.nonzero(~model.allowed)
            substitutes = model.allowed.argmax(axis=1)[states]
            table[states * model.actions + actions] = table[states * model.actions + substitutes]
        # Sure outcomes need no thresholds. Flattening copies, and NumPy, unlike Numba, puts a large
        # array on huge pages.
        self.table = (table[:, 0, 1] if self.width == 1 else table).flatten()

        chances = model.reachable / model.reachable.sum() if random_starts else model.starts
        starts = np.flatnonzero(chances).astype(np.uint32)
        bounds = np.array([0, len(starts)])
        self.start_table = alias_table(bounds, chances[starts], starts, len(starts)).ravel()
        self.description = describe_built_in(
            spaces.Discrete(model.states),
            spaces.Discrete(model.actions),
            step_seconds=1e-8,
            has_masks=self.masks is not None,
            has_model=True,
            render_modes=["rgb_array", "ansi"],
            **described,
        )
        if len(self.levels) <= 256:
            self.description = replace(self.description, reward_levels=self.levels.tolist())

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        return TabularBatch(self, copies, render_mode)

    @abstractmethod
    def render_path(self, path: Sequence[int], mode: str) -> Array | str:
        """A frame, from the states of an episode so far, which end with the present one."""

    def model(self) -> Model:
        return self._model


class TabularBatch(AutoresetBatch):
    """Copies of a finite MDP. Each has a state, a reward level, and its steps this episode."""

    def __init__(self, mdp: TabularFactory, count: int, render_mode: str) -> None:
        super().__init__(count, render_mode)
        self._mdp, self._actions = mdp, mdp.model().actions
        self._rng = new_rng(None)
        self._states = np.zeros(count, index_type(mdp.model().states))
        self._levels = np.zeros(count, index_type(len(mdp.levels)))
        self._elapsed = np.zeros(count, index_type(mdp.description.time_limit + 1))
        self._path = deque[int](maxlen=_MAX_PATH)
        """The first copy's states this episode, kept only for rendering."""

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._rng = new_rng(seed)
        self._restart(copies)
        return Outcome([self._states], masks=self._masks(self._states))

    def step(self, actions: Batch) -> Outcome:
        mdp, states = self._mdp, self._states
        lookup = mdp.table, mdp.width, self._actions, mdp.state_bits
        copies = states, self._levels, self._elapsed
        reasons = _step(*lookup, mdp.description.time_limit, *copies, actions[0], self._rng)
        ended, endings = where(reasons), None
        if self.render_mode:
            self._path.append(int(states[0]))
            self.keep_final_frame(ended)
        if len(ended):
            finals = self._restart(ended)
            endings = Endings(ended, gather(reasons, ended), [finals], self._masks(finals))
        rewards = self._levels if mdp.description.reward_levels else mdp.levels[self._levels]
        return Outcome([states], rewards, self._masks(states), endings)

    def render(self) -> Array | str:
        return self._mdp.render_path(self._path, self.render_mode)

    def _restart(self, copies: Integers) -> Integers:
        finals = _restart(self._mdp.start_table, copies, self._states, self._elapsed, self._rng)
        if self.render_mode and 0 in copies[:1]:
            self._path.clear()
            self._path.append(int(self._states[0]))
        return finals

    def _masks(self, states: Integers) -> Flags | None:
        return None if self._mdp.masks is None else self._mdp.masks.take(states, axis=0)


@kernel
def _step(
    table: Integers, width: int, n_actions: int, state_bits: int, limit: int,
    states: Integers, levels: Integers, elapsed: Integers, actions: Integers, rng: RngState,
) -> Integers:  # fmt: skip
    """Move each copy on, and give the reason why its episode ended, or 0."""
    reasons = np.empty(len(states), np.uint8)
    for first in range(0, len(states), BLOCK):
        at = slice(first, first + BLOCK)
        words = _draw_outcomes(table, width, n_actions, states[at], actions[at], rng)
        _unpack(words, state_bits, limit, states[at], levels[at], elapsed[at], reasons[at])
    return reasons


@inlined
def _pair(state: int, action: int, n_actions: int) -> np.uint64:
    """The table's row for a state and an action."""
    return np.uint64(state) * np.uint64(n_actions) + np.uint64(action)


@kernel
def _draw_outcomes(
    table: Integers, width: int, n_actions: int, states: Integers, actions: Integers, rng: RngState
) -> Integers:
    """Each copy's outcome word. Look-ups have a pass to themselves, so cache misses overlap."""
    words = np.empty(len(states), table.dtype)
    if width == 1:
        for i in range(len(states)):
            words[i] = table[_pair(states[i], actions[i], n_actions)]
        return words
    bits = random_bits(rng, len(states))
    for i in range(len(states)):
        if len(table) > _CACHED:
            later = min(i + AHEAD, len(states) - 1)
            first = _pair(states[later], actions[later], n_actions) * np.uint64(3 * width)
            prefetch(table, first)
            prefetch(table, first + np.uint64(3 * width - 1))
        words[i] = draw(table, width, _pair(states[i], actions[i], n_actions), bits[i])
    return words


@kernel
def _unpack(
    words: Integers, state_bits: int, limit: int,
    states: Integers, levels: Integers, elapsed: Integers, reasons: Integers,
) -> None:  # fmt: skip
    for i in range(len(words)):
        states[i] = (np.uint64(words[i]) >> np.uint64(1)) & np.uint64((1 << state_bits) - 1)
        levels[i] = np.uint64(words[i]) >> np.uint64(state_bits + 1)
    for i in range(len(words)):
        elapsed[i] += limit > 0
        late = np.uint32(elapsed[i]) >= np.uint32(max(limit, 1))
        reasons[i] = np.uint8(words[i] & np.uint8(TERMINATED)) | late * TRUNCATED


@kernel
def _restart(
    start_table: Integers, copies: Integers, states: Integers, elapsed: Integers, rng: RngState
) -> Integers:
    """Start new episodes in these copies, and give the states that they were in."""
    bits = random_bits(rng, len(copies))
    finals = np.empty(len(copies), states.dtype)
    for k, i in enumerate(copies):
        finals[k], elapsed[i] = states[i], 0
        states[i] = draw(start_table, len(start_table) // 3, np.uint64(0), bits[k])
    return finals
