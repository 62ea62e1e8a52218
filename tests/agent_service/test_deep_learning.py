"""What the networks learn, against exact values, and that the rest of Stepwire works with them."""

import json
import shutil
import signal
from copy import deepcopy
from pathlib import Path

import numpy as np
import psutil
import pytest

import agent_service
from agent_service.core.learner import DivergedError
from agent_service.runs import checkpoints
from benchmarks.harness import STEPWIRE, measure
from stepwire.errors import InvalidInputError
from tests import deep
from tests.helpers import train
from tests.processes import agent_process, serving, started, stepwire, stepwire_json, wait_until

pytestmark = pytest.mark.slow
soak = pytest.mark.soak

NAMES = (
    "Aim",
    "AimingDevice",
    "Switches",
    "Nested",
    "Drift",
    "Noise",
    "Reach",
    "Lidar",
    "Mission",
    "Slow",
)
SMALL = {"width": 32, "batch_size": 64, "learning_rate": 0.005}
SHARP = {"replay_ratio": 2, "final_entropy": -3}  # soft values are then plain ones
AIM = {"steps": 3000, "gamma": 0.5, "copies": 4, "hyper": SMALL | SHARP}


@pytest.fixture(scope="module")
def at():
    with serving(*(f"{name}=tests.deep:{name}" for name in NAMES)) as service:
        yield service.address


@pytest.fixture(scope="module")
def aim(at, tmp_path_factory):
    return train("Aim", at=at, episodes=100, out=tmp_path_factory.mktemp("aim"), **AIM)


def miss(policy):
    """How far the worst of its actions is from the best one."""
    x = np.linspace(-0.9, 0.9, 19, dtype=np.float32)[:, None]
    return np.abs(policy.batch(x) - x).max()


def test_dqn_finds_the_exact_action_values_of_a_gridworld():
    problem = {"options": {"layout": "4x3"}, "gamma": 0.9}
    hyper = SMALL | {"n_step": 1, "batch_size": 256, "replay_ratio": 0.1, "learning_rate": 0.002}
    settings = {"steps": 60_000, "copies": 16, "epsilon": 1, "random_starts": True, "hyper": hyper}
    run = train("gridworld", algorithm="dqn", **problem, **settings)
    exact = agent_service.solve("gridworld", **problem)
    going = exact.policy >= 0
    learned = run.policy.table().action_values
    assert learned[going] == pytest.approx(exact.action_values[going], abs=0.07)
    assert run.score["gap"] < 0.01


def test_sac_finds_the_exact_policy_and_a_time_limit_does_not_lower_its_values(aim):
    assert (aim.settings.algorithm, aim.policy_kind) == ("sac", "actor-critic")
    assert miss(aim.policy) < 0.1
    assert aim.score["mean_return"] > 4.98
    # Were the fifth step final, what follows an action would be worth 0.77 on average, and not 1.
    from agent_service.neural.networks import mlp

    x = np.linspace(-0.9, 0.9, 19, dtype=np.float32)[:, None]
    model = aim.policy.model
    joined = np.hstack([model.inputs([x]).numbers, model.actions.encode([x])])
    q = model.rewards.unit * mlp(aim.policy.parameters, "critic0", joined)
    assert q.mean() == pytest.approx(2, abs=0.18)


def test_a_seed_fixes_the_weights(at, aim):
    again, other = (train("Aim", at=at, seed=seed, episodes=100, **AIM) for seed in (0, 1))
    for name, array in aim.policy.arrays.items():
        assert np.array_equal(array, again.policy.arrays[name])
    name = "actor.0.weights"
    assert not np.array_equal(aim.policy.arrays[name], other.policy.arrays[name])


def test_a_run_keeps_its_best_policy(at):
    def spoil(trainer, step):
        if trainer.curve.steps > 2000:
            trainer.learner.buffer.transitions.rows["reward"] = -1
            trainer.learner.buffer.transitions.rows["reward"][::7] = 9

    run = train("Aim", at=at, episodes=100, callbacks=[spoil], **AIM)
    scores = run.metrics["score"].values
    assert (len(scores), scores[-1] < 4.5) == (10, True)
    assert run.score["mean_return"] > 4.9


def test_a_warm_start_begins_at_the_earlier_level(at, aim):
    run = train("Aim", at=at, start_from=aim, steps=100, hyper={"learning_starts": 100})
    assert (run.settings.algorithm, run.settings.hyper["width"]) == ("sac", 32)
    assert np.nanmean(run.curve.mean_return) > 3  # random actions earn -16.7
    with pytest.raises(InvalidInputError, match="another network"):
        train("Aim", at=at, start_from=aim, hyper={"width": 8})


def test_a_resumed_run_gets_back_its_optimiser_and_its_stored_steps(at, aim):
    shutil.copytree(aim.path, "copy")
    with checkpoints.opened(aim.path) as arrays:
        stored = dict(arrays)
    first = {}

    def watch(trainer, step):
        if not first:
            first.update(
                deepcopy(trainer.learner.state()), steps=trainer.learner.buffer.transitions.written
            )

    run = agent_service.resume("copy", steps=3200, at=at, callbacks=[watch])
    assert first.pop("steps") == 3004
    assert all(np.array_equal(stored[name], first[name]) for name in first.keys() - {"learner"})
    assert miss(run.policy) < 0.1
    assert run.metrics["loss"].steps[0] < 3000 < run.metrics["loss"].steps[-1]


def test_divergence_stops_the_run_and_keeps_the_last_good_policy(at):
    def spoil(trainer, step):
        if trainer.curve.steps > 2000:
            trainer.learner.hyper = trainer.learner.hyper.model_copy(update={"learning_rate": 1e3})

    with pytest.raises(DivergedError, match=r"Lower --hyper\.learning-rate"):
        train("Aim", at=at, out="run", callbacks=[spoil], **AIM)
    assert agent_service.load_run("run").status == "failed"
    assert miss(agent_service.load_policy("run")) < 0.3


