"""dm_env_rpc's own compliance suite against our service, and our agent on its servers."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
from dm_env_rpc.v1 import compliance, connection, dm_env_adaptor, dm_env_rpc_pb2_grpc, error
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1.tensor_spec_utils import set_bounds
from dm_env_rpc.v1.tensor_utils import pack_tensor, unpack_tensor

import stepwire
from env_service.adapters.dm_env_rpc.env import factory_at
from stepwire.errors import EnvironmentFailedError
from tests.helpers import train
from tests.processes import serving


class Connected:
    environment = "gridworld"
    connection = world_name = specs = None

    @property
    def required_world_settings(self):
        return {"environment": pack_tensor(self.environment)}

    @pytest.fixture(autouse=True)
    def _connect(self, address):
        with grpc.insecure_channel(address) as channel, connection.Connection(channel) as link:
            self.connection = link
            settings = self.required_world_settings
            self.world_name = link.send(dm.CreateWorldRequest(settings=settings)).world_name
            if isinstance(self, compliance.Step):
                self.specs = link.send(dm.JoinWorldRequest(world_name=self.world_name)).specs
            yield


class TestCreateDestroyWorld(Connected, compliance.CreateDestroyWorld):
    has_multiple_world_support = True

    @property
    def invalid_world_settings(self):
        return {
            "layout": pack_tensor("moon"),
            "colour": pack_tensor(1),
            "map": pack_tensor("/etc/hosts"),
        }


class TestJoinLeaveWorld(Connected, compliance.JoinLeaveWorld):
    @property
    def invalid_join_settings(self):
        return {"colour": pack_tensor(1), "seed": pack_tensor("x")}


class TestReset(Connected, compliance.Reset):
    def join_world(self):
        return self.connection.send(dm.JoinWorldRequest(world_name=self.world_name)).specs


class TestResetWorld(Connected, compliance.ResetWorld):
    pass


class TestStep(Connected, compliance.Step):
    @property
    def required_actions(self):
        return {1: pack_tensor(0)}


class TestStepWithNestedSpaces(Connected, compliance.Step):
    environment = "Steady"

    @property
    def required_actions(self):
        return {1: pack_tensor(np.zeros((2, 2), np.float32)), 2: pack_tensor(0)}


def test_its_client_walks_the_cliff(address):
    settings = {"environment": "gridworld", "layout": "cliff"}
    with grpc.insecure_channel(address) as channel, connection.Connection(channel) as link:
        env, _ = dm_env_adaptor.create_and_join_world(link, settings, {})
        assert env.reset().observation == {"observation": 36}
        steps = [env.step({"action": action}) for action in [0, *[3] * 11, 1]]
        assert sum(step.reward for step in steps) == -13
        assert steps[-1].last() and steps[-1].discount == 0
        assert env.step({"action": 0}).first()
        with pytest.raises(error.DmEnvRpcError, match="required"):
            env.step({})


class Lane(dm_env_rpc_pb2_grpc.EnvironmentServicer):
    """A server that owes nothing to Stepwire: push right, from -1 to 1, until cell `length`."""

    def __init__(self):
        self.tokens, self.awake = set(), threading.Event()
        self.awake.set()

    def Process(self, requests, context):  # noqa: N802
        self.tokens.add(dict(context.invocation_metadata()).get("authorization"))
        specs = dm.ActionObservationSpecs()
        for table, uid, name, bounds in (
            (specs.actions, 7, "push", (-1, 1)),
            (specs.observations, 1, "cell", (0, 9)),
            (specs.observations, 2, "reward", (-1, 0)),
        ):
            table[uid].name, table[uid].dtype = name, dm.INT32
            set_bounds(table[uid], *bounds)
        cell = None
        for request in requests:
            self.awake.wait()
            kind, answer = request.WhichOneof("payload"), {}
            if kind == "create_world":
                length = unpack_tensor(request.create_world.settings["length"])
            elif kind in ("join_world", "reset"):
                cell, answer = None, {"specs": specs}
            elif kind == "step":
                cell = 0 if cell is None else max(cell + unpack_tensor(request.step.actions[7]), 0)
                seen = {1: pack_tensor(cell, dm.INT32), 2: pack_tensor(-1, dm.INT32)}
                answer = {
                    "state": "TERMINATED" if cell == length else "RUNNING",
                    "observations": seen,
                }
            yield dm.EnvironmentResponse(**{kind: answer})


@contextmanager
def foreign_server(threads=64):
    """A server with gRPC's default settings."""
    lane = Lane()
    lane.server = server = grpc.server(ThreadPoolExecutor(threads))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(lane, server)
    lane.target = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}?length=6"
    server.start()
    try:
        yield lane
    finally:
        lane.awake.set()
        server.stop(None)


@pytest.fixture
def lane():
    """A service of ours, in front of it."""
    with foreign_server() as foreign, serving(f"lane=dm_env_rpc://{foreign.target}") as service:
        yield service.address


@pytest.mark.parametrize(("more", "sent"), [("", None), ("&rpc.token_file=theirs", "Bearer abc")])
def test_someone_elses_server_gets_only_a_token_meant_for_it(
    stepwire_serve, monkeypatch, more, sent
):
    monkeypatch.setenv("STEPWIRE_TOKEN", "our-own-secret-token")
    Path("theirs").write_text("abc\n")
    with foreign_server() as foreign:
        stepwire.make(
            "lane", at=stepwire_serve({"lane": factory_at(foreign.target + more)})
        ).close()
    assert foreign.tokens == {sent}


@pytest.mark.parametrize("fault", ["UNAVAILABLE|CANCELLED", "did not answer step within 0.5 s"])
def test_a_server_that_dies_or_freezes_gives_a_prompt_error(stepwire_serve, fault):
    with foreign_server() as foreign:
        at = stepwire_serve({"lane": factory_at(foreign.target + "&rpc.timeout=0.5")})
        with stepwire.make("lane", at=at) as env:
            env.reset()
            foreign.awake.clear() if "step" in fault else foreign.server.stop(None).wait()
            with pytest.raises(EnvironmentFailedError, match=f"dm_env_rpc server at .*({fault})"):
                env.step(1)


def test_a_server_with_too_few_threads_gives_an_error_and_serves_on(stepwire_serve):
    with foreign_server(threads=2) as foreign:
        at = stepwire_serve({"lane": factory_at(foreign.target + "&rpc.timeout=0.5")})
        with pytest.raises(EnvironmentFailedError, match="no thread for another copy"):
            stepwire.make_vec("lane", 3, at=at)
        stepwire.make_vec("lane", 2, at=at).close()


@pytest.mark.soak
def test_sigterm_ends_our_service_while_that_server_is_frozen():
    with foreign_server() as foreign, serving(f"lane=dm_env_rpc://{foreign.target}") as service:
        env = stepwire.make("lane", at=service.address)
        foreign.awake.clear()
        service.terminate()
        assert service.wait(10) == 0
        env.close()


@pytest.mark.slow
def test_our_agent_learns_on_someone_elses_server(lane):
    assert train("lane", at=lane, steps=600, episodes=4).score["mean_return"] == -6


@pytest.mark.soak
def test_someone_elses_server_is_not_pinged_into_hanging_up(lane):
    with stepwire.make("lane", at=lane) as env:
        env.reset()
        time.sleep(25)  # six of the pings that our own services get
        assert env.step(1)[0] == 1
