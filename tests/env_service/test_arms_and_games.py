"""The MuJoCo worlds and OpenSpiel's games."""

import sys
from itertools import product

import numpy as np
import pyspiel
import pytest

import stepwire
from env_service.registry import Registry
from stepwire.errors import InvalidInputError, LimitError, NotFoundError, NotReadyError
from tests.helpers import train, world
from tests.processes import stepwire as command

soak = pytest.mark.soak


def success(task, choose, episodes):
    arms, going, wins = task.open(episodes, False), np.ones(episodes, bool), 0
    starts = arms.reset(0, {}).observations[0]
    assert len(np.unique(starts, axis=0)) == episodes
    while going.any():
        outcome = arms.step([np.asarray(choose(episodes), np.uint8)])
        wins += (outcome.rewards * going).sum()
        going[outcome.endings.copies if outcome.endings else []] = False
    arms.close()
    return wins / episodes


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pancake", "throw"])
def test_neither_chance_nor_any_constant_action_succeeds(name):
    task, random = world(name), np.random.default_rng(0)
    counts = task.description.action_space.nvec
    assert success(task, lambda n: random.integers(counts, size=(n, len(counts))), 1000) < 0.1
    for action in product(*map(range, counts)):
        assert success(task, lambda n, action=action: [action] * n, 100) < 0.1


@soak
@pytest.mark.parametrize(
    ("name", "options"), [("pancake", {}), ("throw", {}), ("throw", {"target": 1.3})]
)
def test_the_arms_are_learned(address, name, options):
    assert train(name, options, at=address, episodes=500).score["mean_return"] >= 0.8


def test_a_released_ball_falls_as_newton_says():
    with stepwire.make("throw") as env:
        start, _ = env.reset(seed=0)
        after = env.step([1, 1, 1])[0]
    assert after[[2, 7, 8]] == pytest.approx([start[2], -0.981, 0], abs=1e-4)
    assert start[3] - after[3] == pytest.approx(9.81 * 0.1**2 / 2, rel=0.06)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("game:chess", "pyspiel", "open-spiel"), ("throw", "mujoco", "mujoco")],
)
def test_a_missing_extra_names_its_install_command(monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    for own in "throw", "arm":
        monkeypatch.delitem(sys.modules, f"env_service.envs.arms.{own}", raising=False)
    with pytest.raises(NotReadyError, match=rf"pip install 'stepwire\[{extra}\]'"):
        Registry({}).world(name, {})


def results(policy, state):
    """The chances of a win and of a loss against a random opponent, by walking the whole tree."""
    if state.is_terminal():
        return np.array([state.returns()[0] > 0, state.returns()[0] < 0], float)
    if state.current_player():
        return np.mean(
            [results(policy, state.child(move)) for move in state.legal_actions()], axis=0
        )
    board = np.reshape(state.observation_tensor(0), (3, 9)).argmax(axis=0)
    move = policy(board, state.legal_actions_mask())
    assert move in state.legal_actions()
    return results(policy, state.child(move))


@soak
@pytest.mark.parametrize("reward", ["win", "outcome"])
def test_tic_tac_toe_is_learned(reward):
    run = train("game:tic_tac_toe", {"reward": reward}, out="run")
    wins, losses = results(run.policy, pyspiel.load_game("tic_tac_toe").new_initial_state())
    assert 0.99 <= wins <= 0.99480
    assert reward == "win" or losses == 0  # against every opponent, and so against a perfect one
    moves = "nonsense\n" + "\n".join("012345678" * 5)
    played = command("show", "run", "--play", input=moves).stdout
    assert "'nonsense' is not one of those moves" in played
    assert played.endswith(("The policy wins.\n", "A draw.\n"))


@soak
def test_connect_four_beats_chance():
    assert train("game:connect_four", episodes=1000).score["mean_return"] > 0.9  # chance wins 0.56


@pytest.mark.parametrize(("opponent", "most"), [("perfect", 0), ("search", 0.1)])
@pytest.mark.parametrize("side", ["first", "second"])
def test_strong_opponents_beat_chance_from_either_side(address, opponent, side, most):
    rewards = []
    with stepwire.make("game:tic_tac_toe", at=address, opponent=opponent, side=side) as env:
        env.action_space.seed(0)
        for seed in range(40):
            (board, info), over = env.reset(seed=seed), False
            assert np.count_nonzero(board) == (side == "second")
            while not over:
                _, reward, over, _, info = env.step(env.action_space.sample(info["action_mask"]))
            rewards.append(reward)
    assert np.mean(rewards) <= most


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kuhn_poker", "pig", "breakthrough", "2048"])
def test_games_with_chance_secrets_or_one_player_run(name):
    assert train(f"game:{name}", steps=300).steps == 300


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("efg_game", {"filename": "/etc/hosts"}, NotFoundError),
        ("tic_tac_toe(filename=x)", {}, NotFoundError),
        ("hex", {"board_size": 10**6}, InvalidInputError),
        ("kuhn_poker", {"opponent": "search"}, InvalidInputError),
        pytest.param("connect_four", {"opponent": "perfect"}, LimitError, marks=soak),
    ],
)
def test_what_a_game_cannot_take_is_refused(name, options, error):
    with pytest.raises(error):
        world(f"game:{name}", **options)


def random_games(at, name, count, **options):
    """The last reward of each game."""
    with stepwire.make(f"game:{name}", at=at, **options) as env:
        env.action_space.seed(0)
        for seed in range(count):
            (_, info), over = env.reset(seed=seed), False
            while not over:
                _, reward, over, _, info = env.step(env.action_space.sample(info["action_mask"]))
            yield reward


@pytest.mark.parametrize("name", ["hearts", "oh_hell", "crazy_eights", "euchre", "dou_dizhu"])
def test_the_best_return_wins(name):
    batch, results = world(f"game:{name}", reward="outcome").open(1, False), set()
    random = np.random.default_rng(0)
    for seed in range(25):
        outcome = batch.reset(seed, {})
        state = batch.envs[0]._state
        while not outcome.endings:
            outcome = batch.step([random.choice(np.flatnonzero(outcome.masks[0]), 1)])
        own, *others = state.returns()
        assert outcome.rewards[0] == (-1 if own < max(others) else own > min(others))
        results.add(outcome.rewards[0])
    assert results >= {-1, 1}


@pytest.mark.parametrize(
    ("name", "options", "rewards"),
    [
        ("2048", {}, {0}),
        ("2048", {"max_tile": 16}, {1}),
        ("solitaire", {}, {0}),
        ("blackjack", {"reward": "outcome"}, {-1, 0, 1}),
        ("lewis_signaling", {}, {0, 1}),
    ],
)
def test_a_game_with_no_rival_is_won_by_its_own_goal(address, name, options, rewards):
    count = 3 if len(rewards) == 1 else 60
    assert set(random_games(address, name, count, **options)) == rewards


def test_a_game_can_pay_its_own_points(address):
    assert set(random_games(address, "tiny_hanabi", 100, reward="score")) == {0, 4, 8, 10}
