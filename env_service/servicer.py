"""The service's calls as gRPC handlers."""

import threading
from collections.abc import Iterator

import grpc

from env_service.service import Service
from stepwire.errors import LimitError
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceServicer
from stepwire.wire.status import as_status


class Servicer(EnvironmentServiceServicer):
    """A stream holds a thread for life, so streams are capped below the server's threads."""

    def __init__(self, service: Service, max_streams: int) -> None:
        self._service = service
        self._streams = threading.BoundedSemaphore(max_streams)

    def ListEnvironments(
        self, request: pb.ListEnvironmentsRequest, context: grpc.ServicerContext
    ) -> pb.ListEnvironmentsResponse:
        with as_status(context):
            return self._service.list(request)

    def DescribeEnvironment(
        self, request: pb.DescribeEnvironmentRequest, context: grpc.ServicerContext
    ) -> pb.DescribeEnvironmentResponse:
        with as_status(context):
            description = self._service.describe(request.environment)
            return pb.DescribeEnvironmentResponse(description=description)

    def GetModel(
        self, request: pb.GetModelRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.GetModelResponse]:
        with as_status(context):
            yield from self._service.model(request.environment)

    def Session(
        self, requests: Iterator[pb.SessionRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.SessionResponse]:
        with as_status(context):
            if not self._streams.acquire(blocking=False):
                raise LimitError("the service is full: it has no room for another stream")
            try:
                yield from self._service.converse(requests)
            finally:
                self._streams.release()
