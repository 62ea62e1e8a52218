"""What runs in a plain Gymnasium loop is served as it is, and a shared service stays closed."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stepwire
from env_service import Server
from env_service.adapters.gymnasium.options import Keywords
from stepwire.client.service import Service
from stepwire.core.own import OwnEnvironment, own_by_name
from stepwire.errors import EnvironmentFailedError, InvalidInputError, NotFoundError
from tests import ordinary, processes
from tests.ordinary import traced_places
from tests.proxy import Proxy

THREAD_BOUND = "InstallsSignal", "TakesEventLoop", "OpenedAtImport"
REQUIRED = {"config": {"size": 3}, "name": "a b"}


def named(name):
    return f"tests.ordinary:{name}"


def walked(env):
    """The return of going right."""
    with env:
        env.reset()
        return sum(env.step(1)[1] for _ in range(5))


def first_info(name, /, **options):
    """From a private service in this process."""
    with Service.connect(own=own_by_name(name), in_process=True) as service:
        return service.open(name, options, 1, with_info=True).reset().infos.get(0)


@pytest.fixture(scope="module")
def shared():
    served = (f"{name}={named(name)}" for name in (*THREAD_BOUND, "Configured", "Fails"))
    bound = "--set", 'Configured.config={"size": 3}', "--set", "Configured.name=a b"
    with processes.serving(*served, *bound, "echo=tests.faithful:Echo", "--text-options") as it:
        yield it


# Threads


def test_a_private_service_gives_an_environment_its_main_thread():
    assert walked(stepwire.make(named("NeedsTheMainThread"))) == -5


@pytest.mark.parametrize("name", THREAD_BOUND)
def test_a_shared_service_gives_it_the_main_thread_of_a_worker(shared, name):
    assert walked(stepwire.make(name, shared.address)) == -5


@pytest.mark.slow
def test_serve_gives_its_own_main_thread_to_a_lambda_that_needs_it():
    address = processes.free_address()
    script = (
        "import env_service; from tests.ordinary import *\n"
        f"env_service.serve({{'it': lambda: NeedsTheMainThread()}}, {address!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as service:
        try:
            assert b"listening" in service.stderr.readline()
            assert walked(stepwire.make("it", address)) == -5
        finally:
            service.terminate()
    assert service.returncode == 0


@pytest.mark.parametrize("target", [named("Traced"), ordinary.Traced, ordinary.TracedDevice])
def test_an_environment_stays_on_its_thread_across_reconnects(target):
    with (
        Server({"it": target}, "127.0.0.1:0") as server,
        Proxy(server.address) as proxy,
        stepwire.make("it", proxy.address) as env,
    ):
        env.reset()
        for cell in range(1, 5):
            proxy.cut()
            assert env.step(1)[0] == cell
    process, thread = traced_places()[-1]
    assert (process != os.getpid()) == (thread == "main") == isinstance(target, str)


# Arguments


def test_its_owner_can_give_an_environment_any_argument():
    name = named("Configured")
    assert first_info(name, **REQUIRED)["given"] == (3, "a b", None, 1)
    assert first_info(name, **REQUIRED, cost=2, bonus=0.5)["given"] == (3, "a b", 2, 0.5)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("shape", [2, 3], (2, 3)),
        ("side", "left", ordinary.Side.LEFT),
        ("side", None, None),
        ("folder", "maps/a", Path("maps/a")),
        ("label", 7, "7"),
        ("count", 1e3, 1000),
        ("goal", [1, 2], np.float32([1, 2])),
    ],
)
def test_json_becomes_the_type_that_the_parameter_shows(key, value, expected):
    assert first_info(named("Typed"), **{key: value})[key] == repr(expected)


_SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(st.recursive(_SCALARS, lambda x: st.lists(x) | st.dictionaries(st.text(), x), max_leaves=6))
def test_an_argument_of_no_stated_type_is_never_changed(value):
    arguments = dict.fromkeys(["config", "bonus"], value)
    assert repr(Keywords(ordinary.Configured).converted(arguments)) == repr(arguments)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("Configured", {"name": "a"}, "needs its argument config: add --set config=VALUE"),
        ("Configured", REQUIRED | {"bonsu": 2}, "did you mean 'bonus'"),
        ("Configured", REQUIRED | {"cost": "two"}, "cost='two': should be a valid integer"),
        ("Typed", {"label": 1.1}, "label=1.1: should be text, so put it in double quotes"),
        ("Typed", {"mode": "c"}, "mode='c': should be 'a' or 'b'"),
        ("Typed", {"goal": [1, [2]]}, r"option goal=\[1, \[2\]\]: "),
        ("Typed", {"time_limit": 0}, "time_limit"),
        ("DATABASE.in_transaction", {}, "is no environment, nor a callable that makes one"),
    ],
)
def test_a_wrong_argument_is_named(name, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        first_info(named(name), **options)


def test_a_client_sets_numbers_but_nothing_that_the_owner_bound(shared):
    with stepwire.make("Configured", shared.address, cost=2, bonus=0.5) as env:
        assert env.reset()[1]["given"] == (3, "a b", 2, 0.5)
    for options in {"name": "other"}, {"config": {"size": 1}}, {"bonus": "text"}:
        with pytest.raises(InvalidInputError, match=next(iter(options))):
            stepwire.make("Configured", shared.address, **options)


@pytest.mark.parametrize("name", ["marks:Env", "gym:marks:Env-v0"])
def test_a_client_cannot_name_code(stepwire_address, monkeypatch, name):
    Path("marks.py").write_text("open('imported', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(NotFoundError, match="imports nothing that a client names"):
        stepwire.make(name, stepwire_address)
    assert not Path("imported").exists()


def test_the_owner_can_allow_text_in_reset_options(shared):
    with stepwire.make("echo", shared.address) as env:
        assert env.reset(options={"map": "a.txt"})[1]["given"] == ({"map": "a.txt"},)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("it.name=a", "it needs its argument config: add --set it.config=VALUE"),
        ("name=a", "--set takes NAME.KEY=VALUE here"),
        ("its.name=a", "did you mean 'it'"),
    ],
)
def test_serve_names_a_wrong_argument(flag, cause):
    command = "serve", f"it={named('Configured')}", "--listen", "127.0.0.1:0", "--set", flag
    assert cause in processes.stepwire(*command, status=2).stderr


# Names


@pytest.fixture
def package(monkeypatch):
    """One in the working directory, laid out as Gymnasium's template is."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("mazes").mkdir()
    Path("mazes/__init__.py").write_text(
        "from gymnasium import register\n"
        f"register(id='Mazes/Hall-v0', entry_point={named('Configured')!r}, kwargs={REQUIRED})"
    )


