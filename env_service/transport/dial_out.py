"""Dials out to a learner, and answers the calls that it makes back."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from queue import SimpleQueue
from typing import Any

import grpc

from env_service.runtime.service import Service
from stepwire.core.process import log
from stepwire.errors import InvalidInputError, RefusedError, StepwireError
from stepwire.net.channels import Channel, split_address
from stepwire.net.security import Security
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import DialInServiceStub
from stepwire.wire.status import code_of

_REDIAL_SECONDS = 0.1


class Dialer:
    """Connects a service out to a learner, and redials, so it can serve one after another."""

    def __init__(self, service: Service, address: str, security: Security | None = None) -> None:
        security, host = security or Security.from_environment(), split_address(address)[0]
        if not (security.tls_ca or security.is_private(host)):
            raise InvalidInputError(
                f"anyone could answer for {host} and drive this device: set STEPWIRE_TLS_CA or, "
                f"on a private network, STEPWIRE_TRUSTED_HOSTS={host}"
            )
        self._service, self._channel = service, Channel(address, security)
        self._metadata = *self._channel.metadata, ("device-id", secrets.token_hex(8))
        self._stopped = threading.Event()

    def run(self) -> None:
        """Keep one stream waiting, until stopped or refused."""
        stub, last_logged = DialInServiceStub(self._channel.grpc), ""
        while not self._stopped.is_set():
            answers = SimpleQueue[pb.OfferRequest | None]()
            call = stub.Offer(iter(answers.get, None), metadata=self._metadata)
            try:
                first = next(call, None)
            except grpc.RpcError as failure:
                first, error = None, self._channel.error(failure.code(), failure.details())
                if isinstance(error, RefusedError):
                    answers.put(None)
                    raise error from None
                if str(error) != last_logged and not self._stopped.is_set():
                    log.info("%s; dialling again", last_logged := str(error))
            if first is None:
                answers.put(None)
                self._stopped.wait(_REDIAL_SECONDS)
            else:
                exchange = first, call, answers
                threading.Thread(target=self._answer, args=exchange, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._channel.close()

    def _answer(
        self, first: pb.OfferResponse, call: Any, answers: SimpleQueue[pb.OfferRequest | None]
    ) -> None:
        kind, status = first.WhichOneof("request") or "list", pb.Status()
        try:
            if kind == "session":
                requests = (each.session for each in chain([first], call))
                responses: Iterator[Any] = self._service.serve_session(requests, call.is_active)
            else:
                responses = self._service.call(kind, getattr(first, kind))
            for response in responses:
                answers.put(pb.OfferRequest(**{kind: response}))
        except StepwireError as error:
            status = pb.Status(code=code_of(error), message=str(error))
        except grpc.RpcError:
            pass  # the link was cut; the learner sends its request again on another stream
        finally:
            answers.put(pb.OfferRequest(status=status))
            answers.put(None)
        with suppress(grpc.RpcError):
            next(call, None)  # a call that is dropped is cancelled, even with answers unsent
