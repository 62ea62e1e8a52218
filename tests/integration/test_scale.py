"""Replicas, helper processes and sweeps."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import data_equivalence
from PIL import Image

import agent_service
import stepwire
from agent_service.sweep.cluster import private_variables
from env_service import Server
from stepwire.errors import EnvironmentFailedError, InvalidInputError, UnreachableError
from tests import custom, reference
from tests.helpers import learned_values, train
from tests.processes import free_address, serving, started, stepwire_json, strike, wait_until
from tests.processes import stepwire as command

pytestmark = pytest.mark.slow


def at_steps(**events):
    """A callback that calls each function once, when the run passes the steps in its name."""
    due = sorted((int(name.removeprefix("at_")), event) for name, event in events.items())

    def watch(trainer, _):
        if due and trainer.curve.steps >= due[0][0]:
            due.pop(0)[1]()

    return watch


def assert_learned(run):
    assert run.status == "finished"
    assert learned_values(run)[0] > 0.99 * reference.OPTIMUM["water"]


def test_a_run_survives_a_killed_replica_and_outpaces_a_stalled_one():
    with serving() as killed, serving() as stalled, serving() as steady:
        watch = at_steps(at_2000000=killed.kill, at_4000000=lambda: strike(stalled, signal.SIGSTOP))
        at = [each.address for each in (killed, stalled, steady)]
        assert_learned(train("gridworld", at=at, steps=30_000_000, patience=300, callbacks=[watch]))


def test_a_name_is_looked_up_again_so_that_new_replicas_join(monkeypatch):
    port, hosts, resolve = free_address().split(":")[1], ["127.0.0.2"], socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *a, **k: [
            x for each in (hosts if host == "pool" else [host]) for x in resolve(each, *a, **k)
        ],
    )
    with ExitStack() as stack:
        first, second = (stack.enter_context(Server(listen=f"127.0.0.{k}:{port}")) for k in (2, 3))

        def watch(trainer, _):
            hosts[1:] = ["127.0.0.3"]
            if second.service.steps["gridworld"] > 100_000:
                trainer.stop.set()

        run = train("gridworld", at=f"pool:{port}", steps=10**12, copies=1000, callbacks=[watch])
        assert run.steps == first.service.steps["gridworld"] + second.service.steps["gridworld"]
        assert len(first.service.sessions) == len(second.service.sessions) == 0


def test_a_replica_that_is_down_at_the_start_joins_later(address):
    late, servers = free_address(), []

    def watch(trainer, _):
        servers[:] = servers or [Server(listen=late)]
        if servers[0].service.steps["gridworld"]:
            trainer.stop.set()

    train("gridworld", at=[late, address], steps=10**12, copies=100, callbacks=[watch])
    servers[0].stop()


def test_a_run_fails_and_is_saved_when_every_replica_is_gone():
    with serving() as one, serving() as two, pytest.raises(UnreachableError):
        train(
            "gridworld", at=[one.address, two.address], steps=10**12, patience=0.5, out="run",
            callbacks=[at_steps(at_1=one.kill, at_2=two.kill)],
        )  # fmt: skip
    assert agent_service.load_run("run").steps


def test_replicas_with_other_spaces_are_refused(stepwire_serve):
    at = [stepwire_serve({"it": kind}) for kind in (custom.Ladder, custom.Masked)]
    with pytest.raises(InvalidInputError, match="spaces differ"):
        train("it", at=at)


@pytest.mark.skipif(os.cpu_count() == 1, reason="needs two cores")
def test_slow_copies_are_shared_between_processes_with_the_same_results(address):
    local = gymnasium.vector.SyncVectorEnv([custom.Busy] * 5, autoreset_mode="SameStep")
    with closing(stepwire.make_vec("Busy", 5, at=address)) as served:
        assert data_equivalence(served.reset(seed=3), local.reset(seed=3))
        processes = set()
        for _ in range(30):
            action = local.action_space.sample()
            (*ours, info), (*theirs, expected) = served.step(action), local.step(action)
            assert data_equivalence(ours, theirs, exact=True)
            if "final_obs" in expected:
                assert np.array_equal(info["_final_obs"], expected["_final_obs"])
                for copy in np.flatnonzero(info["_final_obs"]):
                    assert info["final_obs"][copy]["far"] == expected["final_obs"][copy]["far"]
            processes |= set(info.get("process", ())) - {0}
    assert len(processes) > 1
    wait_until(lambda: sum(map(psutil.pid_exists, map(int, processes))) == 1)
    with closing(stepwire.make_vec("Busy", 2, at=address, fails=True)) as served:
        served.reset()
        with pytest.raises(EnvironmentFailedError, match="a worker's copy failed"):
            served.step(served.action_space.sample())


SWEEP = (
    "sweep", "gridworld", "--set", "map=map.txt", "--vary", "steps=5,3000",
    "--vary", "set.slip=0,0.2", "--algorithm", "q-learning", "--seeds", 3, "--episodes", 10,
    "--out", "sweep",
)  # fmt: skip


def assert_ranked(facts):
    ranking = facts["ranking"]
    assert [row["choices"] for row in ranking[:2]] == [
        {"steps": 3000, "set.slip": s} for s in (0, 0.2)
    ]
    run = agent_service.load_run(ranking[1]["runs"][2])
    alone = train("gridworld", run.options, steps=3000, algorithm="q-learning", seed=2)
    assert np.array_equal(run.policy.weights, alone.policy.weights)
    spread = next(row for row in ranking if row["interval"])  # equal results have none
    assert spread["interval"][0] <= spread["mean"] <= spread["interval"][1]
    assert len(Path("sweep/ranking.csv").read_text().splitlines()) == 5
    assert Image.open("sweep/ranking.png").width > 500


def test_an_interrupted_sweep_goes_on_and_ranks_its_settings():
    Path("map.txt").write_text("S...\n.##.\n...G")
    with started(*SWEEP) as process:
        assert process.stderr.readline().startswith("1 of 12")
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert not psutil.wait_procs(family, 30)[1]
    kept = {path: path.stat().st_mtime_ns for path in Path("sweep").glob("0*/run.json")}
    assert 0 < len(kept) < 12
    assert_ranked(stepwire_json(*SWEEP))
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert "other than this sweep" in command(*SWEEP, "--gamma", 0.5, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--vary", "alhpa=1,2"], "did you mean 'alpha'"),
        (["--vary", "set.slip=0,2"], "slip=2"),
        (["--vary", "alpha"], "KEY=A,B,C"),
    ],
)
def test_a_mistake_in_a_sweep_is_refused_before_any_trial(flags, cause):
    assert cause in command("sweep", "gridworld", *flags, status=2).stderr
    assert not Path("runs").exists()


@pytest.mark.soak
@pytest.mark.timeout(600)
def test_a_sweep_runs_on_a_ray_cluster_of_two_nodes(tmp_path):
    """The head has no CPU to offer, so every trial runs on the other node, in another folder."""
    Path("map.txt").write_text("S...\n.##.\n...G")
    Path("home").mkdir()
    variables = os.environ | private_variables(tmp_path / "home") | {"PYTHONUNBUFFERED": "1"}
    head, start = free_address(), [Path(sys.executable).with_name("ray"), "start", "--block"]
    port = head.split(":")[1]
    roles = (
        ["--head", f"--port={port}", "--num-cpus=0", "--include-dashboard=false"],
        # A joining node swaps a plain 127.0.0.1 for its outside address, where no head listens.
        [f"--address=[::ffff:127.0.0.1]:{port}", "--num-cpus=2", "--node-ip-address=127.0.0.2"],
    )
    with ExitStack() as stack:
        for number, role in enumerate(roles):
            joining = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": str(number)}  # or it refuses to join
            node = subprocess.Popen(
                [*start, *role],
                env=variables | joining,
                cwd="home",
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(node)
            stack.callback(node.terminate)
            assert any("Ray runtime started" in line for line in node.stdout)
        assert_ranked(json.loads(command(*SWEEP, "--ray", head, "--json", env=variables).stdout))
