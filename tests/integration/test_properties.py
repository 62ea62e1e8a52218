"""A model of the session protocol, and fuzzing of the codec and the file readers."""

import io
import secrets
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from PIL import Image

from agent_service.core.state_tables import Names, read_action_values, read_policy
from agent_service.sources.offline.encoding import Encoding
from agent_service.sources.offline.table import LogTable
from env_service.registry import Registry
from env_service.runtime.service import Service
from stepwire.core.files import File
from stepwire.errors import EnvironmentFailedError, StepwireError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.descriptions import decode_description, encode_description
from stepwire.wire.outcomes import OutcomeReader, write_outcome
from stepwire.wire.values import encode_map
from tests import custom
from tests.env_service.test_protocol import Stream, counted

depths = pytest.mark.parametrize("examples", [150, pytest.param(5000, marks=pytest.mark.soak)])


def test_the_service_follows_a_model_of_the_protocol(address):
    channel = grpc.insecure_channel(address)

    class Protocol(RuleBasedStateMachine):
        """The model: `sequence` requests have run, and the last was answered with `kept`."""

        def __init__(self):
            super().__init__()
            self.id, self.streams = secrets.token_hex(8), []
            self.open, self.sequence, self.count, self.kept = False, 0, None, None

        @rule()
        def attach_another_stream(self):
            self.streams.insert(0, Stream(channel, self.id))

        @rule()
        def drop_a_stream(self):
            if self.streams:
                self.streams.pop().call.cancel()

        @rule(
            kind=st.sampled_from(["open", "reset", "close", "nothing", *["step"] * 5]),
            ahead=st.sampled_from([1, 1, 1, 1, 1, 1, 0, 0, -1, 2]),
            action=st.integers(0, 11),
            which=st.integers(0, 9),
        )
        def ask(self, kind, ahead, action, which):
            if kind == "open" and not self.open:  # a fresh stream, as a client would use
                self.teardown()
                self.id, self.sequence, self.count = secrets.token_hex(8), 0, None
            if not self.streams:
                self.attach_another_stream()
            stream = self.streams[which % len(self.streams)]
            sequence = max(self.sequence + ahead, 0)
            fields = {
                "open": {
                    "open": pb.Open(environment={"name": "Counter"}, copies=1, lease_seconds=60)
                },
                "reset": {"reset": pb.Reset()},
                "close": {"close": pb.Close()},
                "step": {
                    "step": pb.Step(
                        actions=[pb.Array(type=pb.DATA_TYPE_UINT8, data=bytes([action]))]
                    )
                },
                "nothing": {},
            }[kind]
            expected = self.refusal(kind, sequence, action)
            try:
                response = stream.ask(sequence=sequence, **fields)
            except grpc.RpcError as failure:
                self.streams.remove(stream)
                assert failure.code().name == expected  # noqa: PT017
                return
            assert expected is None
            if sequence == self.sequence:
                assert response == self.kept
                return
            self.sequence, self.kept, self.open = sequence, response, kind != "close"
            if kind in ("reset", "step"):
                self.count = (
                    [0, 0] if kind == "reset" else [self.count[0] + 1, self.count[1] + action]
                )
                assert counted(response.outcome) == self.count
            if kind == "close":
                self.streams.remove(stream)

        def refusal(self, kind, sequence, action):
            if not self.open:
                return (
                    "NOT_FOUND"
                    if kind != "open"
                    else None
                    if sequence == 1
                    else "FAILED_PRECONDITION"
                )
            if sequence == self.sequence:
                return None
            if (
                sequence != self.sequence + 1
                or kind == "open"
                or (kind == "step" and not self.count)
            ):
                return "FAILED_PRECONDITION"
            return (
                "INVALID_ARGUMENT" if kind == "nothing" or (kind == "step" and action > 9) else None
            )

        def teardown(self):
            if self.open:
                Stream(channel, self.id, self.sequence).ask(close=pb.Close())
            while self.streams:
                self.drop_a_stream()

    with channel:
        run_state_machine_as_test(
            Protocol, settings=settings(max_examples=100, stateful_step_count=40)
        )


@st.composite
def mutated(draw, original):
    pieces = st.binary(max_size=3) | st.sampled_from(
        [b"\n", b",", b'"', b"-", b"9" * 30, b"1e999", b"nan", b"\xff" * 5, b"0"]
    )
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 4))] = draw(pieces)
    return bytes(data)


