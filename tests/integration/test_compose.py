"""`docker-compose up`, with the users' own Compose file and Dockerfile."""

import os
import shutil
import subprocess

import httpx
import numpy as np
import pytest

import agent_service
import stepwire
from stepwire.errors import RefusedError, UnreachableError
from tests import reference
from tests.containers import ROOT, Compose, docker, inspect, succeeds
from tests.helpers import learned_values, train
from tests.processes import started, wait_until

pytestmark = [
    pytest.mark.docker,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(not succeeds("docker", "info"), reason="no Docker engine answers"),
]


@pytest.fixture(scope="module")
def compose():
    with Compose() as compose:
        compose("up", "--build", "-d")
        yield compose


@pytest.fixture(scope="module")
def image(compose):
    return inspect(compose.container("environment"))["Config"]["Image"]


def finished(agent, count):
    """By environment, once there are that many and all have ended."""
    wait_until(lambda: len(agent.runs()) == count)
    for run in agent.runs():
        assert [*agent.watch(run["name"])][-1]["status"] == "finished"
    return {run["environment"]: run for run in agent.runs()}


def test_up_learns_all_three_worlds_and_prints_the_results_and_the_page(compose):
    with compose.wait_for_agent() as agent:
        runs = {
            name: agent_service.load_run(agent.fetch(run["name"], name))
            for name, run in finished(agent, 3).items()
        }
    assert learned_values(runs["gridworld"])[0] > 0.99 * reference.OPTIMUM["water"]
    users = np.random.default_rng(0).normal(size=(5000, 16))
    chances = reference.click_chances(users)
    learned = chances[np.arange(5000), runs["ads"].policy.batch(users)].mean()
    assert learned - chances.mean() > 0.8 * (chances.max(axis=1).mean() - chances.mean())
    assert runs["robot"].score["mean_return"] > 0  # a random policy earns about -160

    log = compose("logs")
    assert log.count("steps a second") == 3 and compose.security().token not in log
    code = log.partition(f"the page is at http://{compose.page}/#code=")[2].split()[0]
    assert httpx.get(f"http://{compose.page}/app.js").status_code == 200
    assert httpx.get(f"http://{compose.page}/api/runs").status_code == 401
    assert (
        httpx.post(f"http://{compose.page}/api/sign-in", json={"secret": code}).status_code == 200
    )


def test_both_run_unprivileged_and_healthy_with_ports_on_loopback(compose):
    for container in map(compose.container, ("environment", "agent")):
        wait_until(lambda it=container: inspect(it)["State"]["Health"]["Status"] == "healthy")
        facts = inspect(container)
        assert facts["Config"]["User"] == "stepwire"
        published = [x for each in facts["NetworkSettings"]["Ports"].values() for x in each or ()]
        assert {each["HostIp"] for each in published} == {"127.0.0.1"}


def test_the_environment_serves_the_host_if_it_has_the_token(compose):
    at = compose("port", "environment", 50051)
    with pytest.raises(RefusedError):
        stepwire.make("gridworld", at=at)
    there = {"at": at, "security": compose.security()}
    weights = [train("gridworld", steps=5_000_000, **where).policy.weights for where in ({}, there)]
    assert np.array_equal(*weights)


def test_down_then_up_keeps_every_run_and_resumes_the_unfinished(compose):
    with compose.wait_for_agent() as agent:
        before = finished(agent, 3)
        agent.start("gridworld", name="long", steps=10**13, copies=100)
        steps = wait_until(lambda: next(agent.watch("long"))["steps"])
    compose("stop")
    for service in "environment", "agent":
        assert inspect(compose.container(service))["State"]["ExitCode"] == 0
    compose("down")
    compose("up", "-d")
    with compose.wait_for_agent() as agent:
        steps = max(steps, next(agent.watch("long"))["steps"])
        wait_until(lambda: next(agent.watch("long"))["steps"] > steps)
        agent.stop("long")
        agent.delete("long")
        assert finished(agent, 3) == before


