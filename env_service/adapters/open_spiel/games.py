"""OpenSpiel's turn-based games, as `game:NAME`. The other players are part of the environment."""

import math
from functools import cache, partial
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
import pyspiel
from gymnasium import spaces
from pydantic import Field, create_model

from env_service.adapters.gymnasium.examination import examine
from env_service.adapters.gymnasium.factories import GymnasiumFactory
from env_service.adapters.gymnasium.options import FactoryOptions
from env_service.adapters.gymnasium.recipe import Recipe
from env_service.adapters.open_spiel import opponents
from env_service.envs.rendering.canvas import text_picture
from stepwire.core.arrays import Array
from stepwire.core.outcome import MASK_KEY, Info
from stepwire.core.spaces import Space
from stepwire.errors import InvalidInputError

_SAMPLE_GAMES = 30
_MAX_PARAMETER = 100  # boards and decks; a game's memory can grow as a power of these


class GameOptions(FactoryOptions):
    """The options that every game takes."""

    side: Literal["first", "second", "either"] = "first"
    """The learner plays first, second, or either by a coin's toss."""
    opponent: Literal["random", "search", "perfect", "client"] = "random"
    """random; search (Monte Carlo trees); perfect (for small games); or client, who then moves for
    both sides, and whose info says whose turn it is."""
    simulations: Annotated[int, Field(ge=2, le=100_000)] = 100
    """The search's simulations for each move."""
    reward: Literal["win", "outcome", "score"] = "win"
    """win: 1 for a win, else 0. outcome: a loss also costs 1. score: the game's own points."""


@cache
def games() -> dict[str, Any]:
    """The games on offer: those that take turns, have observation tensors, and need no file."""
    return {
        kind.short_name: kind
        for kind in pyspiel.registered_games()
        if kind.dynamics == pyspiel.GameType.Dynamics.SEQUENTIAL
        and kind.chance_mode != pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC
        and kind.default_loadable
        and (kind.provides_observation_tensor or kind.provides_information_state_tensor)
        and "filename" not in kind.parameter_specification
    }


def options_of(name: str) -> type[GameOptions]:
    """A game's options: the common ones, and its own parameters that are not text."""
    fields: dict[str, Any] = {}
    for key, default in games()[name].parameter_specification.items():
        if isinstance(default, bool | int | float) and key not in GameOptions.model_fields:
            most = max(_MAX_PARAMETER, abs(default))
            bounds = Field() if isinstance(default, bool) else Field(ge=min(default, 0), le=most)
            fields[key] = Annotated[type(default), bounds], default
    return create_model("Options", __base__=GameOptions, **fields)


def build(name: str, options: GameOptions) -> GymnasiumFactory:
    parameters = options.model_dump(exclude_unset=True, exclude=set(GameOptions.model_fields))
    try:
        game = pyspiel.load_game(name, parameters)
        encode = ObservationEncoder(game)
    except pyspiel.SpielError as error:
        raise InvalidInputError(f"{name} refuses these options: {error}") from None
    if options.side != "first" and game.num_players() < 2:
        raise InvalidInputError(f"{name} has one player, so its side is first")
    opponent = opponents.make_opponent(game, options.opponent, options.simulations)
    creator = partial(Game, game, encode, opponent, options)
    seconds = 1e-3 if options.opponent == "search" else 2e-5
    limit = options.model_dump(include={"time_limit"}, exclude_unset=True)
    return GymnasiumFactory(examine(Recipe(creator, limit, trusted_seconds=seconds)))


def result_of(state: Any, player: int) -> float:
    """1 for a win, 0 for a draw and -1 for a loss, in a game that is over.

    Among rivals the best return wins, whether partners or others share it, unless all do.
    """
    game, returns = state.get_game(), state.returns()
    own, kind = returns[player], game.get_type()
    if min(returns) < max(returns):
        return 1.0 if own == max(returns) else -1.0
    perfect = math.isclose(own, game.max_utility())
    if len(returns) > 1 and kind.utility != pyspiel.GameType.Utility.IDENTICAL:
        return float(perfect)  # some games of cooperation are listed as general-sum
    if game.min_utility() < 0 < game.max_utility():
        return float(np.sign(own))
    if kind.short_name == "2048":  # it is won by a tile, whatever the score
        perfect = max(state.observation_tensor(player)) >= game.get_parameters()["max_tile"]
    return 1.0 if perfect else -1.0


class ObservationEncoder:
    """Turns a game's state into one player's observation.

    A board of one-hot planes becomes one category a cell, so that a small game fits a table.
    """

    def __init__(self, game: Any) -> None:
        kind = game.get_type()
        needs_recall = (
            opponents.has_hidden_information(game) or not kind.provides_observation_tensor
        )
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
                state.apply_action(opponents.random_move(state, random))
        return samples


class Game(gymnasium.Env[Any, Any]):
    """One player's side of an OpenSpiel game. An illegal move forfeits it."""

    metadata = {"render_modes": ["ansi", "rgb_array"], "stepwire": {"discount": 1.0}}  # noqa: RUF012

    def __init__(
        self,
        game: Any,
        encode: ObservationEncoder,
        opponent: opponents.Opponent | None,
        options: GameOptions,
        render_mode: str | None = None,
    ) -> None:
        self._game, self._encode, self._opponent, self._options = game, encode, opponent, options
        self.observation_space, self.render_mode = encode.space, render_mode
        self.action_space = spaces.Discrete(game.num_distinct_actions())

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        for _ in range(100):  # a game can end before the learner's first turn
            side = self._options.side
            self._player = int(self.np_random.integers(2) if side == "either" else side == "second")
            self._state = self._game.new_initial_state()
            self._let_others_move()
            if not self._state.is_terminal():
                return self._observe()
        raise InvalidInputError("this side never gets a turn")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        state, scored = self._state, self._options.reward == "score"
        result = self._game.min_utility() if scored else -1.0
        if legal := action in state.legal_actions():
            state.apply_action(action)
            self._let_others_move()
            result = 0.0
            if state.is_terminal():
                result = state.returns()[self._player] if scored else result_of(state, self._player)
        observation, info = self._observe()
        reward = max(result, 0.0) if self._options.reward == "win" else result
        if not legal:
            info["illegal"] = True
        return observation, reward, self._state.is_terminal() or not legal, False, info

    def render(self) -> Any:
        board = self._board(self._player)
        return board if self.render_mode == "ansi" else text_picture(board)

    def _let_others_move(self) -> None:
        state = self._state
        while not state.is_terminal() and state.current_player() != self._player:
            policy = opponents.random_move if state.is_chance_node() else self._opponent
            if not policy:
                return
            state.apply_action(policy(state, self.np_random))

    def _observe(self) -> tuple[Any, Info]:
        state, legal = self._state, self._state.legal_actions()
        info: Info = {MASK_KEY: np.zeros(self._game.num_distinct_actions(), np.int8)}
        info[MASK_KEY][legal] = 1
        if not self._opponent:
            mover = state.current_player()
            info["learners_turn"] = mover == self._player
            info["moves"] = {str(move): state.action_to_string(move) for move in legal}
            info["board"] = self._board(mover if mover >= 0 else self._player)
        return self._encode(state, self._player), info

    def _board(self, player: int) -> str:
        if not opponents.has_hidden_information(self._game) or self._state.is_terminal():
            return str(self._state)
        if self._game.get_type().provides_observation_string:
            return self._state.observation_string(player)
        return self._state.information_state_string(player)
