"""The calls of environment.proto, apart from how their messages travel."""

from collections.abc import Generator, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import get_args

from env_service.adapters.factories import Factory
from env_service.failures import environment_failure
from env_service.registry import Registry
from env_service.session import Session
from env_service.sessions import MAX_SESSIONS, Sessions
from env_service.world import World
from stepwire.errors import NotReadyError, StepwireError
from stepwire.files import File
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.descriptions import encode_description
from stepwire.wire.values import decode_map, encode_value


class Service:
    """Failures are raised as `StepwireError`."""

    def __init__(self, custom: Mapping[str, Factory], max_sessions: int = MAX_SESSIONS) -> None:
        self.registry = Registry(custom)
        self.sessions = Sessions(max_sessions)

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

    def describe(self, choice: pb.Choice) -> pb.Description:
        return encode_description(self._world(choice).description)

    def model(self, choice: pb.Choice) -> Iterator[pb.GetModelResponse]:
        from stepwire.wire.models import encode_model  # SciPy is slow to import

        return encode_model(self._world(choice).model())

    def converse(self, requests: Iterator[pb.SessionRequest]) -> Generator[pb.SessionResponse]:
        """Answer one stream's requests."""
        first = next(requests, None)
        if first is None:
            return
        create = partial(self._create, first) if first.HasField("open") else None
        with self.sessions.attached(first.session_id, create) as session:
            for request in chain([first], requests):
                response = session.answer(request)
                if session.closed:
                    break
                yield response
            else:
                return
        yield response  # only now, so that a client who hears "closed" finds the place free

    def close(self) -> None:
        self.sessions.close()

    def _create(self, request: pb.SessionRequest) -> Session:
        if request.sequence != 1:
            raise NotReadyError(f"Open must have sequence 1, not {request.sequence}")
        return Session(self._world(request.open.environment), request.open)

    def _world(self, choice: pb.Choice) -> World:
        try:
            return self.registry.world(choice.name, decode_map(choice.options))
        except StepwireError:
            raise
        except (Exception, SystemExit) as error:
            raise environment_failure(choice.name, "being made", error) from error
