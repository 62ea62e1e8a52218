"""Stable-Baselines3 learns through Stepwire: pip install stable-baselines3, then run this.

`stepwire.make` gives a `gymnasium.Env`, which it takes as it is. For many copies in one message it
has an interface of its own, and this is all that it takes to speak it.
"""

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

import stepwire


class StepwireVecEnv(VecEnv):
    def __init__(self, name, copies, at=None, **options):
        self.envs = stepwire.make_vec(name, copies, at, **options)
        super().__init__(copies, self.envs.single_observation_space, self.envs.single_action_space)

    def reset(self):
        observations, _ = self.envs.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observations

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observations, rewards, terminated, truncated, info = self.envs.step(self.actions)
        infos = [{} for _ in range(self.num_envs)]
        for copy in np.flatnonzero(terminated | truncated):
            infos[copy]["terminal_observation"] = info["final_obs"][copy]
            infos[copy]["TimeLimit.truncated"] = not terminated[copy]
        return observations, rewards, terminated | truncated, infos

    def close(self):
        self.envs.close()

    def get_attr(self, attr_name, indices=None):
        return [getattr(self.envs, attr_name) for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False for _ in self._get_indices(indices)]

    def set_attr(self, *_, **__):
        raise NotImplementedError("the copies are in another process")

    env_method = set_attr


if __name__ == "__main__":
    envs = StepwireVecEnv("gym:CartPole-v1", 16)
    model = PPO(
        "MlpPolicy", envs, n_steps=64, batch_size=256, gamma=0.98, learning_rate=1e-3, seed=0
    )
    model.learn(60_000)
    envs.close()
    with stepwire.make("gym:CartPole-v1") as env:
        print("mean return", evaluate_policy(model, Monitor(env))[0])
