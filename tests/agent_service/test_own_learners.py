"""Users' own algorithms, and the rule for when a run may import one."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import agent_service
from agent_service import Agent
from agent_service.config.registry import ALGORITHMS
from agent_service.runs.trust import UntrustedError
from stepwire.errors import InvalidInputError
from tests.conftest import ROOT
from tests.helpers import LINEAR, train, write_log
from tests.processes import agent_process, stepwire, stepwire_json

CROSS_ENTROPY = "cross_entropy:CrossEntropy"

AVERAGES = """
import numpy as np
from agent_service.algorithms import Algorithm, Choice, Learner, Policy

class Averages(Algorithm):
    def __post_init__(self):
        self.totals, self.counts = np.zeros((2, self.problem.action_grid.count))

    def select(self, states):
        means = np.tile(self.totals / self.counts.clip(1), (len(states), 1))
        return self.exploration.choose(type(self.values.of(states))(means))

    def learn(self, step):
        np.add.at(self.totals, step.actions, step.rewards)
        np.add.at(self.counts, step.actions, 1)
        return 0.0

    def state(self):
        return {"totals": self.totals, "counts": self.counts}

class Always(Policy):
    def act(self, observations, masks, random):
        return Choice([np.full(len(observations[0]), self.arrays["action"])])

class Stubborn(Learner):
    policy_class = Always

    def explore(self, states): return self.policy().select(states)
    def observe(self, step): pass
    def update(self): pass
    def policy(self): return Always(self.problem, self.settings, {"action": 3})
