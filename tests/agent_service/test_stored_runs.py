"""Runs of each kind as the release of format 1 stored them, with the actions that it took."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import agent_service
from agent_service import Agent
from agent_service.runs.trust import UntrustedError
from env_service import Server
from tests.conftest import ROOT
from tests.helpers import train
from tests.processes import agent_process, wait_until
from tests.stored.envs import Dial, Fan

STORED = ROOT / "tests" / "stored" / "format-1"
ACTIONS = json.loads((STORED / "actions.json").read_text())


@pytest.fixture(scope="module")
def at():
    with Server({"dial": Dial, "fan": Fan}, "127.0.0.1:0") as server:
        yield server.address


@pytest.mark.parametrize("kind", ACTIONS)
def test_it_opens_and_acts_the_same(kind):
    policy = agent_service.load_policy(STORED / kind)
    for observation, action in ACTIONS[kind]:
        assert np.array_equal(policy(observation), action)


@pytest.mark.parametrize("kind", ["planner", "tiles", "ucb", "continuous-actions", "recording"])
def test_it_resumes(kind, at):
    before = agent_service.load_run(shutil.copytree(STORED / kind, "run"))
    weights, endpoint = before.policy.weights, {"at": at} if "at" in before.endpoint else {}
    run = agent_service.resume("run", steps=before.steps + 100, **endpoint)
    assert run.status == "finished" and run.steps >= before.steps + 100
    assert np.corrcoef(weights.ravel(), run.policy.weights.ravel())[0, 1] > 0.5
    assert json.loads(Path("run/run.json").read_text())["format"] == 2


def test_a_table_scores_and_resumes_to_the_optimum():
    shutil.copytree(STORED / "table", "run")
    assert [agent_service.load_policy("run")(state) for state in range(5)] == [1, 2, 1, 3, 3]
    assert agent_service.evaluate("run", in_process=True)["mean_return"] == -4
    assert agent_service.resume("run", steps=1000).score["gap"] == 0


def test_a_plug_in_resumes_once_it_is_trusted(monkeypatch):
    shutil.copytree(STORED / "plug-in", "run")
    monkeypatch.syspath_prepend(ROOT / "examples")
    with pytest.raises(UntrustedError, match="--trust mellowmax"):
        agent_service.resume("run", steps=30_000)
    assert agent_service.resume("run", steps=30_000, trust="mellowmax").steps >= 30_000


def test_a_recording_is_learned_from(at):
    run = train(
        "fan", at=at, in_process=False, recorded=[STORED / "recording"], steps=1, episodes=0
    )
    assert [run.policy(speed) for speed in range(4)] == [1] * 4


@pytest.mark.slow
def test_a_live_run_goes_on_learning():
    shutil.copytree(STORED / "live", "data/live")
    with agent_process() as process, Agent(process.address) as agent:
        agent.resume("live")
        decided = agent.act_many("live", np.tile([2.0, 0], (200, 1)))
        assert np.mean(decided.actions == 1) > 0.8
        wait_until(lambda: next(agent.watch("live"))["steps"] == 500)
