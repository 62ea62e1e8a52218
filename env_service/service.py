"""The calls of environment.proto, apart from how their messages travel."""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, get_args

from env_service.adapters.factories import Factory
from env_service.device import Orders
from env_service.failures import environment_failure
from env_service.registry import Registry
from env_service.session import Session
from env_service.sessions import MAX_SESSIONS, Sessions
from env_service.world import World
from stepwire.errors import EnvironmentFailedError, NotReadyError, StepwireError
from stepwire.files import File
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import read_batch
from stepwire.wire.descriptions import encode_description
from stepwire.wire.spaces import encode_space
from stepwire.wire.values import decode_map, encode_value


class Service:
    """Failures are raised as `StepwireError`."""

    def __init__(self, custom: Mapping[str, Factory], max_sessions: int = MAX_SESSIONS) -> None:
        self.sessions = Sessions(max_sessions)
        self.registry = Registry(custom, self.sessions.check_free)
        self.steps, self.failures = Counter[str](), Counter[str]()
        self._orders = {name: Orders() for name in custom}

    def call(self, kind: str, request: Any) -> Iterator[Any]:
        """The responses to a list, describe, model or operate request."""
        answer = getattr(self, kind)(request)
        return answer if kind == "model" else iter([answer])

    def list(self, request: pb.ListEnvironmentsRequest) -> pb.ListEnvironmentsResponse:
        response = pb.ListEnvironmentsResponse()
        for name in [request.name] if request.name else self.registry.names():
            fields = self.registry.entry(name).options.model_fields if request.name else {}
            options = [
                pb.Option(
                    name=key,
                    help=" ".join((field.description or "").split()),
                    default_value=encode_value(field.default),
                    is_file=File in get_args(field.annotation),
                )
                for key, field in fields.items()
            ]
            summary, built_in = self.registry.summary(name), name not in self.registry.custom
            response.environments.add(
                name=name, summary=summary, built_in=built_in, options=options
            )
        return response

    def describe(self, request: pb.DescribeEnvironmentRequest) -> pb.DescribeEnvironmentResponse:
        description = encode_description(self._world(request.environment).description)
        return pb.DescribeEnvironmentResponse(description=description)

    def model(self, request: pb.GetModelRequest) -> Iterator[pb.GetModelResponse]:
        from stepwire.wire.models import encode_model  # SciPy is slow to import

        return encode_model(self._world(request.environment).model())

    def operate(self, request: pb.OperateRequest) -> pb.OperateResponse:
        orders = self._orders.get(request.name) or Orders()
        holder = orders.holder
        description = (holder or self._world(pb.Choice(name=request.name))).description
        if not description.device:
            raise NotReadyError(f"{request.name} is not a device, so it takes no orders")
        if request.control == pb.CONTROL_OVERRIDDEN:
            orders.give(override=read_batch(request.action, description.actions, 1, bounded=True))
        elif request.control in (pb.CONTROL_STOPPED, pb.CONTROL_RELEASED):
            orders.give(stopped=request.control == pb.CONTROL_STOPPED)
        control = pb.CONTROL_OVERRIDDEN if orders.override else pb.CONTROL_RELEASED
        return pb.OperateResponse(
            control=pb.CONTROL_STOPPED if orders.stopped else control,
            in_use=holder is not None,
            moving=holder is not None and holder.moving,
            action_space=encode_space(description.action_space),
        )

    def converse(self, requests: Iterator[pb.SessionRequest]) -> Generator[pb.SessionResponse]:
        """Answer one stream's requests."""
        first = next(requests, None)
        if first is None:
            return
        create = partial(self._create, first) if first.HasField("open") else None
        with self.sessions.attached(first.session_id, create) as session:
            for request in chain([first], requests):
                response = self._answer(session, request)
                if session.closed:
                    break
                yield response
            else:
                return
        yield response  # only now, so that a client who hears "closed" finds the place free

    def stop_devices(self) -> None:
        for orders in self._orders.values():
            orders.give(stopped=True)

    def close(self) -> None:
        self.stop_devices()  # first, since closing a session waits for its step
        self.sessions.close()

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
        return Session(self._world(choice), request.open, self._orders.get(choice.name) or Orders())

    def _world(self, choice: pb.Choice) -> World:
        try:
            return self.registry.world(choice.name, decode_map(choice.options))
        except StepwireError:
            raise
        except (Exception, SystemExit) as error:
            raise environment_failure(choice.name, "being made", error) from error
