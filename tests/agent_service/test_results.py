"""Ordinary runs whose results could be wrong in silence: scores, and what the defaults learn."""

from collections import Counter
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import agent_service
from agent_service.runs.run import read_curve
from agent_service.runs.score_report import score_lines
from stepwire.errors import EnvironmentFailedError, InvalidInputError, StepwireError
from tests import reference
from tests.helpers import map_file, train, wins_on_the_plane, world
from tests.reference import TAXI

soak = pytest.mark.soak


@pytest.fixture
def learn(stepwire_serve):
    def learn(factory, options=None, **settings):
        at = stepwire_serve({"it": factory})
        return train("it", options, at=at, **{"episodes": None} | settings)

    return learn


def shown(run):
    return "\n".join(score_lines(run.score))


class Long(gymnasium.Env):
    """Ends after `length` steps and pays 1 then, for action 1. With 0, pays at every step."""

    observation_space = action_space = Discrete(2)

    def __init__(self, length=12_000):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return 0, {}

    def step(self, action):
        self.age += 1
        ended = self.age == self.length
        return int(action), float(action) * (ended or not self.length), ended, False, {}


def test_an_episode_that_is_cut_short_gives_no_return(learn):
    run = learn(Long, {"length": 0}, steps=500, gamma=0.9, episodes=1)
    score = run.score
    assert (score["mean_return"], score["cut_short"], score["mean_reward"]) == (None, 1, 1)
    assert score["score"] == pytest.approx(10)  # what was cut is discounted to nothing
    assert "no return, since not every episode ended" in shown(run)
    assert "verdict" not in score


@soak
def test_a_long_episode_within_its_time_limit_is_played_to_its_end(learn):
    score = learn(Long, {"time_limit": 20_000}, steps=2000, episodes=2).score
    assert (score["mean_length"], score["cut_short"]) == (12_000, 0)


def test_a_total_that_has_no_end_is_refused(learn):
    with pytest.raises(InvalidInputError, match="total reward looks unbounded"):
        learn(Long, {"length": 0}, gamma=1, steps=300)


def test_equal_returns_claim_no_certainty(learn):
    run = learn(Long, {"length": 1}, steps=100, copies=25, episodes=99)
    assert (run.score["mean_return"], run.score["interval"]) == (1, None)
    assert "all were equal, but 1 in 33 could differ" in shown(run)


def test_a_score_stands_beside_that_of_random_actions():
    moves, rewards = reference.dense(world("gridworld", layout="4x3").model())
    exact = np.linalg.solve(np.eye(11) - moves.mean(axis=1), rewards.mean(axis=1))[7]
    run = train("gridworld", {"layout": "4x3"}, steps=20_000, episodes=1000)
    assert run.score["random"]["mean_return"] == pytest.approx(exact, abs=0.15)
    assert "\nrandom   mean return -1." in shown(run) and "verdict" not in run.score


def test_a_policy_that_is_no_better_than_random_actions_is_called_so():
    run = train("plane", algorithm="q-learning", features="linear", steps=100, episodes=100)
    assert "verdict  this policy did no better than random actions" in shown(run)


def test_a_run_that_saw_no_reward_says_so():
    options = {"map": map_file("S" + "." * 58 + "G"), "step_reward": 0, "goal_reward": 1}
    run = train("gridworld", options, algorithm="q-learning", steps=100_000, episodes=10)
    assert "verdict  training never saw a reward" in shown(run)


@pytest.mark.parametrize("copies", [1, 3])
def test_scoring_opens_no_more_copies_than_training_did(learn, copies):
    used = set()

    class Counted(Long):
        def step(self, action):
            used.add(self)
            return super().step(action)

    learn(Counted, {"length": 2}, copies=copies, steps=60, callbacks=[lambda *_: used.clear()])
    assert len(used) == copies


@pytest.mark.parametrize(("length", "resets"), [(20, 6), (0, 1)])
def test_scoring_costs_a_device_a_tenth_of_its_training_and_one_reset_an_episode(
    learn, length, resets
):
    calls = Counter()

    class Motor(Long):
        metadata = {"stepwire": {"device": True, "command_timeout": 60}}  # noqa: RUF012

        def reset(self, **keywords):
            calls["reset"] += 1
            return super().reset(**keywords)

        def step(self, action):
            calls["step"] += 1
            return super().step(action)

    run = learn(Motor, {"length": length}, steps=1000, callbacks=[lambda *_: calls.clear()])
    assert calls == {"step": 100, "reset": resets}  # the last episode restarts too
    assert "random" not in run.score


