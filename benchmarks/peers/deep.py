"""deep.py LIBRARY TASK STEPS SEED GOAL SECONDS: Stable-Baselines3 or SBX on a Gymnasium task, with
RL Zoo's tuned settings where it has some.

Prints one JSON object, whose `curve` has [steps, seconds, score] at each tenth of the steps. A
score is the mean of 20 greedy episodes. Seconds count learning and compiling, but not imports or
scoring. It stops early at a score of GOAL, or after SECONDS.
"""

import importlib
import json
import sys
import time

import gymnasium
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

DQN = {
    "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0,
    "target_update_interval": 250, "train_freq": 4, "gradient_steps": 4,
    "exploration_fraction": 0.12, "exploration_final_eps": 0.1,
    "policy_kwargs": {"net_arch": [256, 256]},
}  # fmt: skip
TUNED = {
    "LunarLander-v3": DQN,
    "Acrobot-v1": DQN,
    "Pendulum-v1": {"learning_rate": 1e-3},
    "HalfCheetah-v5": {"learning_starts": 10_000},
    "Hopper-v5": {"learning_starts": 10_000},
    "Walker2d-v5": {"learning_starts": 10_000},
}


def score(model, task):
    env, total = gymnasium.make(task), 0.0
    for seed in range(1000, 1020):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = model.predict(observation, deterministic=True)[0]
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + float(reward), terminated or truncated
    return total / 20


class Curve(BaseCallback):
    def __init__(self, task, steps, goal, most_seconds):
        super().__init__()
        self.task, self.every, self.goal, self.most_seconds = task, steps // 10, goal, most_seconds
        self.points, self.began = [], time.perf_counter()

    def _on_step(self):
        paused = time.perf_counter()
        late = (seconds := paused - self.began) > self.most_seconds
        if not late and self.num_timesteps < self.every * (len(self.points) + 1):
            return True
        self.points.append([self.num_timesteps, seconds, score(self.model, self.task)])
        self.began += time.perf_counter() - paused
        return not late and len(self.points) < 10 and self.points[-1][2] < self.goal


def main(library, task, steps, seed, goal, seconds):
    module = importlib.import_module({"SB3": "stable_baselines3", "SBX": "sbx"}[library])
    env = make_vec_env(task, 1, seed=int(seed))
    kind = module.SAC if np.issubdtype(env.action_space.dtype, np.floating) else module.DQN
    model = kind("MlpPolicy", env, seed=int(seed), **TUNED.get(task, {}))
    model.learn(
        int(steps), callback=(curve := Curve(task, int(steps), float(goal), float(seconds)))
    )
    print(json.dumps({"curve": curve.points}))


if __name__ == "__main__":
    main(*sys.argv[1:])