def fuzz(original, attempt, examples):
    """Whatever is done to the bytes, the outcome is a value or one of our own errors."""
    attempt(original)

    @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
    @given(mutated(original))
    def check(data):
        try:
            attempt(data)
        except (StepwireError, DecodeError) as error:
            assert not isinstance(error, EnvironmentFailedError), error  # noqa: PT017

    check()


@depths
@pytest.mark.parametrize("name", ["Nested", "Masked", "ads"])
def test_the_codec_survives_damaged_messages(name, examples):
    world = Registry({"Nested": custom.Nested, "Masked": custom.Masked}).world(name, {})
    description, copies, message = world.description, world.open(4, True), pb.Outcome()
    copies.reset(0, {})
    layout = description.actions
    actions = [np.zeros((4, *leaf.shape), leaf.dtype) for leaf in layout.leaves]
    write_outcome(message, [copies.step(actions) for _ in range(3)][-1])
    reader = OutcomeReader(description, 4)
    fuzz(
        message.SerializeToString(),
        lambda data: reader.read(pb.Outcome.FromString(data), stepped=True),
        examples,
    )
    fuzz(
        encode_description(description).SerializeToString(),
        lambda data: decode_description(pb.Description.FromString(data)).widest_batch,
        examples,
    )


@depths
def test_the_service_survives_damaged_requests(examples):
    choice = pb.Choice(
        name="gridworld", options=encode_map({"slip": 0.1, "start": [1, 1], "time_limit": 9})
    )
    step = pb.Step(actions=[pb.Array(type=pb.DATA_TYPE_UINT8, data=b"\1\2")])
    commands = (
        {"open": pb.Open(environment=choice, copies=2)},
        {"reset": {"seed": 1}},
        {"step": step},
    )
    script = [
        pb.SessionRequest(session_id="0" * 16, sequence=k, **command).SerializeToString()
        for k, command in enumerate(commands, start=1)
    ]
    for at in range(3):

        def attempt(data, at=at):
            service = Service({})
            try:
                list(
                    service.serve_session(
                        map(pb.SessionRequest.FromString, [*script[:at], data, *script[at + 1 :]])
                    )
                )
            finally:
                service.close()

        fuzz(script[at], attempt, examples)


def picture(kind):
    Image.fromarray(np.full((20, 20), 254, np.uint8)).save(content := io.BytesIO(), kind)
    return content.getvalue()


def built(name, **options):
    return Registry({}).world(name, options)


def read_log(data):
    Path("log.csv").write_bytes(data)
    table = LogTable("log.csv")
    return list(Encoding.of(table, None, 0).decisions(table, 0, held_out=False))


YAML = b"image: a.pgm\nresolution: 0.05\norigin: [0, 1.5, 0]\nnegate: 0\nmode: trinary\n"
NAMES = Names(range(3), ["up", "down"])
READERS = {
    "text map": (b"S..\n.#W\nH.G\n", lambda data: built("gridworld", map=File("m", data))),
    "MovingAI": (
        b"type octile\nheight 2\nwidth 2\nmap\n..\n@.\n",
        lambda data: built("gridworld", map=File("m", data), start="0,0", goal="1,1"),
    ),
    "transitions": (
        b"state,action,next_state,reward,probability\n0,a,1,2,0.5\n0,a,0,1,1/2\n1,b,2,-1,100%\n",
        lambda data: built("mdp", table=File("t", data)),
    ),
    "policy": (
        b"state,up,down\n0,0.5,0.5\n1,1,0\n",
        lambda data: read_policy(File("p", data), NAMES),
    ),
    "values": (
        b"state,up,down\n0,0.5,-3\n2,1,\n",
        lambda data: read_action_values(File("q", data), NAMES),
    ),
    "YAML": (
        YAML,
        lambda data: built("robot", map=File("a.yaml", data), image=File("a.pgm", picture("PPM"))),
    ),
    "PGM": (picture("PPM"), lambda data: built("robot", map=File("a.pgm", data))),
    "PNG": (picture("PNG"), lambda data: built("robot", map=File("a.png", data))),
    "track": (
        b"x,y,right,left\n0,0,3,3\n30,0,3,3\n15,20,3,3\n",
        lambda data: built("driving", track=File("t", data)),
    ),
    "log": (b"a,b,action,reward,propensity,allowed\n1,u,x,1,0.5,x y\n2,v,y,0,0.5,\n", read_log),
}


@depths
@pytest.mark.parametrize("reader", READERS)
def test_a_reader_survives_damaged_files(reader, examples):
    fuzz(*READERS[reader], examples)
