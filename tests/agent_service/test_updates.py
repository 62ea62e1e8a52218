"""Each algorithm's update, on numbers that can be checked by hand."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from agent_service.config import defaults
from agent_service.config.registry import find_algorithm
from agent_service.config.settings import Settings, read_files
from agent_service.core.step import States, Step
from agent_service.linear import priority_queue
from stepwire.core.description import Description
from stepwire.core.outcome import INTERRUPTED, TERMINATED, TRUNCATED, Endings, Overrides
from stepwire.numerics.lookup import Lookup

TABLE = Description(spaces.Discrete(3), spaces.Discrete(2))
PLANE = Description(spaces.Box(-9, 9, (3,), np.float64), spaces.Discrete(2), time_limit=1)


def learner(algorithm="q-learning", weights=None, description=TABLE, **settings):
    given = Settings(algorithm=algorithm, **{"copies": 1, "steps": 100, "gamma": 0.5} | settings)
    problem = given.problem(description)
    it = find_algorithm(algorithm)(problem, defaults.complete(given, problem), read_files(given))
    if weights is not None:
        it.values.weights[:] = weights
    return it


def states(observations, masks=None):
    array = np.array(observations)
    masks = None if masks is None else np.array(masks, bool)
    return States([array.astype(np.uint8) if array.dtype.kind == "i" else array], masks)


def learn(it, state, action, reward, after, reason=0, masks=None, applied=None):
    """One step of one copy, or of several if given lists. An ended episode restarts in state 0."""
    rewards = np.atleast_1d(reward).astype(float)
    state, action, after = (x if isinstance(x, list) else [x] for x in (state, action, after))
    following = states(np.zeros_like(after) if reason else after, masks)
    if reason:
        copies = np.arange(len(after), dtype=np.uint32)
        reasons = np.full(len(after), reason, np.uint8)
        following = replace(following, endings=Endings(copies, reasons, states(after).observations))
    if applied is not None:
        following = replace(following, overrides=Overrides(np.array([0]), [np.array([applied])]))
    return update(it, states(state), np.array(action, np.uint8), rewards, following)


def update(it, before, actions, rewards, following):
    it.observe(Step.of(before, [actions], Lookup(rewards), following))
    it.update()
    return it.policy_arrays()["weights"]


def test_the_worked_update():
    it = learner(weights=[[4.2, 0], [0.6, -1], [0, 0]], alpha=0.5, gamma=1)
    assert learn(it, 0, 0, -0.04, 1)[0, 0] == pytest.approx(2.38, abs=1e-12)


Q = [[1, 0], [4, 8], [0, 0]]


@pytest.mark.parametrize(
    ("how", "row"),
    [
        ({}, [3.5, 0]),  # 1 + (2 + 8/2 - 1) / 2
        ({"reason": TERMINATED}, [1.5, 0]),
        ({"reason": TRUNCATED}, [3.5, 0]),
        ({"reason": TERMINATED | TRUNCATED}, [1.5, 0]),
        ({"reason": INTERRUPTED}, [1, 0]),
        ({"masks": [[1, 0]]}, [2.5, 0]),
        ({"applied": 1}, [1, 3]),
    ],
)
def test_q_learning_by_how_the_step_ended(how, row):
    assert learn(learner(weights=Q, alpha=0.5), 0, 0, 2, 1, **how)[0].tolist() == row


def test_copies_that_share_a_weight_move_it_by_their_mean():
    it = learner(weights=Q, alpha=0.5, copies=4)
    assert learn(it, [0] * 4, [0] * 4, [2, 2, 4, 4], [1, 1, 2, 2])[0, 0] == 1 + (5 - 1) / 2


def test_the_default_step_size_decays_only_when_errors_change_sign():
    it = learner()
    values = [learn(it, 0, 0, reward, 2, TERMINATED)[0, 0] for reward in (1, 2, 0, 9)]
    assert values == pytest.approx([1, 2, 0, 9 * 8 / 9])


LARGE = Description(spaces.Discrete(300_000), spaces.Discrete(2))


def feature_matrix(it, states):
    """f(s) for each copy, as a sparse matrix."""
    encoded, shape = it.features.of(states), (len(states), it.features.size)
    if encoded.dtype.kind == "f":
        return sparse.csr_array(encoded.astype(float))
    indices = encoded.reshape(len(states), -1).astype(int)
    rows, width = np.indices(indices.shape)[0], indices.shape[1]
    return sparse.csr_array(
        (np.full(rows.size, width**-0.5), (rows.ravel(), indices.ravel())), shape
    )


def check_the_rule(description, copies, seed, alpha, **settings):
    """Three updates, beside the rule in plain NumPy. Each weight moves by the mean of its terms."""
    random, space = np.random.default_rng(seed), description.observation_space
    it = learner("sarsa", description=description, copies=copies, alpha=alpha, **settings)
    it.target = lambda step: step.backup(it.values.of(step.after).best())
    it.values.weights[:] = w = random.normal(size=it.values.weights.shape)
    sign_changes, last_sign = np.zeros((2, *w.shape))

    def draw():
        if space.shape:
            return States([random.uniform(-1, 1, (copies, *space.shape))])
        pool = np.random.default_rng(seed).integers(space.n, size=copies, dtype=np.uint32)
        return States([random.choice(pool, copies)])  # so that many copies share a state

    for _ in range(3):
        before, after, rewards = draw(), draw(), random.normal(size=copies)
        actions = random.integers(2, size=copies, dtype=np.uint8)
        reasons = random.choice(np.uint8([0, 0, TERMINATED, TRUNCATED, INTERRUPTED]), copies)
        ended = np.flatnonzero(reasons).astype(np.uint32)
        endings = Endings(ended, reasons[ended], [after.observations[0][ended]])
        learned = update(it, before, actions, rewards, States(after.observations, endings=endings))

        f, taken = (
            feature_matrix(it, before),
            np.eye(2)[actions] * (reasons != INTERRUPTED)[:, None],
        )
        targets = rewards + 0.5 * (feature_matrix(it, after) @ w).max(1) * (reasons != TERMINATED)
        totals, counts = f.T @ (taken * (targets[:, None] - f @ w)), (f != 0).T @ taken
        kesten = it.features.largest_step / (1 + sign_changes / (8 * counts.clip(1)))
        w = w + (alpha or kesten) * totals / counts.clip(1)
        sign_changes += counts * (totals * last_sign < 0)
        last_sign = np.where(totals, np.sign(totals), last_sign)
        np.testing.assert_allclose(learned, w, atol=1e-9)


@given(
    st.sampled_from([(TABLE, "table"), (PLANE, "bins"), (PLANE, "linear"), (PLANE, "tiles")]),
    st.integers(1, 300),
    st.integers(0, 1000),
    st.none() | st.floats(0.01, 1),
)
def test_every_update_follows_the_one_rule(kind, copies, seed, alpha):
    check_the_rule(kind[0], copies, seed, alpha, features=kind[1], tilings=4)


@pytest.mark.parametrize("alpha", [None, 0.5])
@pytest.mark.parametrize("copies", [1, 32_767, 32_768, 100_001])
@pytest.mark.parametrize("description", [TABLE, LARGE], ids=["small", "large"])
def test_the_rule_is_the_same_at_every_size(description, copies, alpha):
    check_the_rule(description, copies, 0, alpha)


def test_copies_scattered_over_a_large_table_choose_and_explore_as_others_do():
    q = np.random.default_rng(0).normal(size=(300_000, 2))
    it, rows = learner(weights=q, description=LARGE, epsilon=0.5), np.arange(200_000, dtype="u4")
    strayed = (it.select(States([rows])) != q[rows].argmax(axis=1)).reshape(2, -1)
    assert strayed.mean(axis=1) == pytest.approx([0.25, 0.25], abs=0.01)
    assert strayed.all(axis=0).mean() == pytest.approx(0.25**2, abs=0.01)  # independently


def test_the_linear_form():
    weights = [[1, 0], [1, 0], [0, 0], [0, 2]]  # Q_0 = 1 + x, and Q_1 = 2 * heading
    it = learner(weights=weights, description=PLANE, features="linear", alpha=0.1)
    # Q_0(1, 2, 3) = 2, and the target is 1 + max(1, 8) / 2 = 5.
    learned = learn(it, [[1.0, 2, 3]], 0, 1, [[0.0, 0, 4]])
    assert learned[:, 0] == pytest.approx([1.3, 1.3, 0.6, 0.9])
    assert learned[:, 1].tolist() == [0, 0, 0, 2]


def test_tiles_move_a_value_by_alpha_of_its_error():
    it = learner(description=PLANE, features="tiles", alpha=0.25, initial="1")
    learn(it, [[1.0, 2, 3]], 1, 5, [[0.0, 0, 0]], TERMINATED)
    assert it.values.of(states([[1.0, 2, 3]])).table[0] == pytest.approx([1, 2])


def test_sarsa_learns_from_the_action_that_it_then_takes():
    taken = set()
    for seed in range(12):
        it = learner("sarsa", Q, alpha=0.5, epsilon=1, seed=seed)
        following = states([1])
        update(it, states([0]), np.zeros(1, np.uint8), np.array([2.0]), following)
        taken.add((it.select(following)[0], it.values.weights[0, 0]))
    assert taken == {(0, 2.5), (1, 3.5)}


def test_expected_sarsa():
    it = learner("expected-sarsa", Q, alpha=0.5, epsilon=0.5)
    assert learn(it, 0, 0, 2, 1)[0, 0] == 1 + (2 + (0.25 * 4 + 0.75 * 8) / 2 - 1) / 2


def test_double_q_values_one_estimates_choice_by_the_other():
    results = set()
    for seed in range(12):
        it = learner("double-q", Q, alpha=1, seed=seed)
        it.other.weights[:] = [[0, 0], [6, 2], [0, 0]]
        learn(it, 0, 0, 2, 1)
        results.add((it.values.weights[0, 0], it.other.weights[0, 0]))
    assert results == {(2 + 2 / 2, 0), (1, 2 + 4 / 2)}


@pytest.mark.parametrize(("action", "first"), [(0, 0.5 * 0.25 * 8), (1, 0)])
def test_q_lambda_passes_an_error_back_unless_the_action_explored(action, first):
    it = learner("q-lambda", [[0, 0], [0, -1], [0, 0]], alpha=0.5, lambda_=0.5)
    learn(it, 0, 0, 0, 1)
    assert learn(it, 1, action, 8, 2, TERMINATED)[0, 0] == first
    assert learn(it, 2, 0, 100, 2, TERMINATED)[0, 0] == first  # a new episode has no trace


def test_sarsa_lambda_accumulates_a_trace_through_an_exploring_action():
    it = learner("sarsa-lambda", [[0, 0], [0, -1], [0, 0]], alpha=0.5, lambda_=0.5, epsilon=0)
    learn(it, 0, 0, 0, 0)
    learn(it, 0, 0, 0, 1)
    learned = learn(it, 1, 1, 7, 2, TERMINATED)
    assert (learned[0, 0], learned[1, 1]) == (0.5 * 8 * (0.25 + 0.0625), 3)


def test_dyna_q_repeats_the_update_from_its_model():
    it = learner("dyna-q", alpha=0.5, planning=5)
    assert learn(it, 0, 0, 8, 2, TERMINATED)[0, 0] == 6  # 4 from the real step, then halfway again


def test_prioritized_sweeping_carries_a_reward_back_by_the_counted_chances():
    it = learner("prioritized-sweeping")
    for after in 1, 1, 1, 2:
        learn(it, 0, 0, 1, after)
    learned = learn(it, 1, 1, 8, 2, TERMINATED)
    assert (learned[1, 1], learned[0, 0]) == (8, 1 + 0.5 * 0.75 * 8)


def test_replay_settles_on_the_returns_with_a_doubled_action_gap():
    it = learner("replay", alpha=0.5, planning=20_000, lambda_=0)
    learn(it, 0, 0, 1, 1)
    learn(it, 1, 0, 8, 2, TERMINATED)
    learned = learn(it, 1, 1, 6, 2, TERMINATED)
    assert learned[:2] == pytest.approx(np.array([[1 + 8 / 2, 0], [8, 8 - 2 * 2]]))


def test_replay_learns_from_the_step_at_which_an_episode_times_out():
    it = learner("replay", [[0, 0], [4, 8], [0, 0]], alpha=0.5, planning=20_000)
    assert learn(it, 0, 0, 2, 1, TRUNCATED)[0, 0] == pytest.approx(2 + 8 / 2)


def test_replay_mixes_the_real_return_in_by_lambda():
    it = learner("replay", alpha=0.5, planning=20_000, lambda_=0.25)
    learn(it, 1, 0, 8, 2, TERMINATED)
    learn(it, 0, 0, 1, 1)
    learned = learn(it, 1, 1, 6, 2, TERMINATED)
    assert learned[0, 0] == pytest.approx(1 + (0.75 * 8 + 0.25 * 6) / 2)


def test_td_prediction():
    Path("policy.csv").write_text("state,action\n0,1\n1,0\n2,0\n")
    it = learner("td", [[1], [4], [0]], alpha=0.5, policy="policy.csv")
    assert it.select(states([0, 1])).tolist() == [1, 0]
    assert learn(it, 0, 1, 2, 1)[:, 0].tolist() == [2.5, 4, 0]


def test_the_average_objective_counts_rewards_against_the_gain():
    it = learner(weights=Q, alpha=0.5, objective="average", gamma=None)
    it.gain = 3
    assert learn(it, 0, 0, 2, 1)[0, 0] == 1 + (2 - 3 + 8 - 1) / 2
    assert it.gain > 3


@pytest.mark.parametrize("algorithm", ["ucb", "thompson"])
def test_a_bandits_belief_is_the_ridge_regression_of_its_rewards(algorithm):
    it, random = learner(algorithm, description=PLANE), np.random.default_rng(0)
    it.select(states([[1.0, 1, 1]]))
    prior = it.covariances[0].copy()
    users, rewards = random.normal(size=(6, 3)), random.normal(size=6)
    learned = learn(it, users.tolist(), [0] * 6, rewards, users.tolist(), TERMINATED)
    x = np.column_stack([np.ones(6), users])
    covariance = np.linalg.inv(np.linalg.inv(prior) + x.T @ x)
    assert learned[:, 0] == pytest.approx(covariance @ x.T @ rewards)
    assert it.covariances[0] == pytest.approx(covariance)


def test_ucb_takes_the_uncertain_action_and_thompson_takes_it_sometimes():
    shares = []
    for algorithm in "ucb", "thompson":
        it = learner(algorithm, description=PLANE)
        it.select(states([[1.0, 1, 1]]))
        it.covariances[0] *= 1e-12
        shares.append(it.select(states(np.ones((4000, 3)))).mean())
    assert shares == [1, pytest.approx(0.5, abs=0.04)]


@pytest.mark.parametrize("rows", [2, 30_000], ids=["a row each", "shared rows"])
@pytest.mark.parametrize(
    ("settings", "values", "chances"),
    [
        ({"epsilon": 0.3}, [1, 5, 2], [0.1, 0.8, 0.1]),
        ({"epsilon": 0.3}, [5, 5, 2], [0.45, 0.45, 0.1]),
        ({"epsilon": 0}, [0, 0, 0], [1 / 3] * 3),
        ({"temperature": 2}, [1e6, 1e6 + 2 * math.log(3), -1e6], [0.25, 0.75, 0]),
    ],
)
def test_actions_are_drawn_with_their_stated_chances(rows, settings, values, chances):
    description = Description(spaces.Discrete(3), spaces.Discrete(3))
    it = learner(weights=values, description=description, **settings)
    assert it.exploration.probs(np.array([values], float))[0] == pytest.approx(chances)
    drawn = np.concatenate([it.select(states([0] * min(rows, 30))) for _ in range(3000)])
    assert np.bincount(drawn, minlength=3) / len(drawn) == pytest.approx(chances, abs=0.03)


@given(st.integers(2, 9), st.floats(0, 1))
def test_a_wide_batch_explores_each_action_alike(actions, epsilon):
    description = Description(spaces.Discrete(3), spaces.Discrete(actions))
    it = learner(weights=np.eye(actions)[0], description=description, epsilon=epsilon)
    shares = np.bincount(it.select(States([np.zeros(200_000, np.uint8)])), None, actions) / 200_000
    assert shares == pytest.approx(
        epsilon / actions + (1 - epsilon) * np.eye(actions)[0], abs=0.006
    )


@pytest.mark.parametrize("settings", [{"epsilon": 1}, {"epsilon": 0}, {"temperature": 1e9}])
def test_a_masked_action_is_never_chosen(settings):
    description = Description(spaces.Discrete(1), spaces.Discrete(3))
    it = learner(weights=[0, 99, 0], description=description, **settings)
    assert set(it.select(states([0] * 200, [[1, 0, 1]] * 200))) == {0, 2}


@given(st.lists(st.none() | st.tuples(st.integers(0, 7), st.floats(0.1, 9))))
def test_the_heap_always_gives_the_highest_priority(operations):
    queue, expected = priority_queue.empty(8), {}
    for operation in operations:
        if operation:
            priority_queue.raise_to(queue, *operation)
            expected[operation[0]] = max(expected.get(operation[0], 0), operation[1])
        else:
            highest = max(expected.values(), default=None)
            assert expected.pop(priority_queue.pop(queue), None) == highest
