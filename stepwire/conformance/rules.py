"""The rules. A rule's name is its function's, and its docstring is the fix."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stepwire.conformance.probe import Probe, Subject, expect, expect_status
from stepwire.core.description import Description
from stepwire.core.outcome import INTERRUPTED, Outcome
from stepwire.health import is_serving
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import decode_array
from stepwire.wire.descriptions import decode_description

Check = Callable[[Subject], None]

_STEPS, _REAL_STEPS = 200, 5
_LONGEST_LIMIT = 2000


@dataclass(frozen=True)
class Rule:
    name: str
    fix: str
    check: Check
    moves: bool
    applies: Callable[[Description], object] | None


RULES: list[Rule] = []


def rule(
    *, moves: bool = False, when: Callable[[Description], object] | None = None
) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        fix = " ".join((check.__doc__ or "").split())
        RULES.append(Rule(check.__name__.replace("_", "-"), fix, check, moves, when))
        return check

    return register


@rule()
def health(it: Subject) -> None:
    """Serve grpc.health.v1.Health, and answer SERVING for the name ""."""
    expect(is_serving(it.transport.channel), "the health check failed")


@rule()
def listing(it: Subject) -> None:
    """ListEnvironments names every environment or, asked for one, that one alone."""
    expect(it.name in [each.name for each in it.service.listings()], f"{it.name} is not listed")
    named = [each.name for each in it.service.listings(it.name)]
    expect(named == [it.name], f"asking for {it.name} listed {named[:5]}")


@rule()
def description(it: Subject) -> None:
    """Give both spaces and a max_copies of at least 1; see Description in environment.proto."""
    expect(it.description.widest_batch, "not even one copy fits in a message")


@rule()
def unknown_environment(it: Subject) -> None:
    """Fail with NOT_FOUND when no environment has the name."""
    expect_status("NOT_FOUND", "an unknown name", lambda: it.service.describe("no such name", {}))


@rule()
def unknown_option(it: Subject) -> None:
    """Fail with INVALID_ARGUMENT on an option that you do not know, so that a typo is noticed."""
    options = {**it.options, "no_such_option": 1}
    expect_status(
        "INVALID_ARGUMENT", "an unknown option", lambda: it.service.describe(it.name, options)
    )


@rule(when=lambda it: it.has_model)
def model(it: Subject) -> None:
    """Each pair's probabilities must sum to 1; see GetModelResponse. Or unset has_model."""
    it.service.model(it.name, it.options)


@rule()
def opening(it: Subject) -> None:
    """Answer Open with the request's sequence, and the Description that Describe gives."""
    opened = decode_description(it.probe().open().response.opened)
    expect(opened == it.description, "Open and DescribeEnvironment differ")


@rule()
def too_many_copies(it: Subject) -> None:
    """Fail an Open for more than max_copies with RESOURCE_EXHAUSTED."""
    copies = min(it.description.max_copies + 1, 2**32 - 1)
    expect_status("RESOURCE_EXHAUSTED", f"{copies} copies", lambda: it.probe().open(copies=copies))


@rule(when=lambda it: it.exclusive)
def exclusive(it: Subject) -> None:
    """While one session is open, fail another's Open with RESOURCE_EXHAUSTED."""
    it.probe().open()
    expect_status("RESOURCE_EXHAUSTED", "a second session", it.probe().open)


@rule()
def wrong_sequence(it: Subject) -> None:
    """Fail with FAILED_PRECONDITION unless the sequence is the last one, or one more."""
    probe = it.probe().open()
    expect_status("FAILED_PRECONDITION", "a gap", lambda: probe.ask(close=pb.Close(), sequence=3))


@rule()
def closing(it: Subject) -> None:
    """Answer Close with `closed`, and forget the session: its id then gets NOT_FOUND."""
    probe = it.probe().open()
    expect(probe.ask(close=pb.Close()).HasField("closed"), "Close was not answered with closed")
    probe.reconnect()
    expect_status("NOT_FOUND", "a closed session", lambda: probe.ask(close=pb.Close()))


@rule()
def lease(it: Subject) -> None:
    """Free a session once it has had no stream for lease_seconds."""
    probe = it.probe().open(lease_seconds=0.1)
    probe.reconnect()
    time.sleep(1.5)
    expect_status("NOT_FOUND", "an abandoned session", lambda: probe.ask(close=pb.Close()))


@rule(moves=True)
def step_before_reset(it: Subject) -> None:
    """Fail a Step that comes before the first Reset with FAILED_PRECONDITION."""
    probe = it.probe().open()
    expect_status("FAILED_PRECONDITION", "an early Step", lambda: probe.ask(step=probe.any_step()))


@rule(moves=True)
def outcomes(it: Subject) -> None:
    """Send arrays of the types and lengths that the spaces fix; see Outcome and Space."""
    _play(it, it.probe().open().reset(), _steps(it))