class Glitch(gymnasium.Env):
    """Stay near 0. One reading is 9999. About -2 is in reach, and random actions earn -17."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(3)

    def __init__(self, at=1000):
        self.left = at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.age = self.np_random.uniform(-1, 1), 0
        return np.float32([self.x]), {}

    def step(self, action):
        self.x = float(np.clip(self.x + 0.1 * (action - 1), -2, 2))
        self.age, self.left = self.age + 1, self.left - 1
        seen = self.x if self.left else 9999
        return np.float32([seen]), -abs(self.x), False, self.age >= 30, {}


@pytest.mark.parametrize(
    ("at", "settings"),
    [
        (100, {}),
        pytest.param(1, {}, marks=soak),
        pytest.param(100, {"algorithm": "q-learning", "gamma": 0.8, "steps": 30_000}, marks=soak),
        pytest.param(100, {"features": "linear", "gamma": 0.5}, marks=soak),
    ],
)
def test_one_wild_reading_does_not_ruin_the_features(learn, at, settings):
    run = learn(Glitch, {"at": at}, **{"steps": 10_000, "copies": 10, "episodes": 30} | settings)
    assert run.score["mean_return"] > -4


class Parity(gymnasium.Env):
    """Declares 0 to 3, but shows 0 to 9."""

    action_space = Discrete(2)

    def __init__(self, dtype):
        self.observation_space = Box(0, 3, (1,), dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return self.np_random.integers(10, size=1), 0.0, False, False, {}


@pytest.mark.parametrize(
    ("dtype", "settings"), [(np.int64, {}), (np.int32, {}), (np.float32, {"bins": "4"})]
)
def test_observations_that_a_table_has_no_rows_for_name_their_bounds(learn, dtype, settings):
    with pytest.raises(EnvironmentFailedError, match=r"0 to 3|Box\(0, 3"):
        learn(lambda: Parity(dtype), steps=1000, **settings)


class Price(gymnasium.Env):
    """The best price is half of the one that it shows, and earns 1."""

    observation_space = action_space = Box(0, 1e6, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.highest = self.np_random.choice([5e5, 1e6])
        return np.float32([self.highest]), {}

    def step(self, action):
        share = float(action[0]) / self.highest
        return np.float32([0]), 4 * share * (1 - share), True, False, {}


def test_a_wide_bound_is_still_a_bound(learn):
    run = learn(Price, steps=2000, copies=20, bins="4", episodes=20)
    assert [run.policy([highest])[0] for highest in (5e5, 1e6)] == [2.5e5, 5e5]
    assert run.score["mean_return"] == 1


class LateMask(gymnasium.Env):
    """Action 2 pays most, until a mask forbids it from the fiftieth step on."""

    observation_space, action_space, steps = Discrete(2), Discrete(3), 0

    def reset(self, *, seed=None, options=None):
        return 0, self.info()

    def step(self, action):
        assert action != 2 or self.steps < 50, "a masked action ran"
        self.steps += 1
        return self.steps % 2, float(action), self.steps % 4 == 0, False, self.info()

    def info(self):
        return {"action_mask": np.int8([1, 1, 0])} if self.steps >= 50 else {}


class MaskedPair(Long):
    action_space = MultiDiscrete([3, 2])

    def action_masks(self):
        return np.array([1, 1, 0, 0, 1], bool)

    def step(self, action):
        assert action[0] != 2 and action[1], "a masked action ran"
        return 0, float(action[0]), True, False, {}


@pytest.mark.parametrize(
    "algorithm", ["q-learning", "sarsa", "double-q", "dyna-q", "prioritized-sweeping", "replay"]
)
def test_a_mask_is_obeyed_whenever_it_first_comes(learn, algorithm):
    run = learn(LateMask, algorithm=algorithm, steps=600, copies=2, gamma=0.5, episodes=0)
    assert run.policy(0) == run.policy(1) == 1
    assert agent_service.resume(run, steps=700).status == "finished"


def test_a_mask_binds_each_element_of_an_action(learn):
    run = learn(MaskedPair, steps=100, episodes=5)
    assert run.score["mean_return"] == 1
    assert run.policy(0, mask=[1, 0, 1, 1, 0]).tolist() in ([0, 0], [2, 0])


def test_a_users_algorithm_cannot_send_a_masked_action(learn):
    Path("rash.py").write_text(
        "from agent_service.algorithms import Algorithm\n"
        "class Rash(Algorithm):\n"
        "    def select(self, states): return super().select(states) * 0 + 2\n"
        "    def target(self, step): return step.rewards\n"
    )
    with pytest.raises(StepwireError, match="masked, so it was not sent"):
        learn(LateMask, algorithm="rash:Rash", steps=100)


@soak
def test_softmax_learns_taxi():
    score = train(f"gym:{TAXI}", exploration="softmax", episodes=2000).score
    assert score["mean_return"] == pytest.approx(7.93, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["q-learning", pytest.param("double-q", marks=soak)])
def test_one_update_a_step_learns_on_tiles_with_no_discount(algorithm):
    assert wins_on_the_plane(train("plane", algorithm=algorithm, steps=2_000_000).policy) >= 0.95


@soak
def test_a_larger_budget_does_not_learn_the_plane_worse():
    assert train("plane", steps=5_000_000, episodes=1000).score["mean_return"] > 0.8


def test_copies_that_reach_their_time_limit_together_make_no_spike_in_the_curve():
    options = {"map": map_file("S....G"), "time_limit": 40}
    run = train("gridworld", options, epsilon=1, steps=400_000, copies=2000)
    returns = np.array([point.mean_return for point in read_curve(run.path)])
    assert np.isfinite(returns).sum() > 50
    assert np.nanmax(returns) - np.nanmin(returns) < 2  # the episodes span -5 to -40
