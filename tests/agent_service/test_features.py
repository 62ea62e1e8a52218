"""Features and numbered actions, on every kind of space."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from agent_service.config.settings import Settings
from agent_service.core.action_grid import ActionGrid
from agent_service.core.step import States
from agent_service.linear.features import make_features
from stepwire.core.spaces import Layout
from stepwire.errors import InvalidInputError, LimitError
from tests import custom
from tests.helpers import train


def encode(space, values, **settings):
    layout = Layout(space, "observation")
    features = make_features(layout, 2, Settings(**settings))
    states = States(layout.stack([layout.split(value) for value in values]))
    features.observe(states, may_change=True)
    return features, features.of(states)


def test_a_table_numbers_nested_states_in_order():
    space = spaces.Tuple([spaces.Discrete(3, start=5), spaces.Dict(a=spaces.MultiBinary(2))])
    features, rows = encode(space, [(5, {"a": [0, 1]}), (7, {"a": [1, 0]})], features="table")
    assert (features.size, rows.tolist()) == (12, [1, 10])


def test_bins_are_uniform_and_hold_values_past_the_bounds():
    values = [[-5], [0], [0.24], [0.26], [1], [np.inf]]
    assert encode(spaces.Box(0, 1, (1,)), values, features="bins", bins="4")[1].tolist() == [
        0,
        0,
        0,
        1,
        3,
        3,
    ]


@pytest.mark.parametrize("bound", [np.inf, 3.4e38])
def test_bins_squash_a_number_with_no_usable_bounds(bound):
    values = [[-9], [-0.5], [0.5], [1.5]]
    assert encode(spaces.Box(-bound, bound, (1,)), values, features="bins", bins="4")[
        1
    ].tolist() == [0, 1, 2, 3]


def test_linear_features_are_a_constant_the_numbers_and_one_for_each_category():
    space = spaces.Tuple([spaces.Box(-9, 9, (2,)), spaces.Discrete(3)])
    assert encode(space, [([2, -3], 1)], features="linear")[1].tolist() == [[1, 2, -3, 0, 1, 0]]


@pytest.mark.parametrize("bound", [100, np.inf, 3.4e38])
def test_near_states_share_most_tiles_and_far_ones_few(bound):
    points = [[-100, -100], [100, 100], [0, 0], [1, 1], [70, -70]]
    rows = encode(spaces.Box(-bound, bound, (2,)), points, features="tiles")[1]
    assert (rows[2] == rows[3]).mean() > 0.8
    assert (rows[2] == rows[4]).mean() < 0.2


@given(
    st.lists(st.floats(-1e300, 1e300), min_size=3, max_size=3), st.sampled_from(["bins", "tiles"])
)
def test_any_finite_observation_indexes_a_real_weight(numbers, kind):
    space = spaces.Box(np.array([0, -np.inf, 5]), np.array([1, np.inf, 5]), dtype=np.float64)
    features, rows = encode(space, [numbers, [0, 0, 5]], features=kind)
    assert rows.max() < features.size


@pytest.mark.slow
@pytest.mark.parametrize("features", ["tiles", "linear"])
def test_nested_spaces_are_learned_and_the_policy_speaks_their_terms(address, features):
    policy = train("Nested", {"dial": 9}, at=address, features=features, steps=3000, gamma=0).policy
    env = custom.Nested(9)
    actions = [policy(env.reset(seed=seed)[0]) for seed in range(50)]
    assert all(action in env.action_space for action in actions)
    assert np.mean([action["grip"] for action in actions]) > 0.8


@pytest.mark.slow
def test_the_table_of_three_million_states_works():
    run = train(
        "plane", bins="100,100,360", steps=2_000_000, algorithm="q-learning", random_starts=True
    )
    assert run.policy.weights.shape == (3_600_000, 4)
    assert run.policy.weights.max() == 1


def test_a_table_too_large_for_memory_is_refused():
    with pytest.raises(LimitError, match=r"1\.00e\+15 rows by 4 actions needs .* GB of memory"):
        train("plane", bins="100000")


def choices(space, levels=None):
    layout = Layout(space, "action")
    actions = ActionGrid(layout, levels)
    batch = actions.batch(np.arange(actions.count))
    assert actions.nearest(batch).tolist() == list(range(actions.count))
    values = layout.unstack(batch)
    assert all(value in space for value in values)
    return np.array(values).tolist()


def test_continuous_actions_follow_the_stated_rule():
    assert choices(spaces.Box(-2, 2, ())) == [-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2]
    assert choices(spaces.Box(0, 1, (2,)), levels=2) == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert choices(spaces.Box(-np.inf, np.inf, ()), levels=3) == [-1, 0, 1]
    assert choices(spaces.Box(5, np.inf, ()), levels=3) == [5, 6, 7]
    assert choices(spaces.Box(1, 3, (), int)) == [1, 2, 3]
    assert [len(choices(spaces.Box(-1, 1, (n,)))) for n in (2, 3, 4, 6)] == [81, 27, 81, 13]


def test_discrete_actions_are_all_kept():
    assert choices(spaces.MultiDiscrete([2, 2], start=[3, -1])) == [
        [3, -1],
        [3, 0],
        [4, -1],
        [4, 0],
    ]
    with pytest.raises(InvalidInputError, match="1,073,741,824 choices"):
        choices(spaces.MultiBinary(30))
