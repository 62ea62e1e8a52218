"""Masks in every form, copies that share state, partial resets, and an episode's last picture."""

from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit

import stepwire
from env_service.registry import BUILT_IN
from stepwire.client.service import Service
from stepwire.errors import InvalidInputError, LimitError, StepwireError
from tests import custom, quirks
from tests.helpers import train
from tests.quirks import Corridor, masked
from tests.reference import TAXI

MASK, PAIR = np.int8([1, 1, 0]), MultiDiscrete([3, 2])
FLAT, NESTED = np.array([1, 1, 0, 0, 1], bool), (MASK, np.int8([0, 1]))
MODES = [mode.value for mode in AutoresetMode]


@pytest.fixture
def serve(stepwire_serve):
    """Gives the address of a service that offers this factory as "it"."""
    return lambda factory: stepwire_serve({"it": factory})


def batched(factory, mode, copies=2):
    if not mode:
        return factory
    return lambda render_mode=None: SyncVectorEnv(
        [partial(factory, render_mode)] * copies, autoreset_mode=mode
    )


def step(session, actions):
    session.send(session.description.actions.pack(actions, session.copies))
    return session.get()


def described(at, name="it"):
    with Service.connect(at) as service:
        return service.describe(name, {})


FORMS = {
    "info": (masked(MASK), MASK),
    "list": (masked([True, True, False]), MASK),
    "late": (masked(MASK, after=3), MASK),
    "method": (masked(MASK, "method"), MASK),
    "late method": (masked(MASK, "method", after=3), MASK),
    "observation": (masked(MASK, "observation"), MASK),
    "flat": (masked(FLAT, "method", PAIR), FLAT),
    "tuple": (masked(NESTED, "info", PAIR), FLAT),
    "late tuple": (masked(NESTED, "info", Tuple([Discrete(3), Discrete(2)]), after=3), FLAT),
}


@pytest.mark.parametrize("mode", [None, *MODES])
@pytest.mark.parametrize("form", FORMS)
def test_a_mask_arrives_wherever_it_comes_from(serve, form, mode):
    factory, mask = FORMS[form]
    with Service.connect(serve(batched(factory, mode))) as service:
        session = service.open("it", {}, 2)
        outcomes = [session.reset()]
        right = session.description.actions.unpack(
            [np.ones((2, *leaf.shape), leaf.dtype) for leaf in session.description.actions.leaves]
        )
        outcomes += [step(session, right) for _ in range(5)]
    for age, outcome in enumerate(outcomes[:5]):
        if age < 3 and "late" in form:
            assert outcome.masks is None or outcome.masks.all()
        else:
            assert outcome.masks.tolist() == [mask.tolist()] * 2
    if mode != "SameStep" or not hasattr(factory, "action_masks"):  # asked too late
        assert outcomes[5].endings.masks.tolist() == [mask.tolist()] * 2


@pytest.mark.parametrize("mode", [None, *MODES])
@pytest.mark.parametrize("first", [0, 1])
def test_a_copy_with_no_mask_is_allowed_everything(serve, mode, first):
    """With no mode and two cores, the second copy is in a worker process."""
    with Service.connect(serve(batched(quirks.SlowAndMaskedLate, mode))) as service:
        session = service.open("it", {}, 2)
        assert session.reset().masks is None and not session.description.has_masks
        masks = [[1, 1, 1 - first], [1, 1, first]]
        assert step(session, [first, 1 - first]).masks.tolist() == masks
        kept = session.reset(options={"reset_mask": np.array([not first, bool(first)])})
        assert kept.masks.tolist() == masks
        assert kept.observations[0].tolist() == [first, 1 - first]


def test_a_dict_of_masks_follows_the_order_of_its_space(serve):
    class Keyed(masked({"b": NESTED[1], "a": MASK}, actions=Dict(a=Discrete(3), b=Discrete(2)))):
        def step(self, action):
            return super().step(action["a"])

    with Service.connect(serve(Keyed)) as service:
        assert service.open("it", {}, 1).reset().masks.tolist() == [FLAT.tolist()]


