"""The rules. A rule's name is its function's, and its docstring is the fix."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from stepwire.conformance.raw_session import EnvUnderTest, RawSession, expect, expect_status
from stepwire.core.description import Description
from stepwire.core.outcome import INTERRUPTED, Outcome
from stepwire.health import is_serving
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import decode_array
from stepwire.wire.descriptions import decode_description

_FEW_STEPS, _STEPS, _MAX_STEPS = 5, 200, 2000


RULES: list["Rule"] = []


@dataclass
class Rule:
    """Registers a check. It applies only `when` a description suits it, and says if it `moves`."""

    moves: bool = False
    when: Callable[[Description], object] | None = None

    def __call__(self, check: Callable[[EnvUnderTest], None]) -> None:
        self.name, self.check = check.__name__.replace("_", "-"), check
        self.fix = " ".join((check.__doc__ or "").split())
        RULES.append(self)


@Rule()
def health(env: EnvUnderTest) -> None:
    """Serve grpc.health.v1.Health, and answer SERVING for the name ""."""
    expect(is_serving(env.transport.channel), "the health check failed")


@Rule()
def listing(env: EnvUnderTest) -> None:
    """ListEnvironments names every environment or, asked for one, that one alone."""
    expect(env.name in [each.name for each in env.service.listings()], f"{env.name} is not listed")
    named = [each.name for each in env.service.listings(env.name)]
    expect(named == [env.name], f"asking for {env.name} listed {named[:5]}")


@Rule()
def description(env: EnvUnderTest) -> None:
    """Give both spaces and a max_copies of at least 1; see Description in environment.proto."""
    expect(env.description.widest_batch, "not even one copy fits in a message")


@Rule()
def unknown_environment(env: EnvUnderTest) -> None:
    """Fail with NOT_FOUND when no environment has the name."""
    expect_status("NOT_FOUND", "an unknown name", lambda: env.service.describe("no such name", {}))


@Rule()
def unknown_option(env: EnvUnderTest) -> None:
    """Fail with INVALID_ARGUMENT on an option that you do not know, so that a typo is noticed."""
    describe = partial(env.service.describe, env.name, {**env.options, "no_such_option": 1})
    expect_status("INVALID_ARGUMENT", "an unknown option", describe)


@Rule(when=lambda it: it.has_model)
def model(env: EnvUnderTest) -> None:
    """Each pair's probabilities must sum to 1; see GetModelResponse. Or unset has_model."""
    env.service.model(env.name, env.options)


@Rule()
def opening(env: EnvUnderTest) -> None:
    """Answer Open with the request's sequence, and the Description that Describe gives."""
    opened = decode_description(RawSession(env).open().response.opened)
    expect(opened == env.description, "Open and DescribeEnvironment differ")


@Rule()
def too_many_copies(env: EnvUnderTest) -> None:
    """Fail an Open for more than max_copies with RESOURCE_EXHAUSTED."""
    copies = min(env.description.max_copies + 1, 2**32 - 1)
    expect_status("RESOURCE_EXHAUSTED", f"{copies} copies", RawSession(env).open, copies=copies)


@Rule(when=lambda it: it.exclusive)
def exclusive(env: EnvUnderTest) -> None:
    """While one session is open, fail another's Open with RESOURCE_EXHAUSTED."""
    RawSession(env).open()
    expect_status("RESOURCE_EXHAUSTED", "a second session", RawSession(env).open)


@Rule()
def wrong_sequence(env: EnvUnderTest) -> None:
    """Fail with FAILED_PRECONDITION unless the sequence is the last one, or one more."""
    session = RawSession(env).open()
    expect_status("FAILED_PRECONDITION", "a gap", session.request, close=pb.Close(), sequence=3)


@Rule()
def closing(env: EnvUnderTest) -> None:
    """Answer Close with `closed`, and forget the session: its id then gets NOT_FOUND."""
    session = RawSession(env).open()
    response = session.request(close=pb.Close())
    expect(response.HasField("closed"), "Close was not answered with closed")
    session.reconnect()
    expect_status("NOT_FOUND", "a closed session", session.request, close=pb.Close())


@Rule()
def lease(env: EnvUnderTest) -> None:
    """Free a session once it has had no stream for lease_seconds."""
    session = RawSession(env).open(lease_seconds=0.1)
    session.reconnect()
    time.sleep(1.5)
    expect_status("NOT_FOUND", "an abandoned session", session.request, close=pb.Close())


@Rule(moves=True)
def step_before_reset(env: EnvUnderTest) -> None:
    """Fail a Step that comes before the first Reset with FAILED_PRECONDITION."""
    session = RawSession(env).open()
    step = session.random_step()
    expect_status("FAILED_PRECONDITION", "an early Step", session.request, step=step)


@Rule(moves=True)
def outcomes(env: EnvUnderTest) -> None:
    """Send arrays of the types and lengths that the spaces fix; see Outcome and Space."""
    _rollout(env, RawSession(env).open().reset(), _steps(env))


