"""Served environments behave as Gymnasium's own do."""

from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import stepwire
from env_service.registry import BUILT_IN
from stepwire.client.service import Service
from stepwire.errors import DeadlineError, InvalidInputError, NotReadyError
from tests import custom
from tests.reference import TAXI


@pytest.mark.filterwarnings("ignore:.*(Box|spec).*")
@pytest.mark.parametrize("name", [*BUILT_IN, "gym:CartPole-v1", f"gym:{TAXI}", "Nested"])
def test_every_environment_passes_gymnasiums_checker(address, name):
    with stepwire.make(name, at=address) as env:
        check_env(env, skip_render_check=True)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_seed_fixes_every_built_in_environment(address, name):
    def rollout(seed):
        envs.action_space.seed(0)
        first = envs.reset(seed=seed)[0]
        steps = [envs.step(envs.action_space.sample())[:4] for _ in range(30)]
        assert all(step[0] in envs.observation_space for step in steps)
        return first, steps

    envs = stepwire.make_vec(name, 64, at=address, **{"mdp": {"name": "queue"}}.get(name, {}))
    assert data_equivalence(rollout(0), rollout(0), exact=True)
    assert not data_equivalence(rollout(0), rollout(1))
    envs.close()


def plain(value):
    """Nested values in a form that == compares, whatever the type of each number."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list) or np.ndim(value):
        return [plain(each) for each in value]
    return value


@pytest.mark.parametrize(
    "name", ["gym:CartPole-v1", f"gym:{TAXI}", "gym:Blackjack-v1", "gym:Pendulum-v1", "Nested"]
)
def test_make_vec_matches_sync_vector_env(address, name):
    factory = custom.Nested if name == "Nested" else lambda: gymnasium.make(name[4:])
    theirs = SyncVectorEnv([factory] * 3, autoreset_mode=AutoresetMode.SAME_STEP)
    ours = stepwire.make_vec(name, 3, at=address)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert data_equivalence(ours.reset(seed=5), theirs.reset(seed=5), exact=True)
    theirs.action_space.seed(0)
    for _ in range(210):
        actions = theirs.action_space.sample()
        got, expected = ours.step(actions), theirs.step(actions)
        assert data_equivalence(got[:4], expected[:4], exact=True)
        assert plain(got[4]) == plain(expected[4])
    ours.close()


def test_cartpoles_starts_stay_gymnasiums_over_hundreds_of_episodes(address):
    factory = partial(gymnasium.make, "CartPole-v1", max_episode_steps=1)
    theirs = SyncVectorEnv([factory] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    with closing(stepwire.make_vec("gym:CartPole-v1", 2, at=address, time_limit=1)) as ours:
        for seed in 5, None:
            assert data_equivalence(ours.reset(seed=seed), theirs.reset(seed=seed), exact=True)
            for actions in np.ones((150, 2), int):
                assert data_equivalence(
                    ours.step(actions)[:4], theirs.step(actions)[:4], exact=True
                )


def test_make_matches_the_environment_across_episodes(address):
    theirs = custom.Nested()
    theirs.action_space.seed(0)
    with stepwire.make("Nested", at=address) as ours:
        assert plain(ours.reset(seed=0)) == plain(theirs.reset(seed=0))
        for _ in range(50):
            action = theirs.action_space.sample()
            step = theirs.step(action)
            assert plain(ours.step(action)) == plain(step)
            if step[2] or step[3]:
                assert plain(ours.reset()) == plain(theirs.reset())


def test_a_reused_buffer_keeps_its_final_observation(address):
    envs = stepwire.make_vec("Corridor", 2, at=address, length=1)
    envs.reset()
    observations, rewards, terminated, _, info = envs.step([1, 0])
    assert (observations.tolist(), rewards.tolist()) == ([[10], [10]], [-1, -1])
    assert (terminated.tolist(), info["final_obs"][0].tolist()) == ([True, False], [11])
    envs.close()


def test_mistakes_are_named_and_cost_nothing(address):
    with stepwire.make("Counter", at=address) as env:
        with pytest.raises(NotReadyError, match="reset"):
            env.step(1)
        env.reset()
        with pytest.raises(InvalidInputError, match="10 is outside"):
            env.step(10)
        assert env.step(3)[0].tolist() == [1, 3]


def test_a_batch_over_four_mebibytes_arrives(address):
    envs = stepwire.make_vec("Camera", 6, at=address)
    envs.reset()
    assert envs.step([0, 1] * 3)[0].mean(axis=(1, 2)).tolist() == [1, 2] * 3
    envs.close()


def test_a_late_response_is_never_taken_for_the_next_one(address):
    with Service.connect(address) as service:
        session = service.open("Counter", {"pause": 3.0}, 1, timeout=0.5)
        session.reset()
        session.send([np.array([9], np.uint8)])
        with pytest.raises(DeadlineError, match=r"within 0\.5 s"):
            session.get()
        for again in session.get, lambda: session.send([np.array([1], np.uint8)]):
            with pytest.raises(NotReadyError, match="closed"):
                again()


def test_a_private_service_needs_no_address():
    with stepwire.make("gridworld", layout="cliff") as env:
        assert env.reset() == (36, {})
        assert env.step(3) == (36, -100, False, False, {})