"""


@pytest.fixture(autouse=True)
def _modules(monkeypatch):
    shutil.copy(ROOT / "examples" / "cross_entropy.py", ".")
    Path("mine.py").write_text(AVERAGES)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    for name in "cross_entropy", "mine", "empty":
        sys.modules.pop(name, None)


def test_the_example_is_short():
    assert len((ROOT / "examples" / "cross_entropy.py").read_text().splitlines()) < 80


@pytest.mark.slow
def test_a_learner_that_is_not_linear_trains_resumes_and_scores():
    hyper = {"hidden": "3", "population": 50}
    run = train("gym:CartPole-v1", algorithm=CROSS_ENTROPY, hyper=hyper, steps=3000, episodes=0)
    assert run.settings.hyper == {"hidden": 3, "population": 50}
    run = agent_service.resume(run.path, steps=60_000)
    assert run.policy.arrays["mean"].shape == (3, 7) and run.steps >= 60_000
    score = agent_service.evaluate(run.path, episodes=20, in_process=True)
    assert score["mean_return"] > 200 > 40 > score["random"]["mean_return"]


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("gridworld", {}, "needs Box, and observation is Discrete"),
        ("gym:Pendulum-v1", {}, "needs Discrete, and action is Box"),
        ("plane", {"alpha": 0.1}, "does not take the setting alpha"),
        ("plane", {"hyper": {"hiden": 2}}, "hidden"),
        ("plane", {"hyper": {"hidden": 0}}, "hyperparameter hidden=0"),
    ],
)
def test_what_a_learner_does_not_declare_is_refused(env, settings, cause):
    with pytest.raises(InvalidInputError, match=cause):
        train(env, algorithm=CROSS_ENTROPY, out="run", **settings)
    assert not Path("run").exists()


def test_an_on_policy_learner_is_refused_a_log():
    with pytest.raises(InvalidInputError, match="cannot learn from actions that others chose"):
        train("ads-log", {"log": write_log("log.csv", 500)}, algorithm=CROSS_ENTROPY)


def test_an_algorithm_with_parameters_of_its_own_is_saved_and_scored_by_them():
    Path("arms.csv").write_text(
        "state,action,next_state,probability,reward\n"
        + "".join(f"s,{arm},end,1,{reward}\n" for arm, reward in zip("abc", "152", strict=True))
    )
    options = {"table": "arms.csv"}
    run = train("mdp", options, algorithm="mine:Averages", steps=300, episodes=5)
    assert not run.policy.arrays["weights"].any()
    assert (run.score["mean_return"], run.score["gap"]) == (5, 0)
    assert agent_service.load_policy(run.path)(0) == 1


@pytest.mark.slow
def test_a_policy_with_no_values_is_valued_drawn_and_exported():
    done = stepwire("train", "gridworld", "--algorithm=mine:Stubborn", "--steps=99", "--out=run")
    assert "> > >" in done.stdout and "exact    value" in done.stdout
    assert stepwire("export", "run").stdout.split() == ["run/policy.csv"]
    assert "values.png" in stepwire("show", "run").stdout


@pytest.mark.parametrize(
    "name", [*LINEAR, *(pytest.param(name, marks=pytest.mark.soak) for name in ("dqn", "sac"))]
)
def test_an_empty_subclass_is_the_same_as_its_parent(name):
    module, parent = ALGORITHMS[name].split(":")
    Path("empty.py").write_text(
        f"from agent_service.algorithms.{module} import {parent}\nclass Same({parent}): pass"
    )
    Path("policy.csv").write_text("state,action\n" + "".join(f"{s},{s % 4}\n" for s in range(23)))
    env, options, settings = "gridworld", {}, {"policy": "policy.csv"} if name == "td" else {}
    if name in ("ucb", "thompson"):
        env, options = "ads-log", {"log": write_log("log.csv", 2000)}
    env = {"replay": "plane", "sac": "gym:Pendulum-v1"}.get(name, env)
    first, second = (
        train(env, options, algorithm=algorithm, steps=500, episodes=3, **settings)
        for algorithm in (name, "empty:Same")
    )
    np.testing.assert_equal(first.policy.arrays, second.policy.arrays)
    assert first.score == second.score
    assert first.settings == second.settings.model_copy(update={"algorithm": name})


def test_a_run_from_elsewhere_imports_nothing_unless_it_is_trusted():
    train("gridworld", algorithm="mine:Stubborn", steps=10, episodes=1, out="own")
    shutil.copytree("own", "theirs")
    del sys.modules["mine"]
    for use in (
        lambda **trust: agent_service.load_policy("theirs", **trust),
        lambda **trust: agent_service.evaluate("theirs", episodes=1, in_process=True, **trust),
        lambda **trust: agent_service.resume("theirs", steps=20, **trust),
    ):
        for trust in (), "other", "min":
            with pytest.raises(UntrustedError, match="--trust mine"):
                use(trust=trust)
        assert "mine" not in sys.modules
        use(trust="mine")
        del sys.modules["mine"]
    assert agent_service.load_policy("own")(0) == 3


@pytest.mark.parametrize(
    "change",
    [{"place": {"at": ["127.0.0.1:9"]}}, {"place": {"image": "theirs"}}, {"algorithm": "mine:X"}],
)
def test_ones_own_run_is_not_trusted_with_what_was_written_into_it_later(change):
    train("gridworld", steps=10, episodes=0, out="run")
    record = json.loads(Path("run/run.json").read_text())
    (record["settings"] if "algorithm" in change else record).update(change)
    Path("run/run.json").write_text(json.dumps(record))
    with pytest.raises(UntrustedError, match="no record that you made"):
        agent_service.resume("run", steps=20)
    assert "mine" not in sys.modules


@pytest.mark.slow
def test_an_agent_serves_only_the_learners_that_its_owner_registered():
    with agent_process("--algorithm", f"cem={CROSS_ENTROPY}") as it, Agent(it.address) as agent:
        with pytest.raises(InvalidInputError, match="only those that its owner registers"):
            agent.start("gridworld", algorithm="mine:Stubborn")
        flags = "--algorithm=cem", "--hyper.hidden=3", "--steps=60000", "--episodes=10"
        facts = stepwire_json("train", "gym:CartPole-v1", "--agent", it.address, "--out=a", *flags)
        assert facts["score"]["mean_return"] > 200
        assert agent.evaluate("a", episodes=10)["mean_return"] > 200
        seen = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
        decided = agent.act_many("a", seen)
        policy = agent_service.load_policy(agent.fetch("a", "fetched"), trust="cross_entropy")
    assert np.array_equal(decided.actions, policy.batch(seen)) and set(decided.actions) == {0, 1}
    assert "--trust cross_entropy" in stepwire("evaluate", "fetched", status=2).stderr
    assert stepwire_json("evaluate", "fetched", "--trust=cross_entropy", "--episodes=2")["episodes"]
