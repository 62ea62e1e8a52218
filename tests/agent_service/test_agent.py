"""The agent service: its runs, Act, and learning from live traffic."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import chdir
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil
import pytest
from scipy import stats

import agent_service
from agent_service import Agent
from agent_service.runs.run import read_curve
from stepwire.errors import InvalidInputError, NotFoundError, NotReadyError, UnreachableError
from tests import reference
from tests.containers import ROOT
from tests.helpers import train
from tests.processes import (
    agent_process,
    free_address,
    serving,
    stepwire,
    stepwire_json,
    wait_until,
)

FOR_EVER = 10**13


@pytest.fixture(scope="module")
def service(address, tmp_path_factory):
    with (
        chdir(tmp_path_factory.mktemp("agent")),
        agent_process("--at", address, "--max-running", 2) as process,
    ):
        process.data = Path("data").resolve()
        yield process


@pytest.fixture
def agent(service):
    with Agent(service.address) as agent:
        yield agent
        for run in agent.runs():
            agent.stop(run["name"])
            agent.delete(run["name"])


def now(agent, name):
    return next(agent.watch(name))


def finished(agent, name):
    return [*agent.watch(name)][-1]


@pytest.mark.slow
def test_the_commands_drive_an_agent_as_they_do_a_local_run(service, agent):
    Path("map.txt").write_text("S..\n#.G")
    flags = "train", "gridworld", "--set", "map=map.txt", "--steps", 3000, "--seed", 4
    there = "--agent", service.address
    local, remote = stepwire_json(*flags), stepwire_json(*flags, "--out", "mine", *there)
    for facts in local, remote:
        del facts["seconds"], facts["steps_per_second"]
    assert remote == local | {"run": "mine"}
    assert stepwire_json("evaluate", "mine", *there) == stepwire_json("evaluate", local["run"])
    arrows = stepwire("resume", "mine", "--steps", 5000, *there).stdout
    assert arrows.startswith(("> v v\n# > G", "> > v\n# > G"))
    assert "finished" in stepwire("runs", *there).stdout
    stepwire("runs", "fetch", "mine", *there)
    assert agent_service.load_policy("mine")(3) == 3
    stepwire("runs", "delete", "mine", *there)
    assert stepwire_json("runs", *there) == {"runs": []}


@pytest.mark.slow
def test_runs_queue_and_one_that_fails_or_dies_disturbs_no_other(service, agent):
    for name in "steady", "doomed":
        agent.start("gridworld", name=name, steps=FOR_EVER, copies=10)
    assert agent.start("Faulty", {"after": 50}, name="faulty")["status"] == "queued"
    assert agent.start("mdp", name="last", steps=100)["status"] == "queued"
    with pytest.raises(NotReadyError, match="stop it first"):
        agent.delete("steady")
    next(
        child
        for child in psutil.Process(service.pid).children()
        if "data/doomed" in child.cmdline()
    ).kill()
    assert finished(agent, "doomed")["error"] == "its process ended with status -9"
    assert "the motor burnt out" in finished(agent, "faulty")["error"]
    assert finished(agent, "last")["status"] == "finished"
    assert now(agent, "steady")["status"] == "running"
    stopped = agent.stop("steady")
    assert stopped["status"] == "interrupted" and stopped["steps"]
    agent.resume("steady")
    wait_until(lambda: now(agent, "steady")["steps"] > stopped["steps"])


@pytest.mark.parametrize(
    "name", ["..", "../x", "/tmp/x", ".hidden", "a/b", "a\0", "x" * 101, "link"]
)
def test_a_name_cannot_reach_outside_the_data_folder(service, agent, name):
    link = service.data / "link"
    if not link.is_symlink():
        link.symlink_to(train("mdp", steps=10).path.resolve())
    for call in agent.stop, agent.delete, agent.resume, lambda it: agent.start("mdp", name=it):
        with pytest.raises(InvalidInputError, match="cannot name a run"):
            call(name)


def test_an_agent_opens_no_path_imports_no_module_and_dials_no_address_that_it_is_sent(
    service, agent
):
    Path("map.txt").write_text("SG")
    path = str(Path("map.txt").resolve())
    for order, cause in (
        ({"environment": "gridworld", "options": {"map": path}}, "not its path"),
        ({"environment": "gridworld", "settings": {"initial": path}}, "not its path"),
        ({"environment": "gridworld", "settings": {"policy": path}}, "not its path"),
        ({"environment": "gridworld", "settings": {"algorithm": "this:s"}}, "imports only"),
        ({"environment": "ads-log", "options": {"log": path}}, "without an agent"),
    ):
        assert cause in httpx.post(f"{service.page}api/runs", json=order).json()["error"]
    with pytest.raises(InvalidInputError, match="unknown environment service"):
        agent.start("gridworld", at=[free_address()])
    with pytest.raises(NotFoundError, match="did you mean 'gridworld'"):
        agent.start("gridwold")
    assert agent.runs() == []


@pytest.mark.slow
def test_act_gives_exact_probabilities_and_keeps_a_minimum_while_learning(agent):
    agent.start("gridworld", {"layout": "cliff"}, name="run", steps=FOR_EVER, copies=2000)
    wait_until(lambda: now(agent, "run")["steps"] > 2_000_000)
    start, masks = np.full(200_000, 36), np.tile([1, 1, 0, 1], (200_000, 1))
    chosen = agent.act_many("run", start, masks)
    least = 0.05 / 3
    stated = np.array([0.95 + least, least, 0, least])
    assert chosen.probabilities == pytest.approx(stated[chosen.actions])
    counts = np.bincount(chosen.actions)[[0, 1, 3]]
    assert stats.chisquare(counts, 200_000 * stated[[0, 1, 3]]).pvalue > 1e-6
    assert agent.act("run", 36).id > chosen.ids.max()
    agent.stop("run")
    assert agent.act("run", 36)[:2] == (0, 1)
    assert agent.act("run", 36, [0, 0, 0, 1])[:2] == (3, 1)
    for wrong in (
        {"observation": 48},
        {"observation": 1, "mask": [0] * 4},
        {"observation": 1, "mask": [1]},
    ):
        with pytest.raises(InvalidInputError):
            agent.act("run", **wrong)
    with pytest.raises(NotReadyError, match="not a live run"):
        agent.reward("run", 1)


@pytest.mark.slow
def test_a_reward_counts_once_and_only_within_its_window(agent):
    agent.start("live", {"actions": 3, "states": 2, "window": 3, "clicks": False}, name="run")
    ids = agent.act_many("run", [0, 1, 0, 1], [[1, 0, 1]] * 4).ids
    fates = agent.reward(
        "run", [ids[0], ids[0], ids[1], ids[3] + 1, 0, 2**64 - 1], [5, 6, 7, 1, 1, 1]
    )
    assert fates == {"counted": 2, "repeated": 1, "late": 0, "unknown": 3}
    assert agent.reward("run", ids[1], 9)["repeated"] == 1
    with pytest.raises(InvalidInputError, match="NaN"):
        agent.reward("run", ids[2], np.nan)
    wait_until(lambda: now(agent, "run")["steps"] == 4)
    assert agent.reward("run", ids[1:3]) == {"counted": 0, "repeated": 1, "late": 1, "unknown": 0}
    log = pl.read_csv(agent.fetch("run", "fetched") / "decisions.csv")
    assert log["reward"].to_list() == [5, 7, 0, 0]
    assert (log["decision_id"].to_list(), set(log["allowed"])) == (ids.tolist(), {"0 2"})


@pytest.mark.slow
def test_live_traffic_is_learned_beside_a_baseline_and_its_log_is_an_ads_log(agent):
    options = {"actions": 20, "features": 16, "window": 1, "baseline": 0.2, "baseline_action": 4}
    agent.start("live", options, name="run")
    chance = np.random.default_rng(0)

    def serve(users):
        decided = agent.act_many("run", users)
        chances = reference.click_chances(users)[np.arange(len(users)), decided.actions]
        clicked = decided.ids[chance.random(len(users)) < chances]
        assert agent.reward("run", clicked)["counted"] == len(clicked)
        return decided, chances

    for _ in range(20):
        serve(chance.normal(size=(2000, 16)))
    wait_until(lambda: now(agent, "run")["steps"] == 40_000)
    time.sleep(1)
    decided, chances = serve(chance.normal(size=(20_000, 16)))
    assert decided.baseline.mean() == pytest.approx(0.2, abs=0.02)
    assert set(decided.actions[decided.baseline]) == {4}
    assert set(decided.probabilities.round(9)) == {0.005, 0.205, 0.705, 0.905}
    assert chances[~decided.baseline].mean() > 0.35 > 0.15 > chances[decided.baseline].mean()
    wait_until(lambda: now(agent, "run")["steps"] == 60_000)
    score = agent.evaluate("run")
    assert score["episodes"] + score["baseline"]["episodes"] == 60_000
    assert score["interval"][0] > score["baseline"]["interval"][1]
    again = train(
        "ads-log", {"log": agent.fetch("run", "fetched") / "decisions.csv"}, episodes=None
    )
    assert again.description.observation_space.shape == (16,)
    assert again.score["verdict"] == "this policy is better than the logging policy"


@pytest.mark.slow
@pytest.mark.parametrize("kills", [1, pytest.param(100, marks=pytest.mark.soak)])
def test_no_acknowledged_reward_is_lost_or_counted_twice_across_kills(kills):
    at, chance, acknowledged, unsure = free_address(), random.Random(0), set(), []
    window = 10 if kills == 1 else 60  # seconds: enough for the agent to start again
    for kill in range(kills + 1):
        with agent_process(listen=at) as process, Agent(at) as agent:
            if not kill:
                agent.start("live", {"actions": 2, "states": 1, "window": window}, name="run")
            assert agent.reward("run", unsure)["late"] == 0
            acknowledged.update(unsure)
            if kill == kills:
                time.sleep(window)
                log = pl.read_csv(agent.fetch("run", "fetched") / "decisions.csv")
                wait_until(lambda: now(agent, "run")["steps"] == len(log))  # noqa: B023
                break
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
            threading.Timer(chance.uniform(1, 4), lambda it=family: [p.kill() for p in it]).start()
            with pytest.raises(UnreachableError):  # noqa: PT012
                while True:
                    unsure = []
                    unsure = agent.act_many("run", [0] * 4).ids[:2].tolist()
                    agent.reward("run", unsure)
                    acknowledged.update(unsure)
                    time.sleep(0.005)
    assert set(log.filter(reward=1)["decision_id"]) == acknowledged
    curve = read_curve(Path("data/run"))
    learned = np.diff([0, *(point.steps for point in curve)]) @ [
        point.mean_reward for point in curve
    ]
    assert learned == pytest.approx(len(acknowledged))


@pytest.mark.slow
def test_a_restarted_agent_resumes_what_was_going_and_not_what_was_stopped():
    with agent_process() as process, Agent(process.address) as agent:
        for name in "going", "stopped":
            agent.start("gridworld", name=name, steps=FOR_EVER, copies=10)
        wait_until(lambda: all(run["steps"] for run in agent.runs()))
        agent.stop("stopped")
        assert (
            "in use"
            in stepwire(
                "agent", "--data=data", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", status=1
            ).stderr
        )
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
        assert not psutil.wait_procs(family, 10)[1]
    before = agent_service.load_run("data/going").steps
    with agent_process() as process, Agent(process.address) as agent:
        wait_until(lambda: now(agent, "going")["steps"] > before)
        assert now(agent, "stopped")["status"] == "interrupted"


@pytest.mark.slow
def test_both_services_give_metrics_and_structured_logs(service, agent, monkeypatch):
    monkeypatch.setenv("STEPWIRE_LOG", "json")
    with serving("--metrics", metrics := free_address()) as environment:
        train("gridworld", at=environment.address.strip('"}'), steps=500, copies=5)
        assert (
            'stepwire_steps_total{environment="gridworld"} 500.0'
            in httpx.get(f"http://{metrics}/metrics").text
        )
        assert json.loads(environment.log().splitlines()[0])["level"] == "info"
    agent.start("live", {"actions": 2, "states": 2})
    assert 'stepwire_runs{status="running"} 1.0' in httpx.get(f"{service.page}metrics").text


@pytest.mark.soak
def test_the_advert_server_example_beats_its_baseline(service, agent):
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/advert_server.py", service.address], text=True
    )
    learner, baseline = (float(word.strip("%,")) for word in output.split() if "%" in word)
    assert learner > baseline