@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        (masked([1, 1]), "must have 3 elements"),
        (masked([1, 1], "observation"), "must have 3 elements"),
        (masked(NESTED[::-1], actions=PAIR), "must have 5 elements"),
        (masked([0, 1, 2]), "1 for allowed and 0 for not, but has 2"),
        (masked([0, 0, -np.inf]), "but has -inf"),
        (masked(["a", "b", "c"]), "1 for allowed"),
        (masked([0, 0, 0], after=1), "allows no action"),
        (masked([1], actions=Box(0, 1, ())), "cannot be obeyed"),
        (masked([1], actions=Box(0, 1, ()), after=1), "cannot be obeyed"),
    ],
)
def test_a_mask_that_cannot_be_obeyed_is_named(serve, factory, cause):
    def play():
        with stepwire.make("it", serve(factory)) as env:
            env.reset()
            env.step(env.action_space.sample())

    with pytest.raises(StepwireError, match=cause):
        play()


@pytest.mark.parametrize("form", ["info", "list", "late", "observation", "tuple"])
def test_make_gives_the_environments_own_info_and_runs_a_masked_action(serve, form):
    local = FORMS[form][0]()
    with stepwire.make("it", serve(FORMS[form][0])) as served:
        assert data_equivalence(served.reset(), local.reset(), exact=True)
        for action in 1, 1, 1, 2:
            action = [action, 0] if form == "tuple" else action
            assert data_equivalence(served.step(action), local.step(action), exact=True)
    assert local.cell == 2


def local(factory):
    """No other process can import this one, so its copies cannot be given a process each."""
    return lambda: factory()


@pytest.mark.parametrize(
    "factory",
    [
        quirks.SharedSimulator,
        quirks.NoisySimulator,
        quirks.SlowSimulator,
        quirks.one_object,
        quirks.one_wrapped_object,
        quirks.one_port(),
        quirks.one_port(at_reset=True),
    ],
)
def test_copies_that_share_state_are_found_out(serve, factory):
    description = described(at := serve(local(factory)))
    assert (
        description.max_copies,
        description.exclusive,
        description.device,
        description.independent_copies,
    ) == (1, True, None, False)
    with stepwire.make("it", at), pytest.raises(LimitError, match="in use"):
        stepwire.make("it", at, time_limit=9)


@pytest.mark.slow
@pytest.mark.parametrize("factory", [quirks.SharedSimulator, quirks.one_object, quirks.one_port()])
def test_an_environment_with_shared_state_is_learned(serve, factory):
    run = train("it", at=serve(local(factory)), steps=1500, episodes=10)
    assert run.score["mean_return"] == -5


@pytest.mark.parametrize(
    "factory", [Corridor, quirks.Noisy, quirks.SeedsTheProcess, quirks.WearsOut, custom.Nested]
)
def test_noise_and_faults_are_not_taken_for_shared_state(serve, factory):
    description = described(serve(factory))
    assert (description.max_copies, description.exclusive, description.independent_copies) == (
        4096,
        False,
        False,
    )


@pytest.mark.parametrize("make", [Corridor, partial(gymnasium.make, "CartPole-v1")])
def test_the_time_limit_is_that_of_the_tightest_wrapper(serve, make):
    def wrapped():
        inner = gymnasium.wrappers.TransformReward(TimeLimit(make(), 7), float)
        return TimeLimit(inner, 9)

    assert described(serve(wrapped)).time_limit == 7


def test_a_worker_process_may_print_and_its_death_is_named(serve, monkeypatch):
    monkeypatch.setattr("env_service.adapters.gymnasium.workers.CORES", 2)
    with closing(stepwire.make_vec("it", 2, serve(quirks.DiesInAWorker))) as envs:
        envs.reset()
        assert envs.step([1, 1])[0].tolist() == [1, 1]
        with pytest.raises(StepwireError, match="its process ended with status 3"):
            envs.reset(options={"fatal": True})


@pytest.mark.parametrize("declared", ["exclusive", "device"])
def test_what_is_declared_exclusive_is_made_once_and_not_moved(serve, declared):
    calls = []

    class Real(gymnasium.Env):
        metadata = {"stepwire": {declared: True}}  # noqa: RUF012
        observation_space = action_space = Discrete(2)
        reset = step = lambda *_, **__: calls.append("moved")

        def __init__(self):
            calls.append("made")

    described(serve(Real))
    assert calls == ["made"]


@pytest.mark.parametrize("name", [*BUILT_IN, "game:tic_tac_toe", f"gym:{TAXI}"])
def test_our_worlds_and_gymnasiums_are_independent(address, name):
    assert described(address, name).independent_copies


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_whole_number_past_its_bounds_arrives_unless_its_type_cannot_hold_it(serve, dtype):
    class PastItsBounds(Corridor):
        observation_space = Box(0, 3, (1,), dtype)

        def seen(self):
            return [[9, -9, 2.0**70][self.cell]]

    with stepwire.make("it", serve(PastItsBounds)) as env:
        assert [env.reset()[0], env.step(1)[0]] == [9, -9]
        with pytest.raises(StepwireError, match=r"is outside Box\(0, 3"):
            env.step(1)


