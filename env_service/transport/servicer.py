"""The service's calls as gRPC handlers."""

from collections.abc import Iterator

import grpc

from env_service.runtime.service import Service
from stepwire.net.listener import StreamLimit
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceServicer
from stepwire.wire.status import answering, as_status


class Servicer(EnvironmentServiceServicer):
    """Passes each call to a `Service`, and turns its errors into gRPC statuses."""

    def __init__(self, service: Service, streams: StreamLimit) -> None:
        self._service, self._streams = service, streams

    @answering
    def ListEnvironments(self, request: pb.ListEnvironmentsRequest) -> pb.ListEnvironmentsResponse:
        return self._service.list(request)

    @answering
    def DescribeEnvironment(
        self, request: pb.DescribeEnvironmentRequest
    ) -> pb.DescribeEnvironmentResponse:
        with self._streams:  # building a large map is slow
            return self._service.describe(request)

    @answering
    def Operate(self, request: pb.OperateRequest) -> pb.OperateResponse:
        return self._service.operate(request)

    @answering
    def Heartbeat(self, request: pb.HeartbeatRequest) -> pb.HeartbeatResponse:
        return self._service.heartbeat(request)

    def GetModel(
        self, request: pb.GetModelRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.GetModelResponse]:
        with as_status(context), self._streams:
            yield from self._service.model(request)

    def Session(
        self, requests: Iterator[pb.SessionRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.SessionResponse]:
        with as_status(context), self._streams:
            yield from self._service.serve_session(requests, context.is_active)