@Rule(moves=True)
def malformed_action(env: EnvUnderTest) -> None:
    """Fail actions of the wrong length or type with INVALID_ARGUMENT, and keep the session."""
    session = RawSession(env).open().reset()
    long, mistyped = session.random_step(), session.random_step()
    long.actions[0].data *= 2
    mistyped.actions[0].type = pb.DATA_TYPE_UNSPECIFIED
    expect_status("INVALID_ARGUMENT", "an array twice too long", session.request, step=long)
    expect_status("INVALID_ARGUMENT", "an array with no type", session.request, step=mistyped)
    session.step()


@Rule(moves=True, when=lambda it: _out_of_range(it) is not None)
def action_out_of_range(env: EnvUnderTest) -> None:
    """Fail an action outside its space with INVALID_ARGUMENT, before anything runs."""
    session, leaf = RawSession(env).open().reset(), env.description.actions.leaves[0]
    step = session.random_step()
    invalid = np.full((session.copies, *leaf.shape), _out_of_range(env.description), leaf.dtype)
    step.actions[0].data = invalid.tobytes()
    expect_status("INVALID_ARGUMENT", f"the action {invalid.flat[0]}", session.request, step=step)


@Rule(moves=True, when=lambda it: not it.device)
def seed(env: EnvUnderTest) -> None:
    """Draw every random number from Reset.seed, so that a seed and the actions fix the outcomes."""
    first = _transcript(env, resending=False)
    expect(first == _transcript(env, resending=False), "two runs with one seed differ")


@Rule(moves=True)
def exactly_once(env: EnvUnderTest) -> None:
    """Keep the session and its last response when a stream dies. If the same sequence comes
    again, send that response, and run nothing.
    """
    resent = _transcript(env, resending=True)
    if not env.description.device:
        expect(resent == _transcript(env, resending=False), "a request sent again was run again")


@Rule(moves=True, when=lambda it: 0 < it.time_limit <= (_FEW_STEPS if it.device else _MAX_STEPS))
def time_limit(env: EnvUnderTest) -> None:
    """End each episode by its time_limit, with the reason 2 (truncated)."""
    session = RawSession(env).open().reset()
    endings = [each.endings for each in _rollout(env, session, env.description.time_limit)]
    ended = {int(copy) for each in endings if each for copy in each.copies}
    expect(len(ended) == session.copies, "an episode outlasted the time limit")


@Rule(moves=True, when=lambda it: it.render_modes)
def rendering(env: EnvUnderTest) -> None:
    """Answer Render with text for "ansi", and with UINT8 (height, width, 3) for "rgb_array"."""
    for mode in sorted({"ansi", "rgb_array"} & set(env.description.render_modes)):
        session = RawSession(env).open(render_mode=mode).reset()
        frame = session.request(render=pb.Render()).frame
        session.close()
        if mode == "ansi":
            expect(frame.text, "an ansi frame has no text")
        else:
            pixels = decode_array(frame.pixels)
            expect(pixels.dtype == np.uint8 and pixels.shape[2:] == (3,), "a frame is not RGB")


@Rule(moves=True, when=lambda it: it.device)
def expiry(env: EnvUnderTest) -> None:
    """Put the device's clock in each response. Do not run a command once that clock has passed
    its expires_at: report the copy as interrupted.
    """
    session = RawSession(env).open().reset()
    expect(session.response.clock > 0, "a response has no clock")
    expect(_is_interrupted(session.step(expires_at=session.response.clock / 2)), "a stale Step ran")


@Rule(moves=True, when=lambda it: it.device)
def watchdog(env: EnvUnderTest) -> None:
    """Stop after command_timeout with no command, and stay interrupted until a Reset."""
    assert env.description.device
    session = RawSession(env).open().reset()
    time.sleep(env.description.device.command_timeout + 0.3)
    expect(_is_interrupted(session.step()), "a Step ran after the commands had ceased")
    expect(_is_interrupted(session.step()), "the device went on without a Reset")


def _steps(env: EnvUnderTest) -> int:
    is_slow = env.description.device or env.description.step_seconds > 0.005
    return _FEW_STEPS if is_slow else _STEPS


def _rollout(env: EnvUnderTest, session: RawSession, steps: int) -> list[Outcome]:
    results = []
    for _ in range(steps):
        results.append(session.step())
        if env.description.halts(results[-1].endings):
            session.reset()
    return results


def _transcript(env: EnvUnderTest, *, resending: bool) -> list[pb.Outcome]:
    session = RawSession(env).open().reset(seed=7)
    received = [session.response.outcome]
    for _ in range(min(_steps(env), 20)):
        session.step(step := session.random_step())
        received.append(session.response.outcome)
        if resending:
            session.reconnect()
            again = session.request(step=step, sequence=session.sequence).outcome
            expect(again == received[-1], "a request sent again got another response")
    session.close()
    return received


def _out_of_range(description: Description) -> float | None:
    """A value that the first action array can hold and its space cannot, if there is one."""
    leaf = description.actions.leaves[0]
    if leaf.dtype.kind == "f":
        return np.nan
    if description.unbounded_actions and not leaf.counted:
        return None
    highest = int(leaf.counts.max() - 1 if leaf.counted else leaf.high.max())
    return highest + 1 if leaf.dtype.kind != "b" and highest < np.iinfo(leaf.dtype).max else None


def _is_interrupted(outcome: Outcome) -> bool:
    return outcome.endings is not None and outcome.endings.reasons[0] == INTERRUPTED
