"""python wire.py KIND: the seconds of each of many round trips, as one JSON line.

KIND is `stream` or `unary`, for an empty gRPC message, or `camera`, for a dm_env_rpc step that
brings back a frame of 1 MiB. The server is a second process on loopback.
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import grpc
import numpy as np
from dm_env_rpc.v1 import connection, dm_env_rpc_pb2_grpc
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1.tensor_utils import pack_tensor, unpack_tensor

FRAME = np.random.default_rng(0).integers(256, size=(1024, 1024), dtype=np.uint8)


class Camera(dm_env_rpc_pb2_grpc.EnvironmentServicer):
    def Process(self, requests, context):
        for request in requests:
            unpack_tensor(request.step.actions[1])
            tensors = {1: pack_tensor(FRAME), 2: pack_tensor(0.0)}
            yield pb.EnvironmentResponse(step=pb.StepResponse(observations=tensors))


def serve():
    server = grpc.server(ThreadPoolExecutor(4))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(Camera(), server)
    echoes = {
        "stream": grpc.stream_stream_rpc_method_handler(lambda requests, _: iter(requests)),
        "unary": grpc.unary_unary_rpc_method_handler(lambda request, _: request),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Echo", echoes)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    sys.stdin.read()
    server.stop(None)


def stream(channel):
    requests = SimpleQueue()
    responses = channel.stream_stream("/Echo/stream")(iter(requests.get, None))
    return lambda: requests.put(b"") or next(responses)


def unary(channel):
    call = channel.unary_unary("/Echo/unary")
    return lambda: call(b"")


def camera(channel):
    link = connection.Connection(channel)
    step = lambda: link.send(pb.StepRequest(actions={1: pack_tensor(0)}))  # noqa: E731
    return lambda: [unpack_tensor(tensor) for tensor in step().observations.values()]


if sys.argv[1] == "serve":
    serve()
else:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, __file__, "serve"], **pipes) as server,
        grpc.insecure_channel(f"127.0.0.1:{int(server.stdout.readline())}") as channel,
    ):
        trip, times = globals()[sys.argv[1]](channel), [time.perf_counter()]
        while times[-1] < times[0] + 1.5:
            trip()
            times.append(time.perf_counter())
    print(json.dumps({"seconds": np.diff(times[20:]).tolist()}))
