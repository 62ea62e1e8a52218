"""`make` and `make_vec` take and give what the environment itself would."""

from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

import stepwire
from env_service import Server
from stepwire.errors import InvalidInputError, LimitError, NotReadyError
from tests import custom
from tests.faithful import Echo, assert_same, assert_same_episodes

MODES = [mode.value for mode in AutoresetMode]
CONFIG = {"start": (1, 2), "world": {"walls": [[0, 1], [2, 3]], "wind": None, "gain": 0.5}}


def native(mode):
    return lambda: SyncVectorEnv([Echo] * 4, autoreset_mode=mode)


class Exclusive(Echo):
    metadata = {"stepwire": {"exclusive": True}}  # noqa: RUF012


class Throttle(custom.Counter):
    metadata = {"stepwire": {"device": True}}  # noqa: RUF012
    action_space = Echo.action_space


@pytest.fixture(scope="module")
def at():
    own = {"echo": Echo, "exclusive": Exclusive, "throttle": Throttle}
    with Server(own | {mode: native(mode) for mode in MODES}, "127.0.0.1:0") as server:
        yield server.address


def test_observations_info_and_nested_options_are_the_environments_own(at):
    with stepwire.make("echo", at) as env:
        assert_same_episodes(env, Echo(), 60, CONFIG)
        assert env.reset()[0]["mission"] in env.observation_space["mission"]
        assert env.observation_space["radio"] == Echo.observation_space["radio"]


@pytest.mark.parametrize("action", [np.float32([1.01, -1.5]), np.array([0.1, 1 + 1e-9])])
def test_an_action_arrives_past_its_bounds_and_in_its_own_type(at, action):
    with stepwire.make("echo", at) as env:
        env.reset()
        assert_same(env.step(action)[4]["action"], action)
        with pytest.raises(InvalidInputError, match="action is NaN"):
            env.step(action * np.nan)


@pytest.mark.parametrize("name", ["exclusive", "throttle"])
def test_what_may_be_real_keeps_its_bounds(at, name):
    with stepwire.make(name, at) as env:
        env.reset()
        with pytest.raises(InvalidInputError, match=r"1\.5 is outside"):
            env.step([0, 1.5])


def test_a_step_after_the_end_is_the_environments_own_business(at):
    with stepwire.make("echo", at) as ours:
        theirs, action = Echo(), np.zeros(2)
        ours.reset(seed=0), theirs.reset(seed=0)
        steps = [(ours.step(action), theirs.step(action)) for _ in range(20)]
    assert_same(*zip(*steps, strict=True))
    assert any(step[2] for step, _ in steps[:-1])


@pytest.mark.parametrize("text", ["/etc", [{"deep": ("/etc",)}], {b"/etc"}, np.array(["/etc"])])
def test_a_shared_service_takes_no_text_as_a_reset_option(at, text):
    with stepwire.make("echo", at) as env:
        with pytest.raises(InvalidInputError, match=r"'map' holds text.*--text-options"):
            env.reset(options={"map": text})
        assert env.reset()[1]["given"] == (None,)


def test_an_option_that_cannot_be_sent_is_refused_and_costs_nothing(at):
    endless = []
    endless.append(endless)
    with stepwire.make("echo", at) as env:
        env.reset()
        with pytest.raises(InvalidInputError, match="not plain data"):
            env.reset(options={"hook": print})
        with pytest.raises(LimitError, match="nests more than 16"):
            env.reset(options={"endless": endless})
        assert env.reset()[1]["resets"] == 2


def test_spec_and_metadata_are_the_environments_own(at):
    with stepwire.make("gym:CartPole-v1", at, sutton_barto_reward=True) as env:
        spec = env.spec
        assert (spec.id, spec.max_episode_steps, spec.reward_threshold) == ("CartPole-v1", 500, 475)
        assert env.metadata == gymnasium.make("CartPole-v1").metadata
    with spec.make() as again:
        again.reset()
        assert again.step(0)[1] == 0 and again.unwrapped.description == env.description
    with stepwire.make("echo", at) as env:
        assert (env.spec, env.metadata) == (None, Echo.metadata)


def test_frames_are_collected_and_every_copy_is_drawn(at):
    with stepwire.make("echo", at, render_mode="ansi_list") as env:
        env.reset(seed=4), env.step(np.zeros(2))
        assert env.render() == ["reset 1 times, with seed 4"] * 2
    with closing(stepwire.make_vec("echo", 2, at, render_mode="ansi")) as envs:
        envs.reset(seed=[7, 5])
        assert envs.render() == ("reset 1 times, with seed 7", "reset 1 times, with seed 5")