def test_an_id_says_which_import_registers_it_and_works_with_that(package):
    with pytest.raises(NotFoundError, match="importing mazes: use gym:mazes:Mazes/Hall-v0"):
        first_info("gym:Mazes/Hall-v0")
    assert "mazes" not in sys.modules
    assert walked(stepwire.make("gym:mazes:Mazes/Hall-v0", bonus=2)) == -10


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gym:Cartpole-v1", "did you mean 'gym:CartPole-v1'"),
        ("gym:Nowhere-v0", "If an import registers it, use gym:MODULE:Nowhere-v0"),
        ("mine.py:Env", "use mine:Env in the folder that holds it"),
        ("mine.Env", "name your own as module:factory"),
        ("absent:Env", "No module named 'absent'"),
    ],
)
def test_a_wrong_name_gets_advice(package, name, cause):
    Path("mine.py").touch()
    with pytest.raises(stepwire.StepwireError, match=cause):
        first_info(name)


# The old Gym interface


def test_four_values_tell_an_ending_from_a_time_limit(stepwire_serve):
    with stepwire.make("it", stepwire_serve({"it": ordinary.FourValues})) as env:
        for action, steps, last in (1, 5, (5, -1, True, False)), (0, 30, (0, -1, False, True)):
            assert env.reset(seed=1) == (0, {})
            assert [env.step(action)[:4] for _ in range(steps)][-1] == last


def test_an_old_environment_is_seeded_and_drawn_in_its_own_way(stepwire_serve):
    at = stepwire_serve({"it": ordinary.NoBaseClass})
    with stepwire.make("it", at, render_mode="ansi") as env:
        assert (env.reset(seed=7), env.render()) == ((7, {}), "drawn as ansi")
        assert env.step(99) == (99, 1, True, False, {})


# Only one of it


@pytest.mark.slow
def test_one_that_can_exist_once_in_a_process_gets_a_process_for_each_copy():
    with closing(stepwire.make_vec(named("OnePerProcess"), 2)) as envs:
        envs.reset()
        cells, *_, infos = envs.step([1, 0])
    assert cells.tolist() == [1, 0] and len(set(infos["process"])) == 2


def test_the_only_copy_is_free_once_it_is_closed_however_long_that_takes(
    stepwire_serve, monkeypatch
):
    monkeypatch.setattr("stepwire.client.session._CLOSE_SECONDS", 0.01)
    port = int(processes.free_address().split(":")[1])
    at = stepwire_serve({"it": lambda: ordinary.OnePerMachine(port, closing=0.15)})
    assert [walked(stepwire.make("it", at)) for _ in range(2)] == [-5, -5]


def test_an_instance_is_served_alone_and_left_open(stepwire_serve):
    at = stepwire_serve({"it": OwnEnvironment(env := ordinary.Traced())})
    assert walked(stepwire.make("it", at)) == -5
    assert env.cell == 5 and "close" not in env.log.read_text()


# Failures


@pytest.mark.parametrize(
    ("after", "doing"),
    [pytest.param(0, "being made", marks=pytest.mark.slow), (500, "running step")],
)
def test_a_crash_ends_only_its_own_session(shared, after, doing):
    def crash():
        with stepwire.make("Fails", shared.address, after=after, crash=True) as env:
            env.reset()
            for _ in range(after):
                env.step(0)

    with stepwire.make("OpenedAtImport", shared.address) as other:
        with pytest.raises(EnvironmentFailedError, match=f"{doing}: .* killed by signal 9"):
            crash()
        assert walked(other) == -5


def test_the_owner_sees_the_environments_traceback_and_a_client_does_not(shared):
    with pytest.raises(EnvironmentFailedError, match="being made: ZeroDivisionError") as caught:
        stepwire.make("Fails", shared.address)
    assert not hasattr(caught.value, "__notes__") and "ordinary.py" not in str(caught.value)
    assert processes.frames_in(shared.log()) == ["ordinary.py:__init__", "ordinary.py:count_down"]
