"""The calls of environment.proto, independent of any transport."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, get_args

from env_service.base import EnvFactory
from env_service.registry import Environments, Registry
from env_service.runtime.failures import being_made
from env_service.runtime.guard import Clock, Guard
from env_service.runtime.hosts import Hosts
from env_service.runtime.session import Session
from env_service.runtime.sessions import MAX_SESSIONS, Sessions
from env_service.runtime.stop_record import StopRecord
from env_service.runtime.threads import EnvThread
from stepwire.core.description import Description
from stepwire.core.files import File
from stepwire.errors import EnvironmentFailedError, NotReadyError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import read_batch
from stepwire.wire.descriptions import encode_description
from stepwire.wire.models import encode_model
from stepwire.wire.spaces import encode_space
from stepwire.wire.values import decode_map, encode_value

_SHUTDOWN_SECONDS = 3.0  # for every device's stop() to succeed


class Service:
    """Answers requests, or raises `StepwireError`. Operators' stops are saved by `addresses`.

    A `private` one has its owner as its only client. See `Hosts` for `main_thread`.
    """

    def __init__(
        self, custom: Environments, max_sessions: int = MAX_SESSIONS, *, private: bool = False,
        text_options: bool = False, main_thread: EnvThread | None = None,
    ) -> None:  # fmt: skip
        self.sessions = Sessions(max_sessions)
        self._hosts = Hosts(main_thread, private=private, text_options=text_options or private)
        self.registry = Registry(custom, self._check_free, self._hosts.examine, private=private)
        self.steps, self.failures = Counter[str](), Counter[str]()
        self.guards: dict[str, Guard] = {}
        self.addresses: Sequence[str] = ()
        self._clock = Clock()
        self._shutdown_deadline: float | None = None

    def call(self, kind: str, request: Any) -> Iterator[Any]:
        """The responses to a request of any kind but a session's."""
        answer = getattr(self, kind)(request)
        return answer if kind == "model" else iter([answer])

    def list(self, request: pb.ListEnvironmentsRequest) -> pb.ListEnvironmentsResponse:
        response = pb.ListEnvironmentsResponse()
        for name in [request.name] if request.name else self.registry.names():
            fields = self.registry.entry(name).options.model_fields if request.name else {}
            summary, built_in = self.registry.summary(name), name not in self.registry.custom
            listing = response.environments.add(name=name, summary=summary, built_in=built_in)
            for key, field in fields.items():
                listing.options.add(
                    name=key,
                    help=" ".join((field.description or "").split()),
                    default_value=encode_value(field.default),
                    is_file=File in get_args(field.annotation),
                )
        return response

    def describe(self, request: pb.DescribeEnvironmentRequest) -> pb.DescribeEnvironmentResponse:
        description = encode_description(self._factory(request.environment).description)
        return pb.DescribeEnvironmentResponse(description=description)

    def model(self, request: pb.GetModelRequest) -> Iterator[pb.GetModelResponse]:
        return encode_model(self._factory(request.environment).model())

    def operate(self, request: pb.OperateRequest) -> pb.OperateResponse:
        name, failure = request.name, ""
        guard = self.guards.get(name)
        guard = guard or self._guard(name, self._factory(pb.Choice(name=name)).description)
        if not guard:
            raise NotReadyError(f"{name} is not a device, so it cannot be operated")
        if request.control == pb.CONTROL_STOPPED:
            failure = guard.stop()
        elif request.control == pb.CONTROL_RELEASED:
            guard.release()
        elif request.control == pb.CONTROL_OVERRIDDEN:
            layout = guard.description.actions
            guard.set_override(read_batch(request.action, layout, 1, bounded=True))
        control = pb.CONTROL_OVERRIDDEN if guard.override else pb.CONTROL_RELEASED
        return pb.OperateResponse(
            control=pb.CONTROL_STOPPED if guard.latched else control,
            in_use=guard.in_use,
            moving=guard.moving,
            action_space=encode_space(guard.description.action_space),
            failure=failure or guard.failure,
        )

    def heartbeat(self, request: pb.HeartbeatRequest) -> pb.HeartbeatResponse:
        if guard := self.sessions.get(request.session_id).guard:
            guard.heartbeat()
        return pb.HeartbeatResponse()

    def serve_session(
        self, requests: Iterator[pb.SessionRequest], is_connected: Callable[[], bool] = lambda: True
    ) -> Generator[pb.SessionResponse]:
        """Answer the requests of one session stream."""
        first = next(requests, None)
        if first is None:
            return
        create = partial(self._create, first) if first.HasField("open") else None
        with self.sessions.attached(first.session_id, create, is_connected) as session:
            for request in chain([first], requests):
                response = self._answer(session, request)
                if session.closed:
                    break
                yield response
            else:
                return
        yield response  # only now, so that a client that is told "closed" can open another

    def stop_devices(self) -> None:
        """Stop every device at once, for good, and wait a little for them to come to rest."""
        self.sessions.capacity = 0
        self._shutdown_deadline = self._shutdown_deadline or self._clock.now() + _SHUTDOWN_SECONDS
        guards = self.guards.copy().values()
        for guard in guards:
            guard.shut_down()
        for guard in guards:
            guard.await_stopped(self._shutdown_deadline)

    def close(self) -> None:
        self.stop_devices()  # first, since closing a session waits for its step
        self.sessions.close()
        self._hosts.close()

    def _check_free(self, name: str) -> None:
        self.sessions.check_free(name)
        if guard := self.guards.get(name):
            guard.check_free()

    def _guard(self, name: str, description: Description) -> Guard | None:
        if not description.device:
            return None
        if name not in self.guards:
            record = StopRecord(name, self.addresses)
            self.guards.setdefault(name, Guard(name, description, record, self._clock))
        return self.guards[name]

    def _answer(self, session: Session, request: pb.SessionRequest) -> pb.SessionResponse:
        before = session.steps
        try:
            return session.answer(request)
        except EnvironmentFailedError:
            self.failures[session.name] += 1
            raise
        finally:
            self.steps[session.name] += session.steps - before

    def _create(self, request: pb.SessionRequest) -> Session:
        if request.sequence != 1:
            raise NotReadyError(f"Open must have sequence 1, not {request.sequence}")
        choice = request.open.environment
        factory = self._factory(choice)
        guard = self._guard(choice.name, factory.description)
        return self._hosts.session(factory, request.open, guard)

    def _factory(self, choice: pb.Choice) -> EnvFactory:
        with being_made(choice.name):
            return self.registry.world(choice.name, decode_map(choice.options))