@pytest.mark.parametrize("name", ["gym:CartPole-v1", f"gym:{TAXI}", "Nested", "Busy"])
def test_a_reset_mask_does_what_sync_vector_envs_does(address, name):
    factory = getattr(custom, name, None) or partial(gymnasium.make, name[4:])
    local = SyncVectorEnv([factory] * 4, autoreset_mode="SameStep")
    local.action_space.seed(0)
    with closing(stepwire.make_vec(name, 4, address)) as served:
        served.reset(seed=1), local.reset(seed=1)
        for seed, mask in (None, [0, 1, 0, 0]), (9, [1, 0, 0, 1]), (None, [0, 0, 1, 1]):
            ours, theirs = (
                envs.reset(seed=seed, options={"reset_mask": np.array(mask, bool)})
                for envs in (served, local)
            )
            assert data_equivalence(ours, theirs, exact=True)
            for _ in range(15):
                actions = local.action_space.sample()
                assert data_equivalence(served.step(actions)[:4], local.step(actions)[:4], True)


@pytest.mark.parametrize("name", [*BUILT_IN, "game:connect_four", "next_step", "no_autoreset"])
def test_a_reset_mask_leaves_the_other_copies_as_they_were(address, name):
    options = {"robot": {"ranges": True, "reach": 9, "sensor_noise": 0.1}}.get(name, {})
    with closing(stepwire.make_vec(name, 4, address, **options)) as envs:
        envs.reset(seed=0)
        action = {"gridworld": 3, "throw": 0}.get(name, 1)
        before = envs.step(np.full(envs.action_space.shape, action))[0]
        mask = np.array([False, True, False, True])
        after, _ = envs.reset(options={"reset_mask": mask})
    assert (before != after).reshape(4, -1).any(axis=1).tolist() == mask.tolist()


def test_a_restarted_robot_has_its_whole_time(address):
    with closing(stepwire.make_vec("robot", 2, address, time_limit=2)) as envs:
        envs.reset(), envs.step([0, 0])
        envs.reset(options={"reset_mask": np.array([False, True])})
        truncated = [envs.step([0, 0])[3].tolist() for _ in range(3)]
    assert truncated == [[True, False], [False, True], [True, False]]


def test_a_reset_mask_that_cannot_be_obeyed_is_named(serve):
    at, half = serve(lambda: gymnasium.make_vec("CartPole-v1", 2)), np.array([True, False])
    with closing(stepwire.make_vec("it", 2, at)) as envs:
        with pytest.raises(InvalidInputError, match="array of 2 booleans"):
            envs.reset(options={"reset_mask": [0, 1]})
        with pytest.raises(StepwireError, match="first reset must start every copy"):
            envs.reset(options={"reset_mask": half})
        envs.reset()
        with pytest.raises(StepwireError, match="restarted copies that reset_mask did not mark"):
            envs.reset(options={"reset_mask": half})


@pytest.mark.parametrize("mode", [None, "Disabled", "NextStep"])
def test_an_episodes_last_state_is_drawn_until_the_reset(serve, mode):
    with stepwire.make("it", serve(batched(Corridor, mode, 1)), render_mode="ansi") as env:
        for seed in None, 3:
            env.reset(seed=seed)
            assert env.render() == "cell 0"
            for cell in range(1, 6):
                env.step(1)
                assert env.render() == f"cell {cell}"


@pytest.mark.parametrize("name", ["gridworld", "mdp", "plane", "robot"])
def test_a_world_draws_its_last_state_as_if_the_episode_went_on(address, name):
    frames = []
    for limit in 2, 3:
        with stepwire.make(name, address, render_mode="rgb_array", time_limit=limit) as env:
            env.reset(seed=0), env.step(0), env.step(1)
            frames.append(env.render())
    assert np.array_equal(*frames)


@pytest.mark.parametrize("name", ["ads", "driving", "pancake", "throw", "game:tic_tac_toe"])
def test_the_next_start_is_drawn_only_after_the_reset(address, name):
    with stepwire.make(name, address, render_mode="rgb_array") as env:
        env.reset(seed=0)
        while not any(env.step(np.zeros(env.action_space.shape, int))[2:4]):
            pass
        last = env.render()
        assert np.array_equal(env.render(), last)
        env.reset()
        assert not np.array_equal(env.render(), last)
