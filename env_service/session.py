"""One session: it checks each request, and runs it at most once."""

import threading

from env_service.failures import environment_failure, log
from env_service.world import Copies, World
from stepwire import limits
from stepwire.errors import InvalidInputError, LimitError, NotFoundError, NotReadyError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import read_batch
from stepwire.wire.descriptions import encode_description
from stepwire.wire.outcomes import write_outcome
from stepwire.wire.values import decode_map


class Session:
    _copies: Copies

    def __init__(self, world: World, request: pb.Open) -> None:
        self.name, self.description = request.environment.name, world.description
        _check_copies(self.name, world, request.copies)
        if not request.lease_seconds >= 0:
            raise InvalidInputError("lease_seconds must be 0 or more")
        self.lease_seconds = min(request.lease_seconds, limits.LEASE_SECONDS)
        self.closed = False
        self._world, self._count = world, request.copies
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
                    self._copies.close()
                except Exception:
                    log.exception("%s failed while closing", self.name)

    def _run(self, request: pb.SessionRequest) -> pb.SessionResponse:
        command = request.WhichOneof("command")
        if command is None:
            raise InvalidInputError("the request has no command")
        if command == "open" and self._last.sequence:
            raise NotReadyError("the session is already open")
        if command == "step":
            if not self._started:
                raise NotReadyError("reset the environment before its first step")
            layout = self.description.actions
            actions = read_batch(request.step.actions, layout, self._count, bounded=True)
        elif command == "reset":
            seed = request.reset.seed if request.reset.HasField("seed") else None
            options = _reset_options(request.reset.options)

        response = pb.SessionResponse(sequence=request.sequence)
        try:
            if command == "step":
                write_outcome(response.outcome, self._copies.step(actions))
            elif command == "reset":
                write_outcome(response.outcome, self._copies.reset(seed, options))
                self._started = True
            elif command == "open":
                response.opened.CopyFrom(encode_description(self.description))
                self._copies = self._world.open(self._count, request.open.with_info)
            else:
                response.closed.SetInParent()
                self.close()
        except (Exception, SystemExit) as error:
            self.close()
            raise environment_failure(self.name, f"running {command}", error) from error
        return response


def _check_copies(name: str, world: World, copies: int) -> None:
    most = world.description.widest_batch
    if copies < 1:
        raise InvalidInputError("a session needs at least one copy")
    if copies > most:
        raise LimitError(f"a session of {name} holds at most {most:,} copies, not {copies:,}")
    if world.description.fixed_copies and copies != most:
        raise InvalidInputError(f"a session of {name} holds exactly {most} copies, not {copies}")


def _reset_options(message: pb.Map) -> dict[str, object]:
    """Text could name a path, so only numbers reach an environment's `reset`."""
    for name, value in message.entries.items():
        if value.WhichOneof("kind") not in ("flag", "integer", "number", "array"):
            raise InvalidInputError(f"reset option {name!r} must be a number or an array")
    return decode_map(message)