def test_a_damaged_network_is_named(aim):
    shutil.copytree(aim.path, "copy")
    with checkpoints.opened(aim.path) as arrays:
        checkpoints.write(Path("copy"), {**arrays, "actor.1.weights": np.zeros((3, 3), "f4")})
    with pytest.raises(InvalidInputError, match=r"checkpoint\.npz.*actor\.1\.weights"):
        agent_service.load_policy("copy")


@soak
def test_a_sweep_varies_a_hyperparameter():
    flags = "--steps 3000 --seeds 1 --vary hyper.learning-rate=1e-9,0.003"
    runs = Path(stepwire_json("sweep", "tests.deep:Aim", *flags.split())["sweep"]).glob("*-seed-0")
    scores = {
        run.settings.hyper["learning_rate"]: run.score["mean_return"]
        for run in map(agent_service.load_run, runs)
    }
    assert scores[1e-9] < 0 and scores[0.003] > 4.9


def test_a_policy_is_served_and_used_without_jax(aim):
    shutil.copytree(aim.path, "data/aim")
    with agent_process() as process, agent_service.Agent(process.address) as agent:
        decision = agent.act("aim", np.float32([[0.5]]))
        assert decision.action[0] == aim.policy(np.float32([0.5]))
        assert not any("jaxlib" in it.path for it in psutil.Process(process.pid).memory_maps())


@soak
def test_many_masked_switches_are_learned_one_by_one(at):
    run = train("Switches", at=at, steps=8000, copies=16, episodes=100)
    assert run.score["mean_return"] > 10.5  # random actions earn 3.7


@soak
def test_images_flags_and_infinite_readings_are_learned_together(at):
    assert train("Nested", at=at, steps=4000, copies=8, episodes=100).score["mean_return"] == 1


@soak
def test_a_raw_screen_is_stacked_in_training_in_scoring_and_in_a_plain_loop(at):
    run = train("Drift", at=at, steps=2000, copies=8, episodes=100, out="data/drift")
    assert run.settings.frames == 3
    assert run.score["mean_return"] > 5.3
    env = deep.Drift()
    for seed in range(10):
        observation, rewards = env.reset(seed=seed)[0], []
        run.policy.reset()
        for _ in range(6):
            observation, reward, *_ = env.step(run.policy(observation))
            rewards.append(reward)
        assert rewards[1:] == [1] * 5
    with agent_process() as process, agent_service.Agent(process.address) as agent:  # noqa: SIM117
        with pytest.raises(InvalidInputError, match="the latest 3 frames"):
            agent.act("drift", observation[None])


@soak
def test_hindsight_learns_a_goal_that_chance_hardly_ever_meets(at):
    score = train("Reach", at=at, steps=10_000, episodes=100).score
    assert score["mean_return"] > -9 and score["random"]["mean_return"] < -29.5  # the best is -4.5


@soak
def test_a_device_is_learned_from_without_a_pause_and_so_is_its_recording(at):
    hyper = SMALL | {"learning_starts": 200}
    run = train("AimingDevice", at=at, steps=2500, gamma=0.5, hyper=hyper)
    assert run.episodes == 500  # the watchdog would have cut one short
    assert miss(run.policy) < 0.2
    again = train("Aim", at=at, steps=1, gamma=0.5, hyper=hyper, recorded=[run])
    assert miss(again.policy) < 0.3


@soak
def test_a_killed_run_resumes_to_the_same_level(at):
    with started("train", "gym:Pendulum-v1", "--steps", 6000, "--out", "run") as process:
        wait_until(
            lambda: Path("run/run.json").exists() and agent_service.load_run("run").steps > 2000
        )
        process.send_signal(signal.SIGKILL)
    assert agent_service.load_run("run").steps < 6000
    assert stepwire_json("resume", "run")["score"]["mean_return"] > -165  # the best is -137
    assert "episode.gif" in stepwire("show", "run").stdout


@soak
def test_memory_stays_flat_at_ten_times_the_length(at):
    def peak(steps):
        flags = "--hyper.buffer-megabytes 50 --hyper.replay-ratio 0.005 --copies 8 --episodes 0"
        flags += " --hyper.learning-starts 100"
        arguments = ["train", "Noise", "--at", at, "--steps", str(steps), "--out", f"run{steps}"]
        return measure(STEPWIRE, *arguments, *flags.split())[1]["megabytes"]

    assert peak(100_000) < 1.3 * peak(10_000)  # keeping every frame would double it
    assert sum(path.stat().st_size for path in Path("run100000/replay").iterdir()) < 150e6


@pytest.mark.parametrize("features", ["tiles", "linear", "bins"])
def test_an_infinite_reading_is_learned_from(at, features):
    run = train("Lidar", at=at, steps=3000, features=features, episodes=5)
    assert run.score["mean_return"] == -5


def test_text_is_left_out_with_a_line_that_says_so(at):
    done = stepwire("train", "Mission", "--at", at, "--steps", 1000, "--json")
    assert "observation['mission'] is left out of learning" in done.stderr
    assert json.loads(done.stdout)["score"]["mean_return"] == -5


@soak
def test_slow_steps_shorten_the_budget_and_the_time_left_is_shown(at):
    with started("train", "Slow", "--at", at, "--out", "run") as process:
        lines = [process.stderr.readline() for _ in range(3)]
    budget = agent_service.load_run("run").settings.steps
    assert 1000 <= budget <= 6000
    assert f"so the budget is {budget:,} steps" in lines[0]
    assert lines[2].endswith(" left\n")