@pytest.mark.soak
def test_a_network_learns_between_the_containers(compose):
    with compose.wait_for_agent() as agent:
        agent.start("gym:Pendulum-v1", name="swing", steps=3000, episodes=100)
        assert [*agent.watch("swing")][-1]["score"]["mean_return"] > -165
        agent.delete("swing")


@pytest.mark.soak
def test_one_variable_points_the_agent_elsewhere(compose, image):
    network = inspect(compose.container("environment"))["HostConfig"]["NetworkMode"]
    outside = docker(
        "run", "-d", "--rm", f"--network={network}", "--network-alias=outside",
        f"--volume={ROOT}/examples:/examples:ro", "--workdir=/examples",
        "--env=STEPWIRE_TOKEN", "--env=STEPWIRE_TRUSTED_HOSTS=0.0.0.0",
        image, "serve", "thermostat=thermostat:Thermostat", "--listen=0.0.0.0:7000",
        env=os.environ | {"STEPWIRE_TOKEN": compose.security().token},
    )  # fmt: skip
    try:
        wait_until(lambda: "listening" in docker("logs", outside, stderr=subprocess.STDOUT))
        compose.variables |= {"STEPWIRE_AT": "outside:7000", "STEPWIRE_TRUSTED_HOSTS": "outside"}
        compose("up", "-d")
        with compose.wait_for_agent() as agent:
            assert finished(agent, 4)["thermostat"]["score"]["mean_return"] > 40
    finally:
        docker("rm", "-f", outside)


OWN_MODULE = """
import pathspec  # not in the image, but among the wheels that a stand-in base holds
from corridors import Corridor


class Hall(Corridor):
    def __init__(self, config):
        assert config == {"name": "a b"}
"""


def test_the_override_file_serves_a_users_module_with_its_requirements(image, tmp_path):
    assert not succeeds("docker", "run", "--rm", "--entrypoint=pip", image, "show", "pathspec")
    (code := tmp_path / "my code").mkdir()
    shutil.copy(ROOT / "tests" / "quirks.py", code / "corridors.py")
    (code / "mine.py").write_text(OWN_MODULE)
    with Compose(
        "docker-compose.own.yml",
        STEPWIRE_CODE=str(code),
        STEPWIRE_SERVE="""hall=mine:Hall --set 'hall.config={"name": "a b"}'""",
        STEPWIRE_REQUIREMENTS="# What the hall needs\npathspec>=0.10\nnumpy",
    ) as own:
        own("up", "--build", "-d", "environment")
        at = own("port", "environment", 50051)
        container = own.container("environment")
        wait_until(lambda: "listening" in docker("logs", container, stderr=subprocess.STDOUT))
        run = train("hall", at=at, security=own.security(), steps=600, episodes=2)
        assert run.score["mean_return"] == -5 and inspect(container)["Config"]["User"] == "stepwire"


def started_by(process):
    return docker("ps", "-aq", f"--filter=label=stepwire.client={process}").split()


def test_an_image_is_started_used_and_removed_even_if_the_client_is_killed(image):
    own = f"{image.partition(':')[0]}-own"
    docker("build", "-q", f"--build-arg=STEPWIRE_IMAGE={image}", "-t", own, ROOT / "examples")
    assert (
        train("thermostat", image=own, steps=20_000, copies=8, episodes=20).score["mean_return"]
        > 40
    )
    assert not started_by(os.getpid())
    with started("train", "gridworld", "--image", image, "--steps", 10**13) as client:
        assert "features" in client.stderr.readline()
        assert started_by(client.pid)
    wait_until(lambda: not started_by(client.pid))


def test_an_image_that_fails_shows_its_log(image):
    broken = f"{image.partition(':')[0]}-broken"
    docker("build", "-q", "-t", broken, "-", input=f'FROM {image}\nCMD ["serve", "x=absent:Env"]')
    with pytest.raises(
        UnreachableError, match=r"(?s)exited with status 2.*No module named 'absent'"
    ):
        train("x", image=broken)
    assert not started_by(os.getpid())
