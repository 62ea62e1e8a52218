"""The parts of the networks, on numbers that can be checked by hand."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate

from agent_service.config import defaults
from agent_service.config.settings import Settings
from agent_service.core.images import FrameStack, is_image, stacked_space
from agent_service.core.problem import Problem
from agent_service.core.step import States, Step
from agent_service.neural.actions import ContinuousActions, DiscreteActions
from agent_service.neural.exploration import PersistentNoise
from agent_service.neural.networks import Image, Inputs, features, init_convolutions, mlp
from agent_service.neural.normalisation import Encoder, Moments
from agent_service.neural.replay_buffer import ReplayBuffer
from agent_service.runs import experience
from stepwire.core.description import Description
from stepwire.core.outcome import INTERRUPTED, TERMINATED, TRUNCATED, Endings
from stepwire.core.spaces import Layout
from stepwire.errors import InvalidInputError, LimitError
from stepwire.numerics.lookup import Lookup

TWO = Discrete(2)


def problem_of(observations, actions=TWO, frames=1):
    return Problem(Description(observations, actions), "discounted", 0.5, frames=frames)


def layer(name, weights, biases):
    return {f"{name}.0.weights": np.float32(weights), f"{name}.0.biases": np.float32(biases)}


def minibatch(before, action, reward, discount, after):
    from agent_service.neural.learner import Minibatch

    before, after = (Inputs(np.float32(x)) for x in (before, after))
    return Minibatch(before, np.array(action), np.float32(reward), np.float32(discount), after)


@pytest.mark.parametrize(
    ("allowed_after", "discount", "gap", "target"),
    [
        (
            [1, 1],
            0.5,
            0,
            1 + 0.5 * 6,
        ),  # the online network picks action 1, and the target values it
        ([1, 0], 0.5, 0, 1 + 0.5 * 14),
        ([1, 1], 0, 0, 1),
        ([1, 1], 0.5, 0.5, 1 + 0.5 * 6 - 0.5 * (3 - 1)),
    ],
)
def test_the_dqn_loss(allowed_after, discount, gap, target):
    from agent_service.algorithms.dqn import dqn_loss

    online = layer("q", [[2, 0, 2]], [0, 0, 0])  # Q(x) = (x, 3x)
    frozen = layer("q", [[5, 4, 0]], [0, 0, 0])  # Q'(x) = (7x, 3x)
    batch = minibatch([[1]], [[0]], [1], [discount], [[2]])
    masks = np.ones((1, 1, 2), bool), np.array([[allowed_after]], bool)
    loss, metrics = dqn_loss(online, frozen, batch, *masks, np.float32([gap]))
    assert (loss, metrics["value"]) == (0.5 * (1 - target) ** 2, 3)


@pytest.mark.slow
def test_the_sac_losses_and_whose_parameters_each_moves():
    import jax

    from agent_service.algorithms.sac import sac_loss

    # The actor's mean is 0, and its log deviation is -2. With no noise its action is 0.
    online = layer("actor", [[0, 0]], [0, -0.5]) | {"log_temperature": np.float32(math.log(0.1))}
    online |= layer("critic0", [[1], [2]], [0]) | layer("critic1", [[3], [2]], [0])
    frozen = online | layer("critic0", [[4], [0]], [0]) | layer("critic1", [[6], [0]], [0])
    batch = minibatch([[1], [1]], np.float32([[0.5], [0.5]]), [1, 1], [0.5, 0.5], [[2], [2]])
    log_pi = 2 - 0.5 * math.log(2 * math.pi)
    for caution, bootstrap, q in (1, 8, 1), (0, 10, 2):  # the lesser critic, and their mean
        arguments = np.zeros((2, 2, 1), np.float32), np.full(2, caution), np.full(2, -1.0)
        gradient = jax.value_and_grad(sac_loss, has_aux=True)
        (loss, metrics), slopes = jax.jit(gradient)(online, frozen, batch, *arguments)
        y = 1 + 0.5 * (bootstrap - 0.1 * log_pi)
        critics = 0.5 * (2 - y) ** 2 + 0.5 * (4 - y) ** 2
        excess = -log_pi + 1
        assert metrics["loss"] == pytest.approx(critics)
        assert loss == pytest.approx(critics + 0.1 * log_pi - q + math.log(0.1) * excess)
        assert slopes["critic0.0.biases"] == pytest.approx(2 - y)
        assert slopes["actor.0.biases"][0] == pytest.approx(-2)
        assert slopes["log_temperature"] == pytest.approx(excess, abs=1e-6)


def test_a_hidden_layer_is_normalised_and_rectified():
    parameters = layer("f", [[3, -4]], [0, 0])
    parameters |= {"f.1.weights": np.float32([[1], [1]]), "f.1.biases": np.float32([1])}
    assert mlp(parameters, "f", np.float32([[1]])) == pytest.approx(1 + 3 / math.sqrt(12.5))


@pytest.mark.parametrize(("side", "layers"), [(7, [(3, 1)]), (70, [(4, 4), (3, 2)])])
def test_convolutions_agree_with_scipy(side, layers):
    random = np.random.default_rng(0)
    parameters, size = init_convolutions([(2, side, side + 1)], random)
    pixels = random.integers(256, size=(1, 2, side, side + 1), dtype=np.uint8)
    x = np.moveaxis((pixels[0] - 100.0) / 50, 0, -1)
    for at, (kernel, stride) in enumerate(layers):
        filters = parameters[f"image0.{at}.weights"].T.reshape(-1, kernel, kernel, x.shape[2])
        if kernel == stride:  # a block's pixels are in order of plane
            filters = np.moveaxis(filters.reshape(-1, x.shape[2], kernel, kernel), 1, -1)
        x = np.dstack([correlate(x, each, "valid")[::stride, ::stride] for each in filters])
        x = np.maximum(x + parameters[f"image0.{at}.biases"], 0)
    found = features(parameters, Inputs(np.empty((1, 0)), [Image(pixels, 100.0, 1 / 50)]))
    assert found.shape == (1, size)
    assert found[0] == pytest.approx(x.ravel(), abs=1e-4)


@given(st.lists(st.lists(st.floats(-1e6, 1e6) | st.just(np.inf), min_size=1), min_size=1))
def test_running_moments_are_those_of_all_the_finite_numbers(batches):
    moments, finite = Moments(1), [x for batch in batches for x in batch if x < np.inf] or [0]
    for batch in batches:
        moments.add(np.array(batch)[:, None])
    assert moments.mean[0] == pytest.approx(np.mean(finite), abs=1e-6)
    assert moments.variance[0] == pytest.approx(np.var(finite), abs=1e-3)


def test_amounts_are_standardised_and_categories_get_a_feature_each():
    encoder = Encoder(problem_of(Tuple([Discrete(3), Box(0, np.inf, (1,)), MultiBinary(1)])))
    encoder.observe(np.float32([[0, 10, 0], [0, 30, 0], [0, np.inf, 0]]), [])
    inputs = encoder.inputs(np.float32([[2, 40, 1], [0, np.inf, 0]]), [])
    assert inputs.numbers.tolist() == [[2, 1, 0, 0, 1], [10, -1, 1, 0, 0]]


def test_one_wild_reading_does_not_set_the_scale():
    encoder = Encoder(problem_of(Box(-1, 1, (1,))))
    readings = np.float32(np.random.default_rng(0).normal(size=(100, 64, 1)))
    readings[50, 0] = 1e30
    for batch in readings:
        encoder.observe(batch, [])
    assert 0.7 < encoder.inputs(np.float32([[1]]), []).numbers[0, 0] < 1.05


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (Box(0, 255, (210, 160, 3), np.uint8), (3, 70, 80)),
        (Box(0, 255, (3, 210, 160), np.uint8), (3, 70, 80)),
        (Box(0, 255, (84, 84, 4), np.uint8), (4, 84, 84)),
        (Box(0, 255, (4, 84, 84), np.uint8), (4, 84, 84)),
        (Box(0, 255, (4, 96, 96, 3), np.uint8), (12, 48, 48)),
        (Box(0, 1, (64, 64)), (1, 64, 64)),
        (Box(0, 1, (10, 10, 12), bool), (12, 10, 10)),
        (Box(-1, 1, (5, 5)), None),
        (Box(0, 1, (3, 8, 8)), None),
        (Box(0, np.inf, (64, 64)), None),
    ],
)
def test_what_counts_as_an_image(space, shape):
    leaf = Layout(space, "observation").leaves[0]
    assert (stacked_space(leaf, 1).shape if is_image(leaf) else None) == shape


def test_either_channel_order_gives_the_same_block_means():
    image = np.random.default_rng(0).integers(256, size=(1, 100, 60, 3), dtype=np.uint8)
    expected = np.moveaxis(image.reshape(1, 50, 2, 60, 3).sum(axis=2) // 2, -1, 1)
    for each in image, np.moveaxis(image, -1, 1):
        layout = Layout(Box(0, 255, each.shape[1:], np.uint8), "observation")
        assert np.array_equal(FrameStack(layout, 1).push([each])[0], expected)


def test_a_stack_never_reaches_back_into_an_earlier_episode():
    stack = FrameStack(Layout(Box(0, 255, (32, 32), np.uint8), "observation"), 3)

    def push(*values, restarted=None):
        frames = np.uint8(values)[:, None, None] * np.ones((32, 32), np.uint8)
        return stack.push([frames], restarted)[0][:, :, 0, 0].tolist()

    assert push(1, 11) == [[1, 1, 1], [11, 11, 11]]
    assert push(2, 12) == [[1, 1, 2], [11, 11, 12]]
    assert push(3, 50, restarted=np.array([1])) == [[1, 2, 3], [50, 50, 50]]
    assert push(4, 51) == [[2, 3, 4], [50, 50, 51]]


def test_actions_go_to_a_network_and_back():
    actions = ContinuousActions(problem_of(TWO, Dict(a=Box(-2, 4, (1,)), b=Box(-np.inf, np.inf))))
    batch = actions.decode(np.array([[0.5, -1]]))
    assert [x.tolist() for x in batch] == [[[2.5]], [[-1]]]
    assert actions.encode(batch).tolist() == [[0.5, -1]]
    for counts, branches in ([2, 3], 1), ([2, 30, 30], 3):
        actions = DiscreteActions(problem_of(TWO, MultiDiscrete(counts)))
        choices = actions.encode(batch := [np.uint8([counts]) - 1])
        assert choices.shape == (1, branches)
        assert np.array_equal(actions.decode(choices)[0], batch[0])


def test_random_actions_last_and_keep_to_their_share():
    noise, states = PersistentNoise((), np.random.default_rng(0)), States([np.zeros(200)])
    draws = [[x.copy() for x in noise.draw(states, 0.3)] for _ in range(500)]
    exploring, numbers = np.swapaxes(draws, 0, 1)
    assert exploring[100:].mean() == pytest.approx(0.3, abs=0.02)
    held = (np.diff(numbers, axis=0) == 0)[exploring[1:] > 0].mean()
    assert held == pytest.approx(1 - 1 / 3.17, abs=0.03)  # the mean duration is 3.17


def buffer_of(space=None, steps=1000, megabytes=100):
    encoder = Encoder(problem_of(space or Box(0, np.inf, (1,))))
    return ReplayBuffer(encoder, np.dtype(np.int32), 0, steps, megabytes)


def feed(buffer, reasons, observe=lambda t: np.float32([[t]])):
    """Step t goes from state t to t + 1, and earns t + 1. After an ending, a state is 0.5 later."""
    states = States([observe(0)])
    for t, reason in enumerate(reasons):
        endings = Endings(np.uint32([0]), np.uint8([reason]), [observe(t + 1)]) if reason else None
        following = States([observe(t + 1 + 0.5 * bool(reason))], endings=endings)
        buffer.add(Step.of(states, [], Lookup(np.array([t + 1.0])), following), np.array([t]))
        states = following


@given(
    st.lists(st.sampled_from([0, 0, 0, TERMINATED, TRUNCATED, 3, INTERRUPTED]), max_size=30),
    st.integers(1, 5),
)
def test_returns_stop_at_endings_and_only_a_terminal_state_is_worth_nothing(reasons, n):
    feed(buffer := buffer_of(), reasons := [0, *reasons])
    sample = buffer.sample(np.arange(buffer.transitions.written), n, 0.5)
    assert sample.actions.tolist() == [t for t, why in enumerate(reasons) if why != INTERRUPTED]
    for row, first in enumerate(sample.actions):
        last = first
        while last < first + n - 1 and not reasons[last]:
            if reasons[last + 1 : last + 2] in ([], [INTERRUPTED]):
                break
            last += 1
        assert sample.returns[row] == sum(0.5**k * (first + k + 1) for k in range(last - first + 1))
        discount = 0 if reasons[last] & TERMINATED else 0.5 ** (last - first + 1)
        assert (sample.discounts[row], sample.after["numbers"][row, 0]) == (discount, last + 1)


def stacks(t):
    """Four 84 x 84 frames, each of which shows its own time."""
    stack = np.zeros((1, 4, 84 * 84), np.uint8)
    stack[0, :, :2] = [divmod(max(int(t) - age, 0), 256) for age in (3, 2, 1, 0)]
    return stack.reshape(1, 4, 84, 84)


def test_each_frame_is_held_once_and_an_overwritten_one_is_never_sampled():
    buffer = buffer_of(Box(0, 255, (4, 84, 84), np.uint8), steps=10**6, megabytes=30)
    feed(buffer, [0] * 6000, stacks)
    frames = buffer.rings()["image0"]
    assert (frames.written, frames.oldest > 0) == (6001, True)
    assert sum(ring.rows.nbytes for ring in buffer.rings().values()) <= 30e6
    sample = buffer.sample(buffer.draw(500, np.random.default_rng(0)), 3, 0.5)
    assert np.ptp(sample.actions) > 3000
    expected = np.vstack([stacks(t) for t in sample.actions])
    assert np.array_equal(buffer.contents(sample.before)[1][0], expected)


def test_a_buffer_that_cannot_work_is_refused():
    frames = Box(0, 255, (4, 84, 84), np.uint8)
    with pytest.raises(LimitError, match="the replay buffer needs"):
        buffer_of(frames, steps=10**9, megabytes=1e7)
    with pytest.raises(InvalidInputError, match="buffer_megabytes of 29"):
        buffer_of(frames, megabytes=5)


@given(st.lists(st.integers(1, 700), min_size=1, max_size=5))
def test_stored_steps_come_back_whole_however_the_checkpoints_fell(tmp_path_factory, counts):
    folder, buffer = tmp_path_factory.mktemp("run"), buffer_of()
    for count in counts:
        buffer.transitions.append(np.full(count, count, buffer.transitions.rows.dtype))
        experience.save(folder, {"steps": buffer.transitions}, [end := buffer.transitions.written])
    kept = buffer.transitions[np.arange(first := buffer.transitions.oldest, end)]
    assert len(list((folder / "replay").iterdir())) == sum(np.cumsum(counts) > first)
    experience.load(folder, {"steps": (ring := buffer_of().transitions)}, [end])
    assert (ring.oldest, ring.written) == (first, end)
    assert np.array_equal(ring[np.arange(first, end)], kept)


def test_a_missing_segment_is_named():
    feed(buffer := buffer_of(), [0] * 5)
    experience.save(Path(), buffer.rings(), [6, 5])
    Path("replay/observations-6.npz").unlink()
    with pytest.raises(InvalidInputError, match=r"no observations-6\.npz; remove the whole folder"):
        experience.load(Path(), buffer_of().rings(), [6, 5])


@pytest.mark.parametrize(
    ("observations", "actions", "facts", "given", "algorithm"),
    [
        (Box(-1, 1, (4,)), TWO, {}, {}, "replay"),
        (Box(-1, 1, (8,)), TWO, {}, {}, "dqn"),
        (Box(-1, 1, (8,)), TWO, {}, {"features": "tiles"}, "replay"),
        (Box(-1, 1, (8,)), TWO, {}, {"epsilon": 0.1}, "q-learning"),
        (Box(-1, 1, (8,)), TWO, {"step_seconds": 1e-7}, {}, "replay"),
        (Box(-1, 1, (8,)), TWO, {"time_limit": 1}, {}, "replay"),
        (Box(-1, 1, (3,)), Box(-1, 1, (1,)), {}, {}, "sac"),
        (Box(0, 255, (64, 64, 3), np.uint8), TWO, {"time_limit": 1}, {}, "dqn"),
        (Discrete(500), Discrete(6), {}, {}, "prioritized-sweeping"),
        (Discrete(5), MultiDiscrete([3] * 12), {}, {}, "dqn"),
    ],
)
def test_the_default_picks_a_network_where_tables_and_tiles_fall_short(
    observations, actions, facts, given, algorithm
):
    settings = Settings(**given)
    problem = settings.problem(Description(observations, actions, **facts))
    assert defaults.complete(settings, problem).algorithm == algorithm


@pytest.mark.slow
def test_jax_is_imported_only_to_train_a_network():
    program = "import sys, agent_service.server.dashboard.app, agent_service.cli.commands;"
    program += "import agent_service.runs.policy_kinds; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
