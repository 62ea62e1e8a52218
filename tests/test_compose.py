"""`docker-compose up`, with the users' own Compose file and Dockerfile."""

from pathlib import Path

import numpy as np
import pytest

import agent_service
import stepwire
from agent_service.step import States
from tests import reference
from tests.containers import ROOT, Compose, docker, inspect, succeeds
from tests.helpers import learned_values, train

pytestmark = [
    pytest.mark.docker,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(not succeeds("docker", "info"), reason="no Docker engine answers"),
]


@pytest.fixture(scope="module")
def compose():
    with Compose() as compose:
        compose("up", "--build", "-d")
        assert docker("wait", compose.container("agent")) == "0", compose("logs")
        yield compose


def runs_of(compose):
    docker("cp", f"{compose.container('agent')}:/data/runs", ".")
    return {run.environment: run for run in map(agent_service.load_run, Path("runs").iterdir())}


def test_up_learns_all_three_worlds_and_prints_the_results(compose):
    assert docker("logs", compose.container("agent")).count("steps a second") == 3
    runs = runs_of(compose)
    assert learned_values(runs["gridworld"])[0] > 0.99 * reference.OPTIMUM["water"]
    users = np.random.default_rng(0).normal(size=(5000, 16))
    chances = reference.click_chances(users)
    learned = chances[np.arange(5000), runs["ads"].policy.select(States([users]))].mean()
    assert learned - chances.mean() > 0.8 * (chances.max(axis=1).mean() - chances.mean())
    assert runs["robot"].score["mean_return"] > 0  # a random policy earns about -160


def test_both_run_unprivileged_with_health_checks(compose):
    for service in "environment", "agent":
        config = inspect(compose.container(service))["Config"]
        assert config["User"] == "stepwire"
        assert "stepwire.health" in config["Healthcheck"]["Test"]
    assert inspect(compose.container("environment"))["State"]["Health"]["Status"] == "healthy"


def test_the_port_is_on_loopback_and_serves_the_host(compose):
    at = compose("port", "environment", 50051)
    assert at.startswith("127.0.0.1:")
    with stepwire.make("gridworld", at=at, layout="cliff") as env:
        assert env.reset()[0] == 36
    weights = [
        train("gridworld", steps=5_000_000, **where).policy.weights for where in ({}, {"at": at})
    ]
    assert np.array_equal(*weights)


def test_one_variable_points_the_agent_elsewhere_and_the_volume_keeps_every_run(compose):
    compose("down")
    compose("up", "-d", "environment")
    environment = inspect(compose.container("environment"))
    outside = docker(
        "run", "-d", "--rm", f"--network={environment['HostConfig']['NetworkMode']}",
        "--network-alias=outside", f"--volume={ROOT}/examples:/examples:ro", "--workdir=/examples",
        environment["Image"], "serve", "thermostat=thermostat:Thermostat", "--listen=0.0.0.0:7000",
    )  # fmt: skip
    try:
        compose.variables["STEPWIRE_AT"] = "outside:7000"
        compose("up", "-d", "agent")
        assert docker("wait", compose.container("agent")) == "0", compose("logs")
    finally:
        docker("rm", "-f", outside)
    runs = runs_of(compose)
    assert set(runs) == {"gridworld", "ads", "robot", "thermostat"}
    assert runs["thermostat"].score["mean_return"] > 40


def test_the_environment_stops_cleanly(compose):
    compose("stop", "environment")
    assert inspect(compose.container("environment"))["State"]["ExitCode"] == 0
