"""Real containers are killed, paused, disconnected and restarted, under training and traffic."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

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
FAULTS = 200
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
            Service.connect(f"{host}:50051", security=trusting, patience=3) as service,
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


def keep_training(agent, done):
    names = []
    while not done.wait(0.5):
        with suppress(*LOST):
            names = [run["name"] for run in agent.runs() if run["name"].startswith("lake")]
            if not names or next(agent.watch(names[0]))["status"] == "finished":
                agent.start(
                    "gridworld",
                    {"layout": "frozenlake8x8"},
                    name=f"lake-{len(names)}",
                    steps=10**9,
                    seed=len(names),
                )


def test_every_run_finishes_and_nothing_is_doubled_or_left_behind():
    chance, done, tally = random.Random(0), threading.Event(), Counter()
    kinds = [
        (f, s) for f in ("kill", "pause", "disconnect", "restart") for s in ("environment", "agent")
    ]
    with Compose() as compose, ThreadPoolExecutor(3) as pool:
        compose("up", "--build", "-d", "--scale", "environment=2")
        security, replicas = compose.security(), compose.containers("environment")
        agent = compose.wait_for_agent()
        for run in wait_until(lambda: len(agent.runs()) == 3 and agent.runs()):
            agent.stop(run["name"])
        agent.start("live", {"actions": 2, "states": 2, "window": WINDOW}, name="live")
        traffic = pool.submit(serve_users, agent, done)
        others = (
            pool.submit(walk, replicas[0], security, done, tally),
            pool.submit(keep_training, agent, done),
        )
        try:
            for fault, service in [
                each for _ in range(FAULTS // 8) for each in chance.sample(kinds, 8)
            ]:
                time.sleep(chance.uniform(1, 3))
                long = chance.random() < 0.1  # long enough for keepalive to notice
                inject(
                    fault,
                    chance.choice(compose.containers(service)),
                    service,
                    10 if long else chance.random(),
                )
        finally:
            done.set()
        for each in others:
            each.result(120)
        clicked = traffic.result(120)

        with compose.wait_for_agent() as agent:
            lakes = [
                [*agent.watch(run["name"])][-1]
                for run in agent.runs()
                if run["name"].startswith("lake")
            ]
            assert [(run["status"], run["error"]) for run in lakes] == [("finished", "")] * len(
                lakes
            )
            assert min(run["score"]["exact_value"] for run in lakes) > 0.99 * 0.41464

            def settled():
                log = pl.read_csv(
                    agent.fetch("live", f"log-{time.time()}") / "decisions.csv",
                    raise_if_empty=False,
                )
                time.sleep(1)
                return len(log) and max(clicked) in log["decision_id"] and [log]

            (log,) = wait_until(settled, 3 * WINDOW)
            assert set(log.filter(reward=1)["decision_id"]) == clicked
            assert log["decision_id"].is_unique().all()
            agent.stop("live")
        for replica in replicas:
            wait_until(
                lambda it=replica: (
                    "stepwire_sessions 0.0" in docker("exec", it, "python", "-c", METRICS)
                ),
                200,
            )
        for container in *replicas, compose.container("agent"):
            assert (
                len(docker("top", container).splitlines()) <= 4
            )  # a heading, init, and a health check
            assert len(docker("top", container, "-eL").splitlines()) < 60
        print(f"{FAULTS} faults: {len(lakes)} runs, {len(clicked)} clicks, {tally}")
        assert tally["steps walked"] > 100 and len(clicked) > 100
    assert not compose.containers("environment")
