"""The other players in a game. Each draws from the environment's random stream."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyspiel

from stepwire.errors import InvalidInputError, LimitError

Opponent = Callable[[Any, np.random.Generator], int]

_MAX_POSITIONS = 200_000
_MAX_DEPTH = 200  # moves


def make_opponent(game: Any, kind: str, simulations: int) -> Opponent | None:
    """The opponent of this kind, or None where the client moves for it."""
    if kind in ("client", "random"):
        return random_move if kind == "random" else None
    if has_hidden_information(game):
        raise InvalidInputError(f"opponent={kind} would see what this game hides; use random")
    return _mcts_opponent(game, simulations) if kind == "search" else _perfect_opponent(game)


def has_hidden_information(game: Any) -> bool:
    return game.get_type().information != pyspiel.GameType.Information.PERFECT_INFORMATION


def random_move(state: Any, random: np.random.Generator) -> int:
    """A uniformly random legal move or, at a chance node, an outcome by its probability."""
    if state.is_chance_node():
        moves, odds = zip(*state.chance_outcomes(), strict=True)
        return moves[np.searchsorted(np.cumsum(odds[:-1]), random.random())]
    moves = state.legal_actions()
    return moves[int(random.random() * len(moves))]


def _mcts_opponent(game: Any, simulations: int) -> Opponent:
    """Monte Carlo tree search with UCT (Kocsis and Szepesvari, 2006) and random rollouts."""

    def play(state: Any, random: np.random.Generator) -> int:
        seed = int(random.integers(1 << 31))
        evaluator = pyspiel.RandomRolloutEvaluator(1, seed)
        bot = pyspiel.MCTSBot(game, evaluator, 2.0, simulations, 100, True, seed, False)
        return bot.step(state)

    return play


def _perfect_opponent(game: Any) -> Opponent:
    """Solves the whole game once by backward induction, and then takes any best move."""
    known: dict[tuple[str, int], np.ndarray] = {}

    def returns(state: Any) -> np.ndarray:
        if state.is_terminal():
            return np.array(state.returns())
        if (key := (str(state), state.current_player())) not in known:
            if len(known) > _MAX_POSITIONS or state.move_number() > _MAX_DEPTH:
                raise LimitError("this game is too large to play perfectly; use opponent=search")
            if state.is_chance_node():
                weighted = [p * returns(state.child(move)) for move, p in state.chance_outcomes()]
                known[key] = np.sum(weighted, axis=0)
            else:
                after = (returns(state.child(move)) for move in state.legal_actions())
                known[key] = max(after, key=lambda each: each[key[1]])
        return known[key]

    def play(state: Any, random: np.random.Generator) -> int:
        moves = np.array(state.legal_actions())
        values = np.array([returns(state.child(move))[state.current_player()] for move in moves])
        return int(random.choice(moves[values == values.max()]))

    returns(game.new_initial_state())
    return play
