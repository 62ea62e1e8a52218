"""Spaces, arrays and values survive the wire, and malformed ones are refused."""

import subprocess
from collections import deque, namedtuple
from contextlib import suppress
from dataclasses import make_dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from stepwire.core.description import Description
from stepwire.core.outcome import Endings, LateRewards, Outcome, Overrides
from stepwire.core.resets import VERBATIM
from stepwire.core.spaces import Layout
from stepwire.errors import InvalidInputError, LimitError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import read_batch, write_batch
from stepwire.wire.outcomes import OutcomeReader, write_outcome
from stepwire.wire.spaces import decode_space, encode_space
from stepwire.wire.values import decode_value, detached, encode_value
from tests.conftest import ROOT

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
counts = st.sampled_from([1, 2, 256, 257, 65_536, 65_537, 2**33])
leaves = st.one_of(
    st.builds(spaces.Discrete, counts, start=st.integers(-300, 300)),
    st.builds(
        spaces.Box, st.just(0), st.just(1), shapes, st.sampled_from(["f2", "f8", "u1", "i8"])
    ),
    st.builds(spaces.Box, st.just(-np.inf), st.just(np.inf), shapes),
    st.lists(counts, min_size=1, max_size=3).map(lambda n: spaces.MultiDiscrete(n, start=n)),
    st.builds(spaces.MultiBinary, st.integers(1, 9) | st.just((2, 3))),
)
any_space = st.recursive(
    leaves,
    lambda part: (
        st.lists(part, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text(max_size=3), part, min_size=1, max_size=3).map(
            lambda parts: spaces.Dict(list(parts.items()))
        )
    ),
    max_leaves=5,
)
plain_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)
    | st.text() | st.binary(),
    lambda part: st.lists(part) | st.lists(part).map(tuple) | st.dictionaries(st.text(), part)
    | st.dictionaries(st.integers() | st.text() | st.tuples(st.integers()), part),
    max_leaves=10,
)  # fmt: skip


@given(any_space)
def test_a_space_and_its_values_come_back_unchanged(space):
    received = decode_space(pb.Space.FromString(encode_space(space).SerializeToString()))
    assert received == space
    space.seed(0)
    values, layout, message = [space.sample() for _ in range(3)], Layout(space, "x"), pb.Step()
    write_batch(message.actions, layout.stack([layout.split(value) for value in values]))
    far_side = Layout(received, "x")
    for value, back in zip(
        values, far_side.unstack(read_batch(message.actions, far_side, 3)), strict=True
    ):
        assert back in space
        assert data_equivalence(layout.split(value), layout.split(back), exact=True)


@pytest.mark.parametrize(("n", "size"), [(256, 1), (257, 2), (65_536, 2), (65_537, 4)])
def test_integers_travel_in_the_narrowest_type_from_their_start(n, size):
    batch = Layout(spaces.Discrete(n, start=-7), "action").pack(-5)
    assert batch[0].tobytes() == (2).to_bytes(size, "little")


@given(plain_data)
def test_plain_data_comes_back_unchanged(value):
    assert repr(sent(value)) == repr(detached(value)) == repr(value)


def sent(value):
    return decode_value(pb.Value.FromString(encode_value(value).SerializeToString()))


@pytest.mark.parametrize(
    "value",
    [
        {1, 2}, frozenset([(1, 2)]), {"b": 1, "a": 2}.keys(), {1: 0, "1": 1}, -(2**63), 2**64,
        np.float64(0.1), np.float16(2), np.True_, np.uint64(2**63), np.eye(2, dtype="f4")[::-1],
        np.array([None, "a"]), np.zeros((0, 2)),
    ],
    ids=repr,
)  # fmt: skip
def test_collections_and_numpys_values_come_back_unchanged(value):
    assert repr(sent(value)) == repr(value)


def test_other_objects_come_back_as_the_nearest_plain_data():
    for kind in namedtuple("Pose", "x y"), make_dataclass("Pose", "xy"), SimpleNamespace:
        pose = sent(sent(kind(x=1, y=[2])))
        assert (pose.x, pose.y, pose) == (1, [2], (1, [2]))
    others = [deque([1]), range(2), {"a": 1}.items(), Path("a"), "\udcff", 1j, np.array(["a"])]
    assert sent(others) == [[1], [0, 1], [("a", 1)], "a", "\\udcff", "1j", ["a"]]


