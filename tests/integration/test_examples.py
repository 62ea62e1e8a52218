"""The examples, run as their own comments say."""

import os
import pty
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import agent_service
from tests.containers import ROOT
from tests.helpers import train
from tests.processes import serving, stepwire

soak = pytest.mark.soak


@contextmanager
def rover(seed):
    folder = ROOT / "examples" / "rover"
    command = [sys.executable, folder / "firmware.py", str(seed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as firmware:
        try:
            variables = {"ROVER_PORT": firmware.stdout.readline().strip(), "ROVER_PERIOD": "0"}
            with serving("rover=rover:Rover", cwd=folder, env=os.environ | variables) as service:
                yield service.address
        finally:
            firmware.kill()


@soak
def test_the_rover_needs_a_fifth_of_the_real_steps_after_a_simulation():
    simulated = train("robot", {"reward": "travel"}).path
    scores = []
    for seed in range(10):
        with rover(seed) as at:
            usual = {"at": at, "seed": seed, "episodes": 15}
            scratch = train("rover", steps=5000, **usual)
            warm = train("rover", steps=1000, start_from=simulated, **usual)
        scores.append([run.score["mean_return"] for run in (scratch, warm)])
    print("from scratch, then warm:", scores)
    from_scratch, warmed = np.median(scores, axis=0)
    assert warmed >= from_scratch


@pytest.mark.slow
def test_the_rover_passes_the_check_and_runs_a_simulated_policy():
    simulated = train("robot", {"reward": "travel"})
    with rover(0) as at:
        assert "passed  rover: watchdog" in stepwire("check", at, "--yes").stdout
        score = agent_service.evaluate(simulated, env="rover", at=at, episodes=5)
    assert score["mean_return"] > 0  # a random policy earns about -160


def test_the_rovers_stop_goes_out_during_a_slow_read(monkeypatch):
    host, port = pty.openpty()
    monkeypatch.setenv("ROVER_PORT", os.ttyname(port))
    rover_class = runpy.run_path(ROOT / "examples" / "rover" / "rover.py")["Rover"]
    with rover_class() as env, ThreadPoolExecutor(2) as threads:
        reset = threads.submit(env.reset)
        assert os.read(host, 99) == b"PLACE\n"
        stop = threads.submit(env.stop)
        assert os.read(host, 99) == b"STOP\n"
        os.write(host, b"OK 01000100 0\nOK\n")
        assert reset.result()[0].tolist() == [0, 1, 0, 0, 0, 1, 0, 0] and stop.result() is None
    os.close(host), os.close(port)


@soak
def test_hopper_scores_2000():
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "hopper.py"], text=True)
    assert float(output.split()[2].rstrip(",")) >= 2000
