"""The contract, spoken raw to a service in another process."""

import secrets
import time
from contextlib import ExitStack
from queue import SimpleQueue

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceStub
from stepwire.wire.values import encode_map
from tests.processes import serving, stepwire, wait_until


class Stream:
    def __init__(self, channel, session_id=None, sequence=0):
        self.session_id, self.sequence = session_id or secrets.token_hex(8), sequence
        self.requests = SimpleQueue()
        self.call = EnvironmentServiceStub(channel).Session(iter(self.requests.get, None))

    def ask(self, **fields):
        self.sequence = fields.pop("sequence", self.sequence + 1)
        self.requests.put(
            pb.SessionRequest(session_id=self.session_id, sequence=self.sequence, **fields)
        )
        return next(self.call)

    def open(self, name, copies=1, lease=0, **options):
        choice = pb.Choice(name=name, options=encode_map(options))
        self.ask(open=pb.Open(environment=choice, copies=copies, lease_seconds=lease))
        return self

    def reset(self):
        self.ask(reset=pb.Reset(seed=0))
        return self

    def step(self, data=b"\1", type=pb.DATA_TYPE_UINT8, **fields):
        return self.ask(step=pb.Step(actions=[pb.Array(type=type, data=data)]), **fields).outcome


def counted(outcome):
    return np.frombuffer(outcome.observations[0].data, "<i8").tolist()


@pytest.fixture
def channel(address):
    with grpc.insecure_channel(address) as channel:
        yield channel


def test_a_session_from_the_comments_alone(channel):
    stream = Stream(channel).open("gridworld", 2, layout="cliff").reset()
    outcome = stream.step(bytes([0, 3]))  # one goes up, the other over the cliff
    assert outcome.observations[0].data == bytes([24, 36])
    assert outcome.rewards.data == bytes([1, 0])  # of the levels -100, -1 and 0
    assert stream.ask(close=pb.Close()).HasField("closed")
    assert next(stream.call, None) is None


@pytest.mark.parametrize(
    ("mistake", "status", "cause"),
    [
        (lambda s: s.open("gridwrld"), "NOT_FOUND", "did you mean 'gridworld'"),
        (lambda s: s.open("gym:os:system"), "NOT_FOUND", "unknown environment"),
        (lambda s: s.open("gridworld", slipp=1), "INVALID_ARGUMENT", "did you mean 'slip'"),
        (lambda s: s.open("gridworld", map="/etc/passwd"), "INVALID_ARGUMENT", "map="),
        (lambda s: s.open("Corridor", label="/tmp"), "INVALID_ARGUMENT", "unknown Corridor option"),
        (lambda s: s.open("Corridor", side="/tmp"), "INVALID_ARGUMENT", "'near' or 'far'"),
        (lambda s: s.open("gridworld", 0), "INVALID_ARGUMENT", "at least one copy"),
        (lambda s: s.open("gridworld", 10**9), "RESOURCE_EXHAUSTED", "at most 1,048,576"),
        (lambda s: s.open("Camera", 100), "RESOURCE_EXHAUSTED", "at most 31 copies"),
        (lambda s: s.open("next_step", 3), "INVALID_ARGUMENT", "exactly 4"),
        (lambda s: s.open("not_an_env"), "INTERNAL", "returned int"),
        (lambda s: s.reset(), "NOT_FOUND", "session is gone"),
        (lambda s: s.open("gridworld").open("ads"), "FAILED_PRECONDITION", "already open"),
        (lambda s: s.open("gridworld").ask(), "INVALID_ARGUMENT", "no command"),
        (lambda s: s.open("gridworld").step(), "FAILED_PRECONDITION", "reset the environment"),
        (lambda s: s.open("gridworld").reset().step(b"\4"), "INVALID_ARGUMENT", "4 is outside"),
        (lambda s: s.open("gridworld").reset().step(b"\0\0"), "INVALID_ARGUMENT", "has 2 bytes"),
        (
            lambda s: s.open("gridworld").reset().step(type=pb.DATA_TYPE_INT8),
            "INVALID_ARGUMENT", "is int8",
        ),
        (
            lambda s: s.open("gym:Pendulum-v1").reset().step(
                np.float32("nan").tobytes(), pb.DATA_TYPE_FLOAT32
            ),
            "INVALID_ARGUMENT", "action is NaN",
        ),
        (
            lambda s: s.open("gridworld").reset().step(sequence=9),
            "FAILED_PRECONDITION", "3 was due",
        ),
        (
            lambda s: s.open("Corridor").ask(reset=pb.Reset(options=encode_map({"path": "/"}))),
            "INVALID_ARGUMENT", "holds text",
        ),
        *[
            (
                lambda s, fault=fault: s.open("Faulty", after=0, fault=fault).reset().step(),
                "INTERNAL", cause,
            )
            for fault, cause in {
                "raise": "RuntimeError: the motor burnt out",
                "exit": "SystemExit",
                "nan": "the reward is NaN",
                "pair": "must be one number",
                "stray": "observation 7 is outside",
            }.items()
        ],
    ],
)  # fmt: skip
def test_a_mistake_gets_its_status_and_harms_no_other_session(channel, mistake, status, cause):
    bystander = Stream(channel).open("Counter").reset()
    with pytest.raises(grpc.RpcError) as failure:
        mistake(Stream(channel))
    assert failure.value.code() == StatusCode[status]
    assert cause in failure.value.details()
    assert counted(bystander.step()) == [1, 1]


