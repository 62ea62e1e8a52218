"""A session: N copies of one environment, stepped together."""

import math
import secrets
import threading
import time
from contextlib import AbstractContextManager, suppress
from typing import Any

from stepwire.client.transport import Transport
from stepwire.core.arrays import Array, Batch
from stepwire.core.outcome import Outcome
from stepwire.errors import EnvironmentFailedError, InvalidInputError, NotReadyError, StepwireError
from stepwire.numerics.lookup import Lookup
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import write_batch
from stepwire.wire.descriptions import decode_description
from stepwire.wire.frames import read_frame
from stepwire.wire.outcomes import OutcomeReader
from stepwire.wire.values import encode_map, refuse_object

TIMEOUT_SECONDS = 60.0
_OPEN_SECONDS = 300.0
_CLOSE_SECONDS = 2.0
_REFUSED_SECONDS = 0.05  # a pause, so that a stopped device is not flooded with resets


def contract_error(cause: object) -> EnvironmentFailedError:
    return EnvironmentFailedError(f"the service broke the contract: {cause}")


class Session(AbstractContextManager["Session"]):
    """`reset`, then `send` the actions, `get` the states and `rget` the rewards.

    `send` returns at once, so that other work can go on while the step is in flight. `get` and
    `rget` read the same response, in either order. After any failure the session is closed, so a
    late response can never be taken for the answer to a later request.
    """

    def __init__(self, transport: Transport, request: pb.Open, timeout: float) -> None:
        self.copies, self._timeout = request.copies, timeout
        self._close_seconds = _CLOSE_SECONDS
        session_id = secrets.token_urlsafe(16)
        self._link = transport.link(session_id, request.copies)
        self._heartbeat = Heartbeat(transport, session_id)
        self.sequence = 0
        """The number of the last request, by which late rewards name their step."""
        self._expiry_offset: float | None = None
        """Devices only: add this to `time.monotonic()` to get a command's `expires_at`."""
        self._in_flight = self.closed = False
        self._outcome: Outcome | None = None
        self._send(pb.SessionRequest(open=request))
        response = self._receive("opened", max(timeout, _OPEN_SECONDS))
        try:
            self.description = decode_description(response.opened)
        except InvalidInputError as error:
            self.close()
            raise contract_error(error) from None
        self._sync_clock(response.clock)
        if device := self.description.device:
            self._heartbeat.start(device.command_timeout)
        elif self.description.exclusive:  # the next session cannot open until this one has closed
            self._close_seconds = timeout
        self._reader = OutcomeReader(self.description, self.copies)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Outcome:
        """Start a new episode in every copy. If the outcome has endings, a device refused."""
        if seed is not None and not 0 <= seed < 1 << 64:
            raise InvalidInputError(f"a seed must be from 0 to 2**64 - 1, not {seed}")
        message = encode_map(options or {}, refuse_object)
        self._send(pb.SessionRequest(reset=pb.Reset(seed=seed, options=message)))
        self._reader.expect(options or {})
        self._outcome = self._read(stepped=False)
        if self._outcome.endings:
            time.sleep(_REFUSED_SECONDS)
        return self._outcome

    def send(self, actions: Batch) -> None:
        """Start a step, with one action for each copy."""
        if self._outcome is None:
            raise NotReadyError("reset the environment before its first step")
        if self.description.device:  # the service's own refusal would close the session
            self.description.refuse_masked(self._outcome.masks, actions)
        request = pb.SessionRequest()
        write_batch(request.step.actions, actions)
        self._send(request)

    def get(self) -> Outcome:
        """Wait for the step in flight, and give the states that it led to."""
        if self._outcome is None:
            raise NotReadyError("reset the environment first")
        if self._in_flight or self.closed:
            acted_on, self._outcome = self._outcome.observations, self._read(stepped=True)
            if (endings := self._outcome.endings) and not endings.observations:
                everyone = len(endings.copies) == self.copies
                endings.observations = [x if everyone else x[endings.copies] for x in acted_on]
        return self._outcome

    def rget(self) -> Lookup:
        """Wait for the step in flight, and give the rewards that it earned."""
        rewards = self.get().rewards
        if rewards is None:
            raise NotReadyError("there are no rewards before a step")
        return Lookup(*self._reader.amounts(rewards))

    def render(self, *, final: bool = False) -> Array | str:
        """The first copy as pixels or as text, by the mode that the session was opened with."""
        return read_frame(self._frame(pb.Render(final=final)))

    def render_all(self, *, final: bool = False) -> list[Array | str]:
        """Every copy or, where the environment draws no others, the first alone."""
        frame = self._frame(pb.Render(final=final, every_copy=True))
        return [read_frame(each) for each in (frame, *frame.others)]

    def close(self) -> None:
        """Free the session. If the service cannot be told, it does so when the lease ends."""
        with suppress(StepwireError):
            if self._in_flight:
                self._receive("outcome", _CLOSE_SECONDS)
            self._send(pb.SessionRequest(close=pb.Close()))
            self._receive("closed", self._close_seconds)
        self._disconnect()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _frame(self, request: pb.Render) -> pb.Frame:
        self._send(pb.SessionRequest(render=request))
        return self._receive("frame", self._timeout).frame

    def _send(self, request: pb.SessionRequest) -> None:
        if self.closed:
            raise NotReadyError("the session is closed; open a new one")
        if self._in_flight:
            raise NotReadyError("get the last step's outcome before sending again")
        request.sequence = self.sequence = self.sequence + 1
        if self._expiry_offset is not None:
            request.expires_at = time.monotonic() + self._expiry_offset
        self._heartbeat.until = time.monotonic() + self._timeout
        self._link.send(request)
        self._in_flight = True

    def _receive(self, result: str, timeout: float) -> pb.SessionResponse:
        if self.closed:
            raise NotReadyError("the session is closed; open a new one")
        self._in_flight = False
        self._heartbeat.until = time.monotonic() + timeout
        try:
            response = self._link.receive(timeout)
            if response.sequence != self.sequence or response.WhichOneof("result") != result:
                raise contract_error(
                    f"request {self.sequence} wanted {result}, but got "
                    f"{response.WhichOneof('result')} with sequence {response.sequence}"
                )
        except BaseException:
            self._disconnect()
            raise
        self._heartbeat.until = 0.0
        return response

    def _sync_clock(self, clock: float) -> None:
        """Note the device's clock. Network delay makes commands expire early, never late."""
        if device := self.description.device:
            self._expiry_offset = clock + device.command_timeout - time.monotonic()

    def _read(self, *, stepped: bool) -> Outcome:
        device = self.description.device
        by_hand = device and device.manual_reset and not stepped  # a person has no deadline
        response = self._receive("outcome", math.inf if by_hand else self._timeout)
        self._sync_clock(response.clock)
        try:
            return self._reader.read(response.outcome, stepped=stepped)
        except InvalidInputError as error:
            self.close()
            raise contract_error(error) from None

    def _disconnect(self) -> None:
        self.closed = True
        self._heartbeat.close()
        self._link.close()


class Heartbeat:
    """Calls Heartbeat ten times per `command_timeout` while one request stays unanswered."""

    def __init__(self, transport: Transport, session_id: str) -> None:
        self.until = 0.0
        """When the client gives up on its request, by `time.monotonic`; 0 if it has none."""
        self._transport, self._request = transport, pb.HeartbeatRequest(session_id=session_id)
        self._closed = threading.Event()

    def start(self, command_timeout: float) -> None:
        interval = min(max(command_timeout / 10, 0.001), 1)
        threading.Thread(target=self._run, args=[interval], name="heartbeat", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self, interval: float) -> None:
        before = 0.0
        while not self._closed.wait(interval):
            if before == (before := self.until) and time.monotonic() < before:
                with suppress(StepwireError, ValueError):  # a closed channel raises ValueError
                    list(self._transport.call("heartbeat", self._request))
