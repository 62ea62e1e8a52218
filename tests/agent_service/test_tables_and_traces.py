"""What a student reads: traces, printed policies, exported tables and the help."""

import csv
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from stepwire.errors import InvalidInputError
from tests.helpers import train
from tests.processes import stepwire


class Offset(gymnasium.Env):
    """States 5 to 7, actions -1 to 1. The best action is the state less 6."""

    observation_space, action_space = Discrete(3, start=5), Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(5, 8))
        return self.state, {}

    def step(self, action):
        return self.state, float(action == self.state - 6), True, False, {}


class Nested(gymnasium.Env):
    observation_space = Dict(at=MultiDiscrete([2, 1], start=[-1, 4]), lit=Discrete(1, start=1))
    action_space = MultiDiscrete([1, 3], start=[1, -1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = {"at": np.array([self.np_random.integers(-1, 1), 4]), "lit": 1}
        return self.state, {}

    def step(self, action):
        return self.state, float(action[1] == self.state["at"][0]), True, False, {}


class Dial(Offset):
    action_space = Box(-1, 1, (1,))

    def step(self, action):
        return super().step(action[0])


@pytest.mark.parametrize(
    ("env", "policy"),
    [
        (Offset, [["5", "-1"], ["6", "0"], ["7", "1"]]),
        (Dial, [["5", "(-1)"], ["6", "(0)"], ["7", "(1)"]]),
        (Nested, [["(at=-1,4,lit=1)", "(1,-1)"], ["(at=0,4,lit=1)", "(1,0)"]]),
    ],
)
def test_tables_use_the_environments_own_states_and_actions(stepwire_serve, capsys, env, policy):
    at = stepwire_serve({"env": env})
    run = train("env", at=at, steps=600, copies=4, alpha=1, epsilon=1, out="run")
    stepwire("export", "run")
    assert list(csv.reader(Path("run/policy.csv").read_text().splitlines()))[1:] == policy
    again = train("env", at=at, steps=1, alpha=1, initial="run/q.csv")
    assert np.array_equal(again.policy.weights, run.policy.weights)
    train("env", at=at, steps=30, policy="run/policy.csv", trace=True)
    traced = re.findall(r"state (\S+)  action (\S+)  reward 1 ", capsys.readouterr().out)
    assert len(traced) == 30 and set(traced) == set(map(tuple, policy))


def test_a_state_outside_the_space_is_refused(stepwire_serve):
    Path("policy.csv").write_text("state,action\n0,1")
    with pytest.raises(InvalidInputError, match="state '0' is not a number from 5 to 7"):
        train("env", at=stepwire_serve({"env": Offset}), policy="policy.csv")


@pytest.mark.parametrize(
    ("settings", "term"),
    [
        ({}, "max Q(s')"),
        ({"horizon": 4}, "max Q(s')"),
        ({"algorithm": "dyna-q", "planning": 1}, "max Q(s')"),
        ({"algorithm": "sarsa"}, "Q(s',a')"),
        ({"algorithm": "expected-sarsa"}, "E Q(s',.)"),
        ({"algorithm": "double-q"}, "other Q(s',argmax)"),
        ({"policy": "policy.csv"}, "V(s')"),
    ],
)
def test_a_traces_terms_add_up_with_an_adaptive_step_size(capsys, settings, term):
    Path("policy.csv").write_text("state,action\n" + "".join(f"{s},right\n" for s in range(11)))
    train("gridworld", {"layout": "4x3"}, gamma=0.9, trace=True, steps=400, **settings)
    names = "reward", term, "alpha", "gamma", "target", "old", "new"
    lines = capsys.readouterr().out.splitlines()
    found = [[float(line.split(f"  {name} ")[1].split()[0]) for name in names] for line in lines]
    reward, later, alpha, gamma, target, old, new = np.array(found).T
    assert target == pytest.approx(reward + gamma * later, abs=1e-5)
    assert new == pytest.approx(old + alpha * (target - old), abs=1e-5)
    assert alpha.min() < alpha.max() == 1 and set(gamma) == {0.9}


def test_train_prints_an_mdps_policy():
    lines = stepwire("train", "mdp", "--gamma", 0.9, "--steps", 2000, "--in-process").stdout
    header, first, *_ = (line.split() for line in lines.splitlines())
    assert header == ["state", "V", "action", "Q(take)", "Q(wait)"]
    assert first == ["choose", "60.9810", "wait", "11.2997", "60.9810"]
    assert "\nend " not in lines


def test_the_first_screen_of_help_holds_a_beginners_flags():
    screen = "\n".join(stepwire("train", "--help").stdout.splitlines()[:24])
    flags = set(re.findall(r"^│ --([\w-]+)", screen, re.MULTILINE))
    assert flags == {"set", "out", "algorithm", "steps", "alpha", "gamma", "epsilon", "trace"}
