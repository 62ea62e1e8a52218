"""Q-learning on FrozenLake 8x8 through each interface, with one copy and with the default many."""

import json
import os
import secrets
from contextlib import closing
from functools import partial
from itertools import count
from queue import SimpleQueue
from unittest.mock import patch

import grpc
import numpy as np
import trustme

import agent_service
import stepwire as served
from agent_service.viz.report import quantity
from benchmarks.harness import Table, in_turns, stepwire, timed
from stepwire.net.security import Security
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceStub
from stepwire.wire.values import encode_map
from tests.containers import Compose
from tests.processes import serving
from tests.stepwire.test_security import identity

LAKE = {"layout": "frozenlake8x8"}
SIZES = {"copies": 1, "steps": 5000}, {"steps": 500_000_000}
MANY = 250_000


def flags(size: dict[str, int]) -> str:
    given = " ".join(f"--{key} {value}" for key, value in size.items())
    return f"train gridworld --set layout=frozenlake8x8 --algorithm q-learning {given}"


def raw_steps(address: str, size: dict[str, int]) -> float:
    copies = size.get("copies", MANY)
    requests, session, sequence = SimpleQueue(), secrets.token_hex(8), count(1)
    with grpc.insecure_channel(address) as channel:
        responses = EnvironmentServiceStub(channel).Session(iter(requests.get, None))

        def ask(**command: object) -> None:
            requests.put(pb.SessionRequest(session_id=session, sequence=next(sequence), **command))
            next(responses)

        lake = pb.Choice(name="gridworld", options=encode_map(LAKE))
        ask(open=pb.Open(environment=lake, copies=copies))
        ask(reset=pb.Reset())
        step = pb.Step(actions=[pb.Array(type=pb.DATA_TYPE_UINT8, data=b"\3" * copies)])
        return copies / timed(partial(ask, step=step)).mean()


def vector_steps(address: str, size: dict[str, int]) -> float:
    copies = size.get("copies", MANY)
    with closing(served.make_vec("gridworld", copies, address, **LAKE)) as envs:
        envs.reset()
        return copies / timed(partial(envs.step, np.full(copies, 3))).mean()


def run() -> Table:
    yield "interface", "one copy, steps/s", "many, steps/s", "of the command line's, with many"
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.crt")
    token = Security.one_off().token
    secured = os.environ | Security(token=token, **identity(authority, "server")).variables()
    with serving() as plain, serving(env=secured) as encrypted, Compose() as compose:
        compose("up", "--build", "-d", "environment")
        compose("build", "agent")

        def command_line(size: dict[str, int], more: str = "") -> float:
            return stepwire(f"{flags(size)} {more}")["steps_per_second"]

        def over_tls(size: dict[str, int]) -> float:
            with patch.dict(os.environ, Security(token=token, tls_ca="ca.crt").variables()):
                return command_line(size, f"--at {encrypted.address}")

        def in_containers(size: dict[str, int]) -> float:
            words = *flags(size).split(), "--at=environment:50051", "--json"
            return json.loads(compose("run", "--rm", "-T", "agent", *words))["steps_per_second"]

        def in_python(size: dict[str, int]) -> float:
            return agent_service.train(
                "gridworld", LAKE, at=plain.address, algorithm="q-learning", **size
            ).steps_per_second

        trials = {
            "the command line": partial(command_line, more=f"--at {plain.address}"),
            "the command line, in process": partial(command_line, more="--in-process"),
            "`agent_service.train`": in_python,
            "with TLS and a token": over_tls,
            "between Compose containers": in_containers,
            "`make_vec`, with no learner": partial(vector_steps, plain.address),
            "raw gRPC, with no learner": partial(raw_steps, plain.address),
        }
        one, many = (
            in_turns(3, **{k: partial(trial, size) for k, trial in trials.items()})
            for size in SIZES
        )
    for name in trials:
        share = np.median(many[name]) / np.median(many["the command line"])
        yield name, quantity(np.median(one[name])), quantity(np.median(many[name])), f"{share:.2f}"