def assert_same_batches(ours, theirs, steps=40):
    theirs.action_space.seed(0)
    for seed in 1, [9, 2, 2**70, None], [None, 5, 5, 0]:
        assert_same(ours.reset(seed=seed, options=CONFIG), theirs.reset(seed=seed, options=CONFIG))
        for _ in range(steps // 3):
            actions = 1.5 * theirs.action_space.sample()
            assert_same(ours.step(actions), result := theirs.step(actions))
            ended = result[2] | result[3]
            if theirs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
                options = CONFIG | {"reset_mask": ended}
                assert_same(ours.reset(options=options), theirs.reset(options=options))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("served_as", ["copies", "vector"])
def test_make_vec_matches_sync_vector_env_in_each_mode(at, mode, served_as):
    name = "echo" if served_as == "copies" else mode
    with closing(stepwire.make_vec(name, 4, at, autoreset_mode=mode)) as envs:
        assert_same_batches(envs, native(mode)())


@pytest.mark.slow
def test_copies_in_worker_processes_match_too(at):
    with closing(stepwire.make_vec("echo", 4, at, autoreset_mode="NextStep", busy=True)) as envs:
        assert_same_batches(envs, native("NextStep")())


def test_a_list_of_seeds_fixes_a_built_in_world(at):
    with closing(stepwire.make_vec("robot", 3, at, ranges=True, reach=9)) as envs:
        first = [envs.reset(seed=x)[0].tolist() for x in ([1, 2, 3], 1, [3, 1, 2], [3, 1, 2])]
        assert first[0] == first[1] != first[2] == first[3]
        with pytest.raises(InvalidInputError, match="each of the 3 copies needs"):
            envs.reset(seed=[1, 2])


class Cliff(gymnasium.Wrapper):
    """The built-in cliff, which has no noise, one copy at a time."""

    def __init__(self, at):
        super().__init__(stepwire.make("gridworld", at, layout="cliff", time_limit=4))


@pytest.mark.parametrize("mode", ["NextStep", "Disabled"])
def test_a_built_in_world_has_every_mode(at, mode):
    ours = stepwire.make_vec("gridworld", 3, at, autoreset_mode=mode, layout="cliff", time_limit=4)
    theirs = SyncVectorEnv([partial(Cliff, at)] * 3, autoreset_mode=mode)
    with closing(ours), closing(theirs):
        assert_same(ours.reset(), theirs.reset())
        theirs.action_space.seed(0)
        for step in range(40):
            actions = theirs.action_space.sample()
            assert_same(ours.step(actions), result := theirs.step(actions))
            ended = result[3] if mode == "Disabled" else np.zeros(3, bool)
            for copy in [*np.flatnonzero(ended), *[1] * (step == 11)]:
                mask = np.arange(3) == copy
                assert_same(*(x.reset(options={"reset_mask": mask}) for x in (ours, theirs)))


def test_an_ended_copy_takes_no_step_while_autoreset_is_disabled(at):
    with closing(stepwire.make_vec("ads", 2, at, autoreset_mode="Disabled")) as envs:
        envs.reset(), envs.step([0, 0])
        with pytest.raises(NotReadyError, match="copy 0 has ended"):
            envs.step([0, 0])
    with pytest.raises(InvalidInputError, match="did you mean 'NextStep'"):
        stepwire.make_vec("ads", 2, at, autoreset_mode="next_step")


def test_a_device_runs_no_action_in_the_step_that_restarts_it(stepwire_serve):
    class Device(custom.Counter):
        metadata = {"stepwire": {"device": True}}  # noqa: RUF012
        actions = []  # noqa: RUF012

        def step(self, action):
            self.actions.append(action)
            return super().step(action)

    at = stepwire_serve({"it": Device})
    with closing(stepwire.make_vec("it", 1, at, autoreset_mode="NextStep", time_limit=2)) as envs:
        envs.reset()
        counts = [envs.step([action])[0][0, 0] for action in range(5)]
    assert (counts, Device.actions) == ([1, 2, 0, 1, 2], [0, 1, 3, 4])


def test_gymnasiums_vector_wrappers_work_round_make_vec(at):
    def wrapped(envs):
        envs = wrappers.RecordEpisodeStatistics(wrappers.ClipAction(envs))
        envs = wrappers.NormalizeObservation(wrappers.FlattenObservation(envs))
        return wrappers.DictInfoToList(wrappers.ClipReward(wrappers.NormalizeReward(envs), -5, 5))

    theirs = wrapped(gymnasium.make_vec("Pendulum-v1", 3, "sync", max_episode_steps=7))
    served = stepwire.make_vec("gym:Pendulum-v1", 3, at, autoreset_mode="NextStep", time_limit=7)
    with closing(wrapped(served)) as ours:
        assert_same(ours.reset(seed=[4, 1, 9]), theirs.reset(seed=[4, 1, 9]))
        episodes = []
        for actions in np.random.default_rng(0).normal(0, 2, (30, 3, 1)):
            results = ours.step(actions), theirs.step(actions)
            for info in (info for result in results for info in result[4] if "episode" in info):
                episodes.append(info["episode"].pop("t"))  # the wall clock
            assert_same(*results)
    assert len(episodes) == 2 * 3 * 3