def test_a_request_sent_again_on_a_new_stream_runs_once(channel):
    first = Stream(channel).open("Counter", lease=30).reset()
    answer = first.step(b"\5")
    first.call.cancel()
    second = Stream(channel, first.session_id, first.sequence - 1)
    assert second.step(b"\5") == answer
    assert counted(second.step(b"\2")) == [2, 7]


def test_a_refused_request_loses_nothing(channel):
    first = Stream(channel).open("Counter", lease=30).reset()
    first.step()
    with pytest.raises(grpc.RpcError):
        first.step(b"\xff")
    assert counted(Stream(channel, first.session_id, first.sequence - 1).step()) == [2, 2]


def test_a_session_is_gone_after_its_lease(channel):
    first = Stream(channel).open("Counter", lease=0.1).reset()
    first.call.cancel()
    time.sleep(1.5)
    with pytest.raises(grpc.RpcError) as failure:
        Stream(channel, first.session_id, first.sequence).step()
    assert failure.value.code() == StatusCode.NOT_FOUND


def test_reflection_describes_the_service(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    assert "stepwire.v1.EnvironmentService" in database.get_services()
    assert database.FindFileContainingSymbol("stepwire.v1.Outcome").package == "stepwire.v1"


def test_a_full_service_refuses_at_once_and_still_answers_health():
    with serving("--max-sessions", 2) as service, ExitStack() as stack:
        channel = stack.enter_context(grpc.insecure_channel(service.address))
        held = [Stream(channel).open("gridworld") for _ in range(2)]
        with pytest.raises(grpc.RpcError, match="holds 2 sessions"):
            Stream(channel).open("gridworld")
        idle = [Stream(channel) for _ in range(40)]  # more than the service has threads
        wait_until(lambda: sum(stream.call.done() for stream in idle) >= 38)
        request = health_pb2.HealthCheckRequest(service="stepwire.v1.EnvironmentService")
        health = health_pb2_grpc.HealthStub(channel).Check(request, timeout=20)
        assert health.status == health_pb2.HealthCheckResponse.SERVING
        assert held[0].reset().step().observations


def test_bytes_that_are_no_message_are_named_and_the_service_still_stops():
    with serving() as service, grpc.insecure_channel(service.address) as channel:
        for method in (
            "stepwire.v1.EnvironmentService/Session",
            "stepwire.v1.EnvironmentService/DescribeEnvironment",
            "stepwire.v1.EnvironmentService/GetModel",
            "dm_env_rpc.v1.Environment/Process",
            "grpc.health.v1.Health/Check",
            "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
        ):
            with pytest.raises(grpc.RpcError, match="not this method's protobuf message"):
                list(channel.stream_stream(f"/{method}")(iter([b"\xff" * 9]), timeout=20))
        session = channel.stream_stream("/stepwire.v1.EnvironmentService/Session")
        assert session(iter([b"\xff"]), timeout=20).code() == StatusCode.INVALID_ARGUMENT
        service.terminate()
        assert service.wait(30) == 0


@pytest.mark.slow
def test_a_port_is_never_shared_and_is_free_again_at_once():
    with serving() as first, grpc.insecure_channel(first.address) as channel:
        Stream(channel).open("gridworld")
        assert "port is in use" in stepwire("serve", "--listen", first.address, status=2).stderr
        first.terminate()
        assert first.wait(30) == 0
    with serving(listen=first.address) as second:
        assert second.address == first.address
