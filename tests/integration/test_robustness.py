"""Memory caps, full disks, read-only installs, forks, escape codes and damaged records."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import agent_service
from stepwire.errors import InvalidInputError
from tests.conftest import ROOT
from tests.helpers import train
from tests.processes import stepwire

QUICK = "--in-process", "--steps", 100, "--episodes", 0, "--out", "run"
STORED = ROOT / "tests" / "stored" / "format-1" / "table"
RECORD = json.loads((STORED / "run.json").read_text())


def capped(kind, most):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (most, most))}


def python(code, **keywords):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, text=True, timeout=90, **keywords)


@pytest.mark.slow
def test_the_memory_check_sees_a_ulimit():
    flags = "train", "plane", "--bins", "200,200,500", *QUICK
    error = stepwire(*flags, status=1, **capped(resource.RLIMIT_AS, 3 * 10**9)).stderr
    assert "needs 3.2 GB of memory, and this process's ulimit leaves" in error


@pytest.mark.slow
def test_running_out_of_memory_is_one_line():
    Path("greedy.py").write_text(
        "from agent_service.algorithms import Algorithm\n"
        "class Greedy(Algorithm):\n"
        "    def __post_init__(self): bytearray(1 << 60)\n"
    )
    error = stepwire("train", "mdp", "--algorithm", "greedy:Greedy", *QUICK, status=1).stderr
    assert error == "error: out of memory; use fewer bins or copies\n"


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 3000], ids=["description", "checkpoint"])
def test_a_full_disk_as_a_run_starts_does_not_block_the_retry(size):
    train("gridworld", steps=100)  # so that no kernel is left to cache
    full = capped(resource.RLIMIT_FSIZE, size)
    assert "File too large" in stepwire("train", "gridworld", *QUICK, status=1, **full).stderr
    assert train("gridworld", steps=100, out="run").steps >= 100


@pytest.mark.slow
def test_a_full_disk_during_an_export_does_not_block_the_retry():
    train("gridworld", steps=1000, out="run")
    full = capped(resource.RLIMIT_FSIZE, 300)
    error = stepwire("export", "run", "--out", "tables", status=1, **full).stderr
    assert "cannot write tables/q.csv" in error
    assert not list(Path("tables").iterdir())


@pytest.mark.parametrize("synced", range(1, 9))
def test_ctrl_c_as_a_run_starts_does_not_block_the_retry(monkeypatch, synced):
    calls = []

    def interrupt(_):
        calls.append(None)
        if len(calls) == synced:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train("gridworld", steps=100, out="run")
    if synced <= 6:  # the description, and the record as it is queued and as it runs
        assert train("gridworld", steps=100, out="run").is_complete
    else:
        assert agent_service.resume("run").is_complete


@pytest.mark.slow
def test_a_kill_as_a_run_starts_does_not_block_the_retry():
    python(
        "import os, agent_service; os.fsync = lambda _: os._exit(0)\n"
        "agent_service.train('gridworld', in_process=True, out='run')"
    )
    Path("run/notes.txt").touch()
    with pytest.raises(InvalidInputError, match="never overwritten"):
        train("gridworld", steps=100, out="run")
    Path("run/notes.txt").unlink()
    assert train("gridworld", steps=100, out="run").is_complete


@pytest.mark.slow
def test_kernels_run_where_no_cache_can_be_written():
    nowhere = {"NUMBA_CACHE_DIR": "/dev/null/cache"}  # not even for root
    variables = os.environ | nowhere | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    code = "import numpy, stepwire.numerics.compiled as it; print(it.where(numpy.array([0, 1])))"
    assert python(code, env=variables) == "[1]\n"


@pytest.mark.slow
def test_close_returns_while_a_later_forked_child_lives():
    code = """if True:
        import os, stepwire
        env, (reader, writer) = stepwire.make("mdp"), os.pipe()
        if not os.fork():
            os.close(writer)
            os._exit(len(os.read(reader, 1)))
        env.close()
        print("closed")
    """
    assert python(code) == "closed\n"


@pytest.mark.slow
@pytest.mark.parametrize("own", [True, False])
def test_the_pytest_plugin_suits_any_project(own):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    plugin = project["entry-points"]["pytest11"]["stepwire"]
    if own:
        Path("env_service.py").touch()
    Path("test_it.py").write_text(f"def test_it({'' if own else 'stepwire_address'}): pass")
    command = [sys.executable, "-m", "pytest", "-q", "-p", plugin]
    subprocess.run(command, check=True, env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "status"),
    [("solve mdp", 0), ("train mdp --trace --steps 2 --in-process", 0), ("solve mdp --gamma 1", 2)],
)
def test_escape_codes_stay_text(command, status):
    name = "\x1b[2J\x9b\x07"
    Path("t.csv").write_text(f"state,action,next_state,reward\n{name},{name},{name},1")
    done = stepwire(*command.split(), "--set", "table=t.csv", status=status)
    shown = done.stdout + done.stderr
    assert r"\x1b[2J\x9b\x07" in shown and shown.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *((field, None) for field in RECORD if field != "scoring_episodes"),
        *((field, [[]]) for field in RECORD),
        *((field, ...) for field in RECORD),
        *((f"score.{field}", "text") for field in RECORD["score"]),
        ("steps", -1),
        ("steps", "300"),
        ("status", "asleep"),
        ("place.at", 5),
        ("place.colour", "red"),
        ("option_files.map", 5),
        ("settings.steps", None),
        ("score.interval", ...),
    ],
    ids=str,
)
def test_a_bad_field_of_a_record_is_named(field, value):
    shutil.copytree(STORED, "run")
    record = json.loads(json.dumps(RECORD))
    outer, _, key = field.rpartition(".")
    holder = record[outer] if outer else record
    holder[key] = value
    if value is ...:
        del holder[key]
    Path("run/run.json").write_text(json.dumps(record))
    with pytest.raises(InvalidInputError, match=rf"run/run\.json .*field {outer}.*{key}"):
        agent_service.load_run("run")
