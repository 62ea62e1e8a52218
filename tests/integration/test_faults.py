"""Real containers are killed, paused, disconnected and restarted, under training and traffic."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest

from stepwire.client.service import Service
from stepwire.errors import DeadlineError, NotFoundError, UnreachableError
from tests.containers import Compose, docker, inspect, succeeds
from tests.helpers import map_file
from tests.processes import wait_until

pytestmark = [
    pytest.mark.docker,
    pytest.mark.soak,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(not succeeds("docker", "info"), reason="no Docker engine answers"),
]

LOST = UnreachableError, DeadlineError
FAULTS = "kill", "pause", "disconnect", "restart"
WINDOW = 30  # seconds: longer than the agent is ever away
METRICS = """
import urllib.request as web
token = {"Authorization": "Bearer " + open("/secrets/token").read().strip()}
print(web.urlopen(web.Request("http://127.0.0.1:9100/metrics", headers=token)).read().decode())
"""


def inject(fault, container, service, seconds):
    network = inspect(container)["HostConfig"]["NetworkMode"]
    begin, end = {
        "kill": (["kill"], ["start"]),
        "pause": (["pause"], ["unpause"]),
        "disconnect": (
            ["network", "disconnect", network],
            ["network", "connect", f"--alias={service}", network],
        ),
        "restart": (["stop"], ["start"]),
    }[fault]
    docker(*begin, container)
    time.sleep(seconds)
    docker(*end, container)


def walk(container, security, done, tally):
    """Down a corridor, a cell a step, so that a lost or a doubled action shows at once."""
    options = {"map": map_file("S" + "." * 100_000 + "G")}
    while not done.is_set():
        (network,) = inspect(container)["NetworkSettings"]["Networks"].values() or [{}]
        if not (host := network.get("IPAddress")):
            time.sleep(0.2)
            continue
        trusting = replace(security, trusted_hosts=host)
        with (
            suppress(*LOST, NotFoundError),
            Service.connect(f"{host}:50051", security=trusting, reconnect_timeout=3) as service,
            service.open("gridworld", options, 1) as session,
        ):
            place = int(session.reset().observations[0][0])
            while not done.wait(0.005) and place < 99_000:
                session.send([np.array([3], np.uint8)])
                place += 1
                assert session.get().observations[0][0] == place
                tally["steps walked"] += 1
        time.sleep(0.2)


def serve_users(agent, done):
    """Every decision that is heard of gets a click, sent until it is acknowledged."""
    clicked = set()
    while not done.wait(0.02):
        with suppress(*LOST):
            ids = agent.act_many("live", [0, 1]).ids
            while True:
                with suppress(*LOST):
                    fates = agent.reward("live", ids)
                    break
                time.sleep(0.1)
            assert not fates["unknown"]
            clicked.update(() if fates["late"] else ids.tolist())
    return clicked


def lakes_of(agent):
    return [run["name"] for run in agent.runs() if run["name"].startswith("lake")]


def keep_training(agent, done):
    while not done.wait(0.5):
        with suppress(*LOST):
            names = lakes_of(agent)
            if not names or next(agent.watch(names[0]))["status"] == "finished":
                settings = {"name": f"lake-{len(names)}", "steps": 10**9, "seed": len(names)}
                agent.start("gridworld", {"layout": "frozenlake8x8"}, **settings)


def inject_each(compose, faults):
    """Each kind of fault strikes each service equally often, in a seeded order."""
    chance, kinds = random.Random(0), list(product(FAULTS, ("environment", "agent")))
    for _ in range(faults // len(kinds)):
        for fault, service in chance.sample(kinds, len(kinds)):
            time.sleep(chance.uniform(1, 3))
            container = chance.choice(compose.containers(service))
            long = chance.random() < 0.1  # long enough for keepalive to notice
            inject(fault, container, service, 10 if long else chance.random())


def assert_every_run_learned(agent):
    lakes = [[*agent.watch(name)][-1] for name in lakes_of(agent)]
    assert {(run["status"], run["error"]) for run in lakes} == {("finished", "")}
    assert min(run["score"]["exact_value"] for run in lakes) > 0.99 * 0.41464
    return len(lakes)


def assert_each_click_counted_once(agent, clicked):
    def settled():
        time.sleep(1)
        folder = agent.fetch("live", f"log-{time.time()}")
        log = pl.read_csv(folder / "decisions.csv", raise_if_empty=False)
        return len(log) and max(clicked) in log["decision_id"] and [log]

    (log,) = wait_until(settled, 3 * WINDOW)
    assert set(log.filter(reward=1)["decision_id"]) == clicked
    assert log["decision_id"].is_unique().all()


def assert_nothing_is_left(compose):
    def has_no_sessions(replica):
        return "stepwire_sessions 0.0" in docker("exec", replica, "python", "-c", METRICS)

    replicas = compose.containers("environment")
    wait_until(lambda: all(map(has_no_sessions, replicas)), 200)
    for container in *replicas, compose.container("agent"):
        processes, threads = (docker("top", container, *x).splitlines() for x in ([], ["-eL"]))
        assert len(processes) <= 4  # a heading, init, the service, and a health check
        assert len(threads) < 60


@pytest.mark.parametrize("faults", [8, 200])
def test_every_run_finishes_and_nothing_is_doubled_or_left_behind(faults):
    done, tally = threading.Event(), Counter()
    with Compose() as compose, ThreadPoolExecutor(3) as pool:
        compose("up", "--build", "-d", "--scale", "environment=2")
        agent, replica = compose.wait_for_agent(), compose.container("environment")
        for run in wait_until(lambda: len(agent.runs()) == 3 and agent.runs()):
            agent.stop(run["name"])
        agent.start("live", {"actions": 2, "states": 2, "window": WINDOW}, name="live")
        users = [
            pool.submit(serve_users, agent, done),
            pool.submit(walk, replica, compose.security(), done, tally),
            pool.submit(keep_training, agent, done),
        ]
        try:
            inject_each(compose, faults)
        finally:
            done.set()
        clicked, *_ = [each.result(120) for each in users]

        with compose.wait_for_agent() as agent:
            runs = assert_every_run_learned(agent)
            assert_each_click_counted_once(agent, clicked)
            agent.stop("live")
        assert_nothing_is_left(compose)
        print(f"{faults} faults: {runs} runs, {len(clicked)} clicks, {tally}")
        assert tally["steps walked"] > 100 and len(clicked) > 100
    assert not compose.containers("environment")
