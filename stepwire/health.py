"""`python -m stepwire.health HOST:PORT` exits with 0 if that service is serving."""

import sys

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from stepwire.net.channels import Channel


def is_serving(channel: Channel, timeout: float = 3.0) -> bool:
    try:
        stub = health_pb2_grpc.HealthStub(channel.grpc)
        response = stub.Check(health_pb2.HealthCheckRequest(), timeout=timeout)
    except grpc.RpcError:
        return False
    return bool(response.status == health_pb2.HealthCheckResponse.SERVING)


if __name__ == "__main__":
    sys.exit(not is_serving(Channel(sys.argv[1])))
