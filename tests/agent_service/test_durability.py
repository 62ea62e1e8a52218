"""Checkpoints: kills, resumes, damage, full disks, and runs that older versions stored."""

import random
import resource
import time
from pathlib import Path

import numpy as np
import pytest

import agent_service
from agent_service.core.step import States, Step
from agent_service.runs import checkpoints
from agent_service.runs.learning_curve import POINTS, Curve
from agent_service.runs.run import read_curve
from agent_service.training.trainer import Trainer
from stepwire.errors import InvalidInputError
from stepwire.numerics.lookup import Lookup
from tests import reference
from tests.helpers import LINEAR, learned_values, train
from tests.processes import started, stepwire, stepwire_json, wait_until

LONG = "--in-process", "--steps", 10**12, "--out", "run"


def saved_steps():
    return agent_service.load_run("run").steps if checkpoints.exist(Path("run")) else 0


@pytest.mark.slow
@pytest.mark.parametrize("kills", [2, pytest.param(100, marks=pytest.mark.soak)])
def test_a_killed_run_opens_and_resumes_with_little_lost(kills):
    chance, steps, torn = random.Random(0), 0, 0
    command = "train", "plane", "--bins", "40,40,90", "--algorithm", "q-learning", *LONG
    for kill in range(kills):
        with started(*(("resume", "run") if kill else command)) as process:
            assert "features" in process.stderr.readline()
            wait_until(saved_steps)
            time.sleep(chance.uniform(0, 2))
            if kill % 2:  # in the middle of a checkpoint
                while not list(Path("run").glob(".*.partial")):
                    assert process.poll() is None
            process.kill()
            age = time.time() - Path("run", checkpoints.NEWEST).stat().st_mtime
        torn += bool(list(Path("run").glob(".*.partial")))
        assert age < 5 or saved_steps() == steps  # or it had only just started again
        assert agent_service.load_policy("run").weights.any()
        assert saved_steps() >= steps
        steps = saved_steps()
    assert torn
    assert stepwire_json("resume", "run", "--steps", steps + 10**7)["steps"] >= steps + 10**7


@pytest.mark.parametrize("algorithm", LINEAR)
def test_a_checkpoint_holds_all_that_a_learner_knows(algorithm):
    """A restored learner and the original go on to make the same updates from the same steps."""
    name = {"ucb": "ads", "thompson": "ads", "replay": "plane"}.get(algorithm, "gridworld")
    Path("policy.csv").write_text("state,action\n" + "".join(f"{s},{s % 4}\n" for s in range(23)))
    settings = {"policy": "policy.csv"} if algorithm == "td" else {}
    seen = []
    callbacks = [lambda trainer, step: seen.append((trainer, step))]
    run = train(name, algorithm=algorithm, steps=4000, copies=8, callbacks=callbacks, **settings)
    original, restored = seen[0][0], Trainer(run.problem, run.settings, run.files)
    with checkpoints.opened(run.path) as arrays:
        restored.load_checkpoint(arrays)
    original.end_session(0)
    if algorithm == "dyna-q":  # it lists the pairs that it has tried in another order
        original.learner.model.counts.tried[: original.learner.model.counts.used[1]].sort()
    for trainer in original, restored:
        for _, step in seen[:50]:
            step.following.cache.clear()
            step.states.cache.clear()
            trainer.learner.explore(step.states)
            step.states.cache.clear()  # or it would learn the action that it has just chosen
            trainer.learner.observe(step)
            trainer.learner.update()
    assert restored.learner.values.weights == pytest.approx(
        original.learner.values.weights, abs=1e-6
    )
    assert (restored.curve.steps, restored.learner.clock) == (4000, original.learner.clock)


@pytest.mark.slow
def test_a_resumed_run_finishes_its_budget_and_learns(address):
    def interrupt(trainer, _):
        if trainer.curve.steps > 10_000_000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("gridworld", at=address, steps=30_000_000, out="run", callbacks=[interrupt])
    assert agent_service.load_run("run").status == "interrupted"
    assert 30_000_000 <= stepwire_json("resume", "run")["steps"] < 31_000_000
    assert learned_values(agent_service.load_run("run"))[0] > 0.99 * reference.OPTIMUM["water"]
    steps = [point.steps for point in read_curve(Path("run"))]
    assert steps == sorted(set(steps)) and steps[0] < 1_000_000


@pytest.mark.slow
def test_two_writers_cannot_share_a_run():
    with started("train", "gridworld", *LONG):
        wait_until(saved_steps)
        assert "in use by another process" in stepwire("resume", "run", status=1).stderr


@pytest.mark.slow
def test_a_full_disk_is_named_and_leaves_the_last_good_checkpoint():
    before = train("gridworld", steps=2000, out="run").policy.weights

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    error = stepwire("resume", "run", "--steps", 4000, status=1, preexec_fn=limit_files).stderr
    assert "cannot write run/checkpoint.npz: File too large" in error
    assert np.array_equal(agent_service.load_policy("run").weights, before)
    assert stepwire_json("resume", "run")["steps"] >= 4000


@pytest.mark.slow
def test_damage_anywhere_in_a_checkpoint_is_named_and_the_one_before_remains():
    train("gridworld", steps=2000, out="run")
    good = agent_service.resume("run", steps=4000).policy.weights
    path, chance = Path("run", checkpoints.NEWEST), random.Random(0)
    content, noticed = path.read_bytes(), 0
    run = agent_service.load_run("run")
    for _ in range(300):
        at = chance.randrange(len(content))
        path.write_bytes(
            content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]
        )
        trainer = Trainer(run.problem, run.settings, {})
        try:
            with checkpoints.opened(run.path) as arrays:
                trainer.load_checkpoint(arrays)
        except InvalidInputError:
            noticed += 1
        else:
            assert np.array_equal(trainer.learner.values.weights, good)
    assert noticed > 200
    path.write_bytes(content[:1000])
    assert "remove it to go back to" in stepwire("resume", "run", "--steps", 5000, status=2).stderr
    path.unlink()
    assert agent_service.resume("run", steps=5000).steps >= 5000


def test_the_curve_stays_small_over_ten_billion_steps():
    curve, states = Curve(), States([np.zeros(100_000, np.uint8)])
    step = Step.of(
        states, states.observations, Lookup(np.array([0.5]), states.observations[0]), states
    )
    for _ in range(100_000):
        curve.add(step)
    points = curve.so_far()
    assert POINTS / 2 <= len(points) <= POINTS and points[-1].steps == 10**10
    assert {point.mean_reward for point in points} == {0.5}
    assert np.diff([point.steps for point in points]).max() < 4 * 10**10 / POINTS
