"""What default settings learn, against exact answers. `make soak` runs every seed."""

import numpy as np
import pytest

import agent_service
import stepwire
from tests import reference
from tests.helpers import learned_values, table_of, train, world, write_random_map

pytestmark = pytest.mark.slow


def seeds(quick=1):
    return [pytest.param(seed, marks=[pytest.mark.soak] * (seed >= quick)) for seed in range(10)]


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("layout", reference.OPTIMUM)
def test_gridworlds_are_learned_to_within_one_percent(address, layout, seed):
    run = train("gridworld", {"layout": layout}, at=address, seed=seed)
    value = learned_values(run) @ world("gridworld", layout=layout).model().starts
    assert value >= 0.99 * reference.OPTIMUM[layout]
    assert run.score["exact_value"] == pytest.approx(value)


@pytest.mark.parametrize("seed", seeds())
def test_random_starts_make_every_state_good(address, seed):
    run = train("gridworld", at=address, random_starts=True, seed=seed)
    assert (learned_values(run) > np.array(reference.WATER_VALUES) - 0.1).all()


@pytest.mark.parametrize(
    ("start", "goal", "length"),
    [
        pytest.param("11,6", "7,18", 16, marks=pytest.mark.soak),
        ("29,9", "1,16", 35),
        pytest.param("9,0", "13,21", 25, marks=pytest.mark.soak),
    ],
)
def test_the_shortest_paths_of_a_movingai_map(address, shared_data, start, goal, length):
    options = {"map": shared_data / "movingai/random-32-32-10.map", "start": start, "goal": goal}
    assert train("gridworld", options, at=address, episodes=2).score["mean_return"] == -length


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(3))
def test_a_map_of_ten_times_that_area(address, seed):
    options = {"map": write_random_map(102, seed=seed)}
    assert train("gridworld", options, at=address, episodes=2).score["mean_return"] == -202


def test_ads_closes_most_of_the_gap_from_random_to_best(address):
    policy = train("ads", at=address).policy
    users = np.random.default_rng(0).normal(size=(20_000, 16)).astype(np.float32)
    chances = reference.click_chances(users)
    learned = chances[np.arange(len(users)), policy.batch(users)].mean()
    assert learned - chances.mean() > 0.8 * (chances.max(axis=1).mean() - chances.mean())


def drive(address, choose, **options):
    """The share of steps that hit, and the half-metre cells visited in an episode."""
    envs = stepwire.make_vec("robot", 200, at=address, telemetry=True, **options)
    observations, hits, cells = envs.reset(seed=1)[0], [], []
    for _ in range(199):
        observations, *_, info = envs.step(choose(observations))
        hits.append(info["hit"])
        cells.append(info["pose"][:, :2] // 0.5 @ [1, 1000])
    envs.close()
    return np.mean(hits), np.mean([len(set(path)) for path in np.transpose(cells)])


@pytest.mark.parametrize("seed", seeds())
def test_the_robot_hits_a_tenth_as_often_as_chance_and_goes_further(address, seed):
    policy = train("robot", {"reward": "travel"}, at=address, seed=seed).policy
    random = np.random.default_rng(0)
    random_hits, random_cells = drive(address, lambda seen: random.integers(4, size=len(seen)))
    hits, cells = drive(address, lambda seen: policy.batch(seen.astype(np.uint8)))
    assert hits <= random_hits / 10
    assert cells > random_cells


@pytest.mark.parametrize(
    ("name", "options", "best"),
    [
        ("gridworld", {"layout": "cliff"}, -13),
        ("gym:CliffWalking-v1", {}, -13),
        ("Corridor", {"length": 7}, -7),
        ("next_step", {}, -5),
        ("no_autoreset", {}, -5),
        ("Masked", {}, -3),
    ],
)
def test_one_learner_needs_only_an_address_and_a_name(address, name, options, best):
    run = train(name, options, at=address, steps=6000, episodes=8)
    assert run.score["mean_return"] == best


def test_nothing_is_learned_from_a_step_that_only_restarts(address):
    run = train("next_step", at=address, steps=4000, alpha=1.0, gamma=1)
    assert run.policy.weights.max(axis=1).tolist() == [-5, -4, -3, -2, -1, 0]


def test_a_same_step_vector_environment_is_learned(address):
    run = train("same_step", at=address, steps=12_000, episodes=100)
    assert run.score["mean_return"] > 0.3  # a random policy scores 0.014


def test_masks_bind_the_target_and_the_saved_policy(address):
    policy = train("Masked", at=address, steps=2000, alpha=1.0, gamma=1).policy
    assert policy.weights[:3, :2].tolist() == [[-4, -3], [-3, -2], [-2, -1]]
    assert table_of(policy, 3).tolist() == [1, 1, 1]
    assert policy(0, mask=[1, 0, 0]) == 0


def test_a_time_limit_does_not_bias_values_low(address):
    run = train("Needle", {"time_limit": 2}, at=address, steps=2000, copies=4, alpha=0.5, gamma=0.9)
    assert run.policy.weights == pytest.approx(10, abs=1e-3)


def test_exploration_waits_for_the_first_reward(address):
    epsilons = []

    def watch(trainer, step):
        epsilons.append(trainer.learner.exploration.schedule.now())

    train("Needle", {"after": 400}, at=address, steps=500, copies=1, callbacks=[watch])
    assert epsilons[399] == epsilons[0] > 10 * epsilons[-1]


@pytest.mark.parametrize(
    ("name", "steps"),
    [("gridworld", 40_000_000), ("ads", 20_000), ("robot", 100_000), ("gym:CartPole-v1", 500)],
)
def test_a_seed_gives_the_same_weights_over_the_wire_and_in_process(address, name, steps):
    wired = train(name, at=address, steps=steps, seed=7).policy.weights
    assert np.array_equal(wired, train(name, steps=steps, seed=7).policy.weights)
    assert not np.array_equal(wired, train(name, steps=steps, seed=8).policy.weights)


@pytest.mark.parametrize(
    "settings",
    [
        {"exploration": "softmax"},
        {"epsilon": 1, "final_epsilon": 0.01, "decay": "exponential"},
        {"alpha": 0.5, "final_alpha": 0.01, "initial": "random"},
        {"initial": 20},
    ],
)
def test_other_settings_learn_too(settings):
    assert learned_values(train("gridworld", steps=5_000_000, **settings))[0] > 0.99 * 4.0187


def test_the_intervals_of_a_score_cover_the_exact_value():
    run = train("gridworld", {"layout": "4x3"}, steps=5_000_000)
    scores = [
        agent_service.evaluate(run, in_process=True, episodes=400, seed=seed) for seed in range(100)
    ]
    covered = [
        score["interval"][0] < score["exact_value"] < score["interval"][1] for score in scores
    ]
    assert 88 <= sum(covered) <= 99