@given(st.integers(0, 9), st.lists(plain_data, max_size=3), st.lists(st.text(), max_size=3))
def test_a_malformed_collection_is_refused_or_read(kind, values, names):
    message = pb.Value(list=pb.List(kind=kind, values=map(encode_value, values), names=names))
    with suppress(InvalidInputError):
        assert len(decode_value(message)) <= len(values)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Text(5, min_length=2, charset="añb"),
        spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True),
        spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
        spaces.Graph(spaces.Discrete(3), None),
        spaces.OneOf([spaces.Discrete(2), spaces.Text(3)]),
    ],
    ids=lambda space: type(space).__name__,
)
def test_a_space_that_is_no_array_comes_back_with_its_values(space):
    description = Description(decode_space(encode_space(space)), spaces.Discrete(2))
    assert description.observation_space == space
    space.seed(0)
    values, layout = [space.sample() for _ in range(3)], description.verbatim_observations
    write_outcome(message := pb.Outcome(), Outcome(layout.stack(list(map(layout.split, values)))))
    reader = OutcomeReader(description, 3)
    reader.expect({VERBATIM: "Disabled"})
    back = layout.unstack(reader.read(message, stepped=False).observations)
    assert data_equivalence(back, values, exact=True)


def test_deep_nesting_is_refused():
    value = []
    value.append(value)
    with pytest.raises(LimitError, match="nests more than 16"):
        encode_value(value)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (3, "3 is outside"),
        (-1, "-1 is outside"),
        (0.5, "whole"),
        ("up", "numeric"),
        ([1, 2], "shape"),
    ],
)
def test_a_value_that_packing_would_change_is_refused(value, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Layout(spaces.Discrete(3), "action").pack(value)


def test_text_is_left_out_of_a_learners_batch_and_is_refused_as_an_action():
    space = spaces.Dict(cell=spaces.Discrete(3), note=spaces.Text(5))
    description = Description(space, space)
    assert description.observations.left_out == {"observation['note']": spaces.Text(5)}
    assert description.observations.pack({"cell": 2, "note": "up"}) == [2]
    with pytest.raises(InvalidInputError, match=r"action\['note'\] is in Text.*not an array"):
        description.actions  # noqa: B018


DESCRIPTION = Description(spaces.Discrete(5), spaces.Discrete(2), has_masks=True)


def full_outcome():
    message, u1 = pb.Outcome(), lambda *values: np.array(values, np.uint8)
    outcome = Outcome(
        [u1(0, 4)],
        np.array([0.5, -1.0]),
        np.array([[True, False], [True, True]]),
        Endings(u1(1), u1(3), [u1(2)], np.array([[False, True]]), {1: {"a": {"b": 1}}}),
        overrides=Overrides(u1(0), [u1(1)]),
        late_rewards=LateRewards(u1(7), u1(1), np.array([2.5])),
    )
    write_outcome(message, outcome)
    return message


def test_every_field_of_an_outcome_arrives():
    outcome = OutcomeReader(DESCRIPTION, 2).read(full_outcome(), stepped=True)
    endings = outcome.endings
    assert (outcome.observations[0].tolist(), outcome.rewards.tolist()) == ([0, 4], [0.5, -1])
    assert (endings.copies, endings.reasons, endings.observations[0]) == (1, 3, 2)
    assert endings.infos == {1: {"a": {"b": 1}}}
    assert outcome.masks.tolist() == [[True, False], [True, True]]
    assert (outcome.overrides.copies, outcome.overrides.actions[0]) == (0, 1)
    assert tuple(outcome.late_rewards) == (7, 1, 2.5)


def test_unused_fields_cost_nothing():
    message = pb.Outcome()
    write_outcome(message, Outcome([np.zeros(1000, np.uint8)], np.zeros(1000, np.uint8)))
    assert message.ByteSize() < 2020


@given(st.data())
def test_a_damaged_outcome_is_refused_or_safe_to_index_with(data):
    message = full_outcome()
    part, field = data.draw(
        st.sampled_from([
            (message.observations[0], "data"), (message.rewards, "data"), (message, "masks"),
            (message.endings, "copies"), (message.endings, "reasons"),
            (message.endings.observations[0], "data"), (message.overrides, "copies"),
            (message.overrides.actions[0], "data"), (message.late_rewards, "copies"),
        ])
    )  # fmt: skip
    size = len(getattr(part, field))
    setattr(part, field, data.draw(st.binary(min_size=size, max_size=size) | st.binary()))
    try:
        outcome = OutcomeReader(DESCRIPTION, 2).read(message, stepped=True)
    except InvalidInputError:
        return
    assert max(*outcome.observations[0], *outcome.endings.observations[0]) < 5
    assert (
        max(*outcome.endings.copies, *outcome.overrides.copies, *outcome.overrides.actions[0]) < 2
    )
    assert 1 <= outcome.endings.reasons[0] <= 4
    assert np.isfinite(outcome.rewards).all()


def test_the_committed_stubs_are_fresh(tmp_path):
    subprocess.run(["make", "-s", "-C", ROOT, "stubs", f"OUT={tmp_path}"], check=True)
    stubs = list(Path("stepwire/v1").iterdir())
    assert stubs
    for stub in stubs:
        assert stub.read_text() == (ROOT / stub).read_text(), "run `make stubs`"


def test_a_space_too_large_for_any_message_is_refused():
    with pytest.raises(LimitError, match="too large for a message"):
        Layout(spaces.MultiBinary([2**31] * 3), "observation")
