"""A real device's steps, kept so that later runs can learn from them.

A recording is a file of `Outcome` messages, each after its length as a varint. One with no rewards
answers a reset. The others name the action that ran in `overrides`.
"""

import io
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
from google.protobuf import proto

from agent_service import loop
from agent_service.core.problem import Problem
from agent_service.core.session_env import SessionEnv, SessionLike
from stepwire.core.arrays import Batch
from stepwire.core.description import Description, Device
from stepwire.core.outcome import INTERRUPTED, ONLY_COPY, TERMINATED, TRUNCATED, Outcome, Overrides
from stepwire.errors import StepwireError
from stepwire.numerics.lookup import Lookup
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.outcomes import OutcomeReader, write_outcome

FOLDER = "recordings"


class Recorder:
    """A session that writes down each outcome before the learner sees it."""

    def __init__(self, session: SessionLike, run: Path) -> None:
        self._session, self.rget = session, session.rget
        self.copies, self.description, self.sequence = session.copies, session.description, 0
        (run / FOLDER).mkdir(exist_ok=True)
        for number in count(1):
            with suppress(FileExistsError):
                self._file = (run / FOLDER / f"{number:06}.outcomes").open("xb")
                break

    def reset(self, seed: int | None) -> Outcome:
        if not (outcome := self._session.reset(seed)).endings:
            self._write(outcome)
        return outcome

    def send(self, actions: Batch) -> None:
        self._sent = Overrides(ONLY_COPY, actions)
        self._session.send(actions)

    def get(self) -> Outcome:
        outcome = self._session.get()
        self._write(replace(outcome, overrides=outcome.overrides or self._sent))
        return outcome

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())

    def _write(self, outcome: Outcome) -> None:
        self.sequence = self._session.sequence
        proto.serialize_length_prefixed(as_message(outcome), self._file)  # type: ignore[arg-type]
        self._file.flush()


class Playback:
    """A recording as a session. Whatever it is sent, it answers that the recorded action ran."""

    copies, sequence = 1, 0

    def __init__(self, description: Description, messages: Iterable[pb.Outcome]) -> None:
        self.description = replace(description, device=description.device or Device())
        self._messages, self._reader = deque(messages), OutcomeReader(description, 1)
        self._outcome = description.interruption()

    def is_spent(self) -> bool:
        return not self._messages

    def reset(self, seed: int | None) -> Outcome:
        while self._is_at_a_step():
            self._messages.popleft()
        if self.is_spent():
            return self.description.interruption()
        return self._reader.read(self._messages.popleft(), stepped=False)

    def send(self, actions: Batch) -> None:
        self._outcome = self.description.interruption()
        if self._is_at_a_step():
            self._outcome = self._reader.read(self._messages.popleft(), stepped=True)
            if self._outcome.endings and not self._outcome.endings.observations:
                self._outcome.endings.observations = self._outcome.observations

    def get(self) -> Outcome:
        return self._outcome

    def rget(self) -> Lookup:
        rewards = self._outcome.rewards
        return Lookup(np.zeros(1)) if rewards is None else Lookup(*self._reader.amounts(rewards))

    def _is_at_a_step(self) -> bool:
        return bool(self._messages) and self._messages[0].HasField("rewards")


def warm_up(problem: Problem, agent: loop.Agent) -> None:
    """Compile an agent's kernels on made-up steps. A device's watchdog would not wait for that."""
    description = problem.description
    blank = description.interruption()
    assert blank.endings
    start = replace(blank, endings=None)
    step = replace(start, rewards=np.zeros(1, np.uint8 if description.reward_levels else float))
    outcomes = []
    for reason in TERMINATED, TRUNCATED, INTERRUPTED:
        last = replace(step, endings=replace(blank.endings, reasons=np.full(1, reason)))
        outcomes += [start, step, step, step, last]
    playback = Playback(description, map(as_message, outcomes))
    with suppress(StepwireError):  # a made-up state may be one that a given policy has no row for
        loop.run([SessionEnv(playback, problem, 0)], agent, playback.is_spent)


def as_message(outcome: Outcome) -> pb.Outcome:
    write_outcome(message := pb.Outcome(), outcome)
    return message


def read(run: Path) -> Iterator[pb.Outcome]:
    """Every session's outcomes, in turn. One that a crash cut short is left out."""
    for path in sorted((run / FOLDER).glob("*.outcomes")):
        stream = io.BytesIO(content := path.read_bytes())
        try:
            while message := proto.parse_length_prefixed(pb.Outcome, stream):
                yield message
        except Exception:
            if stream.tell() < len(content):
                raise
