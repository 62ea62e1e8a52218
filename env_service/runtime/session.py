"""One client's session with a batch of environments."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial

from env_service.base import BatchedEnv, EnvFactory
from env_service.runtime.failures import environment_failure
from env_service.runtime.guard import Guard, Liveness
from env_service.runtime.guarded_env import GuardedEnv
from stepwire.core import limits
from stepwire.core.description import Description
from stepwire.core.process import log
from stepwire.core.resets import check_options
from stepwire.errors import InvalidInputError, LimitError, NotFoundError, NotReadyError, unknown
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import read_batch
from stepwire.wire.descriptions import encode_description
from stepwire.wire.frames import write_frame
from stepwire.wire.outcomes import write_outcome
from stepwire.wire.values import decode_map


class Session:
    """Checks each request and runs it at most once: a repeat gets the last response again.

    Reset options hold no text, which could name a path, unless `text_options` is set.
    """

    _env: BatchedEnv

    def __init__(
        self, factory: EnvFactory, request: pb.Open, guard: Guard | None, text_options: bool = False
    ) -> None:
        self.name, self.description = request.environment.name, factory.description
        _check_copies(self.name, self.description, request.copies)
        if not request.lease_seconds >= 0:
            raise InvalidInputError("lease_seconds must be 0 or more")
        if request.render_mode not in ("", *self.description.render_modes):
            modes = self.description.render_modes
            raise InvalidInputError(unknown("render mode", request.render_mode, modes))
        self.lease_seconds = min(request.lease_seconds, limits.LEASE_SECONDS)
        self.lease: threading.Timer | None = None
        self.closed, self.steps = False, 0
        self._factory, self._count, self.guard = factory, request.copies, guard
        self.streams: list[Callable[[], bool]] = []
        """For each stream that is attached, whether it is still connected."""
        self._render_mode, self._text_options = request.render_mode, text_options
        self._started = False
        self._lock = threading.RLock()
        self._last = pb.SessionResponse()

    def answer(self, request: pb.SessionRequest) -> pb.SessionResponse:
        with self._lock:
            if self.closed:
                raise NotFoundError("the session is closed")
            last = self._last.sequence
            if request.sequence == last + 1:
                self._last = self._run(request)
            elif request.sequence != last or not last:
                raise NotReadyError(f"sequence {request.sequence} came where {last + 1} was due")
            return self._last

    def close(self) -> None:
        with self._lock:
            was_closed, self.closed = self.closed, True
            if self._last.sequence and not was_closed:
                try:
                    self._env.close()
                except Exception:
                    log.exception("%s failed while closing", self.name)

    def _run(self, request: pb.SessionRequest) -> pb.SessionResponse:
        command = request.WhichOneof("command")
        response = pb.SessionResponse(sequence=request.sequence)
        work = self._prepare(command, request, response)
        try:
            work()
        except (Exception, SystemExit) as error:
            self.close()
            if command == "open" and isinstance(error, LimitError):
                raise
            raise environment_failure(self.name, f"running {command}", error) from error
        if self.description.device:
            response.clock = time.monotonic()
        return response

    def _prepare(
        self, command: str | None, request: pb.SessionRequest, response: pb.SessionResponse
    ) -> Callable[[], object]:
        """Check a request, and give the work that answers it. A refusal here changes nothing."""
        if command == "open":
            if self._last.sequence:
                raise NotReadyError("the session is already open")
            return partial(self._open, request.open, response)
        if command is None:
            raise InvalidInputError("the request has no command")
        self._env.sequence = request.sequence
        if isinstance(self._env, GuardedEnv):
            self._env.expires_at = request.expires_at or math.inf
        if command == "close":
            response.closed.SetInParent()
            return self.close
        if command == "reset":
            seed = request.reset.seed if request.reset.HasField("seed") else None
            options = decode_map(request.reset.options)
            modes = self.description.autoreset_modes
            check_options(options, self._count, modes, self._text_options)
            self._started = True
            return lambda: write_outcome(response.outcome, self._env.reset(seed, options))
        if not self._started:
            raise NotReadyError(f"reset the environment before its first {command}")
        if command == "step":
            layout, free = self.description.accepted_actions, self.description.unbounded_actions
            actions = read_batch(request.step.actions, layout, self._count, bounded=not free)
            if isinstance(self._env, GuardedEnv):
                self.description.refuse_masked(self._env.masks, actions)
            self.steps += self._count
            return lambda: write_outcome(response.outcome, self._env.step(actions))
        if not self._render_mode:
            raise NotReadyError("the session was opened with no render mode")
        return partial(self._render, request.render, response.frame)

    def _render(self, request: pb.Render, message: pb.Frame) -> None:
        write_frame(message, self._env.render_final() if request.final else self._env.render())
        for frame in self._env.render_others() if request.every_copy else ():
            write_frame(message.others.add(), frame)

    def _open(self, request: pb.Open, response: pb.SessionResponse) -> None:
        response.opened.CopyFrom(encode_description(self.description))
        outputs = request.with_info, request.render_mode
        if self.guard:
            client = Liveness(self._is_connected, request.sends_heartbeats)
            self._env = GuardedEnv(self._factory, self.guard, client, *outputs)
        else:
            self._env = self._factory.open(self._count, *outputs)

    def _is_connected(self) -> bool:
        return any(is_connected() for is_connected in self.streams.copy())


def _check_copies(name: str, description: Description, copies: int) -> None:
    limit = description.widest_batch
    if copies < 1:
        raise InvalidInputError("a session needs at least one copy")
    if copies > limit:
        raise LimitError(f"a session of {name} holds at most {limit:,} copies, not {copies:,}")
    if description.fixed_copies and copies != limit:
        raise InvalidInputError(f"a session of {name} holds exactly {limit} copies, not {copies}")
