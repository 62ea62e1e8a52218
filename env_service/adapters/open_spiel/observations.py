"""What a player of an OpenSpiel game may know, as an observation."""

from typing import Any

import numpy as np
from gymnasium import spaces

from env_service.adapters.open_spiel.opponents import has_hidden_information, random_move
from stepwire.core.arrays import Array
from stepwire.core.spaces import Space

_SAMPLE_GAMES = 30


class ObservationEncoder:
    """Turns a game's state into one player's observation.

    A board of one-hot planes becomes one category a cell, so that a small game fits a table.
    """

    def __init__(self, game: Any) -> None:
        kind = game.get_type()
        needs_recall = has_hidden_information(game) or not kind.provides_observation_tensor
        recalls = needs_recall and kind.provides_information_state_tensor
        self._tensor = "information_state_tensor" if recalls else "observation_tensor"
        shape = getattr(game, f"{self._tensor}_shape")()
        self._planes, size = 0, int(np.prod(shape))
        self.space: Space = spaces.Box(-np.inf, np.inf, (size,), np.float32)
        if len(shape) > 1:
            boards = np.reshape(self._samples(game), (-1, shape[0], size // shape[0]))
            if np.isin(boards, (0, 1)).all() and (boards.sum(axis=1) == 1).all():
                self._planes = shape[0]
                self.space = spaces.MultiDiscrete(np.full(size // shape[0], shape[0]))

    def __call__(self, state: Any, player: int) -> Array:
        numbers = np.array(getattr(state, self._tensor)(player), np.float32)
        return numbers.reshape(self._planes, -1).argmax(axis=0) if self._planes else numbers

    def _samples(self, game: Any) -> list[Array]:
        random, samples = np.random.default_rng(0), list[Array]()
        for _ in range(_SAMPLE_GAMES):
            state = game.new_initial_state()
            while not state.is_terminal() and len(samples) < 50 * _SAMPLE_GAMES:
                if not state.is_chance_node():
                    samples.append(self(state, state.current_player()))
                state.apply_action(random_move(state, random))
        return samples
