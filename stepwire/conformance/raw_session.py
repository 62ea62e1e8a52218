"""A low-level client for conformance tests, which can send requests that break the contract."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from stepwire.client.remote import RemoteTransport
from stepwire.client.service import Options, Service
from stepwire.core.description import Description
from stepwire.core.outcome import Outcome
from stepwire.errors import StepwireError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import write_batch
from stepwire.wire.outcomes import OutcomeReader
from stepwire.wire.values import encode_map

_SECONDS = 60.0
_LEASE_SECONDS = 5.0


class BrokenRuleError(StepwireError):
    """The server did what a rule forbids."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise BrokenRuleError(otherwise)


def expect_status(status: str, what: str, call: Callable[..., object], **keywords: Any) -> None:
    try:
        call(**keywords)
    except StepwireError as error:
        expect(error.status == status, f"{what} gave {error.status}, not {status}: {error}")
    else:
        raise BrokenRuleError(f"{what} was accepted, where {status} was due")


class EnvUnderTest:
    """One environment on the server under test."""

    def __init__(self, transport: RemoteTransport, name: str, options: Options) -> None:
        self.transport, self.service, self.name = transport, Service(transport), name
        self.options = self.service.read_files(name, options) if options else {}
        self.cleanup = ExitStack()

    @cached_property
    def description(self) -> Description:
        return self.service.describe(self.name, self.options)


class RawSession:
    """A session that goes on with a new stream after an error, as the contract allows."""

    def __init__(self, env: EnvUnderTest) -> None:
        self._env, description = env, env.description
        self.copies = description.copies_up_to(3)
        self._id, self.sequence = secrets.token_urlsafe(16), 0
        self._link = env.transport.link(self._id, self.copies)
        self._reader = OutcomeReader(description, self.copies)
        self._random = np.random.default_rng(0)
        self.outcome: Outcome | None = None
        env.cleanup.callback(self.close)

    def request(self, **fields: Any) -> pb.SessionResponse:
        fields.setdefault("sequence", self.sequence + 1)
        message = pb.SessionRequest(**fields)
        self._link.send(message)
        try:
            self.response = self._link.receive(_SECONDS)
        except StepwireError:
            self.reconnect()
            raise
        answered = self.response.sequence
        expect(answered == message.sequence, f"request {message.sequence} got response {answered}")
        self.sequence = message.sequence
        return self.response

    def reconnect(self) -> None:
        self._link.close()
        self._link = self._env.transport.link(self._id, self.copies)

    def open(self, **fields: Any) -> Self:
        choice = pb.Choice(name=self._env.name, options=encode_map(self._env.options))
        fields = {"copies": self.copies, "lease_seconds": _LEASE_SECONDS} | fields
        self.request(open=pb.Open(environment=choice, **fields))
        return self

    def reset(self, seed: int = 0, **fields: Any) -> Self:
        message = self.request(reset=pb.Reset(seed=seed), **fields).outcome
        self.outcome = self._reader.read(message, stepped=False)
        return self

    def step(self, step: pb.Step | None = None, **fields: Any) -> Outcome:
        message = self.request(step=step or self.random_step(), **fields).outcome
        self.outcome = self._reader.read(message, stepped=True)
        return self.outcome

    def random_step(self) -> pb.Step:
        """Random actions, from those that are allowed."""
        layout, step = self._env.description.actions, pb.Step()
        masks = self.outcome.masks if self.outcome else None
        layout.space.seed(int(self._random.integers(1 << 30)))
        if masks is None:
            batch = layout.stack([layout.split(layout.space.sample()) for _ in range(self.copies)])
        else:
            batch = self._env.description.masking.sample(masks, self._random)
        write_batch(step.actions, batch)
        return step

    def close(self) -> None:
        with suppress(StepwireError):
            if self.sequence:
                self.request(close=pb.Close())
        self._link.close()
