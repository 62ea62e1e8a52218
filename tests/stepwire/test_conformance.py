"""`stepwire check`: every built-in environment passes, and a server that breaks a rule fails it."""

import os
import pty
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from env_service import Server
from env_service.envs.tabular.finite import TabularBatch, TabularFactory
from env_service.registry import BUILT_IN, Registry
from env_service.runtime import guard, guarded_env, service, session, sessions
from stepwire import make_vec
from stepwire.cli.check import verdicts
from stepwire.conformance.rules import RULES
from stepwire.errors import InvalidInputError
from stepwire.v1 import environment_pb2 as pb
from tests.containers import ROOT
from tests.helpers import train
from tests.motor import Motor, events
from tests.processes import stepwire, stepwire_json


def failures(address, name, **options):
    found = list(verdicts(address, name, options, lambda _: True))
    assert {"passed", "failed"} >= {each.result for each in found} != set()
    return {each.rule: each for each in found if each.result == "failed"}


@pytest.fixture(params=["quick", pytest.param("all", marks=pytest.mark.slow)])
def rules(request, monkeypatch):
    """The quick set leaves out the rule that waits for a lease to end."""
    if request.param == "quick":
        monkeypatch.setattr("stepwire.cli.check.RULES", [r for r in RULES if r.name != "lease"])


@pytest.mark.parametrize(
    "name",
    [
        *BUILT_IN,
        "game:tic_tac_toe",
        pytest.param("Nested", marks=pytest.mark.slow),
        "Masked",
        "same_step",
    ],
)
def test_every_environment_passes(address, name, rules):
    assert failures(address, name) == {}


def test_ads_with_delay_and_drift_pass(address, rules):
    assert failures(address, "ads", delay=5, drift=50, lifetime=30) == {}


@pytest.mark.slow
def test_a_device_is_moved_only_with_consent(stepwire_serve):
    at = stepwire_serve({"motor": Motor})
    results = {each["rule"]: each["result"] for each in stepwire_json("check", at)["verdicts"]}
    assert (results["exclusive"], results["watchdog"], events()) == ("passed", "skipped", [])
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    done = stepwire("check", at, "--set", "length=3", stdin=terminal)
    assert "real device" in done.stderr
    assert "passed  motor: watchdog" in done.stdout and "step" in events()[1]


def wrap(patch, owner, name, change):
    """Replace a function with `change(original, *arguments)`."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *arguments, **k: change(original, *arguments, **k))


def renumber(answer, self, request):
    request.sequence = self._last.sequence + 1
    return answer(self, request)


def unchecked(read, messages, layout, rows, bounded):
    try:
        return read(messages, layout, rows)
    except InvalidInputError:
        return [np.zeros(rows, np.uint8)]


def edit_description(**fields):
    def edit(describe, self, request):
        response = describe(self, request)
        for name, value in fields.items():
            setattr(response.description, name, value)
        return response

    return lambda patch, _: wrap(patch, service.Service, "describe", edit)


def on(owner, name, change):
    return lambda patch, _: wrap(patch, owner, name, change)


def keep_closed_sessions(prepare, self, command, request, response):
    work = prepare(self, command, request, response)
    return (lambda: None) if command == "close" else work


def step_early(prepare, self, command, request, response):
    if command == "step" and not self._started:
        self._env.reset(0, {})
        self._started = True
    return prepare(self, command, request, response)


def never_expire(command, self, *arguments, **keywords):
    self.expires_at = np.inf
    return command(self, *arguments, **keywords)


def never_silent(command, self, *arguments, **keywords):
    self._guard._timeout = 1e3
    return command(self, *arguments, **keywords)


def share_the_device(patch, _):
    for owner in sessions.Sessions, guard.Guard:
        patch.setattr(owner, "check_free", lambda *_: None)


SEEDS = count()
BREAKAGES = {
    "health": lambda _, server: server._listener._health.set("", 2),
    "listing": on(
        service.Service, "list", lambda f, self, _: f(self, pb.ListEnvironmentsRequest())
    ),
    "description": edit_description(max_copies=0),
    "unknown-environment": on(Registry, "world", lambda f, self, _, o: f(self, "gridworld", o)),
    "unknown-option": on(Registry, "world", lambda f, self, name, _: f(self, name, {})),
    "model": on(
        TabularFactory, "model", lambda f, self: replace(f(self), starts=f(self).starts * 2)
    ),
    "opening": edit_description(discount=0.1),
    "too-many-copies": on(session, "_check_copies", lambda *_: None),
    "exclusive": share_the_device,
    "wrong-sequence": on(session.Session, "answer", renumber),
    "closing": on(session.Session, "_prepare", keep_closed_sessions),
    "lease": on(
        sessions.Sessions,
        "_expire",
        lambda f, self, key, session: session.closed and f(self, key, session),
    ),
    "step-before-reset": on(session.Session, "_prepare", step_early),
    "outcomes": on(TabularBatch, "step", lambda f, *a: replace(f(*a), rewards=np.zeros(3))),
    "malformed-action": on(session, "read_batch", unchecked),
    "action-out-of-range": on(session, "read_batch", unchecked),
    "seed": on(TabularBatch, "reset", lambda f, self, _, options: f(self, next(SEEDS), options)),
    "exactly-once": on(
        session.Session,
        "answer",
        lambda f, self, request: (
            self._run(request) if request.sequence == self._last.sequence else f(self, request)
        ),
    ),
    "time-limit": on(TabularBatch, "step", lambda f, *a: replace(f(*a), endings=None)),
    "rendering": on(TabularBatch, "render", lambda *_: np.zeros((4, 4), np.uint8)),
    "expiry": on(guarded_env.GuardedEnv, "_command", never_expire),
    "watchdog": on(guarded_env.GuardedEnv, "_command", never_silent),
}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_server_that_breaks_a_rule_fails_it_and_is_told_the_fix(rule, monkeypatch):
    name = "motor" if rule.name in ("exclusive", "expiry", "watchdog") else "gridworld"
    monkeypatch.setattr("stepwire.cli.check.RULES", [rule])
    with Server({"motor": Motor}, "127.0.0.1:0") as server:
        BREAKAGES[rule.name](monkeypatch, server)
        failure = failures(server.address, name)[rule.name]
    assert failure.cause and failure.fix


@pytest.mark.skipif(not shutil.which("grpc_cpp_plugin"), reason="needs protobuf-compiler-grpc")
@pytest.mark.slow
def test_the_cpp_example_passes_and_is_learned():
    build = ROOT / ".cache" / "cpp"
    subprocess.run(
        ["make", "-C", ROOT / "examples/cpp", f"BUILD={build}"], check=True, capture_output=True
    )
    with subprocess.Popen([build / "corridor", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            at = server.stdout.readline().split()[-1]
            assert "passed  corridor: exactly-once" in stepwire("check", at).stdout
            with closing(make_vec("corridor", 2, at)) as envs:
                envs.reset(seed=0)
                cells = [envs.step([1, 1])[0] for _ in range(5)][-1]
                kept = envs.reset(options={"reset_mask": np.array([True, False])})[0]
                assert cells.all() and kept.tolist() == [0, cells[1]]
            policy = train("corridor", at=at, steps=5_000_000).policy
        finally:
            server.kill()
    assert [policy(cell) for cell in range(7)] == [1] * 7
    # The expected length of a walk to cell 7 that goes right four times in five.
    assert policy.weights[0, 1] == pytest.approx(
        -sum((1 - 0.25**k) / 0.6 for k in range(1, 8)), abs=0.1
    )