@rule(moves=True)
def malformed_action(it: Subject) -> None:
    """Fail actions of the wrong length or type with INVALID_ARGUMENT, and keep the session."""
    probe = it.probe().open().reset()
    long, mistyped = probe.any_step(), probe.any_step()
    long.actions[0].data *= 2
    mistyped.actions[0].type = pb.DATA_TYPE_UNSPECIFIED
    expect_status("INVALID_ARGUMENT", "an array twice too long", lambda: probe.ask(step=long))
    expect_status("INVALID_ARGUMENT", "an array with no type", lambda: probe.ask(step=mistyped))
    probe.step()


@rule(moves=True, when=lambda it: _beyond(it) is not None)
def action_out_of_range(it: Subject) -> None:
    """Fail an action outside its space with INVALID_ARGUMENT, before anything runs."""
    probe, leaf = it.probe().open().reset(), it.description.actions.leaves[0]
    step = probe.any_step()
    beyond = np.full((probe.copies, *leaf.shape), _beyond(it.description), leaf.dtype)
    step.actions[0].data = beyond.tobytes()
    expect_status("INVALID_ARGUMENT", f"the action {beyond.flat[0]}", lambda: probe.ask(step=step))


@rule(moves=True, when=lambda it: not it.device)
def seed(it: Subject) -> None:
    """Draw every random number from Reset.seed, so that a seed and the actions fix the outcomes."""
    first = _transcript(it, resending=False)
    expect(first == _transcript(it, resending=False), "two runs with one seed differ")


@rule(moves=True)
def exactly_once(it: Subject) -> None:
    """Keep the session and its last response when a stream dies. If the same sequence comes
    again, send that response, and run nothing.
    """
    resent = _transcript(it, resending=True)
    if not it.description.device:
        expect(resent == _transcript(it, resending=False), "a request sent again was run again")


@rule(
    moves=True, when=lambda it: 0 < it.time_limit <= (_REAL_STEPS if it.device else _LONGEST_LIMIT)
)
def time_limit(it: Subject) -> None:
    """End each episode by its time_limit, with the reason 2 (truncated)."""
    probe = it.probe().open().reset()
    endings = [each.endings for each in _play(it, probe, it.description.time_limit)]
    ended = {int(copy) for each in endings if each for copy in each.copies}
    expect(len(ended) == probe.copies, "an episode outlasted the time limit")


@rule(moves=True, when=lambda it: it.render_modes)
def rendering(it: Subject) -> None:
    """Answer Render with text for "ansi", and with UINT8 (height, width, 3) for "rgb_array"."""
    for mode in it.description.render_modes:
        probe = it.probe().open(render_mode=mode).reset()
        frame = probe.ask(render=pb.Render()).frame
        probe.close()
        if mode == "ansi":
            expect(frame.text, "an ansi frame has no text")
        else:
            pixels = decode_array(frame.pixels)
            expect(pixels.dtype == np.uint8 and pixels.shape[2:] == (3,), "a frame is not RGB")


@rule(moves=True, when=lambda it: it.device)
def expiry(it: Subject) -> None:
    """Put the device's clock in each response. Do not run a command once that clock has passed
    its expires_at: report the copy as interrupted.
    """
    probe = it.probe().open().reset()
    expect(probe.response.clock > 0, "a response has no clock")
    expect(_is_interrupted(probe.step(expires_at=probe.response.clock / 2)), "a stale Step ran")


@rule(moves=True, when=lambda it: it.device)
def watchdog(it: Subject) -> None:
    """Stop after command_timeout with no command, and stay interrupted until a Reset."""
    assert it.description.device
    probe = it.probe().open().reset()
    time.sleep(it.description.device.command_timeout + 0.3)
    expect(_is_interrupted(probe.step()), "a Step ran after the commands had ceased")
    expect(_is_interrupted(probe.step()), "the device went on without a Reset")


def _steps(it: Subject) -> int:
    return _REAL_STEPS if it.description.device or it.description.step_seconds > 0.005 else _STEPS


def _play(it: Subject, probe: Probe, steps: int) -> list[Outcome]:
    played = []
    for _ in range(steps):
        played.append(probe.step())
        if it.description.halts(played[-1].endings):
            probe.reset()
    return played


def _transcript(it: Subject, *, resending: bool) -> list[pb.Outcome]:
    probe = it.probe().open().reset(seed=7)
    heard = [probe.response.outcome]
    for _ in range(min(_steps(it), 20)):
        probe.step(step := probe.any_step())
        heard.append(probe.response.outcome)
        if resending:
            probe.reconnect()
            again = probe.ask(step=step, sequence=probe.sequence).outcome
            expect(again == heard[-1], "a request sent again got another response")
    probe.close()
    return heard


def _beyond(it: Description) -> float | None:
    """A value that the first action array can hold and its space cannot, if there is one."""
    leaf = it.actions.leaves[0]
    if leaf.dtype.kind == "f":
        return np.nan
    highest = int(leaf.counts.max() - 1 if leaf.counted else leaf.high.max())
    return highest + 1 if leaf.dtype.kind != "b" and highest < np.iinfo(leaf.dtype).max else None


def _is_interrupted(outcome: Outcome) -> bool:
    return outcome.endings is not None and outcome.endings.reasons[0] == INTERRUPTED
